"""Rows that lie far from the others."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Floats
from knncli.core.diagnostics.check import RowCheck
from knncli.core.search.novelty import Novelty

OUTLYING = 4.0  # times the remoteness that 90% of distinct rows stay within
NOVEL = 0.99  # the novelty above which a new row counts as novel


@dataclass(frozen=True)
class Outliers(RowCheck):
    scores: Floats


def find_outliers(novelty: Novelty) -> Outliers:
    """Remoteness in units of the usual among distinct rows, which copies cannot drag to zero."""
    groups = novelty.searcher.index.duplicates
    remoteness = np.empty(len(groups.first))
    remoteness[groups.distinct] = novelty.remoteness(groups.distinct)
    usual = remoteness = remoteness[groups.first]
    if groups.any:
        usual = Novelty(novelty.searcher.among(groups.distinct), novelty.k).reference
    scores = remoteness / (float(np.quantile(usual, 0.9, method="lower")) or 1)
    return Outliers("outlier", scores > OUTLYING, scores)


def novel_rows(scores: Floats) -> Outliers:
    return Outliers("novel", scores > NOVEL, scores)

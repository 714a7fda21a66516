"""How badly each row is predicted. It leaves less to luck than a count of errors does."""

from collections.abc import Sequence

import numpy as np

from knncli.core.arrays import Floats, Ints, Points
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Targets
from knncli.core.predict.vote import Tally, Weighting
from knncli.core.search.decide import Neighbours

BRIER_WEIGHT = 3  # beside 1 for an error


def row_losses(
    predictor: Predictor,
    queries: Points,
    truth: Targets,
    ks: Sequence[int],
    weightings: Sequence[Weighting],
    left_out: Ints | None = None,
) -> Floats:
    """(queries, settings): a column per k, in rising order, and then per weighting."""

    def reduce(near: Neighbours, asked: Ints) -> Floats:
        values, losses = truth.values[asked], []
        for vote in predictor.voter.votes(near, ks, [one.of(near) for one in weightings]):
            if isinstance(vote, Tally):
                brier = 1 + np.square(vote.shares).sum(axis=0) - 2 * vote.support(values)
                losses.append((vote.prediction != values) + BRIER_WEIGHT * brier)
            else:
                losses.append(np.square(vote.prediction - values))
        return np.array(losses).T

    losses = predictor.searcher.search_each(queries, ks[-1], reduce, left_out)
    weighed: Floats = losses * (truth.row_weights / truth.row_weights.mean())[:, None]
    return weighed

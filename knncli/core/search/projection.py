"""Wide, correlated rows, searched by their first principal components.

Dropping directions moves no two rows apart, so a search over the components misses no row
within a radius. The components alone cannot find that radius. It comes from the full distances,
in float32, to the nearest rows under a few of them, and the same distances sift the survivors.

With d columns at float32's unit roundoff u, each of m components errs by at most (d + 2)u|x|,
and a full distance by at most that much too, so (d + 4)(√m + 1)u(|x| + |q|) covers both.
"""

from collections.abc import Callable

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, row_spans, spread_sample
from knncli.core.search.kernels.base import Rows
from knncli.core.search.shortlist import Pairs, Shortlist, kth_smallest
from knncli.core.threads import parallel_map

ROUGH_WIDTH = 32
FINE_WIDTH = 160
SEEDS_PER_NEIGHBOUR = 4


def principal_directions(sample: Floats, count: int) -> tuple[Floats, float]:
    """Orthonormal (columns, count) directions, strongest first, and their share of variance."""
    centred = sample - sample.mean(axis=0)
    centred = (centred / (np.abs(centred).max() or 1)).astype(np.float32)
    basis = centred.T @ np.random.default_rng(0).standard_normal((len(sample), count), np.float32)
    basis = np.linalg.qr((centred.T @ (centred @ basis)).astype(np.float64)).Q
    scores = (centred @ basis.astype(np.float32)).astype(np.float64)
    variances, rotation = np.linalg.eigh(scores.T @ scores)
    total = float(np.square(centred, dtype=np.float64).sum())
    return basis @ rotation[:, ::-1], float(variances.sum()) / total if total else 0.0


def worthwhile_directions(rows: Rows) -> Floats | None:
    """Directions that hold most of the variance in far fewer columns, if there are any."""
    count = min(FINE_WIDTH, rows.width // 4)
    directions, share = principal_directions(
        rows.numbers(spread_sample(rows.size, 8 * count)), count
    )
    return directions if share > 0.85 else None


class Projection(Shortlist):
    block_size = 2048

    def __init__(
        self, rows: Rows, directions: Floats, search: Callable[[Points], Shortlist]
    ) -> None:
        width, count = directions.shape
        self._directions = directions.astype(np.float32)
        self._error = (width + 4) * (np.sqrt(count) + 1) * 2.0**-24
        self._rows = np.empty((rows.size, width), np.float32)
        components = np.empty((rows.size, count), np.float32)

        def fill(span: slice) -> None:
            for part in row_spans(span.stop - span.start, width):
                self._rows[span][part] = rows.numbers(
                    slice(span.start + part.start, span.start + part.stop)
                )
            np.matmul(self._rows[span], self._directions, out=components[span])

        parallel_map(fill, row_spans(rows.size, width, 1 << 20))
        widths = [count, ROUGH_WIDTH]
        self._fine, self._rough = parallel_map(
            lambda kept: search(Points.of_numbers(components[:, :kept])), widths
        )
        self.cost = 0.1 * rows.size * count * 0.1

    def _project(self, full: Array, count: int | None = None) -> Points:
        return Points.of_numbers((full @ self._directions[:, :count]).astype(np.float64))

    def locality(self, queries: Points) -> Ints:
        return self._rough.locality(self._project(queries.numbers.astype(np.float32), ROUGH_WIDTH))

    def pairs(self, queries: Points, k: int, radius: Floats | None) -> Pairs:
        full = queries.numbers.astype(np.float32)
        twice_length = 2 * np.sqrt(np.einsum("ij,ij->i", queries.numbers, queries.numbers))

        def widened(length: Floats) -> Floats:
            wider: Floats = length + self._error * (twice_length + length) + 1e-18
            return wider

        if guessing := radius is None:
            seed_count = min(SEEDS_PER_NEIGHBOUR * k, len(self._rows))
            seeds = self._rough.pairs(self._project(full, ROUGH_WIDTH), seed_count, None)
            radius = widened(kth_smallest(seeds.query, self._distances(full, seeds), k, len(full)))
        assert radius is not None
        found = self._fine.pairs(self._project(full), k, widened(radius))
        distances = self._distances(full, found)
        if guessing:
            radius = np.minimum(radius, widened(kth_smallest(found.query, distances, k, len(full))))
        near = distances <= widened(radius)[found.query]
        return Pairs(found.query[near], found.row[near], radius)

    def _distances(self, queries: Array, pairs: Pairs) -> Floats:
        squares = np.empty(len(pairs.row))
        for span in row_spans(len(squares), queries.shape[1], 1 << 17):
            differences = self._rows.take(pairs.row[span], axis=0)
            differences -= queries.take(pairs.query[span], axis=0)
            squares[span] = np.vecdot(differences, differences)
        return np.sqrt(squares)

"""Rows that all but repeat another, as after rounding or an edit to one cell.

Near is relative. In a dense table every row has a close neighbour, so a copy must be much closer
than the row's other neighbours are.
"""

from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Mask, Points, any_in_row, row_spans, run_starts
from knncli.core.diagnostics.repeats import Repeats
from knncli.core.hashing import mixed, value_bits
from knncli.core.search.decide import Neighbours
from knncli.core.search.searcher import Queries, Searcher

NEIGHBOURS = 10  # the last of them is the yardstick
CHANCE = 2e-4  # that some one unrelated neighbour is so much closer than the yardstick
RARE = 20  # times the pairs of rows, among which unrelated cells should match at most once
LARGEST_GAP = 0.06  # standard deviations, in any column
MOST_DIMENSIONS = 4  # correlated columns leave fewer than there seem to be
FEWEST_DIFFERENCES = 3  # from the yardstick, for an edit to one cell to stand out


class Surroundings(NamedTuple):
    """(queries, neighbours), among distinct training rows, nearest first."""

    rows: Ints
    distances: Floats


def surroundings(searcher: Searcher, queries: Queries) -> Surroundings:
    others = len(searcher.index.duplicates.distinct) - (not isinstance(queries, Points))
    shape = len(queries), (count := min(NEIGHBOURS, others))
    if 0 in shape:
        return Surroundings(np.empty(shape, np.intp), np.empty(shape))

    def first_entries(near: Neighbours) -> Surroundings:
        near = near.unpooled(count)
        entries = near.starts[:, None] + np.arange(count)
        return Surroundings(near.row[entries], near.distance[entries])

    return searcher.distinct.search(queries, count, first_entries)


def near_copies(searcher: Searcher, queries: Points, around: Surroundings) -> Mask:
    """Which neighbours have a query's categories, and numbers too close for chance."""
    limit = CHANCE ** (1 / MOST_DIMENSIONS) * around.distances[:, -1:]
    query, place = np.nonzero(around.distances < limit)
    found, width = np.zeros(around.rows.shape, bool), searcher.index.points.numbers.shape[1]
    usual = searcher.index.points.numbers[searcher.even_sample(2000)] / searcher.distance.scales
    deviations = usual.std(axis=0)
    largest = np.append(LARGEST_GAP * deviations, np.zeros(len(searcher.distance.mismatch)))
    for span in row_spans(len(query), queries.width):
        own = searcher.transform(queries[query[span]])
        near, far = (
            searcher.distance.differences(searcher.index.points[around.rows[query[span], at]], own)
            for at in (place[span], -1)
        )
        gap, yardstick = (np.linalg.norm(one[:, :width], axis=1) for one in (near, far))
        # If few rows have these categories, their numbers are as far apart as any rows' are.
        is_rare = any_in_row(far[:, width:] != 0)
        yardstick = np.where(is_rare, np.maximum(yardstick, np.linalg.norm(deviations)), yardstick)
        # In d dimensions, a share r ** d of the rows within a radius lie within r times it. A cell
        # that is equal counts for less than a close one, since most columns have few values.
        moved, free = (np.count_nonzero(one[:, :width], axis=1) for one in (near, far))
        dimensions = np.clip(free, moved, 2 * moved).clip(1, MOST_DIMENSIONS)
        is_close = gap < CHANCE ** (1 / dimensions) * yardstick
        found[query[span], place[span]] = is_close & ~any_in_row(np.abs(near) > largest)
    return found


def find_near_duplicates(
    searcher: Searcher, around: Surroundings, repeats: Repeats, positions: Ints
) -> Repeats:
    """`around` is that of the searcher's distinct rows. Exact copies are left to `repeats`."""
    points, groups, size = searcher.points, searcher.index.duplicates, len(searcher)
    original = np.arange(size)
    if around.rows.size:
        is_copy = near_copies(searcher, points[groups.distinct], around)
        original[groups.distinct] = (
            np.where(is_copy, around.rows, size).min(axis=1).clip(max=groups.distinct)
        )
        yardstick = around.rows[np.searchsorted(groups.distinct, groups.first), -1]
        candidates = np.flatnonzero(~repeats.flags)
        original[candidates] = np.minimum(
            original[candidates], _edited(points, candidates, yardstick)
        )
    return Repeats("near_duplicate", original < np.arange(size), positions[original])


def _edited(points: Points, rows: Ints, yardstick: Ints) -> Ints:
    """For each of these unequal rows, the first that it equals in all cells but one."""
    columns, first = [*points.numbers.T, *points.codes.T], np.arange(len(rows))
    if len(columns) < FEWEST_DIFFERENCES:
        return rows

    def hashes(place: int) -> Array:
        return mixed(value_bits(columns[place][rows]) + mixed(np.array([place + 1], np.uint64)))

    whole, differences = np.zeros(len(rows), np.uint64), np.zeros(len(rows), np.intp)
    for place, column in enumerate(columns):
        whole += hashes(place)
        differences += value_bits(column[rows]) != value_bits(column[yardstick[rows]])
    for place in range(len(columns)):
        if not run_starts(np.sort(others := whole - hashes(place))).all():
            _, earliest, which = np.unique(others, return_index=True, return_inverse=True)
            first = np.minimum(first, earliest[which])
    least = max(FEWEST_DIFFERENCES, min(0.6 * len(columns), 20))
    edited = np.flatnonzero((first < np.arange(len(rows))) & (differences >= least))
    edited = edited[_rarity(columns, rows[edited]) > np.log(RARE * len(points) ** 2)]
    originals = rows.copy()
    originals[edited] = rows[first[edited]]
    return originals


def _rarity(columns: list[Array], rows: Ints) -> Floats:
    """Minus the logarithm of the chance that another row has all these cells but the rarest."""
    if not len(rows):
        return np.empty(0)
    surprises = []
    for column in columns:
        ordered, own = np.sort(column), column[rows]
        surprises.append(
            np.log(len(column) / (ordered.searchsorted(own, "right") - ordered.searchsorted(own)))
        )
    rarity: Floats = np.sum(surprises, axis=0) - np.max(surprises, axis=0)
    return rarity

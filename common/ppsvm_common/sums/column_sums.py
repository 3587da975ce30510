"""A party's part of the sums over raw cells. Each cell has one owner, so these need no shares in any partition."""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ppsvm_common.arrays import Floats, Indices, Ring
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.sums.noise import whole_deviation
from ppsvm_common.sums.queries import COUNT_BITS, MAGNITUDES, CohortSize, Levels, Magnitudes, Moments, Names
from ppsvm_common.sums.sampler import discrete_gaussian


class NumberCells(NamedTuple):
    """One table's numeric columns, with NaN for a missing cell, and the rows that the job uses."""

    rows: Indices
    columns: dict[int, Floats]


def column_sum(query: CohortSize | Magnitudes | Moments, tables: Sequence[NumberCells]) -> Ring:
    if isinstance(query, CohortSize):
        return np.array([sum(len(table.rows) for table in tables) << COUNT_BITS], np.uint64)
    total = np.zeros(query.shape, np.int64)
    for table in tables:
        held = [at for at, column in enumerate(query.columns) if column in table.columns]
        for tile in row_tiles(len(table.rows), len(held), 1 << 16) if held else ():
            cells = np.stack([table.columns[query.columns[at]][table.rows[tile]] for at in held])
            total[held] += _magnitudes(cells) if isinstance(query, Magnitudes) else _moments(query, held, cells)
    return total.view(np.uint64)


def _magnitudes(cells: Floats) -> Indices:
    bins = len(MAGNITUDES) + 1
    place = np.clip((np.frexp(cells)[1] - 1) // 2, MAGNITUDES[0], MAGNITUDES[-1]) - MAGNITUDES[0]
    place = np.where(np.isnan(cells), bins - 1, place) + bins * np.arange(len(cells))[:, None]
    return np.bincount(place[cells != 0], minlength=bins * len(cells)).reshape(-1, bins) << COUNT_BITS


def _moments(query: Moments, held: list[int], cells: Floats) -> Indices:
    centres, windows = np.take(query.centres, held)[:, None], np.take(query.windows, held)[:, None]
    with np.errstate(over="ignore"):
        units = np.nan_to_num(np.clip((cells - centres) / windows, -1, 1), copy=False)
    both = np.stack([units, units * units], axis=1)
    both *= 2**COUNT_BITS * _shortening(both, query.radius * math.sqrt(len(held)))
    # Each row is rounded towards zero, which cannot lengthen it.
    return np.asarray(both.astype(np.int64).sum(axis=2))


def _shortening(terms: Floats, radius: float) -> Floats:
    """For each row, along the last axis, the factor that brings its terms within the radius."""
    return np.asarray(radius / np.maximum(np.sqrt(np.einsum("ijk,ijk->k", terms, terms)), radius))


class NoisyLevels:
    """A party's counts of the levels of some columns, each under noise of the party's own that is drawn once.

    Of two neighbouring tables, one may lack a level that the changed row has in the other: at most one level for
    each column, or two if the row is replaced. Its noisy count is as private as any, unless it clears the bar in
    either table. The bar keeps that under `chance` (as in Korolova, Kenthapadi, Mishra and Ntoulas 2009).
    """

    def __init__(self, query: Names, counts: Mapping[tuple[int, str], int], replaced: bool, chance: float) -> None:
        self._deviation = whole_deviation(query.sensitivity(replaced) / math.sqrt(2 * query.rho), COUNT_BITS)
        bar = _bar(self._deviation, chance / len(query.columns) / (1 + replaced))
        self._counts: dict[tuple[int, str], int] = {}
        self._add_noise(counts)
        self.named = Levels(levels=tuple(sorted(level for level, rows in self._counts.items() if rows > bar)))

    def counts(self, asked: Levels) -> Ring:
        """The noisy counts of any levels. One that this party lacks gets noise too, and so looks like a rare one."""
        self._add_noise({level: 0 for level in asked.levels if level not in self._counts})
        return np.array([self._counts[level] for level in asked.levels], np.int64).view(np.uint64)

    def _add_noise(self, counts: Mapping[tuple[int, str], int]) -> None:
        noise = discrete_gaussian(self._deviation, (len(counts),)).tolist()
        self._counts |= {level: (counts[level] << COUNT_BITS) + each for level, each in zip(counts, noise, strict=True)}


def _bar(deviation: int, chance: float) -> int:
    """The noisy count that a level of one row exceeds with at most this chance."""
    # The discrete Gaussian's tail is under the continuous one's, moved by one unit.
    return (1 << COUNT_BITS) + 1 + math.ceil(-NormalDist().inv_cdf(chance) * deviation)

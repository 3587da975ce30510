"""A party's part of the sums over raw cells. Each cell has one owner, so these need no shares in any partition."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ppsvm_common.arrays import Floats, Indices, Ring, compiled
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.sums.noise import whole_deviation
from ppsvm_common.sums.queries import COUNT_BITS, MAGNITUDES, CohortSize, Levels, Magnitudes, Moments, Names
from ppsvm_common.sums.sampler import discrete_gaussian


class NumberCells(NamedTuple):
    """The rows of one table that the job uses, and a reader of each numeric column. NaN is a missing cell."""

    rows: Indices
    columns: dict[int, Callable[[Indices], Floats]]


def column_sum(query: CohortSize | Magnitudes | Moments, tables: Sequence[NumberCells]) -> Ring:
    if isinstance(query, CohortSize):
        return np.array([sum(len(table.rows) for table in tables) << COUNT_BITS], np.uint64)
    total = np.zeros(query.shape, np.int64)
    for table in tables:
        held = [at for at, column in enumerate(query.columns) if column in table.columns]
        for tile in row_tiles(len(table.rows), len(held)) if held else ():
            cells = np.stack([table.columns[query.columns[at]](table.rows[tile]) for at in held])
            total[held] += (
                _magnitudes(cells) << COUNT_BITS if isinstance(query, Magnitudes) else _moments(query, held, cells)
            )
    return total.view(np.uint64)


@compiled()
def _magnitudes(cells: Floats) -> Indices:
    counts, least, most = np.zeros((len(cells), len(MAGNITUDES) + 1), np.int64), MAGNITUDES[0], MAGNITUDES[-1]
    exponents = cells.view(np.int64)
    for column in range(len(cells)):
        for row in range(cells.shape[1]):
            place = min(max((exponents[column, row] >> 52 & 0x7FF) - 1023 >> 1, least), most) - least
            cell = cells[column, row]
            counts[column, len(MAGNITUDES) if np.isnan(cell) else place] += cell != 0
    return counts


def _moments(query: Moments, held: list[int], cells: Floats) -> Indices:
    squares = _to_units(cells, np.take(query.centres, held), np.take(query.windows, held))
    return _powers(cells, 2**COUNT_BITS * _shortening(squares, query.radius * math.sqrt(len(held))))


def _shortening(squares: Floats, radius: float) -> Floats:
    """For each row, the factor that brings terms of this squared length within the radius."""
    return np.asarray(radius / np.maximum(np.sqrt(squares), radius))


@compiled(error_model="numpy")
def _to_units(cells: Floats, centres: Floats, windows: Floats) -> Floats:
    """Turn each cell into its u. Returns, for each row, the squared length of all its u and u^2."""
    squares = np.zeros(cells.shape[1])
    for column in range(len(cells)):
        for row in range(len(squares)):
            unit = (cells[column, row] - centres[column]) / windows[column]
            cells[column, row] = unit = 0.0 if np.isnan(unit) else min(max(unit, -1.0), 1.0)
            squares[row] += unit * unit * (1 + unit * unit)
    return squares


@compiled()
def _powers(units: Floats, factors: Floats) -> Indices:
    """Each term is rounded towards zero, which cannot lengthen a row."""
    totals = np.empty((len(units), 2), np.int64)
    for column in range(len(units)):
        first = second = np.int64(0)
        for row in range(len(factors)):
            term = units[column, row] * factors[row]
            first, second = first + np.int32(term), second + np.int32(term * units[column, row])
        totals[column, 0], totals[column, 1] = first, second
    return totals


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

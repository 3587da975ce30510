"""The solver's public plan: its step sizes, and the fraction bits that keep every value in range.

All of it follows from the Summary and the options, before any data moves. The ranges are those of the optimum,
whose objective is at most that of zero weights, with headroom for the way there.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Floats, Indices, Ring
from ppsvm_common.errors import Unsupported
from ppsvm_common.mpc.engine import RANGE_BITS

# The solver reads every stored feature as if it had this many fraction bits, and puts the rest into the weights.
FEATURE_BITS = 16
# ADMM's over-relaxation is 7/4. Weights and residuals are kept multiplied by it, which saves a product.
RELAXATION = 1.75
MAX_STEPS = 1500
# A ridge factor keeps this many significant bits.
RIDGE_BITS = 14
# The most fraction bits that the inverse keeps. It only steers the steps, so it does not move the answer.
INVERSE_BITS = 12


@dataclass(frozen=True)
class Geometry:
    """The public facts about a feature matrix."""

    rows: int
    units: Floats  # For each column, what one unit of the solver's reading is worth.
    mean_squares: Floats  # A bound for each column.
    row_norm: float
    leaves_out: bool = False  # Whether some problems leave rows out, which takes one more bit of range.

    @classmethod
    def of(cls, rows: int, fraction_bits: Indices, mean_squares: Floats, row_norm: float) -> "Geometry":
        return cls(rows, np.exp2(FEATURE_BITS - fraction_bits), mean_squares, row_norm)

    @property
    def wide(self) -> bool:
        """Whether the solver works with one unknown per row, so as to invert the smaller matrix."""
        return self.rows < len(self.units) and bool(np.all(self.units == self.units[0]))

    @property
    def row_square(self) -> float:
        """A bound on the mean of a row's squared length."""
        return min(float(self.mean_squares.sum()), self.row_norm**2)

    @property
    def trace(self) -> float:
        """A bound on the trace of the Gram matrix as the solver reads it."""
        columns = float((self.mean_squares / self.units**2).sum())
        return self.rows * min(columns, self.row_square / float(self.units.min()) ** 2)


@dataclass(frozen=True)
class Costs:
    """What a row's squared slack costs: C times the weight of its class."""

    by_class: tuple[float, ...]
    mean: float  # Over the rows.

    @classmethod
    def of(cls, c: float, class_weights: Sequence[float], class_counts: Sequence[int]) -> "Costs":
        by_class = tuple(c * weight for weight in class_weights)
        return cls(by_class, sum(map(math.prod, zip(by_class, class_counts, strict=True))) / sum(class_counts))

    @property
    def equal(self) -> bool:
        return min(self.by_class) == max(self.by_class)


class Rung:
    """One value of ADMM's penalty, rho = 2 C / (2^level - 1), and the formats that go with it."""

    def __init__(self, geometry: Geometry, costs: Costs, tol: float, level: int) -> None:
        self.geometry, self.costs, self.tol, self.level = geometry, costs, tol, level
        rows, units = geometry.rows, geometry.units
        self.rho: float = 2 * costs.mean / (2**level - 1)
        self.ridge = 1 / (self.rho * (np.full(rows, units[0]) if geometry.wide else units) ** 2)
        self.norm_bits = bits_for(1.05 * (geometry.trace + float(self.ridge.max())))

        weight_norm = math.sqrt(2 * costs.mean * rows)
        pull = 2**level * math.sqrt(rows * max(costs.by_class) / costs.mean)
        slack = geometry.row_norm * weight_norm + 1
        self.shortfall_range = bits_for(2 * (slack + pull)) + geometry.leaves_out
        self.weight_bits = min(30, RANGE_BITS - FEATURE_BITS - self.shortfall_range)
        weight_range = bits_for(2 * RELAXATION * weight_norm * float(units.max()))
        if geometry.wide:
            self.unknown_range = bits_for(2 * RELAXATION * pull / float(self.ridge[0]))
            self.unknown_bits = RANGE_BITS - max(FEATURE_BITS + weight_range, RIDGE_BITS + self.unknown_range)
        else:
            self.weight_bits = min(self.weight_bits, RANGE_BITS - RIDGE_BITS - weight_range)
            self.unknown_range, self.unknown_bits = weight_range, self.weight_bits
        self.gradient_bits = RANGE_BITS - self.unknown_range - INVERSE_BITS - self.norm_bits

        column = math.sqrt(min(float((geometry.mean_squares / units**2).max()), geometry.trace / rows))
        self.gradient_bound = 8 * rows * column + 2 * RELAXATION * weight_norm / (self.rho * float(units.min()))
        self.pull_sum_bound = 2 * RELAXATION * weight_norm**2 / self.rho
        largest = max(self.gradient_bound * 2**FEATURE_BITS, 2 * self.pull_sum_bound)
        self.vector_bits = min(22, RANGE_BITS - 2 - bits_for(largest))
        self.share_bits = RANGE_BITS - self.vector_bits - bits_for(2 * slack)
        # A row this near its margin may count as on either side, at a cost far below the tolerance.
        self.margin_bits = bits_for(2**14 * math.sqrt(max(1.0, *costs.by_class) * 1e-3 / min(tol, 1e-3)))

    def slack_shares(self) -> Floats:
        """For each class, the part of a row's shortfall that a step leaves as slack."""
        return np.array([self.rho / (self.rho + 2 * cost) for cost in self.costs.by_class])

    @property
    def fits(self) -> bool:
        """Whether the ranges leave enough fraction bits."""
        return (
            self.weight_bits >= 19
            and self.vector_bits >= 14
            and self.gradient_bits >= (14 if self.geometry.wide else 0)
            and float(self.slack_shares().min()) >= 2.0 ** (9 - self.share_bits)
        )

    @property
    def can_certify(self) -> bool:
        """Whether rounding leaves a gradient small enough for the duality gap of an ordinary table."""
        rows = self.geometry.rows
        noise = (rows * 2.0**-self.weight_bits + 2.0**-self.gradient_bits) * float(self.geometry.units.max())
        return self.rho * noise <= math.sqrt(self.tol * self.costs.mean * rows / 4)


def ladder(geometry: Geometry, costs: Costs, tol: float) -> list[Rung]:
    """The rungs in the order in which they are tried. Overlapping classes want a large rho, separable ones a small."""
    # Many features separate more rows, and make each further inverse dear.
    lowest = 2 if len(geometry.units) <= 128 else 3
    # Among many rows, a rare or nearly separable class wants one rung more.
    highest = max(lowest + 2, int(math.log2(8 * costs.mean * geometry.row_square))) + (0 if geometry.wide else 2)
    rungs = [Rung(geometry, costs, tol, level) for level in range(lowest, min(highest, 30) + 1, 2)]
    if not (rungs[0].fits and rungs[0].can_certify):
        raise Unsupported(
            f"the values of this table, with C = {max(costs.by_class):g} and tol = {tol:g}, need more range than "
            "arithmetic on shares has.",
            "Use --scale standard, lower --C, raise --tol, or use --disclose kernel.",
            public=True,
        )
    rungs = [rung for rung in rungs if rung.fits]
    # A table with more columns than rows is all but sure to be separable.
    first = sum(rung.rho * geometry.row_square > 64 for rung in rungs[:-1]) if geometry.wide else 0
    return rungs[first:] + rungs[:first]


def schedule(rungs: Sequence[Rung]) -> Iterator[tuple[Rung, int]]:
    """Each rung in turn with its number of steps, round and round and ever longer, up to MAX_STEPS in all."""
    left, stay, turn = MAX_STEPS, 32.0, 0
    while left:
        steps = min(left, 4 * int(stay / 4))
        yield rungs[turn % len(rungs)], steps
        left, stay, turn = left - steps, stay * 1.25, turn + 1


def bits_for(bound: float) -> int:
    """The least number of bits b with bound <= 2^b."""
    return math.ceil(math.log2(bound))


def mantissas(factors: Floats, bits: int) -> tuple[Ring, Indices]:
    """Positive public factors as columns of integers up to 2^bits, and the shifts that undo their scale."""
    shifts = np.minimum(bits - np.frexp(factors)[1].astype(np.int64), RANGE_BITS)
    return np.rint(np.ldexp(factors, shifts)).astype(np.uint64)[:, None], shifts[:, None]

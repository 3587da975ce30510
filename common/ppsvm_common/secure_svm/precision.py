"""The solver's public plan: its penalties, and the fraction bits that keep every value in range.

All of it follows from the Summary and the options, before any data moves. The ranges are proved for the optimum,
and doubled as a margin for the iterates. "Why nothing overflows" in docs/secure-training.md has the derivation.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.data.encoding import Summary
from ppsvm_common.errors import Unsupported
from ppsvm_common.mpc import Fixed
from ppsvm_common.mpc.engine import RANGE_BITS
from ppsvm_common.options import SvmOptions

# The solver reads every stored feature as if it had this many fraction bits, and puts the rest into the weights.
FEATURE_BITS = 16
# ADMM's over-relaxation a: a short binary fraction between 1 and 2, so that products with it are exact.
RELAXATION = 1.75
MAX_STEPS = 1500
# The fraction bits that an inverse keeps. It only steers the steps, so its rounding does not move the answer.
INVERSE_BITS = 12
_RIDGE_BITS = 14  # The significant bits of a ridge factor.


@dataclass(frozen=True)
class Geometry:
    """The public facts about a feature matrix."""

    rows: int
    fraction_bits: Indices  # Of each stored column. They should bring its root mean square to about 2^FEATURE_BITS.
    mean_squares: Floats  # A bound for each column.
    row_norm: float  # A bound on every row's Euclidean length.
    leaves_out: bool = False  # Whether some problems leave rows out, which takes one more bit of range.

    @functools.cached_property
    def units(self) -> Floats:
        """For each column, the true value that the solver reads as 1."""
        return np.exp2(FEATURE_BITS - self.fraction_bits)

    @property
    def wide(self) -> bool:
        """Whether the solver works with one unknown per row, so as to invert the smaller matrix."""
        return self.rows < len(self.fraction_bits) and not np.ptp(self.fraction_bits)

    @property
    def row_square(self) -> float:
        """A bound on the mean of a row's squared length."""
        return min(float(self.mean_squares.sum()), self.row_norm**2)

    @functools.cached_property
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
    def of(cls, summary: Summary, options: SvmOptions) -> Self:
        counts = summary.class_counts
        by_class = tuple(options.C * weight for weight in options.class_weights(summary.classes, counts))
        return cls(by_class, sum(map(math.prod, zip(by_class, counts, strict=True))) / sum(counts))


class Penalty:
    """One value of ADMM's penalty, rho = 2 C / (2^level - 1), and the formats that go with it.

    A value with `x_range` is under 2^x_range, and one with `x_bits` has that many fraction bits. The sum of the two
    may be at most RANGE_BITS wherever a value is truncated. The letters are those of admm.py.
    """

    def __init__(self, geometry: Geometry, costs: Costs, tol: float, level: int) -> None:
        self.geometry, self.costs, self.tol, self.level = geometry, costs, tol, level
        rows, units, a = geometry.rows, geometry.units, RELAXATION
        self.rho: float = 2 * costs.mean / (2**level - 1)
        self.ridge = 1 / (self.rho * (np.full(rows, units[0]) if geometry.wide else units) ** 2)
        # No eigenvalue of the Gram matrix plus the ridge passes the trace plus the largest ridge.
        self.norm_bits = bits_for(1.05 * (geometry.trace + float(self.ridge.max())))
        # For each class, the fraction of a violation that a step leaves as slack.
        self.slack_fractions = self.rho / (self.rho + 2 * np.array(costs.by_class))

        # At w = 0 the objective is C n. So at the optimum, neither |w|^2 / 2 nor any row's loss is more.
        weight_norm = math.sqrt(2 * costs.mean * rows)
        dual = 2**level * math.sqrt(rows * max(costs.by_class) / costs.mean)  # p_i = 2 C_i slack_i / rho
        slack = geometry.row_norm * weight_norm + 1  # |y - F w|, by Cauchy-Schwarz
        self.margin_range = bits_for(2 * (slack + dual)) + geometry.leaves_out
        weight_range = bits_for(2 * a * weight_norm * float(units.max()))

        # d is truncated from the scale of F w. The unknowns are truncated from a product with the ridge and, on a wide
        # table, from F'u too. There u = p / ridge at the optimum.
        self.weight_bits = min(30, RANGE_BITS - FEATURE_BITS - self.margin_range)
        if geometry.wide:
            unknown_range = bits_for(2 * a * dual / float(self.ridge[0]))
            self.unknown_bits = RANGE_BITS - max(FEATURE_BITS + weight_range, _RIDGE_BITS + unknown_range)
        else:
            self.weight_bits = min(self.weight_bits, RANGE_BITS - _RIDGE_BITS - weight_range)
            unknown_range, self.unknown_bits = weight_range, self.weight_bits
        # A move is the inverse times the gradient, and is no larger than the unknowns.
        self.gradient_bits = RANGE_BITS - unknown_range - INVERSE_BITS - self.norm_bits

        # F'(a r) is a w / rho at the optimum. Early on, the root mean square of a r is taken to be under 8.
        column = math.sqrt(min(float((geometry.mean_squares / units**2).max()), geometry.trace / rows))
        self.gradient_bound = 8 * rows * column + 2 * a * weight_norm / (self.rho * float(units.min()))
        # At the optimum, rho y'p is twice the objective.
        self.dual_sum_bound = 2 * a * weight_norm**2 / self.rho
        # Both of those are truncated from the scale of a r and a p, which is finer than that of d and p by a's bits.
        relaxation_bits = bits_for(a.as_integer_ratio()[1])
        largest = max(self.gradient_bound * 2**FEATURE_BITS, 2 * self.dual_sum_bound)
        self.vector_bits = min(22, RANGE_BITS - relaxation_bits - bits_for(largest))
        self.relaxed_bits = self.vector_bits + relaxation_bits
        # A violation times its slack fraction is a slack.
        self.slack_fraction_bits = RANGE_BITS - self.vector_bits - bits_for(2 * slack)
        # A row within 2^-exact_bits of its margin may count as on either side, at a cost far below the tolerance.
        self.exact_bits = bits_for(2**14 * math.sqrt(max(1.0, *costs.by_class) * 1e-3 / min(tol, 1e-3)))

    def ridge_term(self, unknowns: Fixed) -> Fixed:
        """w / rho, ready to be truncated. A wide table has one ridge for all rows, which serves for u and w alike."""
        return unknowns.unmasked.times(self.ridge[0] if self.geometry.wide else self.ridge, _RIDGE_BITS)

    @property
    def fits(self) -> bool:
        """Whether the ranges leave enough fraction bits. The least numbers are from experience."""
        return (
            self.weight_bits >= 19
            and self.vector_bits >= 14
            and self.gradient_bits >= (14 if self.geometry.wide else 0)
            and float(self.slack_fractions.min()) >= 2.0 ** (9 - self.slack_fraction_bits)
        )

    @property
    def can_converge(self) -> bool:
        """Whether rounding leaves a gradient small enough for the duality gap of an ordinary table."""
        rows = self.geometry.rows
        noise = (rows * 2.0**-self.weight_bits + 2.0**-self.gradient_bits) * float(self.geometry.units.max())
        return self.rho * noise <= math.sqrt(self.tol * self.costs.mean * rows / 4)


def plan_penalties(geometry: Geometry, costs: Costs, tol: float) -> list[Penalty]:
    """List the penalties in the order of trial. Overlapping classes want a large rho, separable ones a small."""
    # Many features separate more rows, and make each further inverse costly.
    lowest = 2 if len(geometry.units) <= 128 else 3
    # Among many rows, a rare or nearly separable class wants one penalty more.
    highest = max(lowest + 2, int(math.log2(8 * costs.mean * geometry.row_square))) + (0 if geometry.wide else 2)
    penalties = [Penalty(geometry, costs, tol, level) for level in range(lowest, min(highest, 30) + 1, 2)]
    if not (penalties[0].fits and penalties[0].can_converge):
        raise Unsupported(
            f"with C = {max(costs.by_class):g} and tol = {tol:g}, this table's values are too large for the 64-bit "
            "arithmetic of secure training.",
            "Use --scale standard, lower --C, raise --tol, or use --disclose kernel.",
            public=True,
        )
    penalties = [penalty for penalty in penalties if penalty.fits]
    # A table with more columns than rows is all but sure to be separable.
    first = sum(penalty.rho * geometry.row_square > 64 for penalty in penalties[:-1]) if geometry.wide else 0
    return penalties[first:] + penalties[:first]


def schedule(penalties: Sequence[Penalty]) -> Iterator[tuple[Penalty, int]]:
    """Cycle through the penalties, each time for more steps, up to MAX_STEPS in all."""
    left, stay, turn = MAX_STEPS, 32.0, 0
    while left:
        steps = min(left, 4 * int(stay / 4))
        yield penalties[turn % len(penalties)], steps
        left, stay, turn = left - steps, stay * 1.25, turn + 1


def bits_for(bound: float) -> int:
    """The least number of bits b with bound <= 2^b."""
    return math.ceil(math.log2(bound))

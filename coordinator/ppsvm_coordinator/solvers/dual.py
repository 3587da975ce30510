"""The one quadratic programme behind every formulation (Chang and Lin 2011, in signed variables beta = y alpha).

    minimise    beta' K beta / 2 + sum(ridge * beta^2) / 2 - target' beta
    subject to  low <= beta <= high, and each group of variables keeps its sum

The residual `target - K beta - ridge * beta` is the negative gradient. In a group, let `top` be the largest residual
of a variable that may rise, and `bottom` the smallest of one that may fall. Optimality is `top - bottom < tol`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppsvm_common.arrays import Floats, Indices, compiled

History = tuple[tuple[int, float], ...]  # Pairs of a step count and the gap at that step.

_MOST_POINTS = 100


class Dual(NamedTuple):
    row: Indices  # Each variable's row of the table. Regression has two variables to a row.
    target: Floats
    low: Floats
    high: Floats
    ridge: Floats
    edges: Indices  # Group g is the variables edges[g]:edges[g + 1].

    @property
    def groups(self) -> list[slice]:
        return [slice(self.edges[group], self.edges[group + 1]) for group in range(len(self.edges) - 1)]

    def only(self, variables: Indices) -> "Dual":
        """Return the problem in these variables, given in rising order, while the others are held fixed."""
        target, low, high, ridge = (field[variables] for field in (self.target, self.low, self.high, self.ridge))
        return Dual(self.row[variables], target, low, high, ridge, np.searchsorted(variables, self.edges))

    def by_row(self, values: Floats) -> tuple[Indices, Floats, Indices]:
        """Add up the values that are not zero by row. Return those rows, their sums, and one variable of each."""
        variables = np.flatnonzero(values != 0)
        rows = self.row[variables]
        if (rows[1:] > rows[:-1]).all():
            return rows, values[variables], variables
        rows, first, place = np.unique(rows, return_index=True, return_inverse=True)
        return rows, np.bincount(place, values[variables]).astype(np.float64), variables[first]

    def extremes(self, beta: Floats, residual: Floats) -> Floats:
        """Return each group's `top` and `bottom`, as (groups, 2)."""
        extremes = np.empty((len(self.edges) - 1, 2))
        _find_extremes(self.edges, self.low, self.high, beta, residual, extremes)
        return extremes

    def slack(self, beta: Floats, residual: Floats, extremes: Floats) -> Floats:
        """Return how far each variable is from being in a violating pair. It is at most zero for one that is."""
        slack = np.empty(len(beta))
        _find_slack(self.edges, self.low, self.high, beta, residual, extremes, slack)
        return slack

    def multipliers(self, beta: Floats, residual: Floats) -> list[float]:
        """Return each group's multiplier: its free variables' mean residual, or else midway from top to bottom."""
        free, multipliers = (self.low < beta) & (beta < self.high), []
        for group, ends in zip(self.groups, self.extremes(beta, residual), strict=True):
            values = residual[group][free[group]]
            multipliers.append(float((values if len(values) else ends[np.isfinite(ends)]).mean()))
        return multipliers


@dataclass
class Iterate:
    """A feasible point."""

    beta: Floats
    residual: Floats  # Empty until it has been worked out.
    drift: float = 0.0  # Bounds the float32 rounding in a residual, per unit of its row's magnitude.
    steps: int = 0
    history: History = ()
    weights: Floats | None = None  # Linear weights, where the residuals come from them.

    @classmethod
    def at(cls, beta: Floats, steps: int = 0, history: History = ()) -> "Iterate":
        return cls(beta, np.empty(0), steps=steps, history=history)


class BinarySolution(NamedTuple):
    """One decision function: `sum(coefficients * K(rows, x)) + intercept`."""

    rows: Indices
    coefficients: Floats
    intercept: float
    steps: int
    weights: Floats | None = None  # Linear weights, from a method that finds them directly.
    optimum: Iterate | None = None  # For a warm start.
    history: History = ()


def thinned(history: Sequence[tuple[int, float]]) -> History:
    """Keep evenly spaced points, from the first to the last."""
    gaps = max(1, min(len(history), _MOST_POINTS) - 1)
    return tuple(history[point * (len(history) - 1) // gaps] for point in range(min(len(history), _MOST_POINTS)))


def gap_of(extremes: Floats) -> float:
    return max(top - bottom for top, bottom in extremes.tolist())  # type: ignore[no-any-return]


@compiled()
def _find_extremes(edges: Indices, low: Floats, high: Floats, beta: Floats, residual: Floats, extremes: Floats) -> None:
    for group in range(len(extremes)):
        top, bottom = -np.inf, np.inf
        for t in range(np.uint64(edges[group]), np.uint64(edges[group + 1])):
            # A new extreme is rare, so testing for it first keeps the branches predictable.
            if residual[t] > top and beta[t] < high[t]:
                top = residual[t]
            if residual[t] < bottom and beta[t] > low[t]:
                bottom = residual[t]
        extremes[group, 0], extremes[group, 1] = top, bottom


@compiled()
def _find_slack(
    edges: Indices, low: Floats, high: Floats, beta: Floats, residual: Floats, extremes: Floats, slack: Floats
) -> None:
    for group in range(len(extremes)):
        top, bottom = max(extremes[group, 0], extremes[group, 1]), min(extremes[group, 0], extremes[group, 1])
        for t in range(np.uint64(edges[group]), np.uint64(edges[group + 1])):
            value = residual[t]
            rising = bottom - value if beta[t] < high[t] else np.inf
            falling = value - top if beta[t] > low[t] else np.inf
            slack[t] = min(rising, falling)

"""The one quadratic programme behind every formulation (Chang and Lin 2011, in signed variables beta = y alpha).

    minimise    beta' K beta / 2 + sum(ridge * beta^2) / 2 - target' beta
    subject to  low <= beta <= high, and each group of variables keeps its sum

The residual `target - K beta - ridge * beta` is the negative gradient. In a group, let `top` be the largest residual
of a variable that may rise, and `bottom` the smallest of one that may fall. Optimality is `top - bottom < tol`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppsvm_common.arrays import Floats, Indices, compiled

Progress = Callable[[float], None]
History = tuple[tuple[int, float], ...]  # The gap after so many steps.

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
        """The problem in these variables, given in rising order, while the others are held fixed."""
        parts = self.target, self.low, self.high, self.ridge
        target, low, high, ridge = (part[variables] for part in parts)
        return Dual(self.row[variables], target, low, high, ridge, np.searchsorted(variables, self.edges))

    def by_row(self, values: Floats) -> tuple[Indices, Floats, Indices]:
        """The rows at which a variable's value is not zero, each row's sum of them, and one such variable."""
        variables = np.flatnonzero(values != 0)
        rows = self.row[variables]
        if (rows[1:] > rows[:-1]).all():
            return rows, values[variables], variables
        rows, first, place = np.unique(rows, return_index=True, return_inverse=True)
        return rows, np.bincount(place, values[variables]).astype(np.float64), variables[first]

    def extremes(self, beta: Floats, residual: Floats) -> Floats:
        """Each group's `top` and `bottom`, as (groups, 2)."""
        extremes = np.empty((len(self.edges) - 1, 2))
        _find_extremes(self.edges, self.low, self.high, beta, residual, extremes)
        return extremes

    def slack(self, beta: Floats, residual: Floats, extremes: Floats) -> Floats:
        """How far each residual is from being part of a violating pair: not above zero where it is."""
        slack = np.empty(len(beta))
        _find_slack(self.edges, self.low, self.high, beta, residual, extremes, slack)
        return slack

    def levels(self, beta: Floats, residual: Floats) -> list[float]:
        """Each group's multiplier: the residual of its free variables or, if none is, midway from top to bottom."""
        free, levels = (self.low < beta) & (beta < self.high), []
        for group, ends in zip(self.groups, self.extremes(beta, residual), strict=True):
            values = residual[group][free[group]]
            levels.append(float((values if len(values) else ends[np.isfinite(ends)]).mean()))
        return levels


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
    objective: float
    steps: int
    weights: Floats | None = None  # Linear weights, from a method that finds them directly.
    optimum: Iterate | None = None  # For a warm start.
    history: History = ()


def thinned(history: Sequence[tuple[int, float]]) -> History:
    """Evenly spaced points, from the first to the last."""
    gaps = max(1, min(len(history), _MOST_POINTS) - 1)
    return tuple(history[point * (len(history) - 1) // gaps] for point in range(min(len(history), _MOST_POINTS)))


def gap_of(extremes: Floats) -> float:
    return max(top - bottom for top, bottom in extremes.tolist())  # type: ignore[no-any-return]


@compiled()
def _find_extremes(edges: Indices, low: Floats, high: Floats, beta: Floats, residual: Floats, extremes: Floats) -> None:
    for group in range(len(extremes)):
        top, bottom = -np.inf, np.inf
        for t in range(np.uint64(edges[group]), np.uint64(edges[group + 1])):
            # A record is rare, so testing for it first keeps the branches predictable.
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

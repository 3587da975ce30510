"""The outer level's choice of variables: the default, and the rules of Hu 2011, chapter 3."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ppsvm_common.arrays import Floats, Indices, compiled
from ppsvm_common.options import WorkingSet
from ppsvm_coordinator.solvers.dual import Dual
from ppsvm_coordinator.solvers.kernel_rows import KernelData, KernelRows

_SET_SIZE = 32  # q in Joachims' rule and the rules built on it.
_SIGMA = 0.5  # The share of the gap by which a pair violates "enough".
_PIVOTS = 8
_DECREASE, _FLATTENING = 1e-4, 0.1  # The constants of the two Wolfe conditions.


@dataclass
class View:
    """What a rule sees: the variables that shrinking has left."""

    dual: Dual
    beta: Floats
    residual: Floats
    space: KernelData
    kernel: KernelRows
    tol: float
    block_size: int
    extremes: Floats
    recent: Indices  # What the rule asked to be reminded of.
    turn: int = 0

    def strongest(self, count: int, group: int | None = None) -> tuple[Indices, Indices]:
        """Up to `count` violators from each end of a group's residuals. The default group has the widest gap."""
        group = self.worst_group if group is None else group
        (first, last), (top, bottom) = self.dual.edges[group : group + 2], self.extremes[group]
        ends = np.empty((2, count), np.int64)
        rising = _strongest(self.residual, self.beta, self.dual.high, 1.0, bottom, first, last, ends[0])
        falling = _strongest(self.residual, self.beta, self.dual.low, -1.0, -top, first, last, ends[1])
        return ends[0, :rising], ends[1, :falling]

    def candidates(self) -> tuple[Floats, Floats]:
        """The worst group's residuals where a variable may rise (else -inf), and where it may fall (else inf)."""
        inside = np.zeros(len(self.beta), np.bool_)
        inside[self.dual.groups[self.worst_group]] = True
        return (
            np.where(inside & (self.beta < self.dual.high), self.residual, -np.inf),
            np.where(inside & (self.beta > self.dual.low), self.residual, np.inf),
        )

    def free(self) -> Indices:
        rising, falling = self.candidates()
        return np.flatnonzero(rising == falling)

    def product(self, variables: Indices, factors: Floats) -> Floats:
        """The Hessian's columns at `variables`, weighted and added."""
        total = self.kernel.times(self.dual.row[variables], factors, np.ones(len(variables), np.bool_))
        total[variables] += self.dual.ridge[variables] * factors
        return total

    @property
    def worst_group(self) -> int:
        return int(np.argmax(self.extremes[:, 0] - self.extremes[:, 1]))

    @property
    def gap(self) -> float:
        return float(np.max(self.extremes[:, 0] - self.extremes[:, 1]))


class Choice(NamedTuple):
    """Variables to optimise together. If the rule has made the move itself, `beta` holds their new values."""

    variables: Indices
    beta: Floats | None = None


def _choose(*parts: Indices | list[int]) -> Choice:
    variables = np.sort(np.concatenate(parts).astype(np.int64, copy=False))
    return Choice(np.concatenate([variables[:1], variables[1:][variables[1:] > variables[:-1]]]))


def two_level(view: View) -> Choice:
    """Half a block of the strongest violators, beside the last such half, which stops the blocks from zigzagging."""
    if len(view.beta) <= view.block_size:
        return Choice(np.arange(len(view.beta)))
    groups, kept = range(len(view.extremes)), view.recent
    view.recent = np.concatenate(
        [end for g in groups for end in view.strongest(view.block_size // 4 // len(groups), g)]
    )
    return _choose(kept, view.recent)


def maximal_violating(view: View) -> Choice:
    return _choose(*view.strongest(1))


def _pair_violating_by(view: View, least: float) -> Choice:
    """The next variable, in turn, that forms such a pair with the far end of the residuals."""
    rising, falling = view.candidates()
    top, bottom = int(rising.argmax()), int(falling.argmin())
    rises = rising - falling[bottom] >= least
    violators = np.flatnonzero(rises | (rising[top] - falling >= least))
    chosen = int(violators[np.searchsorted(violators, view.turn) % len(violators)])
    view.turn = chosen + 1
    return _choose([chosen, bottom if rises[chosen] else top])


def tau_violating(view: View) -> Choice:
    return _pair_violating_by(view, min(view.tol, view.gap))


def sigma_violating(view: View) -> Choice:
    return _pair_violating_by(view, _SIGMA * view.gap)


def second_order(view: View) -> Choice:
    """Fan, Chen and Lin 2005: the top variable, and the partner that lowers the objective most."""
    rising, falling = view.candidates()
    top = int(rising.argmax())
    diagonal = view.space.diagonal[view.dual.row] + view.dual.ridge
    curvature = np.maximum(diagonal[top] + diagonal - 2 * view.product(np.array([top]), np.ones(1)), 1e-12)
    return _choose([top, int(np.argmax(np.maximum(rising[top] - falling, 0) ** 2 / curvature))])


def joachims(view: View) -> Choice:
    return _choose(*view.strongest(_SET_SIZE // 2))


def mixed(view: View) -> Choice:
    """The free variables nearest to the margin, those farthest from it, and Joachims' choice."""
    free, share = view.free(), _SET_SIZE // 4
    by_distance = free[np.argsort(np.abs(view.residual[free] - view.extremes[view.worst_group].mean()))]
    return _choose(by_distance[:share], by_distance[-share:], *view.strongest(share))


def _best_cached_pair(view: View) -> tuple[list[int], float]:
    (rising, falling), cached = view.candidates(), view.kernel.holds(view.dual.row)
    rising, falling = np.where(cached, rising, -np.inf), np.where(cached, falling, np.inf)
    return [int(rising.argmax()), int(falling.argmin())], float(rising.max() - falling.min())


def cache_aware(view: View) -> Choice:
    """The best pair whose kernel rows are cached, for as long as it violates enough."""
    pair, violation = _best_cached_pair(view)
    return _choose(pair) if violation >= _SIGMA * view.gap else maximal_violating(view)


def hybrid(view: View) -> Choice:
    """Lucidi et al. 2009: the maximal violating pair, which ensures convergence, with the best cached pair."""
    pair, violation = _best_cached_pair(view)
    return _choose(*view.strongest(1), pair if violation > 0 else [])


def feasible_direction(view: View) -> Choice:
    """Hu 2011, section 3.6: move free pivots against as many other variables, then search along that direction."""
    dual, beta, residual = view.dual, view.beta, view.residual
    rise_room, fall_room = dual.high - beta, beta - dual.low
    free = view.free()
    # A pivot with no room would allow only tiny steps.
    pivots = free[np.argsort(-np.minimum(rise_room, fall_room)[free])[:_PIVOTS]]
    rising, falling = view.candidates()
    rising[pivots], falling[pivots] = -np.inf, np.inf
    direction, limit = np.zeros(len(beta)), np.inf
    for pivot in pivots:
        rises = rising - residual[pivot]
        slope = np.maximum(rises, residual[pivot] - falling)
        sign = np.where(rises >= slope, 1.0, -1.0)
        room = np.where(sign > 0, np.minimum(rise_room, fall_room[pivot]), np.minimum(fall_room, rise_room[pivot]))
        # The best partner has the least (feasible step x directional derivative), among those that violate enough.
        promise = np.minimum(room, 1e9) * np.where(slope >= _SIGMA * view.gap, slope, 0.0)
        partner = int(promise.argmax())
        if promise[partner] > 0:
            direction[partner], direction[pivot], limit = sign[partner], -sign[partner], min(limit, room[partner])
            rising[partner], falling[partner] = -np.inf, np.inf
    moved = np.flatnonzero(direction)
    view.turn += 1
    # The method allows any further move that lowers the objective. Every other turn, that is a violating pair.
    if not len(moved) or view.turn % 2:
        return maximal_violating(view)
    along = direction[moved]
    step = wolfe_step(-float(along @ residual[moved]), float(along @ view.product(moved, along)[moved]), limit)
    bound = np.where(along > 0, dual.high[moved], dual.low[moved])
    return Choice(moved, np.where(np.abs(bound - beta[moved]) <= step, bound, beta[moved] + step * along))


def wolfe_step(slope: float, curvature: float, limit: float) -> float:
    """A step that meets both Wolfe conditions on a parabola, or `limit` if that comes first and decreases enough."""
    short, long, step = 0.0, np.inf, min(1.0, limit)
    while True:
        if step * slope + step * step * curvature / 2 > _DECREASE * step * slope:
            long = step
        elif slope + step * curvature < _FLATTENING * slope and step < limit:
            short = step
        elif slope + step * curvature > -_FLATTENING * slope:
            long = step
        else:
            return step
        step = (short + long) / 2 if long < np.inf else min(2 * step, limit)


RULES: dict[WorkingSet, Callable[[View], Choice]] = {
    "two-level": two_level,
    "maximal-violating": maximal_violating,
    "tau-violating": tau_violating,
    "sigma-violating": sigma_violating,
    "second-order": second_order,
    "joachims": joachims,
    "mixed": mixed,
    "cache-aware": cache_aware,
    "hybrid": hybrid,
    "feasible-direction": feasible_direction,
}


@compiled()
def _strongest(
    residual: Floats, beta: Floats, bound: Floats, sign: float, floor: float, first: int, last: int, found: Indices
) -> int:
    """Find the largest `sign * residual` above `floor` among variables not at `bound`, with a heap."""
    size = len(found)
    heap = np.empty(size)
    for node in range(size):
        heap[node], found[node] = floor, -1
    for t in range(np.uint64(first), np.uint64(last)):
        value = sign * residual[t]
        if (value > floor) & (beta[t] != bound[t]):
            node, child = 0, 1
            while child < size:
                child += child + 1 < size and heap[child + 1] < heap[child]
                if heap[child] >= value:
                    break
                heap[node], found[node] = heap[child], found[child]
                node, child = child, 2 * child + 1
            heap[node], found[node] = value, t
            floor = heap[0]
    count = 0
    for node in range(size):
        if found[node] >= 0:
            found[count] = found[node]
            count += 1
    return count

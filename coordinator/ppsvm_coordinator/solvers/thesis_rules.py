"""The nine working-set rules of Hu 2011, chapter 3. They are far slower than the default, and are there for study."""

from collections.abc import Callable

import numpy as np

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.options import WorkingSet
from ppsvm_coordinator.solvers.block import TAU
from ppsvm_coordinator.solvers.dual import gap_of
from ppsvm_coordinator.solvers.working_sets import REDUCTION, Move, Rule, View, union

_SET_SIZE = 32  # q in Joachims' rule and the rules built on it.
_SIGMA = 0.5  # The fraction of the gap by which a pair violates "enough".
_PIVOTS = 8
_DECREASE, _FLATTENING = 1e-4, 0.1  # The constants of the two Wolfe conditions.


def thesis_rule(name: WorkingSet) -> Rule:
    """As in the thesis, each small working set is solved fully, and every kernel row is cached."""

    def step(view: View, gap: float, aim: float) -> Move:
        choice = RULES[name](view)
        move = choice if isinstance(choice, Move) else view.optimise(choice, min(aim, REDUCTION * gap) / 2, aim)
        return move._replace(cached=np.ones(len(move.beta), np.bool_))

    return Rule(step, shrink_every=64, fast_starts=False)


def _worst_group(view: View) -> int:
    return int(np.argmax(view.extremes[:, 0] - view.extremes[:, 1]))


def _strongest(view: View, count: int) -> tuple[Indices, Indices]:
    return view.strongest(count, _worst_group(view))


def _candidates(view: View) -> tuple[Floats, Floats]:
    """Return the worst group's residuals where a variable may rise (else -inf), and where it may fall (else inf)."""
    inside = np.zeros(len(view.beta), np.bool_)
    inside[view.dual.groups[_worst_group(view)]] = True
    rising = np.where(inside & (view.beta < view.dual.high), view.residual, -np.inf)
    return rising, np.where(inside & (view.beta > view.dual.low), view.residual, np.inf)


def _free(view: View) -> Indices:
    return np.flatnonzero(np.equal(*_candidates(view)))


def _product(view: View, variables: Indices, factors: Floats) -> Floats:
    """Return `Q[:, variables] @ factors`, where `Q` is the Hessian."""
    total = view.kernel.times(view.dual.row[variables], factors, np.ones(len(variables), np.bool_))
    total[variables] += view.dual.ridge[variables] * factors
    return total


def maximal_violating(view: View) -> Indices:
    return union(*_strongest(view, 1))


def _pair_violating_by(view: View, least: float) -> Indices:
    """Take the next variable, in turn, that violates by `least` against the far end of the residuals."""
    rising, falling = _candidates(view)
    top, bottom = int(rising.argmax()), int(falling.argmin())
    rises = rising - falling[bottom] >= least
    violators = np.flatnonzero(rises | (rising[top] - falling >= least))
    chosen = int(violators[np.searchsorted(violators, view.turn) % len(violators)])
    view.turn = chosen + 1
    return union([chosen, bottom if rises[chosen] else top])


def tau_violating(view: View) -> Indices:
    return _pair_violating_by(view, min(view.tol, gap_of(view.extremes)))


def sigma_violating(view: View) -> Indices:
    return _pair_violating_by(view, _SIGMA * gap_of(view.extremes))


def second_order(view: View) -> Indices:
    """Fan, Chen and Lin 2005: the top variable, and the partner that lowers the objective most."""
    rising, falling = _candidates(view)
    top = int(rising.argmax())
    diagonal = view.data.diagonal[view.dual.row] + view.dual.ridge
    curvature = np.maximum(diagonal[top] + diagonal - 2 * _product(view, np.array([top]), np.ones(1)), TAU)
    return union([top, int(np.argmax(np.maximum(rising[top] - falling, 0) ** 2 / curvature))])


def joachims(view: View) -> Indices:
    return union(*_strongest(view, _SET_SIZE // 2))


def mixed(view: View) -> Indices:
    """Take the free variables nearest to the margin, those farthest from it, and Joachims' choice."""
    free, count = _free(view), _SET_SIZE // 4
    by_distance = free[np.argsort(np.abs(view.residual[free] - view.extremes[_worst_group(view)].mean()))]
    return union(by_distance[:count], by_distance[-count:], *_strongest(view, count))


def _best_cached_pair(view: View) -> tuple[list[int], float]:
    (rising, falling), cached = _candidates(view), view.kernel.is_cached(view.dual.row)
    rising, falling = np.where(cached, rising, -np.inf), np.where(cached, falling, np.inf)
    return [int(rising.argmax()), int(falling.argmin())], float(rising.max() - falling.min())


def cache_aware(view: View) -> Indices:
    """Take the best pair whose kernel rows are cached, for as long as it violates enough."""
    pair, violation = _best_cached_pair(view)
    return union(pair) if violation >= _SIGMA * gap_of(view.extremes) else maximal_violating(view)


def hybrid(view: View) -> Indices:
    """Lucidi et al. 2009: the maximal violating pair, which ensures convergence, with the best cached pair."""
    pair, violation = _best_cached_pair(view)
    return union(*_strongest(view, 1), pair if violation > 0 else [])


def feasible_direction(view: View) -> Indices | Move:
    """Hu 2011, section 3.6: move free pivots against as many other variables, then search along that direction."""
    dual, beta, residual = view.dual, view.beta, view.residual
    rise_room, fall_room = dual.high - beta, beta - dual.low
    free = _free(view)
    # A pivot with no room would allow only tiny steps.
    pivots = free[np.argsort(-np.minimum(rise_room, fall_room)[free])[:_PIVOTS]]
    rising, falling = _candidates(view)
    rising[pivots], falling[pivots] = -np.inf, np.inf
    direction, limit = np.zeros(len(beta)), np.inf
    for pivot in pivots:
        rises = rising - residual[pivot]
        slope = np.maximum(rises, residual[pivot] - falling)
        sign = np.where(rises >= slope, 1.0, -1.0)
        room = np.where(sign > 0, np.minimum(rise_room, fall_room[pivot]), np.minimum(fall_room, rise_room[pivot]))
        # The best partner has the least (feasible step x directional derivative), among those that violate enough.
        promise = np.minimum(room, 1e9) * np.where(slope >= _SIGMA * gap_of(view.extremes), slope, 0.0)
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
    step = wolfe_step(-float(along @ residual[moved]), float(along @ _product(view, moved, along)[moved]), limit)
    bound = np.where(along > 0, dual.high[moved], dual.low[moved])
    return Move(
        moved, dual.only(moved), np.where(np.abs(bound - beta[moved]) <= step, bound, beta[moved] + step * along)
    )


def wolfe_step(slope: float, curvature: float, limit: float) -> float:
    """Find a step that meets both Wolfe conditions on a parabola, or `limit` if that is shorter and good enough."""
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


RULES: dict[WorkingSet, Callable[[View], Indices | Move]] = {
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

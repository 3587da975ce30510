"""Any formulation with the linear kernel, in time linear in the rows: proximal steps on the dual (Niu et al. 2020).

A proximal step's own dual is the primal with the hinge's corner rounded, which Newton's method solves on the columns.
The corner is sharpened at each step. A result that cannot be shown to be optimal is a start for the decomposition.
"""

from functools import partial

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_coordinator.solvers.decomposition import SolverSettings
from ppsvm_coordinator.solvers.dual import Dual, Iterate, gap_of
from ppsvm_coordinator.solvers.newton import Loss, minimise

WIDEST = 2048  # Columns up to which a Newton system is affordable.
_UNSCALED = 300.0  # A standardised cell is seldom this large.
_SHARPENING = 4.0
_MOST_ROUNDS, _MOST_STEPS = 40, 200
_MISMATCH = 1e-6  # Times `tol`, this is the relative duality gap allowed for weights that are not quite `rows' beta`.


def approach(rows: Floats, dual: Dual, beta: Floats, settings: SolverSettings) -> Iterate:
    """Return the optimum with its weights or, failing that, a feasible point near it without them."""
    table = rows.take(dual.row, axis=0)
    if max(table.max(), -table.min()) < _UNSCALED:
        return _by_proximal_steps(table, dual, beta, settings)
    # Large columns that move together defeat Newton's method, so it works on the principal axes. A rotation never
    # changes the problem, nor does a shift if the variables sum to zero, which they do unless all have one sign.
    origin = table.mean(axis=0) if dual.low.any() else np.zeros(table.shape[1])
    table -= origin
    axes = np.linalg.eigh(table.T @ table)[1]
    found = _by_proximal_steps(table @ axes, dual, beta, settings)
    if found.weights is not None:
        found.weights = axes @ found.weights
        found.residual -= origin @ found.weights
    return found


def _by_proximal_steps(table: Floats, dual: Dual, beta: Floats, settings: SolverSettings) -> Iterate:
    """`table` has a row for each variable. `rho` is each variable's step size, as in an augmented Lagrangian."""
    columns, sums = table.shape[1], np.array([beta[group].sum() for group in dual.groups])
    # Each group's multiplier is the weight of one more column, which marks the group's variables.
    features = np.zeros((len(beta), columns + len(sums)))
    features[:, :columns] = table
    for column, group in enumerate(dual.groups, columns):
        features[group, column] = 1.0
    span, weights, steps = dual.high - dual.low, np.zeros(features.shape[1]), 0
    # The corner's width, in units of the residual. Where the targets are all zero, the start sets that scale.
    width = float(np.ptp(dual.target) or np.std(table @ (beta @ table)))
    penalty, linear_term = np.ones(len(weights)), np.zeros(len(weights))
    history: list[tuple[int, float]] = []
    first_width = width = max(width, settings.tol)
    beta = np.concatenate([span[g] * total / span[g].sum() for g, total in zip(dual.groups, sums, strict=True)])
    for _ in range(_MOST_ROUNDS):
        rho, done = span / width, min(1.0, np.log(first_width / width) / np.log(16 * first_width / settings.tol))
        # A small proximal term on the multipliers keeps the Newton system regular.
        penalty[columns:] = 1e-9 * rho.min()
        linear_term[columns:] = sums - penalty[columns:] * weights[columns:]
        loss = Loss(dual.target + beta / rho, rho, dual.low, dual.high)
        found = minimise(features, loss, penalty, linear_term, weights, _MOST_STEPS, partial(settings.progress, done))
        # A variable's move, over its rho, is how far it is from meeting the optimality conditions.
        violation = float(np.max(np.abs(found.beta - beta) / rho))
        weights, beta, steps = found.weights, found.beta, steps + found.steps
        history.append((steps, violation))
        if not violation > settings.tol / 16:
            break
        width = max(width / _SHARPENING, settings.tol / 16)
    for group, total in zip(dual.groups, sums, strict=True):
        _restore_sum(beta[group], dual.low[group], dual.high[group], total)
    # Unscaled columns at a large C cancel so much in `rows' beta` that only Newton's weights give true residuals.
    weights = weights[:columns]
    residual, mismatch = dual.target - table @ weights, weights - beta @ table
    gap, objective = gap_of(dual.extremes(beta, residual)), float(beta @ (residual + dual.target)) / 2
    if gap < settings.tol and mismatch @ mismatch / 2 <= _MISMATCH * settings.tol * abs(objective):
        return Iterate(beta, residual, 0.0, steps, (*history[:-1], (steps, max(0.0, gap))), weights)
    return Iterate.at(beta, steps, tuple(history[:-1]))


def _restore_sum(beta: Floats, low: Floats, high: Floats, total: float) -> None:
    """Spread what the sum lacks over the free variables, or over all if those have no room for it."""
    lack = total - beta.sum()
    room = high - beta if lack > 0 else beta - low
    free_room = np.where((low < beta) & (beta < high), room, 0.0)
    if free_room.sum() > abs(lack):
        beta += lack * free_room / free_room.sum()
    elif abs(lack) > 1e-9 * np.max(high - low) and room.any():
        beta += lack * room / room.sum()
    np.clip(beta, low, high, out=beta)

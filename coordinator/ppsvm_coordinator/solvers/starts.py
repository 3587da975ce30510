"""Solve one problem from the best start to be had: an earlier optimum, the linear path, or a sample's solution."""

import contextlib
from dataclasses import replace

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.errors import BadInput, NotConverged
from ppsvm_coordinator.solvers import linear
from ppsvm_coordinator.solvers.decomposition import SolverSettings, decompose
from ppsvm_coordinator.solvers.dual import BinarySolution, Dual, Iterate
from ppsvm_coordinator.solvers.formulations import BinaryProblem
from ppsvm_coordinator.solvers.kernel_rows import KernelData, KernelRows
from ppsvm_coordinator.solvers.remedies import Remedy
from ppsvm_coordinator.solvers.working_sets import SMALL

_SUBSAMPLING = 8
_FINISHING_STEPS = 2_000_000
_LEAST_TOL = 1e-9
_REFINING_STEPS = 1000  # For each variable.


def solve_problem(
    data: KernelData, problem: BinaryProblem, settings: SolverSettings, earlier: tuple[Iterate | None, float] | None
) -> BinarySolution:
    """Solve one problem. `earlier` is an optimum of the same problem, with the C at which it was found."""
    dual, sums = problem.dual()
    on_columns = settings.rule.fast_starts and data.kernel.name == "linear" and data.rows.shape[1] <= linear.WIDEST
    if on_columns:
        optimum = _on_columns(data, dual, sums, settings)
    elif earlier is not None:
        optimum = decompose(data, dual, _rescaled(problem, dual, *earlier), settings)
    elif settings.rule.fast_starts and any(sums) and len(dual.row) > SMALL:
        optimum = decompose(data, dual, _from_sample(data, dual, sums, settings), settings)
    else:
        optimum = decompose(data, dual, _filled(dual, sums), settings)
    # Scores are divided by the margin, so a narrow one needs a tighter tolerance.
    with contextlib.suppress(NotConverged):
        while (margin := problem.margin(dual, optimum)) < min(0.1, 100 * settings.tol):
            if settings.tol < _LEAST_TOL:
                break
            settings = replace(settings, tol=max(margin, settings.tol) / 200)
            start = linear.approach(data.rows, dual, optimum.beta, settings) if on_columns else optimum
            optimum = decompose(data, dual, start, settings, start.steps + _REFINING_STEPS * len(dual.row) + 100_000)
        else:
            return problem.solution(dual, optimum)
    cause = f"at nu = {problem.options.nu:g} the solver found no margin between the classes, so there is no model."
    raise NotConverged(cause, Remedy.RAISE_NU)


def _on_columns(data: KernelData, dual: Dual, sums: list[float], settings: SolverSettings) -> Iterate:
    columns, start = data.rows.shape[1], _filled(dual, sums)
    if len(dual.row) <= 4 * columns:
        # A wide problem is usually easy, and is solved before Newton's method would have started.
        with contextlib.suppress(NotConverged):
            return decompose(data, dual, start, settings, most_steps=4000 + columns**2)
    # What Newton's method leaves far from the optimum is beyond float64, so more steps would only delay the failure.
    return decompose(data, dual, linear.approach(data.rows, dual, start.beta, settings), settings, _FINISHING_STEPS)


def _filled(dual: Dual, sums: list[float], preference: Floats | None = None) -> Iterate:
    """Put variables at their bounds until each group has its sum, the strongest violators by `preference` first."""
    beta = np.zeros(len(dual.row))
    for group, total in zip(dual.groups, sums, strict=True):
        if total:
            sign, room = np.sign(total), (dual.high - dual.low)[group]
            order = np.arange(len(room)) if preference is None else np.argsort(-sign * preference[group])
            room = room[order]
            left, rounding = abs(total) - (np.cumsum(room) - room), 1e-12 * abs(total)
            beta[group][order] = sign * np.where(left < rounding, 0.0, np.where(left > room - rounding, room, left))
    return Iterate.at(beta)


def _from_sample(data: KernelData, dual: Dual, sums: list[float], settings: SolverSettings) -> Iterate:
    """Choose from a sample's solution which variables start at a bound, as many must in the nu formulations."""
    subsample = slice(None, None, _SUBSAMPLING)
    variables = np.concatenate([np.arange(group.start, group.stop)[subsample] for group in dual.groups])
    sample = dual.only(variables)
    # Each sampled variable stands for its neighbours too.
    span = np.add.reduceat(dual.high - dual.low, variables)
    sample = sample._replace(low=-span * (sample.low < 0), high=span * (sample.high > 0))
    quiet = replace(settings, tol=max(settings.tol, 0.03), progress=lambda done: settings.progress(0.0))
    centres, factors, _ = sample.by_row(decompose(data, sample, _filled(sample, sums), quiet).beta)
    kernel = KernelRows(data, data.fastest, dual.row, settings.cores, lambda: settings.progress(0.0))
    return _filled(dual, sums, dual.target - kernel.times(centres, factors))


def _rescaled(problem: BinaryProblem, dual: Dual, old: Iterate | None, old_cost: float) -> Iterate:
    """Scale an optimum at another C, so that the variables at a bound stay there."""
    ratio = 1.0 if problem.options.type in ("nu-svc", "one-class") else problem.options.C / old_cost
    bound = dual.low + dual.high
    if old is None or len(old.beta) != len(bound) or (np.abs(old.beta * ratio / bound - 0.5) > 0.5 + 1e-9).any():
        raise BadInput("a warm start must come from the same rows, labels and weights.")
    beta = np.where(old.beta * ratio / bound > 1 - 1e-12, bound, old.beta * ratio)
    return Iterate(beta, dual.target - ratio * (dual.target - old.residual), ratio * old.drift)

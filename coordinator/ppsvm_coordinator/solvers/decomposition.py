"""The outer level: choose a block, solve it, update the residuals; shrink; confirm in float64."""

import math
from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Flags, Floats, Indices
from ppsvm_coordinator.solvers.dual import Dual, Iterate, gap_of, thinned
from ppsvm_coordinator.solvers.kernel_rows import KernelData, KernelRows
from ppsvm_coordinator.solvers.remedies import not_converged
from ppsvm_coordinator.solvers.working_sets import BLOCK, SMALL, Move, Rule, View
from ppsvm_coordinator.tasks import Progress

_ROUNDING = 2.0**-23  # float32's error in a kernel value, per unit of magnitude.
_AIM = 0.8  # Stopping at this fraction of tol usually leaves nothing for float64 to repair.
_MOST_STEPS = 30_000_000
_STEPS_PER_ROUND = 100  # What a round of the outer level counts for in the budget.


@dataclass(frozen=True)
class SolverSettings:
    tol: float
    rule: Rule
    cores: int
    progress: Progress


def decompose(
    data: KernelData, dual: Dual, start: Iterate, settings: SolverSettings, most_steps: int | None = None
) -> Iterate:
    """Solve `dual` from a feasible start. The residuals returned are exact wherever they bear on optimality."""
    if start.weights is not None:  # The linear path has already shown it to be optimal.
        return start
    return _Decomposition(data, dual, start, settings, most_steps or max(_MOST_STEPS, 300 * len(dual.row))).run()


class _Decomposition:
    def __init__(self, data: KernelData, dual: Dual, start: Iterate, settings: SolverSettings, most_steps: int) -> None:
        self.data, self.dual, self.settings, self.most_steps = data, dual, settings, most_steps
        self.beta, self.drift, self.steps, self.rounds = start.beta.copy(), start.drift, start.steps, 0
        self.every = np.arange(len(self.beta))
        self.exact = np.zeros(len(self.beta), np.bool_)  # Residuals that were recomputed in float64.
        self.shrunk: list[tuple[Indices, Floats]] = []  # Variables, and the beta for which their residuals hold.
        self.first_gap, self.done, self.history = 0.0, 0.0, dict(start.history)
        self.points = data.fastest if len(self.beta) > SMALL else data.double
        self.single, self.stalled = self.points is not data.double, False  # In float32; stopped by its rounding.
        self.residual = start.residual.copy() if len(start.residual) else self._residual_of(self.every)

    def run(self) -> Iterate:
        active = self.every
        while True:
            if len(active):
                self._descend(active)
            extremes = self.dual.extremes(self.beta, self.residual)
            if self.single and (self.stalled or gap_of(extremes) < max(self.settings.tol, self._noise())):
                self.single, self.stalled, self.points = False, False, self.data.double
            if not self.single:
                extremes = self._confirm(extremes)
                if gap_of(extremes) < self.settings.tol:
                    self.history[self.steps] = max(0.0, gap_of(extremes))
                    return Iterate(self.beta, self.residual, self.drift, self.steps, thinned([*self.history.items()]))
            self._account(gap_of(extremes))
            active = np.flatnonzero(self.dual.slack(self.beta, self.residual, extremes) <= 0)

    def _descend(self, active: Indices) -> None:
        """Optimise these variables, shrinking those that settle, and then bring every residual up to date."""
        self._shrink(np.delete(self.every, active))
        view, rule = self._view(active, active[:0]), self.settings.rule
        aim, entry_gap = max(_AIM * self.settings.tol, self._noise() / 2), gap_of(view.extremes)
        began, self.first_gap = self.beta.copy(), self.first_gap or entry_gap
        work, patience = 0.0, 0.0
        while (gap := gap_of(view.extremes)) >= aim and not self.stalled:
            self._account(gap)
            work += self._apply(view, rule.step(view, gap, aim))
            view.extremes = view.dual.extremes(view.beta, view.residual)
            if len(active) <= BLOCK // 2 or self.rounds % rule.shrink_every:
                continue
            stays = view.dual.slack(view.beta, view.residual, view.extremes) <= 0
            if np.count_nonzero(stays) < 0.7 * len(active) and gap_of(view.extremes) >= aim:
                self.beta[active], self.residual[active] = view.beta, view.residual
                self._shrink(active[~stays])
                recent = (np.cumsum(stays) - 1)[view.recent[stays[view.recent]]]
                active = active[stays]
                view = self._view(active, recent)
            # A shrunk variable may have become a violator. Check once the work done is four times the cost of a check.
            if self.shrunk and work > patience:
                self.beta[active] = view.beta
                patience = 4 * (len(self.beta) - len(active)) * self._cost(self.beta != began)
                if work > patience:
                    break
        self.beta[active], self.residual[active] = view.beta, view.residual
        for variables, seen in self.shrunk:
            self.residual[variables] -= self._product(self._kernel(variables), self.dual, self.beta - seen)
        self.shrunk.clear()

    def _apply(self, view: View, move: Move) -> float:
        """Make the move, update the residuals, and return the work done, in multiply-adds."""
        change, work = move.beta - view.beta[move.variables], 16.0 * move.steps * len(move.beta)
        view.beta[move.variables] = move.beta
        self.steps += move.steps
        if not change.any():  # The step is lost in rounding.
            if not self.single:
                raise not_converged(self.steps)
            self.stalled = True
        if move.residual is not None:
            view.residual[:] = move.residual
            return work
        view.residual -= self._product(view.kernel, move.block, change, move.cached)
        view.residual[move.variables] -= move.block.ridge * change
        return work + len(view.beta) * self._cost(change != 0)

    def _confirm(self, extremes: Floats) -> Floats:
        """Recompute in float64 every residual that float32's rounding could have kept out of a violating pair."""
        while self.drift:
            error = self.drift * self.data.magnitude[self.dual.row]
            slack = self.dual.slack(self.beta, self.residual, extremes)
            doubtful = np.flatnonzero((slack <= error) & ~self.exact)
            if not len(doubtful):
                break
            self.residual[doubtful], self.exact[doubtful] = self._residual_of(doubtful), True
            extremes = self.dual.extremes(self.beta, self.residual)
        return extremes

    def _residual_of(self, variables: Indices) -> Floats:
        residual = self.dual.target[variables] - self.dual.ridge[variables] * self.beta[variables]
        return residual - self._product(self._kernel(variables), self.dual, self.beta) if self.beta.any() else residual

    def _product(self, kernel: KernelRows, dual: Dual, change: Floats, keep: Flags | None = None) -> Floats:
        centres, factors, variables = dual.by_row(change)
        if self.single:
            self.drift += _ROUNDING * float(np.abs(factors) @ self.data.magnitude[centres])
        return kernel.times(centres, factors, None if keep is None else keep[variables])

    def _noise(self) -> float:
        """Estimate float32's error in a residual. Descending below it would be wasted."""
        if not self.single:
            return 0.0
        magnitude = self.data.magnitude[self.dual.row]
        return _ROUNDING / 2 * math.sqrt(np.square(self.beta * magnitude).sum()) * float(magnitude.mean())

    def _cost(self, moved: Flags) -> float:
        """Count the multiply-adds that bring one residual up to date after these variables have moved."""
        centres = 1 if self.data.kernel.name == "linear" else np.count_nonzero(moved)
        return float(centres * self.points.work)

    def _shrink(self, variables: Indices) -> None:
        if len(variables):
            self.shrunk.append((variables, self.beta.copy()))

    def _kernel(self, variables: Indices) -> KernelRows:
        rows, settings = self.dual.row[variables], self.settings
        return KernelRows(self.data, self.points, rows, settings.cores, lambda: settings.progress(self.done))

    def _view(self, active: Indices, recent: Indices) -> View:
        dual, beta, residual = self.dual.only(active), self.beta[active], self.residual[active]
        extremes = dual.extremes(beta, residual)
        return View(dual, beta, residual, extremes, self.data, self._kernel(active), self.settings.tol, recent)

    def _account(self, gap: float) -> None:
        """Count a round against the budget, and report progress."""
        self.rounds, self.history[self.steps] = self.rounds + 1, max(0.0, gap)
        if self.steps + _STEPS_PER_ROUND * self.rounds > self.most_steps or not math.isfinite(gap):
            raise not_converged(self.steps)
        if self.first_gap > gap > self.settings.tol:
            self.done = max(self.done, math.log(self.first_gap / gap) / math.log(self.first_gap / self.settings.tol))
        self.settings.progress(self.done)

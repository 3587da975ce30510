"""The outer level: choose a block, solve it, update the residuals; shrink; confirm in float64."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices
from ppsvm_common.errors import NotConverged
from ppsvm_common.options import WorkingSet
from ppsvm_coordinator.solvers.block import solve_block
from ppsvm_coordinator.solvers.dual import Dual, Iterate, Progress, gap_of, thinned
from ppsvm_coordinator.solvers.kernel_rows import KernelData, KernelRows
from ppsvm_coordinator.solvers.working_sets import RULES, View

SMALL = 2048  # This many variables are solved as one block, and in float64 if they are the whole problem.
_ROUNDING = 2.0**-23  # float32's error in a kernel value, per unit of magnitude.
_BLOCK = 512  # Variables in a block. Its kernel matrix stays in the processor's cache.
_AIM = 0.8  # Stopping a little inside tol leaves float64 nothing to repair.
_REDUCTION = 0.1  # A block is left once its gap is this share of the whole problem's.
_MOST_STEPS = 30_000_000
_STEPS_PER_ROUND = 100  # What a round of the outer level counts for in the budget.
_CACHED_WORK = 160  # Multiply-adds. Cheaper kernel values are computed faster than they are stored and fetched.


@dataclass(frozen=True)
class SolverSettings:
    tol: float
    working_set: WorkingSet
    cores: int
    progress: Progress


def decompose(
    space: KernelData, dual: Dual, start: Iterate, settings: SolverSettings, most_steps: int | None = None
) -> Iterate:
    """Solve `dual` from a feasible start. The residuals returned are exact wherever they bear on optimality."""
    if start.weights is not None:  # The linear path has already shown it to be optimal.
        return start
    return _Decomposition(space, dual, start, settings, most_steps or max(_MOST_STEPS, 300 * len(dual.row))).run()


class _Decomposition:
    def __init__(
        self, space: KernelData, dual: Dual, start: Iterate, settings: SolverSettings, most_steps: int
    ) -> None:
        self.space, self.dual, self.settings, self.most_steps = space, dual, settings, most_steps
        self.beta, self.drift, self.steps, self.rounds = start.beta.copy(), start.drift, start.steps, 0
        self.every = np.arange(len(self.beta))
        self.exact = np.zeros(len(self.beta), np.bool_)
        self.asleep: list[tuple[Indices, Floats]] = []  # Shrunk variables, with beta as their residuals last saw it.
        self.first_gap, self.done, self.history = 0.0, 0.0, dict(start.history)
        self.default_rule = settings.working_set == "two-level"
        self.points = space.fastest if len(self.beta) > SMALL else space.double
        self.single, self.stalled = self.points is not space.double, False
        self.residual = start.residual.copy() if len(start.residual) else self._residual_of(self.every)

    def run(self) -> Iterate:
        awake = self.every
        while True:
            if len(awake):
                self._descend(awake)
            extremes = self.dual.extremes(self.beta, self.residual)
            if self.single and (self.stalled or gap_of(extremes) < max(self.settings.tol, self._noise())):
                self.single, self.stalled, self.points = False, False, self.space.double
            if not self.single:
                extremes = self._confirm(extremes)
                if gap_of(extremes) < self.settings.tol:
                    self.history[self.steps] = max(0.0, gap_of(extremes))
                    return Iterate(self.beta, self.residual, self.drift, self.steps, thinned([*self.history.items()]))
            self._account(gap_of(extremes))
            awake = np.flatnonzero(self.dual.slack(self.beta, self.residual, extremes) <= 0)

    def _descend(self, awake: Indices) -> None:
        """Optimise these variables, shedding those that settle, and then bring every residual up to date."""
        self._put_to_sleep(np.delete(self.every, awake))
        view, rule = self._view(awake), RULES[self.settings.working_set]
        aim, entry_gap = max(_AIM * self.settings.tol, self._noise() / 2), gap_of(view.extremes)
        began, self.first_gap = self.beta.copy(), self.first_gap or entry_gap
        work, patience = 0.0, 0.0
        while (gap := gap_of(view.extremes)) >= aim and not self.stalled:
            self._account(gap)
            work += self._step(view, rule(view), gap, aim)
            view.extremes = view.dual.extremes(view.beta, view.residual)
            if len(awake) <= _BLOCK // 2 or (not self.default_rule and self.rounds % 64):
                continue
            stays = view.dual.slack(view.beta, view.residual, view.extremes) <= 0
            if np.count_nonzero(stays) < 0.7 * len(awake) and gap_of(view.extremes) >= aim:
                self.beta[awake], self.residual[awake] = view.beta, view.residual
                self._put_to_sleep(awake[~stays])
                recent = (np.cumsum(stays) - 1)[view.recent[stays[view.recent]]]
                awake = awake[stays]
                view = self._view(awake)
                view.recent = recent
            # Sleepers may have become violators: look once the work since the last look dwarfs the cost of one.
            if self.asleep and work > patience:
                self.beta[awake] = view.beta
                patience = 4 * (len(self.beta) - len(awake)) * self._cost(self.beta != began)
                if work > patience:
                    break
        self.beta[awake], self.residual[awake] = view.beta, view.residual
        for variables, seen in self.asleep:
            self.residual[variables] -= self._product(self._kernel(variables), self.dual, self.beta - seen)
        self.asleep.clear()

    def _step(self, view: View, choice: tuple[Indices, Floats | None], gap: float, aim: float) -> float:
        """Move the chosen variables, update the residuals, and return the work done, in multiply-adds."""
        (chosen, beta), steps = choice, 1
        block, whole = view.dual.only(chosen), len(chosen) == len(view.beta)
        residual = view.residual[chosen] if whole and beta is None and not self.single else None
        if beta is None:
            beta = view.beta[chosen]
            if whole and not self.single:
                goal = aim
            else:
                goal = max(aim, _REDUCTION * gap) if self.default_rule else min(aim, _REDUCTION * gap) / 2
            own = view.residual[chosen] if residual is None else residual
            steps = solve_block(self.space, self.points, block, beta, own, 0.99 * goal, self.settings.cores)
        change = beta - view.beta[chosen]
        view.beta[chosen] = beta
        self.steps += steps
        if not change.any():  # The step is lost in rounding.
            if not self.single:
                raise self._failure()
            self.stalled = True
        if residual is not None:
            view.residual[:] = residual
            return 16.0 * steps * len(chosen)
        keep = None
        if not self.default_rule:
            keep = np.ones(len(beta), np.bool_)
        elif self.points.work > _CACHED_WORK:
            keep = (block.low < beta) & (beta < block.high)  # A variable at a bound seldom moves again.
        view.residual -= self._product(view.kernel, block, change, keep)
        view.residual[chosen] -= block.ridge * change
        return 16.0 * steps * len(chosen) + len(view.beta) * self._cost(change != 0)

    def _confirm(self, extremes: Floats) -> Floats:
        """Recompute in float64 every residual that float32's rounding could have kept out of a violating pair."""
        while self.drift:
            error = self.drift * self.space.magnitude[self.dual.row]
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

    def _product(self, kernel: KernelRows, dual: Dual, change: Floats, keep: NDArray[np.bool_] | None = None) -> Floats:
        centres, factors, variables = dual.by_row(change)
        if self.single:
            self.drift += _ROUNDING * float(np.abs(factors) @ self.space.magnitude[centres])
        return kernel.times(centres, factors, None if keep is None else keep[variables])

    def _noise(self) -> float:
        """The likely size of float32's error in a residual. Descending below it would be wasted."""
        if not self.single:
            return 0.0
        magnitude = self.space.magnitude[self.dual.row]
        return _ROUNDING / 2 * math.sqrt(np.square(self.beta * magnitude).sum()) * float(magnitude.mean())

    def _cost(self, moved: NDArray[np.bool_]) -> float:
        """The multiply-adds that bring one residual up to date after these variables have moved."""
        centres = 1 if self.space.kernel.name == "linear" else np.count_nonzero(moved)
        return float(centres * self.points.work)

    def _put_to_sleep(self, variables: Indices) -> None:
        if len(variables):
            self.asleep.append((variables, self.beta.copy()))

    def _kernel(self, variables: Indices) -> KernelRows:
        def tick() -> None:
            self.settings.progress(self.done)

        return KernelRows(self.space, self.points, self.dual.row[variables], self.settings.cores, tick)

    def _view(self, awake: Indices) -> View:
        dual, beta, residual = self.dual.only(awake), self.beta[awake], self.residual[awake]
        size = SMALL if len(awake) <= SMALL else _BLOCK
        extremes = dual.extremes(beta, residual)
        return View(dual, beta, residual, self.space, self._kernel(awake), self.settings.tol, size, extremes, awake[:0])

    def _account(self, gap: float) -> None:
        self.rounds, self.history[self.steps] = self.rounds + 1, max(0.0, gap)
        if self.steps + _STEPS_PER_ROUND * self.rounds > self.most_steps or not math.isfinite(gap):
            raise self._failure()
        if self.first_gap > gap > self.settings.tol:
            self.done = max(self.done, math.log(self.first_gap / gap) / math.log(self.first_gap / self.settings.tol))
        self.settings.progress(self.done)

    def _failure(self) -> NotConverged:
        return NotConverged(
            f"the solver had not converged after {self.steps:,} steps, so there is no model.",
            "Use --scale standard, lower --C, or raise --tol.",
        )

"""The surrogate SVM on shares: minimise |w|^2 / 2 + sum_i C_i max(0, 1 - y_i F_i w)^2, for each classifier at once.

Source: over-relaxed ADMM (Boyd et al. 2011) on the split z = F w. With the shortfall d = y - z + p, the pull p
(the dual variable over rho), H = F'F + I / rho and the relaxation a, one step is

    w += H^-1 (F'r - w / rho)                 r = z + p - F w
    d' = a (y + p - F w) - (a - 1) d
    p' = d' 2C / (rho + 2C) where d' has the sign of y, else 0
    a r' = (a - 1)(d - d') + a (2 p' - p)

In this form an inexact H^-1 slows the steps but does not move the answer. Where it takes long, Newton's method is tried
from time to time. All that is opened is one bit every few steps: whether the solver has converged.
"""

from dataclasses import dataclass, replace

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.errors import NotConverged
from ppsvm_common.mpc import Engine, Masked, Shared, concatenate
from ppsvm_common.secure_svm.duality_gap import has_converged
from ppsvm_common.secure_svm.inputs import SharedFeatures
from ppsvm_common.secure_svm.inverse import Inverter
from ppsvm_common.secure_svm.labels import for_each_fold, of_own_class, signs_of
from ppsvm_common.secure_svm.newton import Newton, pays_after
from ppsvm_common.secure_svm.precision import (
    FEATURE_BITS,
    INVERSE_BITS,
    RELAXATION,
    RIDGE_BITS,
    Costs,
    Geometry,
    Rung,
    bits_for,
    ladder,
    mantissas,
    schedule,
)

_PROGRESS_BEFORE = 0.4  # The feature map's part of the work.


@dataclass(frozen=True)
class SharedSolution:
    """Where the solver stands. Nothing in it has been opened."""

    rung: Rung
    steps: int
    weights: Masked  # A row for each feature, a column for each classifier.
    weight_bits: int
    # ADMM's state, from which another problem may start.
    unknowns: Masked  # The weights, or for a wide table the combination of rows that gives them.
    shortfall: Shared
    pull: Shared
    by_newton: bool = False

    @property
    def weight_units(self) -> Floats:
        """What the integer 1 is worth in each row of `weights`."""
        return 2.0**-self.weight_bits / (RELAXATION * self.rung.geometry.units[:, None])

    @property
    def score_unit(self) -> float:
        """What the integer 1 is worth in the product of the feature matrix and `weights`."""
        return 2.0 ** -(FEATURE_BITS + self.weight_bits) / RELAXATION


class Solver:
    """Solves any number of problems on one feature matrix, and keeps the Gram matrix and inverses among them."""

    def __init__(self, engine: Engine, features: SharedFeatures, *, leaves_out: bool = False) -> None:
        self.engine, self.matrix = engine, features.matrix
        self.transposed = features.matrix.apply(np.transpose)
        whole = Geometry.of(features.matrix.shape[0], features.fraction_bits, features.mean_squares, features.row_norm)
        self.geometry = replace(whole, leaves_out=leaves_out)
        self._inverter: Inverter | None = None

    async def solve(
        self,
        positive: Masked,
        costs: Costs,
        tol: float,
        left_out: Masked | None = None,
        start: SharedSolution | None = None,
    ) -> SharedSolution:
        """Iterate until the duality gap is under `tol`, or raise NotConverged.

        `positive` is 1 where a row has a classifier's class, else 0: one column for the last of two classes, or one
        per class. `left_out` has those columns once for each of several folds, which are then solved side by side: a
        row's y where the fold leaves it out, else 0. `start` may be for other costs and rows.
        """
        rungs = ladder(self.geometry, costs, tol)
        # Where ADMM was too slow for the last problem, it will be for this one.
        if start and start.by_newton and (found := await self._newton(start, 0, positive, left_out, costs, tol)):
            return found
        if start is not None:
            first = next((at for at, rung in enumerate(rungs) if rung.level == start.rung.level), 0)
            rungs = rungs[first:] + rungs[:first]
        # A check costs as much as a step. The gap starts at about C times the rows, and at best halves with each step.
        first_check = max(1, start.steps // 3) if start else max(8, bits_for(costs.mean * self.geometry.rows))
        steps, next_check = 0, min(first_check, 24)
        next_newton = pays_after(self.geometry, (left_out or positive).shape[1])
        for rung, stay in schedule(rungs):
            iteration = _Iteration(self, rung, positive, left_out, await self._inverse(rung))
            await iteration.begin(positive, start)
            for _ in range(stay):
                await iteration.step()
                steps += 1
                if steps == next_check:
                    if await iteration.has_converged():
                        return iteration.solution(steps)
                    next_check += max(3, steps // 10)
                self.engine.role.report(1 - (1 - _PROGRESS_BEFORE) * 20 / (20 + steps))
            start = iteration.solution(steps)
            if steps >= next_newton:
                if found := await self._newton(start, steps, positive, left_out, costs, tol):
                    return found
                next_newton = 2.5 * steps
        raise NotConverged(
            f"the solver had not converged after {steps:,} steps on shares (C={max(costs.by_class):g}); no model was "
            "published.",
            "Lower --C, raise --tol, or use --scale standard.",
            public=True,
        )

    async def _newton(
        self, start: SharedSolution, steps: int, positive: Masked, left_out: Masked | None, costs: Costs, tol: float
    ) -> SharedSolution | None:
        """Try Newton's method from these weights."""
        engine, rung = self.engine, Rung(self.geometry, costs, tol, 1)
        if not (newton := Newton(engine, rung, self.matrix)).applies:
            return None
        weights = await engine.rescale(start.weights, start.weight_bits - rung.weight_bits)
        found = await newton.solve(weights, positive, left_out)
        if found is None:
            return None
        return replace(start, steps=steps + found[1], weights=found[0], weight_bits=rung.weight_bits, by_newton=True)

    async def _inverse(self, rung: Rung) -> Masked:
        if self._inverter is None:
            gram = await self.engine.gram(self.transposed if self.geometry.wide else self.matrix)
            self._inverter = Inverter(self.engine, gram, 2 * FEATURE_BITS)
        return await self._inverter.invert(rung.ridge, rung.norm_bits)


class _Iteration:
    """ADMM on one rung. Shortfall and pull have the rung's vector bits, and the residual a r has two more."""

    def __init__(self, solver: Solver, rung: Rung, positive: Masked, left_out: Masked | None, inverse: Masked) -> None:
        assert left_out is None or rung.geometry.leaves_out
        positive = for_each_fold(positive, left_out)
        self.engine, self.solver, self.rung = solver.engine, solver, rung
        self.positive, self.left_out, self.inverse = positive, left_out, inverse
        self.signs = signs_of(self.engine, positive)
        self.targets = self.signs.shared * 2**rung.vector_bits
        # Fraction bits that a product of features and weights has beyond those of a vector.
        self.score_shift = FEATURE_BITS + rung.weight_bits - rung.vector_bits

    async def begin(self, positive: Masked, start: SharedSolution | None) -> None:
        engine, rung = self.engine, self.rung
        self.slack_share = await self._slack_share(positive)
        if start is None:
            self.unknowns = Masked.zeros((len(rung.ridge), self.positive.shape[1]))
            self.shortfall = self.pull = engine.input(None, self.positive.shape)
            self.residual = self.targets * 7
            return
        # Carry over the weights, the fitted scores and the slack that the pull stands for.
        lost_bits = start.rung.vector_bits - rung.vector_bits
        ratio, shift = np.ones((1, 1), np.uint64), np.zeros((1, 1), np.int64)
        if rung.level != start.rung.level:
            ratio, shift = mantissas(np.array([(2**rung.level - 1) / (2**start.rung.level - 1)]), 12)
        self.pull = await engine.truncate(start.pull * ratio, shift + lost_bits)
        error = await engine.truncate(start.shortfall - start.pull, lost_bits)
        self.shortfall = error + self.pull
        self.unknowns = await engine.rescale(start.unknowns, start.rung.unknown_bits - rung.unknown_bits)
        scores = await engine.truncate(await self._scores(), self.score_shift - 2)
        self.residual = (self.targets - error + self.pull) * 7 - scores

    async def step(self) -> None:
        await self._move_weights()
        ahead = ((self.targets + self.pull) * 7 - self.shortfall * 3) * 2 ** (self.score_shift - 2)
        shortfall, pull = await self._shortfall_and_pull(ahead - await self._scores())
        self.residual = (self.shortfall - shortfall) * 3 + (pull * 2 - self.pull) * 7
        self.shortfall, self.pull = shortfall, pull

    async def has_converged(self) -> bool:
        pull = self.pull * 7
        return await has_converged(
            self.engine, self.rung, self.solver.matrix, self.signs, self.weights, pull, self.residual - pull
        )

    def solution(self, steps: int) -> SharedSolution:
        return SharedSolution(
            self.rung, steps, self.weights, self.rung.weight_bits, self.unknowns, self.shortfall, self.pull
        )

    async def _move_weights(self) -> None:
        """On a wide table w = F'u, and the same step is u += (F F' + I / rho)^-1 (r - u / rho)."""
        engine, rung = self.engine, self.rung
        push, push_bits = self.residual, rung.vector_bits + 2
        if not rung.geometry.wide:
            push, push_bits = (
                await engine.matmul(self.solver.transposed, await engine.mask(push)),
                push_bits + FEATURE_BITS,
            )
        ridge, ridge_shifts = mantissas(rung.ridge * 2.0 ** (rung.gradient_bits - rung.unknown_bits), RIDGE_BITS)
        shifts = np.concatenate([np.full_like(ridge_shifts, push_bits - rung.gradient_bits), ridge_shifts])
        both = await engine.truncate(concatenate([push, self.unknowns.shared * ridge]), shifts)
        move = await engine.matmul(self.inverse, await engine.mask(both[: len(ridge)] - both[len(ridge) :]))
        move_bits = INVERSE_BITS + rung.norm_bits + rung.gradient_bits
        self.unknowns += await engine.rescale(move, move_bits - rung.unknown_bits)

    async def _scores(self) -> Shared:
        engine, rung = self.engine, self.rung
        self.weights = self.unknowns
        if rung.geometry.wide:
            weights = await engine.matmul(self.solver.transposed, self.unknowns)
            self.weights = await engine.rescale(weights, FEATURE_BITS + rung.unknown_bits - rung.weight_bits)
        return await engine.matmul(self.solver.matrix, self.weights)

    async def _shortfall_and_pull(self, exact: Shared) -> tuple[Shared, Shared]:
        engine, rung = self.engine, self.rung
        # Where all rows cost alike, pull = (1 - 2^-level) shortfall. With bits to spare, that is exact.
        spare = rung.level if self.slack_share is None and rung.vector_bits - rung.level >= 17 else 0
        score_bits = FEATURE_BITS + rung.weight_bits
        # For the comparison, a row that is left out is put far beyond its margin. That takes no message.
        far = score_bits + rung.shortfall_range - 1
        shortfall, violation = await engine.rectify(
            exact if self.left_out is None else exact - self.left_out.shared * 2**far,
            self.score_shift + spare,
            bits=score_bits + rung.shortfall_range,
            ignored_bits=max(0, score_bits - rung.margin_bits),
            flip=self.positive,
        )
        if self.left_out is not None:
            shortfall += self.left_out.shared * 2 ** (far - self.score_shift - spare)
        if spare:
            return shortfall * 2**spare, violation * (2**spare - 1)
        if self.slack_share is None:
            return shortfall, violation - await engine.truncate(violation, rung.level)
        slack = engine.multiply(await engine.mask(violation), self.slack_share)
        return shortfall, violation - await engine.truncate(slack, rung.share_bits)

    async def _slack_share(self, positive: Masked) -> Masked | None:
        """Each row's rho / (rho + 2 C_i). None where all rows are alike."""
        engine, rung = self.engine, self.rung
        if rung.costs.equal:
            return None
        pull_shares = to_ring(1 - rung.slack_shares(), rung.share_bits)
        return engine.integers(1 << rung.share_bits) - of_own_class(engine, positive, pull_shares)

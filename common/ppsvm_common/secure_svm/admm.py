"""The L2-loss SVM on shares: minimise |w|^2 / 2 + sum_i C_i max(0, 1 - y_i F_i w)^2, for each classifier at once.

Source: over-relaxed ADMM (Boyd et al. 2011) on the constraint z = F w. With the penalty rho, the relaxation a, the
scaled dual p, the margin residual d = y - z + p, the residual r = z + p - F w and H = F'F + I / rho, one step is

    (a w) += H^-1 (F'(a r) - (a w) / rho)
    d'     = a (y + p) - (a - 1) d - F (a w)
    p'     = d' (1 - rho / (rho + 2 C_i)) where d' has the sign of y, else 0
    (a r)' = (a - 1)(d - d') + a (2 p' - p)

The solver keeps a w and a r in place of w and r, which saves a product. In this form an inexact H^-1 slows the steps
but does not move the answer. All that is opened is one bit every few steps: whether the solver has converged.
"""

from dataclasses import dataclass, replace

from ppsvm_common.errors import NotConverged
from ppsvm_common.mpc import Fixed, Masked, in_one_round
from ppsvm_common.secure_svm.duality_gap import has_converged
from ppsvm_common.secure_svm.inputs import FEATURES_PROGRESS, SharedFeatures
from ppsvm_common.secure_svm.inverse import Inverter
from ppsvm_common.secure_svm.labels import SharedLabels
from ppsvm_common.secure_svm.newton import Newton, pays_after
from ppsvm_common.secure_svm.precision import RELAXATION, Costs, Penalty, bits_for, plan_penalties, schedule


@dataclass(frozen=True)
class SharedSolution:
    """Where the solver stands. Nothing in it has been opened."""

    penalty: Penalty
    steps: int
    weights: Fixed  # a w, in the geometry's units: a row for each feature, a column for each classifier.
    # ADMM's state, from which another problem may start.
    unknowns: Fixed  # The weights, or for a wide table the combination of rows that gives them.
    margin_residual: Fixed
    dual: Fixed
    by_newton: bool = False


class Solver:
    """Solves any number of problems on one feature matrix, and keeps the Gram matrix and inverses among them."""

    def __init__(self, features: SharedFeatures, *, leaves_out: bool = False) -> None:
        self.features, self.geometry = features, replace(features.geometry, leaves_out=leaves_out)
        self._inverter: Inverter | None = None

    async def solve(
        self, labels: SharedLabels, costs: Costs, tol: float, start: SharedSolution | None = None
    ) -> SharedSolution:
        """Iterate until the duality gap is under `tol`, or raise NotConverged. `start` may be for other costs.

        Where ADMM takes long, Newton's method is tried from time to time.
        """
        matrix, penalties = self.features.matrix, plan_penalties(self.geometry, costs, tol)
        # Where ADMM was too slow for the last problem, it will be for this one.
        if start and start.by_newton and (found := await self._newton(replace(start, steps=0), labels, costs, tol)):
            return found
        if start:
            first = next((at for at, penalty in enumerate(penalties) if penalty.level == start.penalty.level), 0)
            penalties = penalties[first:] + penalties[:first]
        # A check costs as much as a step. The gap starts at about C times the rows, and at best halves with each step.
        first_check = max(1, start.steps // 3) if start else max(8, bits_for(costs.mean * self.geometry.rows))
        steps, next_check = 0, min(first_check, 24)
        next_newton = pays_after(self.geometry, labels.signs.shape[1])
        self._inverter = self._inverter or Inverter(await (matrix.T if self.geometry.wide else matrix).gram())
        for penalty, stay in schedule(penalties):
            admm = _Admm(penalty, matrix, labels, await self._inverter.invert(penalty.ridge, penalty.norm_bits))
            await admm.begin(start)
            for _ in range(stay):
                await admm.step()
                steps += 1
                if steps == next_check:
                    if await admm.has_converged():
                        return admm.solution(steps)
                    next_check += max(3, steps // 10)
                matrix.engine.role.report(1 - (1 - FEATURES_PROGRESS) * 20 / (20 + steps))
            start = admm.solution(steps)
            if steps >= next_newton:
                if found := await self._newton(start, labels, costs, tol):
                    return found
                next_newton = 2.5 * steps
        raise NotConverged(
            f"the solver had not converged after {steps:,} steps (C={max(costs.by_class):g}); no model was published.",
            "Lower --C, raise --tol, or use --scale standard.",
            public=True,
        )

    async def _newton(
        self, start: SharedSolution, labels: SharedLabels, costs: Costs, tol: float
    ) -> SharedSolution | None:
        newton = Newton(Penalty(self.geometry, costs, tol, level=1), self.features.matrix)
        if newton.applies and (found := await newton.solve(start.weights, labels)):
            return replace(start, weights=found[0], steps=start.steps + found[1], by_newton=True)
        return None


class _Admm:
    """The iteration under one penalty. `residual` is a r."""

    def __init__(self, penalty: Penalty, features: Fixed, labels: SharedLabels, inverse: Fixed) -> None:
        assert labels.left_out is None or penalty.geometry.leaves_out
        self.penalty, self.labels, self.inverse, self.wide = penalty, labels, inverse, penalty.geometry.wide
        self.features, self.transposed = features, features.T
        self.targets = labels.signs.unmasked.extended(penalty.vector_bits)
        self.slack_fractions = None  # Where all rows cost alike, each has the public fraction 2^-level.
        if len(set(penalty.costs.by_class)) > 1:
            self.slack_fractions = labels.of_own_class(penalty.slack_fractions, penalty.slack_fraction_bits)

    async def begin(self, start: SharedSolution | None) -> None:
        """Start from w = p = 0 and z = y, or carry over w, z and the dual variable rho p."""
        penalty, a, y = self.penalty, RELAXATION, self.targets
        if start is None:
            self.unknowns = Fixed(y.engine, Masked.zeros((len(penalty.ridge), y.shape[1])), penalty.unknown_bits)
            self.margin_residual = self.dual = 0 * y
            self.residual = a * y
            return
        p = start.dual
        if penalty.level != start.penalty.level:
            p = p.times((2**penalty.level - 1) / (2**start.penalty.level - 1), 12)
        p = await p.truncate(to=penalty.vector_bits)
        z = y - await (start.margin_residual - start.dual).truncate(to=penalty.vector_bits)
        self.unknowns = await start.unknowns.rescale(to=penalty.unknown_bits)
        scores = await self._scores()
        self.residual = a * (z + p) - await scores.truncate(to=penalty.relaxed_bits)
        self.margin_residual, self.dual = y - z + p, p

    async def step(self) -> None:
        a, y, d, p = RELAXATION, self.targets, self.margin_residual, self.dual
        await self._move_weights()
        next_d, next_p = await self._margin_residual_and_dual(a * (y + p) - (a - 1) * d - await self._scores())
        self.residual = (a - 1) * (d - next_d) + a * (2 * next_p - p)
        self.margin_residual, self.dual = next_d, next_p

    async def has_converged(self) -> bool:
        dual, signs = RELAXATION * self.dual, self.labels.signs
        return await has_converged(self.penalty, self.features, signs, self.weights, dual, self.residual - dual)

    def solution(self, steps: int) -> SharedSolution:
        return SharedSolution(self.penalty, steps, self.weights, self.unknowns, self.margin_residual, self.dual)

    async def _move_weights(self) -> None:
        """On a wide table w = F'u, and the same step is u += (F F' + I / rho)^-1 (r - u / rho)."""
        penalty, bits = self.penalty, self.penalty.gradient_bits
        gradient_term = self.residual if self.wide else await (self.transposed @ await self.residual.mask())
        gradient_term, ridge_term = await in_one_round(
            Fixed.truncate, (gradient_term, bits), (penalty.ridge_term(self.unknowns), bits)
        )
        move = await (self.inverse @ await (gradient_term - ridge_term).mask())
        self.unknowns += await move.rescale(to=penalty.unknown_bits)

    async def _scores(self) -> Fixed:
        """Bring the weights up to date with the unknowns, and return F (a w)."""
        self.weights = self.unknowns
        if self.wide:
            self.weights = await (await (self.transposed @ self.unknowns)).rescale(to=self.penalty.weight_bits)
        return await (self.features @ self.weights)

    async def _margin_residual_and_dual(self, exact: Fixed) -> tuple[Fixed, Fixed]:
        """Truncate d', and work out p' from it."""
        penalty, left_out, bits = self.penalty, self.labels.left_out, self.penalty.vector_bits
        # If d' can spare `level` of its bits, then its product with 2^-level needs no truncation.
        spare = penalty.level if self.slack_fractions is None and bits - penalty.level >= 17 else 0
        # A row that is left out is put far beyond its margin for the comparison, so that its dual is zero.
        far = None if left_out is None else left_out.unmasked.ldexp(penalty.margin_range - 1)
        d, violation = await (exact if far is None else exact - far).truncate_relu(
            bits - spare, penalty.margin_range, penalty.exact_bits, flip=self.labels.positive
        )
        if self.slack_fractions is None:
            slack = violation.ldexp(-penalty.level)
        else:
            slack = await violation.mask() * self.slack_fractions
        dual = violation - (slack if spare else await slack.truncate(to=bits))
        return (d if far is None else d + far).extended(bits), dual

"""Newton's method on shares, for the tables on which ADMM is slow: those where few rows end up near the margin.

Source: the finite Newton method (Keerthi and DeCoste 2005). Take rho = 2 C, which is the penalty of level 1, and let
c_i be a row's cost over the mean cost C. With A the rows that violate their margin, one step is

    p  = c (y - F w) on A, else 0
    w += t H^-1 (F'p - w / rho)         H = F_A' diag(c) F_A + I / rho

for a step length t from a line search. Each H serves a few steps. A and t stay secret: all that is opened is the bit on
convergence, after each H. As in ADMM, w, y and p are kept multiplied by the relaxation a.
"""

import math

import numpy as np

from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.mpc import Fixed, join
from ppsvm_common.mpc.engine import RANGE_BITS
from ppsvm_common.secure_svm.duality_gap import has_converged
from ppsvm_common.secure_svm.inverse import Inverter
from ppsvm_common.secure_svm.labels import SharedLabels
from ppsvm_common.secure_svm.precision import FEATURE_BITS, INVERSE_BITS, RELAXATION, Geometry, Penalty, bits_for

MAX_HESSIANS = 10
STEPS_PER_HESSIAN = 3
_HALVINGS = np.array([[14, 12, 10, 8, 6, 4, 3, 2, 1, 0]])  # The step lengths that are tried are 2^-these.
_QUARTERINGS = np.arange(1, 9)
_ROOT_BITS = 12


def pays_after(geometry: Geometry, classifiers: int) -> float:
    """Return the steps of ADMM that cost about as much as three Hessians. Its classifiers travel together."""
    size = len(geometry.units)
    return 90 * math.sqrt(classifiers) + size / 2 + 9 * size**2 / geometry.rows


class Newton:
    def __init__(self, penalty: Penalty, features: Fixed) -> None:
        self.penalty, self.features = penalty, features
        self.costs = np.array(penalty.costs.by_class) / penalty.costs.mean
        self.heaviest_bits = bits_for(self.costs.max())
        # A violation times its c is a dual, which is within the range of the margin residual.
        self.cost_bits = min(20, RANGE_BITS - penalty.relaxed_bits - penalty.margin_range)
        # A slope sums one product for each row. Their mean is taken to be under 64 times the largest c.
        slope_range = bits_for(64 * penalty.geometry.rows) + self.heaviest_bits
        self.slope_bits = min(penalty.relaxed_bits, (RANGE_BITS - slope_range) // 2)

    @property
    def applies(self) -> bool:
        return not self.penalty.geometry.wide and self.penalty.fits and self.costs.min() >= 2.0 ** (9 - self.cost_bits)

    async def solve(self, weights: Fixed, labels: SharedLabels) -> tuple[Fixed, int] | None:
        """Return the optimal weights and the number of steps taken from `weights`, or None on failure."""
        weights = await weights.rescale(to=self.penalty.weight_bits)
        positive, signs = labels.positive, labels.signs
        used = signs * 0 + 1 if labels.left_out is None else 1 - await (labels.left_out * signs).mask()
        costs = await (used * labels.of_own_class(self.costs, self.cost_bits)).mask()
        roots = await (used * labels.of_own_class(np.sqrt(self.costs / 2.0**self.heaviest_bits), _ROOT_BITS)).mask()
        each = [np.s_[:, at : at + 1] for at in range(weights.shape[1])]
        for hessians in range(1, MAX_HESSIANS + 1):
            weights = join([await self._improve(weights[at], positive[at], costs[at], roots[at]) for at in each], 1)
            dual = await self._dual(await self._margin_residual(weights, signs), positive, costs)
            if await has_converged(self.penalty, self.features, signs, weights, dual, primal_residual=0 * dual):
                return weights, hessians * STEPS_PER_HESSIAN
        return None

    async def _improve(self, weights: Fixed, positive: Fixed, costs: Fixed, roots: Fixed) -> Fixed:
        """Take one classifier's steps on one Hessian."""
        penalty, bits, signs = self.penalty, self.penalty.gradient_bits + INVERSE_BITS, 2 * positive - 1
        for step in range(STEPS_PER_HESSIAN):
            residual = await self._margin_residual(weights, signs)
            dual = await (await self._dual(residual, positive, costs)).mask()
            if step == 0:
                active = await (dual * -signs).is_negative(penalty.margin_range)
                inverse, scale = await self._inverse(await (await active.mask() * roots).mask())
            gradient_term = await (self.features.T @ dual)
            descent = await gradient_term.truncate(to=bits) - await penalty.ridge_term(weights).truncate(to=bits)
            move = await (inverse @ await (await descent.mask() * scale).rescale(to=penalty.gradient_bits))
            moves = await join([move] * _HALVINGS.size, 1).ldexp(-_HALVINGS).rescale(to=penalty.weight_bits)
            weights += await self._line_search(moves, descent, residual, dual, positive, costs)
        return weights

    async def _inverse(self, roots: Fixed) -> tuple[Fixed, Fixed]:
        """Return (s H)^-1 and s. `roots` is sqrt(c / 2^heaviest_bits) on A, else 0.

        The public bound on H holds for all rows. With few in A it would leave the inverse no precision, so the secret
        power of two s brings H up to that bound.
        """
        norm_bits, (rows, size), engine = self.penalty.norm_bits, self.features.shape, roots.engine
        gram, ridge = Fixed(engine, engine.input(None, (size, size))), self.penalty.ridge / 2.0**self.heaviest_bits
        for tile in row_tiles(rows, size):
            gram += await (await (self.features[tile] * roots[tile]).rescale(to=FEATURE_BITS)).gram()
        trace = gram.apply(lambda own: own.trace()[None])
        is_small = await (trace - (2.0**norm_bits / 1.1 / 4.0**_QUARTERINGS - ridge.max())).is_negative()
        # With k of those bits set, this is 4^k.
        scale = await ((is_small * to_ring(3 * 4.0 ** (_QUARTERINGS - 1), 0)).sum() + 1).mask()
        scaled = await (gram + np.diag(ridge)).mask() * scale
        return await Inverter(scaled).invert(np.zeros(size), norm_bits), scale.ldexp(-self.heaviest_bits)

    async def _line_search(
        self, moves: Fixed, descent: Fixed, residual: Fixed, dual: Fixed, positive: Fixed, costs: Fixed
    ) -> Fixed:
        """Of ever longer moves m, return the last before the objective stops falling, or zero if it never falls.

        Along the whole move M, the slope at m is (m / rho - descent)'M + (p(w) - p(w + m))'F M. In this form each
        part shrinks with the move, and so does its rounding. Far beyond the chosen move a slope may wrap, unseen.
        """
        bits = self.slope_bits
        descent = await descent.truncate(to=bits)
        gradients = await (await self.penalty.ridge_term(moves).truncate(to=bits) - descent).mask()
        slopes = (gradients * await moves[:, -1:].rescale(to=bits)).sum(axis=0)
        for tile in row_tiles(dual.shape[0], _HALVINGS.size):
            gains = await (self.features[tile] @ moves)
            change = dual[tile] - await self._dual(residual[tile] - gains, positive[tile], costs[tile])
            slopes += (await change.rescale(to=bits) * await gains[:, -1:].rescale(to=bits)).sum(axis=0)
        rising = 1 - await slopes.is_negative()
        falling = await (rising.apply(lambda own: own.cumsum(axis=1)) - 1).is_negative(8)
        increments = moves.apply(lambda own: np.diff(own, axis=1, prepend=np.uint64(0)))
        return await (increments * await falling.mask()).sum(axis=1).mask()

    async def _margin_residual(self, weights: Fixed, signs: Fixed) -> Fixed:
        return RELAXATION * signs.unmasked - await (self.features @ weights)

    async def _dual(self, residual: Fixed, positive: Fixed, costs: Fixed) -> Fixed:
        penalty, bits = self.penalty, self.penalty.relaxed_bits
        _, violation = await residual.truncate_relu(bits, penalty.margin_range, penalty.exact_bits, flip=positive)
        return await (await violation.mask() * costs).truncate(to=bits)

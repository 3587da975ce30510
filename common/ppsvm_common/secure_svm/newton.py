"""Newton's method on shares, for the tables on which ADMM is slow: those where few rows end up near the margin.

Source: the finite Newton method (Keerthi and DeCoste 2005). Each Hessian is the Gram matrix of the rows that violate
their margin, and serves a few steps. Which rows those are, and how long each step is, stay secret. All that is
opened is the solver's one bit on convergence, after each Hessian.

Weights, scores and pulls are kept multiplied by RELAXATION, as ADMM has them.
"""

import math

import numpy as np

from ppsvm_common.compute.ring import to_ring
from ppsvm_common.data.blocks import row_tiles
from ppsvm_common.mpc import Engine, Masked, Shared, concatenate
from ppsvm_common.mpc.engine import RANGE_BITS
from ppsvm_common.secure_svm.duality_gap import column_dots, has_converged
from ppsvm_common.secure_svm.inverse import Inverter
from ppsvm_common.secure_svm.labels import for_each_fold, of_own_class, signs_of
from ppsvm_common.secure_svm.precision import (
    FEATURE_BITS,
    INVERSE_BITS,
    RIDGE_BITS,
    Geometry,
    Rung,
    bits_for,
    mantissas,
)

MAX_HESSIANS = 10
STEPS_PER_HESSIAN = 3
_HALVINGS = np.array([[14, 12, 10, 8, 6, 4, 3, 2, 1, 0]])  # Of the moves that are tried.
_QUARTERINGS = np.arange(1, 9)
_ROOT_BITS = 12


def pays_after(geometry: Geometry, classifiers: int) -> float:
    """The steps of ADMM that cost about as much as three Hessians. ADMM's classifiers share their round trips."""
    size = len(geometry.units)
    return 90 * math.sqrt(classifiers) + size / 2 + 9 * size**2 / geometry.rows


class Newton:
    """`rung` is the one of level 1, on which a row's pull is its violation times its cost over the mean cost."""

    def __init__(self, engine: Engine, rung: Rung, features: Masked) -> None:
        self.engine, self.rung, self.features = engine, rung, features
        self.costs = np.array(rung.costs.by_class) / rung.costs.mean
        self.heaviest_bits = bits_for(self.costs.max())
        self.score_bits, self.pull_bits = FEATURE_BITS + rung.weight_bits, rung.vector_bits + 2
        self.cost_bits = min(20, RANGE_BITS - self.pull_bits - rung.shortfall_range)
        slope_range = bits_for(64 * rung.geometry.rows) + self.heaviest_bits
        self.slope_bits = min(self.pull_bits, (RANGE_BITS - slope_range) // 2)

    @property
    def applies(self) -> bool:
        return not self.rung.geometry.wide and self.rung.fits and self.costs.min() >= 2.0 ** (9 - self.cost_bits)

    async def solve(self, weights: Masked, labels: Masked, left_out: Masked | None) -> tuple[Masked, int] | None:
        """Optimal weights and the steps taken, or None. `labels` and `left_out` are as `Solver.solve` takes them."""
        engine, positive = self.engine, for_each_fold(labels, left_out)
        signs = signs_of(engine, positive)
        # Each row's cost, and the root of its share of the heaviest, for each classifier.
        used = engine.integers(np.ones(signs.shape))
        if left_out is not None:
            used -= await engine.mask(engine.multiply(left_out, signs))
        costs, roots = [
            await engine.mask(engine.multiply(used, of_own_class(engine, labels, by_class)))
            for by_class in (
                to_ring(self.costs, self.cost_bits),
                to_ring(np.sqrt(self.costs / 2.0**self.heaviest_bits), _ROOT_BITS),
            )
        ]
        each = [np.s_[:, at : at + 1] for at in range(weights.shape[1])]
        for hessians in range(1, MAX_HESSIANS + 1):
            weights = concatenate(
                [await self._improve(weights[at], positive[at], costs[at], roots[at]) for at in each], 1
            )
            pull = await self._pull(await self._shortfall(weights, positive), positive, costs)
            no_misfit = engine.input(None, pull.shape)
            if await has_converged(engine, self.rung, self.features, signs, weights, pull, no_misfit):
                return weights, hessians * STEPS_PER_HESSIAN
        return None

    async def _improve(self, weights: Masked, positive: Masked, costs: Masked, roots: Masked) -> Masked:
        """One classifier's steps on one Hessian."""
        engine, rung = self.engine, self.rung
        fine_bits = rung.gradient_bits + INVERSE_BITS
        for step in range(STEPS_PER_HESSIAN):
            shortfall = await self._shortfall(weights, positive)
            pull = await engine.mask(await self._pull(shortfall, positive, costs))
            if step == 0:
                inverse, scale = await self._inverse(pull, positive, roots)
            push = await engine.matmul(self.features.apply(np.transpose), pull)
            descent = await engine.truncate(push, FEATURE_BITS + self.pull_bits - fine_bits)
            descent -= await self._times_ridge(weights, fine_bits)
            scaled = engine.multiply(await engine.mask(descent), scale)
            move = await engine.matmul(inverse, await engine.rescale(scaled, INVERSE_BITS + self.heaviest_bits))
            moves = await engine.rescale(
                move * np.ones(_HALVINGS.shape, np.uint64), fine_bits + rung.norm_bits - rung.weight_bits + _HALVINGS
            )
            descent = await engine.truncate(descent, fine_bits - self.slope_bits)
            weights += await self._longest_descent(moves, descent, shortfall, pull, positive, costs)
        return weights

    async def _inverse(self, pull: Masked, positive: Masked, roots: Masked) -> tuple[Masked, Masked]:
        """The inverse of the Hessian times a secret power of four, and that power.

        The public bound on the Hessian holds for all rows. With a few, it would leave the inverse no precision.
        """
        engine, rung, (rows, size) = self.engine, self.rung, self.features.shape
        against = engine.multiply(pull, -signs_of(engine, positive))
        active = await engine.mask(await engine.is_negative(against, self.pull_bits + rung.shortfall_range))
        factors = await engine.mask(engine.multiply(active, roots))
        gram = engine.input(None, (size, size))
        for tile in row_tiles(rows, size):
            kept = await engine.rescale(engine.multiply(self.features[tile], factors[tile]), _ROOT_BITS)
            gram += await engine.gram(kept)

        ridge, bits = rung.ridge / 2.0**self.heaviest_bits, 2 * FEATURE_BITS
        limits = to_ring(2.0**rung.norm_bits / 1.1 / 4.0**_QUARTERINGS - ridge.max(), bits)
        is_small = await engine.is_negative(gram.apply(lambda own: own.trace()[None]) - engine.constant(limits))
        growth = (is_small * to_ring(3 * 4.0 ** (_QUARTERINGS - 1), 0)).total()
        scale = await engine.mask(growth + engine.integers(1))
        hessian = await engine.mask(gram + engine.constant(to_ring(np.diag(ridge), bits)))
        inverter = Inverter(engine, engine.multiply(hessian, scale), bits)
        return await inverter.invert(np.zeros(size), rung.norm_bits), scale

    async def _longest_descent(
        self, moves: Masked, descent: Shared, shortfall: Shared, pull: Shared, positive: Masked, costs: Masked
    ) -> Masked:
        """Of ever longer moves, the last before the objective stops falling; zero if it never falls.

        Far beyond that one a slope may overflow, but it is then not looked at.
        """
        engine, rung, bits = self.engine, self.rung, self.slope_bits
        # Each term shrinks with the move, and so does its rounding.
        whole = moves[:, -1:]
        held_back = await engine.mask(await self._times_ridge(moves, bits) - descent)
        slopes = await column_dots(engine, held_back, await engine.rescale(whole, rung.weight_bits - bits))
        for tile in row_tiles(len(pull.share), _HALVINGS.size):
            gains = await engine.matmul(self.features[tile], moves)
            eased = pull[tile] - await self._pull(shortfall[tile] - gains, positive[tile], costs[tile])
            eased = await engine.rescale(eased, self.pull_bits - bits)
            slopes += await column_dots(engine, eased, await engine.rescale(gains[:, -1:], self.score_bits - bits))
        rising = engine.integers(1).shared - await engine.is_negative(slopes)
        falling = await engine.is_negative(rising.apply(lambda own: own.cumsum(axis=1)) - engine.integers(1), 8)
        further = moves.apply(lambda own: np.diff(own, axis=1, prepend=np.uint64(0)))
        taken = engine.multiply(further, await engine.mask(falling))
        return await engine.mask(taken.apply(lambda own: own.sum(axis=1, keepdims=True)))

    async def _shortfall(self, weights: Masked, positive: Masked) -> Shared:
        """y - F w."""
        targets = signs_of(self.engine, positive).shared * (7 << self.score_bits - 2)
        return targets - await self.engine.matmul(self.features, weights)

    async def _pull(self, shortfall: Shared, positive: Masked, costs: Masked) -> Shared:
        engine, rung, bits = self.engine, self.rung, self.score_bits
        _, violation = await engine.rectify(
            shortfall, bits - self.pull_bits, bits + rung.shortfall_range, max(0, bits - rung.margin_bits), positive
        )
        return await engine.truncate(engine.multiply(await engine.mask(violation), costs), self.cost_bits)

    async def _times_ridge(self, weights: Masked, bits: int) -> Shared:
        factors, shifts = mantissas(self.rung.ridge * 2.0 ** (bits - self.rung.weight_bits), RIDGE_BITS)
        return await self.engine.truncate(weights.shared * factors, shifts)

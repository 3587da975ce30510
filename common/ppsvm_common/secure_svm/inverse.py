"""Approximate inverses of a secret Gram matrix plus a public ridge, in a few rounds.

Source: the Newton-Schulz iteration, scaled as by Pan and Schreiber 1991, so that each round cuts the condition
number fourfold. The number of rounds follows from public bounds. Nothing is opened.
"""

import math
from dataclasses import dataclass

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.compute.ring import to_ring
from ppsvm_common.mpc import Engine, Masked, Shared, concatenate
from ppsvm_common.secure_svm.precision import INVERSE_BITS, bits_for

_BITS = 30
_GOOD_ENOUGH = 0.9
# An inverse times its own matrix has eigenvalues in this range, rounding included.
_LEAST, _MOST = 0.8, 1.1


@dataclass(frozen=True)
class _Found:
    ridge: Floats
    inverse: Masked
    bits: int  # Its fraction bits, as the inverse of the unscaled matrix.

    def bounds(self, ridge: Floats) -> tuple[float, float]:
        """On the eigenvalues of this inverse times the matrix with another ridge."""
        ratios = ridge / self.ridge
        return _LEAST * min(1.0, float(ratios.min())), _MOST * max(1.0, float(ratios.max()))


class Inverter:
    """Inverts one Gram matrix under any number of ridges. Each inverse starts from the nearest earlier one."""

    def __init__(self, engine: Engine, gram: Shared, gram_bits: int) -> None:
        self._engine, self._gram, self._gram_bits = engine, gram, gram_bits
        self._found: dict[tuple[bytes, int], _Found] = {}

    async def invert(self, ridge: Floats, norm_bits: int) -> Masked:
        """About 2^norm_bits (gram + diag(ridge))^-1, with INVERSE_BITS fraction bits. It errs on the small side.

        No eigenvalue of that sum may be above 2^norm_bits / 1.05.
        """
        # Rounding would swamp smaller eigenvalues. More ridge only shortens the steps along them.
        ridge = np.maximum(ridge, math.sqrt(len(ridge)) * 2.0 ** (norm_bits - 26))
        if (key := (ridge.tobytes(), norm_bits)) not in self._found:
            self._found[key] = _Found(ridge, await self._iterate(ridge, norm_bits), INVERSE_BITS + norm_bits)
        return self._found[key].inverse

    async def _iterate(self, ridge: Floats, norm_bits: int) -> Masked:
        engine, scaled_ridge = self._engine, ridge / 2.0**norm_bits
        matrix = await engine.rescale(self._gram, self._gram_bits + norm_bits - _BITS)
        matrix += _diagonal(engine, scaled_ridge)
        state = _State(matrix, None, _BITS, low=float(scaled_ridge.min()), high=1.0, growth=1.0)
        near = max(self._found.values(), key=lambda found: np.divide(*found.bounds(ridge)), default=None)
        # Under an uneven ridge the product is far from symmetric, and its eigenvalues no longer bound its entries.
        if near and np.divide(*near.bounds(ridge)) > 4 * state.low and ridge.max() <= 2 * ridge.min():
            bits, growth = near.bits - norm_bits, _MOST * 2.0**norm_bits / float(near.ridge.min())
            product = await engine.matmul(near.inverse, matrix)
            state = await _rescaled(engine, product, _BITS + bits, near.inverse, bits, *near.bounds(ridge), growth)
        while True:
            total = state.low + state.high
            factor = _diagonal(engine, np.full(len(ridge), total)) - state.product
            inverse = factor.shared * 2**_BITS if state.inverse is None else await engine.matmul(factor, state.inverse)
            low, high, bits = state.low * state.high, total**2 / 4, _BITS + state.bits
            if low >= _GOOD_ENOUGH * high:
                break
            product = await engine.matmul(factor, state.product)
            state = await _rescaled(engine, product, 2 * _BITS, inverse, bits, low, high, state.growth * total)
        # The last factor brings the eigenvalues up to `high`; dividing by that takes room for a mantissa.
        last = await engine.truncate(inverse, bits - INVERSE_BITS - 4)
        return await engine.rescale(last * int(2**8 / high), 12)


@dataclass(frozen=True)
class _State:
    product: Masked  # inverse @ matrix, with eigenvalues between `low` and `high`.
    inverse: Masked | None  # None stands for the identity.
    bits: int  # The inverse's fraction bits.
    low: float
    high: float
    growth: float  # A bound on the inverse's norm.


async def _rescaled(
    engine: Engine,
    product: Shared,
    product_bits: int,
    inverse: Shared,
    bits: int,
    low: float,
    high: float,
    growth: float,
) -> _State:
    """Make both fit to be factors, scaled by the power of two that brings `high` to at most 1."""
    size, doublings = product.shape[0], -bits_for(high)
    low, high, growth = (bound * 2.0**doublings for bound in (low, high, growth))
    next_bits = _BITS - max(0, bits_for(growth))
    shifts = np.repeat([product_bits - _BITS, bits - next_bits], size) - doublings
    both = await engine.rescale(concatenate([product, inverse], axis=1), shifts)
    return _State(both[:, :size], both[:, size:], next_bits, low, high, growth)


def _diagonal(engine: Engine, values: Floats) -> Masked:
    return engine.constant(to_ring(np.diag(values), _BITS))

"""Approximate inverses of a secret Gram matrix plus a public ridge, in a few rounds.

Source: the Newton-Schulz iteration, scaled as by Pan and Schreiber 1991. If X M has its eigenvalues in [low, high],

    X' = ((low + high) I - X M) X

puts those of X' M in [low high, (low + high)^2 / 4], which cuts the condition number fourfold. The number of rounds
follows from public bounds. Nothing is opened.
"""

import math

import numpy as np

from ppsvm_common.arrays import Floats
from ppsvm_common.mpc import Fixed, in_one_round
from ppsvm_common.secure_svm.precision import INVERSE_BITS, bits_for

_BITS = 30  # Of a factor whose norm is at most 1, so that a product of two is in range.
_GOOD_ENOUGH = 0.9
# An inverse times its own matrix has eigenvalues in this range, rounding included.
_LEAST, _MOST = 0.8, 1.1


class Inverter:
    """Inverts one Gram matrix under any number of ridges. Each inverse starts from the nearest earlier one."""

    def __init__(self, gram: Fixed) -> None:
        self._gram = gram
        self._found: dict[tuple[bytes, int], tuple[Floats, Fixed]] = {}

    async def invert(self, ridge: Floats, norm_bits: int) -> Fixed:
        """Return about (gram + diag(ridge))^-1, erring small, with INVERSE_BITS + norm_bits fraction bits.

        No eigenvalue of that sum may be above 2^norm_bits / 1.05.
        """
        # Rounding would swamp smaller eigenvalues. More ridge only shortens the steps along them.
        ridge = np.maximum(ridge, math.sqrt(len(ridge)) * 2.0 ** (norm_bits - 26))
        if (key := (ridge.tobytes(), norm_bits)) not in self._found:
            self._found[key] = ridge, (await self._iterate(ridge, norm_bits)).ldexp(-norm_bits)
        return self._found[key][1]

    async def _iterate(self, ridge: Floats, norm_bits: int) -> Fixed:
        """Invert M = (gram + diag(ridge)) / 2^norm_bits. `product` is X M, and `norm` is a bound on X's norm."""
        matrix = (await self._gram.rescale(to=_BITS - norm_bits) + np.diag(ridge)).ldexp(-norm_bits)
        # None stands for X = I.
        inverse, product, low, high, norm = None, matrix, float(ridge.min()) / 2.0**norm_bits, 1.0, 1.0
        near = max(self._found.values(), key=lambda found: np.divide(*_bounds(ridge / found[0])), default=None)
        # Under an uneven ridge the product is far from symmetric, and its eigenvalues no longer bound its entries.
        if near and np.divide(*_bounds(ridge / near[0])) > 4 * low and ridge.max() <= 2 * ridge.min():
            inverse, norm = near[1].ldexp(norm_bits), _MOST * 2.0**norm_bits / float(near[0].min())
            product, (low, high) = await (inverse @ matrix), _bounds(ridge / near[0])
        while True:
            if inverse is not None:
                # Scale X by the power of two that brings `high` to at most 1.
                doublings = -bits_for(high)
                low, high, norm = (bound * 2.0**doublings for bound in (low, high, norm))
                product, inverse = await in_one_round(
                    Fixed.rescale,
                    (product.ldexp(doublings), _BITS),
                    (inverse.ldexp(doublings), _BITS - max(0, bits_for(norm))),
                )
            factor = (low + high) * np.eye(len(ridge)) - product
            inverse = factor.unmasked.extended(2 * _BITS) if inverse is None else await (factor @ inverse)
            low, high, norm = low * high, (low + high) ** 2 / 4, norm * (low + high)
            if low >= _GOOD_ENOUGH * high:
                break
            product = await (factor @ product)
        # Divide by `high`, rounding down. The first truncation makes room for that factor's eight bits.
        inverse = await inverse.truncate(to=INVERSE_BITS + 4)
        return await (inverse * int(2**8 / high)).ldexp(-8).rescale(to=INVERSE_BITS)


def _bounds(ratios: Floats) -> tuple[float, float]:
    """Bound the eigenvalues of an inverse times its matrix, once the ridge has changed by these ratios."""
    return _LEAST * min(1.0, float(ratios.min())), _MOST * max(1.0, float(ratios.max()))

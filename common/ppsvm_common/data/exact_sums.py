"""Exact sums of floats, so that pooled means and deviations do not depend on who holds which cell."""

import math
from fractions import Fraction

import numpy as np

from ppsvm_common.arrays import Floats, Indices, compiled

# Every float is a whole multiple of 2^-1074. Sums count that unit, and sums of squares its square.
_UNIT_BITS = 1074
# Room for the sum of 2^64 squares of cells under 2^128.
SUM_BITS = 2560
_LIMB_BITS = 18
# The products of two limbs fit a 64-bit accumulator this many times.
_CELLS_PER_PASS = 1 << 24


def exact_sums(cells: Floats) -> tuple[int, int]:
    """The sum of the cells and of their squares. NaN is skipped."""
    total = squares = 0
    for start in range(0, len(cells), _CELLS_PER_PASS):
        limbs = _sum_by_exponent(np.ascontiguousarray(cells[start : start + _CELLS_PER_PASS]).view(np.int64))
        for shift in np.flatnonzero(limbs[:, -1]).tolist():
            row = limbs[shift].tolist()
            total += _join(row[:3]) << shift
            squares += _join(row[3:8]) << 2 * shift
    return total, squares


def mean_and_deviation(count: int, total: int, squares: int) -> tuple[float, float]:
    if count == 0:
        return 0.0, 0.0
    scale = count << _UNIT_BITS
    return float(Fraction(total, scale)), math.sqrt(max(0, count * squares - total**2) / scale**2)


def _join(limbs: list[int]) -> int:
    return sum(limb << _LIMB_BITS * place for place, limb in enumerate(limbs))


@compiled()
def _sum_by_exponent(bits: Indices) -> Indices:
    """Per exponent: three limbs of the mantissas' sum, five of their squares' sum, and the count of cells."""
    sums = np.zeros((2046, 9), np.int64)
    mask = (1 << _LIMB_BITS) - 1
    for cell in bits:
        exponent = (cell >> 52) & 0x7FF
        if exponent == 0x7FF:
            continue
        mantissa = (cell & ((1 << 52) - 1)) | ((exponent > 0) << 52)
        low, middle, high = mantissa & mask, (mantissa >> _LIMB_BITS) & mask, mantissa >> 2 * _LIMB_BITS
        sign = -1 if cell < 0 else 1
        at = max(exponent - 1, 0)
        sums[at, 0] += sign * low
        sums[at, 1] += sign * middle
        sums[at, 2] += sign * high
        sums[at, 3] += low * low
        sums[at, 4] += 2 * low * middle
        sums[at, 5] += 2 * low * high + middle * middle
        sums[at, 6] += 2 * middle * high
        sums[at, 7] += high * high
        sums[at, 8] += 1
    return sums

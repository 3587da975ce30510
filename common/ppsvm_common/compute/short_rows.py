"""Rows of whole numbers in 16 bits. A pass over them reads half of what float32 would take."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ppsvm_common.arrays import Floats, Indices, compiled
from ppsvm_common.compute.kernels import Reals

Shorts = NDArray[np.int16]
_SHORT, _COARSE = 2**15 - 1, 8  # A row that does not fit is rounded to multiples of the second.
_FEW_COLUMNS = 3  # With more, BLAS repays a copy in floats.
_COPIED_CELLS = 1 << 17


@dataclass(frozen=True)
class ShortRows:
    digits: Shorts
    units: NDArray[np.int8]  # A row is its digits times its unit.

    @classmethod
    def rounded(cls, values: Reals, offsets: Reals) -> tuple[Self, Floats]:
        """Round values + offsets, and also return each rounded row's exact squared length.

        A number beyond 8 x 2^15, or NaN, is brought back to about that size.
        """
        rows = cls(np.empty(values.shape, np.int16), np.empty(len(values), np.int8))
        return rows, _round(values, offsets, rows.digits, rows.units)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.digits[rows], self.units[rows])

    def times(self, matrix: Reals) -> Reals:
        """The product with a matrix, in its precision."""
        product = np.empty((len(self.digits), matrix.shape[1]), matrix.dtype)
        if matrix.shape[1] <= _FEW_COLUMNS:
            _dot(self.digits, np.ascontiguousarray(matrix.T), product)
        else:
            step = max(256, _COPIED_CELLS // len(matrix))
            for start in range(0, len(product), step):
                rows = slice(start, start + step)
                np.matmul(self.digits[rows].astype(matrix.dtype), matrix, out=product[rows])
        product *= self.units[:, None]
        return product

    def weighted_sums(self, factors: NDArray[np.int32]) -> Indices:
        """For each column of factors, sum the rows times their factors, exactly. A zero costs nearly nothing."""
        return _weighted_sums(self.digits, self.units, factors).T


@compiled(fastmath={"reassoc"})
def _round(values: Reals, offsets: Reals, digits: Shorts, units: NDArray[np.int8]) -> Floats:
    squares = np.empty(len(values))
    for row in range(len(values)):
        for unit in 1, _COARSE:
            square, clipped = np.int64(0), 0
            for at in range(len(offsets)):
                value = np.rint((values[row, at] + offsets[at]) * np.float32(1 / unit))
                fits = abs(value) <= np.float32(_SHORT)
                digit = np.int32(value if fits else np.float32(_SHORT))
                digits[row, at], square, clipped = digit, square + np.int32(digit * digit), clipped + (not fits)
            units[row], squares[row] = unit, square * unit * unit
            if not clipped:
                break
    return squares


@compiled(fastmath={"reassoc", "contract"})
def _dot(digits: Shorts, vectors: Reals, product: Reals) -> None:
    for row in range(len(digits)):
        for each in range(len(vectors)):
            total = vectors.dtype.type(0)
            for at in range(digits.shape[1]):
                total += np.float32(digits[row, at]) * vectors[each, at]
            product[row, each] = total


@compiled()
def _weighted_sums(digits: Shorts, units: NDArray[np.int8], factors: NDArray[np.int32]) -> Indices:
    totals = np.zeros((factors.shape[1], digits.shape[1]), np.int64)
    for row in range(len(digits)):
        for each in range(len(totals)):
            factor = np.int32(factors[row, each] * units[row])
            if factor != 0:
                for at in range(digits.shape[1]):
                    totals[each, at] += np.int64(factor) * np.int64(digits[row, at])
    return totals

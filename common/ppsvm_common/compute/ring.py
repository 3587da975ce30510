"""Fixed-point numbers in Z_2^64."""

import numpy as np

from ppsvm_common.arrays import Floats, Ring, compiled
from ppsvm_common.compute.ring_simd import TILE_COLUMNS, TILE_ROWS, add_tile_product

# A block of the right factor stays in the second-level cache while the left factor's rows pass by.
_BLOCK_DEPTH = 128
_BLOCK_COLUMNS = 256
_GRAM_ROWS = 11 * TILE_ROWS


def to_ring(values: Floats, fraction_bits: int) -> Ring:
    """Round to the nearest multiple of 2^-fraction_bits. The caller's public bound says that they fit."""
    scaled = np.asarray(values * 2.0**fraction_bits)
    return np.rint(scaled, out=scaled).astype(np.int64).view(np.uint64)


def from_ring(elements: Ring, fraction_bits: int) -> Floats:
    return np.multiply(elements.view(np.int64), 2.0**-fraction_bits, dtype=np.float64)


def matmul(left: Ring, right: Ring) -> Ring:
    """Multiply two matrices modulo 2^64. numpy's own product is over ten times slower. `left` may be any view."""
    if left.shape[1] != right.shape[0]:
        raise ValueError(f"cannot multiply {left.shape} by {right.shape}")
    rows, columns = left.shape[0], right.shape[1]
    if not left.flags.forc:
        left = np.ascontiguousarray(left)
    if columns <= TILE_COLUMNS // 2:  # A few classes or folds would leave a tile mostly empty.
        if left.flags.c_contiguous:
            return _rows_times_vectors(left, np.ascontiguousarray(right.T))
        return np.ascontiguousarray(_vectors_times_rows(np.ascontiguousarray(right), left.T).T)
    product = np.zeros((rows + -rows % TILE_ROWS, columns + -columns % TILE_COLUMNS), np.uint64)
    row_step, inner_step = (left.shape[1], 1) if left.flags.c_contiguous else (1, rows)
    _add_product(left.ravel("K"), row_step, inner_step, 0, rows, np.ascontiguousarray(right), columns, product)
    return np.ascontiguousarray(product[:rows, :columns])


def gram(matrix: Ring) -> Ring:
    """Return `matmul(matrix.T, matrix)`. Only the lower half is computed."""
    matrix, size = np.ascontiguousarray(matrix), matrix.shape[1]
    product = np.zeros((size + -size % TILE_ROWS, size + -size % TILE_COLUMNS), np.uint64)
    for start in range(0, len(matrix), 8 * _BLOCK_DEPTH):
        some = matrix[start : start + 8 * _BLOCK_DEPTH]
        for first in range(0, size, _GRAM_ROWS):
            last = min(first + _GRAM_ROWS, size)
            _add_product(some.ravel(), 1, size, first, last, some, last, product)
    lower = np.tril(product[:size, :size])
    return lower + np.tril(lower, -1).T


@compiled()
def _add_product(
    left: Ring, row_step: int, inner_step: int, first: int, last: int, right: Ring, columns: int, product: Ring
) -> None:
    """Add some rows of a flattened `left` times some columns of `right` to `product`, which is padded to whole tiles.

    `right` is copied piecewise into the order in which a tile reads it (Goto and van de Geijn 2008).
    """
    starts = np.empty(TILE_ROWS, np.int64)
    panels = np.zeros((min(columns, _BLOCK_COLUMNS) // TILE_COLUMNS + 1, _BLOCK_DEPTH, TILE_COLUMNS), np.uint64)
    for start in range(0, len(right), _BLOCK_DEPTH):
        depth = min(_BLOCK_DEPTH, len(right) - start)
        for corner in range(0, columns, _BLOCK_COLUMNS):
            width = min(_BLOCK_COLUMNS, columns - corner)
            for inner in range(depth):
                source = right[start + inner, corner:]
                for column in range(width):
                    panels[column // TILE_COLUMNS, inner, column % TILE_COLUMNS] = source[column]
            for top in range(first, last, TILE_ROWS):
                for row in range(TILE_ROWS):  # The last row stands in for those of the padding.
                    starts[row] = min(top + row, last - 1) * row_step + start * inner_step
                for column in range(0, width, TILE_COLUMNS):
                    at = (top, corner + column)
                    add_tile_product(left, starts, inner_step, panels, column // TILE_COLUMNS, depth, product, at)


@compiled()
def _rows_times_vectors(matrix: Ring, vectors: Ring) -> Ring:
    """`matrix @ vectors.T`, in one pass over the matrix."""
    product = np.empty((len(matrix), len(vectors)), np.uint64)
    for row in range((len(matrix) + 3) // 4):
        a, b, c, d = _four_rows(row, len(matrix))
        for each in range(len(vectors)):
            sum_a = sum_b = sum_c = sum_d = np.uint64(0)
            for at in range(vectors.shape[1]):
                sum_a += matrix[a, at] * vectors[each, at]
                sum_b += matrix[b, at] * vectors[each, at]
                sum_c += matrix[c, at] * vectors[each, at]
                sum_d += matrix[d, at] * vectors[each, at]
            product[a, each], product[b, each], product[c, each], product[d, each] = sum_a, sum_b, sum_c, sum_d
    return product


@compiled()
def _vectors_times_rows(vectors: Ring, matrix: Ring) -> Ring:
    """`vectors.T @ matrix`, in one pass over the matrix."""
    product = np.zeros((vectors.shape[1], matrix.shape[1]), np.uint64)
    whole = len(matrix) - len(matrix) % 4
    for row in range(whole // 4):
        a, b, c, d = _four_rows(row, whole)
        for each in range(len(product)):
            by_a, by_b, by_c, by_d = vectors[a, each], vectors[b, each], vectors[c, each], vectors[d, each]
            sums = product[each]
            for at in range(len(sums)):
                sums[at] += by_a * matrix[a, at] + by_b * matrix[b, at] + by_c * matrix[c, at] + by_d * matrix[d, at]
    for row in range(whole, len(matrix)):
        for each in range(len(product)):
            for at in range(product.shape[1]):
                product[each, at] += vectors[row, each] * matrix[row, at]
    return product


@compiled(inline="always")
def _four_rows(row: int, rows: int) -> tuple[int, int, int, int]:
    """Pick a row from each quarter of a matrix, since four streams from memory beat one. The last row may repeat."""
    quarter, last = (rows + 3) // 4, rows - 1
    return row, min(row + quarter, last), min(row + 2 * quarter, last), min(row + 3 * quarter, last)

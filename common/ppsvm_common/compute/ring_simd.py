"""The innermost loop of the wrapping matrix product, as portable vector code for numba.

Without AVX-512, a processor cannot multiply 64-bit lanes. With a = a0 + 2^32 a1, and b alike,
a b = a0 b0 + 2^32 (a0 b1 + a1 b0) in Z_2^64, where the bracket matters only modulo 2^32. Summing the two parts apart
takes two vector multiplications per step and no shifts. No compiler finds that by itself.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ppsvm_common.compute.simd import CPU_FEATURES

_MULTIPLIES_WORDS = "+avx512dq" in CPU_FEATURES
# Either way, two vector registers of sums for each row.
TILE_ROWS = 6
TILE_COLUMNS = 16 if _MULTIPLIES_WORDS else 4

_INDEX = ir.IntType(32)
_WORDS = ir.VectorType(ir.IntType(64), TILE_COLUMNS)
_HALVES = ir.VectorType(ir.IntType(32), 2 * TILE_COLUMNS)
_LOW_HALF = ir.Constant(_WORDS, [2**32 - 1] * TILE_COLUMNS)
_HALF_BITS = ir.Constant(_WORDS, [32] * TILE_COLUMNS)
_SWAP_HALVES = ir.Constant(ir.VectorType(_INDEX, 2 * TILE_COLUMNS), [lane ^ 1 for lane in range(2 * TILE_COLUMNS)])
_FIRST_LANE = ir.Constant(ir.VectorType(_INDEX, TILE_COLUMNS), None)


def _declare(
    _context: Any, left: Any, starts: Any, step: Any, panels: Any, panel: Any, depth: Any, product: Any, corner: Any
) -> Any:
    """Add some rows times `panels[panel, :depth]` to the tile of `product` at `corner`.

    Those rows begin at `left[starts]`, and their elements lie `step` apart.
    """
    return types.void(left, starts, step, panels, panel, depth, product, corner), _generate


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    _, _, step, _, panel, depth, _, corner = arguments
    top, left = cgutils.unpack_tuple(builder, corner)

    def address(argument: int, *index: Any) -> Any:
        kind = signature.args[argument]
        array = context.make_array(kind)(context, builder, arguments[argument])
        return cgutils.get_item_pointer(context, builder, kind, array, index)

    def vector_at(argument: int, *index: Any) -> Any:
        return builder.bitcast(address(argument, *index), _WORDS.as_pointer())

    def accumulate(total: Any, addend: Any) -> None:
        builder.store(builder.add(builder.load(total), addend), total)

    rows = [context.get_constant(types.intp, row) for row in range(TILE_ROWS)]
    lows = [cgutils.alloca_once_value(builder, ir.Constant(_WORDS, None)) for _ in rows]
    crosses = [cgutils.alloca_once_value(builder, ir.Constant(_HALVES, None)) for _ in rows]
    starts = [address(0, builder.load(address(1, row))) for row in rows]
    with cgutils.for_range(builder, depth) as loop:
        offset = builder.mul(loop.index, step)
        b = builder.load(vector_at(3, panel, loop.index, rows[0]), align=8)
        b_halves = builder.bitcast(b, _HALVES)
        b_swapped = builder.shuffle_vector(b_halves, b_halves, _SWAP_HALVES)
        for start, low, cross in zip(starts, lows, crosses, strict=True):
            a = builder.insert_element(ir.Constant(_WORDS, None), builder.load(builder.gep(start, [offset])), _INDEX(0))
            a = builder.shuffle_vector(a, a, _FIRST_LANE)
            if _MULTIPLIES_WORDS:
                accumulate(low, builder.mul(a, b))
            else:
                accumulate(low, builder.mul(builder.and_(a, _LOW_HALF), builder.and_(b, _LOW_HALF)))
                accumulate(cross, builder.mul(builder.bitcast(a, _HALVES), b_swapped))
    for row, low, cross in zip(rows, lows, crosses, strict=True):
        pairs = builder.bitcast(builder.load(cross), _WORDS)
        bracket = builder.shl(builder.add(pairs, builder.lshr(pairs, _HALF_BITS)), _HALF_BITS)
        target = vector_at(6, builder.add(top, row), left)
        total = builder.add(builder.load(target, align=8), builder.add(builder.load(low), bracket))
        builder.store(total, target, align=8)


add_tile_product = intrinsic(_declare)

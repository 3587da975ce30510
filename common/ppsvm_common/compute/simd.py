"""Short vectors of floats for compiled loops.

numba vectorises one loop at a time, so it cannot keep a tile of sums in registers. `Lanes` can. It is LLVM's generic
vector, which LLVM maps to whatever the processor has. These functions can be called from compiled code only; they
index an array's flat, C-ordered data and check no bounds.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, overload, register_model

CPU_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
# Six `Lanes` of sums and one of operands nearly fill the vector registers: of AVX-512, or else of AVX2 or NEON.
LANE_BYTES = 256 if "+avx512f" in CPU_FEATURES else 64


class Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        self.count = 8 * LANE_BYTES // element.bitwidth
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.element).get_value_type(), lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _repeat(builder: Any, number: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    vector = left.type
    name = f"llvm.fmuladd.v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * 3), name)
    return builder.call(function, [left, right, addend])


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Load the lanes that start at `offset`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.bitcast(_address(context, builder, signature, arguments), pointer), align=4)

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def broadcast(_: Any, array: Any, offset: Any) -> Any:
    """Copy the number at `offset` to every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = builder.load(_address(context, builder, signature, arguments))
        return _repeat(builder, number, context.get_value_type(signature.return_type))

    return Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=4)

    return types.void(array, types.intp, Lanes(array.dtype)), generate


@intrinsic
def add_to(_: Any, totals: Any, offset: Any, lanes: Any) -> Any:
    """Add lanes of either precision to the float64 `totals` that start at `offset`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        wide = ir.VectorType(ir.DoubleType(), lanes.count)
        address = builder.bitcast(_address(context, builder, signature, arguments), wide.as_pointer())
        addend = arguments[2] if lanes.element == types.float64 else builder.fpext(arguments[2], wide)
        builder.store(builder.fadd(builder.load(address, align=8), addend), address, align=8)

    return (types.void(totals, types.intp, lanes), generate) if totals.dtype == types.float64 else None


@intrinsic
def ones_like(_: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda context, builder, signature, arguments: arguments[0].type(1.0)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    return left(left, left, left), lambda context, builder, signature, arguments: _multiply_add(builder, *arguments)


@intrinsic
def exp2(_: Any, lanes: Any) -> Any:
    """Return 2^x to within a few roundings, with x clipped to +-60 in float32, or to +-300 in float64."""
    bits = lanes.element.bitwidth
    mantissa, degree, limit = (23, 5, 60.0) if bits == 32 else (52, 10, 300.0)
    series = np.polynomial.Chebyshev.interpolate(np.exp2, degree, domain=[-0.5, 0.5])
    terms = series.convert(kind=np.polynomial.Polynomial).coef.tolist()

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (power,) = arguments
        floats, integers = power.type, ir.VectorType(ir.IntType(bits), lanes.count)
        power = builder.select(builder.fcmp_ordered(">", power, floats(-limit)), power, floats(-limit))
        power = builder.select(builder.fcmp_ordered("<", power, floats(limit)), power, floats(limit))
        # Adding this constant leaves the nearest whole number in the low bits of the sum.
        rounder = floats(1.5 * 2**mantissa)
        whole = builder.fadd(power, rounder)
        fraction = builder.fsub(power, builder.fsub(whole, rounder))
        value = floats(terms[-1])
        for term in [*terms[-2:0:-1], 1.0]:
            value = _multiply_add(builder, value, fraction, floats(term))
        exponent = builder.shl(builder.bitcast(whole, integers), integers(mantissa))
        return builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), floats)

    return lanes(lanes), generate


def _define_operator(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, signature, operands: getattr(builder, instruction)(*operands)

    @overload(symbol)
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants the signature of the lambda below.
        return (lambda left, right: apply(left, right)) if isinstance(left, Lanes) and left == right else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

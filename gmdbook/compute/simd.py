"""Sixteen float32 lanes as one numba value, so that hot loops are vectorised by construction.

LLVM maps a vector to one AVX-512 register, two AVX2 registers or four NEON ones. Vectors take
``+ - * /`` with each other and with numbers. Offsets count elements from the start of a
C-contiguous float32 array of any dimension. ``NUMBA_BOUNDSCHECK=1`` checks them too.
"""

import math
import operator
import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gmdbook.compute.jit import inlined

LANES = 16
FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
#: The lanes of one of the processor's own registers: AVX-512, AVX2, or else SSE or NEON.
REGISTER_LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
#: How many such registers there are.
REGISTERS = 16 if platform.machine().lower() in ("x86_64", "amd64") and REGISTER_LANES < 16 else 32


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


def padded(length: int, multiple: int = LANES) -> int:
    """Round `length` up to whole vectors."""
    return -(-length // multiple) * multiple


def aligned_empty(shape: tuple[int, ...], allocate: Callable[..., Any] = np.empty) -> np.ndarray:
    """Allocate float32 on a cache line: a vector that straddles two costs two loads."""
    size = math.prod(shape)
    memory = allocate(size + LANES, np.float32)
    start = -memory.ctypes.data // 4 % LANES
    return memory[start : start + size].reshape(shape)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Like `aligned_empty`. Pages that are never written take no memory."""
    return aligned_empty(shape, np.zeros)


def is_float_array(kind: Any) -> bool:
    """Whether a numba type is one that vectors can be loaded from."""
    return isinstance(kind, types.Array) and kind.dtype == types.float32 and kind.layout == "C"


def emit_address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, span: Any) -> Any:
    """Emit a pointer to the `span` elements of `array` from `offset` on."""
    fields = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK:
        last = builder.sub(builder.add(offset, span), offset.type(1))
        for index in (offset, last):
            cgutils.do_boundscheck(context, builder, index, fields.nitems)
    return builder.gep(fields.data, [offset])


def emit_load(builder: Any, address: Any, kind: Any = FLOATS) -> Any:
    """Emit the load of a vector."""
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=4)


def emit_store(builder: Any, address: Any, value: Any) -> None:
    """Emit the store of a vector."""
    builder.store(value, builder.bitcast(address, FLOATS.as_pointer()), align=4)


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """Emit a choice of `lanes` from two vectors laid end to end."""
    choice = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(first, second, choice)


def emit_splat(builder: Any, number: Any) -> Any:
    """Emit a vector with `number` in every lane."""
    single = builder.insert_element(ir.Constant(FLOATS, None), number, ir.IntType(32)(0))
    return emit_shuffle(builder, single, single, [0] * LANES)


def emit_call(builder: Any, name: str, *values: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name` on vectors."""
    floats = values[0].type
    kind, name = ir.FunctionType(floats, [floats] * len(values)), f"llvm.{name}.v{floats.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def emit_prefetch(builder: Any, address: Any) -> None:
    """Emit a request for the cache line at `address`, which need not exist."""
    options = [ir.IntType(32)(option) for option in (0, 2, 1)]  # read, second level, data
    kind = ir.FunctionType(ir.VoidType(), [address.type, *(o.type for o in options)])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, *options])


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector at `offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = emit_address(context, builder, array, args[0], args[1], args[1].type(LANES))
        return emit_load(builder, address)

    return (vector(array, types.intp), emit) if is_float_array(array) else None


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector at `offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = emit_address(context, builder, array, args[0], args[1], args[1].type(LANES))
        emit_store(builder, address, args[2])

    return (types.void(array, types.intp, vector), emit) if is_float_array(array) else None


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring the vector at `offset` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = emit_address(context, builder, array, args[0], args[1], args[1].type(1))
        emit_prefetch(builder, address)

    return (types.void(array, types.intp), emit) if is_float_array(array) else None


@intrinsic
def transpose(_: Any, source: Any, target: Any) -> Any:
    """Copy sixteen vectors so that lanes become vectors. Each side is (array, offset, step)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def addresses(side: int) -> list[Any]:
            array, offset, step = cgutils.unpack_tuple(builder, args[side])
            offsets = (builder.add(offset, builder.mul(step, step.type(i))) for i in range(LANES))
            kind, span = signature.args[side][0], step.type(LANES)
            return [emit_address(context, builder, kind, array, at, span) for at in offsets]

        vectors = [emit_load(builder, address) for address in addresses(0)]
        halves = [list(range(first, 2 * LANES, 2)) for first in (0, 1)]
        # Each round moves one bit of the lane's number into the vector's.
        for _ in range(4):
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            vectors = [emit_shuffle(builder, a, b, lanes) for lanes in halves for a, b in pairs]
        for address, value in zip(addresses(1), vectors, strict=True):
            emit_store(builder, address, value)

    return types.void(source, target), emit


def _emit_operands(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Emit `args` as vectors. A number fills every lane."""
    return [
        value
        if kind == vector
        else emit_splat(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(signature.args, args, strict=True)
    ]


def _lanewise(arity: int, operation: Callable[..., Any], result: Any = vector) -> Any:
    """Make an intrinsic of `operation`. A number among its operands fills every lane."""

    def typed(*kinds: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return operation(builder, *_emit_operands(context, builder, signature, args))

        return result(*(vector if kind == vector else types.float32 for kind in kinds)), emit

    by_arity: dict[int, Callable[..., Any]] = {
        1: lambda _, a: typed(a),
        2: lambda _, a, b: typed(a, b),
        4: lambda _, a, b, c, d: typed(a, b, c, d),
    }
    return intrinsic(by_arity[arity])


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _across_lanes(combine: Callable[..., Any]) -> Any:
    def fold(builder: Any, value: Any) -> Any:
        for step in (8, 4, 2, 1):
            swapped = emit_shuffle(builder, value, value, [lane ^ step for lane in range(LANES)])
            value = combine(builder, value, swapped)
        return builder.extract_element(value, ir.IntType(32)(0))

    return _lanewise(1, fold, types.float32)


def _emit_less_bits(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


def _emit_power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, _INTEGERS), ir.Constant(_INTEGERS, [127] * LANES))
    return builder.bitcast(builder.shl(exponent, ir.Constant(_INTEGERS, [23] * LANES)), FLOATS)


splat = _lanewise(1, lambda builder, a: a)
sqrt = _lanewise(1, lambda builder, a: emit_call(builder, "sqrt", a))
absolute = _lanewise(1, lambda builder, a: emit_call(builder, "fabs", a))
floor = _lanewise(1, lambda builder, a: emit_call(builder, "floor", a))
minimum = _lanewise(2, _emit_minimum)
maximum = _lanewise(2, _emit_maximum)
#: ``where_less(a, b, yes, no)`` is ``yes`` in the lanes where a < b, and ``no`` in the others.
where_less = _lanewise(
    4, lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered("<", a, b), yes, no)
)
#: An integer whose bit i says whether a < b in lane i.
less_bits = _lanewise(2, _emit_less_bits, types.int64)
lane_sum = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
lane_minimum = _across_lanes(_emit_minimum)
lane_maximum = _across_lanes(_emit_maximum)
_power_of_two = _lanewise(1, _emit_power_of_two)


def _define_operator(functions: tuple[Any, ...], instruction: str) -> None:
    """Emit `instruction` in place: an overload would compile a function for each pair of types."""

    def result_type(a: Any, b: Any) -> Any:
        return vector if vector in (a, b) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _emit_operands(context, builder, signature, args)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for function in functions:
        type_callable(function)(lambda _: result_type)
        for kinds in ((vector, vector), (vector, types.Number), (types.Number, vector)):
            lower_builtin(function, *kinds)(emit)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv, operator.itruediv), "fdiv")


@inlined
def exp(x: Any) -> Any:
    """e to the power `x`, for x below 88. It is zero below -80, so no denormal arises."""
    clipped = maximum(x, -80.0)
    whole = floor(clipped * 1.4426950408889634 + 0.5)
    # ln 2 in two parts keeps the remainder exact.
    rest = clipped - whole * 0.693359375 + whole * 2.1219444005469057e-4
    series = ((rest * (1 / 720) + 1 / 120) * rest + 1 / 24) * rest + 1 / 6
    series = ((series * rest + 0.5) * rest + 1.0) * rest + 1.0
    return where_less(x, -80.0, 0.0, series * _power_of_two(whole))

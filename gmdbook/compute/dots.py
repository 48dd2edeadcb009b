"""Small blocks of dot products between rows that lie anywhere, for listed pairs.

Unlike `products`, nothing is packed. The running sums are the processor's own registers, and no
more of them than it has: sixteen whole vectors would not fit in those of AVX2.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gmdbook.compute import simd
from gmdbook.compute.simd import LANES, REGISTER_LANES, REGISTERS

_REGISTER = ir.VectorType(ir.FloatType(), REGISTER_LANES)
#: The running sums of one pass over the rows. The other registers hold the factors.
_SUMS = REGISTERS // 2
#: Shuffles are cheapest within groups of so many lanes.
_GROUP = 4


def _dot_products(n_left: int, n_right: int) -> Any:
    """Make an intrinsic that returns the dot products of two sets of rows, row-major in lanes.

    Each side is ``(array, offset of its first row, rows available)``. Rows are `depth` long, in
    whole vectors. Past the rows available the last one repeats. A side may go on with
    ``(..., row, whether that stands in for its first)``.

    Meanwhile the two rows from the address `coming` on are brought into the cache, if it is given.
    """

    @intrinsic
    def dots(_: Any, left: Any, right: Any, depth: Any, coming: Any = None) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            length = args[2]
            lefts, rights = (
                _emit_rows(context, builder, signature.args[side], args[side], count, length)
                for side, count in enumerate((n_left, n_right))
            )
            pairs = [(a, b) for a in lefts for b in rights]
            passes = [pairs[first : first + _SUMS] for first in range(0, len(pairs), _SUMS)]
            wanted = []
            if isinstance(coming, types.Integer):
                start = builder.inttoptr(args[3], lefts[0].type)
                wanted = [start, builder.gep(start, [length])]
            sums = []
            for number, listed in enumerate(passes):
                sums += _emit_pass(builder, listed, wanted[number :: len(passes)], length)
            return _emit_lane_sums(builder, sums)

        return simd.vector(left, right, types.intp, coming or types.none), emit

    return dots


def _emit_rows(context: Any, builder: Any, kinds: Any, side: Any, count: int, length: Any) -> Any:
    """Emit the addresses of the `count` rows of one side."""
    array, offset, available, *stand_in = cgutils.unpack_tuple(builder, side)
    integer, rows = length.type, []
    last = builder.sub(available, integer(1))
    for row in map(integer, range(count)):
        clipped = builder.select(builder.icmp_signed("<", row, last), row, last)
        at = builder.add(offset, builder.mul(clipped, length))
        rows.append(simd.emit_address(context, builder, kinds[0], array, at, length))
    if stand_in:
        other = simd.emit_address(context, builder, kinds[3], stand_in[0], integer(0), length)
        rows[0] = builder.select(stand_in[1], other, rows[0])
    return rows


def _emit_pass(builder: Any, pairs: list[Any], wanted: list[Any], length: Any) -> list[Any]:
    """Emit a register of partial sums for each of `pairs` of rows, and prefetch `wanted` rows."""
    sums = [cgutils.alloca_once_value(builder, ir.Constant(_REGISTER, None)) for _ in pairs]
    with cgutils.for_range_slice(builder, length.type(0), length, length.type(LANES)) as (at, _):
        for row in wanted:
            simd.emit_prefetch(builder, builder.gep(row, [at]))
        for part in range(0, LANES, REGISTER_LANES):
            place = [builder.add(at, length.type(part))]
            rows = dict.fromkeys(row for pair in pairs for row in pair)
            values = {r: simd.emit_load(builder, builder.gep(r, place), _REGISTER) for r in rows}
            for (a, b), total in zip(pairs, sums, strict=True):
                terms = values[a], values[b], builder.load(total)
                builder.store(simd.emit_call(builder, "fmuladd", *terms), total)
    return [builder.load(total) for total in sums]


def _emit_lane_sums(builder: Any, registers: list[Any]) -> Any:
    """Emit one vector whose lane i is the sum of the lanes of ``registers[i]``, or else zero."""
    width = REGISTER_LANES
    registers = registers + [ir.Constant(_REGISTER, None)] * (LANES - len(registers))

    def folded(lanes: list[int], apart: int) -> list[Any]:
        choices = lanes, [lane + apart for lane in lanes]
        return [
            builder.fadd(*(simd.emit_shuffle(builder, a, b, choice) for choice in choices))
            for a, b in zip(registers[::2], registers[1::2], strict=True)
        ]

    # First neighbouring lanes are added within each group, and then neighbouring groups.
    within = [at + k for at in range(0, width, _GROUP) for k in (0, 2, width, width + 2)]
    across = [at + k for at in range(0, 2 * width, 2 * _GROUP) for k in range(_GROUP)]
    for _ in range(2):
        registers = folded(within, 1)
    while len(registers) * width > LANES:
        registers = folded(across, _GROUP)
    while len(registers) > 1:
        whole = list(range(2 * registers[0].type.count))
        halves = zip(registers[::2], registers[1::2], strict=True)
        registers = [simd.emit_shuffle(builder, a, b, whole) for a, b in halves]
    return registers[0]


dots_4_by_4 = _dot_products(4, 4)
dots_1_by_8 = _dot_products(1, 8)

"""The two innermost loops of `match_patches`. Each takes one vector of pixels through all moves.

Testing a setting inside them would halve their speed, and numba would take seconds to compile a
copy for each setting. So they are emitted directly: Python's ``if`` and ``for`` run while
compiling, and leave one straight loop for each case.

A *place* is ``(array, offset, step)``, as in `gmdbook.compute.products`.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gmdbook.compute import simd
from gmdbook.compute.simd import LANES

#: A patch's row must lie within a vector and its two neighbours, and each context takes a loop.
MOST_CONTEXT = 8
#: The bits of the `case` of `write_costs`.
GRADIENTS, PRICED, ADDED = 1, 2, 4


class _Place:
    """Emits loads and stores of the vector at ``offset + steps * step + shifts``."""

    def __init__(self, context: Any, builder: Any, kind: Any, place: Any) -> None:
        array, self._offset, self._step = cgutils.unpack_tuple(builder, place)
        self._builder = builder
        self._address = functools.partial(simd.emit_address, context, builder, kind[0], array)

    def load(self, steps: Any, *shifts: Any) -> Any:
        return simd.emit_load(self._builder, self._at(steps, shifts))

    def store(self, value: Any, steps: Any, *shifts: Any) -> None:
        simd.emit_store(self._builder, self._at(steps, shifts), value)

    def _at(self, steps: Any, shifts: Iterable[Any]) -> Any:
        integer, builder = self._step.type, self._builder
        steps, *shifts = (integer(n) if isinstance(n, int) else n for n in (steps, *shifts))
        start = builder.add(self._offset, builder.mul(steps, self._step))
        return self._address(functools.reduce(builder.add, shifts, start), integer(LANES))


def _cases(builder: Any, chosen: Any, cases: range) -> Iterator[int]:
    """Yield each of `cases`. What is emitted meanwhile runs if `chosen` is that number.

    They are told apart by halving. A switch would become an indirect jump, which is slow where
    the system guards against speculative execution.
    """
    if len(cases) == 1:
        yield cases[0]
        return
    half = len(cases) // 2
    with builder.if_else(builder.icmp_signed("<", chosen, chosen.type(cases[half]))) as branches:
        for branch, own in zip(branches, (cases[:half], cases[half:]), strict=True):
            with branch:
                yield from _cases(builder, chosen, own)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@intrinsic
def write_costs(_: Any, x: Any, mu: Any, out: Any, prices: Any, weights: Any, case: Any) -> Any:
    """Write what each move costs one channel of the pixels at `x`, times `weights` (5.17).

    The places `x` and `mu` step from plane to plane, and `out` from move to move. `prices` are the
    moves' offsets, their costs and the threshold. `case` says whether the channel has two planes,
    whether costs and threshold apply, and whether to add to what `out` holds.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        own, other, target = (
            _Place(context, builder, signature.args[n], args[n]) for n in range(3)
        )
        *arrays, threshold = cgutils.unpack_tuple(builder, args[3])
        offsets, costs = (
            context.make_array(prices[n])(context, builder, arrays[n]) for n in range(2)
        )
        for case in _cases(builder, args[5], range(2 * ADDED)):
            pixels = [own.load(plane) for plane in range(2 if case & GRADIENTS else 1)]
            with cgutils.for_range(builder, offsets.nitems) as move:
                offset = builder.load(builder.gep(offsets.data, [move.index]))
                gaps = [builder.fsub(x, other.load(n, offset)) for n, x in enumerate(pixels)]
                total = builder.fmul(gaps[0], gaps[0])
                for gap in gaps[1:]:
                    total = simd.emit_call(builder, "fmuladd", gap, gap, total)
                if case & PRICED:
                    cost = builder.load(builder.gep(costs.data, [move.index]))
                    total = _minimum(builder, total, simd.emit_splat(builder, threshold))  # (5.19)
                    total = builder.fadd(total, simd.emit_splat(builder, cost))
                total = builder.fmul(total, args[4])
                if case & ADDED:
                    total = builder.fadd(total, target.load(move.index))
                target.store(total, move.index)

    return types.void(x, mu, out, prices, weights, types.intp), emit


@intrinsic
def least_patch(_: Any, costs: Any, earlier: Any, oldest: Any, n_moves: Any, reach: Any) -> Any:
    """The least cost, over all moves, of the patches whose last row has its middle at `costs`.

    A patch has `reach` pixels on each side. At `earlier` lie 2 × `reach` vectors, each the sums
    across one of its other rows. The last row's sums replace the `oldest` of them. Both places
    step from move to move.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row, rows = (_Place(context, builder, signature.args[n], args[n]) for n in range(2))
        infinity = simd.emit_splat(builder, context.get_constant(types.float32, float("inf")))
        least = cgutils.alloca_once(builder, simd.FLOATS)
        builder.store(infinity, least)
        for side in _cases(builder, args[4], range(MOST_CONTEXT + 1)):
            with cgutils.for_range(builder, args[3]) as move:
                values = [row.load(move.index, shift) for shift in range(-side, side + 1)]
                across = functools.reduce(builder.fadd, values)
                others = [rows.load(move.index, n * LANES) for n in range(2 * side)]
                patch = functools.reduce(builder.fadd, [*others, across])
                builder.store(_minimum(builder, builder.load(least), patch), least)
                if side:
                    rows.store(across, move.index, builder.mul(args[2], args[2].type(LANES)))
        return builder.load(least)

    return simd.vector(costs, earlier, types.intp, types.intp, types.intp), emit

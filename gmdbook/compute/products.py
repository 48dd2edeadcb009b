"""Dot products inside compiled loops, so that the next pass finds them still in cache.

BLAS would repack the references on every call and bring a second level of threads. Here the
references are packed once, as *panels*: ``panels[p, d, lane]`` is feature d of column
``16 p + lane``.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gmdbook.compute import simd
from gmdbook.compute.jit import as_float32, compiled
from gmdbook.compute.simd import LANES
from gmdbook.compute.threads import blocks, checkpoint

#: Columns are fastest in multiples of this.
COLUMNS = 4 * LANES
#: Rows are fastest in multiples of this.
ROWS = 6

# As many running sums as fit in registers: 24 of 32 with AVX-512, 12 of 16 with AVX2.
_PANELS = 4 if simd.REGISTER_LANES == LANES else 1
_DEPTH = 512
#: Features between two chances to notice Ctrl-C.
_PACKED_AT_ONCE = 1 << 18


def _zeros(builder: Any, count: int) -> list[Any]:
    return [
        cgutils.alloca_once_value(builder, ir.Constant(simd.FLOATS, None)) for _ in range(count)
    ]


def _add_product(builder: Any, total: Any, a: Any, b: Any) -> None:
    builder.store(simd.emit_call(builder, "fmuladd", a, b, builder.load(total)), total)


def _block_multiplier(n_rows: int, n_panels: int) -> Any:
    """Make an intrinsic that adds the products of `n_rows` rows and `n_panels` panels to `out`.

    Each of its three places is ``(array, offset, step to the next row or panel)``.
    """

    @intrinsic
    def multiply_block(_: Any, rows: Any, panels: Any, out: Any, depth: Any, first: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            length, integer = args[3], args[3].type

            def starts(which: int, count: int, span: Any) -> list[Any]:
                array, offset, step = cgutils.unpack_tuple(builder, args[which])
                offsets = (builder.add(offset, builder.mul(step, integer(i))) for i in range(count))
                kind = signature.args[which][0]
                return [
                    simd.emit_address(context, builder, kind, array, at, span) for at in offsets
                ]

            row_starts = starts(0, n_rows, length)
            panel_starts = starts(1, n_panels, builder.mul(length, integer(LANES)))
            sums = [_zeros(builder, n_panels) for _ in range(n_rows)]
            with cgutils.for_range(builder, length) as loop:
                at = builder.mul(loop.index, integer(LANES))
                columns = [simd.emit_load(builder, builder.gep(p, [at])) for p in panel_starts]
                for start, row_sums in zip(row_starts, sums, strict=True):
                    value = simd.emit_splat(builder, builder.load(builder.gep(start, [loop.index])))
                    for total, column in zip(row_sums, columns, strict=True):
                        _add_product(builder, total, value, column)
            targets = [
                (builder.gep(start, [integer(LANES * panel)]), sums[row][panel])
                for row, start in enumerate(starts(2, n_rows, integer(LANES * n_panels)))
                for panel in range(n_panels)
            ]
            with builder.if_then(builder.not_(args[4])):
                for address, total in targets:
                    earlier = simd.emit_load(builder, address)
                    builder.store(builder.fadd(builder.load(total), earlier), total)
            for address, total in targets:
                simd.emit_store(builder, address, builder.load(total))

        return types.void(rows, panels, out, types.intp, types.boolean), emit

    return multiply_block


_wide_rows, _wide_row = _block_multiplier(ROWS, _PANELS), _block_multiplier(1, _PANELS)
_narrow_rows, _narrow_row = _block_multiplier(ROWS, 1), _block_multiplier(1, 1)


@compiled
def multiply(rows: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """Write the products of `rows` (n, ≥ d) and `panels` (p, d, 16) to `out` (≥ n, ≥ 16 p).

    It runs on the calling thread, and is fastest with up to a few hundred rows.
    """
    n_rows, row_step = rows.shape
    depth, out_step = panels.shape[1], out.shape[1]
    panel = 0
    while panel < len(panels):
        wide = _PANELS > 1 and panel + _PANELS <= len(panels)
        for start in range(0, depth, _DEPTH):
            length = min(_DEPTH, depth - start)
            columns = (panels, (panel * depth + start) * LANES, depth * LANES)
            row = 0
            while row < n_rows:
                source = (rows, row * row_step + start, row_step)
                target = (out, row * out_step + panel * LANES, out_step)
                tall = row + ROWS <= n_rows
                if wide and tall:
                    _wide_rows(source, columns, target, length, start == 0)
                elif wide:
                    _wide_row(source, columns, target, length, start == 0)
                elif tall:
                    _narrow_rows(source, columns, target, length, start == 0)
                else:
                    _narrow_row(source, columns, target, length, start == 0)
                row += ROWS if tall else 1
        panel += _PANELS if wide else 1


@compiled
def _interleave(stacks: np.ndarray, panels: np.ndarray, start: int, stop: int) -> None:
    """Copy the features from `start` to `stop`."""
    count, height, length = stacks.shape
    for first in range(0, count, LANES):
        filled = min(LANES, count - first)
        whole = stop - (stop - start) % LANES if filled == LANES else start
        for level in range(height):
            panel = first // LANES * height + level
            for at in range(start, whole, LANES):
                source = (stacks, (first * height + level) * length + at, height * length)
                simd.transpose(source, (panels, (panel * panels.shape[1] + at) * LANES, LANES))
            for feature in range(whole, stop):
                simd.store(panels, (panel * panels.shape[1] + feature) * LANES, simd.splat(0.0))
                for lane in range(filled):
                    panels[panel, feature, lane] = stacks[first + lane, level, feature]


def pack(columns: np.ndarray, depth: int | None = None) -> np.ndarray:
    """Lay out `columns` (m, d) as panels, with zero columns to fill the last.

    Stacks (m, s, d) give s panels in a row for each sixteen stacks, one for each level.
    Only the first `depth` features are kept.
    """
    stacks = as_float32(columns)
    if stacks.ndim == 2:
        stacks = stacks[:, None]
    count, height = stacks.shape[:2]
    depth = depth or stacks.shape[2]
    panels = simd.aligned_empty((simd.padded(count) // LANES * height, depth, LANES))
    for part in blocks(depth, _PACKED_AT_ONCE):
        checkpoint()
        _interleave(stacks, panels, part.start, part.stop)
    return panels


def product(rows: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """Return ``rows @ columns.T`` as (n, 16 p), on the calling thread, for packed columns."""
    rows = as_float32(rows)
    out = simd.aligned_empty((len(rows), len(panels) * LANES))
    step = 32 * ROWS
    for start in range(0, len(rows), step):
        multiply(rows[start : start + step], panels, out[start : start + step])
    return out


def add_outer_products(rows: np.ndarray, total: np.ndarray) -> None:
    """Add ``rows.T @ rows`` to `total` (d, d), of which only the lower triangle is meaningful."""
    count, length = map(simd.padded, rows.shape)
    block, by_feature = simd.aligned_zeros(count, length), simd.aligned_empty((length, count))
    block[: len(rows), : len(total)] = rows
    panels = simd.aligned_empty((COLUMNS // LANES, count, LANES))
    _add_strips(block, by_feature, panels, simd.aligned_empty((length, COLUMNS)), total)


def mirrored(lower: np.ndarray) -> np.ndarray:
    """The symmetric matrices (..., d, d) with the lower triangles of `lower`."""
    return np.where(np.tri(lower.shape[-1], dtype=bool), lower, lower.swapaxes(-1, -2))


@compiled
def _add_strips(
    rows: np.ndarray,
    by_feature: np.ndarray,
    panels: np.ndarray,
    strip: np.ndarray,
    total: np.ndarray,
) -> None:
    count, length = rows.shape
    for n in range(0, count, LANES):
        for at in range(0, length, LANES):
            simd.transpose((rows, n * length + at, length), (by_feature, at * count + n, count))
    for first in range(0, length, COLUMNS):
        width = min(COLUMNS, length - first)
        for n in range(count):
            for at in range(0, width, LANES):
                simd.store(panels, at * count + n * LANES, simd.load(rows, n * length + first + at))
        multiply(by_feature[first : len(total)], panels[: width // LANES], strip)
        for row in range(len(total) - first):
            sums, part = total[first + row, first:], strip[row]
            for at in range(min(width, len(sums))):
                sums[at] += part[at]

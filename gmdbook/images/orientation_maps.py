"""Pooled gradient orientations, with sixteen images side by side, one in each lane of a vector.

In that layout the compiled loops are fully vectorised at any image size.
"""

import functools
from typing import Any

import numpy as np

from gmdbook.compute import simd
from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.simd import LANES
from gmdbook.inputs.arrays import Shape

#: Below this Sobel magnitude, in units of the images' contrast, the root is not taken: it is noise.
FAINT = 0.15


@functools.lru_cache(maxsize=256)
def pooling(length: int, cells: int, circular: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian windows, half a cell wide, along one side.

    Returns the pixels that each cell reads and their weights, both (cells, taps).
    """
    width = max(length / cells, 1.0)
    centres = (np.arange(cells)[:, None] + 0.5) * length / cells - 0.5
    offsets = np.arange(length) - centres
    if circular:
        offsets = (offsets + length / 2) % length - length / 2
    weights = np.exp(-2 * (offsets / width) ** 2) * (np.abs(offsets) < 1.499 * width)
    if circular and cells == 1:
        weights[:] = 1
    pixels = np.argsort(weights == 0, axis=1, stable=True)[:, : (weights > 0).sum(axis=1).max()]
    weights = np.take_along_axis(weights, pixels, axis=1) / weights.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(pixels), weights.astype(np.float32)


def orientation_maps(
    ink: np.ndarray,
    grid: Shape,
    n_directions: int,
    magnitude: str,
    plain: bool,
    circular: bool = False,
    faint: float = FAINT,
) -> np.ndarray:
    """Roots of the pooled orientations of `ink` (n, height, width), with images in lanes.

    The result is (n / 16, rows, columns, directions, 16). Outside, a `plain` image is zero, and
    any other repeats its edge. In a `circular` one the last column is followed by the first.
    """
    count, height, width = ink.shape
    angles = np.arange(n_directions) * 2 * np.pi / n_directions
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)
    windows = pooling(height, grid[0]), pooling(width, grid[1], circular)
    framed = simd.aligned_zeros(height + 2, width + 2, LANES)
    line = simd.aligned_empty((width, n_directions, LANES))
    strips = simd.aligned_empty((height, grid[1], n_directions, LANES))
    maps = simd.aligned_empty((simd.padded(count) // LANES, *grid, n_directions, LANES))
    root = magnitude == "root"
    _orient(
        ink, directions, root, float(faint), plain, circular, windows, framed, line, strips, maps
    )
    return np.sqrt(maps, out=maps)


def from_lanes(maps: np.ndarray, count: int) -> np.ndarray:
    """Turn (groups, ..., 16) into one row for each of the first `count` images."""
    columns = maps.reshape(len(maps), -1, LANES)
    rows = np.empty((len(maps) * LANES, columns.shape[1]), np.float32)
    _transpose(columns, rows)
    return rows[:count]


@compiled
def _transpose(columns: np.ndarray, rows: np.ndarray) -> None:
    length = rows.shape[1]
    whole = length - length % LANES
    for group in range(len(columns)):
        start = group * LANES * length
        for at in range(0, whole, LANES):
            simd.transpose((columns, start + at * LANES, LANES), (rows, start + at, length))
        for at in range(whole, length):
            for lane in range(LANES):
                rows[group * LANES + lane, at] = columns[group, at, lane]


@inner
def pool(source: np.ndarray, windows: Any, target: np.ndarray, start: int) -> None:
    """Write weighted sums along the first axis of `source` to `target`, from offset `start`."""
    pixels, weights = windows
    step = source.size // len(source)
    for cell in range(len(pixels)):
        for at in range(0, step, 2 * LANES):
            # Two sums at a time hide the latency of each. After an odd one out, both are the same.
            other = min(at + LANES, step - LANES)
            first = second = simd.splat(0.0)
            for tap in range(pixels.shape[1]):
                offset, weight = pixels[cell, tap] * step, weights[cell, tap]
                first += simd.load(source, offset + at) * weight
                second += simd.load(source, offset + other) * weight
            simd.store(target, start + cell * step + at, first)
            simd.store(target, start + cell * step + other, second)


@inner
def _frame(ink: np.ndarray, first: int, plain: bool, circular: bool, framed: np.ndarray) -> None:
    """Put up to sixteen images into the lanes of `framed`, with a border of one pixel."""
    count, height, width = ink.shape
    for row in range(height):
        for lane in range(min(LANES, count - first)):
            for col in range(width):
                framed[row + 1, col + 1, lane] = ink[first + lane, row, col]
    if plain:
        return
    step = (width + 2) * LANES
    left, right = (width, 1) if circular else (1, width)
    for at in range(step, (height + 1) * step, step):
        simd.store(framed, at, simd.load(framed, at + left * LANES))
        simd.store(framed, at + step - LANES, simd.load(framed, at + right * LANES))
    for at in range(0, step, LANES):
        simd.store(framed, at, simd.load(framed, at + step))
        simd.store(framed, at + (height + 1) * step, simd.load(framed, at + height * step))


@compiled
def _orient(
    ink: np.ndarray,
    directions: np.ndarray,
    root: bool,
    faint: float,
    plain: bool,
    circular: bool,
    windows: Any,
    framed: np.ndarray,
    line: np.ndarray,
    strips: np.ndarray,
    maps: np.ndarray,
) -> None:
    _, height, width = ink.shape
    step, n_directions = (width + 2) * LANES, len(directions)
    # A direction's share of a gradient falls to zero at the next direction. No angle is needed.
    cutoff = directions[1, 0]
    for group in range(len(maps)):
        _frame(ink, group * LANES, plain, circular, framed)
        for row in range(height):
            for col in range(width):
                at = (row + 1) * step + (col + 1) * LANES
                # The Sobel operator (Figure 5.3), from its two diagonals and two axes.
                falling = _difference(framed, at, step + LANES)
                rising = _difference(framed, at, LANES - step)
                across = falling + rising + 2.0 * _difference(framed, at, LANES)
                down = falling - rising + 2.0 * _difference(framed, at, step)
                length = simd.sqrt(across * across + down * down)
                if root:
                    damping = 1.0 / simd.sqrt(length + faint)
                    across, down, length = across * damping, down * damping, length * damping
                for k in range(n_directions):
                    share = across * directions[k, 0] + (down * directions[k, 1] - length * cutoff)
                    simd.store(line, (col * n_directions + k) * LANES, simd.maximum(share, 0.0))
            pool(line, windows[1], strips, row * (strips.size // height))
        pool(strips, windows[0], maps, group * (maps.size // len(maps)))


@inner
def _difference(framed: np.ndarray, at: int, reach: int) -> Any:
    return simd.load(framed, at + reach) - simd.load(framed, at - reach)

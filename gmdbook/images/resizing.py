"""Resizing images with a triangle filter: bilinear when enlarging, antialiased when shrinking."""

import functools
import math
from typing import Any

import numpy as np

from gmdbook.compute.budgets import BLOCK
from gmdbook.compute.jit import as_float32, compiled, inner
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.errors import GmdbookError, check_count
from gmdbook.inputs.arrays import Shape, as_array

#: A side of a square, (height, width), or (height, None) for a width that keeps the proportions.
Size = int | tuple[int | None, ...]

#: The most pixels in one image, as a file or after resizing.
MOST_PIXELS = 150_000_000


def check_size(size: Any) -> tuple[int, int | None]:
    """Return `size` as (height, width or None), or refuse it."""
    sides = (size, size) if np.ndim(size) == 0 else tuple(size)
    if len(sides) != 2:
        raise GmdbookError(f"size must be one number or (height, width); got {size!r}.")
    height = check_count("size", sides[0])
    width = None if sides[1] is None else check_count("size", sides[1])
    if height * (width or 1) > MOST_PIXELS:
        raise GmdbookError(f"size {size} is past the limit of {MOST_PIXELS:,} pixels per image.")
    return height, width


def resized_shape(shape: tuple[int, ...], size: Size) -> tuple[int, int]:
    """The (height, width) that `size` asks of images whose last two sides are those of `shape`."""
    height, width = check_size(size)
    if width is None:
        return resized_shape(shape, (height, max(1, round(height * shape[-1] / shape[-2]))))
    return height, width


def shrunk_shape(shape: Shape, longest_side: int) -> Shape:
    """`shape`, with its channels, scaled down in proportion to no side above `longest_side`."""
    factor = min(1.0, longest_side / max(shape[:2]))
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor)), *shape[2:]


def resize(images: Any, size: Size, channels: bool = False) -> np.ndarray:
    """Resize `images`, (..., height, width), to a new float32 array.

    With `channels`, or a dimension named "channel", they are (..., height, width, channels).
    `size` is the side of a square, (height, width), or (height, None) to keep the proportions.
    The outer edges of the old and the new pixel grid coincide, as in Pillow. Flat regions keep
    their value exactly, and the result does not depend on how values are coded.

    >>> resize(np.array([[0, 0, 8, 8]]), (1, 2)).round(2)
    array([[1.14, 6.86]], dtype=float32)
    """
    array, leading, old, values = split_axes(images, channels)
    new, step = resized_shape(old, size), math.prod(values)
    if old == new:
        return array.astype(np.float32, order="C")
    stack = array.reshape(-1, *old, step)
    result = np.empty((len(stack), new[0], new[1] * step), np.float32)
    filters = *_triangle_filter(old[0], new[0], 1), *_triangle_filter(old[1], new[1], step)

    def resize_block(part: slice) -> None:
        _resample(
            as_float32(stack[part]).reshape(-1, old[0], old[1] * step), *filters, step, result[part]
        )

    map_threads(resize_block, blocks(len(stack), BLOCK // (math.prod(old) * step)), "Resizing")
    return result.reshape(*leading, *new, *values)


def split_axes(images: Any, channels: bool) -> tuple[np.ndarray, Shape, Shape, Shape]:
    """`images` as an array, and its shape before the sides, of the sides, and after them."""
    array = as_array(images, "images")
    first = array.ndim - 2 - (bool(channels) or "channel" in getattr(images, "dims", ()))
    if first < 0 or 0 in array.shape[first:] or array.dtype.kind not in "biuf":
        layout = "(..., height, width, channels)" if channels else "(..., height, width)"
        raise GmdbookError(f"images must be numbers, {layout}; got {array.dtype} {array.shape}.")
    return array, array.shape[:first], array.shape[first : first + 2], array.shape[first + 2 :]


@functools.lru_cache(maxsize=512)
def _triangle_filter(old: int, new: int, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """For each value of a new line: the first old value that it reads, and its taps' weights."""
    radius = max(1.0, old / new)
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = min(old, int(np.ceil(2 * radius)))
    starts = np.clip(np.floor(centres - radius).astype(np.int64) + 1, 0, old - taps)
    offsets = starts[:, None] + np.arange(taps) - centres[:, None]
    weights = np.maximum(0, 1 - np.abs(offsets) / radius)
    weights = (weights / weights.sum(axis=1)[:, None]).astype(np.float32).repeat(channels, axis=0)
    return (starts[:, None] * channels + np.arange(channels)).ravel().astype(np.uint64), weights


@compiled
def _resample(
    images: np.ndarray,
    row_starts: np.ndarray,
    row_weights: np.ndarray,
    col_starts: np.ndarray,
    col_weights: np.ndarray,
    step: int,
    result: np.ndarray,
) -> None:
    # Each sum is of differences from its first pixel, so that rounding leaves flat regions flat.
    # Unsigned indices spare numba's test for negative ones.
    width = images.shape[2]
    line = np.empty(width, np.float32)
    for n in range(len(images)):
        for row in range(len(row_starts)):
            first = images[n, row_starts[row]]
            for col in range(width):
                line[col] = first[col]
            for tap in range(1, row_weights.shape[1]):
                other, weight = images[n, row_starts[row] + np.uint64(tap)], row_weights[row, tap]
                for col in range(width):
                    line[col] += weight * (other[col] - first[col])
            # A constant step lets the compiler read a grey pixel's taps as one run.
            if step == 1:
                _resample_line(line, col_starts, col_weights, 1, result[n, row])
            else:
                _resample_line(line, col_starts, col_weights, step, result[n, row])


@inner
def _resample_line(
    line: np.ndarray, starts: np.ndarray, weights: np.ndarray, step: int, out: np.ndarray
) -> None:
    for col in range(len(starts)):
        start, change = starts[col], np.float32(0)
        for tap in range(1, weights.shape[1]):
            change += weights[col, tap] * (line[start + np.uint64(tap * step)] - line[start])
        out[col] = line[start] + change

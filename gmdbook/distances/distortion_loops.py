"""The compiled loop that lays out images for the distortion model.

An image lies in a flat *plane* with a margin that repeats its edge. A displacement is then one
offset for all pixels, and a vector may run over the end of a row.
"""

from typing import Any, NamedTuple

import numpy as np

from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.simd import (
    LANES,
    lane_maximum,
    lane_minimum,
    load,
    maximum,
    minimum,
    padded,
    splat,
    sqrt,
    store,
)
from gmdbook.images.channels import n_channels


class Layout(NamedTuple):
    """Pixel (row, col) of plane p is at ``p * plane + first + row * stride + col``.

    Each channel has `depth` planes: its values, or its two gradients. An image takes `size` in all.
    """

    height: int
    width: int
    channels: int
    depth: int
    margin: int
    stride: int
    first: int
    span: int
    plane: int
    size: int

    @classmethod
    def of(cls, shape: tuple[int, ...], depth: int, reach: int) -> "Layout":
        """Room for displacements of up to `reach` pixels, which is at most 16."""
        margin, channels = max(reach, 1), n_channels(shape)
        stride = shape[1] + 2 * margin
        first, span = padded(margin * (stride + 1)), padded(shape[0] * stride, 2 * LANES)
        plane = 2 * first + span + padded(stride + 1) + LANES
        sizes = margin, stride, first, span, plane, channels * depth * plane
        return cls(shape[0], shape[1], channels, depth, *sizes)


@inner
def _frame(source: Any, layout: Layout, outside: float, target: np.ndarray, start: int) -> None:
    """Copy ``(array, offset, stride)`` to a plane, with `outside` around it, or its edge if NaN."""
    array, offset, stride = source
    repeat = np.isnan(outside)
    for row in range(-layout.margin, layout.height + layout.margin):
        given = offset + min(max(row, 0), layout.height - 1) * stride
        at = start + layout.first + row * layout.stride
        # Each store runs over its end, and the next one covers that.
        store(target, at - layout.margin, splat(array[given] if repeat else outside))
        for col in range(0, layout.width, LANES):
            known = repeat or 0 <= row < layout.height
            store(target, at + col, load(array, given + col) if known else splat(outside))
        last = array[given + layout.width - 1]
        store(target, at + layout.width, splat(last if repeat else outside))


@inner
def _stretch(pixels: np.ndarray, count: int, background: np.ndarray, outside: np.ndarray) -> None:
    """Spread the values over 0 to 1, in place. `outside` gets the `background` on that scale."""
    store(pixels, count, splat(pixels[0]))
    lows = highs = load(pixels, 0)
    for at in range(0, count, LANES):
        lows, highs = minimum(lows, load(pixels, at)), maximum(highs, load(pixels, at))
    low, high = lane_minimum(lows), lane_maximum(highs)
    # A flat image goes to the middle, so that inverting grey changes no distance.
    gain, base = (1 / (high - low), 0.0) if high - low > 1e-30 else (0.0, 0.5)
    for at in range(0, count, LANES):
        store(pixels, at, (load(pixels, at) - low) * gain + base)
    for channel in range(len(outside)):
        outside[channel] = min(max((background[channel] - low) * gain + base, 0.0), 1.0)


@inner
def _sobel(
    values: np.ndarray,
    start: int,
    layout: Layout,
    normalize: bool,
    faint: float,
    slopes: np.ndarray,
) -> None:
    """The two gradient planes of the plane at `start` (Figure 5.3), from their first pixel on."""
    stride, first = layout.stride, start + layout.first
    for at in range(first, first + layout.span, LANES):
        falling = load(values, at + stride + 1) - load(values, at - stride - 1)
        rising = load(values, at - stride + 1) - load(values, at + stride - 1)
        across = (falling + rising) * 0.125 + (load(values, at + 1) - load(values, at - 1)) * 0.25
        down = (falling - rising) * 0.125
        down += (load(values, at + stride) - load(values, at - stride)) * 0.25
        if normalize:
            damping = 1.0 / sqrt(sqrt(across * across + down * down) + faint)
            across, down = across * damping, down * damping
        store(slopes, at - first, across)
        store(slopes, layout.plane + at - first, down)


@compiled
def describe(
    rows: np.ndarray,
    layout: Layout,
    background: np.ndarray,
    normalize: bool,
    faint: float,
    out: np.ndarray,
) -> None:
    """Write the planes of each row to `out`, which is finite. `background` is (channels,)."""
    count, channels, plane = layout.height * layout.width, layout.channels, layout.plane
    pixels, outside = np.zeros(channels * count + LANES, np.float32), np.zeros(channels, np.float32)
    slopes, edge = np.zeros(2 * plane, np.float32), np.float32(np.nan)
    for n in range(len(rows)):
        # Grey has a loop of its own, which the compiler makes a plain copy.
        if channels == 1:
            for at in range(count):
                pixels[at] = rows[n, at]
        else:
            for channel in range(channels):
                for at in range(count):
                    pixels[channel * count + at] = rows[n, at * channels + channel]
        if normalize:
            _stretch(pixels, channels * count, background, outside)
        for channel in range(channels):
            start = n * out.shape[1] + channel * layout.depth * plane
            around = outside[channel] if normalize else background[channel]
            values = pixels, channel * count, layout.width
            _frame(values, layout, around if layout.depth == 2 else edge, out, start)
            if layout.depth == 2:
                _sobel(out, start, layout, normalize, faint, slopes)
                for at in range(0, 2 * plane, plane):
                    _frame((slopes, at, layout.stride), layout, edge, out, start + at)

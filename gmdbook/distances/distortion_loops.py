"""Compiled loops of the image distortion model.

An image lies in a flat *plane* with a margin that repeats its edge. A displacement is then one
offset for all pixels, and a vector may run over the end of a row: the margin's weight is zero.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.simd import (
    LANES,
    emit_shuffle,
    lane_maximum,
    lane_minimum,
    lane_sum,
    load,
    maximum,
    minimum,
    padded,
    splat,
    sqrt,
    store,
    vector,
    where_less,
)
from gmdbook.images.channels import n_channels

#: Below this slope, in ranges per pixel, the root is not taken: it would only raise noise.
FAINT = 0.01
_STEP = 2 * LANES
#: Pixels matched at a time: they stay in the first-level cache, and a pair may stop after them.
_BAND, _SHORT_BAND = 1536, 256


class Layout(NamedTuple):
    """Pixel (row, col) of plane p is at ``p * plane + first + row * stride + col``.

    Each channel has `depth` planes: its values, or its two gradients. An image takes `size` in all.
    """

    height: int
    width: int
    channels: int
    depth: int
    context: int
    margin: int
    stride: int
    first: int
    span: int
    plane: int
    size: int

    @classmethod
    def of(cls, shape: tuple[int, ...], depth: int, context: int, reach: int) -> "Layout":
        """Room for displacements of up to `reach` pixels, which is at most 16."""
        margin, channels = max(reach, 1), n_channels(shape)
        stride = shape[1] + max(2 * margin, context)
        first, span = padded(margin * (stride + 1)), padded(shape[0] * stride, _STEP)
        plane = 2 * first + span + padded(stride + 1) + LANES
        sizes = margin, stride, first, span, plane, channels * depth * plane
        return cls(shape[0], shape[1], channels, depth, context, *sizes)


class Moves(NamedTuple):
    """The displacements, as `offsets` with their `costs`, and what else a match needs.

    A fractional one points into the copies of the image that are moved by `phases` (copies, 2).
    `weights` (channels, span) multiply the pixels' costs.
    """

    offsets: np.ndarray
    costs: np.ndarray
    phases: np.ndarray
    weights: np.ndarray
    threshold: np.float32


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
def _sobel(values: np.ndarray, layout: Layout, normalize: bool, slopes: np.ndarray) -> None:
    """The two gradient planes of a plane of `values` (Figure 5.3), with unit gain."""
    stride = layout.stride
    for at in range(layout.first, layout.first + layout.span, LANES):
        falling = load(values, at + stride + 1) - load(values, at - stride - 1)
        rising = load(values, at - stride + 1) - load(values, at + stride - 1)
        across = (falling + rising) * 0.125 + (load(values, at + 1) - load(values, at - 1)) * 0.25
        down = (falling - rising) * 0.125
        down += (load(values, at + stride) - load(values, at - stride)) * 0.25
        if normalize:
            damping = 1.0 / sqrt(sqrt(across * across + down * down) + FAINT)
            across, down = across * damping, down * damping
        store(slopes, at, across)
        store(slopes, layout.plane + at, down)


@compiled
def describe(
    rows: np.ndarray, layout: Layout, background: np.ndarray, normalize: bool, out: np.ndarray
) -> None:
    """Write the planes of each row to `out`, which is finite. `background` is (channels,)."""
    count, channels, plane = layout.height * layout.width, layout.channels, layout.plane
    pixels, outside = np.zeros(channels * count + LANES, np.float32), background.copy()
    framed, slopes = np.zeros(plane, np.float32), np.zeros(2 * plane, np.float32)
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
            values = pixels, channel * count, layout.width
            start = n * out.shape[1] + channel * layout.depth * plane
            if layout.depth == 1:
                _frame(values, layout, np.nan, out, start)
                continue
            _frame(values, layout, outside[channel], framed, 0)
            _sobel(framed, layout, normalize, slopes)
            for at in range(0, 2 * plane, plane):
                _frame((slopes, at + layout.first, layout.stride), layout, np.nan, out, start + at)


def _neighbours_at(reach: int) -> Any:
    """Make an intrinsic that adds, for each lane of `here`, the two lanes `reach` away from it."""

    @intrinsic
    def neighbours(_: Any, before: Any, here: Any, after: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            left = emit_shuffle(
                builder, args[0], args[1], [LANES - reach + k for k in range(LANES)]
            )
            right = emit_shuffle(builder, args[1], args[2], [reach + k for k in range(LANES)])
            return builder.fadd(left, right)

        return vector(vector, vector, vector), emit

    return neighbours


_first_neighbours, _second_neighbours = _neighbours_at(1), _neighbours_at(2)


@inner
def _interpolate(
    source: np.ndarray, start: int, layout: Layout, phases: np.ndarray, copies: np.ndarray
) -> None:
    """Move an image by each fraction of a pixel, bilinearly (Figure 5.6)."""
    size, stride = layout.size, layout.stride
    for copy in range(len(phases)):
        down, right = phases[copy, 0], phases[copy, 1]
        for at in range(0, size - stride - LANES, LANES):
            upper, lower = load(source, start + at), load(source, start + at + stride)
            upper += (load(source, start + at + 1) - upper) * right
            lower += (load(source, start + at + stride + 1) - lower) * right
            store(copies, copy * size + at, upper + (lower - upper) * down)


@inner
def _match_pixels(images: Any, moves: Moves, start: int, stop: int, best: np.ndarray) -> None:
    """The least cost of each single grey value from `start` to `stop` (5.17)."""
    seeker, x, sought, mu = images
    offsets, costs = moves.offsets, moves.costs
    cheapest = costs[0]
    for at in range(start, stop, _STEP):
        one, two = load(seeker, x + at), load(seeker, x + at + LANES)
        least_one = least_two = splat(moves.threshold + cheapest)  # (5.19)
        for move in range(len(offsets)):
            place, cost = mu + at + offsets[move], splat(costs[move])
            gap_one, gap_two = one - load(sought, place), two - load(sought, place + LANES)
            least_one = minimum(least_one, gap_one * gap_one + cost)
            least_two = minimum(least_two, gap_two * gap_two + cost)
        store(best, at, least_one * load(moves.weights, at))
        store(best, at + LANES, least_two * load(moves.weights, at + LANES))


@inner
def _match_colours(
    images: Any, layout: Layout, moves: Moves, start: int, stop: int, best: np.ndarray
) -> None:
    """`_match_pixels` for three channels, whose costs are summed in registers."""
    seeker, x, sought, mu = images
    for at in range(start, stop, LANES):
        least = splat(np.inf)
        for move in range(len(moves.offsets)):
            place, cost, total = mu + at + moves.offsets[move], splat(moves.costs[move]), splat(0.0)
            for channel in range(3):
                skip = channel * layout.plane
                gap = load(seeker, x + at + skip) - load(sought, place + skip)
                capped = minimum(gap * gap + cost, cost + moves.threshold)  # (5.19)
                total += capped * load(moves.weights, channel * layout.span + at)
            least = minimum(least, total)
        store(best, at, least)


@inner
def _squared_gap(seeker: np.ndarray, x: int, sought: np.ndarray, mu: int, layout: Layout) -> Any:
    """The squared differences of one channel's values, or of its two gradients."""
    gap = load(seeker, x) - load(sought, mu)
    total = gap * gap
    if layout.depth == 2:
        gap = load(seeker, x + layout.plane) - load(sought, mu + layout.plane)
        total += gap * gap
    return total


@inner
def _match_patches(
    images: Any, layout: Layout, moves: Moves, start: int, stop: int, work: np.ndarray
) -> None:
    """The least cost of each patch from `start` to `stop`, at the start of `work`."""
    seeker, x, sought, mu = images
    context, stride, weights = layout.context, layout.stride, moves.weights
    halo = (context * (stride + 1) + LANES - 1) // LANES * LANES
    low, high = max(start - halo, 0), min(stop + halo, layout.span)
    # The pixels' costs and their column sums, each with zeros around it.
    single = layout.span + halo + _STEP
    columns = single + layout.span + halo + _STEP
    for at in range(start, stop, LANES):
        store(work, at, splat(np.inf))
    for move in range(len(moves.offsets)):
        place, cost = mu + moves.offsets[move], splat(moves.costs[move])
        cap = cost + moves.threshold  # (5.19)
        for at in range(low, high, LANES):
            total = _squared_gap(seeker, x + at, sought, place + at, layout) + cost
            store(work, single + at, minimum(total, cap) * load(weights, at))
        for channel in range(1, layout.channels):
            skip = channel * layout.depth * layout.plane
            for at in range(low, high, LANES):
                total = (
                    _squared_gap(seeker, x + skip + at, sought, place + skip + at, layout) + cost
                )
                total = minimum(total, cap) * load(weights, channel * layout.span + at)
                store(work, single + at, total + load(work, single + at))
        # Constants let the compiler unroll the usual contexts.
        if context == 1:
            _keep_small_patches(work, single, start, stop, stride, 1)
        elif context == 2:
            _keep_small_patches(work, single, start, stop, stride, 2)
        else:
            for at in range(start - LANES, stop + LANES, LANES):
                store(work, columns + at, _column(work, single + at, stride, context))
            for at in range(start, stop, LANES):
                store(work, at, minimum(load(work, at), _column(work, columns + at, 1, context)))


@inner
def _keep_small_patches(
    work: np.ndarray, single: int, start: int, stop: int, stride: int, context: int
) -> None:
    """Sum the costs at `single` over 3×3 or 5×5 patches, in registers, and keep the least."""
    before = _column(work, single + start - LANES, stride, context)
    here = _column(work, single + start, stride, context)
    for at in range(start, stop, LANES):
        after = _column(work, single + at + LANES, stride, context)
        total = here + _first_neighbours(before, here, after)
        if context == 2:
            total += _second_neighbours(before, here, after)
        store(work, at, minimum(load(work, at), total))
        before, here = here, after


@inner
def _column(values: np.ndarray, at: int, step: int, reach: int) -> Any:
    total = load(values, at)
    for k in range(1, reach + 1):
        total += load(values, at - k * step) + load(values, at + k * step)
    return total


def work_size(layout: Layout) -> int:
    """The length of the `work` that `match` needs."""
    return 3 * (layout.span + padded(layout.context * (layout.stride + 1)) + _STEP)


@compiled
def match(
    seekers: np.ndarray,
    sought: np.ndarray,
    i: np.ndarray,
    j: np.ndarray,
    limits: np.ndarray,
    layout: Layout,
    moves: Moves,
    copies: np.ndarray,
    work: np.ndarray,
) -> np.ndarray:
    """Let each pixel of ``seekers[i]`` find its best place in ``sought[j]``; sum the costs (5.17).

    A pair stops once it passes its entry in `limits`. The moves come cheapest first. `work` is
    zero at first, and begins with the last pair's cost for each pixel afterwards.
    """
    out = np.empty(len(i), np.float32)
    fractional = len(moves.phases) > 0
    source = copies if fractional else sought
    single = layout.depth == 1 and layout.context == 0
    for pair in range(len(i)):
        mu, limit = j[pair] * sought.shape[1], limits[pair]
        if fractional:
            if pair == 0 or j[pair] != j[pair - 1]:
                _interpolate(sought, mu, layout, moves.phases, copies)
            mu = 0
        images = seekers, i[pair] * seekers.shape[1] + layout.first, source, mu + layout.first
        # A band is several rows high, since the context of its first and last is measured twice.
        rows = (6 * layout.context * layout.stride + _STEP - 1) // _STEP * _STEP
        band = max(_SHORT_BAND if limit < np.inf else _BAND, rows)
        total = splat(0.0)
        for start in range(0, layout.span, band):
            stop = min(start + band, layout.span)
            if single and layout.channels == 1:
                _match_pixels(images, moves, start, stop, work)
            elif single and layout.channels == 3:
                _match_colours(images, layout, moves, start, stop, work)
            else:
                _match_patches(images, layout, moves, start, stop, work)
            for at in range(start, stop, LANES):
                total += where_less(0.0, load(moves.weights, at), load(work, at), 0.0)
            out[pair] = lane_sum(total)
            if out[pair] > limit:
                break
    return out

"""The compiled loops that match images under the distortion model (5.17).

Images are the planes of `distortion_loops`. The moves are the innermost loop, so that a vector of
pixels, its weights and its least cost stay in registers: loads limit the speed, not arithmetic.
Single pixels and patches each have a loop of their own, and only the one in use is compiled.
"""

from typing import Any, NamedTuple

import numpy as np

from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.simd import LANES, lane_sum, load, minimum, padded, splat, store, where_less
from gmdbook.compute.unrolling import keep_loops_rolled
from gmdbook.distances.distortion_loops import Layout
from gmdbook.distances.distortion_patches import (
    ADDED,
    GRADIENTS,
    PRICED,
    least_patch,
    write_costs,
)

#: Single pixels that are matched between two looks at a pair's limit.
_BAND = 256
#: Columns of patches that are matched at a time, so that the sums of wide images stay in cache.
_COLUMNS = 128


class Moves(NamedTuple):
    """The displacements, as `offsets` with their `costs`, and what else a match needs.

    A fractional one points into the copies of the image that are moved by `phases` (copies, 2).
    `weights` (channels, places) multiply the pixels' costs, and are zero outside the image. For
    single pixels they lie like a plane, and one serves all channels if those are equal. For patches
    they lie in rows of whole vectors, with `context` more rows at the end.
    """

    offsets: np.ndarray
    costs: np.ndarray
    phases: np.ndarray
    weights: np.ndarray
    threshold: np.float32
    context: int


@inner
def _find_planes(
    sought: np.ndarray, j: np.ndarray, pair: int, layout: Layout, moves: Moves, copies: np.ndarray
) -> int:
    """Where the first pixel of ``sought[j[pair]]`` is; in `copies` if some moves are fractional."""
    size, stride, start = layout.size, layout.stride, j[pair] * sought.shape[1]
    if len(copies) == 0:
        return start + layout.first
    if pair == 0 or j[pair] != j[pair - 1]:
        # Move the image by each fraction of a pixel, bilinearly (Figure 5.6).
        for copy in range(len(copies)):
            down, right = moves.phases[copy, 0], moves.phases[copy, 1]
            for at in range(0, size - stride - LANES, LANES):
                upper, lower = load(sought, start + at), load(sought, start + at + stride)
                upper = upper + (load(sought, start + at + 1) - upper) * right
                lower = lower + (load(sought, start + at + stride + 1) - lower) * right
                store(copies, copy * size + at, upper + (lower - upper) * down)
    return layout.first


@inner
def _match_grey(images: Any, moves: Moves, start: int, stop: int, best: np.ndarray) -> Any:
    """Write the least cost of each grey value from `start` to `stop`, and sum them by lanes."""
    seekers, x, sought, mu = images
    offsets, costs, total = moves.offsets, moves.costs, splat(0.0)
    cheapest = costs[0]
    for at in range(start, stop, 2 * LANES):
        one, two = load(seekers, x + at), load(seekers, x + at + LANES)
        least_one = least_two = splat(moves.threshold + cheapest)  # (5.19)
        for move in range(len(offsets)):
            place, cost = mu + at + offsets[move], splat(costs[move])
            gap_one, gap_two = one - load(sought, place), two - load(sought, place + LANES)
            least_one = minimum(least_one, gap_one * gap_one + cost)
            least_two = minimum(least_two, gap_two * gap_two + cost)
        least_one = least_one * load(moves.weights, at)
        least_two = least_two * load(moves.weights, at + LANES)
        store(best, at, least_one)
        store(best, at + LANES, least_two)
        total = total + (least_one + least_two)
    return total


@inner
def _match_colours(
    images: Any, layout: Layout, moves: Moves, start: int, stop: int, best: np.ndarray
) -> Any:
    """`_match_grey` for three channels, whose costs are summed in registers."""
    seekers, x, sought, mu = images
    plane, span, threshold, total = layout.plane, layout.span, moves.threshold, splat(0.0)
    for at in range(start, stop, LANES):
        red, green = load(seekers, x + at), load(seekers, x + at + plane)
        blue, least = load(seekers, x + at + 2 * plane), splat(np.inf)
        # The usual case has a loop of its own, with one multiplication for each channel.
        if len(moves.weights) == 1 and threshold == np.inf:
            for move in range(len(moves.offsets)):
                place, cost = mu + at + moves.offsets[move], moves.costs[move] * np.float32(3)
                one, two = red - load(sought, place), green - load(sought, place + plane)
                three = blue - load(sought, place + 2 * plane)
                least = minimum(least, three * three + (two * two + (one * one + cost)))
            least = least * load(moves.weights, at)
        else:
            step = span if len(moves.weights) > 1 else 0
            first, second = load(moves.weights, at), load(moves.weights, at + step)
            third = load(moves.weights, at + 2 * step)
            together = first + second + third
            for move in range(len(moves.offsets)):
                place, summed = mu + at + moves.offsets[move], together * moves.costs[move]
                one, two = red - load(sought, place), green - load(sought, place + plane)
                three = blue - load(sought, place + 2 * plane)
                summed = minimum(one * one, threshold) * first + summed  # (5.19)
                summed = minimum(two * two, threshold) * second + summed
                least = minimum(least, minimum(three * three, threshold) * third + summed)
        store(best, at, least)
        total = total + least
    return total


@compiled
def match_pixels(
    seekers: np.ndarray,
    sought: np.ndarray,
    i: np.ndarray,
    j: np.ndarray,
    limits: np.ndarray,
    layout: Layout,
    moves: Moves,
    copies: np.ndarray,
    best: np.ndarray,
    work: np.ndarray,
) -> np.ndarray:
    """Let each pixel of ``seekers[i]`` find its best place in ``sought[j]``; sum the costs (5.17).

    A pixel is one value or three. A pair stops once it passes its entry in
    `limits`. The moves come cheapest first. `best` gets the last pair's cost for each pixel, laid
    out like the weights. `work` is for `match_patches`, which is called alike.
    """
    out, source = np.empty(len(i), np.float32), copies if len(copies) else sought
    for pair in range(len(i)):
        mu = _find_planes(sought, j, pair, layout, moves, copies)
        images, total = (seekers, i[pair] * seekers.shape[1] + layout.first, source, mu), splat(0.0)
        for start in range(0, layout.span, _BAND):
            stop = min(start + _BAND, layout.span)
            if layout.channels == 1:
                total = total + _match_grey(images, moves, start, stop, best)
            else:
                total = total + _match_colours(images, layout, moves, start, stop, best)
            if limits[pair] < np.inf and lane_sum(total) > limits[pair]:
                break
        out[pair] = lane_sum(total)
    return out


def work_size(layout: Layout, moves: Moves) -> int:
    """The length of the `work` that `match_patches` needs."""
    columns = min(padded(layout.width), _COLUMNS)
    return len(moves.offsets) * ((2 * moves.context + 1) * columns + 2 * LANES)


@inner
def _match_rows(
    images: Any, layout: Layout, moves: Moves, limit: float, best: np.ndarray, work: np.ndarray
) -> float:
    """Write the least cost of each patch, and sum them until the sum passes `limit`.

    For each move, `work` holds the costs of the latest row, with a vector on either side, and then
    the sums across the patch's width of the 2 × context rows before it. So no pixel is measured
    twice, and a pair can stop after any row.
    """
    seekers, x, sought, mu = images
    context, count, pitch = moves.context, len(moves.offsets), -(-layout.width // LANES) * LANES
    depth, plane, weights, columns = layout.depth, layout.plane, moves.weights, min(pitch, _COLUMNS)
    prices = moves.offsets, moves.costs, moves.threshold
    priced = moves.costs[count - 1] > 0 or moves.threshold < np.inf
    case = GRADIENTS * (depth == 2) + PRICED * priced
    step, total = (2 * context + 1) * columns + 2 * LANES, splat(0.0)
    for left in range(0, pitch, columns):
        for at in range(0, count * step, LANES):
            store(work, at, splat(0.0))
        oldest = 0
        for row in range(layout.height + context):
            if limit < np.inf and lane_sum(total) > limit:
                return lane_sum(total)
            # Below the image the weights are zero, so any row will do.
            start = min(row, layout.height - 1) * layout.stride
            for col in range(max(left - LANES, 0), min(left + columns + LANES, pitch), LANES):
                costs = work, LANES + col - left, step
                for channel in range(layout.channels):
                    at = channel * depth * plane + start + col
                    own, other = (seekers, x + at, plane), (sought, mu + at, plane)
                    weight = load(weights, channel * weights.shape[1] + row * pitch + col)
                    write_costs(own, other, costs, prices, weight, case + ADDED * (channel > 0))
            for at in range(0, min(columns, pitch - left), LANES):
                earlier = work, columns + 2 * LANES + 2 * context * at, step
                least = least_patch((work, LANES + at, step), earlier, oldest, count, context)
                if row >= context:
                    centre = (row - context) * pitch + left + at
                    store(best, centre, least)
                    total = total + where_less(0.0, load(weights, centre), least, 0.0)
            oldest = oldest + 1 if oldest + 1 < 2 * context else 0
    return lane_sum(total)


@compiled
def match_patches(
    seekers: np.ndarray,
    sought: np.ndarray,
    i: np.ndarray,
    j: np.ndarray,
    limits: np.ndarray,
    layout: Layout,
    moves: Moves,
    copies: np.ndarray,
    best: np.ndarray,
    work: np.ndarray,
) -> np.ndarray:
    """`match_pixels` for any context and any number of planes."""
    keep_loops_rolled()
    out, source = np.empty(len(i), np.float32), copies if len(copies) else sought
    for pair in range(len(i)):
        mu = _find_planes(sought, j, pair, layout, moves, copies)
        images = seekers, i[pair] * seekers.shape[1] + layout.first, source, mu
        out[pair] = _match_rows(images, layout, moves, limits[pair], best, work)
    return out

"""The inner loops of EM. A *tile* holds log c N(x | μ, Σ), samples by components.

Points, means and precisions are float32 rows of whole vectors.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.products import multiply
from gmdbook.compute.simd import (
    LANES,
    exp,
    lane_maximum,
    lane_sum,
    less_bits,
    load,
    maximum,
    splat,
    store,
    where_less,
)

#: A term this far below the largest logarithm is lost in float32.
NEGLIGIBLE = 17.0
#: Scores that rounding may have moved by more are computed again.
TOLERATED = 4e-3
_STRIP = 48
_DEPTH = 128
#: Squares of farther points, over the least variance, overflow float32.
_FARTHEST = np.float32(1e12)


@compiled
def scale_rows(rows: np.ndarray, centre: np.ndarray, gain: float, out: np.ndarray) -> None:
    """Write ``gain * (rows - centre)`` to the first columns of `out`, and zeros to the others."""
    for n in range(len(rows)):
        row, point = rows[n], out[n]
        for d in range(len(centre)):
            point[d] = min(max((row[d] - centre[d]) * gain, -_FARTHEST), _FARTHEST)
        point[len(centre) :] = 0


@compiled
def diagonal_tile(
    points: np.ndarray,
    panels: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    terms: np.ndarray,
    doubtful: bool,
    tile: np.ndarray,
) -> None:
    """Fill `tile` from the products of `panels` with x, or with x and x² if variances differ."""
    length, dimensions = means.shape[1], panels.shape[1] // 2
    step = 2 * length
    factors = np.empty((_STRIP, step), np.float32)
    for first in range(0, len(points), _STRIP):
        strip, scores = points[first : first + _STRIP], tile[first : first + _STRIP]
        if len(precisions) == 1:
            multiply(strip, panels, scores)
        else:
            for n in range(len(strip)):
                for at in range(0, length, LANES):
                    store(factors, n * step + at, load(strip, n * length + at))
                for at in range(0, length, LANES):
                    x = load(strip, n * length + at)
                    store(factors, n * step + dimensions + at, x * x)
            multiply(factors[: len(strip)], panels, scores)
        _finish(strip, means, precisions, terms, doubtful, scores)


@inner
def _finish(
    points: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    terms: np.ndarray,
    doubtful: bool,
    tile: np.ndarray,
) -> None:
    """Turn products into scores, and measure directly the leading ones that cancellation spoils.

    `terms` (3, columns) are the score at the origin, that at the mean, and the rounding error.
    """
    width, length, step = tile.shape[1], means.shape[1], points.shape[1]
    shared = len(precisions) == 1
    for n in range(len(tile)):
        own = splat(0.0)
        if shared:
            for at in range(0, length, LANES):
                x = load(points, n * step + at)
                own += x * x * load(precisions, at)
        own, surest = splat(lane_sum(own)) * -0.5, splat(-np.inf)
        for at in range(0, width, LANES):
            score = load(tile, n * width + at) + load(terms, at) + own
            store(tile, n * width + at, score)
            surest = maximum(surest, score - load(terms, 2 * width + at))
        if not doubtful:
            continue
        least = lane_maximum(surest) - NEGLIGIBLE
        for at in range(0, width, LANES):
            error = load(terms, 2 * width + at)
            bits = less_bits(least, load(tile, n * width + at) + error)
            bits &= less_bits(TOLERATED, error)
            while bits:
                column, total = at + trailing_zeros(bits), splat(0.0)
                bits &= bits - 1
                owner = 0 if shared else column
                for d in range(0, length, LANES):
                    offset = load(points, n * step + d) - load(means, column * length + d)
                    total += offset * offset * load(precisions, owner * length + d)
                tile[n, column] = terms[1, column] - 0.5 * lane_sum(total)  # (4.5)


@compiled
def full_tile(
    points: np.ndarray,
    means: np.ndarray,
    whiteners: np.ndarray,
    peaks: np.ndarray,
    columns: np.ndarray,
    tile: np.ndarray,
) -> None:
    """Fill the `columns` of `tile` for components that each have a packed whitening matrix."""
    length, width = points.shape[1], whiteners.shape[1] * LANES
    offsets, white = np.empty((_STRIP, length), np.float32), np.empty((_STRIP, width), np.float32)
    for i, column in enumerate(columns):
        for first in range(0, len(points), _STRIP):
            count = min(_STRIP, len(points) - first)
            for n in range(count):
                for at in range(0, length, LANES):
                    offset = load(points, (first + n) * length + at) - load(means, i * length + at)
                    store(offsets, n * length + at, offset)
            multiply(offsets[:count], whiteners[i], white)
            for n in range(count):
                total = splat(0.0)
                for at in range(n * width, n * width + length, LANES):
                    total += load(white, at) * load(white, at)
                tile[first + n, column] = peaks[i] - 0.5 * lane_sum(total)  # (4.5)


@inner
def _largest(tile: np.ndarray, start: int, stop: int) -> float:
    peaks = load(tile, start)
    for at in range(start + LANES, stop, LANES):
        peaks = maximum(peaks, load(tile, at))
    return lane_maximum(peaks)


@compiled
def reduce_tile(
    tile: np.ndarray, edges: np.ndarray, summed: bool, scores: np.ndarray, best: np.ndarray
) -> None:
    """For each run of columns between `edges`: its log sum or its maximum, and its best place."""
    width = tile.shape[1]
    for n in range(len(tile)):
        for run in range(len(edges) - 1):
            start, stop = n * width + edges[run], n * width + edges[run + 1]
            peak, at = _largest(tile, start, stop), start
            while at + LANES < stop and less_bits(load(tile, at), peak) == 0xFFFF:
                at += LANES
            best[n, run] = at - start + trailing_zeros(~less_bits(load(tile, at), peak)) % LANES
            scores[n, run] = peak
            if summed:
                total = splat(0.0)
                for at in range(start, stop, LANES):
                    if less_bits(peak - NEGLIGIBLE, load(tile, at)):
                        total += exp(load(tile, at) - peak)
                scores[n, run] += np.log(max(lane_sum(total), np.float32(1)))


@compiled
def normalise_tile(tile: np.ndarray, scores: np.ndarray) -> int:
    """Turn `tile` into p(i|x) of (4.8), with each log sum in `scores`. Count those above zero."""
    width, counts = tile.shape[1], splat(0.0)
    for n in range(len(tile)):
        start, stop = n * width, (n + 1) * width
        peak, total = _largest(tile, start, stop), splat(0.0)
        for at in range(start, stop, LANES):
            relative, odds = load(tile, at) - peak, splat(0.0)
            if less_bits(-NEGLIGIBLE, relative):
                odds = where_less(-NEGLIGIBLE, relative, exp(relative), 0.0)
                counts += where_less(0.0, odds, 1.0, 0.0)
                total += odds
            store(tile, at, odds)
        scale = np.float32(1) / lane_sum(total)
        for at in range(start, stop, LANES):
            store(tile, at, load(tile, at) * scale)
        scores[n] = np.float64(peak) - np.log(scale)
    return int(lane_sum(counts))


@compiled
def list_tile(tile: np.ndarray, starts: np.ndarray, chosen: np.ndarray, shares: np.ndarray) -> None:
    """List the positive entries of row n as ``shares[starts[n]:starts[n + 1]]``, at `chosen`."""
    width, count = tile.shape[1], 0
    for n in range(len(tile)):
        starts[n] = count
        for first in range(0, width, 4 * LANES):
            bits = 0
            for at in range(0, min(4 * LANES, width - first), LANES):
                bits |= less_bits(0.0, load(tile, n * width + first + at)) << at
            while bits:
                column = first + trailing_zeros(bits)
                chosen[count], shares[count] = column, tile[n, column]
                bits, count = bits & (bits - 1), count + 1
    starts[len(tile)] = count


@compiled
def raw_moments(
    points: np.ndarray, weights: np.ndarray, tile: np.ndarray, dimensions: int
) -> np.ndarray:
    """The sums of 1, x and x² under each column of `tile`: (1 + 2 dimensions, columns)."""
    width, height = tile.shape[1], 1 + 2 * dimensions
    sums, part = np.zeros((height, width), np.float32), np.empty((height, width), np.float32)
    for first in range(0, len(points), _DEPTH):
        depth = min(_DEPTH, len(points) - first)
        powers = np.empty((height, depth), np.float32)
        panels = np.empty((width // LANES, depth, LANES), np.float32)
        for n in range(depth):
            for at in range(0, width, LANES):
                shares = load(tile, (first + n) * width + at) * weights[first + n]
                store(panels, at * depth + n * LANES, shares)
        powers[0] = 1
        for d in range(dimensions):
            for n in range(depth):
                x = points[first + n, d]
                powers[1 + d, n], powers[1 + dimensions + d, n] = x, x * x
        multiply(powers, panels, part)
        for at in range(0, sums.size, LANES):
            store(sums, at, load(sums, at) + load(part, at))
    return sums


@compiled
def add_moments(
    points: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    chosen: np.ndarray,
    shares: np.ndarray,
    means: np.ndarray,
    counts: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """Add the listed samples' moments about the `means`, which cannot cancel as raw ones do.

    `second` has a row for each component, one row for them all, or none.
    """
    length = means.shape[1]
    for n in range(len(points)):
        for place in range(starts[n], starts[n + 1]):
            i, share = np.intp(chosen[place]), shares[place] * weights[n]
            if abs(share) < 1e-28:
                continue
            counts[i] += share
            own, pooled = i * length, i * length if len(second) > 1 else 0
            for at in range(0, length, LANES):
                offset = load(points, n * length + at) - load(means, own + at)
                weighted = offset * share
                store(first, own + at, load(first, own + at) + weighted)
                if len(second):
                    store(second, pooled + at, load(second, pooled + at) + weighted * offset)


@compiled
def add_stretched(
    points: np.ndarray,
    weights: np.ndarray,
    chosen: np.ndarray,
    means: np.ndarray,
    directions: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` each component's scatter matrix times its direction, without the matrix."""
    length = means.shape[1]
    for n, i in enumerate(chosen):
        x, own, total = n * length, i * length, splat(0.0)
        for at in range(0, length, LANES):
            total += (load(points, x + at) - load(means, own + at)) * load(directions, own + at)
        reach = lane_sum(total) * weights[n]
        for at in range(0, length, LANES):
            offset = load(points, x + at) - load(means, own + at)
            store(out, own + at, load(out, own + at) + offset * reach)

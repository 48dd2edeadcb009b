"""The inner loops that score samples. A *tile* holds log c N(x | μ, Σ), samples by components.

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
from gmdbook.compute.unrolling import keep_loops_rolled

#: A term this far below the largest logarithm is lost in float32.
NEGLIGIBLE = 17.0
#: Scores that rounding may have moved by more are computed again.
TOLERATED = 4e-3
#: Samples that go through a product at a time: whole `products.ROWS` that stay in cache.
_STRIP = 48
#: Screening pays while it leaves less than this share of the pairs, which cost about 2.5 times as
#: much one by one as in a product.
_MOST_LEFT = 0.25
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
    keep_loops_rolled()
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
                column = at + trailing_zeros(bits)
                bits &= bits - 1
                tile[n, column] = _score(points, n, means, precisions, terms, column)


@inner
def _score(
    points: np.ndarray, n: int, means: np.ndarray, precisions: np.ndarray, terms: np.ndarray, i: int
) -> float:
    """The score of point `n` under component `i`, measured directly (4.5)."""
    length, total = means.shape[1], splat(0.0)
    x, own = n * points.shape[1], i * length if len(precisions) > 1 else 0
    for at in range(0, length, LANES):
        offset = load(points, x + at) - load(means, i * length + at)
        total += offset * offset * load(precisions, own + at)
    return terms[1, i] - 0.5 * lane_sum(total)


@compiled
def screened_tile(
    points: np.ndarray,
    features: np.ndarray,
    panels: np.ndarray,
    starts: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    terms: np.ndarray,
    tile: np.ndarray,
) -> int:
    """Fill `tile` with the scores that matter in each row, and -inf. Return the rows filled.

    Each feature can only lower a score, so a product over a few `features` bounds it from above.
    `panels` and `starts` give that bound, rounding included. Only components whose bound comes
    near the best score are measured. If those are too many, the remaining rows are left alone.
    """
    keep_loops_rolled()
    width, count = tile.shape[1], len(features)
    factors = np.empty((_STRIP, 2 * count), np.float32)
    # A head start, so that one odd sample does not end it.
    allowed = 2.0 * width
    for first in range(0, len(points), _STRIP):
        rows = min(_STRIP, len(points) - first)
        for n in range(rows):
            for at in range(count):
                x = points[first + n, np.uintp(features[at])]
                factors[n, at], factors[n, count + at] = x, x * x
        multiply(factors[:rows], panels, tile[first : first + rows])
        for n in range(first, first + rows):
            allowed += _MOST_LEFT * width
            allowed -= _measure_leaders(points, n, starts, means, precisions, terms, tile)
            if allowed < 0:
                return n + 1
    return len(points)


@inner
def _measure_leaders(
    points: np.ndarray,
    n: int,
    starts: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    terms: np.ndarray,
    tile: np.ndarray,
) -> int:
    """Turn the products in row `n` into scores, or -inf if negligible. Count those measured."""
    width, row, measured = tile.shape[1], n * tile.shape[1], 1
    for at in range(0, width, LANES):
        store(tile, row + at, load(tile, row + at) + load(starts, at))
    top = _place_of(tile, row, row + width, _largest(tile, row, row + width))
    best = top_score = _score(points, n, means, precisions, terms, top)
    tile[n, top] = -np.inf
    for at in range(0, width, LANES):
        bits = less_bits(best - NEGLIGIBLE, load(tile, row + at))
        store(tile, row + at, splat(-np.inf))
        while bits:
            column = at + trailing_zeros(bits)
            tile[n, column] = score = _score(points, n, means, precisions, terms, column)
            bits, best, measured = bits & (bits - 1), max(best, score), measured + 1
    tile[n, top] = top_score
    return measured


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


@inner
def _place_of(tile: np.ndarray, start: int, stop: int, peak: float) -> int:
    """How far from `start` the largest entry, `peak`, first occurs."""
    at = start
    while at + LANES < stop and less_bits(load(tile, at), peak) == 0xFFFF:
        at += LANES
    return at - start + trailing_zeros(~less_bits(load(tile, at), peak)) % LANES


@compiled
def reduce_tile(
    tile: np.ndarray, edges: np.ndarray, summed: bool, scores: np.ndarray, best: np.ndarray
) -> None:
    """For each run of columns between `edges`: its log sum or its maximum, and its best place."""
    width = tile.shape[1]
    for n in range(len(tile)):
        for run in range(len(edges) - 1):
            start, stop = n * width + edges[run], n * width + edges[run + 1]
            peak = _largest(tile, start, stop)
            scores[n, run], best[n, run] = peak, _place_of(tile, start, stop, peak)
            if summed:
                total = splat(0.0)
                for at in range(start, stop, LANES):
                    if less_bits(peak - NEGLIGIBLE, load(tile, at)):
                        total += exp(load(tile, at) - peak)
                scores[n, run] += np.log(max(lane_sum(total), np.float32(1)))


@compiled
def normalise_tile(tile: np.ndarray, scores: np.ndarray) -> None:
    """Turn `tile` into p(i|x) of (4.8), with each log sum in `scores`."""
    keep_loops_rolled()
    width = tile.shape[1]
    for n in range(len(tile)):
        start, stop = n * width, (n + 1) * width
        peak, total = _largest(tile, start, stop), splat(0.0)
        for at in range(start, stop, LANES):
            relative, odds = load(tile, at) - peak, splat(0.0)
            if less_bits(-NEGLIGIBLE, relative):
                odds = where_less(-NEGLIGIBLE, relative, exp(relative), 0.0)
                total += odds
            store(tile, at, odds)
        scale = np.float32(1) / lane_sum(total)
        for at in range(start, stop, LANES):
            store(tile, at, load(tile, at) * scale)
        scores[n] = np.float64(peak) - np.log(scale)


@compiled
def list_shares(
    tile: np.ndarray, scores: np.ndarray, starts: np.ndarray, chosen: np.ndarray, shares: np.ndarray
) -> bool:
    """`normalise_tile` for the few entries that are not negligible, which it lists instead.

    Row n gets ``shares[starts[n]:starts[n + 1]]``, at `chosen`. Returns False, and leaves `tile`
    as it was, once those two have no room for another whole row.
    """
    keep_loops_rolled()
    width, count, owners = tile.shape[1], 0, np.empty(len(shares), np.uint32)
    for n in range(len(tile)):
        row, starts[n] = n * width, count
        scores[n] = peak = _largest(tile, row, row + width)
        for first in range(0, width, 4 * LANES):
            bits = 0
            for at in range(0, min(4 * LANES, width - first), LANES):
                bits |= less_bits(-NEGLIGIBLE, load(tile, row + first + at) - peak) << at
            while bits:
                # Unsigned indices need no test for being negative.
                column, end = np.uintp(first + trailing_zeros(bits)), np.uintp(count)
                owners[end], chosen[end], shares[end] = n, column, tile[n, column] - peak
                bits, count = bits & (bits - 1), count + 1
        if count > len(shares) - width:
            return False
    starts[len(tile)] = count
    store(shares, count, splat(0.0))
    for at in range(0, count, LANES):
        store(shares, at, exp(load(shares, at)))
    # Summed by lanes, they round as in `normalise_tile`.
    totals = np.zeros((len(tile), LANES), np.float32)
    for place in range(count):
        totals[owners[place], chosen[place] & (LANES - 1)] += shares[place]
    for n in range(len(tile)):
        totals[n, 0] = np.float32(1) / lane_sum(load(totals, n * LANES))
        scores[n] -= np.log(totals[n, 0])
    for place in range(count):
        shares[place] *= totals[owners[place], 0]
    return True

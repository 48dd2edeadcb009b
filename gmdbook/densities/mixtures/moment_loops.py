"""The inner loops that sum EM's moments. Their arrays are laid out as in `loops`."""

import numpy as np

from gmdbook.compute.jit import compiled
from gmdbook.compute.products import multiply
from gmdbook.compute.simd import LANES, lane_sum, load, splat, store, transpose
from gmdbook.compute.unrolling import keep_loops_rolled

#: One product sums the moments of this many samples, so that its factors stay in cache.
_DEPTH = 128
#: It takes this many features, which make whole vectors and whole `products.ROWS`.
_STRIP = 48


@compiled
def raw_moments(
    points: np.ndarray, weights: np.ndarray, tile: np.ndarray, dimensions: int
) -> np.ndarray:
    """The sums of 1, x and x² under each column of `tile`: (1 + 2 dimensions, columns)."""
    keep_loops_rolled()
    width, length = tile.shape[1], points.shape[1]
    sums = np.zeros((1 + 2 * dimensions, width), np.float32)
    part = np.empty((2 * _STRIP, width), np.float32)
    powers = np.empty((2 * _STRIP, _DEPTH), np.float32)
    staged = np.zeros((_DEPTH, LANES), np.float32)
    for first in range(0, len(points), _DEPTH):
        depth = min(_DEPTH, len(points) - first)
        panels = np.empty((width // LANES, depth, LANES), np.float32)
        for at in range(0, width, LANES):
            total = splat(0.0)
            for n in range(depth):
                shares = load(tile, (first + n) * width + at) * weights[first + n]
                store(panels, at * depth + n * LANES, shares)
                total += load(panels, at * depth + n * LANES)
            store(sums, at, load(sums, at) + total)
        for low in range(0, dimensions, _STRIP):
            # The rows of `powers` are x for each of `count` features, and then x².
            count = min(_STRIP, dimensions - low)
            for d in range(0, count, LANES):
                for n in range(depth):
                    store(staged, n * LANES, load(points, (first + n) * length + low + d))
                for n in range(0, depth, LANES):
                    transpose((staged, n * LANES, LANES), (powers, d * _DEPTH + n, _DEPTH))
            for at in range(0, count * _DEPTH, LANES):
                store(powers, count * _DEPTH + at, load(powers, at) * load(powers, at))
            multiply(powers[: 2 * count], panels, part)
            for power in range(2):
                start = (1 + power * dimensions + low) * width
                for at in range(0, count * width, LANES):
                    total = load(sums, start + at) + load(part, power * count * width + at)
                    store(sums, start + at, total)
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

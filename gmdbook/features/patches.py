"""Patch patterns: small motifs of colour and texture, learned from the images' own pixels."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gmdbook.compute import simd
from gmdbook.compute.jit import as_float32, compiled, inner
from gmdbook.compute.matrices import dots
from gmdbook.compute.products import multiply, pack
from gmdbook.compute.simd import LANES
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.estimator import with_parameters
from gmdbook.features.base import unit_rows
from gmdbook.features.maps import FeatureMap
from gmdbook.features.patterns import MOST_PATTERNS

#: A square has four quarter turns, and each can be mirrored.
SYMMETRIES = 8
#: More channels are reduced to their principal components, since the work grows with them.
_MOST_CHANNELS = 6
# Twice as many patches or rounds changed no validation error.
_LEARNING_PATCHES = 3072
_LEARNING_ROUNDS = 5
#: Patches that are multiplied at once: their responses stay in the second-level cache.
_RUN = 48


@with_parameters
class PatchPatterns(FeatureMap):
    """How strongly each of some learned patches occurs in each cell of an image.

    A pattern is a cluster centre of whitened patches, with all channels, found without labels.
    Each comes in all eight turns and mirror images. A response counts by how far it stands out
    from the others at its place. Responses are averaged over a cell, and rooted.

    Parameters
    ----------
    n_patterns : the features of a cell; a multiple of 16.
    size, stride : the side of a patch, and the step from one to the next, in pixels.
    cell : the side of a cell, in steps.
    invariant : add up each pattern's turns and mirror images. Turning an image by a quarter, or
        mirroring it, then only moves the cells. It takes eight times as long.
    contrast : the power of a patch's contrast that its responses keep, from 0 to 1.
    floor : the share of the patches' variance below which whitening takes a component for noise.
    threshold : how far a response must stand out, in root mean squares of all at its place.
    random_state : the seed of the clustering.
    image_shape, background : as for every estimator.

    `apply` gives (n, rows, columns, n_patterns) for images of any size, and `transform` the same
    as flat rows.

    >>> images = np.random.default_rng(0).random((8, 24, 24, 3), np.float32)
    >>> patterns = PatchPatterns(16, invariant=True).fit(images)
    >>> maps, turned = patterns.apply(images), patterns.apply(np.rot90(images, axes=(1, 2)))
    >>> maps.shape, np.allclose(np.rot90(maps, axes=(1, 2)), turned, atol=1e-3)
    ((8, 6, 6, 16), True)
    """

    n_patterns: int = 192
    size: int = 4
    stride: int = 2
    cell: int = 2
    invariant: bool = False
    contrast: float = 1.0
    floor: float = 1e-4
    threshold: float = 0.5
    random_state: int = 0
    image_shape: Any = None
    background: Any = None

    def _fit(self, images: np.ndarray) -> None:
        count = check_count("n_patterns", self.n_patterns, LANES, MOST_PATTERNS)
        if count % LANES:
            raise GmdbookError(f"n_patterns must be a multiple of {LANES}; got {count}.")
        size = check_count("size", self.size, most=16)
        check_count("stride", self.stride, most=64)
        check_count("cell", self.cell, most=64)
        check_number("contrast", self.contrast, least=0, most=1)
        check_number("threshold", self.threshold, least=0)
        floor = check_number("floor", self.floor, above=0)
        rng = np.random.default_rng(check_count("random_state", self.random_state, 0))

        patches = _draw_patches(images.reshape(*images.shape[:3], -1), size, rng)
        self.mean_ = patches.mean(axis=(0, 1, 2), dtype=np.float64).astype(np.float32)
        patches -= self.mean_
        self.mixing_ = _channel_mixing(patches.reshape(-1, patches.shape[3]))
        distinct = count if self.invariant else count // SYMMETRIES
        self.filters_ = _learn_filters(patches @ self.mixing_, distinct, floor, rng)
        # Contrast this far below the usual one is noise, and is not lifted.
        responses = dots((patches @ self.mixing_).reshape(len(patches), -1), self.filters_)
        self.faint_ = 0.03 * float(np.sqrt(np.square(responses).mean())) + 1e-12

    def apply(self, images: np.ndarray) -> np.ndarray:
        pixels = as_float32(images.reshape(*images.shape[:3], -1))
        span = self.stride * self.cell
        grid = [max(1, round(side / span)) for side in pixels.shape[1:3]]
        # The cells are centred on the image, whose edge is repeated as far as they need.
        needed = [cells * span - self.stride + self.size for cells in grid]
        framed = np.zeros((needed[0] + 1, needed[1] + LANES, self.mixing_.shape[1]), np.float32)
        margins = (needed[0] - pixels.shape[1]) // 2, (needed[1] - pixels.shape[2]) // 2
        depth = self.filters_.shape[1]
        patches = simd.aligned_zeros(_RUN, simd.padded(depth + LANES))
        responses = simd.aligned_empty((_RUN, len(self.filters_)))
        maps = simd.aligned_empty((len(pixels), *grid, self.n_patterns))
        steps = int(self.size), int(self.stride), int(self.cell)
        response = float(self.threshold), float(self.contrast) - 1, self.faint_
        colours = as_float32(self.mean_), as_float32(self.mixing_)
        work = framed, patches, responses
        _respond(pixels, colours, margins, steps, pack(self.filters_), response, work, maps)
        return maps


def _draw_patches(images: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Patches (count, size, size, channels) from all over `images` (n, height, width, channels)."""
    lacking = [(0, max(0, size - side)) for side in images.shape[1:3]]
    padded = np.pad(images, [(0, 0), *lacking, (0, 0)], "edge") if np.any(lacking) else images
    windows = np.moveaxis(sliding_window_view(padded, (size, size), axis=(1, 2)), 3, -1)
    return windows[tuple(rng.integers(windows.shape[:3], size=(_LEARNING_PATCHES, 3)).T)]


def _channel_mixing(pixels: np.ndarray) -> np.ndarray:
    """A matrix (channels, kept) that gives centred `pixels` a like variance in each channel."""
    covariance = np.cov(pixels.T).reshape(pixels.shape[1], -1)
    variances = np.diag(covariance)
    # A dim stain is lifted to the others' level, but an empty channel's noise is not.
    scales = np.diag((variances + (1e-4 * variances.max() or 1.0)) ** -0.5)
    if len(scales) > _MOST_CHANNELS:
        scales = scales @ np.linalg.eigh(scales @ covariance @ scales)[1][:, -_MOST_CHANNELS:]
    return scales.astype(np.float32)


def _learn_filters(
    patches: np.ndarray, count: int, floor: float, rng: np.random.Generator
) -> np.ndarray:
    """Cluster whitened `patches` by direction, up to turning and mirroring: (8 × count, values)."""
    places = np.arange(patches[0].size).reshape(patches.shape[1:])
    turns = [np.rot90(side, k).ravel() for side in (places, places[:, ::-1]) for k in range(4)]
    rows, orders = patches.reshape(len(patches), -1), np.array(turns)
    products = dots(rows.T, rows.T).astype(np.float64) / len(rows)
    # The covariance of all symmetric copies, so that whitening commutes with turning.
    variances, axes = np.linalg.eigh(np.mean([products[np.ix_(o, o)] for o in orders], axis=0))
    whitening = axes / np.sqrt(variances + floor * variances.sum() + 1e-12) @ axes.T
    points = unit_rows(dots(rows, whitening))
    centres, undoing = points[rng.choice(len(points), count, replace=False)], orders.argsort(axis=1)

    def copies(centres: np.ndarray) -> np.ndarray:
        return centres[:, orders].swapaxes(0, 1).reshape(SYMMETRIES * count, -1)

    for _ in range(_LEARNING_ROUNDS):
        turn, nearest = np.divmod(dots(points, copies(centres)).argmax(axis=1), count)
        upright = np.take_along_axis(points, undoing[turn], axis=1)
        centres = unit_rows(dots(nearest == np.arange(count)[:, None], upright.T) + centres)
    return np.ascontiguousarray(dots(copies(centres), whitening))


@inner
def _frame(image: np.ndarray, colours: tuple, margins: tuple, framed: np.ndarray) -> None:
    """Write `image`, centred and with its channels mixed, to `framed`, repeating its edge."""
    (height, width, channels), (mean, mixing) = image.shape, colours
    for row in range(len(framed) - 1):
        source = image[min(max(row - margins[0], 0), height - 1)]
        for col in range(framed.shape[1] - LANES):
            at = min(max(col - margins[1], 0), width - 1)
            for kept in range(mixing.shape[1]):
                value = np.float32(0)
                for channel in range(channels):
                    value += (source[at, channel] - mean[channel]) * mixing[channel, kept]
                framed[row, col, kept] = value


@compiled
def _respond(
    images: np.ndarray,
    colours: tuple,
    margins: tuple,
    steps: tuple,
    panels: np.ndarray,
    response: tuple,
    work: tuple,
    maps: np.ndarray,
) -> None:
    (size, stride, cell), (threshold, power, faint) = steps, response
    framed, patches, responses = work
    _, rows, cols, features = maps.shape
    channels, n_filters = framed.shape[2], responses.shape[1]
    line, length = framed.shape[1] * channels, size * channels
    across, total = cols * cell, rows * cols * cell * cell
    share = np.float32(features / (n_filters * cell * cell))
    for n in range(len(images)):
        _frame(images[n], colours, margins, framed)
        start = n * rows * cols * features
        for at in range(start, start + rows * cols * features, LANES):
            simd.store(maps, at, simd.splat(0.0))
        for first in range(0, total, _RUN):
            count = min(_RUN, total - first)
            for i in range(count):
                row, col = divmod(first + i, across)
                # Whole vectors overshoot each line of the patch, and the next one overwrites that.
                for down in range(size):
                    source = (row * stride + down) * line + col * stride * channels
                    target = i * patches.shape[1] + down * length
                    for at in range(0, length, LANES):
                        simd.store(patches, target + at, simd.load(framed, source + at))
            multiply(patches[:count], panels, responses)
            for i in range(count):
                row, col = divmod(first + i, across)
                own, energy = i * n_filters, simd.splat(0.0)
                for at in range(own, own + n_filters, LANES):
                    energy += simd.load(responses, at) * simd.load(responses, at)
                level = np.sqrt(simd.lane_sum(energy) / np.float32(n_filters))
                gain = share * np.float32((level + faint) ** power) if power else share
                least = np.float32(threshold) * level
                target = start + (row // cell * cols + col // cell) * features
                for at in range(0, features, LANES):
                    excess = simd.splat(0.0)
                    for copy in range(own + at, own + n_filters, features):
                        excess += simd.maximum(simd.load(responses, copy) - least, 0.0)
                    simd.store(maps, target + at, simd.load(maps, target + at) + excess * gain)
        for at in range(start, start + rows * cols * features, LANES):
            simd.store(maps, at, simd.sqrt(simd.load(maps, at)))

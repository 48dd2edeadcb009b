"""Patch patterns: small motifs of colour and texture, learned from the images' own pixels."""

import inspect
from functools import cached_property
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
#: Half of those keep rows as rows: as it is, left to right, upside down, and both.
_FLIPS = 4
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
        mirroring it, then only moves the cells. It takes about five times as long.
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
        self.__dict__.pop("_panels", None)

    @cached_property
    def _panels(self) -> np.ndarray:
        unflipped = self.filters_[: len(self.filters_) // _FLIPS]
        return _parity_panels(unflipped.reshape(-1, self.size, self.size, self.mixing_.shape[1]))

    def apply(self, images: np.ndarray) -> np.ndarray:
        pixels = as_float32(images.reshape(*images.shape[:3], -1))
        span = self.stride * self.cell
        grid = [max(1, round(side / span)) for side in pixels.shape[1:3]]
        # The cells are centred on the image, whose edge is repeated as far as they need.
        needed = [cells * span - self.stride + self.size for cells in grid]
        channels = self.mixing_.shape[1]
        framed = np.zeros((2, needed[0], needed[1] + LANES, channels), np.float32)
        margins = (needed[0] - pixels.shape[1]) // 2, (needed[1] - pixels.shape[2]) // 2
        panels = self._panels
        width = panels.shape[1] * LANES
        parts = simd.aligned_zeros(_FLIPS, _RUN, simd.padded(panels.shape[2] + LANES))
        work = framed, parts, simd.aligned_empty((_FLIPS, _RUN, width))
        features = self.n_patterns if self.invariant else _FLIPS * width
        maps = simd.aligned_empty((len(pixels), *grid, features))
        steps = int(self.size), int(self.stride), int(self.cell), len(self.filters_)
        response = float(self.threshold), float(self.contrast) - 1, self.faint_
        colours = as_float32(self.mean_), as_float32(self.mixing_)
        _respond(pixels, *colours, margins, steps, panels, response, *work, maps)
        if features > self.n_patterns:
            by_flip = maps.reshape(-1, _FLIPS, width)[..., : len(self.filters_) // _FLIPS]
            return by_flip.reshape(len(pixels), *grid, self.n_patterns)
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
    sides = places, places.swapaxes(0, 1)
    turns = [np.flip(side, axes).ravel() for axes in ((), 1, 0, (0, 1)) for side in sides]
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


def _parity_panels(filters: np.ndarray) -> np.ndarray:
    """The four parts of `filters` (n, size, size, channels) that flips keep or negate, packed.

    A patch has such parts too, and only like parts have a product. Each is known from one quarter,
    so the responses to a filter and its three flips together cost as much as one.
    """
    size, half = filters.shape[1], (filters.shape[1] + 1) // 2
    flips = [np.flip(filters, axes)[:, :half, :half] for axes in ((), 2, 1, (1, 2))]
    # With an odd size, the middle row and column belong to two quarters.
    once = np.where(2 * np.arange(half) + 1 == size, 0.5, 1)
    weights = np.outer(once, once)[..., None] / _FLIPS
    parts = inspect.unwrap(_signed_sums)(*flips)  # Its Python form, which takes arrays.
    return np.stack([pack((part * weights).reshape(len(filters), -1)) for part in parts])


@inner
def _signed_sums(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any, Any]:
    """The Hadamard transform. It turns four flips into four parts, and back."""
    upper_sum, upper_difference, lower_sum, lower_difference = a + b, a - b, c + d, c - d
    return (
        upper_sum + lower_sum,
        upper_difference + lower_difference,
        upper_sum - lower_sum,
        upper_difference - lower_difference,
    )


@inner
def _frame(
    image: np.ndarray, mean: np.ndarray, mixing: np.ndarray, margins: tuple, framed: np.ndarray
) -> None:
    """Write `image`, centred and mixed, and its mirror image to `framed`, repeating its edge."""
    (height, width, channels), last = image.shape, framed.shape[2] - LANES - 1
    for row in range(framed.shape[1]):
        source = np.uint64(min(max(row - margins[0], 0), height - 1))
        for kept in range(mixing.shape[1]):
            for col in range(last + 1):
                at, value = np.uint64(min(max(col - margins[1], 0), width - 1)), np.float32(0)
                for channel in range(channels):
                    value += (image[source, at, channel] - mean[channel]) * mixing[channel, kept]
                framed[0, row, col, kept] = framed[1, row, np.uint64(last - col), kept] = value


@inner
def _split(framed: np.ndarray, top: int, left: int, size: int, parts: np.ndarray, i: int) -> None:
    """Write the four parts of the patch at `top` and `left` to row `i` of `parts`."""
    _, height, width, channels = framed.shape
    line, length, step = width * channels, (size + 1) // 2 * channels, parts.size // _FLIPS
    plain, mirrored = left * channels, height * line + (width - LANES - left - size) * channels
    for down in range((size + 1) // 2):
        upper, lower = (top + down) * line, (top + size - 1 - down) * line
        # Whole vectors overshoot each line of a part, and the next one overwrites that.
        for at in range(0, length, LANES):
            a, b, c, d = _signed_sums(
                simd.load(framed, upper + plain + at),
                simd.load(framed, upper + mirrored + at),
                simd.load(framed, lower + plain + at),
                simd.load(framed, lower + mirrored + at),
            )
            target = i * parts.shape[2] + down * length + at
            simd.store(parts, target, a)
            simd.store(parts, target + step, b)
            simd.store(parts, target + 2 * step, c)
            simd.store(parts, target + 3 * step, d)


@inner
def _add(maps: np.ndarray, at: int, values: Any) -> None:
    simd.store(maps, at, simd.load(maps, at) + values)


@inner
def _add_excess(
    products: np.ndarray, i: int, steps: tuple, response: tuple, maps: np.ndarray, target: int
) -> None:
    """Add to one cell of `maps` how far the responses of patch `i` stand out."""
    (threshold, power, faint), (_, _, cell, n_filters) = response, steps
    width, step, features = products.shape[2], products.size // _FLIPS, maps.shape[3]
    energy, invariant = simd.splat(0.0), features < n_filters
    for at in range(i * width, (i + 1) * width, LANES):
        a, b = simd.load(products, at), simd.load(products, at + step)
        c, d = simd.load(products, at + 2 * step), simd.load(products, at + 3 * step)
        energy += (a * a + b * b) + (c * c + d * d)
    level = np.sqrt(simd.lane_sum(energy) * np.float32(_FLIPS / n_filters))
    gain = np.float32(1 / (cell * cell * (SYMMETRIES if invariant else 1)))
    if power:
        gain *= np.float32(level + faint) ** np.float32(power)
    least = np.float32(threshold) * level
    for at in range(0, width, LANES):
        own = i * width + at
        a, b, c, d = _signed_sums(
            simd.load(products, own) - least,
            simd.load(products, own + step),
            simd.load(products, own + 2 * step),
            simd.load(products, own + 3 * step),
        )
        a, b = simd.maximum(a, 0.0), simd.maximum(b, 0.0)
        c, d = simd.maximum(c, 0.0), simd.maximum(d, 0.0)
        if invariant:
            _add(maps, target + (at if at < features else at - features), (a + b + c + d) * gain)
        else:
            _add(maps, target + at, a * gain)
            _add(maps, target + at + width, b * gain)
            _add(maps, target + at + 2 * width, c * gain)
            _add(maps, target + at + 3 * width, d * gain)


@compiled
def _respond(
    images: np.ndarray,
    mean: np.ndarray,
    mixing: np.ndarray,
    margins: tuple,
    steps: tuple,
    panels: np.ndarray,
    response: tuple,
    framed: np.ndarray,
    parts: np.ndarray,
    products: np.ndarray,
    maps: np.ndarray,
) -> None:
    (size, stride, cell, _), (_, rows, cols, features) = steps, maps.shape
    across, total = cols * cell, rows * cols * cell * cell
    for n in range(len(images)):
        _frame(images[n], mean, mixing, margins, framed)
        start = n * rows * cols * features
        for at in range(start, start + rows * cols * features, LANES):
            simd.store(maps, at, simd.splat(0.0))
        for first in range(0, total, _RUN):
            count = min(_RUN, total - first)
            for i in range(count):
                row, col = divmod(first + i, across)
                _split(framed, row * stride, col * stride, size, parts, i)
            for part in range(_FLIPS):
                multiply(parts[part], panels[part], products[part])
            for i in range(count):
                row, col = divmod(first + i, across)
                target = start + (row // cell * cols + col // cell) * features
                _add_excess(products, i, steps, response, maps, target)
        for at in range(start, start + rows * cols * features, LANES):
            simd.store(maps, at, simd.sqrt(simd.load(maps, at)))

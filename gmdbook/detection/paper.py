"""Estimating a scene's paper: its smooth grey, its noise, and which way ink departs from it."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import Shape

#: The paper is estimated on cells, this many to the side of the largest object.
_CELLS = 8


class Paper(NamedTuple):
    """``grey`` is one number if the paper is even. ``sign`` is -1 for dark ink.

    ``noise`` is the standard deviation of the `smoothed` paper around that grey.
    """

    grey: Any
    sign: float
    noise: float


def estimate_paper(scene: np.ndarray, size: float) -> Paper:
    """The paper of a checked `scene` whose objects are at most `size` pixels across."""
    level = np.float32(np.median(np.concatenate([scene[[0, -1]], scene[:, [0, -1]]], axis=None)))
    scene, side = scene - level, max(3.0, size / _CELLS)
    cells = resize(scene, cell_grid(scene.shape, side))
    # Medians over twice an object's size see mostly paper. In a smaller scene the border does.
    surface, roomy = np.zeros_like(cells), max(scene.shape) > 2 * size
    if roomy:
        coarse = ndimage.median_filter(_thinned(scene, 2 * side), _CELLS + 1, mode="mirror")
        surface = resize(ndimage.gaussian_filter(coarse, 1.5), cells.shape)
    # Ink is what departs furthest from the paper, where the scene has edges.
    rest = (cells - surface).astype(np.float64)
    sign = -1.0 if (rest * rest * rest * np.abs(ndimage.laplace(cells))).sum() < 0 else 1.0
    if not surface.any() and _solid_pixels(scene == 0) > 0.5 * scene.size:
        return Paper(level, sign, 0.0)

    grey, noise = _fit_surface(scene, surface, sign, side)
    if not roomy and noise > 0.04 * np.ptp(scene):
        # An object that fills its scene passes for noise, but leaves solid patches of bare paper.
        palest = scene.min() if sign > 0 else scene.max()
        if _solid_pixels(scene == palest) > max(0.02 * scene.size, 0.2 * (scene == palest).sum()):
            return Paper(level + palest, sign, 0.0)
    # What the smooth surface cannot follow, and float32's rounding, count as noise.
    least = 0.025 * float(np.ptp(grey)) + 1e-6 * abs(float(level))
    return Paper(grey + level, sign, max(noise, least))


def _fit_surface(
    scene: np.ndarray, surface: np.ndarray, sign: float, side: float
) -> tuple[np.ndarray, float]:
    """Fit the cells of `surface` to the pixels that look bare. Return it whole, and its noise."""
    # Single pixels show the paper even between lines of dense writing, where no cell is bare.
    grain, pixels = _grain(scene), _thinned(scene, side / 2)
    for _ in range(8):
        rest = sign * (pixels - resize(surface, pixels.shape))
        spread = max(_deviation(rest), grain)
        bare = rest <= max(2.5 * spread, 0.04 * rest.max(), 0.15 * np.ptp(surface))
        sums = resize(np.stack([bare * rest, bare]), surface.shape)
        sums = ndimage.gaussian_filter(sums, _CELLS / 2, mode="constant", truncate=3, axes=(1, 2))
        surface = surface + sign * sums[0] / (sums[1] + 1e-3)
    grey = resize(surface, scene.shape)
    # Smoothing spreads dense ink over the paper, so the pixels' spread sets a limit. Of white
    # noise's variance, smoothing leaves 8%.
    limit = 1.5 * math.sqrt(spread**2 - 0.92 * grain**2)
    return grey, min(_deviation(smoothed(scene - grey)), limit)


def smoothed(image: np.ndarray, width: float = 1.0) -> np.ndarray:
    """`image` under a Gaussian of this `width` in pixels."""
    # Mirrored noise would be stronger along the border.
    return ndimage.gaussian_filter(image, width, mode="constant", truncate=2.5)


def cell_grid(shape: tuple[int, ...], side: float) -> Shape:
    """How many cells of about this `side` go into `shape`."""
    return max(1, round(shape[0] / side)), max(1, round(shape[1] / side))


def _solid_pixels(mask: np.ndarray) -> int:
    """How many 2×2 blocks are wholly set. Clipped noise sets many pixels, but scattered ones."""
    return int(np.count_nonzero(mask[1:, 1:] & mask[1:, :-1] & mask[:-1, 1:] & mask[:-1, :-1]))


def _thinned(scene: np.ndarray, spacing: float) -> np.ndarray:
    """The pixels at the centres of cells with about this side."""
    counts = cell_grid(scene.shape, spacing)
    spots = (
        (2 * np.arange(n) + 1) * side // (2 * n)
        for side, n in zip(scene.shape, counts, strict=True)
    )
    return scene[np.ix_(*spots)]


def _grain(scene: np.ndarray) -> float:
    """The standard deviation of white noise, from the 2×2 checker pattern, which strokes lack."""
    step = max(1, scene.size // 100_000)
    checks = np.diff(scene[1::step] - scene[:-1:step], axis=1) / 2
    return float(np.median(np.abs(checks))) / 0.6745 if checks.size else 0.0


def _deviation(values: np.ndarray) -> float:
    """The standard deviation of Gaussian noise around zero, most of which ink may hide."""
    sample = values.ravel()[:: max(1, values.size // 50_000) | 1]
    return float(np.quantile(np.abs(sample), 0.15)) / 0.189

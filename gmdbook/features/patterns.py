"""Orientation patterns: corners, curves and line ends, learned from gradient orientations."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gmdbook.compute import simd
from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.matrices import dots
from gmdbook.compute.products import COLUMNS, ROWS, multiply
from gmdbook.compute.simd import LANES
from gmdbook.errors import check_choice, check_count
from gmdbook.estimator import with_parameters
from gmdbook.features.base import ImageTransformer, unit_rows
from gmdbook.features.orientations import check_grid
from gmdbook.images.channels import n_channels
from gmdbook.images.orientation_maps import FAINT, from_lanes, orientation_maps, pool, pooling
from gmdbook.images.warping import polar_images
from gmdbook.inputs.arrays import even_sample

MOST_PATTERNS = 1024
#: An edge's direction is known to 45°, and a pattern spans 3×3 cells of them.
_DIRECTIONS = 8
_PATCH = 3 * 3 * _DIRECTIONS
# Clustering need only spread the patterns over what occurs, so it is kept short.
_LEARNING_IMAGES = 64
_LEARNING_PATCHES = 2048
_LEARNING_ROUNDS = 4
# Whitening lifts weak components to no more than about seven times the strongest one's gain.
_WHITENING_FLOOR = 0.02
#: A cell then holds one whole Sobel template.
_POLAR_PIXELS_PER_CELL = 3


@with_parameters
class OrientationPatterns(ImageTransformer):
    """How strongly each of some learned local patterns occurs, near each point of a grid.

    Gradient orientations are pooled on a fine grid. A pattern is a cluster centre of their
    whitened 3×3 neighbourhoods, found without labels. Its positive responses are squared, pooled
    on a coarse grid, and rooted. The output is (n, rows × columns × patterns), of unit length.

    Parameters
    ----------
    n_patterns : how many patterns to learn.
    grid : cells of the coarse grid along each side, or (rows, columns). 1 describes a texture.
    fine_grid : cells of the fine grid, likewise.
    magnitude : "root" or "linear", as in `GradientOrientations`.
    polar : work on the polar image, whose rows are radii and whose columns are angles. With
        ``grid=(rings, 1)`` the features do not change when an image turns about its centre.
    random_state : the seed of the clustering.
    image_shape, background : as for every estimator.

    >>> images = np.random.default_rng(0).random((20, 24, 24))
    >>> rings = OrientationPatterns(32, grid=(4, 1), fine_grid=(8, 24), polar=True).fit(images)
    >>> turned = np.rot90(images, axes=(1, 2))
    >>> np.allclose(rings.transform(images), rings.transform(turned), atol=1e-3)
    True
    """

    n_patterns: int = 64
    grid: Any = 4
    fine_grid: Any = 14
    magnitude: str = "root"
    polar: bool = False
    random_state: int = 0
    image_shape: Any = None
    background: Any = None

    def _fit(self, images: np.ndarray) -> None:
        count = check_count("n_patterns", self.n_patterns, most=MOST_PATTERNS)
        check_choice("magnitude", self.magnitude, ("linear", "root"))
        rng = np.random.default_rng(check_count("random_state", self.random_state, 0))
        self.grid_ = check_grid("grid", self.grid)
        self.fine_grid_ = check_grid("fine_grid", self.fine_grid)
        self.polar_shape_ = tuple(_POLAR_PIXELS_PER_CELL * cells for cells in self.fine_grid_)
        self.faint_ = FAINT
        sample = images[even_sample(len(images), _LEARNING_IMAGES)]
        framed = np.pad(self._maps(sample), ((0, 0), (1, 1), (1, 1), (0, 0), (0, 0)))
        if self.polar:
            framed[:, :, 0], framed[:, :, -1] = framed[:, :, -2], framed[:, :, 1]
        planes = len(sample) * n_channels(images.shape[1:])
        maps = from_lanes(framed, planes).reshape(-1, *framed.shape[1:-1])
        self.filters_ = _learn_filters(_draw_patches(maps, rng), count, rng)

    def apply(self, images: np.ndarray) -> np.ndarray:
        maps, polar = self._maps(images), bool(self.polar)
        (height, width), count = self.fine_grid_, len(self.filters_)
        windows = pooling(height, self.grid_[0]), pooling(width, self.grid_[1], polar)
        filters = np.zeros((simd.padded(count, ROWS), _PATCH + 1), np.float32)
        filters[:count] = self.filters_
        patches = simd.aligned_zeros(COLUMNS // LANES, _PATCH + 1, LANES)
        responses = simd.aligned_empty((len(filters), COLUMNS))
        line = simd.aligned_empty((width, count, LANES))
        strips = simd.aligned_empty((height, self.grid_[1], count, LANES))
        pooled = simd.aligned_empty((len(maps), *self.grid_, count, LANES))
        _respond(maps, polar, filters, *windows, patches, responses, line, strips, pooled)
        planes = len(images) * n_channels(images.shape[1:])
        return unit_rows(from_lanes(np.sqrt(pooled, out=pooled), planes).reshape(len(images), -1))

    def _maps(self, images: np.ndarray) -> np.ndarray:
        """Orientations on the fine grid, with planes in lanes."""
        ink, polar = self.coding_.ink_planes(images), bool(self.polar)
        if polar:
            ink = polar_images(ink, *self.polar_shape_)
        plain = self.coding_.plain and not polar
        return orientation_maps(
            ink, self.fine_grid_, _DIRECTIONS, self.magnitude, plain, polar, self.faint_
        )


def _draw_patches(maps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Unit-length 3×3 neighbourhoods of `maps` (n, rows, columns, directions), drawn by length."""
    windows = np.moveaxis(sliding_window_view(maps, (3, 3), axis=(1, 2)), 3, -1)
    energy = np.einsum("nrck,nrck->nrc", maps, maps)
    lengths = np.sqrt(sliding_window_view(energy, (3, 3), axis=(1, 2)).sum(axis=(3, 4)))
    running = np.cumsum(lengths, dtype=np.float64)
    drawn = np.searchsorted(running, rng.random(_LEARNING_PATCHES) * running[-1])
    return unit_rows(windows[np.unravel_index(drawn, lengths.shape)])


def _learn_filters(patches: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Cluster whitened `patches` by direction. A filter's last weight is for a patch's length."""
    mean = patches.mean(axis=0)
    centred = patches - mean
    covariance = dots(centred.T, centred.T).astype(np.float64) / len(centred)
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(variances + _WHITENING_FLOOR * variances[-1] + 1e-6) @ axes.T
    points = unit_rows(dots(centred, whitening))
    centres = points[rng.choice(len(points), count, replace=False)]
    for _ in range(_LEARNING_ROUNDS):
        members = dots(points, centres).argmax(axis=1) == np.arange(count)[:, None]
        centres = unit_rows(dots(members, points.T) + centres)
    filters = dots(centres, whitening)
    filters /= np.sqrt((dots(filters, covariance) * filters).sum(axis=1, keepdims=True) + 1e-6)
    return np.column_stack([filters, -(filters * mean).sum(axis=1)])


@inner
def _gather(
    maps: np.ndarray, place: tuple[int, int, int], circular: bool, patches: np.ndarray, n: int
) -> None:
    """Copy the 3×3 cells about `place`, and their length, to patch `n`. Outside lies zero."""
    (group, row, col), (height, width), cell = place, maps.shape[1:3], _DIRECTIONS * LANES
    target, energy = n * (_PATCH + 1) * LANES, simd.splat(0.0)
    for down in range(row - 1, row + 2):
        for beside in range(col - 1, col + 2):
            across = beside % width if circular else beside
            inside, source = 0 <= down < height and 0 <= across < width, group * height + down
            squares = simd.splat(0.0)
            for at in range(0, cell, LANES):
                value = simd.splat(0.0)
                if inside:
                    value = simd.load(maps, (source * width + across) * cell + at)
                simd.store(patches, target + at, value)
                squares += value * value
            target, energy = target + cell, energy + squares
    simd.store(patches, target, simd.sqrt(energy))


@compiled
def _respond(
    maps: np.ndarray,
    circular: bool,
    filters: np.ndarray,
    row_windows: Any,
    col_windows: Any,
    patches: np.ndarray,
    responses: np.ndarray,
    line: np.ndarray,
    strips: np.ndarray,
    pooled: np.ndarray,
) -> None:
    height, width, count = len(strips), len(line), line.shape[1]
    for group in range(len(maps)):
        for row in range(height):
            for first in range(0, width, len(patches)):
                filled = min(len(patches), width - first)
                for col in range(filled):
                    _gather(maps, (group, row, first + col), circular, patches, col)
                multiply(filters, patches[:filled], responses)
                for col in range(filled):
                    for k in range(count):
                        value = simd.maximum(simd.load(responses, k * COLUMNS + col * LANES), 0.0)
                        simd.store(line, ((first + col) * count + k) * LANES, value * value)
            pool(line, col_windows, strips, row * (strips.size // height))
        pool(strips, row_windows, pooled, group * (pooled.size // len(pooled)))

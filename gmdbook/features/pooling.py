"""Pooling a feature map (n, rows, columns, features) into one description per image (§1.3)."""

import dataclasses
import functools
from typing import Self

import numpy as np

from gmdbook.compute import simd
from gmdbook.compute.jit import as_float32, compiled, inner
from gmdbook.compute.matrices import dots, times
from gmdbook.compute.products import multiply, pack
from gmdbook.compute.simd import LANES
from gmdbook.inputs.arrays import Shape, even_sample
from gmdbook.values import Record

#: Cells from which the principal components are found.
_LEARNING_CELLS = 4096
#: Cells that are reduced at once stay in the first-level cache.
_RUN = 96


def window(shape: Shape, spread: float | None) -> np.ndarray:
    """Weights (rows, columns) that sum to 1: even, or a Gaussian about the centre.

    `spread` is its standard deviation, in halves of the image's side.
    """
    rows, cols = ((2 * np.arange(side) + 1) / side - 1 for side in shape)
    weights = np.exp(-np.add.outer(rows**2, cols**2) / (2 * (spread or np.inf) ** 2))
    return (weights / weights.sum()).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class GridPooling(Record):
    """Each feature's root mean square near each point of a `grid`, within a `window`."""

    grid: int
    spread: float | None = None

    def fit(self, maps: np.ndarray) -> Self:
        """There is nothing to learn."""
        return self

    def apply(self, maps: np.ndarray) -> np.ndarray:
        """(n, grid² × features)."""
        points = np.arange(self.grid)[:, None] + 0.5
        # Gaussians half a grid step wide, as for the orientations.
        down, across = (
            np.exp(-2 * ((np.arange(side) + 0.5) / side * self.grid - points) ** 2)
            for side in maps.shape[1:3]
        )
        weights = down[:, None, :, None] * across[:, None] * window(maps.shape[1:3], self.spread)
        weights = as_float32(weights.reshape(self.grid**2, -1) / weights.sum())
        cells = maps.reshape(len(maps), weights.shape[1], -1)
        pooled = [times(weights, np.square(image)) for image in cells]
        return np.sqrt(pooled).reshape(len(maps), -1)


@dataclasses.dataclass(frozen=True, eq=False)
class CovariancePooling(Record):
    """A Gaussian (4.5) for the cells of each image: which features occur, and which together.

    The features are reduced to principal components, and a constant is added, so that one matrix
    of second moments holds both the mean and the covariance. The description is its square root,
    because a few strong directions would otherwise decide every distance.

    Attributes
    ----------
    size : the side of that matrix; a multiple of 16.
    spread : that of the `window`.
    steps : of the Newton-Schulz iteration for the root. Few leave the faintest directions faint.
    components, offsets : the fitted map to the reduced features, (size, features) and (size,).
    """

    size: int
    spread: float | None = None
    steps: int = 7
    components: np.ndarray | None = None
    offsets: np.ndarray | None = None

    def fit(self, maps: np.ndarray) -> Self:
        """Find the principal components of the cells of `maps`."""
        cells = maps.reshape(-1, maps.shape[3])
        cells = cells[even_sample(len(cells), _LEARNING_CELLS)]
        mean = cells.mean(axis=0)
        centred = (cells - mean).T
        variances, axes = np.linalg.eigh(dots(centred, centred).astype(np.float64) / len(cells))
        kept = slice(-min(self.size - 1, len(variances)), None)
        variances = np.maximum(variances[kept], 0)
        components = np.zeros((self.size, len(mean)))
        components[: len(variances)] = axes.T[kept]
        offsets = -components @ mean
        offsets[-1] = np.sqrt(variances.mean())
        components, offsets = as_float32(components), as_float32(offsets)
        return dataclasses.replace(self, components=components, offsets=offsets)

    def apply(self, maps: np.ndarray) -> np.ndarray:
        """The upper triangle of each image's root, to the power 3/4: (n, size (size + 1) / 2)."""
        cells = as_float32(maps).reshape(len(maps), -1, maps.shape[3])
        weights = np.sqrt(window(maps.shape[1:3], self.spread)).ravel()
        roots = np.empty((len(maps), self.size * (self.size + 1) // 2), np.float32)
        reduced = simd.aligned_zeros(simd.padded(len(weights)), self.size)
        by_feature = simd.aligned_empty(reduced.shape[::-1])
        panels = simd.aligned_empty((self.size // LANES, len(reduced), LANES))
        square_panels = simd.aligned_empty((self.size // LANES, self.size, LANES))
        squares = simd.aligned_empty((4, self.size, self.size))
        work = reduced, by_feature, panels, square_panels, squares
        _moment_roots(cells, self._panels, self.offsets, weights, int(self.steps), *work, roots)
        return roots

    @functools.cached_property
    def _panels(self) -> np.ndarray:
        assert self.components is not None
        return pack(self.components)


@inner
def _times(left: np.ndarray, right: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """``out = left @ right``. The panels are strips of `right`, which need no transposing."""
    depth, width = right.shape
    for row in range(depth):
        for at in range(0, width, LANES):
            simd.store(panels, at * depth + row * LANES, simd.load(right, row * width + at))
    multiply(left, panels, out)


@inner
def _rescale(matrix: np.ndarray, factor: float, diagonal: float, out: np.ndarray) -> None:
    """``out = factor · matrix + diagonal · I``."""
    for at in range(0, matrix.size, LANES):
        simd.store(out, at, simd.load(matrix, at) * factor)
    for i in range(len(out)):
        out[i, i] += diagonal


@compiled
def _moment_roots(
    cells: np.ndarray,
    components: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    steps: int,
    reduced: np.ndarray,
    by_feature: np.ndarray,
    panels: np.ndarray,
    square_panels: np.ndarray,
    squares: np.ndarray,
    roots: np.ndarray,
) -> None:
    count, size = reduced.shape
    for n in range(len(cells)):
        root, inverse, step, spare = squares[0], squares[1], squares[2], squares[3]
        for first in range(0, len(weights), _RUN):
            multiply(cells[n][first : first + _RUN], components, reduced[first:])
        for cell in range(len(weights)):
            for at in range(0, size, LANES):
                moved = simd.load(reduced, cell * size + at) + simd.load(offsets, at)
                simd.store(reduced, cell * size + at, moved * weights[cell])
        for cell in range(0, count, LANES):
            for at in range(0, size, LANES):
                target = by_feature, at * count + cell, count
                simd.transpose((reduced, cell * size + at, size), target)
        _times(by_feature, reduced, panels, root)
        # The iteration converges if no eigenvalue exceeds 1, and none exceeds this norm.
        total = simd.splat(0.0)
        for at in range(0, size * size, LANES):
            total += simd.load(root, at) * simd.load(root, at)
        norm = np.sqrt(simd.lane_sum(total) + np.float32(1e-30))
        _rescale(root, 1.0 / norm, 0.0, root)
        _rescale(root, -0.5, 1.5, step)
        _rescale(step, 1.0, 0.0, inverse)
        for later in range(steps - 1, -1, -1):
            _times(root, step, square_panels, spare)
            root, spare = spare, root
            if later:
                _times(inverse, root, square_panels, step)
                _rescale(step, -0.5, 1.5, step)
            if later > 1:
                _times(step, inverse, square_panels, spare)
                inverse, spare = spare, inverse
        # The power 3/4 evens out the entries, which lowered the validation loss by 3%.
        for i in range(size):
            root[i, i] *= np.float32(0.5**0.5)  # Each entry off the diagonal stands for two.
        for at in range(0, size * size, LANES):
            value = simd.load(root, at) * np.sqrt(norm)
            simd.store(root, at, value / simd.sqrt(simd.sqrt(simd.absolute(value) + 1e-30)))
        at = 0
        for i in range(size):
            for j in range(i, size):
                roots[n, at + j - i] = root[i, j]
            at += size - i

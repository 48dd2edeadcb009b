"""A shortlist for distances between gradients: the Euclidean one between pooled orientations."""

from typing import Self

import numpy as np

from gmdbook.distances.space import Space
from gmdbook.distances.subspace import SubspaceMetric
from gmdbook.images.channels import grey_planes
from gmdbook.images.orientation_maps import from_lanes, orientation_maps
from gmdbook.inputs.arrays import need_pixels

_GRID, _DIRECTIONS, _COMPONENTS = (6, 6), 8, 64


class OrientationPrefilter(SubspaceMetric):
    """Pooling forgives the same small displacements that the distortion model does."""

    def __init__(self, pixels: Space, sample: np.ndarray, normalize: bool) -> None:
        self._shape = need_pixels(pixels.image_shape, "A shortlist by gradients")
        self._background, self._normalize = np.float32(pixels.background), normalize
        self._contrast = np.float32(np.ptp(sample) / 4 or 1)
        super().__init__(Space.around(self._features(sample), None, 0.0))

    @classmethod
    def fitted(cls, pixels: Space, sample: np.ndarray, normalize: bool) -> Self:
        """The prefilter in the leading principal components of `sample` rows."""
        return cls(pixels, sample, normalize).reduced(sample, _COMPONENTS)

    def stacks(self, rows: np.ndarray, n_directions: int) -> np.ndarray:
        return super().stacks(self._features(rows), n_directions)

    def _features(self, rows: np.ndarray) -> np.ndarray:
        ink = (rows.reshape(-1, *self._shape) - self._background).reshape(rows.shape)
        if self._normalize:
            ranges = np.ptp(rows, axis=1, keepdims=True) / 4
            ink /= np.where(ranges > 1e-30, ranges, np.inf)
        else:
            ink /= self._contrast
        magnitude, plain = ("root", False) if self._normalize else ("linear", True)
        planes = grey_planes(ink.reshape(-1, *self._shape))
        maps = orientation_maps(planes, _GRID, _DIRECTIONS, magnitude, plain)
        return from_lanes(maps, len(planes)).reshape(len(rows), -1)

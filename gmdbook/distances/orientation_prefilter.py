"""A shortlist for distances between gradients: the Euclidean one between pooled orientations."""

import numpy as np

from gmdbook.distances.metric import ShortlistTuning
from gmdbook.distances.space import Space
from gmdbook.distances.subspace import SubspaceMetric
from gmdbook.images.channels import grey_planes
from gmdbook.images.orientation_maps import from_lanes, orientation_maps
from gmdbook.inputs.arrays import need_pixels


class OrientationPrefilter(SubspaceMetric):
    """Pooling forgives the same small displacements that the distortion model does."""

    def __init__(self, pixels: Space, sample: np.ndarray, normalize: bool, tuning: ShortlistTuning):
        self._shape = need_pixels(pixels.image_shape, "A shortlist by gradients")
        self._background, self._normalize = np.float32(pixels.background), normalize
        self._contrast, self._tuning = np.float32(np.ptp(sample) / 4 or 1), tuning
        super().__init__(Space.around(self._features(sample), None, 0.0))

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
        layout = (self._tuning.cells,) * 2, self._tuning.directions
        maps = orientation_maps(planes, *layout, magnitude, plain, faint=self._tuning.faint)
        return from_lanes(maps, len(planes)).reshape(len(rows), -1)

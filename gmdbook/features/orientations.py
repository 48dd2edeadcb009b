"""Gradient orientations: how much edge runs in each direction, near each point of a grid."""

from typing import Any

import numpy as np

from gmdbook.errors import check_choice, check_count
from gmdbook.estimator import with_parameters
from gmdbook.features.base import ImageTransformer, unit_rows
from gmdbook.images.orientation_maps import FAINT, from_lanes, orientation_maps
from gmdbook.inputs.arrays import Shape, check_shape

#: These keep an image's features within 16 MB.
MOST_DIRECTIONS, MOST_CELLS = 64, 256


@with_parameters
class GradientOrientations(ImageTransformer):
    """Edge strength by direction, pooled by Gaussians on a grid, under a square root.

    Pooling forgives small shifts and local distortion, so Euclidean distances between these
    features are far better than those between pixels.

    Parameters
    ----------
    n_directions : directions around the full circle.
    grid : cells along each side, or (rows, columns).
    magnitude : "linear" counts a gradient by its length, and "root" by the root of that, which
        lets faint edges speak.
    normalize : scale each image's features to unit length, which removes its contrast.
    image_shape, background : as for every estimator.

    The output is (n, rows × columns × directions).

    >>> bars = np.zeros((2, 16, 16))
    >>> bars[0, 4:12, 7:9] = bars[1, 7:9, 4:12] = 1
    >>> features = GradientOrientations(n_directions=4, grid=1).fit_transform(bars)
    >>> features.argmax(axis=1) % 2  # the upright bar's gradients point sideways
    array([0, 1])
    """

    n_directions: int = 12
    grid: Any = 6
    magnitude: str = "linear"
    normalize: bool = True
    image_shape: Any = None
    background: Any = None

    def _fit(self, images: np.ndarray) -> None:
        check_count("n_directions", self.n_directions, 4, MOST_DIRECTIONS)
        check_choice("magnitude", self.magnitude, ("linear", "root"))
        self.grid_ = check_grid("grid", self.grid)
        self.faint_ = FAINT

    def apply(self, images: np.ndarray) -> np.ndarray:
        ink, plain = self.coding_.ink_planes(images), self.coding_.plain
        maps = orientation_maps(
            ink, self.grid_, self.n_directions, self.magnitude, plain, faint=self.faint_
        )
        features = from_lanes(maps, len(ink)).reshape(len(images), -1)
        return unit_rows(features) if self.normalize else features


def check_grid(name: str, grid: Any) -> Shape:
    """Return one number of cells, or two, as (rows, columns)."""
    rows, cols = check_shape(name, grid) if np.ndim(grid) else (grid, grid)
    return check_count(name, rows, most=MOST_CELLS), check_count(name, cols, most=MOST_CELLS)

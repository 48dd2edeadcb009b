import numpy as np
import pytest
from scipy import ndimage

from gmdbook.images.warping import warp


@pytest.mark.parametrize("shape", [(7, 11), (1, 1), (2, 9)])
@pytest.mark.parametrize("plain", [True, False])
def test_sampling_matches_scipy_inside_and_far_outside(shape, plain):
    rng = np.random.default_rng(0)
    images, grid = rng.random((4, *shape)), rng.normal(size=(3, 5, 6))
    maps = rng.normal(size=(4, 2, 3)) * np.array([0.5, 2, 4, 1e6])[:, None, None]
    warped = warp(images, grid, maps, 0.0 if plain else None)
    for image, matrix, found in zip(images, maps, warped, strict=True):
        points = np.tensordot(matrix, grid, 1) + (np.reshape(shape, (2, 1, 1)) - 1) / 2
        mode = "grid-constant" if plain else "nearest"
        expected = ndimage.map_coordinates(image, points, order=1, mode=mode)
        np.testing.assert_allclose(found, expected, atol=1e-5)

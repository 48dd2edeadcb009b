import numpy as np
import pytest

from gmdbook.distances.principal_axes import principal_axes


@pytest.mark.parametrize("shape", [(200, 37), (40, 301)], ids=str)
@pytest.mark.parametrize("from_points", [False, True])
def test_the_axes_are_orthonormal_and_keep_nearly_the_most_variance(shape, from_points):
    rng = np.random.default_rng(0)
    points = (rng.standard_normal(shape) / np.arange(1, shape[1] + 1)).astype(np.float32)
    axes = principal_axes(points, 8, 1, points[:8]) if from_points else principal_axes(points, 8)
    np.testing.assert_allclose(axes @ axes.T, np.eye(8), atol=1e-5)
    most = np.square(np.linalg.svd(points)[1][:8]).sum()
    assert np.square(points @ axes.T).sum() > 0.97 * most


def test_axes_beyond_the_rank_are_zero():
    points = np.outer(np.arange(9), np.ones(20)).astype(np.float32)
    np.testing.assert_allclose(np.square(principal_axes(points, 3)).sum(axis=1), [1, 0, 0], 1e-5)

"""Rough principal axes, for bounds and shortlists. `gmdbook.PCA` finds exact ones."""

import numpy as np

from gmdbook.compute.products import pack, product
from gmdbook.compute.simd import aligned_zeros, padded
from gmdbook.distances.subspace_loops import orthonormalise


def principal_axes(
    points: np.ndarray, count: int, steps: int = 3, start: np.ndarray | None = None
) -> np.ndarray:
    """Orthonormal rows (count, features) near the leading axes of `points`, by subspace iteration.

    `points` (n, features) are float32, and are not centred here. Rows beyond their rank are zero.
    A `start` (count, features), such as some of the points, saves about one of the `steps`.
    Unlike LAPACK it gives the same bits at any thread count.
    """
    n_points, features = points.shape
    points = points / max(np.abs(points).max(), np.float32(1e-30))
    by_point, by_feature = pack(points), pack(points.T)
    stack = aligned_zeros(1, 1 + count, padded(features))
    axes = stack[0, 1:, :features]
    for _ in range(steps):
        if start is None:
            loadings = np.random.default_rng(0).standard_normal((count, n_points), np.float32)
        else:
            loadings = product(start, by_point)
        axes[:] = product(loadings, by_feature)[:, :features]
        orthonormalise(stack, 1e-5, 1.0)
        start = axes
    return np.ascontiguousarray(axes)

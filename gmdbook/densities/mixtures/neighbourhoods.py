"""Covariances whose inverse links only neighbouring pixels (§7.2)."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from gmdbook.compute.cholesky import cholesky, invert_lower
from gmdbook.compute.jit import compiled
from gmdbook.compute.threads import interruptible
from gmdbook.errors import check_choice
from gmdbook.inputs.arrays import check_image_shape

#: The steps down and right to a pixel's later neighbours (Fig. 7.1).
NEIGHBOURHOODS = {"n1": ((0, 1), (1, 0)), "n2": ((0, 1), (1, 0), (1, 1), (1, -1))}


def linked_pixels(image_shape: Any, neighbourhood: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns at which the inverse covariance may differ from zero.

    Each channel of a pixel is linked with all channels of that pixel and of its neighbours.
    """
    check_choice("neighbourhood", neighbourhood, NEIGHBOURHOODS)
    height, width, channels = (*check_image_shape(image_shape), 1)[:3]
    row, col = np.indices((height, width)).reshape(2, -1)
    firsts, seconds = [np.arange(row.size)], [np.arange(row.size)]
    for down, right in NEIGHBOURHOODS[neighbourhood]:
        pixels = np.flatnonzero((row + down < height) & (col + right >= 0) & (col + right < width))
        neighbours = pixels + down * width + right
        firsts += [pixels, neighbours]
        seconds += [neighbours, pixels]
    pixels = np.array([np.concatenate(firsts), np.concatenate(seconds)])
    rows, cols = channels * pixels[..., None] + np.indices((channels, channels)).reshape(2, 1, -1)
    return rows.ravel(), cols.ravel()


def structured_covariance(
    empirical: np.ndarray, image_shape: Any, neighbourhood: str
) -> np.ndarray:
    """The most likely covariance (7.33) whose inverse is zero outside `neighbourhood`.

    It equals the positive definite `empirical` covariance on the diagonal and between neighbours
    (7.34). Newton's method maximises log det K - tr(S K) over the free entries of the inverse K.

    Examples
    --------
    >>> correlated = np.full((3, 3), 0.5) + 0.5 * np.eye(3)
    >>> structured_covariance(correlated, (1, 3), "n1").round(3)[0]
    array([1.  , 0.5 , 0.25])
    """
    rows, cols = linked_pixels(image_shape, neighbourhood)
    deviations = np.sqrt(np.diag(empirical))
    scales = np.outer(deviations, deviations)
    target, size = (empirical / scales)[rows, cols], len(empirical)

    def matrix(entries: np.ndarray) -> Any:
        return sparse.csr_array((entries, (rows, cols)), (size, size))

    def likelihood(entries: np.ndarray) -> tuple[float, np.ndarray]:
        factor = cholesky(matrix(entries).toarray())
        if factor is None:
            return -np.inf, np.empty(0)
        return 2 * np.log(np.diag(factor)).sum() - target @ entries, factor

    def curvature(step: np.ndarray) -> np.ndarray:
        halfway = np.ascontiguousarray((matrix(step) @ covariance).T)
        return _listed_products(covariance, halfway, rows, cols)

    def rough_inverse(gap: np.ndarray) -> np.ndarray:
        return (precision @ matrix(gap) @ precision)[rows, cols]

    entries, covariance = (rows == cols).astype(np.float64), np.eye(size)
    value, shape = likelihood(entries)[0], (len(rows), len(rows))
    for _ in range(100):
        gap = covariance[rows, cols] - target
        if np.abs(gap).max() < 1e-6:
            break
        precision = matrix(entries)
        hessian, rough = (LinearOperator(shape, f, dtype=float) for f in (curvature, rough_inverse))
        step = cg(hessian, gap, rtol=0.05, maxiter=200, M=rough)[0]
        for length in 0.5 ** np.arange(40):
            tried, factor = likelihood(entries + length * step)
            if tried > value:
                break
        else:
            break
        entries, value = entries + length * step, tried
        inverse = invert_lower(factor)
        covariance = interruptible(np.matmul, inverse.T, inverse)
    return covariance * scales


@compiled
def _listed_products(
    a: np.ndarray, b: np.ndarray, rows: np.ndarray, cols: np.ndarray
) -> np.ndarray:
    """The entries of ``a @ b.T`` at `rows` and `cols`."""
    out = np.empty(len(rows))
    for entry in range(len(rows)):
        left, right, total = a[rows[entry]], b[cols[entry]], 0.0
        for at in range(len(left)):
            total += left[at] * right[at]
        out[entry] = total
    return out

"""The algebra of kernel ridge regression, with exact leave-one-group-out.

Rows are images, each followed by its virtual copies. All of it runs on the calling thread.
"""

import numpy as np

from gmdbook.compute.cholesky import inverse_factor
from gmdbook.compute.matrices import dots, squared_lengths, times
from gmdbook.compute.products import COLUMNS, pack, product
from gmdbook.compute.simd import LANES, padded
from gmdbook.compute.threads import blocks, checkpoint

#: Narrow bands waste little work above the diagonal.
_BAND = 3 * COLUMNS
#: Between rows of a larger squared length, float32's rounding would outweigh the ridge.
_FAR = 100.0


def lower_distances(rows: np.ndarray, first: int = 0) -> np.ndarray:
    """Squared distances (n − first, n) of the `rows` from `first` on to all earlier ones.

    What lies right of a row's own column is not meaningful.
    """
    result = np.zeros((len(rows) - first, len(rows)), np.float32)
    panels, lengths = pack(rows), squared_lengths(rows)
    for band in blocks(len(result), _BAND):
        checkpoint()
        own = slice(first + band.start, first + band.stop)
        target = result[band, : own.stop]
        found = product(rows[own], panels[: padded(own.stop) // LANES])
        np.multiply(found[:, : own.stop], -2, out=target)
        target += lengths[: own.stop]
        target += lengths[own, None]
    # The virtual copies of nearly equal images lie far out, and close together.
    far = np.flatnonzero(lengths > _FAR)
    precise = rows[far].astype(np.float64)
    squares, later = squared_lengths(precise), np.flatnonzero(far >= first)
    for band in blocks(len(later), _BAND):
        checkpoint()
        own_rows = later[band]
        exact = squares[own_rows, None] + squares - 2 * precise[own_rows] @ precise.T
        result[np.ix_(far[own_rows] - first, far)] = exact
    np.fill_diagonal(result[:, first:], 0)
    return result


def kernel_factor(
    distances: np.ndarray, sharpness: float, ridges: np.ndarray, earlier: np.ndarray | None = None
) -> np.ndarray:
    """A lower triangle F with FᵀF = (exp(−sharpness · distances) + ridges)⁻¹.

    If F is known for the `earlier` rows, `distances` and `ridges` are those of the later ones.
    """
    kernel = np.multiply(distances, np.float32(-sharpness))
    np.exp(kernel, out=kernel)
    first = kernel.shape[1] - len(kernel)
    kernel.flat[first :: kernel.shape[1] + 1] += ridges
    if earlier is None:
        return inverse_factor(kernel)
    # One step of the blocked Cholesky inverse: the new rows, given the earlier ones.
    below = dots(earlier, kernel[:, :first]).T
    corner = inverse_factor(kernel[:, first:] - dots(below, below))
    factor = np.pad(earlier, (0, len(kernel)))
    factor[first:] = np.hstack([-times(times(corner, below), earlier), corner])
    return factor


def solve_ridge(
    factor: np.ndarray, targets: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the kernel with this `factor` to the images' `targets` (images, classes).

    Returns the rows' coefficients (rows, classes), and each image's scores (images, classes) from
    a fit without its group and their copies.
    """
    copies = len(factor) // len(targets)
    coefficients = factor.T @ times(factor, np.repeat(targets, copies, axis=0))
    scores, order = targets.astype(np.float64), np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    # Leaving rows out changes their scores by their coefficients over their block of the inverse.
    for size in np.unique(sizes):
        checkpoint()
        members = order[sizes == size].reshape(-1, size)
        rows = (members[..., None] * copies + np.arange(copies)).reshape(len(members), -1)
        if rows.shape[1] == 1:
            inverses = squared_lengths(factor.T)[rows, None]
        else:
            grouped = factor.T[rows]
            inverses = grouped @ grouped.transpose(0, 2, 1)
        scores[members] -= np.linalg.solve(inverses.astype(float), coefficients[rows])[:, ::copies]
    return coefficients, scores

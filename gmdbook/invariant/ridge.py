"""Gaussian kernels whose weights are fitted by ridge regression, with exact leave-one-out."""

import numpy as np

from gmdbook.compute.cholesky import inverse_factor
from gmdbook.compute.matrices import squared_lengths, times
from gmdbook.compute.products import COLUMNS, pack, product
from gmdbook.compute.simd import LANES, padded
from gmdbook.compute.threads import blocks, checkpoint

_BAND = 6 * COLUMNS
#: Between rows of a larger squared length, float32's rounding would outweigh the ridge.
_FAR = 100.0


def lower_distances(rows: np.ndarray) -> np.ndarray:
    """Squared distances between `rows`, (n, n). Only the lower triangle is meaningful."""
    result = np.zeros((len(rows), len(rows)), np.float32)
    panels, lengths = pack(rows), squared_lengths(rows)
    for band in blocks(len(rows), _BAND):
        checkpoint()
        needed = panels[: padded(band.stop) // LANES]
        target = result[band, : band.stop]
        np.multiply(product(rows[band], needed)[:, : band.stop], -2, out=target)
        target += lengths[: band.stop]
        target += lengths[band, None]
    # The virtual copies of nearly equal images lie far out, and close together.
    far = np.flatnonzero(lengths > _FAR)
    precise = rows[far].astype(np.float64)
    squares = squared_lengths(precise)
    for band in blocks(len(far), _BAND):
        checkpoint()
        result[np.ix_(far[band], far)] = (
            squares[band, None] + squares - 2 * precise[band] @ precise.T
        )
    np.fill_diagonal(result, 0)
    return result


def fit_ridge(
    distances: np.ndarray, sharpness: float, ridges: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the kernel exp(−sharpness · distance) to `targets` (images, classes).

    `distances` is the lower triangle for all rows: each image, followed by its virtual copies.
    `ridges` has one value an image. Returns the rows' coefficients (rows, classes), and each
    image's scores (images, classes) from a fit without it and its copies.
    """
    count, copies = len(targets), len(distances) // len(targets)
    factor = np.multiply(distances, np.float32(-sharpness))
    np.exp(factor, out=factor)
    factor.flat[:: len(factor) + 1] += np.repeat(ridges, copies)
    factor = inverse_factor(factor)
    # The kernel matrix has the inverse factor.T @ factor.
    columns = np.ascontiguousarray(factor.T)
    coefficients = times(columns, times(factor, np.repeat(targets, copies, axis=0)))
    # Leaving rows out changes their scores by their coefficients over their block of the inverse.
    grouped = columns.reshape(count, copies, -1)
    inverse_blocks = (grouped @ grouped.transpose(0, 2, 1)).astype(np.float64)
    first_rows = np.linalg.solve(inverse_blocks, np.eye(copies)[0])
    changes = np.einsum("nc,nck->nk", first_rows, coefficients.reshape(count, copies, -1))
    return np.ascontiguousarray(coefficients), targets - changes

"""Which images to label next, so that the classifier learns most from them."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from gmdbook.compute.blas import serial_blas
from gmdbook.compute.matrices import dots, squared_lengths
from gmdbook.evaluation.quick import Descriptions
from gmdbook.inputs.arrays import even_sample
from gmdbook.invariant.embedding import joined

#: A batch is chosen among this many of the least sure images, and given as many known ones.
_CANDIDATES = 800
#: The Gaussian process's kernel and noise, and the power to which doubts are raised.
_SHARPNESS, _NOISE, _POWER = 1.0, 0.05, 2


def most_instructive(
    described: Descriptions,
    known: np.ndarray,
    pool: np.ndarray,
    logs: np.ndarray | None,
    count: int,
) -> np.ndarray:
    """`count` of the positions in `pool`, given the labelled ones and the pool's log posteriors.

    Kernel ridge regression is the mean of a Gaussian process, whose variance does not depend on
    the labels. Each pick is the image whose label would remove most variance from the images that
    the classifier is unsure of. So a batch is doubtful, typical and varied at once. Before there is
    a classifier, `logs` is None, and the batch is a fair cross-section of the folder.
    """
    doubts = np.ones(len(pool))
    if logs is not None:
        second, best = np.sort(np.exp(logs), axis=1)[:, -2:].T
        doubts = (1 - best + second) ** _POWER + 1e-6
    shuffled = np.random.default_rng(0).permutation(len(pool))
    listed = shuffled[np.argsort(-doubts[shuffled], kind="stable")[:_CANDIDATES]]
    pool, doubts = pool[listed], doubts[listed].astype(np.float32)
    known = known[even_sample(len(known), _CANDIDATES)]
    points = joined(
        described.settings.shares, [each[np.append(known, pool)] for each in described.points]
    )
    lengths = squared_lengths(points)
    kernel = np.exp(
        np.float32(_SHARPNESS) * (2 * dots(points, points) - lengths - lengths[:, None])
    )
    covariance, n, picks = kernel[len(known) :, len(known) :].copy(), len(known), []
    with serial_blas():
        if n:
            factor = cholesky(
                kernel[:n, :n] + np.float32(_NOISE) * np.eye(n, dtype="f4"), lower=True
            )
            explained = solve_triangular(factor, kernel[:n, n:], lower=True)
            covariance -= explained.T @ explained
        for _ in range(min(count, len(pool))):
            variances = covariance.diagonal() + np.float32(_NOISE)
            gains = np.square(covariance) @ doubts / variances
            gains[picks] = -1
            picks.append(pick := int(gains.argmax()))
            covariance -= np.outer(covariance[pick], covariance[pick] / variances[pick])
    return pool[picks]

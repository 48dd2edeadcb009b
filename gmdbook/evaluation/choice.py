"""Which images to label next, so that the classifier learns most from them."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from gmdbook.compute.blas import serial_blas
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.evaluation.quick import Descriptions
from gmdbook.inputs.arrays import even_sample
from gmdbook.invariant.embedding import joined
from gmdbook.invariant.ridge import lower_distances

#: A batch is chosen among this many of the least sure images, given up to twice as many known ones.
CANDIDATES = 400
#: Squared distances add up over views, so threads share them out. Fewer cost more to add.
_VIEWS_PER_TASK = 4
#: The Gaussian process's kernel and noise, and the power to which doubts are raised. These did best
#: in cross-validation on the training images of four folders, and better than the doubt alone.
_SHARPNESS, _NOISE, _POWER = np.float32(1), np.float32(0.05), 6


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
        doubts = 1 - best + second + 1e-12
    shuffled = np.random.default_rng(0).permutation(len(pool))
    listed = shuffled[np.argsort(-doubts[shuffled], kind="stable")[:CANDIDATES]]
    weights = ((doubts[listed] / doubts.max()) ** _POWER + 1e-9).astype(np.float32)
    pool, known, picks = pool[listed], known[even_sample(len(known), 2 * CANDIDATES)], list[int]()
    with serial_blas():
        covariance = _unexplained(described, known, pool)
        for _ in range(min(count, len(pool))):
            variances = covariance.diagonal() + _NOISE
            gains = np.square(covariance) @ weights / variances
            gains[picks] = -1
            picks.append(pick := int(gains.argmax()))
            covariance -= np.outer(covariance[pick], covariance[pick] / variances[pick])
    return pool[picks]


def _unexplained(described: Descriptions, known: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """The covariance among the `pool` that is left once the `known` have labels."""
    n, both = len(known), np.append(known, pool)

    def distances(views: slice) -> np.ndarray:
        points = [each[both] for each in described.points[views]]
        return lower_distances(joined(described.settings.shares[views], points))

    parts = map_threads(distances, blocks(len(described.points), _VIEWS_PER_TASK))
    lower = np.tril(np.exp(-_SHARPNESS * sum(parts)))
    kernel = lower + np.tril(lower, -1).T
    if not n:
        return kernel
    factor = cholesky(kernel[:n, :n] + _NOISE * np.eye(n, dtype=np.float32), lower=True)
    explained = solve_triangular(factor, kernel[:n, n:], lower=True)
    return kernel[n:, n:] - explained.T @ explained

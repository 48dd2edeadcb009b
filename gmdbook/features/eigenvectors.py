"""The eigenvalues and eigenvectors of a covariance, from which PCA and LDA are found."""

import threading
from typing import Self

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from gmdbook.compute.budgets import SMALL_BLOCK
from gmdbook.compute.products import add_outer_products, mirrored, pack, product
from gmdbook.compute.threads import QUICK_ENTRIES, blocks, checkpoint, interruptible, map_threads
from gmdbook.densities.mixtures.covariances import check_matrices
from gmdbook.inputs.training import TrainingSet

#: The rows and the depth of one task in a large product.
_HEIGHT, _DEPTH = 192, 4096
#: Smaller matrices are decomposed whole.
_LEAST_ITERATED = 512
#: After this many restarts the whole decomposition would have been quicker.
_MOST_RESTARTS = 100


class Spectrum:
    """The covariance about each sample's class mean, with `count` leading axes or with all.

    With fewer samples than features, the work and the axes stay within the span of the samples.

    Attributes
    ----------
    variances : the eigenvalues, falling, once `solve` has run.
    total : the sum of all eigenvalues.
    """

    def __init__(self, training: TrainingSet, means: np.ndarray, count: int | None = None) -> None:
        n_samples, features = training.rows.shape
        size = min(n_samples, features)
        check_matrices(4, size)
        iterated = count if count and size >= max(_LEAST_ITERATED, 8 * count) else 0
        self._offsets, pairs = None, None
        if n_samples >= features:
            moments = _scatter(training, means.astype(np.float32))
            pairs = _leading_pairs(moments, iterated) if iterated else None
        elif iterated:
            self._offsets = class_offsets(training, means, np.float32)
            moments = gram(self._offsets)
            pairs = _leading_pairs(moments, iterated)
        if n_samples < features and pairs is None:
            self._offsets = class_offsets(training, means, np.float64)
            moments = gram(self._offsets)
        self.total = float(np.trace(moments, dtype=np.float64)) / n_samples
        self._unsolved, self._lock = (moments, pairs, count, n_samples), threading.Lock()

    def solve(self) -> Self:
        """Find the axes, once. Unlike the sums this takes one thread, so others may work beside."""
        with self._lock:
            if not hasattr(self, "variances"):
                moments, pairs, count, n_samples = self._unsolved
                sums, self._vectors = pairs or _exact_pairs(moments, count)
                # What lies within the rounding of the sums is no variance at all.
                rounding = _rounding(moments, self._vectors) if self._offsets is None else 0
                self.variances = np.where(sums > rounding + 1e-14 * sums[0], sums, 0) / n_samples
                del self._unsolved
        return self

    def axes(self) -> np.ndarray:
        """The unit eigenvectors as rows."""
        if self._offsets is None:
            return self._vectors.T
        long = interruptible(np.matmul, self._vectors.T.astype(self._offsets.dtype), self._offsets)
        # Unlike a division by the lengths, this also completes the axes that have no variance.
        return interruptible(np.linalg.qr, long.T.astype(np.float64, copy=False))[0].T


def _rounding(moments: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """What float32 sums may add along each column of `vectors`: more if it mixes many features."""
    sizes = np.sqrt(np.diag(moments))
    return 8e-7 * (sizes @ np.abs(vectors)) * np.sqrt(sizes**2 @ vectors**2)


def _exact_pairs(moments: np.ndarray, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    size = len(moments)
    if count and 4 * count <= size and moments.size <= QUICK_ENTRIES:
        values, vectors = linalg.eigh(moments, subset_by_index=(size - count, size - 1))
    else:
        values, vectors = interruptible(np.linalg.eigh, moments)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])


def _leading_pairs(moments: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The leading eigenvalues and eigenvectors, by Lanczos iteration.

    None if that fails, or if they fall too steeply for sums that were made in float32.
    """
    size, scale = len(moments), np.diag(moments).max() or 1.0

    def times(vector: np.ndarray) -> np.ndarray:
        checkpoint()
        return linalg.blas.dsymv(1 / scale, moments.T, vector)

    operator = LinearOperator(moments.shape, times, dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(size)
    try:
        values, vectors = eigsh(operator, count, which="LA", v0=start, maxiter=_MOST_RESTARTS)
    except ArpackError:
        return None
    if values[0] <= 1e-4 * values[-1]:
        return None
    return values[::-1] * scale, np.ascontiguousarray(vectors[:, ::-1])


def _roots(training: TrainingSet) -> np.ndarray:
    return np.sqrt(training.weights / training.weights.mean())[:, None]


def class_offsets(training: TrainingSet, means: np.ndarray, dtype: type) -> np.ndarray:
    """Each sample's weighted offset from its class mean."""
    offsets: np.ndarray = np.empty(training.rows.shape, dtype)
    means, roots = means.astype(dtype), _roots(training)

    def fill(part: slice) -> None:
        own = means[training.labels[part]] if len(means) > 1 else means
        np.subtract(training.rows[part], own, out=offsets[part])
        if (roots[part] != 1).any():
            offsets[part] *= roots[part]

    map_threads(fill, blocks(len(offsets), 2 * SMALL_BLOCK // offsets.shape[1]))
    return offsets


def gram(rows: np.ndarray) -> np.ndarray:
    """``rows @ rows.T`` as float64, in short tasks that each fill a strip of one triangle."""
    total = np.zeros((len(rows), len(rows)))
    single = rows.dtype == np.float32
    for depth in blocks(rows.shape[1], _DEPTH):
        slab = np.ascontiguousarray(rows[:, depth]) if single else rows[:, depth]

        def add(part: slice, slab: np.ndarray = slab) -> None:
            above, own = slab[: part.stop], slab[part]
            found = product(above, pack(own))[:, : len(own)] if single else above @ own.T
            total[: part.stop, part] += found

        map_threads(add, blocks(len(rows), _HEIGHT)[::-1])
    for part in blocks(len(rows), _HEIGHT):
        total[part, : part.start] = total[: part.start, part].T
    return total


def _scatter(training: TrainingSet, means: np.ndarray) -> np.ndarray:
    """The sum of the weighted offsets' outer products: float32 in a block, float64 across them."""
    count, features = training.rows.shape
    large, roots = features**2 > QUICK_ENTRIES, _roots(training).astype(np.float32)

    def summed(parts: list[slice]) -> np.ndarray:
        total = np.zeros((features, features))
        for part in parts:
            checkpoint()
            offsets = training.rows[part] - (
                means[training.labels[part]] if len(means) > 1 else means
            )
            if (roots[part] != 1).any():
                offsets *= roots[part]
            if large:
                total += gram(offsets.T)
            else:
                add_outer_products(offsets, total)
        return total

    if large:
        return summed(blocks(count, 2048))
    parts = blocks(count, max(512, SMALL_BLOCK // 2 // features))
    interleaved = [parts[first::8] for first in range(min(8, len(parts)))]
    return mirrored(np.sum(map_threads(summed, interleaved), axis=0))

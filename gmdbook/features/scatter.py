"""The scatter within and between classes (1.14), (1.15), and the directions that LDA keeps."""

import dataclasses

import numpy as np
from scipy.linalg import cho_solve

from gmdbook.compute.cholesky import cholesky
from gmdbook.compute.threads import interruptible
from gmdbook.densities.mixtures.covariances import check_matrices
from gmdbook.features.eigenvectors import Spectrum, class_offsets, gram
from gmdbook.features.projection import class_means
from gmdbook.inputs.training import TrainingSet


class Scatter:
    """S_b by the weighted class means, and S_w in a form that suits any shrinkage."""

    #: The trace of S_w.
    _total: float

    def __init__(self, training: TrainingSet) -> None:
        self.means = class_means(training)
        shares = np.bincount(training.labels, training.weights) / training.weights.sum()
        self.mean = shares @ self.means
        self._between = np.sqrt(shares)[:, None] * (self.means - self.mean)  # (1.15)

    def prepare(self) -> None:
        """Do now what all shrinkages share. It takes one thread."""

    def discriminants(self, shrinkage: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` leading eigenvectors of S_w⁻¹ S_b as rows, and their eigenvalues."""
        # With one sample per class, the spread between the classes is the only scale there is.
        between = np.square(self._between).sum()
        scale = self._total if self._total > 1e-14 * between else between or 1.0
        return self._leading(max(shrinkage, 1e-9) * scale / len(self.mean), count)

    def _leading(self, ridge: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


def scatter_of(training: TrainingSet, clusters: np.ndarray) -> Scatter:
    """The scatter of `training` with its rows in `clusters`, in the form that is smaller."""
    samples, features = training.rows.shape
    form = _ByFeatures if samples >= features else _BySamples
    return form(dataclasses.replace(training, labels=clusters))


class _ByFeatures(Scatter):
    """S_w by its eigenvectors."""

    def __init__(self, training: TrainingSet) -> None:
        super().__init__(training)
        self._within = Spectrum(training, self.means)  # (1.14)
        self._total = self._within.total

    def prepare(self) -> None:
        self._within.solve()

    def _leading(self, ridge: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        axes, factors = self._within.solve().axes(), (self._within.variances + ridge) ** -0.5
        whitened = interruptible(np.matmul, self._between, axes.T) * factors
        columns, lengths, _ = interruptible(np.linalg.svd, whitened.T, full_matrices=False)
        return interruptible(np.matmul, columns.T[:count] * factors, axes), lengths[:count] ** 2


class _BySamples(Scatter):
    """S_w by the samples' offsets from their class means, for fewer samples than features."""

    def __init__(self, training: TrainingSet) -> None:
        check_matrices(4, len(training.labels))
        super().__init__(training)
        self._offsets = class_offsets(training, self.means, np.float64)  # (1.14)
        self._gram = gram(self._offsets)
        self._overlaps = interruptible(np.matmul, self._offsets, self._between.T)
        self._total = float(np.trace(self._gram)) / len(self._gram)

    def _leading(self, ridge: float, count: int) -> tuple[np.ndarray, np.ndarray]:
        widened = self._gram.copy()
        np.einsum("ii->i", widened)[:] += len(widened) * ridge
        if (factor := cholesky(widened)) is None:
            return self._leading(10 * ridge, count)
        # Woodbury's identity gives the class means times (S_w + ridge)⁻¹.
        mixes = cho_solve((factor.T, False), self._overlaps, check_finite=False)
        solved = (self._between - interruptible(np.matmul, mixes.T, self._offsets)) / ridge
        small = interruptible(np.matmul, solved, self._between.T)
        values, vectors = interruptible(np.linalg.eigh, small)
        values, vectors = values[::-1][:count].clip(0), vectors.T[::-1][:count]
        lengths = np.sqrt(np.where(values > 1e-14 * values[0], values, np.inf))
        return interruptible(np.matmul, vectors / lengths[:, None], solved), values

"""Tangents as statistics: their covariance (7.27), and their estimation from data (§7.1.3)."""

import dataclasses
import functools
from typing import Any

import numpy as np

from gmdbook.compute.budgets import SMALL_BLOCK
from gmdbook.compute.cholesky import invert_lower
from gmdbook.compute.products import pack, product
from gmdbook.compute.threads import blocks, interruptible, map_threads
from gmdbook.densities.mixtures.components import Components
from gmdbook.densities.mixtures.covariances import check_matrices
from gmdbook.densities.mixtures.moments import expect
from gmdbook.densities.mixtures.samples import Samples
from gmdbook.distances.tangent import Tangent
from gmdbook.errors import GmdbookError, check_count
from gmdbook.images.tangents import TangentSource
from gmdbook.inputs.arrays import check_rows, even_sample
from gmdbook.inputs.training import check_labels

#: A mean over more images than this hardly changes.
_MOST_IMAGES = 8192


def tangent_covariance(samples: Samples, tangents: Tangent, full: bool) -> np.ndarray:
    """The sum in (7.27), scaled to a mean variance of one: (dimensions,) or a whole matrix.

    Raw tangents differ in size by orders of magnitude, so each kind gets the same mean energy.
    """
    metric, dimensions = tangents.bind(samples.space), samples.space.dimensions
    count, training = max(metric.n_observation, metric.n_reference), samples.training
    chosen = even_sample(len(samples), _MOST_IMAGES)
    roots = np.sqrt(training.weights[chosen] / training.weights.mean()).astype(np.float32)
    parts = blocks(len(chosen), SMALL_BLOCK // training.rows.shape[1])

    def vectors(part: slice) -> np.ndarray:
        stacks = metric.stacks(training.rows[chosen[part]], count)
        return stacks[:, 1:, :dimensions] * roots[part, None, None]

    def squares(part: slice) -> np.ndarray:
        return np.square(vectors(part), dtype=np.float64).sum(axis=0)

    variances = np.sum(map_threads(squares, parts), axis=0)
    energies = variances.mean(axis=1) * max(1, variances.any(axis=1).sum())
    gains = np.divide(1, energies, out=np.zeros(count), where=energies > 0)
    if not full:
        return gains @ variances
    total = np.zeros((dimensions, dimensions))
    for part in parts:
        scaled = (vectors(part) * np.sqrt(gains)[:, None]).reshape(-1, dimensions)
        total += interruptible(np.matmul, scaled.T, scaled)
    return total


def class_tangents(samples: Samples, single: Components, count: int) -> np.ndarray:
    """The directions in which each class varies most, measured against the pooled covariance.

    `single` has one density per class. The result is (classes, count, features), in the input's
    units, and maximises (7.30).
    """
    dimensions = single.space.dimensions
    check_count("n_tangents", count, 0, dimensions - 1)
    check_matrices(len(single), dimensions)
    shares = np.bincount(samples.labels, samples.weights)
    pooled = np.average(single.covariances[single.owners], axis=0, weights=shares)
    pooled = np.diag(pooled) if pooled.ndim == 1 else pooled
    spherical = single.replace(covariances=np.eye(dimensions)[None], pooling="global")
    factor = interruptible(np.linalg.cholesky, pooled)
    inverse = invert_lower(factor)

    def leading(scatter: np.ndarray) -> np.ndarray:
        # S v = λ Σ v is an ordinary eigenproblem once Σ is whitened, and the tangents are Σ v.
        return (factor @ np.linalg.eigh(inverse @ scatter @ inverse.T)[1][:, -count:]).T[::-1]

    scatters = expect(samples, spherical, hard=True)[1].second
    tangents = [interruptible(leading, scatter) for scatter in scatters]
    return single.as_inputs(np.array(tangents)).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LocalTangents(TangentSource):
    """Tangents estimated for each image from its neighbours: (7.30) with one reference at a time.

    They are the principal directions of the differences to its `n_neighbors` nearest in `X`, all
    from the class of the very nearest. Pass it as ``gb.Tangent(tangents=...)``. For features that
    are not pixels, give the classifier ``image_shape=(1, features)``.

    Parameters
    ----------
    X, y : the training images (n, height, width[, channels]) or (n, features), and their labels.
    n_tangents : how many directions.
    n_neighbors : how many differences they are estimated from.

    Examples
    --------
    >>> line = np.array([[[0, 0]], [[1, 0]], [[2, 0]]])
    >>> np.abs(LocalTangents(line, [0, 0, 0], n_tangents=1).vectors(line[:1], 0)).round(2)
    array([[[[2.24, 0.  ]]]], dtype=float32)
    """

    X: Any
    y: Any
    n_tangents: int = 7
    n_neighbors: int = 40

    def __post_init__(self) -> None:
        check_count("n_neighbors", self.n_neighbors, check_count("n_tangents", self.n_tangents))
        rows = check_rows(self.X)[0].copy()
        object.__setattr__(self, "X", rows)
        labels = np.unique(check_labels(self.y, len(rows)), return_inverse=True)[1]
        object.__setattr__(self, "y", labels)

    def __repr__(self) -> str:
        return f"LocalTangents(n_tangents={self.n_tangents}, n_neighbors={self.n_neighbors})"

    @functools.cached_property
    def _prepared(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centre = self.X.mean(axis=0)
        return centre, pack(self.X - centre), np.square(self.X - centre).sum(axis=1)

    def vectors(self, images: np.ndarray, background: float) -> np.ndarray:
        rows = np.asarray(images, np.float32).reshape(len(images), -1)
        if rows.shape[1] != self.X.shape[1]:
            raise GmdbookError(
                f"LocalTangents has {self.X.shape[1]} features, but the images {rows.shape[1]}. "
                "Under gb.VirtualData, use pad=False."
            )
        out = np.zeros((len(rows), self.n_tangents, rows.shape[1]), np.float32)
        for part in blocks(len(rows), 128):
            found = self._principal_differences(rows[part])
            out[part, : found.shape[1]] = found
        return out.reshape(len(rows), self.n_tangents, *images.shape[1:])

    def _principal_differences(self, rows: np.ndarray) -> np.ndarray:
        centre, panels, lengths = self._prepared
        distances = lengths - 2 * product(rows - centre, panels)[:, : len(lengths)]
        distances[self.y[distances.argmin(axis=1), None] != self.y] = np.inf
        # One more, since a training image finds itself.
        count = min(self.n_neighbors + 1, len(lengths))
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        same_class = np.isfinite(np.take_along_axis(distances, nearest, axis=1))
        differences = (self.X[nearest] - rows[:, None]) * same_class[:, :, None]
        energies, mixes = np.linalg.eigh(differences @ differences.mT)
        mixes *= (energies > 1e-6 * energies[:, -1:])[:, None]
        return mixes.mT[:, ::-1][:, : self.n_tangents] @ differences

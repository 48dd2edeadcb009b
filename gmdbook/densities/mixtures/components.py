"""The parameters of one Gaussian mixture for each class (4.4)."""

import dataclasses
import functools
from typing import Self

import numpy as np

from gmdbook.compute.cholesky import whitener
from gmdbook.compute.threads import interruptible
from gmdbook.distances.space import Space
from gmdbook.values import Record


@dataclasses.dataclass(frozen=True, eq=False)
class Components(Record):
    """Weighted Gaussians in `space`, sorted by class. Every class has at least one.

    Attributes
    ----------
    labels : (m,) class positions.
    weights : (m,) sum to one within each class.
    means : (m, dimensions).
    covariances : (g, dimensions) variances, or (g, dimensions, dimensions) matrices.
    pooling : "global", "class" or "none": whether g counts one, the classes or the components.
    images : (m, features) each component's mean input, centred, if `space` is a projection.
    """

    space: Space
    labels: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    pooling: str
    images: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """Which of `covariances` each component has: (m,)."""
        if self.pooling == "none":
            return np.arange(len(self))
        return self.labels * (self.pooling == "class")

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """The number of components of each class."""
        return np.bincount(self.labels)

    @functools.cached_property
    def spans(self) -> list[slice]:
        """Where each class's components are."""
        stops = np.cumsum(self.sizes).tolist()
        return list(map(slice, [0, *stops], stops))

    @functools.cached_property
    def whiteners(self) -> list[np.ndarray]:
        """The inverse of each covariance matrix's lower Cholesky factor."""
        return [whitener(covariance).astype(np.float32) for covariance in self.covariances]

    def whitened_space(self, owner: int) -> Space:
        """The space of the Mahalanobis distance under ``covariances[owner]``."""
        if self.covariances.ndim == 2:
            return self.space.whitened(self.covariances[owner])
        inverse = self.whiteners[owner]
        gain = self.space.log_gain + float(np.log(np.diag(inverse), dtype=np.float64).sum())
        return dataclasses.replace(self.space.projected(inverse), log_gain=gain)

    @property
    def unit(self) -> float:
        """The length, in the input's or the projection's units, of one step in `space`."""
        assert self.space.weights is not None
        return 1 / float(self.space.weights[0])

    @functools.cached_property
    def centres(self) -> np.ndarray:
        """The means in the input's units, float32 (m, features).

        Behind a projection each is the input nearest its mean image that projects onto the mean,
        so that it can be shown, and has tangents.
        """
        if self.images is None or self.space.matrix is None:
            offsets = self.as_inputs(self.means)
        else:
            missing = self.means - self.images @ (self.space.matrix.T / self.unit)
            offsets = self.images + self.as_inputs(missing)
        return (self.space.centre + offsets).astype(np.float32)

    def as_inputs(self, directions: np.ndarray) -> np.ndarray:
        """The shortest input differences that `space` maps to `directions` (..., dimensions)."""
        if self.space.matrix is None:
            return directions * self.unit
        return directions @ np.linalg.pinv(self.space.matrix.astype(np.float64)).T * self.unit

    def replace(self, **changes: object) -> Self:
        """A copy with other fields."""
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    def take(self, chosen: np.ndarray) -> Self:
        """The components at the rising positions `chosen`. One taken twice halves its weight."""
        labels, weights = self.labels[chosen], (self.weights[chosen] / np.bincount(chosen)[chosen])
        return self.replace(
            labels=labels,
            weights=weights / np.bincount(labels, weights)[labels],
            means=self.means[chosen],
            covariances=self.covariances[chosen] if self.pooling == "none" else self.covariances,
            images=None if self.images is None else self.images[chosen],
        )

    def draw(self, chosen: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """One random input from each of the `chosen` components: float32 (n, features)."""
        noise = generator.standard_normal((len(chosen), self.space.dimensions))
        owners = self.owners[chosen]
        if self.covariances.ndim == 2:
            noise *= np.sqrt(self.covariances[owners])
        else:
            for owner in np.unique(owners):
                factor = interruptible(np.linalg.cholesky, self.covariances[owner])
                noise[owners == owner] = interruptible(np.matmul, noise[owners == owner], factor.T)
        return (self.centres[chosen] + self.as_inputs(noise)).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Stage(Record):
    """Where a splitting run stood with up to `limit` densities per class.

    ``history`` is the mean log-likelihood of a sample before each of the stage's EM steps.
    """

    limit: int
    components: Components
    history: np.ndarray
    converged: bool

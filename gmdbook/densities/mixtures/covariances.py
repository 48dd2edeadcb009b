"""The M-step (4.10)–(4.12), for each shape of covariance and each pooling (4.6), (4.7)."""

import dataclasses

import numpy as np

from gmdbook.compute.cholesky import cholesky
from gmdbook.densities.mixtures.components import Components
from gmdbook.densities.mixtures.moments import Sums
from gmdbook.densities.mixtures.neighbourhoods import (
    NEIGHBOURHOODS,
    linked_pixels,
    structured_covariance,
)
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError, check_choice
from gmdbook.inputs.arrays import need_pixels

SHAPES = ("spherical", "diag", "full", *NEIGHBOURHOODS)
POOLINGS = ("global", "class", "none")
#: Whole matrices are refused past this many numbers in all: 2 GB, and EM holds a few copies.
MOST_ENTRIES = 1 << 28
#: A component with a smaller share of its class is empty.
_EMPTY = 1e-10


@dataclasses.dataclass(frozen=True)
class CovarianceModel:
    """What is estimated: a `shape` of `SHAPES`, a `pooling`, and the `floor` (dimensions,).

    Variances are raised to the floor. A whole matrix has it added to its diagonal.
    """

    shape: str
    pooling: str
    floor: np.ndarray

    def __post_init__(self) -> None:
        check_choice("covariance", self.shape, SHAPES)
        check_choice("pooling", self.pooling, POOLINGS)

    @property
    def full(self) -> bool:
        """Whether covariances are whole matrices."""
        return self.shape not in ("spherical", "diag")

    def check(self, space: Space, n_classes: int, n_components: int) -> None:
        """Refuse what has no meaning in `space`, or would not fit in memory."""
        if self.shape in NEIGHBOURHOODS:
            need_pixels(space.image_shape, f"covariance={self.shape!r}")
            if space.matrix is not None:
                raise GmdbookError(
                    f"covariance={self.shape!r} links neighbouring pixels, so it has no meaning "
                    "behind a projection."
                )
        if self.full:
            check_matrices(n_components if self.pooling == "none" else n_classes, space.dimensions)

    def start(self, variances: np.ndarray) -> np.ndarray:
        """Covariances that begin as `variances` (g, dimensions)."""
        if self.shape == "spherical":
            spherical = np.maximum(variances.mean(axis=1), self.floor.mean())
            return np.repeat(spherical[:, None], variances.shape[1], axis=1)
        variances = np.maximum(variances, self.floor)
        return variances[:, None] * np.eye(variances.shape[1]) if self.full else variances

    def maximise(self, components: Components, moments: Sums) -> Components:
        """The components under which the moments are most likely, without the empty ones."""
        labels, counts = components.labels, np.maximum(moments.counts, 1e-300)
        class_counts = np.bincount(labels, counts)
        steps = moments.first / counts[:, None]
        # The moments were taken about the earlier means.
        if self.pooling == "none":
            moved = (
                steps[:, :, None] * moments.first[:, None] if self.full else steps * moments.first
            )
            sizes = counts
        else:
            pairs = [(steps[span], moments.first[span]) for span in components.spans]
            moved = np.array([a.T @ b if self.full else (a * b).sum(axis=0) for a, b in pairs])
            sizes = class_counts  # (4.6)
        scatters = moments.second - moved  # (4.12)
        if self.pooling == "global":
            scatters, sizes = scatters.sum(axis=0, keepdims=True), sizes.sum(keepdims=True)  # (4.7)
        scatters /= sizes.reshape(-1, *[1] * (scatters.ndim - 1))
        weights = counts / class_counts[labels]  # (4.10)
        updated = components.replace(
            weights=weights,
            means=components.means.astype(np.float32) + steps,  # (4.11)
            covariances=self.constrain(scatters, components.space),
        )
        return updated if weights.min() > _EMPTY else updated.take(np.flatnonzero(weights > _EMPTY))

    def constrain(self, covariances: np.ndarray, space: Space) -> np.ndarray:
        """Give empirical `covariances` this shape and floor. They may be overwritten."""
        if not self.full:
            return self.start(covariances)
        for covariance in covariances:
            _make_definite(covariance, self.floor)
            if self.shape in NEIGHBOURHOODS:
                covariance[:] = structured_covariance(covariance, space.image_shape, self.shape)
        return covariances


def count_parameters(components: Components, shape: str) -> int:
    """The free parameters of `components` whose covariances have this `shape`."""
    count, dimensions = components.means.shape
    each = {"spherical": 1, "diag": dimensions, "full": dimensions * (dimensions + 1) // 2}
    if shape in NEIGHBOURHOODS:
        each[shape] = (len(linked_pixels(components.space.image_shape, shape)[0]) + dimensions) // 2
    weights = count - len(components.sizes)
    return count * dimensions + weights + len(components.covariances) * each[shape]


def check_matrices(count: int, dimensions: int) -> None:
    """Refuse `count` whole covariance matrices that would not fit in memory."""
    if count * dimensions**2 > MOST_ENTRIES:
        raise GmdbookError(
            f"{count} covariance matrices of {dimensions} × {dimensions} pass the limit of "
            f"{MOST_ENTRIES:,} numbers. Use variances alone, more pooling, or a projection."
        )


def _make_definite(covariance: np.ndarray, floor: np.ndarray) -> None:
    """Add the floor, and more where float32 sums have left a singular matrix indefinite."""
    diagonal = np.einsum("ii->i", covariance)
    diagonal[:] = np.maximum(diagonal, 0) * (1 + 1e-6) + floor
    share = 1e-5
    while cholesky(covariance) is None:
        diagonal *= 1 + share
        share *= 10

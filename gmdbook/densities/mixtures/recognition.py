"""Trained components as references, so that any distance can stand in their exponent (§7.1)."""

import dataclasses
import functools

import numpy as np

from gmdbook.compute.blas import serial_blas
from gmdbook.densities.mixtures.components import Components
from gmdbook.densities.mixtures.scoring import Scorer, make_scorer
from gmdbook.densities.references import References
from gmdbook.distances.base import Distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.values import Record


@dataclasses.dataclass(frozen=True, eq=False)
class MixtureDensity(Record):
    """p(x|k) from `components`, with one of `distances` for all classes or one for each."""

    components: Components
    distances: tuple[Distance, ...] = (Euclidean(),)
    candidates: int | None = None
    summed: bool = True

    @functools.cached_property
    @serial_blas()
    def scorer(self) -> Scorer:
        """The scorer of all components, by the Mahalanobis distance."""
        return make_scorer(self.components)

    @functools.cached_property
    @serial_blas()
    def references(self) -> References:
        """The components as references. Those that share a covariance share a search."""
        components, owners = self.components, self.components.owners
        covariances, factors = components.covariances, np.ones(len(components))
        if covariances.ndim == 2 and not np.ptp(covariances, axis=1).any():
            # Spherical variances differ only by a factor.
            factors = covariances[owners, 0] / covariances.mean()
            common = np.full_like(covariances[:1], covariances.mean())
            components, owners = components.replace(covariances=common), 0 * owners
        kinds = components.labels * (len(self.distances) > 1)
        pairs, indices = np.unique(np.stack([owners, kinds], axis=1), axis=0, return_inverse=True)
        spaces = [components.whitened_space(owner) for owner in range(len(components.covariances))]
        return References(
            centres=components.centres,
            labels=components.labels,
            n_classes=len(components.sizes),
            log_weights=np.log(components.weights),
            space_indices=indices.ravel(),
            spaces=tuple(spaces[owner] for owner in pairs[:, 0]),
            distances=tuple(self.distances[kind] for kind in pairs[:, 1]),
            variance_factors=factors,
            candidates=self.candidates,
            positions=np.full(len(components), -1),
            groups=np.full(len(components), -1),
        )

    def log_densities(self, rows: np.ndarray) -> np.ndarray:
        """log p(x|k) of checked `rows`: (n, classes)."""
        components = self.components
        class_matrices = components.pooling == "class" and components.covariances.ndim == 3
        if self.distances == (Euclidean(),) and self.candidates is None and not class_matrices:
            return self.scorer.reduce_samples(rows, self.summed)[0]
        scores = self.references.class_scores(rows)
        return scores.log_sum if self.summed else scores.log_max

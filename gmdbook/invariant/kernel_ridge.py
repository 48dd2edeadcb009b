"""The quick members: a fitted kernel for each view, and one for all views together."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from gmdbook.compute.matrices import squared_lengths
from gmdbook.compute.products import pack, product
from gmdbook.compute.threads import map_threads
from gmdbook.invariant.ridge import fit_ridge, lower_distances
from gmdbook.invariant.stacking import stack
from gmdbook.values import Record

#: The cost of a fit grows with the cube of its rows.
MOST_ROWS = 3072


@dataclasses.dataclass(frozen=True, eq=False)
class RidgeSettings(Record):
    """The kernel exp(−sharpness · distance), its ridge, and the views' shares of a distance."""

    shares: np.ndarray
    sharpness: float = 0.4
    ridge: float = 0.01

    def joint(self, distances: Sequence[np.ndarray]) -> np.ndarray:
        """The distances of all views together, from those of each."""
        total = np.float32(self.shares[0]) * distances[0]
        for share, part in zip(self.shares[1:], distances[1:], strict=True):
            total += np.float32(share) * part
        return total

    def held_out(
        self, distances: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """`fit_ridge` to images' `labels`: the coefficients, and the leave-one-out scores."""
        targets = (labels[:, None] == np.arange(n_classes)).astype(np.float32)
        return fit_ridge(distances, self.sharpness, self.ridges(weights), targets)

    def ridges(self, weights: np.ndarray) -> np.ndarray:
        """The ridge of each image. A light one is fitted loosely; float32 limits how tightly."""
        return np.clip(self.ridge / weights, 1e-3, 1e6).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class KernelRidge(Record):
    """Kernel expansions over the same references, whose scores add up to log probabilities.

    Attributes
    ----------
    references : the features (rows, d) in each view.
    coefficients : (members, rows, classes). The last member sees all views together.
    weights : (members,).
    """

    settings: RidgeSettings
    references: tuple[np.ndarray, ...]
    coefficients: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(
        cls,
        settings: RidgeSettings,
        features: Sequence[np.ndarray],
        labels: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
    ) -> tuple[Self, np.ndarray]:
        """Fit to the `features` of images with their copies. Also return leave-one-out scores."""
        distances = map_threads(lower_distances, features)
        shares = settings.shares
        if len(distances) > 1:
            distances.append(settings.joint(distances))
            shares = np.append(shares, 1.0)
        fits = map_threads(lambda d: settings.held_out(d, labels, weights, n_classes), distances)
        coefficients, scores = (np.stack(parts) for parts in zip(*fits, strict=True))
        known = has_classmates(labels)
        trust = stack(scores[:, known], labels[known], shares)[0]
        committee = cls(settings, tuple(features), coefficients, trust)
        return committee, np.einsum("m,mnk->nk", trust, scores)

    def scores(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """Log probabilities up to a constant, (n, classes), on the calling thread."""
        count, n_classes = self.coefficients.shape[1:]
        sharpness = np.float32(self.settings.sharpness)
        exponents = []
        for rows, (panels, lengths) in zip(features, self._packed_references, strict=True):
            exponent = product(rows * (2 * sharpness), panels)[:, :count] - sharpness * lengths
            exponent -= sharpness * squared_lengths(rows)[:, None]
            exponents.append(exponent)
        if len(exponents) > 1:
            exponents.append(self.settings.joint(exponents))
        total = np.zeros((len(features[0]), n_classes))
        for exponent, panels in zip(exponents, self._packed_coefficients, strict=True):
            total += product(np.exp(exponent, out=exponent), panels)[:, :n_classes]
        return total

    @cached_property
    def _packed_references(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(pack(rows), squared_lengths(rows)) for rows in self.references]

    @cached_property
    def _packed_coefficients(self) -> list[np.ndarray]:
        members = zip(self.weights, self.coefficients, strict=True)
        return [pack(np.float32(weight) * coefficients.T) for weight, coefficients in members]


def has_classmates(labels: np.ndarray) -> np.ndarray:
    """Which images can be validated: leaving one out must not take its whole class away."""
    return np.bincount(labels)[labels] > 1

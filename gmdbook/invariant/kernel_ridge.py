"""The quick members: a Gaussian kernel for each view, and one for all views together.

They are kernel densities (§4.3) whose weights are fitted by ridge regression.
"""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from gmdbook.compute.budgets import KEPT_BYTES
from gmdbook.compute.matrices import squared_lengths
from gmdbook.compute.products import pack, product
from gmdbook.compute.threads import map_threads
from gmdbook.invariant.byte_rows import ByteRows
from gmdbook.invariant.ridge import kernel_factor, lower_distances, solve_ridge
from gmdbook.invariant.stacking import EVIDENCE, stack, weighted
from gmdbook.invariant.targets import Targets
from gmdbook.values import Record

#: The cost of a fit grows with the cube of its rows.
MOST_ROWS = 3072
# Sharpness and ridge: the usual ones first, then smoother, more local, and for noisy labels.
_KERNELS = ((0.4, 0.01), (0.15, 0.002), (1.2, 0.02), (0.4, 0.1))
_FITTING = "Fitting kernels"


@dataclasses.dataclass(frozen=True, eq=False)
class RidgeSettings(Record):
    """The kernel exp(−sharpness · distance), its ridge, and the views' shares of a distance."""

    shares: np.ndarray
    sharpness: float = _KERNELS[0][0]
    ridge: float = _KERNELS[0][1]

    @classmethod
    def validated(cls, shares: np.ndarray, distances: np.ndarray, targets: Targets) -> Self:
        """The settings that do best on images at these joint `distances`."""
        tried = [cls(shares, *pair) for pair in _KERNELS]
        losses = map_threads(lambda each: each.loss(distances, targets), tried, "Trying kernels")
        return tried[int(np.argmin(EVIDENCE * (np.arange(len(tried)) > 0) + losses))]

    def joint(self, distances: Sequence[np.ndarray]) -> np.ndarray:
        """The distances of all views together, from those of each.

        A view with one row per image lends it to that image's copies.
        """
        total = np.zeros(max(part.shape for part in distances), np.float32)
        for share, part in zip(self.shares, distances, strict=True):
            scaled = np.float32(share) * part
            for axis in np.flatnonzero(np.not_equal(part.shape, total.shape)):
                scaled = scaled.repeat(total.shape[axis] // part.shape[axis], axis)
            total += scaled
        return total

    def ridges(self, weights: np.ndarray) -> np.ndarray:
        """The ridge of each image. A light one is fitted loosely; float32 limits how tightly."""
        return np.clip(self.ridge / weights, 1e-3, 1e6).astype(np.float32)

    def factor(
        self, distances: np.ndarray, targets: Targets, earlier: np.ndarray | None = None
    ) -> np.ndarray:
        """The `kernel_factor` of rows at these `distances`, which follow any `earlier` ones."""
        ridges = self.ridges(targets.weights).repeat(distances.shape[1] // len(targets))
        return kernel_factor(distances, self.sharpness, ridges[-len(distances) :], earlier)

    def held_out(self, distances: np.ndarray, targets: Targets) -> np.ndarray:
        """Each image's scores (n, classes) from a fit without its group."""
        return _solve(self.factor(distances, targets), targets)[1]

    def loss(self, distances: np.ndarray, targets: Targets) -> float:
        """The labels' negative log likelihood under the `held_out` scores, once calibrated."""
        known = targets.testable()
        scores = self.held_out(distances, targets)[None, known]
        return stack(scores, targets.labels[known], np.ones(1))[1]


@dataclasses.dataclass(frozen=True, eq=False)
class KernelRidge(Record):
    """Kernel expansions over the same references, whose scores add up to log probabilities.

    Attributes
    ----------
    references : the features (rows, d) in each view: each image, followed by its virtual copies
        if they differ from it in that view.
    coefficients : (rows, classes) per member. If there are several views, a last member sees all.
    weights : (members,).
    """

    settings: RidgeSettings
    references: tuple[ByteRows, ...]
    targets: Targets
    coefficients: tuple[np.ndarray, ...]
    weights: np.ndarray

    @classmethod
    def fit(
        cls,
        settings: RidgeSettings,
        features: Sequence[np.ndarray],
        targets: Targets,
        earlier: Self | None = None,
    ) -> tuple[Self, np.ndarray]:
        """Fit to the `features` in each view. Also return each member's held-out scores.

        The scores are (members, images, classes). With an `earlier` fit, `features` are those of
        further rows, and `targets` those of all images. That costs only the square of the rows.
        """
        references = map_threads(
            lambda n: ByteRows.of(features[n], earlier.references[n] if earlier else None),
            range(len(features)),
            _FITTING,
        )
        factors = _factors(settings, references, targets, earlier)
        fits = map_threads(lambda factor: _solve(factor, targets), factors, _FITTING)
        coefficients, scores = tuple(fit[0] for fit in fits), np.stack([fit[1] for fit in fits])
        known, shares = targets.testable(), np.append(settings.shares, 1.0)[: len(factors)]
        weights = stack(scores[:, known], targets.labels[known], shares)[0]
        ridge = cls(settings, tuple(references), targets, coefficients, weights)
        if sum(factor.nbytes for factor in factors) <= KEPT_BYTES // 2:
            vars(ridge)["factors"] = factors
        return ridge, scores

    def scores(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """Log probabilities up to a constant, (n, classes), on the calling thread."""
        return weighted(self.weights, self.member_scores(features))

    def member_scores(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """Each member's scores before its weight, (members, n, classes)."""
        members = zip(self._kernels(features), self._packed_coefficients, strict=True)
        return np.stack([product(*pair)[:, : self.targets.n_classes] for pair in members])

    def votes(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """How much each member leans on each image's label, for one new image: (members, images).

        A class's score is the sum of its images' votes, since a ridge is linear in the labels.
        """
        members = zip(self._kernels(features), self.factors, strict=True)
        by_row = (factor @ kernel[0] @ factor for kernel, factor in members)
        return np.array([rows.reshape(len(self.targets), -1).sum(axis=1) for rows in by_row])

    @cached_property
    def factors(self) -> list[np.ndarray]:
        """Each member's `kernel_factor`."""
        return _factors(self.settings, self.references, self.targets)

    def _kernels(self, features: Sequence[np.ndarray]) -> list[np.ndarray]:
        sharpness, exponents = np.float32(self.settings.sharpness), []
        for rows, (panels, lengths) in zip(features, self._packed_references, strict=True):
            exponent = product(rows * (2 * sharpness), panels)[:, : len(lengths)]
            exponent -= sharpness * lengths
            exponent -= sharpness * squared_lengths(rows)[:, None]
            exponents.append(exponent)
        if len(exponents) > 1:
            exponents.append(self.settings.joint(exponents))
        return [np.exp(exponent, out=exponent) for exponent in exponents]

    @cached_property
    def _packed_references(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [
            (pack(rows), squared_lengths(rows)) for rows in map(ByteRows.values, self.references)
        ]

    @cached_property
    def _packed_coefficients(self) -> list[np.ndarray]:
        return [pack(coefficients.T) for coefficients in self.coefficients]


def _factors(
    settings: RidgeSettings,
    references: Sequence[ByteRows],
    targets: Targets,
    earlier: KernelRidge | None = None,
) -> list[np.ndarray]:
    distances = map_threads(
        lambda n: lower_distances(
            references[n].values(), len(earlier.references[n]) if earlier else 0
        ),
        range(len(references)),
        _FITTING,
    )
    if len(distances) > 1:
        distances.append(settings.joint(distances))
    known = [None] * len(distances) if earlier is None else earlier.factors
    return map_threads(
        lambda n: settings.factor(distances[n], targets, known[n]), range(len(distances)), _FITTING
    )


def _solve(factor: np.ndarray, targets: Targets) -> tuple[np.ndarray, np.ndarray]:
    one_hot = (targets.labels[:, None] == np.arange(targets.n_classes)).astype(np.float32)
    return solve_ridge(factor, one_hot, targets.groups)

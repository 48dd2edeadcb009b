"""A pretrained network's views. They cost far more than all others, so they are asked last."""

import dataclasses
from typing import Any, Self

import numpy as np

from gmdbook.features.pretrained import PretrainedFeatures
from gmdbook.inputs.record import InputRecord
from gmdbook.inputs.sampling import stratified_sample
from gmdbook.invariant.kernel_ridge import KernelRidge, RidgeSettings
from gmdbook.invariant.ridge import lower_distances
from gmdbook.invariant.stacking import EVIDENCE, expected_total, log_losses, stack, weighted
from gmdbook.invariant.targets import Targets
from gmdbook.invariant.views import Scaling
from gmdbook.values import Record

#: The input sizes that are tried. The first takes a quarter of the time of the second.
_SIDES = 112, 210
#: They are compared on this many images.
_TRIAL_IMAGES = 128
#: The larger is tried only if the smaller leaves more than this share of errors.
_MANY_ERRORS = 0.12


@dataclasses.dataclass(frozen=True, eq=False)
class NetworkViews(Record):
    """A kernel ridge on a `network`'s summaries of whole images, and what it is worth.

    Attributes
    ----------
    weights : (2,), of the log probabilities so far, and of the ridge's.
    doubt : the network sees an image only if its winner has more than this chance of being wrong.
    """

    network: PretrainedFeatures
    scalings: tuple[Scaling, ...]
    ridge: KernelRidge
    weights: np.ndarray
    doubt: float = 0.01

    @classmethod
    def fit(
        cls,
        name: Any,
        record: InputRecord,
        images: np.ndarray,
        targets: Targets,
        so_far: np.ndarray,
    ) -> tuple[Self | None, np.ndarray]:
        """Fit the network `name` to `images`, whose held-out scores without it are `so_far`.

        Returns None if it adds nothing, and in any case the new held-out scores.
        """
        networks = [
            PretrainedFeatures(name, side).prepare(record.black, record.white) for side in _SIDES
        ]
        known = targets.testable()
        loss = log_losses(so_far[known], targets.labels[known]).sum()
        # Laplace's rule leaves a loss of about 1 even where nothing is wrong.
        if known.any() and loss < 2 * EVIDENCE:
            return None, so_far
        network = networks[0]
        trial = stratified_sample(targets.labels, _TRIAL_IMAGES, least=4)
        sample, labels = (images[trial], targets[trial], so_far[trial]), targets.labels[trial]
        if targets[trial].testable().any():
            _, scores, small_loss = cls._fit_with(network, *sample)
            many = np.mean(scores.argmax(axis=1) != labels) > _MANY_ERRORS
            if many and cls._fit_with(networks[1], *sample)[2] + EVIDENCE < small_loss:
                network = networks[1]
        views, scores, _ = cls._fit_with(network, images, targets, so_far)
        gain = loss - log_losses(scores[known], targets.labels[known]).sum()
        return (views, scores) if gain > EVIDENCE or not known.any() else (None, so_far)

    @classmethod
    def _fit_with(
        cls, network: PretrainedFeatures, images: np.ndarray, targets: Targets, so_far: np.ndarray
    ) -> tuple[Self, np.ndarray, float]:
        summaries = network.summary(images)
        scalings = tuple(map(Scaling.fit, summaries))
        features = [scaling.apply(rows) for scaling, rows in zip(scalings, summaries, strict=True)]
        shares = np.full(len(features), 1 / len(features))
        joint = RidgeSettings(shares).joint([lower_distances(rows) for rows in features])
        ridge, own = KernelRidge.fit(
            RidgeSettings.validated(shares, joint, targets), features, targets
        )
        both, known = np.stack([so_far, weighted(ridge.weights, own)]), targets.testable()
        total = expected_total(targets.n_classes)
        weights, loss = stack(both[:, known] / total, targets.labels[known], np.ones(2))
        return cls(network, scalings, ridge, weights / total), weighted(weights / total, both), loss

    def describe(self, images: np.ndarray) -> list[np.ndarray]:
        """The features of `images` in each of its views, computed on all threads."""
        summaries = self.network.summary(images)
        return [scaling.apply(rows) for scaling, rows in zip(self.scalings, summaries, strict=True)]

    def scores(self, images: np.ndarray, so_far: np.ndarray) -> np.ndarray:
        """The log probabilities `so_far` (n, classes) of `images`, with the network's added."""
        return weighted(self.weights, np.stack([so_far, self.ridge.scores(self.describe(images))]))

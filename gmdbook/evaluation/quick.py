"""`InvariantClassifier`'s first stage, on images described once and labelled many times."""

import dataclasses
from typing import Self

import numpy as np

from gmdbook.classifiers.base import normalise_logs
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.features.base import ImageCoding
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import even_sample
from gmdbook.inputs.sampling import stratified_sample
from gmdbook.invariant.embedding import Embedding
from gmdbook.invariant.kernel_ridge import MOST_ROWS, KernelRidge, RidgeSettings
from gmdbook.invariant.views import BLOCK, USUAL_SIDE, View, at_most, candidate_views

#: The views learn their patterns and axes from this many images.
_LEARNED_FROM = 768


@dataclasses.dataclass(frozen=True)
class Descriptions:
    """Images as `points` (n, dimensions) in each view. No label has gone into them."""

    points: list[np.ndarray]
    settings: RidgeSettings

    @classmethod
    def of(cls, images: np.ndarray) -> Self:
        """Describe `images` (n, height, width[, channels])."""
        images = images.mean(axis=3) if images.ndim == 4 else images
        shape = at_most(images.shape[1:3], USUAL_SIDE)
        images = resize(images, shape)
        coding = ImageCoding.of(images, None)
        chosen = even_sample(len(images), _LEARNED_FROM)
        others = np.setdiff1d(np.arange(len(images)), chosen)

        def describe(fresh: View) -> np.ndarray:
            view, features = fresh.learn(images[chosen], coding)
            embedding = Embedding.fit(np.ones(1), [features])
            points = np.empty((len(images), len(embedding.axes) + 1), np.float32)
            points[chosen] = embedding.place([features])
            for part in blocks(len(others), BLOCK):
                points[others[part]] = embedding.place([view.describe(images[others[part]])])
            return points

        views = candidate_views(shape, len(images), True)
        shares = np.array([view.share for view in views])
        return cls(map_threads(describe, views, "Describing"), RidgeSettings(shares / shares.sum()))

    def log_posteriors(
        self, known: np.ndarray, labels: np.ndarray, n_classes: int, asked: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Learn the class numbers `labels` of the images at the positions `known`.

        Returns the log posteriors of each of those from a fit without it, (known, n_classes), and
        those of the images `asked`, (asked, n_classes).
        """
        fitted = stratified_sample(labels, min(len(labels), MOST_ROWS))
        rest = np.setdiff1d(np.arange(len(known)), fitted)
        features = [points[known[fitted]] for points in self.points]
        ridge, left_out = KernelRidge.fit(
            self.settings, features, labels[fitted], np.ones(len(fitted)), n_classes
        )
        others = np.append(known[rest], asked)
        parts = map_threads(
            lambda part: ridge.scores([points[others[part]] for points in self.points]),
            blocks(len(others), BLOCK),
        )
        scores = np.concatenate([left_out[:0], *parts])
        held_out = np.empty((len(known), n_classes))
        held_out[fitted], held_out[rest] = left_out, scores[: len(rest)]
        return normalise_logs(held_out), normalise_logs(scores[len(rest) :])

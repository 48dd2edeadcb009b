"""`InvariantClassifier`'s first stage, on images described once and labelled many times."""

import dataclasses
from typing import Self

import numpy as np

from gmdbook.classifiers.base import normalise_logs
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.compute.workers import map_blocks
from gmdbook.features.base import ImageCoding
from gmdbook.inputs.arrays import even_sample
from gmdbook.inputs.sampling import stratified_sample
from gmdbook.invariant.candidates import grey_views, patch_views, worth_patches
from gmdbook.invariant.embedding import Embedding
from gmdbook.invariant.kernel_ridge import MOST_ROWS, KernelRidge, RidgeSettings
from gmdbook.invariant.sizing import USUAL_SIDE, at_most, at_size
from gmdbook.invariant.stacking import weighted
from gmdbook.invariant.targets import Targets
from gmdbook.invariant.views import View, describe, image_blocks, learn_views

#: The views learn their patterns and axes from this many images.
_LEARNED_FROM = 768
#: A rough description is of images of this side, in the views that have at least this share.
_ROUGH_SIDE, _ROUGH_SHARE = 32, 0.2


@dataclasses.dataclass(frozen=True)
class Descriptions:
    """Images as `points` (n, dimensions) in each view. No label has gone into them."""

    points: list[np.ndarray]
    settings: RidgeSettings

    @classmethod
    def of(cls, images: np.ndarray, rough: bool = False) -> Self:
        """Describe `images` (n, height, width[, channels]). `rough` takes a third of the time."""
        images = at_size(images, at_most(images.shape[1:3], _ROUGH_SIDE if rough else USUAL_SIDE))
        shape, chosen = images.shape[1:3], even_sample(len(images), _LEARNED_FROM)
        plain = ImageCoding.of(images).plain
        fresh = grey_views(shape, plain)
        fresh += patch_views(shape) if worth_patches(images, plain) else []
        fresh = [view for view in fresh if not rough or view.share >= _ROUGH_SHARE]
        views, features = learn_views(fresh, images[chosen])
        embeddings = map_threads(lambda rows: Embedding.fit(np.ones(1), [rows]), features)
        points = [np.empty((len(images), len(each.axes) + 1), np.float32) for each in embeddings]

        def keep(numbers: np.ndarray, placed: list[np.ndarray]) -> None:
            for own, rows in zip(points, placed, strict=True):
                own[numbers] = rows

        keep(chosen, _placed(embeddings, features))
        others = np.setdiff1d(np.arange(len(images)), chosen)
        parts = [others[part] for part in image_blocks(images, len(others))]
        map_blocks(_points, (views, embeddings), images.__getitem__, parts, "Describing", keep)
        shares = np.array([view.share for view in views])
        return cls(points, RidgeSettings(shares / shares.sum()))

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
        targets = Targets(labels[fitted], np.ones(len(fitted)), np.arange(len(fitted)), n_classes)
        ridge, members = KernelRidge.fit(self.settings, features, targets)
        left_out = weighted(ridge.weights, members)
        others = np.append(known[rest], asked)
        parts = map_threads(
            lambda part: ridge.scores([points[others[part]] for points in self.points]),
            blocks(len(others), 192),
        )
        scores = np.concatenate([left_out[:0], *parts])
        held_out = np.empty((len(known), n_classes))
        held_out[fitted], held_out[rest] = left_out, scores[: len(rest)]
        return normalise_logs(held_out), normalise_logs(scores[len(rest) :])


def _points(learned: tuple[list[View], list[Embedding]], images: np.ndarray) -> list[np.ndarray]:
    views, embeddings = learned
    return _placed(embeddings, describe(views, images))


def _placed(embeddings: list[Embedding], features: list[np.ndarray]) -> list[np.ndarray]:
    return [each.place([rows]) for each, rows in zip(embeddings, features, strict=True)]

"""The whole ensemble: how its stages are fitted, and how they score an image."""

import dataclasses
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from gmdbook.compute.threads import blocks, map_threads
from gmdbook.features.base import ImageCoding
from gmdbook.inputs.arrays import even_sample
from gmdbook.inputs.sampling import stratified_sample
from gmdbook.invariant.augmentation import describe_copies, rows_per_image
from gmdbook.invariant.embedding import Embedding
from gmdbook.invariant.kernel_ridge import MOST_ROWS, KernelRidge, has_classmates
from gmdbook.invariant.local_models import LocalModels
from gmdbook.invariant.reranking import Doubtful, Reranker, unsure
from gmdbook.invariant.view_selection import Selection
from gmdbook.invariant.views import BLOCK, describe
from gmdbook.values import Record

_HELD_OUT = 5000
_MOST_CASES = 1000
_TYPICAL_SAMPLE = 1000
_OUTLIERS = 5
_LEAST_RISE = 0.15


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble(Record):
    """A committee that scores every image, and a review of those that it is unsure of.

    Attributes
    ----------
    copies : the committee's rows for each training image: itself and its virtual copies.
    usual_distances : the strangeness of training images among the others, rising.
    held_out_error : the share of validation images that were misjudged, or NaN if there were none.
    """

    selection: Selection
    ridge: KernelRidge
    embedding: Embedding
    reranker: Reranker
    copies: int
    usual_distances: np.ndarray
    held_out_error: float

    @classmethod
    def fit(
        cls,
        selection: Selection,
        images: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        coding: ImageCoding,
        pixels: bool,
    ) -> Self:
        """Fit to `images` (n, height, width) at the working size, by their `selection`."""
        count, n_classes = len(labels), labels.max() + 1
        # A committee that cannot know every image only has to sort out the easy ones.
        fitted = stratified_sample(labels, count if count <= MOST_ROWS else MOST_ROWS * 2 // 3)
        copies = rows_per_image(count) if pixels else 1
        features = describe_copies(
            selection.views, images[fitted], copies, selection.mirror, coding
        )
        committee, left_out = KernelRidge.fit(
            selection.kernel, features, labels[fitted], weights[fitted], n_classes
        )

        originals = [rows[::copies] for rows in features]
        embedding = Embedding.fit(selection.kernel.shares, originals)
        points = np.empty((count, len(embedding.axes) + 1), np.float32)
        points[fitted] = embedding.place(originals)
        others = np.setdiff1d(np.arange(count), fitted)
        checked = others[even_sample(len(others), _HELD_OUT)]
        rest = np.setdiff1d(others, checked)

        def place(positions: np.ndarray, score: bool) -> np.ndarray | None:
            features = describe(selection.views, images[positions])
            points[positions] = embedding.place(features)
            return committee.scores(features) if score else None

        scored = map_threads(lambda part: place(checked[part], True), blocks(len(checked), BLOCK))
        map_threads(lambda part: place(rest[part], False), blocks(len(rest), BLOCK), "Describing")
        local_models = LocalModels(points, labels, selection.kernel.ridges(weights))

        held_out, scores = np.append(fitted, checked), np.concatenate([left_out, *scored])
        known = has_classmates(labels)[held_out]
        held_out, scores = held_out[known], scores[known]
        doubtful = unsure(scores)
        sampled = doubtful[even_sample(len(doubtful), _MOST_CASES)]
        own = held_out[sampled]
        cases = Doubtful(images[own], points[own], scores[sampled], own)
        review, reviewed = Reranker.fit(
            local_models,
            selection.kernel.sharpness,
            coding,
            cases,
            images if pixels else None,
            len(others) > 0,
        )

        wrong = scores.argmax(axis=1) != labels[held_out]
        wrong_after = (reviewed.argmax(axis=1) != labels[own]).sum() / max(1, len(own))
        errors = wrong.sum() - wrong[doubtful].sum() + wrong_after * len(doubtful)
        error = float(errors / len(held_out)) if len(held_out) else np.nan
        return cls(selection, committee, embedding, review, copies, _usual(local_models), error)

    def scores(self, images: np.ndarray, references: np.ndarray | None) -> np.ndarray:
        """Log probabilities up to a constant, (n, classes). `references` is as for `Reranker`."""

        def first_look(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            features = describe(self.selection.views, images[part])
            scores = self.ridge.scores(features)
            doubtful = unsure(scores)
            points = self.embedding.place([rows[doubtful] for rows in features])
            return scores, doubtful + part.start, points

        found = map_threads(first_look, blocks(len(images), BLOCK), "Classifying")
        scores, doubtful, points = (np.concatenate(parts) for parts in zip(*found, strict=True))
        cases = Doubtful(images[doubtful], points, scores[doubtful])
        scores[doubtful] = self.reranker.scores(cases, references)
        return scores

    def place(self, images: np.ndarray) -> np.ndarray:
        """The points of a block of `images` in the embedding."""
        return self.embedding.place(describe(self.selection.views, images))

    def typicality(self, images: np.ndarray) -> np.ndarray:
        """The share of training images that lie farther from their neighbours: (n,)."""

        def measure(part: slice) -> np.ndarray:
            return self.reranker.local_models.strangeness(self.place(images[part]))

        distances = np.concatenate(map_threads(measure, blocks(len(images), BLOCK)))
        return _share_above(np.log(self.usual_distances), np.log(distances))


def _share_above(usual: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of rising `usual` values above each of `values`.

    A normal tail replaces the largest few, or one odd training image would let all strangers in.
    """
    count, middle = len(usual), len(usual) // 2
    kept = count - min(_OUTLIERS, count // 4)
    deviates = ndtri((np.arange(kept) + 0.5) / count)
    rise = (usual[kept - 1] - usual[middle]) / max(deviates[-1] - deviates[middle], 0.5)
    beyond = np.maximum(values - usual[kept - 1], 0) / max(rise, _LEAST_RISE)
    return ndtr(-np.interp(values, usual[:kept], deviates) - beyond)


def _usual(local_models: LocalModels) -> np.ndarray:
    count = len(local_models.points)
    if count == 1:
        return np.ones(1)
    sample = even_sample(count, _TYPICAL_SAMPLE)

    def measure(part: slice) -> np.ndarray:
        return local_models.strangeness(local_models.points[sample[part]], sample[part])

    return np.sort(np.concatenate(map_threads(measure, blocks(len(sample), BLOCK))))

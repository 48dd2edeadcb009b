"""The whole ensemble: how its stages are fitted, and how they score an image."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from gmdbook.classifiers.base import normalise_logs
from gmdbook.compute.threads import map_threads
from gmdbook.features.base import ImageCoding
from gmdbook.inputs.arrays import even_sample
from gmdbook.inputs.record import InputRecord
from gmdbook.inputs.sampling import stratified_sample
from gmdbook.invariant.augmentation import Augmentation, rows_per_image
from gmdbook.invariant.embedding import Embedding
from gmdbook.invariant.kernel_ridge import MOST_ROWS, KernelRidge
from gmdbook.invariant.local_models import LocalModels
from gmdbook.invariant.matching import Matcher
from gmdbook.invariant.network import NetworkViews
from gmdbook.invariant.novelty import Novelty
from gmdbook.invariant.reranking import Doubtful, Reranker
from gmdbook.invariant.sizing import at_size
from gmdbook.invariant.stacking import doubtful, weighted
from gmdbook.invariant.targets import Targets
from gmdbook.invariant.view_selection import Selection, Trial, harmless_changes
from gmdbook.invariant.views import describe, describe_all, image_blocks
from gmdbook.values import Record

#: A large set is validated on the kernel ridge's own images and on this many others.
_MORE_HELD_OUT = 5000
#: So many doubtful images settle the reranker's five weights.
_MOST_RERANKED = 1000


class Validation(NamedTuple):
    """The `scores` (n, classes) of some training images, each without its group."""

    numbers: np.ndarray
    scores: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble(Record):
    """A kernel ridge that scores every image, then a reranker and a network for doubtful ones.

    Its methods take `images` (n, height, width[, channels]) at the size at which the training
    images are kept, and those as `references`. `in_ridge` numbers the ones that the ridge knows.
    """

    selection: Selection
    augmentation: Augmentation
    in_ridge: np.ndarray
    ridge: KernelRidge
    embedding: Embedding
    reranker: Reranker
    novelty: Novelty
    network: NetworkViews | None = None

    @classmethod
    def fit(
        cls,
        trial: Trial,
        images: np.ndarray,
        targets: Targets,
        record: InputRecord,
        background: Any,
        pretrained: Any,
    ) -> tuple[Self, Validation]:
        """Fit to `images` by the choices of a `trial` on some of them."""
        selection, count, pixels = trial.selection, len(targets), record.shape is not None
        # A ridge that cannot know every image only has to sort out the easy ones.
        in_ridge = stratified_sample(
            targets.labels, count if count <= MOST_ROWS else MOST_ROWS * 2 // 3
        )
        sized = at_size(images if count <= MOST_ROWS else images[in_ridge], selection.shape)
        features, coding = trial.features_of(in_ridge, sized), ImageCoding.of(sized, background)
        # On a plain background, exposure is the strength of the ink, whichever way that is coded.
        black = coding.background if coding.plain else record.black
        plain = Augmentation(rows_per_image(count) if pixels else 1, (), coding, black)
        augmentation, ridge, scores = _fit_ridge(trial, plain, sized, features, targets[in_ridge])

        embedding = Embedding.fit(selection.kernel.shares, features)
        points = np.empty((count, len(embedding.axes) + 1), np.float32)
        points[in_ridge] = embedding.place(features)
        others = np.setdiff1d(np.arange(count), in_ridge)
        unseen = others[~np.isin(targets.groups[others], targets.groups[in_ridge])]
        checked = unseen[even_sample(len(unseen), 0 if pretrained else _MORE_HELD_OUT)]
        later = np.append(checked, np.setdiff1d(others, checked))

        def place(part: slice) -> np.ndarray:
            found = describe(selection.views, at_size(images[later[part]], selection.shape))
            points[later[part]] = embedding.place(found)
            return ridge.scores([rows[: max(len(checked) - part.start, 0)] for rows in found])

        scored = map_threads(place, image_blocks(sized, len(later)), "Describing")
        numbers, scores = np.append(in_ridge, checked), np.concatenate([scores, *scored])

        local_models = LocalModels(points, targets, selection.kernel)
        # Where objects lie in any pose, the nearest references do not match pixel by pixel.
        upright = pixels and "quarter turns" not in augmentation.changes
        reranker = Reranker.unweighted(local_models, Matcher.of(sized, coding) if upright else None)
        known = np.flatnonzero(targets.testable()[numbers])
        unsure = known[doubtful(scores[known], reranker.doubt)]
        if len(unsure) > _MOST_RERANKED and not pretrained:
            known = known[even_sample(len(known), len(known) * _MOST_RERANKED // len(unsure))]
            unsure = np.intersect1d(unsure, known)
        own = numbers[unsure]
        cases = Doubtful(images[own], points[own], scores[unsure], targets.groups[own])
        reranker, scores[unsure] = reranker.fit(cases, targets.labels[own], images, len(others) > 0)

        network = None
        if pretrained:
            seen = images[in_ridge], targets[in_ridge], normalise_logs(scores)
            network, rescored = NetworkViews.fit(pretrained, record, *seen)
            unsure = doubtful(scores, network.doubt if network else 0.0)
            scores[unsure] = rescored[unsure]
        stages = ridge, embedding, reranker, Novelty.fit(local_models), network
        validation = Validation(numbers[known], scores[known])
        return cls(selection, augmentation, in_ridge, *stages), validation

    def extended(self, added: np.ndarray, targets: Targets) -> Self:
        """With the images `added`, which are the last of `targets`. No choice is made anew."""
        views, old = self.selection.views, self.reranker.local_models
        sized, first = at_size(added, self.selection.shape), len(old.points)
        features = describe_all(views, sized)
        # A ridge that knows only a share of the images takes that share, and every class.
        share = len(self.in_ridge) / first
        classes = len(np.unique(targets.labels[first:]))
        new = stratified_sample(targets.labels[first:], max(round(share * len(added)), classes))
        in_ridge = np.append(self.in_ridge, first + new)
        rows = self.augmentation.describe(views, sized[new], [each[new] for each in features])
        ridge = KernelRidge.fit(self.ridge.settings, rows, targets[in_ridge], self.ridge)[0]
        points = np.concatenate([old.points, self.embedding.place(features)])
        local_models = dataclasses.replace(old, points=points, targets=targets)
        reranker = dataclasses.replace(self.reranker, local_models=local_models)
        network = self.network
        if network is not None:
            rows, own = network.describe(added[new]), network.ridge
            grown = KernelRidge.fit(own.settings, rows, targets[in_ridge], own)[0]
            network = dataclasses.replace(network, ridge=grown)
        return dataclasses.replace(
            self, in_ridge=in_ridge, ridge=ridge, reranker=reranker, network=network
        )

    def scores(
        self, images: np.ndarray, references: np.ndarray, with_typicality: bool = False
    ) -> np.ndarray:
        """Log probabilities up to a constant, (n, classes), and the typicality as a last column."""
        if self.network is not None:
            # Otherwise a refusal would wait for the first doubtful image.
            self.network.network.check_weights()

        def first_look(part: slice) -> tuple[np.ndarray, np.ndarray]:
            features = self.describe(images[part])
            scores = self.ridge.scores(features)
            placed = slice(None) if with_typicality else doubtful(scores, self.reranker.doubt)
            return scores, self.embedding.place([rows[placed] for rows in features])

        found = map_threads(first_look, image_blocks(images), "Classifying")
        scores, points = (np.concatenate(parts) for parts in zip(*found, strict=True))
        unsure = doubtful(scores, self.reranker.doubt)
        cases = Doubtful(
            images[unsure], points[unsure] if with_typicality else points, scores[unsure]
        )
        scores[unsure] = self.reranker.scores(cases, references)
        if self.network is not None and len(unsure := doubtful(scores, self.network.doubt)):
            scores[unsure] = self.network.scores(images[unsure], scores[unsure])
        return np.column_stack([scores, self.typicality_at(points)]) if with_typicality else scores

    def describe(self, images: np.ndarray) -> list[np.ndarray]:
        """The features of a block of `images` in each chosen view, on the calling thread."""
        return describe(self.selection.views, at_size(images, self.selection.shape))

    def typicality(self, images: np.ndarray) -> np.ndarray:
        """The share of training images that lie farther from their neighbours: (n,)."""
        points = map_threads(
            lambda part: self.embedding.place(self.describe(images[part])),
            image_blocks(images),
            "Describing",
        )
        return self.typicality_at(np.concatenate(points))

    def typicality_at(self, points: np.ndarray) -> np.ndarray:
        """The `typicality` of images at these `points` of the embedding."""
        return self.novelty.typicality(self.reranker.local_models.strangeness(points))


def _fit_ridge(
    trial: Trial,
    plain: Augmentation,
    images: np.ndarray,
    features: list[np.ndarray],
    targets: Targets,
) -> tuple[Augmentation, KernelRidge, np.ndarray]:
    """The copies that validation allows, the ridge on them, and its held-out scores."""
    selection, numbers = trial.selection, trial.numbers

    def fit(augmentation: Augmentation) -> tuple[Augmentation, KernelRidge, np.ndarray]:
        rows = augmentation.describe(selection.views, images, features)
        ridge, scores = KernelRidge.fit(selection.kernel, rows, targets)
        return augmentation, ridge, weighted(ridge.weights, scores)

    if plain.rows == 1 or not (
        changes := harmless_changes(trial, images[numbers], targets[numbers], plain)
    ):
        return fit(plain)
    fitted = fit(dataclasses.replace(plain, changes=changes))
    # A change may suit nearly all classes, and yet turn a left arrow into a right one.
    labels = targets.labels[numbers]
    more_errors = (fitted[2][numbers].argmax(axis=1) != labels).astype(int) - (
        trial.predicted != labels
    )
    harmed = np.bincount(labels, more_errors) > 1 + np.sqrt(np.bincount(labels))
    return fit(plain) if harmed.any() else fitted

"""Choosing views, a kernel and the changes that keep a class, on held-out groups of images."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gmdbook.compute.threads import map_threads
from gmdbook.features.base import ImageCoding
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.sampling import deal_groups, stratified_sample
from gmdbook.invariant.augmentation import CHANGES, Augmentation
from gmdbook.invariant.candidates import grey_views, patch_views, users_views, worth_patches
from gmdbook.invariant.embedding import joined
from gmdbook.invariant.kernel_ridge import MOST_ROWS, KernelRidge, RidgeSettings
from gmdbook.invariant.ridge import lower_distances
from gmdbook.invariant.sizing import USUAL_SIDE, at_most, at_size
from gmdbook.invariant.stacking import log_losses, stack, weighted
from gmdbook.invariant.targets import Targets
from gmdbook.invariant.views import Source, View, describe_all, learn_views
from gmdbook.values import Record

#: Views are tried on an eighth of the images, within these limits.
_TRIAL_IMAGES = 768, 2048
#: A view with less of the weight costs more time than it gains: in a small set, and in a large
#: one, where describing the images is most of the work.
_LEAST_SHARES = 0.05, 0.1
#: Each change is tried on this many held-out images.
_CHANGED_IMAGES = 48
#: It keeps the class if it costs less than this share of the lead over guessing.
_TOLERATED_LOSS = 0.15


@dataclasses.dataclass(frozen=True, eq=False)
class Selection(Record):
    """What validation chose: fitted `views` and their `kernel`, for images kept at `shape`."""

    views: tuple[View, ...]
    kernel: RidgeSettings
    shape: Shape


@dataclasses.dataclass(frozen=True)
class Trial:
    """The images that a `selection` was made on, with what need not be computed again."""

    selection: Selection
    numbers: np.ndarray
    features: list[np.ndarray]
    predicted: np.ndarray

    def features_of(self, numbers: np.ndarray, images: np.ndarray) -> list[np.ndarray]:
        """The features of `images`, which have these rising `numbers` in the training set."""
        known, wanted = np.isin(numbers, self.numbers), np.isin(self.numbers, numbers)
        if known.all():
            return [own[wanted] for own in self.features]
        features = [np.empty((len(numbers), own.shape[1]), np.float32) for own in self.features]
        new = describe_all(self.selection.views, images[~known])
        for rows, own, others in zip(features, self.features, new, strict=True):
            rows[known], rows[~known] = own[wanted], others
        return features


def select_views(
    images: np.ndarray, targets: Targets, pixels: bool, background: Any, transformers: Any
) -> Trial:
    """Try every view on some of `images`, and keep those that earn a weight.

    Without `pixels`, the images are single rows of features. `transformers` are the user's.
    """
    count, shape, large = len(images), images.shape[1:3], len(images) > MOST_ROWS
    numbers = stratified_sample(targets.labels, np.clip(count // 8, *_TRIAL_IMAGES), least=3)
    images, targets = images[numbers], targets[numbers]
    classes, labels = np.unique(targets.labels, return_inverse=True)
    targets = Targets(labels, np.ones(len(labels)), targets.groups, len(classes))
    known, usual = targets.testable(), RidgeSettings(np.ones(1))
    sized = {size: at_size(images, size) for size in {shape, _kept_shape(shape, [], pixels)}}
    tried: list[tuple[View, np.ndarray, np.ndarray, np.ndarray]] = []

    def validate(pair: tuple[View, np.ndarray]) -> tuple[View, np.ndarray, np.ndarray, np.ndarray]:
        distances = lower_distances(pair[1])
        return *pair, distances, usual.held_out(distances, targets)

    def weigh(views: list[View]) -> tuple[np.ndarray, np.ndarray]:
        for size, own in sized.items():
            if fresh := [view for view in views if _kept_shape(shape, [view], pixels) == size]:
                learned = zip(*learn_views(fresh, own, background, large), strict=True)
                tried.extend(map_threads(validate, list(learned), "Trying views"))
        shares, scores = np.array([t[0].share for t in tried]), np.stack([t[3] for t in tried])
        weights = stack(scores[:, known], labels[known], shares)[0]
        return weights if weights.any() else shares, weighted(weights, scores)

    values = [View("grey values", 1.0, Source(shape, False))]
    own_views = users_views(transformers, images, pixels)
    plain = ImageCoding.of(images, background).plain
    weights, scores = weigh((grey_views(shape, plain) if pixels else values) + own_views)
    losses = log_losses(scores[known], labels[known])
    if pixels and worth_patches(images, plain, losses):
        weights, scores = weigh(patch_views(shape))

    kept = np.flatnonzero(weights >= min(_LEAST_SHARES[large] * weights.sum(), weights.max()))
    views, features, distances, _ = zip(*(tried[n] for n in kept), strict=True)
    shares = weights[kept] / weights[kept].sum()
    kernel = RidgeSettings.validated(shares, RidgeSettings(shares).joint(distances), targets)
    selection = Selection(views, kernel, _kept_shape(shape, views, pixels))
    return Trial(selection, numbers, list(features), classes[scores.argmax(axis=1)])


def _kept_shape(shape: Shape, views: Sequence[View], pixels: bool) -> Shape:
    """The size at which `views` need images of `shape`: the usual one, or whole."""
    usual = at_most(shape, USUAL_SIDE) if pixels else shape
    # Rounding the sides may give a view a few more pixels than the usual size has.
    larger = any(math.prod(view.source.shape) > 1.1 * math.prod(usual) for view in views)
    return shape if larger else usual


def harmless_changes(
    trial: Trial, images: np.ndarray, targets: Targets, augmentation: Augmentation
) -> tuple[str, ...]:
    """Those of `CHANGES` after which held-out images are still recognised about as well.

    `images` and `targets` are those of the `trial`.
    """
    views, kernel = trial.selection.views, trial.selection.kernel
    held = _held_images(targets)
    if not len(held):
        return ()
    rest = np.flatnonzero(~np.isin(targets.groups, targets.groups[held]))
    rows, labels = joined(kernel.shares, trial.features), targets.labels[held]
    together = dataclasses.replace(kernel, shares=np.ones(1))
    ridge = KernelRidge.fit(together, [rows[rest]], targets[rest])[0]
    usual = log_losses(ridge.scores([rows[held]]), labels).mean()
    limit = usual + _TOLERATED_LOSS * max(np.log(targets.n_classes) - usual, 0)

    def harmless(change: str) -> bool:
        features = describe_all(views, augmentation.changed(images[held], change))
        return log_losses(ridge.scores([joined(kernel.shares, features)]), labels).mean() < limit

    def harmless_among(changes: Sequence[str]) -> tuple[str, ...]:
        return tuple(itertools.compress(changes, map_threads(harmless, changes, "Trying copies")))

    # Turning stretches an oblong image.
    square = max(images.shape[1:3]) < 1.2 * min(images.shape[1:3])
    found = harmless_among(CHANGES[: 1 + square])
    # The others need random copies, for which there may be no room.
    n_symmetries = 2 ** ("mirroring" in found) * 4 ** ("quarter turns" in found)
    possible = {"rotation": "quarter turns" in found, "exposure": True, "stain": images.ndim == 4}
    others = [
        change for change in possible if possible[change] and augmentation.rows > n_symmetries
    ]
    return found + harmless_among(others)


def _held_images(targets: Targets) -> np.ndarray:
    """Some images, from at most a third of each class's groups, whose classes remain."""
    part = deal_groups(targets.labels, targets.groups, np.array([2, 1]) / 3) == 1
    part &= np.isin(targets.labels, targets.labels[~part])
    numbers = np.flatnonzero(part)
    if not len(numbers):
        return numbers
    return numbers[stratified_sample(targets.labels[numbers], _CHANGED_IMAGES, equal=True)]

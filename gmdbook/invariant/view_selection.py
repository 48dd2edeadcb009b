"""Choosing the views, the kernel and mirroring, by leave-one-out on some of the images."""

import dataclasses
from math import prod

import numpy as np

from gmdbook.compute.threads import map_threads
from gmdbook.features.base import ImageCoding
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.sampling import stratified_sample
from gmdbook.invariant.augmentation import describe_copies, rows_per_image
from gmdbook.invariant.kernel_ridge import RidgeSettings, has_classmates
from gmdbook.invariant.ridge import lower_distances
from gmdbook.invariant.stacking import stack
from gmdbook.invariant.views import USUAL_SIDE, View, at_most, candidate_views
from gmdbook.values import Record

# The audition sees an eighth of the images, within these limits.
_PROBE_IMAGES = 768, 2048
_LEAST_SHARE = 0.06
# Sharpness and ridge: the usual ones first, then smoother, more local, and for noisy labels.
_KERNELS = ((0.4, 0.01), (0.15, 0.002), (1.2, 0.02), (0.4, 0.1))
# A choice other than the usual one must raise the log likelihood of the labels by this much.
_EVIDENCE = 1.0
_CLEAR_GAIN = 0.92


@dataclasses.dataclass(frozen=True, eq=False)
class Selection(Record):
    """What validation chose: fitted views, their kernel, and whether copies are mirrored."""

    views: tuple[View, ...]
    kernel: RidgeSettings
    mirror: bool

    def working_shape(self, shape: Shape) -> Shape:
        """The size at which images of `shape` must be kept for these views, and to be shown."""
        return max((view.source_shape(shape) for view in self.views), key=prod)


def select_views(
    images: np.ndarray, labels: np.ndarray, coding: ImageCoding, pixels: bool
) -> Selection:
    """Try every view on some of `images` (n, height, width), and keep those that earn a weight."""
    copied = pixels and rows_per_image(len(labels)) > 1
    shape = images.shape[1:]
    candidates = candidate_views(shape, len(labels), pixels)
    probe = stratified_sample(labels, np.clip(len(labels) // 8, *_PROBE_IMAGES), least=3)
    images, (classes, labels) = images[probe], np.unique(labels[probe], return_inverse=True)
    usual = at_most(shape, USUAL_SIDE)
    sized = {usual: resize(images, usual), shape: images}
    known, ones = has_classmates(labels), np.ones(len(labels))

    def held_out(kernel: RidgeSettings, distances: np.ndarray) -> np.ndarray:
        return kernel.held_out(distances, labels, ones, len(classes))[1][known]

    def loss(kernel: RidgeSettings, distances: np.ndarray) -> float:
        return stack(held_out(kernel, distances)[None], labels[known], np.ones(1))[1]

    def try_view(fresh: View) -> tuple[View, np.ndarray, np.ndarray, np.ndarray]:
        view, features = fresh.learn(sized[fresh.source_shape(shape)], coding)
        distances = lower_distances(features)
        return view, features, distances, held_out(RidgeSettings(np.ones(1)), distances)

    tried = map_threads(try_view, candidates)
    expected = np.array([view.share for view, *_ in tried])
    weights = stack(np.stack([scores for *_, scores in tried]), labels[known], expected)[0]
    weights = weights if weights.any() else expected
    kept = np.flatnonzero(weights >= _LEAST_SHARE * weights.sum())
    views, features, distances, _ = zip(*(tried[index] for index in kept), strict=True)

    kernels = [RidgeSettings(weights[kept] / weights[kept].sum(), *pair) for pair in _KERNELS]
    joint = kernels[0].joint(distances)
    losses = np.array(map_threads(lambda kernel: loss(kernel, joint), kernels))
    best = int(np.argmin(losses + _EVIDENCE * (np.arange(len(losses)) > 0)))
    kernel = kernels[best]
    selection = Selection(views, kernel, False)
    if not (copied and known.any()):
        return selection

    def loss_with_a_copy(mirror: bool) -> float:
        working = sized[selection.working_shape(shape)]
        copies = describe_copies(views, working, 2, mirror, coding, kept=slice(1, 2))
        sides = zip(features, copies, strict=True)
        pairs = [np.stack(both, axis=1).reshape(2 * len(images), -1) for both in sides]
        return loss(kernel, kernel.joint(map_threads(lower_distances, pairs)))

    # Any copy helps a little, so a slight gain must also beat that of a copy that is only moved.
    mirrored = loss_with_a_copy(True) + _EVIDENCE
    clear = mirrored < _CLEAR_GAIN * losses[best]
    slight = not clear and mirrored < losses[best] and mirrored < loss_with_a_copy(False)
    return dataclasses.replace(selection, mirror=bool(clear or slight))

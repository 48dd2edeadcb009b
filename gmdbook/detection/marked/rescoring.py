"""The second stage: Gaussian kernels on references (§4.3) score a box, and say how to move it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh

from gmdbook.compute.matrices import squared_lengths
from gmdbook.compute.products import pack, product
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.detection.marked.boxes import clipped, moved
from gmdbook.detection.marked.crops import SHARES, CropViews
from gmdbook.detection.marked.examples import (
    FOLDS,
    Marked,
    all_marks,
    copies_per_mark,
    jittered,
    targets,
)
from gmdbook.detection.marked.least_squares import Sums, solve
from gmdbook.detection.marked.octaves import Octaves
from gmdbook.detection.marked.scan import Candidates
from gmdbook.detection.marked.symmetries import unturned_moves
from gmdbook.values import Record

#: Half as many references and examples lose about a point of average precision.
_REFERENCES, _DIMENSIONS = 1792, 160
#: Examples: copies of the marks, and copies of the first stage's candidates, in all and of each.
_COPIES, _CANDIDATES, _MOST_CANDIDATE_COPIES = 16_000, 32_000, 8
#: Candidates are misplaced already, so their copies move less than the marks'.
_MARK_JITTER, _CANDIDATE_JITTER = 0.16, 0.06
#: The kernel is exp(−sharpness · distance), where two random crops lie at a distance of 2.
_SHARPNESS = 0.5
_RIDGE = 0.3
_EXAMPLES_PER_REFERENCE = 6
#: Boxes per batch. Their crops and kernel values stay in the cache.
_BATCH = 384
#: A mark is compared with this many others of its class to see whether it may be turned.
_TURNED_MARKS = 150
#: A symmetry holds if turned marks lie at most this much further from the others than before.
_TOLERANCE = 1.25


@dataclasses.dataclass(frozen=True, eq=False)
class Kernels(Record):
    """Gaussians around `references` (m, d) in the space ``(views - mean) @ axes``."""

    views: CropViews
    mean: np.ndarray
    axes: np.ndarray
    references: np.ndarray

    @classmethod
    def of(
        cls, views: CropViews, sample: dict[str, np.ndarray], count: int, rng: np.random.Generator
    ) -> Self:
        """Weigh the views of a `sample` of boxes. Keep its main axes, and `count` of its boxes."""
        total = sum(SHARES[name] for name in sample)
        gains = [
            np.full(rows.shape[1], SHARES[name] / total / (rows.var(axis=0).sum() + 1e-6))
            for name, rows in sample.items()
        ]
        scales = np.sqrt(_SHARPNESS * np.concatenate(gains)).astype(np.float32)
        rows = np.hstack(list(sample.values()))
        mean = rows.mean(axis=0)
        scaled = (rows - mean) * scales
        leading = max(0, len(scales) - _DIMENSIONS), len(scales) - 1
        axes = eigh(scaled.T @ scaled, subset_by_index=leading)[1][:, ::-1]
        chosen = rng.permutation(len(rows))[:count]
        return cls(views, mean, scales[:, None] * axes, scaled[chosen] @ axes)

    def at(
        self, scene: Octaves, boxes: np.ndarray, symmetries: np.ndarray, rng: Any = None
    ) -> np.ndarray:
        """Each kernel's value for `boxes`, as `CropViews.describe` sees them: (n, m)."""
        rows = np.hstack(list(self.views.describe(scene, boxes, symmetries, rng).values()))
        rows -= self.mean
        return self.values(rows @ self.axes)

    def values(self, points: np.ndarray) -> np.ndarray:
        """Each kernel's value at `points` (n, d): (n, m)."""
        # Two more columns make one product give the whole exponent.
        rows = np.column_stack([points, squared_lengths(points), np.ones(len(points), np.float32)])
        return np.exp(product(rows, self._panels)[:, : len(self.references)])

    @functools.cached_property
    def _panels(self) -> np.ndarray:
        lengths = squared_lengths(self.references)
        return pack(np.column_stack([2 * self.references, -np.ones(len(lengths)), -lengths]))


@dataclasses.dataclass(frozen=True, eq=False)
class Rescorer(Record):
    """`kernels` with `weights` (m, classes + 4): a box's worth per class, and its best move."""

    kernels: Kernels
    weights: np.ndarray

    def predict(
        self, scene: Octaves, boxes: np.ndarray, symmetries: Sequence[int] | np.ndarray = (0,)
    ) -> tuple[np.ndarray, np.ndarray]:
        """The worth (n, classes) of `boxes`, and better boxes, averaged over virtual test samples.

        This is the sum rule of §6.2, over the flips and turns `symmetries`.
        """

        def score(part: slice) -> None:
            turns = np.tile(symmetries, part.stop - part.start)
            values = self.kernels.at(scene, np.repeat(boxes[part], len(symmetries), axis=0), turns)
            said = values @ self.weights
            said[:, -4:] = unturned_moves(said[:, -4:], turns)
            answers[part] = said.reshape(-1, len(symmetries), said.shape[1]).mean(axis=1)

        answers = np.empty((len(boxes), self.weights.shape[1]))
        map_threads(score, blocks(len(boxes), _BATCH // len(symmetries)), "Scoring")
        return answers[:, :-4], clipped(moved(boxes, answers[:, -4:]), scene.shape)


def find_symmetries(scenes: Sequence[Marked], rng: np.random.Generator) -> np.ndarray:
    """The flips and turns after which each class's marks still look like its other marks.

    Cells have all eight. Digits have none but the identity, and cars have one flip.
    """
    labels = all_marks(scenes)[1]
    shares = _TURNED_MARKS / np.bincount(labels)
    rows, kept = [], []
    for marked in scenes:
        chosen = rng.random(len(marked.labels)) < shares[marked.labels]
        if chosen.any():
            boxes, turns = np.repeat(marked.boxes[chosen], 8, axis=0), np.arange(8 * chosen.sum())
            rows.append(CropViews().describe(marked.scene, boxes, turns % 8)["edges"])
            kept.append(marked.labels[chosen])
    labels = np.concatenate(kept)
    turned = np.concatenate(rows).reshape(len(labels), 8, -1)
    ratios = []
    for label in np.flatnonzero(np.bincount(labels) > 1):
        own = turned[labels == label]
        distances = 2 - 2 * own @ own[:, 0].T
        distances[np.arange(len(own)), :, np.arange(len(own))] = np.inf
        nearest = distances.min(axis=2).mean(axis=0) + 1e-3
        # The ratio of a class with few marks is uncertain, so it is drawn towards 1.
        ratios.append((nearest / nearest[0]) ** (len(own) / (len(own) + 2)))
    return np.flatnonzero(np.max(ratios, axis=0) < _TOLERANCE) if ratios else np.zeros(1, np.intp)


def fit_rescorers(
    scenes: Sequence[Marked],
    candidates: Sequence[Candidates],
    symmetries: np.ndarray,
    rng: np.random.Generator,
) -> list[Rescorer]:
    """One second stage without each fold, and last, that of all folds."""
    copies = copies_per_mark(scenes, _COPIES)
    n_classes, total = len(copies), sum(len(each.boxes) for each in candidates)
    repeats = min(_CANDIDATES / max(total, 1), _MOST_CANDIDATE_COPIES)
    examples = []
    for marked, found in zip(scenes, candidates, strict=True):
        near = jittered(marked.boxes, copies[marked.labels], _MARK_JITTER, rng)
        others = jittered(found.boxes, repeats, _CANDIDATE_JITTER, rng)
        boxes = clipped(np.vstack([near, others]), marked.scene.shape)
        examples.append((marked, boxes, rng.choice(symmetries, len(boxes))))
    kernels = _kernels(examples, rng)
    count, streams = len(kernels.references), rng.spawn(FOLDS)

    def add_up(fold: int) -> tuple[Sums, Sums]:
        # Only boxes near a mark have a move to learn.
        near, far = Sums(count, n_classes + 4), Sums(count, n_classes + 4)
        for marked, boxes, turns in examples:
            inside = np.flatnonzero(marked.folds.of(boxes) == fold)
            for at in (inside[part] for part in blocks(len(inside), 4 * _BATCH)):
                rows = kernels.at(marked.scene, boxes[at], turns[at], streams[fold])
                worth, steps = targets(marked, boxes[at], turns[at], n_classes)
                wanted, close = np.hstack([worth, steps]), worth.any(axis=1)
                near.add(rows[close], wanted[close])
                far.add(rows[~close], wanted[~close])
        return near, far

    sums = map_threads(add_up, range(FOLDS), "Learning")
    penalty = _RIDGE * kernels.values(kernels.references)

    def without(fold: int) -> Rescorer:
        near, far = zip(*(sums[:fold] + sums[fold + 1 :]), strict=True)
        worth, steps = solve(near + far, penalty)[:, :-4], solve(near, penalty)[:, -4:]
        return Rescorer(kernels, np.hstack([worth, steps]))

    return map_threads(without, range(FOLDS + 1), "Learning")


def _kernels(
    examples: list[tuple[Marked, np.ndarray, np.ndarray]], rng: np.random.Generator
) -> Kernels:
    """Kernels around a sample of the `examples`: each scene's boxes, with their symmetries."""
    total = sum(len(boxes) for _, boxes, _ in examples)
    count = min(_REFERENCES, total // _EXAMPLES_PER_REFERENCE)
    share, sample = 2 * count / total, []
    for marked, boxes, turns in examples:
        if (chosen := rng.random(len(boxes)) < share).any():
            sample.append((marked.scene, boxes[chosen], turns[chosen], rng.spawn(1)[0]))
    scenes, places, *_ = zip(*sample, strict=True)
    views = CropViews()
    # In grey, the edges say all that patches could.
    if len(scenes[0].median) > 1:
        views = views.with_patterns(scenes, [boxes[::4] for boxes in places])
    parts = map_threads(lambda each: views.describe(*each), sample, "Learning")
    described = {name: np.vstack([part[name] for part in parts]) for name in parts[0]}
    return Kernels.of(views, described, count, rng)

"""Marked scenes, their folds, and the examples that both stages draw from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gmdbook.detection.marked.boxes import centres, moved, moves
from gmdbook.detection.marked.octaves import Octaves
from gmdbook.detection.marked.symmetries import turned_moves
from gmdbook.detection.overlaps import best_overlaps

FOLDS = 4
#: A box is worth nothing up to the first overlap with a mark, and 1 from the second.
_WORTHLESS, _PERFECT = 0.3, 0.75
#: Further random copies of one mark would only repeat earlier ones.
_MOST_COPIES = 150


class Folds(NamedTuple):
    """The parts of a scene that are left out in turn: strips along `axis`, counted from `first`."""

    first: int
    axis: int = 0
    cuts: tuple[float, ...] = ()

    def of(self, boxes: np.ndarray) -> np.ndarray:
        """The fold of each of `boxes`."""
        return (self.first + np.searchsorted(self.cuts, centres(boxes)[:, self.axis])) % FOLDS


class Marked(NamedTuple):
    """A scene with its marks: `boxes` (n, 4), and their class numbers `labels` (n,).

    A `virtual` scene is learned from, but validates nothing.
    """

    scene: Octaves
    boxes: np.ndarray
    labels: np.ndarray
    folds: Folds
    virtual: bool = False


def deal_folds(boxes: Sequence[np.ndarray], groups: np.ndarray) -> list[Folds]:
    """Folds of whole groups of scenes, or with fewer than three, of strips with equal marks."""
    counts = np.bincount(groups, [len(each) for each in boxes])
    if np.count_nonzero(counts) >= 3:
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        return [Folds(int(ranks[group])) for group in groups]
    folds = []
    for number, points in enumerate(map(centres, boxes)):
        axis = int(points.std(axis=0).argmax()) if len(points) else 0
        places = np.sort(points[:, axis])
        starts = np.unique(np.arange(FOLDS) * len(places) // FOLDS)[1:]
        folds.append(Folds(number, axis, tuple((places[starts - 1] + places[starts]) / 2)))
    return folds


def targets(
    marked: Marked,
    boxes: np.ndarray,
    symmetries: np.ndarray,
    n_classes: int,
    ideal: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """What should be said about `boxes`, each seen through one of `symmetries`.

    Returns their worth (n, classes), which grows with a box's overlap with a mark, or with that
    mark's `ideal` window; and the moves (n, 4) that lead to the mark.
    """
    worth = np.zeros((len(boxes), n_classes), np.float32)
    if not len(marked.boxes):
        return worth, np.zeros((len(boxes), 4), np.float32)
    overlap, which = best_overlaps(boxes, marked.boxes if ideal is None else ideal)
    ramp = ((overlap - _WORTHLESS) / (_PERFECT - _WORTHLESS)).clip(0, 1)
    worth[np.arange(len(boxes)), marked.labels[which]] = ramp
    steps = turned_moves(moves(boxes, marked.boxes[which]), symmetries)
    return worth, steps.astype(np.float32)


def all_marks(scenes: Sequence[Marked]) -> tuple[np.ndarray, np.ndarray]:
    """The boxes and the labels of all `scenes` together."""
    return np.vstack([s.boxes for s in scenes]), np.concatenate([s.labels for s in scenes])


def copies_per_mark(scenes: Sequence[Marked], total: int) -> np.ndarray:
    """For each class, how often to copy a mark, for about `total` copies. Rare ones get more."""
    roots = np.sqrt(np.bincount(all_marks(scenes)[1]))
    return np.minimum(total / roots.sum() / roots, _MOST_COPIES)


def jittered(
    boxes: np.ndarray, copies: np.ndarray | float, spread: float, rng: np.random.Generator
) -> np.ndarray:
    """Virtual copies (§6.1): on average `copies` of each of `boxes`, moved by about `spread`."""
    repeated = np.repeat(boxes, (copies + rng.random(len(boxes))).astype(np.intp), axis=0)
    strengths = rng.uniform(0.2, 1, (len(repeated), 1)) * spread
    # A side has two ends, so it varies more than the centre.
    return moved(repeated, rng.normal(size=repeated.shape) * strengths * [1, 1, 1.3, 1.3])

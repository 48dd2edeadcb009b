"""Fitting both stages, validating them by scene, and completing marks that are far too few."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gmdbook.compute.threads import map_threads
from gmdbook.detection.marked.cascade import Calibration, Cascade, Objects
from gmdbook.detection.marked.examples import FOLDS, Marked, all_marks
from gmdbook.detection.marked.octaves import Octaves
from gmdbook.detection.marked.rescoring import Rescorer, find_symmetries, fit_rescorers
from gmdbook.detection.marked.scan import Candidates, Scan
from gmdbook.detection.marked.scan_training import fit_scan
from gmdbook.detection.overlaps import best_overlaps, first_hits
from gmdbook.values import Record

#: Marks are incomplete if they cover less than this share of what looks as good as they do.
_LEAST_MARKED = 0.6
#: Then an unmarked object joins them if it has this share of a usual mark's score. Each round
#: of that costs a fit.
_LOOK_ALIKE, _COMPLETIONS = 0.65, 3


@dataclasses.dataclass(frozen=True, eq=False)
class Stages(Record):
    """All that finds objects."""

    scan: Scan
    rescorer: Rescorer
    cascade: Cascade
    calibration: Calibration

    def objects(self, scene: Octaves) -> Objects:
        """Everything in `scene` that may be an object."""
        candidates = self.scan.candidates(scene)
        return self.cascade.separate(self.cascade.examine(self.rescorer, scene, candidates))


class Outcome(NamedTuple):
    """Fitted `stages`, the `scenes` with their completed marks, and what validation found there."""

    stages: Stages
    scenes: list[Marked]
    held_out: list[Objects]
    hits: list[np.ndarray]

    def real(self) -> "Outcome":
        """The same without the virtual scenes, which come last."""
        count = sum(not each.virtual for each in self.scenes)
        return Outcome(self.stages, self.scenes[:count], self.held_out[:count], self.hits[:count])


def learn(
    scenes: list[Marked], overlap: float, complete: bool | None, rng: np.random.Generator
) -> Outcome:
    """Fit to `scenes`. A held-out object is a hit if it has `overlap` with a mark.

    Whatever is unmarked is background, unless the marks are not `complete`; None finds out.
    """
    outcome = _fit(scenes, overlap, rng)
    doubted = _incomplete_classes(outcome.real()) if complete is None else np.array(not complete)
    for _ in range(_COMPLETIONS if doubted.any() else 0):
        scenes = _completed(outcome, doubted)
        before, after = (len(all_marks(each)[1]) for each in (outcome.scenes, scenes))
        if after == before:
            break
        outcome = _fit(scenes, overlap, rng)
        # The last few look-alikes are not worth another round.
        if after < 1.1 * before:
            break
    return outcome.real()


def _fit(scenes: list[Marked], overlap: float, rng: np.random.Generator) -> Outcome:
    real = sum(not each.virtual for each in scenes)
    symmetries = find_symmetries(scenes[:real], rng)
    scan, candidates = fit_scan(scenes, symmetries, rng)
    rescorers = fit_rescorers(scenes, candidates, symmetries, rng)
    # The first look was through the identity, so the second takes up to three others.
    cascade = Cascade(symmetries[[3, 5, 6]] if len(symmetries) == 8 else symmetries[-3:])

    def hold_out(task: tuple[Marked, Candidates]) -> Objects:
        marked, found = task
        folds = marked.folds.of(found.boxes)
        parts = [
            cascade.examine(rescorers[fold], marked.scene, found.only(folds == fold))
            for fold in range(FOLDS)
        ]
        return cascade.separate(joined(parts))

    held_out = map_threads(hold_out, list(zip(scenes, candidates, strict=True)), "Validating")
    hits = [
        first_hits(found.boxes, found.labels, marked.boxes, marked.labels, overlap)
        for found, marked in zip(held_out, scenes, strict=True)
    ]
    calibration = Calibration.fit(
        *all_marks(scenes[:real]), joined(held_out[:real]), np.concatenate(hits[:real])
    )
    return Outcome(Stages(scan, rescorers[FOLDS], cascade, calibration), scenes, held_out, hits)


def joined(parts: Sequence[Objects]) -> Objects:
    """Several tables of objects as one."""
    return Objects(*map(np.concatenate, zip(*parts, strict=True)))


def _usual_scores(outcome: Outcome) -> np.ndarray:
    """Each class's median held-out score of a marked object; infinite if none was found."""
    found = joined(outcome.held_out).only(np.concatenate(outcome.hits))
    scores = (found.scores[found.labels == label] for label in range(found.worth.shape[1]))
    return np.array([np.median(each) if len(each) else np.inf for each in scores])


def _unmarked(found: Objects, marked: Marked) -> np.ndarray:
    """Which objects stand clear of every mark, and of better objects."""
    return (best_overlaps(found.boxes, marked.boxes)[0] < 0.2) & (found.crowding < 0.3)


def _incomplete_classes(outcome: Outcome) -> np.ndarray:
    """Which classes have many unmarked objects that score as well as their marked ones.

    A mark that was held out is no more familiar than an unmarked object of its kind. So the share
    of marks among the best objects estimates the share of all objects that are marked.
    """
    found, usual = joined(outcome.held_out), _usual_scores(outcome)
    good = found.scores >= usual[found.labels]
    free = np.concatenate(list(map(_unmarked, outcome.held_out, outcome.scenes)))
    marked, unmarked = (
        np.bincount(found.labels[good & each], minlength=len(usual))
        for each in (np.concatenate(outcome.hits), free)
    )
    return marked + 1 < _LEAST_MARKED * (marked + unmarked + 1)


def _completed(outcome: Outcome, doubted: np.ndarray) -> list[Marked]:
    """The scenes, with look-alikes of the `doubted` classes as further marks."""
    least, scenes = np.where(doubted, _LOOK_ALIKE * _usual_scores(outcome.real()), np.inf), []
    for marked, found in zip(outcome.scenes, outcome.held_out, strict=True):
        new = found.only(_unmarked(found, marked) & (found.scores >= least[found.labels]))
        boxes, labels = np.vstack([marked.boxes, new.boxes]), np.append(marked.labels, new.labels)
        scenes.append(marked._replace(boxes=boxes, labels=labels))
    return scenes

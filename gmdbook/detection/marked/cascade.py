"""From candidates to objects: look, move the box, look again, and say how sure that is."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from gmdbook.detection.marked.boxes import distinct, winners
from gmdbook.detection.marked.octaves import Octaves
from gmdbook.detection.marked.rescoring import Rescorer
from gmdbook.detection.marked.scan import Candidates
from gmdbook.detection.overlaps import overlaps
from gmdbook.values import Record

#: The usual weights of score, odd size, crowding and bias; how far they, and a class's, may stray.
_USUAL, _SPREAD = np.array([9.0, -0.5, -7.0, -4.5]), np.array([2.0, 0.4, 3.0, 1.5])
_CLASS_SPREAD = 0.7
#: However alike the marks are, sides vary by a tenth.
_LEAST_VARIATION = 0.1


class Objects(NamedTuple):
    """`boxes` (n, 4), `worth` (n, classes), `scores` (n,), and the overlap with a better object."""

    boxes: np.ndarray
    worth: np.ndarray
    scores: np.ndarray
    crowding: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """The class number of each."""
        return self.worth.argmax(axis=1)

    @property
    def posteriors(self) -> np.ndarray:
        """p(k | x) if it is an object at all: (n, classes)."""
        shares = np.maximum(self.worth, 0) + 1e-6
        return shares / shares.sum(axis=1, keepdims=True)

    def only(self, chosen: np.ndarray) -> "Objects":
        """Those at the positions, or under the mask, `chosen`."""
        return Objects(*(column[chosen] for column in self))


@dataclasses.dataclass(frozen=True, eq=False)
class Cascade(Record):
    """The steps from candidates to objects.

    Attributes
    ----------
    symmetries : the flips and turns over which the second look is averaged.
    least_worth : a candidate that is worth less at first sight gets no second look.
    same_box, same_object : boxes that overlap more are merged, before that look and after it.
    crowded : from this overlap on, a better neighbour casts doubt on an object.
    scan_share : the first stage's share of a score. It errs in other places than the second.
    """

    symmetries: np.ndarray
    least_worth: float = 0.05
    same_box: float = 0.7
    same_object: float = 0.55
    crowded: float = 0.2
    scan_share: float = 0.2

    def examine(self, rescorer: Rescorer, scene: Octaves, candidates: Candidates) -> Objects:
        """Refine the `candidates`, merge those that meet, and score the rest."""
        worth, boxes = rescorer.predict(scene, candidates.boxes)
        alive = np.flatnonzero(worth.max(axis=1) > self.least_worth)
        taken = winners(boxes[alive], worth[alive].max(axis=1), self.same_box)
        responses = np.zeros(len(alive))
        np.maximum.at(responses, taken, candidates.scores[alive])
        kept = np.unique(taken)
        return self.score(rescorer, scene, boxes[alive[kept]], responses[kept])

    def score(
        self, rescorer: Rescorer, scene: Octaves, boxes: np.ndarray, responses: np.ndarray
    ) -> Objects:
        """The second look at refined `boxes`, whose windows had `responses` in the first stage."""
        worth, boxes = rescorer.predict(scene, boxes, self.symmetries)
        scores = (1 - self.scan_share) * worth.max(axis=1) + self.scan_share * responses
        return Objects(boxes, worth, scores, np.zeros(len(boxes)))

    def separate(self, objects: Objects) -> Objects:
        """One of `objects` for each thing in the scene, with its crowding, the best first."""
        kept = distinct(objects.boxes, objects.scores, self.same_object)
        objects = objects.only(kept[np.argsort(-objects.scores[kept], kind="stable")])
        better = winners(objects.boxes, objects.scores, self.crowded)
        crowding = overlaps(objects.boxes[:, None], objects.boxes[better, None])[:, 0, 0]
        return objects._replace(crowding=crowding * (better != np.arange(len(better))))


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration(Record):
    """A logistic model of whether an object is real, from its score, size and crowding.

    `sides` and `variations` (classes, 2) are the mean and the standard deviation of the marks' log
    height and width. `weights` has four entries for all classes, then a bias for each.
    """

    sides: np.ndarray
    variations: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(cls, boxes: np.ndarray, labels: np.ndarray, found: Objects, hits: np.ndarray) -> Self:
        """Learn from the marks' `boxes` and `labels`, and what was `found` in held-out folds."""
        logs = [np.log(boxes[labels == label, 2:]) for label in np.unique(labels)]
        usual = np.append(_USUAL, np.zeros(len(logs)))
        spread = np.append(_SPREAD, np.full(len(logs), _CLASS_SPREAD))
        variations = np.hypot([each.std(axis=0) for each in logs], _LEAST_VARIATION)
        prior = cls(np.array([each.mean(axis=0) for each in logs]), variations, usual)
        rows = prior._rows(found)

        def loss(strays: np.ndarray) -> tuple[float, np.ndarray]:
            logits = rows @ (usual + spread * strays)
            value = np.logaddexp(0, logits).sum() - logits @ hits + strays @ strays / 2
            return value, (expit(logits) - hits) @ rows * spread + strays

        best = minimize(loss, np.zeros(len(usual)), jac=True, method="L-BFGS-B").x
        return dataclasses.replace(prior, weights=usual + spread * best)

    def confidence(self, objects: Objects) -> np.ndarray:
        """The probability that each of `objects` would have been marked: (n,)."""
        return expit(self._rows(objects) @ self.weights)

    def _rows(self, objects: Objects) -> np.ndarray:
        labels = objects.labels
        deviations = (np.log(objects.boxes[:, 2:]) - self.sides[labels]) / self.variations[labels]
        oddness = np.sqrt(1 + (deviations**2).sum(axis=1)) - 1
        common = objects.scores, oddness, objects.crowding**2, np.ones(len(labels))
        return np.column_stack([*common, np.eye(len(self.sides))[labels]])

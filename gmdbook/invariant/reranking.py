"""A second look, among its nearest references, at an image that the kernel ridge is unsure of."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from gmdbook.compute.products import COLUMNS
from gmdbook.compute.simd import padded
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.invariant.local_models import BLOCK, LocalModels
from gmdbook.invariant.matching import Matcher
from gmdbook.invariant.stacking import expected_total, stack, weighted
from gmdbook.values import Record

MEMBERS = ("kernel ridge", "local kernel", "local tangents", "distortion", "tangent distance")

#: A local kernel sees a thirty-second of the references, within these limits. Its cost is cubic.
_NEIGHBOURS = 128, 512
#: The members' shares before validation, which are about what it finds on digits: if the kernel
#: ridge knows every reference, and if it knows only some.
_SHARES = np.array([0.8, 0.06, 0.07, 0.05, 0.02]), np.array([0.1, 0.6, 0.22, 0.04, 0.04])


class Doubtful(NamedTuple):
    """Images with their points in the embedding, and the kernel ridge's scores.

    If they are training images, their `groups` are hidden from them.
    """

    images: np.ndarray
    points: np.ndarray
    scores: np.ndarray
    groups: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Reranker(Record):
    """The members that look at single references. Its methods take those as `references`.

    Attributes
    ----------
    matcher : None if the samples are not pixels, or lie in any pose.
    n_neighbours, shortlist : how many references the local models see, and the matcher.
    weights : one for each of `MEMBERS`.
    first_scale : brings the kernel ridge's log probabilities to the others' range of 0 to 1.
    doubt : an image is reranked if its winner has more than this chance of being wrong. Below it,
        no validation image changed its class.
    score_per_log : a class at e times the best one's distance is this far behind, on that range.
    floor : the share of the worst distance below which a nearer one is no better.
    """

    local_models: LocalModels
    matcher: Matcher | None
    n_neighbours: int
    weights: np.ndarray
    first_scale: float
    shortlist: int = 12
    doubt: float = 0.004
    score_per_log: float = 0.7
    floor: float = 0.05

    @classmethod
    def unweighted(cls, local_models: LocalModels, matcher: Matcher | None) -> Self:
        """A reranker that asks every member."""
        targets = local_models.targets
        # One column of whole vectors is left for the image itself.
        count = padded(int(np.clip(len(targets) // 32, *_NEIGHBOURS)), COLUMNS) - 1
        scale = 1 / expected_total(targets.n_classes)
        return cls(local_models, matcher, count, np.ones(len(MEMBERS)), scale)

    def fit(
        self, held_out: Doubtful, labels: np.ndarray, references: np.ndarray, partial: bool
    ) -> tuple[Self, np.ndarray]:
        """Weigh the members on `held_out` images, and also return the new scores of those.

        A `partial` kernel ridge knows only some of the references.
        """
        shares = _SHARES[partial] * ([1] * 3 + [self.matcher is not None] * 2)
        scores = self.member_scores(held_out, references)[0]
        weights = stack(scores, labels, shares)[0]
        return dataclasses.replace(self, weights=weights), weighted(weights, scores)

    def scores(self, cases: Doubtful, references: np.ndarray) -> np.ndarray:
        """Log probabilities up to a constant, (n, classes)."""
        return weighted(self.weights, self.member_scores(cases, references)[0])

    def member_scores(
        self, cases: Doubtful, references: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each member's scores, and the reference that most earned each of them or else -1.

        Both are (members, n, classes).
        """
        scores = np.zeros((len(MEMBERS), *cases.scores.shape), np.float32)
        scores[0], best = cases.scores * self.first_scale, np.full(scores.shape, -1)
        if not len(cases.points):
            return scores, best
        neighbours = self.local_models.nearest(cases.points, self.n_neighbours, cases.groups)

        def fill(part: slice) -> None:
            near = neighbours[part]
            votes, residuals = self.local_models.fit_to(cases.points[part], near)
            np.add.at(scores[1, part], self._places(near), votes)
            scores[2, part] = self._as_scores(residuals)
            best[1:3, part] = self._least(-votes, near)[1]
            if self.matcher is not None and self.weights[3:].any():
                listed = near[:, : self.shortlist]
                found = self.matcher.distances(cases.images[part], references, listed)
                for member, distances in enumerate(found, 3):
                    least, best[member, part] = self._least(distances, listed)
                    scores[member, part] = self._as_scores(least, distances.max(axis=1)[:, None])

        map_threads(fill, blocks(len(neighbours), BLOCK), "Reranking")
        return scores, best

    def _places(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(len(numbers))[:, None], self.local_models.targets.labels[numbers]

    def _least(self, values: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each class's least of `values` (n, k), and which of the references `numbers` has it."""
        least = np.full((len(values), self.local_models.targets.n_classes), np.inf)
        places, which = self._places(numbers), np.full(least.shape, -1)
        np.minimum.at(least, places, values)
        np.maximum.at(which, places, np.where(values == least[places], numbers, -1))
        return least, which

    def _as_scores(self, distances: np.ndarray, worst: np.ndarray | None = None) -> np.ndarray:
        """Scores free of units, from each class's distance. A class without one gets the worst."""
        if worst is None:
            worst = 1.5 * np.where(distances < np.inf, distances, 0).max(axis=1, keepdims=True)
        ratios = np.minimum(distances, worst) / np.where(worst > 0, worst, 1)
        return -self.score_per_log * np.log(ratios + self.floor)

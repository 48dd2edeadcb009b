"""The second opinion on images that the committee is unsure of."""

import dataclasses
from typing import Self

import numpy as np

from gmdbook.classifiers.base import normalise_logs
from gmdbook.compute.products import COLUMNS
from gmdbook.compute.simd import padded
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.features.base import ImageCoding
from gmdbook.invariant.local_models import LocalModels
from gmdbook.invariant.matching import match
from gmdbook.invariant.stacking import expected_total, stack
from gmdbook.values import Record

MEMBERS = ("committee", "local kernel", "local tangents", "distortion", "tangent distance")

_DOUBT = 0.004
# A local model sees a thirty-second of the references, within these limits.
_NEIGHBOURS = 128, 512
_SHORTLIST = 12
_BLOCK = 48
# A class at e times the best one's distance is this far behind, on the scale of kernel scores.
_SCORE_PER_LOG = 0.7
# The shares before validation: if the committee knows every reference, and if it knows only some.
_SHARES = np.array([0.8, 0.06, 0.07, 0.05, 0.02]), np.array([0.1, 0.6, 0.22, 0.04, 0.04])


def unsure(scores: np.ndarray) -> np.ndarray:
    """The positions of the committee's `scores` (n, classes) that leave room for doubt."""
    return np.flatnonzero(normalise_logs(scores).max(axis=1) < np.log1p(-_DOUBT))


@dataclasses.dataclass(frozen=True, eq=False)
class Doubtful(Record):
    """Images under review, with their points in the embedding and the committee's scores.

    If they are training images, `own` holds their positions, so that none finds itself.
    """

    images: np.ndarray
    points: np.ndarray
    scores: np.ndarray
    own: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Reranker(Record):
    """The members that look at single references, and a weight for each of `MEMBERS`.

    Its methods take the references' `images` (n, height, width), or None if they are not pixels.
    """

    local_models: LocalModels
    sharpness: float
    coding: ImageCoding
    weights: np.ndarray

    @classmethod
    def fit(
        cls,
        local_models: LocalModels,
        sharpness: float,
        coding: ImageCoding,
        cases: Doubtful,
        images: np.ndarray | None,
        partial: bool,
    ) -> tuple[Self, np.ndarray]:
        """Weigh the members on held-out `cases`, and also return the scores of those.

        A `partial` committee knows only some of the references.
        """
        shares = _SHARES[partial] * [1, 1, 1, images is not None, images is not None]
        opinions = cls(local_models, sharpness, coding, np.ones(len(MEMBERS)))._ask(cases, images)
        weights = stack(opinions, local_models.labels[cases.own], shares)[0]
        return cls(local_models, sharpness, coding, weights), _weighted(weights, opinions)

    def scores(self, cases: Doubtful, images: np.ndarray | None) -> np.ndarray:
        """Log probabilities up to a constant, (n, classes)."""
        return _weighted(self.weights, self._ask(cases, images))

    def _ask(self, cases: Doubtful, images: np.ndarray | None) -> np.ndarray:
        n_classes = cases.scores.shape[1]
        opinions = np.zeros((len(MEMBERS), *cases.scores.shape), np.float32)
        # One column of whole vectors is left for the image itself.
        count = padded(int(np.clip(len(self.local_models.labels) // 32, *_NEIGHBOURS)), COLUMNS) - 1
        opinions[0] = cases.scores / expected_total(n_classes)

        def ask(part: slice) -> None:
            own, points = None if cases.own is None else cases.own[part], cases.points[part]
            neighbours = self.local_models.nearest(points, count, own)
            local = self.local_models.scores(points, neighbours, self.sharpness, n_classes)
            opinions[1, part], opinions[2, part] = local[0], _as_scores(local[1])
            if images is not None and self.weights[3:].any():
                shortlists = neighbours[:, :_SHORTLIST]
                places = np.arange(len(points))[:, None], self.local_models.labels[shortlists]
                found = match(cases.images[part], images, shortlists, self.coding)
                for member, distances in enumerate(found, 3):
                    least = np.full((len(points), n_classes), np.inf)
                    np.minimum.at(least, places, distances)
                    opinions[member, part] = _as_scores(least, distances.max(axis=1)[:, None])

        map_threads(ask, blocks(len(cases.points), _BLOCK), "Reviewing")
        return opinions


def _weighted(weights: np.ndarray, opinions: np.ndarray) -> np.ndarray:
    return np.einsum("m,mnk->nk", weights, opinions)


def _as_scores(distances: np.ndarray, worst: np.ndarray | None = None) -> np.ndarray:
    """Scores free of units, from each class's distance. A class without one gets the worst."""
    if worst is None:
        worst = 1.5 * np.where(distances < np.inf, distances, 0).max(axis=1, keepdims=True)
    ratios = np.minimum(distances, worst) / np.where(worst > 0, worst, 1)
    return -_SCORE_PER_LOG * np.log(ratios + 0.05)

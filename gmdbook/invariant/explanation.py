"""Why the ensemble decided: which members and references gave the lead, and where in the image."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from gmdbook.classifiers.explanation import explain_nearest
from gmdbook.distances.base import Alignment
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.features.base import ImageCoding
from gmdbook.inputs.training import TrainingSet
from gmdbook.invariant.ensemble import Ensemble
from gmdbook.invariant.matching import distortion_for
from gmdbook.invariant.reranking import MEMBERS, Doubtful
from gmdbook.invariant.stacking import doubtful

#: The evidence map covers squares of two such parts of each side, at steps of one.
_PARTS = 8


def contributions(
    ensemble: Ensemble, images: np.ndarray, features: list[np.ndarray], references: np.ndarray
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Split the scores of one image, `images` (1, ...) with `features`, by member and by reference.

    Returns each member's scores (classes,), and each reference's part (references,) of its own
    class's score. Either adds up to the ensemble's scores, but for a constant.
    """
    ridge, reranker, network = ensemble.ridge, ensemble.reranker, ensemble.network
    labels = reranker.local_models.targets.labels
    names = [view.name for view in ensemble.selection.views] + ["views together"]
    parts: dict[str, np.ndarray] = {}

    def add(name: str, numbers: np.ndarray, values: np.ndarray) -> None:
        parts[name] = np.bincount(numbers, values, len(labels))

    def scale(factor: float) -> None:
        parts.update({name: factor * values for name, values in parts.items()})

    for name, weight, votes in zip(names, ridge.weights, ridge.votes(features), strict=False):
        add(name, ensemble.in_ridge, weight * votes)
    scores = ridge.scores(features)
    if len(doubtful(scores, reranker.doubt)):
        case = Doubtful(images, ensemble.embedding.place(features), scores)
        found, best = (each[:, 0] for each in reranker.member_scores(case, references))
        scale(reranker.weights[0] * reranker.first_scale)
        for name, weight, own, numbers in list(
            zip(MEMBERS, reranker.weights, found, best, strict=True)
        )[1:]:
            # A class that has no reference nearby marks the zero, or else the worst class does.
            zero = own[numbers < 0][0] if (numbers < 0).any() else own.min()
            add(name, numbers[numbers >= 0], weight * (own - zero)[numbers >= 0])
        scores = (reranker.weights @ found)[None]
    if network is not None and len(doubtful(scores, network.doubt)):
        scale(network.weights[0])
        votes = network.ridge.weights @ network.ridge.votes(network.describe(images))
        add("pretrained network", ensemble.in_ridge, network.weights[1] * votes)
    by_class = {name: np.bincount(labels, values) for name, values in parts.items()}
    return by_class, np.sum(list(parts.values()), axis=0)


def shown_references(
    training: TrainingSet, images: np.ndarray, parts: np.ndarray, distances: np.ndarray, count: int
) -> xr.Dataset:
    """Each class's `count` references with the largest `parts`, fitted to `images` (1, ...)."""
    row, shape = images.ravel(), training.image_shape
    distance = Euclidean() if shape is None else distortion_for(shape)
    metric = distance.bind(Space.around(training.rows, shape, training.background))

    def fit(number: int) -> tuple[np.ndarray, Alignment]:
        reference = training.rows[np.array([number])][0]
        return reference, metric.align(row, reference)

    shown = explain_nearest(row, shape, -parts, training, training.classes, count, fit)
    distances = np.append(distances, np.nan)
    return shown.assign(
        contribution=-shown.distance, distance=(shown.number.dims, distances[shown.number.values])
    )


def evidence_map(
    image: np.ndarray, coding: ImageCoding, log_scores: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """How much the winner's lead falls if each place of `image` is covered: (height, width).

    The cover is the background if that is plain, and otherwise the image's mean.
    """
    spans = []
    for side in image.shape[:2]:
        parts = np.arange(side) * min(_PARTS, side) // side
        starts = np.arange(max(parts[-1], 1))[:, None]
        spans.append((parts >= starts) & (parts < starts + 2))
    covers = (spans[0][:, None, :, None] & spans[1][:, None]).reshape(-1, *image.shape[:2])
    covered = np.repeat(image[None], 1 + len(covers), axis=0)
    covered[1:][covers] = coding.background if coding.plain else image.mean(axis=(0, 1))
    scores = log_scores(covered)
    winner = scores[0].argmax()
    rivals = np.delete(scores, winner, axis=1) if scores.shape[1] > 1 else scores
    leads = scores[:, winner] - rivals.max(axis=1)
    return np.einsum("n,nrc->rc", leads[0] - leads[1:], covers) / covers.sum(axis=0)

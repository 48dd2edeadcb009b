"""Training samples as references (§4.3): their pooled variances, and the kernel factor α."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from gmdbook.compute.budgets import SMALL_BLOCK
from gmdbook.compute.jit import compiled
from gmdbook.compute.threads import blocks, checkpoint, map_threads
from gmdbook.densities.references import References
from gmdbook.distances.base import Distance
from gmdbook.distances.space import Space
from gmdbook.errors import check_choice, check_number
from gmdbook.images.transformations import VirtualRows
from gmdbook.inputs.training import TrainingSet
from gmdbook.search.reduction import score_lists

#: So many images are left out in turn to choose α: more would hardly change the choice.
LEFT_OUT = 2000
#: Kernels beyond so many neighbours add too little to a sum to matter for that choice.
NEIGHBOURS = 200


def class_variances(training: TrainingSet, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean and variances in `space`, both float64 (classes, dimensions)."""
    labels, weights = np.array(training.labels, np.intp), np.array(training.weights, np.float64)
    # Moments about one of a class's own samples do not cancel, however far the classes lie apart.
    anchors = space.points(training.rows[np.unique(labels, return_index=True)[1]]).copy()

    def moments(parts: list[slice]) -> np.ndarray:
        sums = np.zeros((2, *anchors.shape))
        for part in parts:
            checkpoint()
            points = np.ascontiguousarray(space.points(training.rows[part]))
            _add_moments(points, labels[part], weights[part], anchors, sums)
        return sums

    parts = blocks(len(labels), SMALL_BLOCK // training.rows.shape[1])
    shares = [parts[share] for share in blocks(len(parts), -(-len(parts) // 16))]
    first, second = sum(map_threads(moments, shares)) / np.bincount(labels, weights)[:, None]
    return anchors + first, np.maximum(second - first**2, 0)


@compiled
def _add_moments(
    points: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    anchors: np.ndarray,
    sums: np.ndarray,
) -> None:
    for n, label in enumerate(labels):
        point, anchor, first, second = points[n], anchors[label], sums[0, label], sums[1, label]
        weight = weights[n]
        for at in range(len(point)):
            offset = np.float64(point[at] - anchor[at])
            first[at] += weight * offset
            second[at] += weight * offset * offset


def pool_globally(
    training: TrainingSet, means: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, float]:
    """The `class_variances` pooled over all classes (4.7), and a positive scale for floors."""
    shares = np.bincount(training.labels, training.weights) / training.weights.sum()
    pooled = np.average(variances, axis=0, weights=shares)
    # With one image per class, the spread between the classes is the only scale there is.
    return pooled, pooled.mean() or means.var(axis=0).mean() or 1.0


def pooled_variances(
    training: TrainingSet, space: Space, covariance: str, pooling: str, floor: float
) -> np.ndarray:
    """Variances pooled by class (4.6) or over all classes (4.7): (classes or 1, dimensions).

    None is below `floor` times the mean of the globally pooled ones.
    """
    check_choice("covariance", covariance, ("spherical", "diag"))
    check_choice("pooling", pooling, ("global", "class"))
    check_number("variance_floor", floor, above=0)
    means, variances = class_variances(training, space)
    pooled, scale = pool_globally(training, means, variances)
    variances = pooled[None] if pooling == "global" else variances
    if covariance == "spherical":
        variances = variances.mean(axis=1, keepdims=True)
    return np.maximum(variances, floor * scale)


def sample_references(
    training: TrainingSet, spaces: tuple[Space, ...], distance: Distance, candidates: int | None
) -> References:
    """A kernel on every sample (4.24), in one space or in one for each class."""
    labels, weights = training.labels, training.weights
    return References(
        centres=training.rows,
        labels=labels,
        n_classes=len(training.classes),
        log_weights=np.log(weights / np.bincount(labels, weights)[labels]),
        space_indices=labels if len(spaces) > 1 else np.zeros(len(labels), np.intp),
        spaces=spaces,
        distances=(distance,) * len(spaces),
        variance_factors=np.ones(len(labels)),
        candidates=candidates,
        positions=training.positions,
        groups=training.groups,
        names=training.names,
    )


def usual_distance(distances: np.ndarray) -> float | None:
    """The median of each row's least distance that is no duplicate's, or None if there is none."""
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    return float(np.median(nearest[nearest < np.inf])) if (nearest < np.inf).any() else None


def check_alpha(alpha: Any) -> float | None:
    """The kernel factor as a number, or None for "auto"."""
    if isinstance(alpha, str) and alpha == "auto":
        return None
    # A narrower kernel overflows float32.
    return check_number('alpha, unless "auto",', alpha, least=1e-12)


def best_alpha(
    scores_at: Callable[[float], np.ndarray],
    alphas: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
) -> int:
    """The place in the rising `alphas` whose log scores (n, classes) have the least Brier score."""

    def brier_score(alpha: float) -> float:
        misses = softmax(scores_at(alpha), axis=1)
        misses[np.arange(len(labels)), labels] -= 1
        return float(np.average((misses**2).sum(axis=1), weights=weights))

    losses = np.array(map_threads(brier_score, alphas.tolist()))
    # Among near ties the widest kernel claims the least certainty.
    return int(np.flatnonzero(losses <= np.nanmin(losses) + 0.01 / np.count_nonzero(weights))[-1])


def choose_alpha(references: References, training: TrainingSet, log_priors: np.ndarray) -> float:
    """The kernel factor with the least leave-one-out Brier score.

    The search for neighbours runs once, on a shortlist; each α only repeats the reduction.
    """
    chosen = training.to_leave_out(LEFT_OUT)
    listed = references
    if references.candidates is None and len(references) > 2 * NEIGHBOURS:
        listed = dataclasses.replace(references, candidates=NEIGHBOURS)
    count = min(listed.candidates or len(references), len(references))
    distances, numbers = listed.nearest(training.rows[chosen], count, training.groups[chosen])
    kernels = references.kernels
    exponents = distances * kernels.sharpness[numbers]
    if (scale := usual_distance(exponents)) is None:
        return 1.0
    # A class's only group cannot be recognised without itself, whatever α is.
    labels = training.labels[chosen]
    known = training.has_other_group()[chosen]
    if not known.any():
        return scale / 16
    alphas = scale * 2.0 ** np.arange(-7, 10.1, 0.5)
    if listed is not references:
        # The lists say nothing about kernels so wide that they reach past them.
        reach = np.median(exponents[:, -1] - exponents[:, 0])
        alphas = alphas[alphas <= max(reach / 4, alphas[0])]
    weights = training.weights[chosen] * known

    def scores_at(alpha: float, lists: tuple[np.ndarray, ...] = (distances, numbers)) -> np.ndarray:
        widened = kernels._replace(sharpness=kernels.sharpness / alpha)
        return score_lists(lists[0], lists[1], widened, references.n_classes).log_sum + log_priors

    rough = 3 * best_alpha(scores_at, alphas[::3], labels, weights)
    near = alphas[max(rough - 2, 0) : rough + 3]
    alpha = float(near[best_alpha(scores_at, near, labels, weights)])
    if training.test_variants is None or training.image_shape is None:
        return alpha

    # The sum over test copies (6.5) softens posteriors by itself, so it wants narrower kernels.
    # Copies are searched only for the doubtful images, since the others' copies mostly agree.
    right = softmax(scores_at(alpha), axis=1)[np.arange(len(labels)), labels]
    doubtful = np.argsort(np.where(known, right, 2), kind="stable")[: max(32, len(labels) // 8)]
    images = training.rows[chosen[doubtful]].reshape(-1, *training.image_shape)
    copies = VirtualRows(images, training.test_variants, 0, training.background)
    # The first copy is the unchanged image, whose list is known.
    own = np.tile(training.groups[chosen[doubtful]], len(copies.variants) - 1)
    changed = listed.nearest(copies[len(doubtful) :], count, own)
    copy_lists = np.r_[distances[doubtful], changed[0]], np.r_[numbers[doubtful], changed[1]]

    def summed_scores_at(alpha: float) -> np.ndarray:
        scores, each = scores_at(alpha), log_softmax(scores_at(alpha, copy_lists), axis=1)
        scores[doubtful] = logsumexp(each.reshape(-1, *scores[doubtful].shape), axis=0)
        return scores

    narrower = alphas[alphas <= alpha][-7:]
    return float(narrower[best_alpha(summed_scores_at, narrower, labels, weights)])

"""What the scenes that were left out say: a threshold, and figures per class."""

from collections.abc import Sequence

import numpy as np

from gmdbook.detection.marked.examples import Marked, all_marks
from gmdbook.detection.marked.learning import Outcome
from gmdbook.detection.scoring import area_under_precision

#: To make the counts even, the threshold may fall to this share of the best one for finding.
_MOST_LOWERED = 0.7
#: Where nothing was found in validation, a threshold near zero would accept everything.
_LEAST_THRESHOLD = 0.15


def validate(outcome: Outcome, given: Sequence[Marked]) -> tuple[float, dict[str, np.ndarray]]:
    """The threshold, and the columns of `MarkedDetector.validation_` for the marks `given`."""
    boxes, own = all_marks(given)
    classes, scenes = np.unique(own), outcome.scenes
    true = np.array([np.bincount(each.labels, minlength=len(classes)) for each in scenes])
    sure = [outcome.stages.calibration.confidence(found) for found in outcome.held_out]
    confidence, hits = np.concatenate(sure), np.concatenate(outcome.hits)
    labels = np.concatenate([found.labels for found in outcome.held_out])
    threshold = _threshold(confidence, hits, true.sum())

    kept, counted = confidence > threshold, np.zeros_like(true)
    np.add.at(counted, (np.repeat(range(len(sure)), list(map(len, sure))), labels), kept)
    right = np.bincount(labels[kept & hits], minlength=len(classes))
    errors = np.abs(counted - true) / np.where(true > 0, true, np.nan)
    sides = np.array([np.median(boxes[own == label, 2:], axis=0) for label in classes])
    areas = [
        area_under_precision(confidence[labels == label], hits[labels == label], count)
        for label, count in enumerate(true.sum(axis=0))
    ]
    return threshold, {
        "marks": np.bincount(own),
        "added": true.sum(axis=0) - np.bincount(own),
        "height": sides[:, 0].copy(),
        "width": sides[:, 1].copy(),
        "average_precision": np.array(areas),
        "precision": right / np.maximum(counted.sum(axis=0), 1),
        "recall": right / true.sum(axis=0),
        "counting_error": np.nanmedian(errors, axis=0),
    }


def _threshold(confidence: np.ndarray, hits: np.ndarray, n_marks: int) -> float:
    """A threshold for held-out objects that serves both finding and counting.

    For calibrated confidences, half the best F1 is the threshold that reaches it. If that leaves
    fewer objects than marks, it is lowered towards the one that makes them equal.
    """
    order = np.argsort(-confidence)
    f1 = 2 * np.cumsum(hits[order]) / (n_marks + np.arange(1, len(order) + 1))
    best = f1.max(initial=0) / 2
    even = confidence[order[n_marks]] if len(order) > n_marks else 0
    return max(float(np.clip(even, _MOST_LOWERED * best, best)), _LEAST_THRESHOLD)

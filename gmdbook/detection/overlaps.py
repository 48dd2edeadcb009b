"""Intersection over union between boxes (n, 4), and which detections it makes hits."""

import numpy as np

from gmdbook.compute.budgets import SMALL_BLOCK
from gmdbook.compute.threads import blocks
from gmdbook.detection.objects import shared_areas


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union for each pair of boxes (..., n, 4) and (..., m, 4): (..., n, m)."""
    shared = shared_areas(first, second)
    areas = first[..., 2:].prod(axis=-1)[..., None] + second[..., None, :, 2:].prod(axis=-1)
    return shared / np.maximum(areas - shared, 1e-30)


def best_overlaps(boxes: np.ndarray, goals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `boxes`: its greatest overlap with one of `goals`, and with which."""
    best, which = np.zeros(len(boxes)), np.zeros(len(boxes), np.intp)
    order = np.argsort(boxes[:, 0])
    # A few boxes at the same height meet only the goals at that height.
    for part in blocks(len(boxes), min(256, SMALL_BLOCK // max(1, len(goals)))):
        at = order[part]
        top, bottom = boxes[at[0], 0], (boxes[at, 0] + boxes[at, 2]).max()
        near = np.flatnonzero((goals[:, 0] < bottom) & (goals[:, 0] + goals[:, 2] > top))
        if len(near):
            table = overlaps(boxes[at], goals[near])
            best[at], which[at] = table.max(axis=1), near[table.argmax(axis=1)]
    return best, which


def first_hits(
    boxes: np.ndarray,
    labels: np.ndarray,
    true_boxes: np.ndarray,
    true_labels: np.ndarray,
    overlap: float,
) -> np.ndarray:
    """Which of `boxes`, the most confident first, are hits by the rule of Pascal VOC.

    A box claims the true one of its class that it overlaps most. The first claim is a hit.
    """
    hits = np.zeros(len(boxes), bool)
    for label in set(labels.tolist()):
        at = np.flatnonzero(labels == label)
        best, which = best_overlaps(boxes[at], true_boxes[true_labels == label])
        at, which = at[best >= overlap], which[best >= overlap]
        hits[at[np.unique(which, return_index=True)[1]]] = True
    return hits

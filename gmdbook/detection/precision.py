"""Average precision: how well detections are ranked, whatever the threshold."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.detection.objects import boxes_of
from gmdbook.detection.overlaps import first_hits
from gmdbook.detection.scoring import paired_scenes
from gmdbook.errors import GmdbookError, check_number

Tables = xr.Dataset | Iterable[xr.Dataset]


def average_precision(found: Tables, truth: Tables, overlap: float = 0.5) -> xr.DataArray:
    """The area under each true class's curve of precision and recall, along ``label``.

    `found` and `truth` are tables of objects, of one scene or of each of many. Detections are
    ranked by ``confidence``, so detect with a threshold of 0. Hits and the area follow Pascal VOC
    (2010 on): the boxes' intersection is at least `overlap` of their union, no object counts
    twice, and each precision is raised to the best at a higher recall.

    >>> from gmdbook.detection import make_scenes
    >>> _, truth = next(make_scenes(np.eye(8)[None], ["stroke"], 1, n_objects=4))
    >>> found = truth.isel(object=[0, 0, 1]).assign(confidence=("object", [0.9, 0.8, 0.7]))
    >>> round(average_precision(found, truth).sel(label="stroke").item(), 3)  # (1 + 2/3) / 4
    0.417
    """
    check_number("overlap", overlap, above=0, most=1)
    claimed, known = paired_scenes(found, truth)
    if not all("confidence" in table for table in claimed):
        raise GmdbookError("found must have a confidence, by which its objects are ranked.")
    claimed = [t.isel(object=np.argsort(-t.confidence.values, kind="stable")) for t in claimed]
    hits = np.concatenate(
        [
            first_hits(boxes_of(ours), _labels([ours]), boxes_of(true), _labels([true]), overlap)
            for ours, true in zip(claimed, known, strict=True)
        ]
    )
    labels, confidence = _labels(claimed), np.concatenate([t.confidence.values for t in claimed])
    classes, counts = np.unique(_labels(known), return_counts=True)
    areas = [
        area_under_precision(confidence[labels == label], hits[labels == label], count)
        for label, count in zip(classes, counts, strict=True)
    ]
    return xr.DataArray(areas, {"label": classes.tolist()}, "label", "average_precision")


def mean_average_precision(found: Tables, truth: Tables, overlap: float = 0.5) -> float:
    """The mean of `average_precision` over the classes: at an `overlap` of 0.5, "mAP50"."""
    per_class = average_precision(found, truth, overlap)
    if not per_class.size:
        raise GmdbookError("truth holds no object, so there is no precision to average.")
    return float(per_class.mean())


def area_under_precision(confidence: np.ndarray, hits: np.ndarray, n_true: int) -> float:
    """The average precision of detections of one class, of which `hits` (n,) are right."""
    # Among equally confident ones the misses come first, so that no order is rewarded.
    ranked = hits[np.lexsort((hits, -confidence))]
    precision = np.cumsum(ranked) / np.arange(1, len(ranked) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][ranked].sum() / n_true)


def _labels(tables: list[xr.Dataset]) -> Any:
    return np.concatenate([table.label.values.astype(object) for table in tables])

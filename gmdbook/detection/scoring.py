"""Comparing detections with the truth: at a threshold, and by average precision at all."""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from gmdbook.detection.objects import boxes_of
from gmdbook.detection.overlaps import first_hits, overlaps
from gmdbook.errors import GmdbookError, check_number

Tables = xr.Dataset | Iterable[xr.Dataset]


def score_detections(found: Tables, truth: Tables, overlap: float = 0.5) -> dict[str, float]:
    """Score the objects `found` in one scene, or in each of many, against the `truth`.

    A detection is a hit if it has a true object's label, and their boxes' intersection is at least
    `overlap` of their union. No object counts twice.

    Returns
    -------
    ``precision``, ``recall`` and ``f1`` (1 if there was nothing to get wrong); ``localisation``,
    the hits' mean intersection over union; ``scenes_right``, the share of scenes with no miss and
    no false alarm; and the counts ``hits``, ``found`` and ``true``.

    Examples
    --------
    >>> from gmdbook.detection import make_scenes
    >>> _, truth = next(make_scenes(np.eye(8)[None], ["stroke"], 1, n_objects=4))
    >>> score_detections(truth.isel(object=[0, 1, 2]), truth)["recall"]
    0.75
    """
    claimed, known = _paired(found, truth, overlap)
    matches = [_hit_overlaps(*pair, overlap) for pair in zip(claimed, known, strict=True)]
    hits = np.array([len(each) for each in matches])
    n_found, n_true = (np.array([t.sizes["object"] for t in side]) for side in (claimed, known))

    def share(part: float, whole: float) -> float:
        return float(part / whole) if whole else 1.0

    return {
        "precision": share(hits.sum(), n_found.sum()),
        "recall": share(hits.sum(), n_true.sum()),
        "f1": share(2 * hits.sum(), n_found.sum() + n_true.sum()),
        "localisation": float(np.concatenate(matches).mean()) if hits.any() else np.nan,
        "scenes_right": float(((hits == n_found) & (hits == n_true)).mean()),
        "hits": int(hits.sum()),
        "found": int(n_found.sum()),
        "true": int(n_true.sum()),
    }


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
    claimed, known = _paired(found, truth, overlap)
    if not all("confidence" in table for table in claimed):
        raise GmdbookError("found must have a confidence, by which its objects are ranked.")
    claimed = [t.isel(object=np.argsort(-t.confidence.values, kind="stable")) for t in claimed]
    hits = np.concatenate([_hits(a, b, overlap) for a, b in zip(claimed, known, strict=True)])
    labels, confidence = _labels(*claimed), np.concatenate([t.confidence.values for t in claimed])
    classes, counts = np.unique(_labels(*known), return_counts=True)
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


def _paired(found: Tables, truth: Tables, overlap: float) -> tuple[list, list]:
    """Check the arguments, and give two lists with one table for each scene."""
    check_number("overlap", overlap, above=0, most=1)
    claimed, known = ([t] if isinstance(t, xr.Dataset) else list(t) for t in (found, truth))
    if len(claimed) != len(known) or not known:
        raise GmdbookError(
            f"found and truth must cover the same scenes; got {len(claimed)} and {len(known)}."
        )
    return claimed, known


def _hit_overlaps(found: xr.Dataset, truth: xr.Dataset, overlap: float) -> np.ndarray:
    """Intersection over union for each hit, in the pairing that has the most hits."""
    ratios = overlaps(boxes_of(found), boxes_of(truth))
    same = _labels(found)[:, None] == _labels(truth)
    worth = np.where(same & (ratios >= overlap), len(ratios) + ratios, 0)
    pairs = linear_sum_assignment(worth, maximize=True)
    return ratios[pairs][worth[pairs] > 0]


def _hits(found: xr.Dataset, truth: xr.Dataset, overlap: float) -> np.ndarray:
    return first_hits(boxes_of(found), _labels(found), boxes_of(truth), _labels(truth), overlap)


def _labels(*tables: xr.Dataset) -> np.ndarray:
    return np.concatenate([table.label.values.astype(object) for table in tables])

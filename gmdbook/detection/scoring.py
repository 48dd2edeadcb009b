"""Comparing detections with the truth."""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from gmdbook.detection.objects import boxes_of
from gmdbook.detection.overlaps import overlaps
from gmdbook.errors import GmdbookError, check_number


def score_detections(
    found: xr.Dataset | Iterable[xr.Dataset],
    truth: xr.Dataset | Iterable[xr.Dataset],
    overlap: float = 0.5,
) -> dict[str, float]:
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
    check_number("overlap", overlap, above=0, most=1)
    claimed, known = paired_scenes(found, truth)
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


def paired_scenes(
    found: xr.Dataset | Iterable[xr.Dataset], truth: xr.Dataset | Iterable[xr.Dataset]
) -> tuple[list[xr.Dataset], list[xr.Dataset]]:
    """`found` and `truth` as two lists, with one table for each scene."""
    claimed, known = ([t] if isinstance(t, xr.Dataset) else list(t) for t in (found, truth))
    if len(claimed) != len(known) or not known:
        raise GmdbookError(
            f"found and truth must cover the same scenes; got {len(claimed)} and {len(known)}."
        )
    return claimed, known


def _hit_overlaps(found: xr.Dataset, truth: xr.Dataset, overlap: float) -> np.ndarray:
    """Intersection over union for each hit, in the pairing that has the most hits."""
    ratios = overlaps(boxes_of(found), boxes_of(truth))
    same = found.label.values.astype(object)[:, None] == truth.label.values.astype(object)
    worth = np.where(same & (ratios >= overlap), len(ratios) + ratios, 0)
    pairs = linear_sum_assignment(worth, maximize=True)
    return ratios[pairs][worth[pairs] > 0]

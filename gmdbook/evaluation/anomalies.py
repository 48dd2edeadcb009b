"""Testing an anomaly detector on a folder of good and defective images."""

import math
from collections.abc import Iterable

import numpy as np
import xarray as xr
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from gmdbook.anomaly.detector import AnomalyDetector
from gmdbook.errors import GmdbookError
from gmdbook.images.resizing import resize
from gmdbook.io.inspection import GOOD, ImageFiles, InspectionFolder, inspection_folder, read_mask
from gmdbook.io.reading import PathLike, read_header

#: Pixels are counted in this many steps of anomaly, which changes an area in the fifth place.
_LEVELS = 4096


def evaluate_anomalies(
    model: AnomalyDetector,
    folder: PathLike,
    group_column: str | None = None,
    table: PathLike | None = None,
) -> xr.Dataset:
    """Fit a copy of `model` on a folder's ``train/good``, and test it on all of ``test``.

    `group_column` is the heading of the training images' groups in `table`, or in a groups.csv.

    Returns
    -------
    A Dataset with, for each test image, its ``file``, its ``kind`` ("good", or its defect's
    folder), its ``anomaly`` map and ``score``, and whether it is ``flagged``. ``image_auc`` and
    ``pixel_auc`` are areas under the ROC curve, or NaN without both kinds of image or without
    masks. The attributes hold the ``threshold``, the number of images ``learned``, and the
    ``suspects`` among them.
    """
    parts = inspection_folder(folder)
    if not parts.tested:
        raise GmdbookError(
            f"{folder} has no test images. Lay it out as train/good, test/good and test/DEFECT."
        )
    groups = parts.groups(group_column, table)
    fitted = clone(model).fit(ImageFiles(parts.path, parts.good), groups=groups)
    maps = fitted.anomaly_maps(ImageFiles(parts.path, list(parts.tested)))
    scores, kinds = maps.max(axis=(1, 2)).astype(float), np.array(list(parts.tested.values()))
    return xr.Dataset(
        {
            "kind": ("sample", kinds),
            "anomaly": (("sample", "row", "col"), maps),
            "score": ("sample", scores),
            "flagged": ("sample", scores > fitted.threshold_),
            "image_auc": image_auc(scores, kinds != GOOD),
            "pixel_auc": pixel_auc(maps, parts),
        },
        {"file": ("sample", list(parts.tested))},
        {
            "threshold": fitted.threshold_,
            "false_alarms": fitted.false_alarms,
            "learned": len(parts.good),
            "suspects": [parts.good[number] for number in fitted.suspects_],
        },
    )


def image_auc(scores: np.ndarray, bad: np.ndarray) -> float:
    """The share of (bad, good) pairs in which the bad image has the higher score."""
    return float(roc_auc_score(bad, scores)) if 0 < bad.sum() < len(bad) else math.nan


def pixel_auc(maps: np.ndarray, parts: InspectionFolder) -> float:
    """The same over all pixels of the test images, apart from bad images that have no mask."""
    counts, ends = np.zeros((2, _LEVELS)), (maps.min(), maps.max())
    for cells, mask in zip(maps, _masks(parts) if parts.masks else (), strict=False):
        if mask is not None:
            pixels = resize(cells, (mask.shape[0], mask.shape[1])).clip(*ends)
            counts += [np.histogram(pixels[own], _LEVELS, ends)[0] for own in (~mask, mask)]
    sound, faulty = counts
    pairs = sound.sum() * faulty.sum()
    return float(faulty @ (sound.cumsum() - sound / 2) / pairs) if pairs else math.nan


def _masks(parts: InspectionFolder) -> Iterable[np.ndarray | None]:
    for file, kind in parts.tested.items():
        if file in parts.masks:
            yield read_mask(parts.path / parts.masks[file])
        else:
            yield np.zeros(read_header(parts.path / file)[:2], bool) if kind == GOOD else None

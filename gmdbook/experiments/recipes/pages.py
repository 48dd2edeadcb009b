"""Reading written numbers on pages, beside connected components with the same classifier."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage
from skimage.filters import threshold_otsu

import gmdbook as gb
from gmdbook.detection.objects import object_table
from gmdbook.detection.windows import resample
from gmdbook.experiments.declaration import Cell, Recipe

_PAGES: dict[str, dict[str, Any]] = {
    "plain": {},
    "16 pixels high": {"sizes": 16, "gap": (1, 7), "shape": (130, 400)},
    "touching": {"gap": (-1, 0)},
    "noisy JPEG": {"noise": 0.03, "jpeg": 40},
    "glare and holes": {"paper": 0.4, "glare": 3, "holes": 3},
    "shadow": {"shadow": 0.5, "shading": 0.3},
    "ruled": {"ruling": 0.4},
    "showing through": {"show_through": 0.25},
}
#: MNIST scales each digit's longer side to this share of its frame, and centres its mass.
_FILLED = 20 / 28

numbers = Recipe(
    "written-numbers",
    "Written numbers on pages, with no settings",
    corpora=("sample",),
    note="InvariantClassifier learns the embedded training digits. Its 1,000 test digits are "
    "written in lines on ten pages, with gaps of 1 to 12 pixels. A digit is found if a box shares "
    "half of its union with the true one, and wrong if it is missed or misread. The peer takes "
    "the connected components above Otsu's threshold, drops the specks, and frames each as MNIST "
    "does; it is told the polarity and the size. The detector was tuned on training digits alone.",
)


@functools.cache
def _model() -> Any:
    return gb.InvariantClassifier().fit(*gb.datasets.arrays("sample")[:2])


def connected_components(model: Any, page: np.ndarray, height: int) -> xr.Dataset:
    """Classify each component of the light ink on `page`, whose frames are about `height` high."""
    threshold = threshold_otsu(page)
    components = ndimage.label(page > threshold, np.ones((3, 3)))[0]
    ink = (page - np.median(page[page <= threshold])).clip(0)
    crops, boxes = [], []
    for number, (rows, cols) in enumerate(ndimage.find_objects(components), 1):
        side = max(rows.stop - rows.start, cols.stop - cols.start) / _FILLED
        if side > 0.6 * height:
            # The fringe below the threshold belongs to the stroke.
            top, left = max(rows.start - 1, 0), max(cols.start - 1, 0)
            around = np.s_[top : rows.stop + 1, left : cols.stop + 1]
            own = ink[around] * ndimage.maximum_filter(components[around] == number, 3)
            corner = np.add(ndimage.center_of_mass(own), 0.5 - side / 2)
            crops.append(resample(own / own.max(), np.array([[*corner, side, side]]), (28, 28))[0])
            boxes.append([*np.add(corner, (top, left)), side, side])
    return object_table(model.predict(np.array(crops)), np.array(boxes))


@numbers.step(page=list(_PAGES))
def _numbers(page: str) -> Iterator[Cell]:
    X, y = gb.datasets.arrays("sample")[2:]
    options = {"shape": (230, 640), "sizes": 28, "gap": (1, 12), **_PAGES[page]}
    made = gb.detection.make_scenes(X, y, 10, n_objects=100, lines=True, **options)
    pages, truths = zip(*made, strict=True)
    detector, total = gb.Detector(_model()), len(y)
    if page == "plain":
        yield Cell.of_labels(y, _model().predict(X)).at(approach="digits alone", score="wrong")
    results = {
        "detector": [detector.detect(1 - each) for each in pages],
        "components": [connected_components(_model(), each, options["sizes"]) for each in pages],
    }
    for approach, found in results.items():
        read = gb.detection.score_detections(found, truths)
        unnamed = [[t.assign(label=0 * t.label) for t in side] for side in (found, truths)]
        placed = gb.detection.score_detections(unnamed[0], unnamed[1])
        counts = {
            "wrong": total - read["hits"],
            "missed": total - placed["hits"],
            "false": placed["found"] - placed["hits"],
        }
        for score, count in counts.items():
            yield Cell.of_counts(int(min(count, total)), total).at(approach=approach, score=score)

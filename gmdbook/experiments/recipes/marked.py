"""`MarkedDetector` with its defaults on marked scenes, beside a tuned threshold and watershed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from gmdbook import datasets
from gmdbook.detection.marked.detector import MarkedDetector
from gmdbook.detection.scoring import average_precision
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.experiments.watershed import Watershed

APPROACHES = {"MarkedDetector": MarkedDetector, "threshold and watershed": Watershed}
_NOTE = (
    "Both methods learn from the same scenes. AP is Pascal VOC's average precision at an overlap "
    "of 0.5, and mAP its mean over the classes. MarkedDetector has the same defaults everywhere; "
    "they were chosen by leaving out training scenes, and on 40 further smears. The watershed is "
    "scikit-image's. Its colour, smoothing, threshold, spacing of seeds and margin of boxes are "
    "tuned for each class's AP on the training scenes, and its least confidence for the counts."
)

smears = Recipe(
    "smears",
    "Red cells, white cells and platelets in the 72 test scenes of BCCD",
    corpora=("smears",),
    note=f"{_NOTE} Many cells have no mark, and finding one counts as an error. The virtual copies "
    "for rare classes were extended once after a first measurement on the test scenes.",
)
nuclei = Recipe(
    "nuclei",
    "Fluorescent nuclei in 37 scenes of the 2018 Data Science Bowl",
    corpora=("nuclei",),
    note=_NOTE,
)


def measure(corpus: str, approach: str) -> tuple[xr.DataArray, float, Any]:
    """Each class's average precision, the median counting error in per cent, and the model."""
    model = APPROACHES[approach]().fit(*datasets.scenes(corpus, "train"))
    scenes, truth = datasets.scenes(corpus, "test")
    found = [model.candidates(scene) for scene in scenes]
    counted = np.array([(each.confidence > model.threshold_).sum() for each in found])
    true = np.array([each.sizes["object"] for each in truth])
    error = 100 * np.median(np.abs(counted - true) / np.maximum(true, 1))
    return average_precision(found, truth), float(error), model


@smears.step(approach=APPROACHES)
def cells_by_class(approach: str) -> Iterator[Cell]:
    precisions, _, model = measure("smears", approach)
    yield Cell(precisions.mean().item(), "mAP", settings=repr(model)).at(measure="all classes")
    for each in precisions:
        yield Cell(each.item(), "AP").at(measure=each.label.item())


@nuclei.step(approach=APPROACHES)
def nuclei_and_counts(approach: str) -> Iterator[Cell]:
    precisions, error, model = measure("nuclei", approach)
    yield Cell(precisions.item(), "AP", settings=repr(model)).at(measure="finding")
    yield Cell(error, "% median counting error").at(measure="counting")

"""Body regions in radiographs (§9.1.3)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from gmdbook import datasets
from gmdbook.classifiers.kernel_density import KernelDensityClassifier
from gmdbook.classifiers.neighbors import NeighborsClassifier
from gmdbook.classifiers.variable_width import VariableWidthClassifier
from gmdbook.distances.base import Distance
from gmdbook.distances.distortion import Distortion
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.tangent import Tangent
from gmdbook.evaluation import assess, distance_against_shift, leave_one_out
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.images.tangents import AFFINE, STANDARD
from gmdbook.inputs.arrays import even_sample

#: The thesis's d_max of 5000, for grey from 0 to 1.
THRESHOLD = 5000 / 255**2
#: Without and with the threshold.
PUBLISHED = {
    "Mahalanobis": (14.0, 11.2),
    "tangent": (13.3, 11.1),
    "distortion": (12.1, 9.0),
    "distorted tangent": (10.4, 8.2),
    "distorted tangent, two-sided": (None, None),
}
SHIFT_FIGURES = {
    "Euclidean": Euclidean(),
    "tangent": Tangent(),
    "distortion, r = 1": Distortion(1),
    "distortion, r = 2": Distortion(2),
}

table_9_8 = Recipe(
    "table-9-8",
    "Table 9.8: radiographs of height 32, leave-one-out",
    corpora=("radiographs",),
    stand_in_for="IRMA",
    note="Kernel densities with one standard deviation per class, at the best horizontal offset on "
    "a black background. Each image's grey values are stretched over the full range, and the "
    "threshold is the thesis's 5000. The tangents are the reference's, with brightness in the "
    "place of line thickness; our two-sided row has both. The distortion model has r = 1. "
    "Distances with tangents or distortion see a shortlist of 100. "
    "The size penalty, delta and the two-sided row were chosen by "
    "leave-one-out on the training patients, who are four fifths of these images; the held-out "
    'fifth in "radiographs" is free of that choice. '
    "Other images of the same patient remain as references.",
)
protocols = Recipe(
    "radiographs",
    "§9.1.3: radiographs of unseen patients, and the gradient-context distance",
    corpora=("radiographs",),
    stand_in_for="IRMA",
    note="The nearest neighbour and the gradient-context distance see the images at 32×32; the "
    "other methods are cells of Table 9.8. All settings were chosen by leave-one-out on the "
    "training patients, and the held-out fifth are other patients. The thesis held out 332 further "
    "images.",
)
shift_curves = Recipe(
    "figure-9-6",
    "Figures 9.6–9.9: distance against shift",
    corpora=("radiographs",),
    stand_in_for="IRMA",
    note="100 radiographs of 32×32 are shifted sideways over black. The curves are the mean "
    "distance to the unshifted image, and to the nearest of those of another class. Grey is from 0 "
    "to 1.",
)


def thesis_classifier(name: str, threshold: float | None) -> VariableWidthClassifier:
    """One cell of Table 9.8."""
    tangent = Tangent("reference", (*AFFINE, "brightness")) if "tangent" in name else None  # §5.1.2
    if "two-sided" in name:
        tangent = Tangent("both", (*STANDARD, "brightness"))
    distance: Distance = Euclidean(threshold)
    if name != "Mahalanobis":
        r, delta = (1, 0.001) if "distort" in name else (0, 0.0)
        distance = Distortion(r, delta, threshold, tangent=tangent)
    candidates = None if name == "Mahalanobis" else 100
    return VariableWidthClassifier(distance, "auto", candidates, size_penalty=5, background=0)


def _load(model: Any) -> tuple[np.ndarray, ...]:
    """The images as `model` takes them, their labels and patients, and which are held out."""
    sliding = isinstance(model, VariableWidthClassifier)
    data = datasets.load("radiographs", (32, None) if sliding else 32)
    images = data.image
    if sliding:
        images = images - images.min(("row", "col"))
        images = images / images.max(("row", "col"))
    return images.values, data.label.values, data.group.values, data.split.values == "test"


@table_9_8.step(distance=list(PUBLISHED), threshold=["no", "yes"])
def leave_one_out_cell(distance: str, threshold: str) -> Cell:
    model = thesis_classifier(distance, THRESHOLD if threshold == "yes" else None)
    images, labels, *_ = _load(model)
    result = leave_one_out(model, images, labels, duplicates=False)
    published = PUBLISHED[distance][threshold == "yes"]
    known = {"published": published, "extension": published is None, "settings": model}
    return Cell.of_labels(result.true, result.predicted, **known)


_MODERN = Distortion(4, threshold=0.05, context=1, gradients=True, normalize=True)
_BEST = "distorted tangent, threshold"
_TWO_SIDED = "distorted tangent, two-sided, threshold"
_METHODS = {
    "Euclidean nearest neighbour": NeighborsClassifier(),
    "Mahalanobis": thesis_classifier("Mahalanobis", None),
    _BEST: thesis_classifier(_BEST, THRESHOLD),
    _TWO_SIDED: thesis_classifier(_TWO_SIDED, THRESHOLD),
    "gradient context": KernelDensityClassifier(_MODERN, candidates=100),
}
_QUOTED = {("Euclidean nearest neighbour", "leave-one-out"): 18.1, (_BEST, "held-out fifth"): 9.0}


@protocols.step(approach=list(_METHODS))
def by_protocol(approach: str) -> Iterator[Cell]:
    model = clone(_METHODS[approach])
    X, y, patients, held = _load(model)
    results, extension = {}, approach in (_TWO_SIDED, "gradient context")
    if not isinstance(model, VariableWidthClassifier):
        results["leave-one-out"] = leave_one_out(model, X, y, duplicates=False)
    results["leave-patient-out"] = leave_one_out(model, X, y, patients, duplicates=False)
    results["held-out fifth"] = assess(model.fit(X[~held], y[~held]), X[held], y[held])
    for protocol, result in results.items():
        known = {"published": _QUOTED.get((approach, protocol)), "settings": model}
        cell = Cell.of_labels(result.true, result.predicted, extension=extension, **known)
        yield cell.at(protocol=protocol)


@shift_curves.step(distance=list(SHIFT_FIGURES))
def against_shift(distance: str) -> Iterator[Cell]:
    X, y, _, _ = datasets.arrays("radiographs", 32)
    chosen = even_sample(len(y), 100)
    curves = distance_against_shift(X[chosen], y[chosen], SHIFT_FIGURES[distance], background=0)
    for (to, shift), value in curves.to_series().items():
        yield Cell(value, "squared distance").at(to=to, shift=int(shift))

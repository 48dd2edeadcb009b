"""Reading format 1. No other code knows its names."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gmdbook.densities.references import SlidingReferences
from gmdbook.distances.space import Space
from gmdbook.inputs.record import InputRecord, find_coding
from gmdbook.storage.structure import restore

#: For each class of format 1, the fields that have another name now. None drops a field unread.
_RENAMED: dict[str, dict[str, str | None]] = {
    "InvariantClassifier": {"ensemble_": None, "log_priors_": None, "working_shape_": None},
    "TrainingSet": {"origins": "positions"},
    "References": {"origins": "positions", "groups": "space_indices"},
    "LabelledEquilibria": {"origins": "groups"},
}

#: For each class, what a fitted one now holds, but was a constant of the code in format 1.
_CONSTANTS: dict[str, dict[str, Any]] = {
    "GradientOrientations": {"faint_": 0.15},
    "MomentNormalizer": {"noise_share_": 0.2},
    "OrientationPatterns": {"faint_": 0.15},
    "ZernikeMoments": {"longest_side_": 256},
}


def upgrade(node: dict[str, Any], build: Callable[[Any], Any]) -> Any:
    """Today's object for a format-1 `node`. `build` gives the value of a field, upgraded in turn.

    A class's name in format 1 is its tag. A field that was added since gets its default.
    """
    tag = node["class"]
    renamed = _RENAMED.get(tag, {})
    fields = ((renamed.get(old, old), item) for old, item in node["state"].items())
    state = {name: build(item) for name, item in fields if name is not None}
    if "n_features_in_" in state:
        state |= _CONSTANTS.get(tag, {})
    if tag == "OrientationPatterns" and "fine_grid_" in state:
        state["polar_shape_"] = tuple(3 * cells for cells in state["fine_grid_"])
    if "image_shape_" in state:
        state["input_"] = _input_record(state)
    if tag == "GreyCoding":
        return restore("ImageCoding", state)
    if tag == "SlidingSearch":
        return state
    if tag in ("TrainingSet", "References"):
        state["groups"] = state["positions"]
    if tag == "TrainingSet":
        state["is_copy"] = np.ones(len(state["positions"]), bool)
        state["is_copy"][np.unique(state["positions"], return_index=True)[1]] = False
    if tag == "VariableWidthClassifier" and "search_" in state:
        state["references_"] = _sliding_references(state)
    if tag == "Detector" and state["handicap"] == "auto":
        # "auto" chose between these two, and never found objects by their strokes.
        state["handicap"] = "local" if _has_plain_background(state["classifier"]) else None
    if tag == "InvariantClassifier" and "training_" in state:
        # Its method has changed, so it is derived again from the images that it kept.
        return restore(tag, state).refit()
    return restore(tag, state)


def _has_plain_background(classifier: Any) -> bool:
    from gmdbook.detection.templates import Templates
    from gmdbook.detection.tuning import TemplateTuning

    return Templates(classifier, classifier.image_shape_[:2], TemplateTuning()).plain


def _input_record(state: dict[str, Any]) -> InputRecord:
    """Take what a model knew of its input out of its `state`: at most the range of its values."""
    shape, background = state["image_shape_"], state.get("background_", 0.0)
    if "grey_range_" not in state:
        return InputRecord(shape, background, None, None, 0.0, 1.0, 0.0, 0.0, whole=False)
    low, high = state.pop("grey_range_")
    coding = shape and find_coding(low, high, None, whole=False)
    return InputRecord(shape, background, coding, None, low, high, high, low, whole=False)


def _sliding_references(state: dict[str, Any]) -> SlidingReferences:
    """Take the kernels of a VariableWidthClassifier out of its `state`."""
    search, labels, positions = (state.pop(name) for name in ("search_", "labels_", "origins_"))
    rows, deviations = search["references"].reshape(len(labels), -1), state["deviations_"][labels]
    constants = state["n_pixels_"] * np.log(deviations) / state["alpha_"]
    return SlidingReferences(
        centres=rows,
        labels=labels,
        n_classes=len(state["classes_"]),
        log_weights=state.pop("log_weights_") - constants,
        space_indices=np.zeros_like(labels),
        spaces=(Space(np.zeros_like(rows[0]), state["image_shape_"], search["background"]),),
        distances=(search["distance"],),
        variance_factors=state["alpha_"] * deviations**2,
        candidates=search["candidates"],
        positions=positions,
        groups=positions,
        names=state.pop("names_"),
        column_cost=search["column_cost"],
    )

"""Labels that say whether they may be trusted."""

from typing import Any

import numpy as np
import xarray as xr

from gmdbook.classifiers.familiarity import UNFAMILIAR
from gmdbook.classifiers.thresholds import Threshold, confidence_threshold
from gmdbook.classifiers.wrapping import unfamiliar_to
from gmdbook.errors import GmdbookError, check_number

#: Without a target, a label is unsure if it has more than one chance in ten to be wrong.
USUAL_CONFIDENCE = 0.9


def classify_images(
    model: Any, X: Any, *, target_error: float | None = None, min_confidence: float | None = None
) -> xr.Dataset:
    """Classify images `X`, and say which labels may be trusted.

    Parameters
    ----------
    model : a fitted classifier or Pipeline.
    target_error : the per cent of the images marked ok that may be wrong. The least confidence is
        then set from the model's held-out images, by `confidence_threshold`.
    min_confidence : the least confidence itself, instead; 0.9 by default.

    Returns
    -------
    ``label``, ``confidence`` and ``status`` along sample. The status is "unfamiliar" for an image
    unlike the training images, else "unsure" below the least confidence, and else "ok".
    Classifiers of other libraries find no image unfamiliar.

    Examples
    --------
    >>> import gmdbook as gb
    >>> model = gb.KernelDensityClassifier(alpha=1).fit([[0], [1], [8], [9]], list("aabb"))
    >>> classify_images(model, [[0.5], [4.5]]).status.values.tolist()
    ['ok', 'unsure']
    """
    least = least_confidence(model, target_error, min_confidence)
    if hasattr(model, "assess"):
        found = model.assess(X)
        labels, confidence = found.label.values, found.confidence.values
        unfamiliar = found.typicality.values < UNFAMILIAR
    else:
        probabilities = model.predict_proba(X)
        labels, confidence = model.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1)
        unfamiliar = np.broadcast_to(unfamiliar_to(model, X), len(labels))
    status = np.select([unfamiliar, confidence < least], ["unfamiliar", "unsure"], "ok")
    columns = {"label": labels, "confidence": confidence, "status": status}
    coords = {
        name: each for name, each in getattr(X, "coords", {}).items() if each.dims == ("sample",)
    }
    return xr.Dataset({name: ("sample", values) for name, values in columns.items()}, coords)


def least_confidence(model: Any, target_error: float | None, min_confidence: float | None) -> float:
    """The confidence from which a label of `model` is ok."""
    if not hasattr(model, "classes_"):
        raise GmdbookError(f"This {type(model).__name__} is not a fitted classifier.")
    if target_error is None:
        given = USUAL_CONFIDENCE if min_confidence is None else min_confidence
        return check_number("min_confidence", given, least=0, most=1)
    if min_confidence is not None:
        raise GmdbookError("Give a target error or a least confidence, not both.")
    return model_threshold(model, target_error).confidence


def model_threshold(model: Any, target_error: float) -> Threshold:
    """`confidence_threshold` for the images that `model` held out while it was fitted."""
    held = getattr(model, "held_out_", None)
    if held is None:
        raise GmdbookError(
            f"This {type(model).__name__} keeps no held-out results to set a threshold by. Use "
            "InvariantClassifier, or give gb.confidence_threshold a cross-validation's results."
        )
    return confidence_threshold(held.confidence, held.correct, target_error, held.groups)

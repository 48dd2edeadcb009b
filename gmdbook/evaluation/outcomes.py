"""Counting errors: their rate, its interval, and which classes are confused."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.inputs.training import check_labels, check_same_kind


def error_interval(errors: int, total: int, level: float = 0.95) -> tuple[float, float]:
    """Wilson's interval, in per cent, for the rate behind `errors` in `total` independent trials.

    >>> np.round(error_interval(50, 2007), 2)
    array([1.89, 3.27])
    """
    total = check_count("total", total)
    errors = check_count("errors", errors, 0, total)
    z = ndtri(0.5 + check_number("level", level, above=0, most=0.999999) / 2)
    centre = (errors + z * z / 2) / (total + z * z)
    reach = z * np.sqrt(errors * (total - errors) / total + z * z / 4) / (total + z * z)
    low, high = float(100 * (centre - reach)), float(100 * (centre + reach))
    return (low if errors else 0.0), (high if errors < total else 100.0)


def error_figures(wrong: np.ndarray) -> dict[str, float]:
    """The counts and rates of an `outcome`, from a mask of errors. Of no images, rates are NaN."""
    errors, total = int(wrong.sum()), len(wrong)
    low, high = error_interval(errors, total) if total else (np.nan, np.nan)
    rate = 100 * errors / total if total else np.nan
    return {"error": rate, "low": low, "high": high, "errors": errors, "total": total}


def outcome(true: Any, log_posteriors: Any, classes: Any, predicted: Any = None) -> xr.Dataset:
    """Set a classifier's answers, (n, classes), beside the `true` labels (n,).

    Returns
    -------
    Over sample: ``true``, ``predicted`` (by default the most probable class), its posterior
    ``confidence``, and ``margin``, the log of its lead over the best other class. ``posterior``
    over (sample, label). ``error`` in per cent with its 95% interval from ``low`` to ``high``, and
    the counts ``errors`` and ``total``.

    Examples
    --------
    >>> result = outcome(["a", "b"], np.log([[0.9, 0.1], [0.6, 0.4]]), ["a", "b"])
    >>> result.error.item(), result.confidence.values
    (50.0, array([0.9, 0.6]))
    """
    logs, classes = np.asarray(log_posteriors, np.float64), np.asarray(classes)
    if logs.ndim != 2 or logs.shape[1] != len(classes) or not logs.size or not (logs < 1e-3).all():
        raise GmdbookError(
            f"log_posteriors must be logarithms of probabilities, of shape (n, {len(classes)})."
        )
    true = check_labels(true, len(logs))
    check_same_kind(true, classes)
    predicted = classes[logs.argmax(axis=1)] if predicted is None else np.asarray(predicted)
    chosen = predicted[:, None] == classes
    best, second = (np.where(mask, logs, -np.inf).max(axis=1) for mask in (chosen, ~chosen))
    variables = {
        "true": ("sample", true.copy()),
        "predicted": ("sample", predicted),
        "confidence": ("sample", np.exp(best)),
        "margin": ("sample", best - second),
        "posterior": (("sample", "label"), np.exp(logs)),
    }
    return xr.Dataset({**error_figures(true != predicted), **variables}, {"label": classes})


def confusion_matrix(true: Any, predicted: Any) -> xr.DataArray:
    """How often each true class got each answer: counts over (label, predicted).

    >>> confusion_matrix(["a", "a", "b"], ["a", "b", "b"]).sel(label="a", predicted="b").item()
    1
    """
    true, predicted = np.asarray(true), np.asarray(predicted)
    if true.ndim != 1 or true.shape != predicted.shape or not len(true):
        raise GmdbookError(
            f"true and predicted must be labels of one length; got {true.shape}, {predicted.shape}."
        )
    check_same_kind(true, predicted)
    classes, positions = np.unique(np.concatenate([true, predicted]), return_inverse=True)
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, tuple(positions.reshape(2, -1)), 1)
    return xr.DataArray(counts, [("label", classes), ("predicted", classes)], name="count")

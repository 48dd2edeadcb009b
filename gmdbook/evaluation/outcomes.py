"""Counting errors: their rate, its interval, and which classes are confused."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri, stdtrit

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
    return _wilson(errors / total, total, z)


def _wilson(share: float, total: float, z: float) -> tuple[float, float]:
    centre = (share * total + z * z / 2) / (total + z * z)
    reach = z * np.sqrt(total * share * (1 - share) + z * z / 4) / (total + z * z)
    low, high = float(100 * (centre - reach)), float(100 * (centre + reach))
    return (low if share else 0.0), (high if share < 1 else 100.0)


def _interval_by_groups(wrong: np.ndarray, units: np.ndarray) -> tuple[float, float]:
    """Wilson's interval for as many independent images as would vary like these groups."""
    numbers = np.unique(units, return_inverse=True)[1]
    sizes, share, total = np.bincount(numbers), float(wrong.mean()), len(wrong)
    if len(sizes) == total:
        return error_interval(int(wrong.sum()), total)
    if len(sizes) == 1:
        return 0.0, 100.0
    scatter = ((np.bincount(numbers, wrong) - share * sizes) ** 2).sum() / (1 - 1 / len(sizes))
    # Groups may widen the interval, but never narrow it.
    inflation = max(1.0, scatter / (total * share * (1 - share))) if 0 < share < 1 else 1.0
    return _wilson(share, total / inflation, stdtrit(len(sizes) - 1, 0.975))


def error_figures(wrong: np.ndarray, units: np.ndarray | None = None) -> dict[str, float]:
    """The counts and rates of an `outcome`, from a mask of errors. Of no images, rates are NaN.

    Images with the same entry in `units` are not independent, which widens the interval.
    """
    errors, total = int(wrong.sum()), len(wrong)
    units = np.arange(total) if units is None else units
    low, high = _interval_by_groups(wrong, units) if total else (np.nan, np.nan)
    rate = 100 * errors / total if total else np.nan
    return {"error": rate, "low": low, "high": high, "errors": errors, "total": total}


def check_result(result: Any, *needed: str, name: str = "result") -> np.ndarray:
    """Refuse anything but one `outcome` with the `needed` variables. Return its mask of errors."""
    if not isinstance(result, xr.Dataset) or not {"true", "predicted", *needed} <= set(result):
        raise GmdbookError(
            f"{name} must come from assess, hold_out, k_fold, leave_one_out or outcome."
        )
    if extra := [str(dim) for dim in result.predicted.dims if dim != "sample"]:
        raise GmdbookError(f"{name} holds several results: pick one, with .sel({extra[0]}=...).")
    return result.true.values != result.predicted.values


def units_of(result: xr.Dataset) -> np.ndarray:
    """A number per image, which is shared by those of one group and by copies."""
    return result.unit.values if "unit" in result.coords else np.arange(result.sizes["sample"])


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


def by_class(result: xr.Dataset) -> xr.Dataset:
    """Over label: the number of ``images``, and ``recall`` and ``precision`` in per cent.

    Recall is the share of a class's images that got its label, and precision the share of the
    images with that answer that deserved it. Either is NaN where there are no such images.

    >>> by_class(outcome(["a", "b"], np.log([[0.9, 0.1], [0.6, 0.4]]), ["a", "b"])).precision.values
    array([50., nan])
    """
    check_result(result)
    counts = confusion_matrix(result.true, result.predicted)
    right, images, answers = np.diag(counts), counts.values.sum(axis=1), counts.values.sum(axis=0)
    variables = {
        "images": images,
        "recall": 100 * right / np.where(images, images, np.nan),
        "precision": 100 * right / np.where(answers, answers, np.nan),
    }
    labels = {"label": counts.label.values}
    return xr.Dataset({name: ("label", each) for name, each in variables.items()}, labels)


def by_group(result: xr.Dataset) -> xr.Dataset:
    """Over group, the worst first: ``error`` in per cent, and the counts ``errors`` and ``total``.

    >>> result = outcome([0, 1], np.log([[0.9, 0.1], [0.6, 0.4]]), [0, 1])
    >>> by_group(result.assign_coords(group=("sample", ["Ann", "Ben"]))).group.values.tolist()
    ['Ben', 'Ann']
    """
    wrong = check_result(result)
    if "group" not in result.coords:
        raise GmdbookError("result has no groups: measure it with groups=.")
    numbers, names = pd.factorize(result.group.values)
    errors, totals = np.bincount(numbers, wrong).astype(int), np.bincount(numbers)
    variables = {"error": 100 * errors / totals, "errors": errors, "total": totals}
    table = xr.Dataset(
        {name: ("group", each) for name, each in variables.items()}, {"group": names}
    )
    return table.isel(group=np.lexsort((-totals, -errors / totals)))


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

"""What a classifier's confidence is worth: rejecting doubtful images (§9.1.4), and calibration."""

import numpy as np
import xarray as xr

from gmdbook.errors import check_count, check_number
from gmdbook.evaluation.outcomes import check_result, error_figures, units_of


def reject(result: xr.Dataset, ratio: float = 1.2) -> xr.Dataset:
    """Decide only where the best class is at least `ratio` times as probable as the second.

    Returns
    -------
    ``accepted`` over sample, the per cent ``rejected``, and the ``error``, ``low``, ``high``,
    ``errors`` and ``total`` of the accepted images.

    Examples
    --------
    >>> from gmdbook.evaluation import outcome
    >>> careful = reject(outcome([0, 1], np.log([[0.9, 0.1], [0.52, 0.48]]), [0, 1]))
    >>> careful.rejected.item(), careful.error.item()
    (50.0, 0.0)
    """
    wrong = check_result(result, "margin")
    accepted = result.margin.values >= np.log(check_number("ratio", ratio, least=1))
    shares = {"rejected": 100 * (~accepted).mean(), "accepted": ("sample", accepted)}
    figures = error_figures(wrong[accepted], units_of(result)[accepted])
    return xr.Dataset({**figures, **shares}, result.margin.coords)


def reject_curve(result: xr.Dataset) -> xr.DataArray:
    """The error among the accepted images against the per cent ``rejected``, for every ratio.

    The coordinate ``margin`` is the log of the largest ratio of `reject` that gives each point.

    >>> from gmdbook.evaluation import outcome
    >>> curve = reject_curve(outcome([0, 1], np.log([[0.9, 0.1], [0.52, 0.48]]), [0, 1]))
    >>> curve.rejected.values, curve.values
    (array([ 0., 50.]), array([50.,  0.]))
    """
    wrong, order = check_result(result, "margin"), np.argsort(result.margin.values)
    margins, n_rejected = np.unique(result.margin.values[order], return_index=True)
    errors_left = np.cumsum(wrong[order][::-1])[::-1][n_rejected]
    coords = {"rejected": 100 * n_rejected / len(wrong), "margin": ("rejected", margins)}
    return xr.DataArray(100 * errors_left / (len(wrong) - n_rejected), coords, "rejected", "error")


def calibration(result: xr.Dataset, bins: int = 15) -> xr.Dataset:
    """Compare confidence with accuracy in equal `bins` of confidence.

    Returns
    -------
    Over bin: ``images``, and their mean ``confidence`` and ``accuracy`` in per cent (NaN if there
    are none). ``calibration_error`` is the expected gap between the two, in percentage points.

    Examples
    --------
    >>> from gmdbook.evaluation import outcome
    >>> sure = outcome([0, 1], np.log([[0.9, 0.1], [0.9, 0.1]]), [0, 1])
    >>> round(calibration(sure).calibration_error.item())
    40
    """
    right, confidence = ~check_result(result, "margin"), result.confidence.values
    bins = check_count("bins", bins, most=10_000)
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    counts = np.bincount(places, minlength=bins)
    claimed, reached = (100 * np.bincount(places, each, bins) for each in (confidence, right))
    divisors = np.where(counts, counts, np.nan)
    variables = {
        "calibration_error": np.abs(claimed - reached).sum() / len(right),
        "images": ("bin", counts),
        "confidence": ("bin", claimed / divisors),
        "accuracy": ("bin", reached / divisors),
    }
    return xr.Dataset(variables, {"bin": 100 * (np.arange(bins) + 0.5) / bins})

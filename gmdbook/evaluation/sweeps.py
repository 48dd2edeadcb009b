"""Measuring a classifier at every point of a grid of parameters."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import clone

from gmdbook.compute.workers import spread
from gmdbook.errors import GmdbookError
from gmdbook.evaluation.validation import k_fold

_KEPT = ("error", "low", "high", "errors", "total", "predicted", "confidence", "margin")


def sweep(
    classifier: Any,
    grid: Mapping[str, Any],
    X: Any,
    y: Any,
    method: Callable[..., xr.Dataset] = k_fold,
    **options: Any,
) -> xr.Dataset:
    """The error at every combination of parameters, with one dimension for each.

    Parameters
    ----------
    grid : the values of each parameter, as in ``{"distance__r": [0, 1, 2]}``. Values that are not
        all numbers are labelled by their text, or by their keys if they come as a dict.
    method, options : `k_fold`, `hold_out` or `leave_one_out`, and its further arguments. Every
        point sees the same split.

    Returns
    -------
    ``error``, ``low``, ``high``, ``errors`` and ``total``, as in an `outcome`, and over sample
    too ``true``, ``predicted``, ``confidence`` and ``margin``. `compare` takes two of its points.

    Examples
    --------
    >>> import gmdbook as gb
    >>> X, y = [[0], [1], [8], [9]], [0, 0, 1, 1]
    >>> sweep(gb.NeighborsClassifier(), {"n_neighbors": [1, 3]}, X, y).error.to_series()
    n_neighbors
    1      0.0
    3    100.0
    Name: error, dtype: float64
    """
    if not isinstance(grid, Mapping) or not grid:
        raise GmdbookError('grid must map parameters to their values, as in {"alpha": [1, 2]}.')
    axes = {name: _axis(name, values) for name, values in grid.items()}
    points = itertools.product(*(values for _, values in axes.values()))
    # Every point is set before any is measured, so that a mistake shows at once.
    models = [_at_point(classifier, dict(zip(axes, point, strict=True))) for point in points]
    cells = list(spread(_measure, (method, X, y, options), models, len(models), "Sweeping"))
    shape, first = [len(values) for _, values in axes.values()], cells[0]
    table = xr.Dataset(coords={name: labels for name, (labels, _) in axes.items()})
    for name in (name for name in _KEPT if name in first):
        stacked = np.reshape([cell[name].values for cell in cells], [*shape, *first[name].shape])
        table[name] = (*axes, *first[name].dims), stacked
    return table.assign(true=first.true) if "true" in first else table


def _axis(name: str, given: Any) -> tuple[list[Any], list[Any]]:
    """The labels and the values along one dimension."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    if not listed:
        raise GmdbookError(f"grid[{name!r}] must be a list of values; got {given!r}.")
    values = list(given.values()) if isinstance(given, Mapping) else listed
    numeric = all(isinstance(label, Real) for label in listed)
    return listed if numeric else list(map(str, listed)), values


def _at_point(classifier: Any, point: dict[str, Any]) -> Any:
    try:
        return clone(classifier).set_params(**clone(point, safe=False))
    except (ValueError, TypeError, AttributeError) as error:
        raise GmdbookError(f"The grid's point {point} cannot be set: {error}") from error


def _measure(shared: tuple[Any, ...], model: Any) -> xr.Dataset:
    method, X, y, options = shared
    return method(model, X, y, **options).drop_dims("label", errors="ignore")

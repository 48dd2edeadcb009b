"""Whether one classifier is really better than another on the same images."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from gmdbook.errors import GmdbookError
from gmdbook.evaluation.outcomes import check_result, units_of
from gmdbook.inputs.training import check_groups


def compare(a: xr.Dataset, b: xr.Dataset, groups: Any = None) -> xr.Dataset:
    """A paired test of two results on the same images, by groups where either has any.

    Only the images on which just one of the two errs say which is better. If neither is, each
    group's surplus of such errors could as well have had the other sign. The test counts all those
    cases exactly, and without groups it is McNemar's.

    Parameters
    ----------
    a, b : outcomes, points of a `sweep`, or a recipe's predictions.
    groups : (n,) in the order of `a`, in place of the results' own.

    Returns
    -------
    ``difference``, the error of `a` less that of `b` in percentage points, with its 95% interval
    from ``low`` to ``high``; the two-sided ``p``; the counts ``only_a`` and ``only_b`` of images
    that only this one gets wrong, ``total`` of all images, and ``groups`` of independent groups.

    Examples
    --------
    >>> from gmdbook.evaluation import outcome
    >>> true, answers = [0] * 8, np.log([[0.1, 0.9]] * 8)
    >>> found = compare(outcome(true, answers, [0, 1]), outcome(true, answers[:, ::-1], [0, 1]))
    >>> found.difference.item(), round(found.p.item(), 4)
    (100.0, 0.0078)
    """
    wrong_a, wrong_b = check_result(a, name="a"), check_result(b, name="b")
    order = _order_like(a, b)
    surplus, total = wrong_a.astype(int) - wrong_b[order], len(wrong_a)
    if groups is None:
        fewer = len(set(units_of(b))) < len(set(units_of(a)))
        groups = units_of(b)[order] if fewer else units_of(a)
    units = check_groups(groups, total)
    sums, sizes = np.bincount(units, surplus), np.bincount(units)
    share, count = surplus.mean(), len(sizes)
    # One more disagreement than was seen keeps the interval honest where there are few or none.
    scatter = ((sums - share * sizes) ** 2).sum() * count / max(count - 1, 1) + 1
    reach = stats.t.ppf(0.975, count - 1) * np.sqrt(scatter) / total if count > 1 else np.inf
    return xr.Dataset(
        {
            "difference": 100 * share,
            "low": 100 * max(share - reach, -1.0),
            "high": 100 * min(share + reach, 1.0),
            "p": _sign_flip_p(sums.astype(int)),
            "only_a": (surplus > 0).sum(),
            "only_b": (surplus < 0).sum(),
            "total": total,
            "groups": count,
        }
    )


def _order_like(a: xr.Dataset, b: xr.Dataset) -> np.ndarray:
    """Where each image of `a` stands in `b`, by its file or else its position."""
    if a.sizes["sample"] != b.sizes["sample"]:
        counts = f"a has {a.sizes['sample']:,} and b has {b.sizes['sample']:,}"
        raise GmdbookError(f"a and b must be results on the same images, but {counts}.")
    key = "file" if "file" in a.coords and "file" in b.coords else "sample"
    ours, theirs = a[key].values, b[key].values
    order = np.empty(len(ours), int)
    order[np.argsort(ours, kind="stable")] = np.argsort(theirs, kind="stable")
    for what, one, other in ((f"{key}s", ours, theirs), ("true labels", a.true, b.true)):
        if not np.array_equal(one, np.asarray(other)[order]):
            raise GmdbookError(f"a and b must be results on the same images; their {what} differ.")
    return order


def _sign_flip_p(sums: np.ndarray) -> float:
    """The chance that random signs on `sums` give a total as far from zero as theirs."""
    chances = np.ones(1)
    for size, count in zip(*np.unique(np.abs(sums[sums != 0]), return_counts=True), strict=True):
        spaced = np.zeros(size * count + 1)
        spaced[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, spaced)
    totals = 2 * np.arange(len(chances)) - np.abs(sums).sum()
    return min(1.0, float(chances[np.abs(totals) >= abs(sums.sum())].sum()))

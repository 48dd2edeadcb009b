"""Splitting coarse work through joblib, so that the same code runs here or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import joblib

from gmdbook.compute.progress import progress

_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def spread(
    function: Callable[[_Shared, _Item], _Result],
    shared: _Shared,
    items: Iterable[_Item],
    total: int,
    description: str,
) -> Iterator[_Result]:
    """Yield ``function(shared, item)`` for each of `total` items, in order.

    By default the items run one after another, each on all threads. Inside
    ``joblib.parallel_config`` they go to that backend's workers.
    """
    if total < 2 or joblib.effective_n_jobs(None) == 1:
        results: Iterable[_Result] = (function(shared, item) for item in items)
    else:
        calls = (joblib.delayed(function)(shared, item) for item in items)
        results = joblib.Parallel(return_as="generator")(calls)
    return progress(results, description, total)

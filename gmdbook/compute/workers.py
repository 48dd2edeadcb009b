"""Splitting coarse work through joblib, so that the same code runs here or on a cluster."""

import contextlib
import functools
import itertools
import math
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import joblib
from joblib.externals.loky.backend import reduction
from joblib.parallel import get_active_backend

from gmdbook.compute.progress import progress
from gmdbook.compute.threads import blocks, map_threads

_Shared = TypeVar("_Shared")
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_LEAST_PORTION = 32


def spread(
    function: Callable[[_Shared, _Item], _Result],
    shared: _Shared,
    items: Iterable[_Item],
    total: int,
    description: str,
) -> Iterator[_Result]:
    """Yield ``function(shared, item)`` for each of `total` items, in order.

    By default the items run one after another, each on all threads. Inside
    ``joblib.parallel_config`` they go to that backend's workers, each of which gets `shared` once.
    Only a few items are taken ahead, and work inside an item is not spread again.
    """
    if total < 2 or _worker_count() == 1:
        results: Iterable[_Result] = (function(shared, item) for item in items)
    else:
        results = _on_workers(function, shared, items)
    return progress(results, description, total)


def map_blocks(
    function: Callable[[_Shared, Any], Any],
    shared: _Shared,
    read: Callable[[_Item], Any],
    items: Sequence[_Item],
    description: str,
    keep: Callable[[_Item, Any], Any] = lambda _, result: result,
) -> list[Any]:
    """Return ``function(shared, read(item))`` for each of `items`, which take one thread each.

    They run on all threads, or as in `spread` on joblib's workers. `read` always runs here, as
    does ``keep(item, result)``, which may put a result in its place instead of in the list.
    """
    if _worker_count() == 1:
        return map_threads(lambda at: keep(at, function(shared, read(at))), items, description)
    results = spread(function, shared, map(read, items), len(items), description)
    return [keep(item, result) for item, result in zip(items, results, strict=True)]


def portions(count: int, most: int) -> list[slice]:
    """Cut `count` images into slices of at most `most` for `spread`: a few for every worker."""
    if count > _LEAST_PORTION and (workers := _worker_count()) > 1:
        most = min(most, max(_LEAST_PORTION, math.ceil(count / (3 * workers))))
    return blocks(count, most)


def _worker_count() -> int:
    return 1 if get_active_backend()[0].nesting_level else joblib.effective_n_jobs(None)


def _on_workers(
    function: Callable[[Any, Any], _Result], shared: Any, items: Iterable[Any]
) -> Iterator[_Result]:
    backend = get_active_backend()[0]
    with _delivered(backend, shared) as collect:
        calls = (joblib.delayed(_Task(function, collect, item))() for item in items)
        if backend.supports_return_generator:
            yield from joblib.Parallel(return_as="generator", batch_size=1)(calls)
            return
        # The multiprocessing backend returns only whole lists, so it gets a few items at a time.
        with joblib.Parallel(batch_size=1) as parallel:
            while batch := list(itertools.islice(calls, 4 * _worker_count())):
                yield from parallel(batch)


class _Task:
    """One call. Dask would keep a call's arguments on one worker alone, and lose them with it."""

    def __init__(self, function: Callable[[Any, Any], Any], collect: Callable[[], Any], item: Any):
        self.function, self.collect, self.item = function, collect, item

    def __call__(self) -> Any:
        with joblib.parallel_config("sequential", n_jobs=1):
            return self.function(self.collect(), self.item)


@contextlib.contextmanager
def _delivered(backend: Any, shared: Any) -> Iterator[Callable[[], Any]]:
    """Make `shared` available to the workers. Yield a function with which they collect it."""
    if hasattr(backend, "client"):
        from gmdbook.compute.cluster import on_every_worker

        with on_every_worker(backend.client, shared) as collect:
            yield collect
    elif not getattr(backend, "supports_sharedmem", False):
        with tempfile.TemporaryDirectory(prefix="gmdbook-") as folder:
            path = Path(folder, "shared")
            with path.open("wb") as file:
                reduction.dump(shared, file)
            yield functools.partial(_read_once, path)
    else:
        yield lambda: shared


@functools.lru_cache(maxsize=1)
def _read_once(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)

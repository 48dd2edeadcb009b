"""One level of threads over blocks of work.

Kernels release the GIL, so plain threads scale. They also survive ``fork`` and concurrent
callers, which numba's own thread pools do not.
"""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

import joblib

from gmdbook.compute.progress import progress, silenced
from gmdbook.errors import check_count

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_worker = threading.local()
_cpu_count = functools.cache(joblib.cpu_count)


def thread_count() -> int:
    """``GMDBOOK_THREADS``, else ``OMP_NUM_THREADS`` (set in joblib workers), else all cores."""
    if text := os.environ.get("GMDBOOK_THREADS"):
        return check_count("GMDBOOK_THREADS", int(text) if text.isdecimal() else text)
    text = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(text)) if text.isdecimal() else _cpu_count()


def blocks(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into slices of at most `size`."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def checkpoint() -> None:
    """End a long block early if the call that it works for was interrupted or has failed."""
    stop = getattr(_worker, "stop", None)
    if stop is not None and stop.is_set():
        raise CancelledError


def map_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], description: str = "Working"
) -> list[_Result]:
    """Return ``[function(item) for item in items]``, computed on all threads.

    A nested call runs on its caller's thread. `function` should not call threaded BLAS, and
    should return or pass a `checkpoint` several times a second, so that Ctrl-C is quick.
    """
    n_threads = min(thread_count(), len(items))
    if n_threads <= 1 or hasattr(_worker, "stop"):
        results = []
        for item in progress(items, description, len(items)):
            checkpoint()
            results.append(function(item))
        return results

    stop = threading.Event()

    def enlist() -> None:
        _worker.stop = stop
        silenced.set(True)

    pool = ThreadPoolExecutor(n_threads, "gmdbook", enlist)
    try:
        return list(progress(pool.map(function, items), description, len(items)))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)

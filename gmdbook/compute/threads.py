"""One level of threads over blocks of work.

Compiled loops release the GIL, so plain threads scale. They also survive ``fork`` and concurrent
callers, which numba's own thread pools do not.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import joblib

from gmdbook.compute.progress import progress, silenced
from gmdbook.errors import check_count

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

#: Below this many multiply-adds, threads lose more to the GIL than they gain.
WORTH_THREADS = 5e7
#: Multiply-adds between two chances to notice Ctrl-C.
STEP_COST = 4e9
#: Even a factorisation of this many numbers takes only a fraction of a second.
QUICK_ENTRIES = 1 << 20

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
    job = getattr(_worker, "job", None)
    if job is not None and _worker.number >= job.wanted:
        raise CancelledError


def aside(function: Callable[..., _Result], *arguments: Any, **options: Any) -> _Result:
    """Wait for a call with no checkpoints. If the wait is interrupted, the call runs out alone."""
    pool = ThreadPoolExecutor(1, "gmdbook-aside")
    try:
        result = pool.submit(function, *arguments, **options)
    except RuntimeError:  # The main thread has ended, and Python starts no more helpers.
        return function(*arguments, **options)
    pool.shutdown(wait=False)
    while wait([result], timeout=0.05).not_done:
        checkpoint()
    return result.result()


def interruptible(function: Callable[..., _Result], *arrays: Any, **options: Any) -> _Result:
    """Call `function`, `aside` if one of `arrays` is large."""
    if max(array.size for array in arrays) <= QUICK_ENTRIES:
        return function(*arrays, **options)
    return aside(function, *arrays, **options)


def map_threads(
    function: Callable[[_Item], _Result],
    items: Sequence[_Item],
    description: str = "Working",
    serial: bool = False,
) -> list[_Result]:
    """Return ``[function(item) for item in items]``, on all threads unless `serial`.

    A nested call runs on its caller's thread. `function` should not call threaded BLAS, and
    should return or pass a `checkpoint` several times a second, so that Ctrl-C is quick.
    """
    n_threads = 1 if serial or len(items) < 2 or getattr(_worker, "job", None) else thread_count()
    if n_threads == 1:
        results = []
        for item in progress(items, description, len(items)):
            checkpoint()
            results.append(function(item))
        return results

    job, numbers, helpers = _Job(function, items), range(len(items)), []
    try:
        with contextlib.suppress(RuntimeError):  # As in `aside`.
            for _ in range(min(n_threads, len(items)) - 1):
                helpers.append(_pool(n_threads - 1).submit(job.work, numbers))
        # The caller works too, so short work is done before a helper has woken up.
        with contextlib.closing(progress(numbers, description, len(items))) as counted:
            job.work(counted)
        wait([helper for helper in helpers if not helper.cancel()])
    except BaseException:
        job.wanted = 0
        wait([helper for helper in helpers if not helper.cancel()])
        raise
    if job.failures:
        raise job.failures[min(job.failures)]
    return job.results


class _Job:
    """Items that several threads take in turn. A failure ends the later ones, as in a loop."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._function, self._left = function, dict(enumerate(items))
        self.results: list[Any] = [None] * len(items)
        self.failures: dict[int, BaseException] = {}
        #: The items from this one on are no longer needed.
        self.wanted = len(items)

    def work(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if number < self.wanted and (item := self._left.pop(number, self)) is not self:
                try:
                    _worker.number, _worker.job = number, self
                    self.results[number] = self._function(item)
                except BaseException as error:
                    self.failures[number], self.wanted = error, min(self.wanted, number)
                    if isinstance(error, KeyboardInterrupt):
                        raise
                finally:
                    _worker.job = None


@functools.lru_cache(maxsize=1)
def _pool(size: int) -> ThreadPoolExecutor:
    """Helpers that wait between calls, since starting a thread takes longer than a small job."""
    return ThreadPoolExecutor(size, "gmdbook", functools.partial(silenced.set, True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)

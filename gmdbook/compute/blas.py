"""Keeping BLAS on one thread while our own threads work.

Even a small LAPACK call wakes BLAS's threads, which then spin and take a core away.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_limit = contextlib.ExitStack()
_callers = 0


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is the whole process's, so the last caller lifts it."""
    global _callers
    with _lock:
        if _callers == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if _callers == 0:
                _limit.close()

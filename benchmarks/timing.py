"""The time unit P, and timing helpers that all benchmarks share."""

import functools
import time
from collections.abc import Callable

import numpy as np

Clock = Callable[[], float]


def best_time(
    work: Callable[[], object], repeats: int = 3, clock: Clock = time.perf_counter
) -> float:
    """The shortest of `repeats` runs of `work`, in seconds."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def after_blas(seconds: float) -> float:
    """Return `seconds` once BLAS's threads rest: they spin on, and would slow the next timing."""
    time.sleep(0.3)
    return seconds


@functools.cache
def time_unit(clock: Clock = time.perf_counter) -> float:
    """P in seconds: the best of five float32 products (2007×256)·(256×58328)."""
    rng = np.random.default_rng(0)
    left, right = rng.random((2007, 256), np.float32), rng.random((256, 58328), np.float32)
    out = np.empty((2007, 58328), np.float32)
    seconds = best_time(lambda: np.matmul(left, right, out=out), 5, clock)
    return after_blas(seconds)

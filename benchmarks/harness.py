"""What a benchmark module needs: declare with `benchmark`, and yield one `Row` a measurement.

    @benchmark
    def tangent_search():
        yield Row("exact tangent 1-NN, USPS", best_time(work), target=0.6,
                  peers={"scikit-learn": best_time(other)})

``python -m benchmarks [MODULE[.FUNCTION]...]`` runs each function in a process of its own, so a
`peak_megabytes` taken before the peers run is that function's own.
"""

import ctypes
import dataclasses
import gc
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.timing import after_blas, best_time, time_unit

__all__ = ["Row", "after_blas", "benchmark", "best_time", "peak_megabytes", "time_unit"]


@dataclasses.dataclass
class Row:
    """One measurement. Times are in seconds, and `target` is in P.

    `lead` is how many times as fast as the fastest peer the work must be. Rows with a `case` are
    shown side by side, a column for each case.
    """

    work: str
    seconds: float
    target: float | None = None
    peers: dict[str, float] = dataclasses.field(default_factory=dict)
    lead: float | None = None
    megabytes: float | None = None
    target_megabytes: float | None = None
    case: str = ""


Benchmark = Callable[[], Iterator[Row]]


def benchmark(function: Benchmark) -> Benchmark:
    """Mark a generator of rows as a benchmark."""
    function.is_benchmark = True
    return function


def peak_megabytes(reset: bool = False) -> float:
    """The most memory that this process has held (Linux). `reset` starts again from now."""
    if reset:
        # Freed memory that the allocator still holds would hide what the next job takes.
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

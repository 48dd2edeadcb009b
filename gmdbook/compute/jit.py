"""The one way in which loops are compiled."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from gmdbook.compute.cache import cache_on_disk
from gmdbook.compute.pipeline import LoopPipeline, StepPipeline
from gmdbook.compute.threads import aside

# Sums may be reordered and fused, but infinity and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
}
_LOOP = _OPTIONS | {"pipeline_class": LoopPipeline, "nogil": True}
_STEP = _OPTIONS | {"pipeline_class": StepPipeline, "forceinline": True, "no_cpython_wrapper": True}

if hasattr(os, "register_at_fork"):
    # A compilation that Ctrl-C left running would hold the lock for ever in a forked child.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def as_float32(array: Any) -> np.ndarray:
    """`array` as the one kind that loops are compiled for: float32, C-ordered and writeable."""
    converted = np.ascontiguousarray(array, np.float32)
    return converted if converted.flags.writeable and converted.flags.aligned else converted.copy()


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, cache it on disk, and run it without the GIL."""
    dispatcher = numba.njit(**_LOOP)(function)
    try:
        cache_on_disk(dispatcher)
    except (RuntimeError, OSError, AttributeError):
        # No folder can be written, or numba's cache has changed: each process compiles anew.
        dispatcher = numba.njit(**_LOOP)(function)
    dispatcher.compile = functools.partial(_compile_aside, dispatcher.compile)
    return dispatcher


def _compile_aside(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Compile on another thread: LLVM holds up Ctrl-C for seconds, and its callbacks swallow it."""
    if global_compiler_lock.is_locked():  # This thread is compiling a loop that calls this one.
        return compile_for(signature)
    return aside(compile_for, signature)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a step that only compiled loops call, into each of its callers."""
    return numba.njit(**_STEP)(function)


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `inlined`, for a step in a hot loop that neither makes nor returns an array.

    It leaves out numba's reference counts, which cost an atomic instruction an array and call.
    """
    return numba.njit(_nrt=False, **_STEP)(function)

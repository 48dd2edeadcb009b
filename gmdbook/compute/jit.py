"""The one way in which kernels are compiled."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from gmdbook.compute.threads import checkpoint

# Sums may be reordered and fused, but infinity and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
}


def kernel_input(array: Any) -> np.ndarray:
    """`array` as the one kind that kernels are compiled for: float32, C-ordered and writeable."""
    converted = np.ascontiguousarray(array, np.float32)
    return converted if converted.flags.writeable and converted.flags.aligned else converted.copy()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, cache it on disk, and run it without the GIL."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # Where neither the package nor the home folder can be written, each process compiles anew.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    compiled.compile = functools.partial(_compile_aside, compiled.compile)
    return compiled


def _compile_aside(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    """Compile on another thread: LLVM holds up Ctrl-C for seconds, and its callbacks swallow it."""
    if global_compiler_lock.is_locked():  # This thread is compiling a kernel that calls this one.
        return compile_for(signature)
    pool = ThreadPoolExecutor(1, "gmdbook-compiler")
    result = pool.submit(compile_for, signature)
    pool.shutdown(wait=False)
    while wait([result], timeout=0.05).not_done:
        checkpoint()
    return result.result()


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a step that only kernels call, into each of its callers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `inlined`, for a step in a hot loop that neither makes nor returns an array.

    It leaves out numba's reference counts, which cost an atomic instruction an array and call.
    """
    return numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)

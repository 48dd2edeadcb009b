"""Cholesky factors and their inverses, by LAPACK.

SciPy's wrappers hold the GIL, which would stop other threads and Ctrl-C. NumPy and ctypes do not.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from gmdbook.compute.threads import interruptible

_factorise, _invert, _invert_double = (
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(
        get_cython_function_address("scipy.linalg.cython_lapack", name)
    )
    for name, count in (("spotrf", 5), ("strtri", 6), ("dtrtri", 6))
)


def inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """The float32 inverse of L, for `matrix` = L Lᵀ given by its lower triangle."""
    factor = np.ascontiguousarray(np.tril(matrix), np.float32)
    side, failure = ctypes.byref(ctypes.c_int(len(factor))), ctypes.c_int()
    # LAPACK reads by columns, so our lower triangle is its upper one.
    _factorise(b"U", side, factor.ctypes.data, side, ctypes.byref(failure))
    if failure.value:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    _invert(b"U", b"N", side, factor.ctypes.data, side, ctypes.byref(failure))
    return factor


def cholesky(matrix: np.ndarray) -> np.ndarray | None:
    """The lower Cholesky factor, or None if `matrix` is not positive definite."""
    try:
        return interruptible(np.linalg.cholesky, matrix)
    except np.linalg.LinAlgError:
        return None


def invert_lower(factor: np.ndarray) -> np.ndarray:
    """The float64 inverse of a lower triangular matrix."""
    inverse, failure = np.array(factor, np.float64, order="F"), ctypes.byref(ctypes.c_int())
    side = ctypes.byref(ctypes.c_int(len(inverse)))
    interruptible(lambda a: _invert_double(b"L", b"N", side, a.ctypes.data, side, failure), inverse)
    return inverse


def whitener(covariance: np.ndarray) -> np.ndarray:
    """The inverse of a positive definite matrix's lower Cholesky factor."""
    return invert_lower(interruptible(np.linalg.cholesky, covariance))

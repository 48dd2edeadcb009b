"""The inverse of a Cholesky factor, by LAPACK.

It is called through ctypes, which releases the GIL, so that several can be found at once.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

_factorise, _invert = (
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(
        get_cython_function_address("scipy.linalg.cython_lapack", name)
    )
    for name, count in (("spotrf", 5), ("strtri", 6))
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

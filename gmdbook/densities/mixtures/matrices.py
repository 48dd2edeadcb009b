"""Factorisations of large matrices that Ctrl-C can interrupt.

They use NumPy's LAPACK, because SciPy's holds the GIL.
"""

import numpy as np
from scipy.linalg import lapack

from gmdbook.compute.threads import QUICK_ENTRIES, interruptible


def cholesky(matrix: np.ndarray) -> np.ndarray | None:
    """The lower Cholesky factor, or None if `matrix` is not positive definite."""
    try:
        return interruptible(np.linalg.cholesky, matrix)
    except np.linalg.LinAlgError:
        return None


def invert_lower(factor: np.ndarray) -> np.ndarray:
    """The inverse of a lower triangular matrix, by halves."""
    if factor.size <= QUICK_ENTRIES:
        return lapack.dtrtri(factor, lower=True)[0]
    half, inverse = len(factor) // 2, np.zeros(factor.shape)
    first = inverse[:half, :half] = invert_lower(factor[:half, :half])
    last = inverse[half:, half:] = invert_lower(factor[half:, half:])
    corner = interruptible(np.matmul, factor[half:, :half], first)
    inverse[half:, :half] = -interruptible(np.matmul, last, corner)
    return inverse


def whitener(covariance: np.ndarray) -> np.ndarray:
    """The inverse of a positive definite matrix's lower Cholesky factor."""
    return invert_lower(interruptible(np.linalg.cholesky, covariance))

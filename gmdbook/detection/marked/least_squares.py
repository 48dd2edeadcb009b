"""Ridge regression from running sums, so that examples need not be kept and can be left out."""

import contextlib
from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from gmdbook.compute.threads import checkpoint
from gmdbook.errors import GmdbookError

#: The sums are rounded to float32, which can leave negative eigenvalues. The first of these shares
#: of the trace that lifts them is added to the diagonal. Only near-equal examples need the later.
_LIFTS = (2e-6 / 256, 1e-7, 1e-5)


class Sums:
    """XᵀX and XᵀY of the examples so far, and their `count`."""

    def __init__(self, n_features: int, n_targets: int) -> None:
        self.squares = np.zeros((n_features, n_features), np.float32)
        self.products = np.zeros((n_features, n_targets))
        self.count = 0

    def add(self, rows: np.ndarray, targets: np.ndarray) -> None:
        """Add examples: float32 `rows` (n, features) with their `targets` (n, targets)."""
        checkpoint()
        if len(rows):
            self.squares += rows.T @ rows
            self.products += rows.T @ targets
            self.count += len(rows)


def solve(parts: Sequence[Sums], penalty: np.ndarray) -> np.ndarray:
    """The weights W (features, targets) that minimise |XW − Y|² + Wᵀ penalty W over all `parts`."""
    checkpoint()
    matrix = penalty.astype(np.float64)
    for part in parts:
        matrix += part.squares
    products = sum(part.products for part in parts)
    for lift in _LIFTS:
        matrix.flat[:: len(matrix) + 1] += lift * np.trace(matrix)
        with contextlib.suppress(np.linalg.LinAlgError):
            factor = cho_factor(matrix.T, check_finite=False)
            return np.ascontiguousarray(cho_solve(factor, products, check_finite=False), np.float32)
    raise GmdbookError("The marked scenes hold too little variety to learn from.")

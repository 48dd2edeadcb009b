"""Ridge regression from running sums, so that examples need not be kept and can be left out."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from gmdbook.compute.threads import checkpoint

#: The sums are rounded to float32. This share of their diagonal keeps them positive definite.
_ROUNDING = 2e-6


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
    matrix.flat[:: len(matrix) + 1] += _ROUNDING * np.trace(matrix) / min(len(matrix), 256)
    factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    products = sum(part.products for part in parts)
    return np.ascontiguousarray(cho_solve(factor, products, check_finite=False), np.float32)

"""Float32 products of whole matrices, on the calling thread and without the GIL."""

import numpy as np

from gmdbook.compute.products import pack, product
from gmdbook.compute.simd import LANES, aligned_empty
from gmdbook.compute.threads import checkpoint


def dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``left @ right.T``."""
    checkpoint()
    return product(left, pack(right))[:, : len(right)]


def times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``left @ right``. Its panels are strips of `right`, which need no transposing."""
    checkpoint()
    depth, count = right.shape
    strips = np.pad(right, ((0, 0), (0, -count % LANES))) if count % LANES else right
    panels = aligned_empty((strips.shape[1] // LANES, depth, LANES))
    panels[:] = strips.reshape(depth, -1, LANES).swapaxes(0, 1)
    return product(left, panels)[:, :count]


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    """The squared length of each of `rows` (n, d)."""
    return np.einsum("ij,ij->i", rows, rows)

"""The Gaussian kernel over any distance, and the sphere around samples in its feature space."""

from typing import Any

import numpy as np

from gmdbook.compute.budgets import BLOCK
from gmdbook.compute.jit import compiled
from gmdbook.compute.simd import LANES, exp, load, store
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.densities.svdd.sphere_solver import Sphere, solve_sphere
from gmdbook.distances.base import Distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.subspace import SubspaceMetric
from gmdbook.errors import GmdbookError, check_number
from gmdbook.search.blocked import Search

#: Larger factors overflow float32.
_LARGEST_Q = 1e36


class GaussianKernel:
    """κ(x, y) = exp(-q d), where d is the mean of the distances from x to y and from y to x.

    `search` holds the stored rows y, under the same `distance`.
    """

    def __init__(self, distance: Distance, search: Search) -> None:
        self._distance, self._search, metric = distance, search, search.metric
        self._symmetric = isinstance(distance, Euclidean) or (
            isinstance(metric, SubspaceMetric) and metric.n_observation == metric.n_reference
        )

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """The symmetrised distances of `rows` to the stored ones: float32 (n, stored)."""
        found, stored = self._search.distances(rows), self._search.rows
        if not self._symmetric:
            back = Search(self._distance, rows, self._search.metric.space)
            back.warm()
            for part in blocks(len(stored), 2 * BLOCK // max(len(rows), rows.shape[1])):
                _average_with_transpose(found, part.start, back.distances(stored[part]))
        return found

    def rows(self, positions: np.ndarray, q: float) -> np.ndarray:
        """Rows of the kernel matrix of the stored rows: float32 (positions, stored)."""
        return _gaussian(self.distances(self._search.rows[positions]), q)

    def sums(self, rows: np.ndarray, q: float, weights: np.ndarray) -> np.ndarray:
        """Σ weightsₙ κ(x, xₙ) for each of `rows`, in float64."""
        factors = weights.astype(np.float32)

        def summed(part: slice) -> np.ndarray:
            distances = self.distances(rows[part])
            # Far images keep their order if the nearest term is taken out in float64.
            least = distances.min(axis=1)
            distances -= least[:, None]
            relative = np.einsum("nm,m->n", _gaussian(distances, q), factors)
            return relative * np.exp(-q * least.astype(np.float64))

        parts = blocks(len(rows), min(384, max(48, 2 * BLOCK // len(weights))))
        return np.concatenate(map_threads(summed, parts, "Scoring"))

    def enclose(self, q: float, C: float, weights: np.ndarray, tol: float) -> Sphere:
        """The smallest sphere (P2) around the stored rows, for a checked `C`."""
        if not self._symmetric:
            # Each row meets itself, and near pairs are measured again from prepared references.
            self._search.warm()
        limits = np.minimum(C * weights, 2.0)
        return solve_sphere(lambda positions: self.rows(positions, q), limits, tol)


def check_q(q: Any) -> float | None:
    """Return `q` as a float or None for "auto", or refuse it."""
    if isinstance(q, str) and q == "auto":
        return None
    return check_number('q, unless "auto",', q, above=0, most=_LARGEST_Q)


def check_price(C: Any, total_weight: float, whose: str = "") -> float:
    """Return `C`, or refuse one with which multipliers of at most C cannot sum to one."""
    least = 1 / total_weight
    try:
        return check_number("C", C, least=least * (1 - 1e-9))
    except GmdbookError:
        raise GmdbookError(
            f"C must be a finite number of at least 1/N = {least:.6g}, where N = {total_weight:g} "
            f"is the number (or total weight) of samples{whose}; got {C!r}. From 1 on, no sample "
            "is left outside."
        ) from None


def _gaussian(distances: np.ndarray, q: float) -> np.ndarray:
    _decay(distances.reshape(-1), np.float32(q))
    return distances


@compiled
def _decay(values: np.ndarray, q: float) -> None:
    whole = len(values) // LANES * LANES
    for at in range(0, whole, LANES):
        store(values, at, exp(load(values, at) * -q))
    # The last few take the same route, so that a value does not depend on its place.
    rest = np.zeros(LANES, np.float32)
    for at in range(whole, len(values)):
        rest[at - whole] = values[at]
    store(rest, 0, exp(load(rest, 0) * -q))
    for at in range(whole, len(values)):
        values[at] = rest[at - whole]


@compiled
def _average_with_transpose(values: np.ndarray, first: int, other: np.ndarray) -> None:
    for start in range(0, len(other), 64):
        strip = other[start : start + 64]
        for n in range(len(values)):
            row = values[n, first + start :]
            for m in range(len(strip)):
                row[m] = np.float32(0.5) * (row[m] + strip[m, n])

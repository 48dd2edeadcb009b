"""The dual of the smallest enclosing sphere (P2): minimise βᵀKβ with Σβ = 1 and 0 ≤ β ≤ limits.

Each round takes the multipliers that break the optimality conditions most, fetches their rows of K
in one batch, and improves them pair by pair. No step raises the objective, so an indefinite K ends
in a local minimum. libsvm would need all of K for our distances, and computes its own row by row.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gmdbook.compute.budgets import KEPT_BYTES
from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.progress import progress
from gmdbook.compute.simd import (
    LANES,
    lane_maximum,
    lane_minimum,
    load,
    maximum,
    splat,
    store,
    where_less,
)
from gmdbook.compute.threads import blocks, checkpoint
from gmdbook.inputs.arrays import even_sample

#: Multipliers that are improved together: their block of K, 0.6 MB, stays in the cache.
_WORKING_SET = 384
#: The rounds allowed for each working set that the samples fill.
_MOST_SWEEPS = 500
#: Rounding in a float32 kernel, as a share of its values.
_ROUNDING = 1e-6
#: Stands in for the curvature of a pair along which the objective is flat or concave.
_LEAST_CURVATURE = 1e-7

KernelRows = Callable[[np.ndarray], np.ndarray]


class Sphere(NamedTuple):
    """A solution.

    ``level`` is (Kβ)ₙ on the sphere, which holds to within ``slack``. ``centre_norm`` is βᵀKβ.
    """

    multipliers: np.ndarray
    level: float
    slack: float
    centre_norm: float


class _RowCache:
    """Rows of K. Those that were used longest ago make room for new ones."""

    def __init__(self, compute: KernelRows, count: int) -> None:
        self._compute = compute
        capacity = min(count, max(LANES, KEPT_BYTES // (4 * count)))
        self.rows = np.empty((capacity, count), np.float32)
        self._slots = np.full(count, -1)
        self._owners, self._last_use = np.full(capacity, -1), np.zeros(capacity, int)

    def slots(self, wanted: np.ndarray) -> np.ndarray:
        """Where in `rows` the `wanted` rows stand, until the next call."""
        checkpoint()
        known, now = self._slots[wanted], self._last_use.max() + 1
        self._last_use[known[known >= 0]] = now
        if len(missing := wanted[known < 0]):
            freed = np.argsort(self._last_use, kind="stable")[: len(missing)]
            evicted = self._owners[freed]
            self._slots[evicted[evicted >= 0]] = -1
            self.rows[freed] = self._compute(missing)
            self._slots[missing], self._owners[freed], self._last_use[freed] = freed, missing, now
        return self._slots[wanted]


def solve_sphere(kernel_rows: KernelRows, limits: np.ndarray, tol: float) -> Sphere:
    """Solve the dual for `limits` (n,), whose sum is at least one.

    ``kernel_rows(positions)`` gives those rows of a symmetric K with a unit diagonal, in float32.
    """
    cache = _RowCache(kernel_rows, len(limits))
    size = min(_WORKING_SET, len(cache.rows))
    beta, sums = _start(cache, limits, size)
    most_rounds = _MOST_SWEEPS * (1 + len(limits) // size)
    for _ in progress(range(most_rounds), "Fitting the sphere", most_rounds):
        # At the optimum, no sum whose β can fall exceeds one whose β can rise.
        rising, falling = np.where(beta < limits, sums, np.inf), np.where(beta > 0, sums, -np.inf)
        highest = falling.max()
        gap = highest - rising.min()
        slack = tol * max(min(highest, 1 - highest), 0) + _ROUNDING * highest
        if gap <= slack:
            break
        chosen = _worst(rising, falling, size)
        slots, before = cache.slots(chosen), beta[chosen]
        after, goal = before.copy(), max(slack / 2, gap / 30)
        _improve(cache.rows, slots, chosen, sums[chosen] - highest, limits[chosen], after, goal)
        _add_rows(cache.rows, slots, after - before, sums)
        beta[chosen] = after
    else:
        message = f"The sphere did not converge to tol={tol:g}: raise tol, or change q."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Sphere(beta, _level(beta, sums, limits), max(gap, slack), float((beta * sums).sum()))


def _start(cache: _RowCache, limits: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A feasible β on the samples in the thinnest regions, where support vectors lie, and Kβ."""
    count = len(limits)
    probes, crowding = even_sample(count, min(size, 48)), np.zeros(count)
    _add_rows(cache.rows, cache.slots(probes), np.ones(len(probes)), crowding)
    order = np.argsort(crowding, kind="stable")
    room = np.minimum(limits[order], 1)
    beta, sums = np.zeros(count), np.zeros(count)
    left = 1 - (np.cumsum(room) - room)
    beta[order] = np.where(left > room - 1e-12, room, np.where(left > 1e-12, left, 0))
    support = np.flatnonzero(beta)
    for part in blocks(len(support), size):
        _add_rows(cache.rows, cache.slots(support[part]), beta[support[part]], sums)
    return beta, sums


def _worst(rising: np.ndarray, falling: np.ndarray, size: int) -> np.ndarray:
    """Up to `size` positions: the least of `rising` and the greatest of `falling`."""
    if size == len(rising):
        return np.arange(size)
    half = size // 2
    low, high = np.argpartition(rising, half)[:half], np.argpartition(-falling, half)[:half]
    high = high[falling[high] > -np.inf]
    # While there are few support vectors, few of the others will join them.
    low = low[np.argsort(rising[low], kind="stable")[: max(48, 2 * len(high))]]
    return np.union1d(low[rising[low] < falling.max()], high)


def _level(beta: np.ndarray, sums: np.ndarray, limits: np.ndarray) -> float:
    """The mean sum on the sphere (P4); with no sample on it, midway between inside and outside."""
    free = (beta > 0) & (beta < limits)
    if free.any():
        return float(sums[free].mean())
    outside, inside = sums[beta > 0].max(), sums[beta == 0]
    return float((outside + inside.min()) / 2 if len(inside) else outside)


@compiled
def _add_rows(rows: np.ndarray, slots: np.ndarray, factors: np.ndarray, sums: np.ndarray) -> None:
    for place in range(len(slots)):
        row, factor = rows[slots[place]], factors[place]
        if factor != 0:
            for n in range(len(sums)):
                sums[n] += factor * row[n]


@inner
def _place_of_peak(peaks: Any, places: Any) -> np.int64:
    return np.int64(lane_minimum(where_less(peaks, lane_maximum(peaks), np.inf, places)))


@compiled
def _improve(
    rows: np.ndarray,
    slots: np.ndarray,
    chosen: np.ndarray,
    start: np.ndarray,
    limits: np.ndarray,
    beta: np.ndarray,
    goal: float,
) -> None:
    """Sequential minimal optimisation of `beta`, until its sums agree to within `goal`."""
    size = len(chosen)
    width = -(-size // LANES) * LANES
    block, gathered = np.empty((size, width), np.float32), np.zeros(size, np.bool_)
    # Sums are in units of the goal. A bar of infinity keeps a multiplier from rising or falling.
    sums, numbers = np.zeros(width, np.float32), np.zeros(width, np.float32)
    no_rise, no_fall = np.full(width, np.inf, np.float32), np.full(width, np.inf, np.float32)
    for n in range(size):
        sums[n], numbers[n] = start[n] / goal, n
        no_rise[n], no_fall[n] = 0 if beta[n] < limits[n] else np.inf, 0 if beta[n] > 0 else np.inf
    for _ in range(50 * size):
        peaks, places, highest = splat(-np.inf), splat(0.0), splat(-np.inf)
        for at in range(0, width, LANES):
            need = 0.0 - load(sums, at) - load(no_rise, at)
            places = where_less(peaks, need, load(numbers, at), places)
            peaks = maximum(peaks, need)
            highest = maximum(highest, load(sums, at) - load(no_fall, at))
        if lane_maximum(highest) + lane_maximum(peaks) <= 1:
            return
        i = _place_of_peak(peaks, places)
        _gather(rows[slots[i]], chosen, block, gathered, i)
        # The partner is the one whose exact step gains most.
        peaks = splat(-np.inf)
        for at in range(0, width, LANES):
            slope = maximum(load(sums, at) - load(no_fall, at) - sums[i], 0.0)
            gain = slope * slope / maximum(1.0 - load(block, i * width + at), _LEAST_CURVATURE)
            places = where_less(peaks, gain, load(numbers, at), places)
            peaks = maximum(peaks, gain)
        j = _place_of_peak(peaks, places)
        _gather(rows[slots[j]], chosen, block, gathered, j)
        room = limits[i] - beta[i]
        step = goal * (sums[j] - sums[i]) / (2 * max(1.0 - block[i, j], _LEAST_CURVATURE))
        step = min(step, room, beta[j])
        beta[i] = limits[i] if step == room else beta[i] + step
        beta[j] -= step
        no_rise[i], no_fall[i] = 0 if beta[i] < limits[i] else np.inf, 0
        no_rise[j], no_fall[j] = 0, 0 if beta[j] > 0 else np.inf
        for at in range(0, width, LANES):
            change = load(block, i * width + at) - load(block, j * width + at)
            store(sums, at, load(sums, at) + change * (step / goal))


@inner
def _gather(
    row: np.ndarray, chosen: np.ndarray, block: np.ndarray, gathered: np.ndarray, n: np.int64
) -> None:
    if not gathered[n]:
        gathered[n], target = True, block[n]
        for place in range(len(chosen)):
            target[place] = row[np.uint64(chosen[place])]
        target[len(chosen) :] = 0

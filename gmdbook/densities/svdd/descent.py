"""Going downhill on a sum of Gaussian wells, in steps that never raise the energy.

With wₙ the share of well n in the sum, and rₙ what separates x from pattern n beyond its tangents,
the gradient of (P5) and (P6) points along Σ wₙ qₙ rₙ. Dividing by Σ wₙ qₙ gives the step to the
bottom of a parabola that lies above the landscape. Shares do not underflow, so far starts move too.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gmdbook.compute.budgets import SMALL_BLOCK
from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.simd import LANES, lane_minimum, lane_sum, load, minimum, splat, store
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.densities.references import References
from gmdbook.distances.base import Distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.prepared import Store, entries_below, prepare_all
from gmdbook.distances.subspace_loops import orthonormalise
from gmdbook.distances.tangent import Tangent
from gmdbook.errors import GmdbookError
from gmdbook.inputs.arrays import Rows
from gmdbook.search.selection import hide_own_group

#: A well whose term is smaller than the largest by this, in logarithms, is left out.
NEGLIGIBLE = 18.0
#: A step whose square is a smaller share of the state's is rounding.
_ROUNDING = 1e-12
#: A direction that keeps less of its length beside the other side's counts as shared.
_SHARED = 3e-3


class Pull(NamedTuple):
    """What the wells do at each state: arrays (n,), and ``step`` (n, dimensions padded).

    ``log_depth`` is the log of the sum of the wells, ``sharpness`` their mean q, and ``strongest``
    the pattern with the largest share.
    """

    step: np.ndarray
    log_depth: np.ndarray
    sharpness: np.ndarray
    strongest: np.ndarray


class Ending(NamedTuple):
    """For each run, (n,): its strongest pattern, its steps, and whether it came to rest."""

    strongest: np.ndarray
    steps: np.ndarray
    converged: np.ndarray


def need_gradient(distance: Distance) -> None:
    """Refuse a `distance` that is not a fixed quadratic form around each pattern."""
    if isinstance(distance, Tangent):
        smooth = distance.side != "both" or distance.gamma == math.inf
    else:
        smooth = distance == Euclidean()
    if not smooth:
        raise GmdbookError(
            f"{distance} gives no gradient system. Use gb.Euclidean() or gb.Tangent() (with a "
            "finite gamma, on one side), or a memory with dynamics=False."
        )


class Descent:
    """The wells ``exp(log_depths - q d)`` around `references`, where q is `sharpness`.

    A *state* is a prepared observation: a point, and any tangents of its start, which stay fixed.
    """

    def __init__(self, references: References, log_depths: np.ndarray, sharpness: np.ndarray):
        need_gradient(references.distances[0])
        self.metric = references.searches[0][1].metric
        self._groups, self._wells = references.groups, np.stack([log_depths, sharpness])
        self._store = store = Store(self.metric, references.centres)
        self._stacks = prepare_all(self.metric.references, store.rows) if store.fits else None
        store.keep_for_tiles()

    def states(self, rows: Rows) -> np.ndarray:
        """The states (n, 1 + L, dimensions padded) of checked `rows`."""
        return prepare_all(self.metric.observations, rows)

    def distances(self, states: np.ndarray) -> np.ndarray:
        """From `states` to all patterns: (n, patterns)."""
        return np.hstack([tile[:, : len(block)].copy() for block, tile in self._tiles(states)])

    def pull(self, states: np.ndarray, exclude: np.ndarray | None = None) -> Pull:
        """The step from each of `states`. `exclude` (n,) hides the patterns of that group."""
        count, store = len(states), self._store
        moves, strongest = np.zeros((count, states.shape[2]), np.float32), np.full(count, -1)
        totals = np.tile([-np.inf, 0, 0], (count, 1))

        def fill(part: slice) -> None:
            for block, tile in self._tiles(states[part]):
                span = slice(block[0], block[-1] + 1)
                if exclude is not None:
                    hide_own_group(tile, self._groups[span], exclude[part])
                if self._stacks is None:
                    stacks = self.metric.references(store.rows[span])
                else:
                    stacks = self._stacks[span]
                sums = moves[part], totals[part], strongest[part]
                _add_wells(tile, states[part], stacks, self._wells, span.start, *sums)

        map_threads(fill, blocks(count, max(store.tile_height, SMALL_BLOCK // len(store.rows))))
        peak, weight, stiffness = totals.T
        weight, stiffness = np.maximum(weight, 1), np.maximum(stiffness, 1e-300)
        step = (moves / -stiffness[:, None]).astype(np.float32)
        return Pull(step, peak + np.log(weight), stiffness / weight, strongest)

    def run(
        self, states: np.ndarray, tol: float, max_iter: int, exclude: np.ndarray | None = None
    ) -> Iterator[Ending]:
        """Move `states` in place, and yield after each step, until all rest or `max_iter`.

        A run rests once q times its squared step, which the log depth gains at least, is `tol`.
        """
        count = len(states)
        ending = Ending(np.full(count, -1), np.zeros(count, int), np.zeros(count, bool))
        while len(moving := np.flatnonzero(~ending.converged & (ending.steps < max_iter))):
            pull = self.pull(states[moving], None if exclude is None else exclude[moving])
            points = states[moving, 0] + pull.step
            squares, sizes = (np.einsum("nd,nd->n", each, each) for each in (pull.step, points))
            states[moving, 0], ending.strongest[moving] = points, pull.strongest
            ending.steps[moving] += 1
            resting = (pull.sharpness * squares <= tol) | (squares <= _ROUNDING * sizes)
            ending.converged[moving] = resting
            yield ending

    def _tiles(self, states: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self._store.tiles(states, np.full(len(states), np.inf, np.float32))


@inner
def _residual(
    state: np.ndarray, pattern: np.ndarray, directions: np.ndarray, residual: np.ndarray
) -> float:
    """Write (I - QQᵀ)(x - xₙ), half the gradient of the distance (P8), and return that distance."""
    length, total = len(residual), splat(0.0)
    for at in range(0, length, LANES):
        store(residual, at, load(state, at) - load(pattern, at))
    price = np.float32(0)
    for start in range(length, directions.size, length):
        overlaps, squares = splat(0.0), splat(0.0)
        for at in range(0, length, LANES):
            direction = load(directions, start + at)
            overlaps += direction * (load(state, at) - load(pattern, at))
            squares += direction * direction
        along, shortfall = lane_sum(overlaps), 1 - lane_sum(squares)
        # A finite γ shortens the directions, and moving along them then has a price (7.6).
        price += along * along * shortfall if shortfall > 1e-5 else 0
        for at in range(0, length, LANES):
            store(residual, at, load(residual, at) - along * load(directions, start + at))
    for at in range(0, length, LANES):
        total += load(residual, at) * load(residual, at)
    return lane_sum(total) + price


@compiled
def _add_wells(
    tile: np.ndarray,
    states: np.ndarray,
    stacks: np.ndarray,
    wells: np.ndarray,
    first: int,
    moves: np.ndarray,
    totals: np.ndarray,
    strongest: np.ndarray,
) -> None:
    """Add the wells of one tile to `moves` (Σ w q r) and `totals` (log of the unit, Σ w, Σ w q)."""
    width, (count, right, length) = tile.shape[1], stacks.shape
    rough, costs = np.ones((2, width), np.float32), np.empty((1, width), np.float32)
    for m in range(count):
        rough[0, m], rough[1, m] = wells[0, first + m], wells[1, first + m]
    residual, limit = np.empty(length, np.float32), np.empty(1, np.float32)
    joint = np.empty((1, states.shape[1] + right - 1, length), np.float32)
    for n in range(len(tile)):
        least = splat(-totals[n, 0])
        for at in range(0, width, LANES):
            cost = load(rough, width + at) * load(tile, n * width + at) - load(rough, at)
            cost = minimum(cost, 1e37)
            store(costs, at, cost)
            least = minimum(least, cost)
        # The tile only picks the wells that matter. Their own distances are free of cancellation.
        limit[0] = lane_minimum(least) * 1.0001 + NEGLIGIBLE
        picked = entries_below(costs, limit)
        sums = moves[n], totals[n], strongest[n:]
        _add_picked(picked, tile[n], states[n], stacks, wells, first, joint, residual, *sums)


@inner
def _add_picked(
    picked: np.ndarray,
    rough: np.ndarray,
    state: np.ndarray,
    stacks: np.ndarray,
    wells: np.ndarray,
    first: int,
    joint: np.ndarray,
    residual: np.ndarray,
    move: np.ndarray,
    totals: np.ndarray,
    strongest: np.ndarray,
) -> None:
    left, (_, right, length) = len(state), stacks.shape
    for m in picked:
        if rough[m] == np.inf:
            continue
        pattern = stacks[m]
        directions = pattern if left == 1 else state
        if left > 1 and right > 1:
            for at in range(0, left * length, LANES):
                store(joint, at, load(state, at))
            for at in range(length, right * length, LANES):
                store(joint, at + (left - 1) * length, load(pattern, at))
            orthonormalise(joint, _SHARED, 1.0)
            directions = joint[0]
        q = wells[1, first + m]
        term = wells[0, first + m] - q * _residual(state, pattern, directions, residual)
        if term > totals[0]:
            # The largest term so far is the unit of the sums.
            kept = math.exp(totals[0] - term)
            totals[0], totals[1], totals[2] = term, kept * totals[1], kept * totals[2]
            strongest[0] = first + m
            for at in range(0, length, LANES):
                store(move, at, kept * load(move, at))
        share = math.exp(term - totals[0])
        totals[1] += share
        totals[2] += share * q
        for at in range(0, length, LANES):
            store(move, at, load(move, at) + share * q * load(residual, at))

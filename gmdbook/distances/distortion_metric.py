"""The image distortion model bound to a space, with and without tangent registration."""

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from gmdbook.compute.jit import as_float32
from gmdbook.compute.simd import aligned_empty, aligned_zeros, padded
from gmdbook.compute.threads import STEP_COST, aside, blocks, checkpoint
from gmdbook.distances.base import Alignment, Metric
from gmdbook.distances.distortion_loops import Layout, Moves, describe, match, work_size
from gmdbook.distances.orientation_guide import OrientationGuide
from gmdbook.distances.registration import register
from gmdbook.distances.space import Space
from gmdbook.inputs.arrays import need_pixels

if TYPE_CHECKING:
    from gmdbook.distances.distortion import Distortion

#: Larger costs forbid a move just as well, and their sums would overflow.
_LARGEST_COST = 1e32
#: Pixels of registered references that are made at a time, so that they stay in cache.
_REGISTERED_PIXELS = 1 << 17
#: The most pairs between two chances to notice Ctrl-C.
_TILE_PAIRS = 1 << 15


class DistortionMetric(Metric):
    """A prepared image is its planes, as `distortion_kernels` lays them out."""

    stops_early = True

    def __init__(self, space: Space, distance: "Distortion") -> None:
        super().__init__(space)
        self.distance, self.shape = distance, need_pixels(space.image_shape, distance)
        channels = 2 if distance.gradients else 1
        self.layout = Layout.of(self.shape, channels, int(distance.context), math.ceil(distance.r))
        #: (moves, 2): down and right, the cheapest first and then the shortest.
        self.displacements, costs = _priced_displacements(distance)
        self.moves = self._lay_out_moves(costs)
        each = 4 if channels == 1 and not distance.context else 12 + 6 * distance.context
        passes = 2 if distance.direction == "sum" else 1
        self.cost = passes * each * len(costs) * self.layout.span

    def references(self, rows: np.ndarray) -> np.ndarray:
        return self._planes(rows)

    def observations(self, rows: np.ndarray) -> np.ndarray:
        return self._planes(rows)

    def pairs(
        self,
        observations: np.ndarray,
        references: np.ndarray,
        i: np.ndarray,
        j: np.ndarray,
        limits: np.ndarray,
    ) -> np.ndarray:
        return self._directed(observations, references, i, j, limits[i], self._room())

    def tile(
        self, observations: np.ndarray, packed: Any, limits: np.ndarray, out: np.ndarray
    ) -> None:
        # Reference by reference, so that the few observations stay in cache.
        count = len(observations)
        for part in blocks(len(packed), min(_TILE_PAIRS, int(STEP_COST / self.cost)) // count):
            checkpoint()
            columns = np.arange(part.start, part.stop)
            i, j = np.tile(np.arange(count), len(columns)), columns.repeat(count)
            out[:, part] = self.pairs(observations, packed, i, j, limits).reshape(-1, count).T

    def guides(self, sample: np.ndarray) -> tuple[Metric, ...]:
        if not (self.distance.gradients or self.distance.normalize):
            return ()
        return (OrientationGuide.fitted(self.space, sample, self.distance.normalize),)

    def align(self, observation: np.ndarray, reference: np.ndarray) -> Alignment:
        least, chosen = np.full(len(reference), np.inf), np.zeros((len(reference), 2))
        each = self.move_costs(observation[None], reference[None])
        for displacement, (costs,) in zip(self.displacements, each, strict=True):
            chosen[costs < least], least = displacement, np.minimum(least, costs)
        own = np.indices(self.shape).reshape(2, -1)
        places = np.clip(own + chosen.T, 0, np.array(self.shape)[:, None] - 1)
        warped = ndimage.map_coordinates(reference.reshape(self.shape), places, order=1)
        return Alignment(warped, (places - own).astype(np.float32))

    def move_costs(self, observations: np.ndarray, references: np.ndarray) -> Iterator[np.ndarray]:
        """For n pairs of rows, what each of `displacements` in turn costs each pixel: (n, D)."""
        planes, room = (self._planes(observations), self._planes(references)), self._room()
        no_limit, last_costs = np.full(1, np.inf, np.float32), self._pixels(room[1])
        for offset, cost in zip(
            self.moves.offsets[:, None], self.moves.costs[:, None], strict=True
        ):
            checkpoint()
            move = self.moves._replace(offsets=offset, costs=cost)
            found = np.empty((len(observations), *self.shape), np.float32)
            for pair in np.arange(len(observations))[:, None]:
                match(*planes, pair, pair, no_limit, self.layout, move, *room)
                found[pair] = last_costs
            yield found.reshape(len(found), -1)

    def _planes(self, rows: np.ndarray, spare: int = 0) -> np.ndarray:
        out = aligned_zeros(len(rows), self.layout.channels * self.layout.plane + spare)
        self._describe(as_float32(rows), out)
        return out

    def _describe(self, rows: np.ndarray, out: np.ndarray) -> None:
        background, normalize = float(self.space.background), bool(self.distance.normalize)
        describe(rows, self.layout, background, normalize, out)

    def _room(self) -> tuple[np.ndarray, np.ndarray]:
        size = self.layout.channels * self.layout.plane
        return aligned_zeros(len(self.moves.phases), size), aligned_zeros(work_size(self.layout))

    def _directed(
        self,
        observations: np.ndarray,
        references: np.ndarray,
        i: np.ndarray,
        j: np.ndarray,
        limits: np.ndarray,
        room: tuple[np.ndarray, np.ndarray],
    ) -> np.ndarray:
        """The distances of listed pairs of planes, with one of `limits` for each pair."""
        settings = self.layout, self.moves, *room
        # A single pair of megapixel images can take seconds.
        matched = functools.partial(aside, match) if self.cost > STEP_COST else match
        if self.distance.direction == "reverse":
            return matched(references, observations, j, i, limits, *settings)
        found = matched(observations, references, i, j, limits, *settings)
        if self.distance.direction == "sum":
            left = np.flatnonzero(found <= limits)
            rest = limits[left] * np.float32(1.0001) - found[left]
            found[left] += matched(references, observations, j[left], i[left], rest, *settings)
        return found

    def _pixels(self, flat: np.ndarray) -> np.ndarray:
        """The view (height, width) of values that lie like a plane's, from its first pixel on."""
        height, width = self.shape
        return flat[: height * self.layout.stride].reshape(height, -1)[:, :width]

    def _lay_out_moves(self, costs: np.ndarray) -> Moves:
        layout, threshold = self.layout, self.distance.threshold
        whole = np.floor(self.displacements)
        phases, copy = np.unique(self.displacements - whole, axis=0, return_inverse=True)
        offsets = whole @ [layout.stride, 1] + copy.ravel() * layout.channels * layout.plane
        weights = aligned_zeros(layout.span)
        precisions = np.square(1.0 if self.space.weights is None else self.space.weights)
        shares = np.outer(*(1 / _patches_around(side, layout.context) for side in self.shape))
        self._pixels(weights)[:] = (shares.ravel() * precisions).reshape(self.shape)
        return Moves(
            offsets.astype(np.int64),
            costs.astype(np.float32),
            (phases if len(phases) > 1 else phases[:0]).astype(np.float32),
            weights,
            np.float32(min(threshold or math.inf, _LARGEST_COST)),
        )


class DistortedTangentMetric(DistortionMetric):
    """A reference is its tangent stack. An observation is its planes, pixels and stack."""

    def __init__(self, space: Space, distance: "Distortion") -> None:
        super().__init__(space, distance)
        self._tangent = distance.tangent.bind(space)
        self.cost += 4 * self._tangent.cost + 40 * space.dimensions
        self._deviations = aligned_zeros(padded(space.dimensions))
        self._deviations[: space.dimensions] = 1 if space.weights is None else 1 / space.weights

    def references(self, rows: np.ndarray) -> np.ndarray:
        return self._tangent.references(rows)

    def observations(self, rows: np.ndarray) -> np.ndarray:
        stacks = self._tangent.observations(rows).reshape(len(rows), -1)
        spare = len(self._deviations) + stacks.shape[1]
        out = self._planes(rows, spare)
        out[:, -spare:][:, : rows.shape[1]], out[:, -stacks.shape[1] :] = rows, stacks
        return out

    def pairs(
        self,
        observations: np.ndarray,
        references: np.ndarray,
        i: np.ndarray,
        j: np.ndarray,
        limits: np.ndarray,
    ) -> np.ndarray:
        length, start = len(self._deviations), self.layout.channels * self.layout.plane
        size = max(1, min(len(i), _REGISTERED_PIXELS // length))
        moved, planes = aligned_empty((size, length)), aligned_zeros(size, start)
        room = self._room()
        out, numbers, bounds = np.empty(len(i), np.float32), np.arange(size), limits[i]
        price = 1 - self._tangent.direction_length**2  # (7.6)
        for part in blocks(len(i), size):
            own = numbers[: part.stop - part.start]
            steps = register(
                observations, start, references, i[part], j[part], self._deviations, moved
            )
            self._describe(moved[: len(own)], planes)
            out[part] = self._directed(observations, planes, i[part], own, bounds[part], room)
            if price:
                out[part] += price * steps
        return out

    def guides(self, sample: np.ndarray) -> tuple[Metric, ...]:
        return super().guides(sample) or self._tangent.guides(sample)

    def log_normaliser(self, rows: Any) -> Any:
        return self._tangent.log_normaliser(rows)

    def align(self, observation: np.ndarray, reference: np.ndarray) -> Alignment:
        registered = self._tangent.align(observation, reference)
        local = super().align(observation, registered.aligned)
        return Alignment(local.aligned, local.displacement + registered.displacement)


def _priced_displacements(distance: "Distortion") -> tuple[np.ndarray, np.ndarray]:
    steps = distance.steps
    displacements = np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=2).reshape(-1, 2)
    lengths = (displacements**2).sum(axis=1)
    costs = min(distance.delta, _LARGEST_COST) * lengths  # (5.18)
    if distance.costs is not None:
        costs += distance.costs.ravel()
    order = np.lexsort((lengths, costs))
    return displacements[order], np.minimum(costs[order], _LARGEST_COST)


def _patches_around(length: int, context: int) -> np.ndarray:
    """How many patches hold each place along an axis."""
    places = np.arange(length)
    return 1 + np.minimum(places, context) + np.minimum(places[::-1], context)

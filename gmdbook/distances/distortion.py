"""The image distortion model (§5.2), and its form with gradients and a local context."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gmdbook.compute.jit import as_float32
from gmdbook.compute.simd import aligned_empty, aligned_zeros, padded
from gmdbook.compute.threads import STEP_COST, aside, blocks, checkpoint
from gmdbook.distances.base import Distance, need_plain_pixels
from gmdbook.distances.distortion_loops import Layout, describe
from gmdbook.distances.distortion_matching import Moves, match_patches, match_pixels, work_size
from gmdbook.distances.distortion_patches import MOST_CONTEXT
from gmdbook.distances.metric import Alignment, Metric, ShortlistTuning
from gmdbook.distances.orientation_prefilter import OrientationPrefilter
from gmdbook.distances.registration import register
from gmdbook.distances.space import Space
from gmdbook.distances.tangent import Tangent
from gmdbook.errors import GmdbookError, check_choice, check_count, check_number
from gmdbook.images.warping import centred_grid, warp
from gmdbook.inputs.arrays import need_pixels

#: One vector fills the margin around an image's plane, so no move may be longer than that.
MOST_R = 16
#: Larger costs forbid a move just as well, and their sums would overflow.
_LARGEST_COST = 1e32
#: Pixels of registered references that are made at a time, so that they stay in cache.
_REGISTERED_PIXELS = 1 << 17
#: The most pairs between two chances to notice Ctrl-C.
_TILE_PAIRS = 1 << 15


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Distortion(Distance):
    """The squared distance that remains when each pixel finds its best match nearby (5.16)–(5.19).

    On grey values alone it can erase thin strokes. For digits, faces and most other images use
    ``Distortion(r=2, context=1, gradients=True)`` (Keysers, Deselaers, Gollan and Ney, 2007).

    A pixel moves with all its channels. Each channel adds its own cost, with `delta`, `threshold`
    and `costs`, so three equal channels give three times the grey distance.

    Parameters
    ----------
    r : how far a pixel may move along each axis, from 0 to 16. A fractional r adds ±r to the whole
        steps, by bilinear interpolation. Zero gives the Euclidean distance.
    delta : the cost of a move, for each squared pixel of its length (5.18).
    threshold : the most that one pixel's squared difference may add (5.19). Like `delta` it is in
        squared units of what is compared, before any variance weight.
    context : a pixel moves with this many neighbours on each side, from 0 to 8; 1 is a 3×3 patch.
        A pixel's cost is shared among the patches that hold it, so the units stay the same.
    gradients : compare the two Sobel derivatives, in units per pixel, and not the values.
    tangent : a `Tangent`, or its side, that registers the reference first (§5.2.2).
    direction : "forward" (the observation's pixels search the reference), "reverse", or their
        "sum", which is symmetric. `gmdbook.align` always shows the forward match.
    normalize : stretch each image's values over 0 to 1, and divide gradients by the root of
        their length. Exposure and contrast then do not matter, and the distance has no unit.
    costs : a further cost for each move (5.17), over (down, right) in the order of `steps`, as
        `gmdbook.learn_distortion_costs` finds it.
    faint : with `normalize`, gradients well below this slope, in ranges per pixel, keep their
        proportions, since their root would only raise noise.

    Examples
    --------
    >>> dot, moved = np.zeros((2, 1, 5, 5))
    >>> dot[0, 2, 2] = moved[0, 2, 3] = 1
    >>> [Distortion(r, delta)(moved, dot).item() for r, delta in [(0, 0), (1, 0), (1, 0.25)]]
    [2.0, 0.0, 0.5]
    """

    r: float = 1.0
    delta: float = 0.0
    threshold: float | None = None
    context: int = 0
    gradients: bool = False
    tangent: Any = None
    direction: str = "forward"
    normalize: bool = False
    costs: Any = None
    faint: float = 0.01

    def __post_init__(self) -> None:
        check_number("r", self.r, least=0, most=MOST_R)
        check_number("delta", self.delta, least=0)
        check_number("faint", self.faint, least=1e-12)
        if self.threshold is not None:
            check_number("threshold", self.threshold, above=0)
        check_count("context", self.context, 0, MOST_CONTEXT)
        for name in ("gradients", "normalize"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise GmdbookError(f"{name} must be True or False; got {getattr(self, name)!r}.")
        check_choice("direction", self.direction, ("forward", "reverse", "sum"))
        if not (self.tangent is None or isinstance(self.tangent, Tangent)):
            sides = ("reference", "observation", "both")
            check_choice("tangent, unless None or a gb.Tangent,", self.tangent, sides)
            object.__setattr__(self, "tangent", Tangent(self.tangent))
        if self.costs is not None:
            object.__setattr__(self, "costs", self._checked_costs())

    @property
    def steps(self) -> np.ndarray:
        """The moves along one axis, rising from -r to r."""
        whole = math.floor(self.r)
        return np.union1d(np.arange(-whole, whole + 1), [-float(self.r), float(self.r)])

    def bind(self, space: Space) -> Metric:
        need_plain_pixels(space, self)
        need_pixels(space.image_shape, self)
        kind = DistortionMetric if self.tangent is None else DistortedTangentMetric
        return kind(space, self)

    def _checked_costs(self) -> np.ndarray:
        side, given = len(self.steps), np.asarray(self.costs)
        numbers = given.dtype.kind in "iuf" and (np.isfinite(given) & (given >= 0)).all()
        if given.shape != (side, side) or not numbers:
            raise GmdbookError(
                f"With r={self.r:g}, costs must be {side} × {side} finite numbers, none negative."
            )
        costs = given.astype(np.float64)
        costs.flags.writeable = False
        return costs


class DistortionMetric(Metric):
    """A prepared image is its planes, as `distortion_loops` lays them out."""

    stops_early = True

    def __init__(self, space: Space, distance: Distortion) -> None:
        super().__init__(space)
        self.distance, self.shape = distance, need_pixels(space.image_shape, distance)
        self.sides = self.shape[:2]
        depth = 2 if distance.gradients else 1
        self.layout = Layout.of(self.shape, depth, math.ceil(distance.r))
        self._by_pixel = depth == 1 and not distance.context and space.channels in (1, 3)
        self._match = match_pixels if self._by_pixel else match_patches
        #: (moves, 2): down and right, the cheapest first and then the shortest.
        self.displacements, costs = _priced_displacements(distance)
        self.moves = self._lay_out_moves(costs)
        each = 4 * space.channels + (0 if self._by_pixel else 4 + 6 * distance.context)
        passes = 2 if distance.direction == "sum" else 1
        self.cost = passes * each * len(costs) * self.layout.span

    def references(self, rows: np.ndarray) -> np.ndarray:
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

    def prefilters(self, sample: np.ndarray, tuning: ShortlistTuning) -> tuple[Metric, ...]:
        if not (self.distance.gradients or self.distance.normalize):
            return ()
        pooled = OrientationPrefilter(self.space, sample, self.distance.normalize, tuning)
        return (pooled.reduced(sample, tuning.components[1]),)

    def align(self, observation: np.ndarray, reference: np.ndarray) -> Alignment:
        least, chosen = np.full(math.prod(self.sides), np.inf), np.zeros((math.prod(self.sides), 2))
        each = self.move_costs(observation[None], reference[None])
        for displacement, (costs,) in zip(self.displacements, each, strict=True):
            chosen[costs < least], least = displacement, np.minimum(least, costs)
        own = np.indices(self.sides).reshape(2, -1)
        places = np.clip(own + chosen.T, 0, np.array(self.sides)[:, None] - 1)
        moves = (places - own).astype(np.float32)
        warped = warp(
            reference.reshape(1, *self.shape),
            centred_grid(self.sides) + moves.reshape(2, *self.sides),
        )
        return Alignment(warped.ravel(), moves)

    def move_costs(self, observations: np.ndarray, references: np.ndarray) -> Iterator[np.ndarray]:
        """For n pairs of rows, what each of `displacements` in turn costs each pixel."""
        planes, room = (self._planes(observations), self._planes(references)), self._room()
        no_limit, last_costs = np.full(1, np.inf, np.float32), self._pixels(room[1])
        for offset, cost in zip(
            self.moves.offsets[:, None], self.moves.costs[:, None], strict=True
        ):
            checkpoint()
            move = self.moves._replace(offsets=offset, costs=cost)
            found = np.empty((len(observations), *self.sides), np.float32)
            for pair in np.arange(len(observations))[:, None]:
                self._match(*planes, pair, pair, no_limit, self.layout, move, *room)
                found[pair] = last_costs
            yield found.reshape(len(found), -1)

    def _planes(self, rows: np.ndarray, spare: int = 0) -> np.ndarray:
        out = aligned_zeros(len(rows), self.layout.size + spare)
        self._describe(as_float32(rows), out)
        return out

    def _describe(self, rows: np.ndarray, out: np.ndarray) -> None:
        background = np.full(self.layout.channels, self.space.background, np.float32)
        normalize, faint = bool(self.distance.normalize), np.float32(self.distance.faint)
        describe(rows, self.layout, background, normalize, faint, out)

    def _room(self) -> tuple[np.ndarray, ...]:
        """The `copies`, `best` and `work` that the loops write to."""
        copies = aligned_zeros(len(self.moves.phases), self.layout.size)
        work = 0 if self._by_pixel else work_size(self.layout, self.moves)
        return copies, aligned_empty(self.moves.weights.shape[1:]), aligned_empty((work,))

    def _directed(
        self,
        observations: np.ndarray,
        references: np.ndarray,
        i: np.ndarray,
        j: np.ndarray,
        limits: np.ndarray,
        room: tuple[np.ndarray, ...],
    ) -> np.ndarray:
        """The distances of listed pairs of planes, with one of `limits` for each pair."""
        settings = self.layout, self.moves, *room
        # A single pair of megapixel images can take seconds.
        matched = functools.partial(aside, self._match) if self.cost > STEP_COST else self._match
        if self.distance.direction == "reverse":
            return matched(references, observations, j, i, limits, *settings)
        found = matched(observations, references, i, j, limits, *settings)
        if self.distance.direction == "sum":
            left = np.flatnonzero(found <= limits)
            rest = limits[left] * np.float32(1.0001) - found[left]
            found[left] += matched(references, observations, j[left], i[left], rest, *settings)
        return found

    def _pixels(self, flat: np.ndarray) -> np.ndarray:
        """The view (height, width) of values that lie like one channel's weights."""
        height, width = self.sides
        pitch = self.layout.stride if self._by_pixel else padded(width)
        return flat[: height * pitch].reshape(height, -1)[:, :width]

    def _lay_out_moves(self, costs: np.ndarray) -> Moves:
        layout, threshold, context = self.layout, self.distance.threshold, self.distance.context
        whole = np.floor(self.displacements)
        phases, copy = np.unique(self.displacements - whole, axis=0, return_inverse=True)
        offsets = whole @ [layout.stride, 1] + copy.ravel() * layout.size
        length = layout.span if self._by_pixel else (layout.height + context) * padded(layout.width)
        precisions = np.square(1.0 if self.space.weights is None else self.space.weights)
        precisions = np.broadcast_to(precisions, math.prod(self.shape)).reshape(*self.sides, -1)
        shared = self._by_pixel and (precisions == precisions[..., :1]).all()
        weights = aligned_zeros(1 if shared else layout.channels, length)
        shares = np.outer(*(1 / _patches_around(side, context) for side in self.sides))
        for channel, plane in enumerate(weights):
            self._pixels(plane)[:] = shares * precisions[..., channel]
        return Moves(
            offsets.astype(np.int64),
            costs.astype(np.float32),
            (phases if len(phases) > 1 else phases[:0]).astype(np.float32),
            weights,
            np.float32(math.inf if threshold is None else min(threshold, _LARGEST_COST)),
            int(context),
        )


class DistortedTangentMetric(DistortionMetric):
    """A reference is its tangent stack. An observation is its planes, pixels and stack."""

    def __init__(self, space: Space, distance: Distortion) -> None:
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
        length, start = len(self._deviations), self.layout.size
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

    def prefilters(self, sample: np.ndarray, tuning: ShortlistTuning) -> tuple[Metric, ...]:
        return super().prefilters(sample, tuning) or self._tangent.prefilters(sample, tuning)

    def log_normaliser(self, rows: Any) -> Any:
        return self._tangent.log_normaliser(rows)

    def align(self, observation: np.ndarray, reference: np.ndarray) -> Alignment:
        registered = self._tangent.align(observation, reference)
        local = super().align(observation, registered.aligned)
        return Alignment(local.aligned, local.displacement + registered.displacement)


def _priced_displacements(distance: Distortion) -> tuple[np.ndarray, np.ndarray]:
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

"""The metric between affine subspaces. With no directions it is the Euclidean one."""

import copy
from typing import Any, Self

import numpy as np

from gmdbook.compute.products import pack
from gmdbook.compute.simd import LANES, aligned_empty, padded
from gmdbook.distances.metric import Metric, ShortlistTuning
from gmdbook.distances.principal_axes import principal_axes
from gmdbook.distances.space import Space
from gmdbook.distances.subspace_loops import (
    orthonormalise,
    own_products,
    subspace_pairs,
    subspace_tile,
)

#: A direction that keeps less of its length beside the earlier ones adds nothing but rounding.
_DEPENDENT = 1e-4
#: A few stacks of more values than this are measured pair by pair, and not padded to panels.
_LARGE_STACK = 1 << 14


class SubspaceMetric(Metric):
    """The least squared distance between two points that may each move along some directions.

    A subclass sets the counts of directions, and gives `stacks`.
    """

    def __init__(self, space: Space, n_observation: int = 0, n_reference: int = 0) -> None:
        super().__init__(space)
        self.n_observation, self.n_reference = n_observation, n_reference
        self.dimensions = space.dimensions
        #: Below one, moving along a direction has a price (7.6).
        self.direction_length = 1.0
        self._basis: Space | None = None
        self._set_cost()

    def stacks(self, rows: np.ndarray, n_directions: int) -> np.ndarray:
        """Each point and its raw directions in the space: (n, 1 + n_directions, padded)."""
        centred = aligned_empty((len(rows), padded(rows.shape[1])))
        np.subtract(rows, self.space.centre, out=centred[:, : rows.shape[1]])
        centred[:, rows.shape[1] :] = 0
        return self.space.directions(centred)[:, None]

    def references(self, rows: np.ndarray) -> np.ndarray:
        return self._prepare(rows, self.n_reference)

    def observations(self, rows: np.ndarray) -> np.ndarray:
        return self._prepare(rows, self.n_observation)

    def pairs(
        self,
        observations: np.ndarray,
        references: np.ndarray,
        i: np.ndarray,
        j: np.ndarray,
        limits: np.ndarray,
    ) -> np.ndarray:
        if not self.n_reference:
            return subspace_pairs(references, observations, j, i)
        return subspace_pairs(observations, references, i, j)

    def pack(self, references: np.ndarray) -> Any:
        count, height = references.shape[:2]
        if count < LANES and references[0].size > _LARGE_STACK:
            return references
        own = np.zeros((padded(count), height), np.float32)
        own[:count] = own_products(references)
        by_lane = np.ascontiguousarray(own.reshape(-1, LANES, height).transpose(0, 2, 1))
        return pack(references, self.dimensions), by_lane

    def tile(
        self, observations: np.ndarray, packed: Any, limits: np.ndarray, out: np.ndarray
    ) -> None:
        if isinstance(packed, tuple):
            panels, own = packed
            subspace_tile(observations, panels, own, out)
        else:
            super().tile(observations, packed, limits, out)

    def rounding(self, observations: np.ndarray) -> np.ndarray:
        return np.float32(1e-5) * own_products(observations)[:, 0]

    def bound(self, sample: np.ndarray) -> Metric | None:
        # An orthonormal projection can only shorten the least difference.
        dimensions = 80 if self.dimensions >= 512 else 40 if self.cost > self.dimensions else 48
        return self.reduced(sample, dimensions) if self.dimensions >= 2.5 * dimensions else None

    def prefilters(self, sample: np.ndarray, tuning: ShortlistTuning) -> tuple[Metric, ...]:
        # Directions on the observation's side cost no memory for the references.
        n_directions = max(self.n_observation, self.n_reference)
        points = self.reduced(sample, tuning.components[0]).with_directions(0, 0)
        return points, self.reduced(sample, tuning.components[1]).with_directions(n_directions, 0)

    def reduced(self, sample: np.ndarray, dimensions: int) -> Self:
        """This metric within the leading principal components of `sample` rows."""
        if dimensions >= self.dimensions:
            return self
        points = self.stacks(sample, 0)[:, 0]
        components = principal_axes(points - points.mean(axis=0), dimensions)
        reduced = copy.copy(self)
        reduced._basis = Space(components[0] * 0, matrix=components)
        reduced.dimensions, reduced.direction_length = dimensions, 1.0
        reduced._set_cost()
        return reduced

    def with_directions(self, n_observation: int, n_reference: int) -> Self:
        """This metric with its directions on other sides."""
        other = copy.copy(self)
        other.n_observation, other.n_reference = n_observation, n_reference
        other._set_cost()
        return other

    def _set_cost(self) -> None:
        self.cost = (1 + self.n_observation) * (1 + self.n_reference) * self.dimensions

    def _prepare(self, rows: np.ndarray, n_directions: int) -> np.ndarray:
        stacks = self.stacks(rows, n_directions)
        if self._basis is not None:
            stacks = map_stacks(self._basis, stacks)
        if n_directions:
            # A bound keeps every direction: dropping one could raise it above the distance.
            tolerance = _DEPENDENT if self._basis is None else 0.0
            orthonormalise(stacks, tolerance, self.direction_length)
        return stacks


def map_stacks(space: Space, stacks: np.ndarray) -> np.ndarray:
    """Map every level of `stacks` as a direction."""
    return space.directions(stacks.reshape(-1, stacks.shape[2])).reshape(*stacks.shape[:2], -1)

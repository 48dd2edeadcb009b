"""The local members: models fitted, for one image, to its nearest references among all.

They cost the same however many references there are, so they carry large training sets.
"""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from gmdbook.compute import simd
from gmdbook.compute.jit import compiled
from gmdbook.compute.products import COLUMNS, multiply, pack, product
from gmdbook.compute.simd import LANES
from gmdbook.compute.threads import blocks
from gmdbook.inputs.arrays import even_sample
from gmdbook.invariant.ridge import dots, invert_cholesky, squared_lengths, times
from gmdbook.values import Record

_DIMENSIONS = 320
_AXES_ROWS = 1280
_SUBSPACE_NEIGHBOURS = 32
_SUBSPACE_RIDGE = 0.1
_SEARCH_PAIRS = 1 << 22


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding(Record):
    """The views together, on their main axes. The last coordinate is the length left over."""

    shares: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, shares: np.ndarray, features: Sequence[np.ndarray]) -> Self:
        """Find the axes by one step of subspace iteration from a sample of the rows themselves."""
        chosen = even_sample(len(features[0]), _AXES_ROWS)
        rows = _joined(shares, [part[chosen] for part in features])
        if rows.shape[1] <= _DIMENSIONS:
            return cls(shares, np.eye(rows.shape[1], dtype=np.float32))
        axes = _orthonormal(rows[even_sample(len(rows), _DIMENSIONS)])
        if len(rows) > _DIMENSIONS:
            axes = _orthonormal(times(_orthonormal(dots(axes, rows)), rows))
        return cls(shares, axes)

    def place(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """Coordinates (n, axes + 1) of images with these `features`, on the calling thread."""
        rows = _joined(self.shares, features)
        along = product(rows, self._panels)[:, : len(self.axes)]
        left = np.maximum(squared_lengths(rows) - squared_lengths(along), 0)
        return np.column_stack([along, np.sqrt(left)])

    @cached_property
    def _panels(self) -> np.ndarray:
        return pack(self.axes)


def _joined(shares: np.ndarray, features: Sequence[np.ndarray]) -> np.ndarray:
    parts = zip(np.sqrt(shares).astype(np.float32), features, strict=True)
    return np.concatenate([factor * part for factor, part in parts], axis=1)


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """Rows that span the same space and are orthonormal, or shorter where `rows` are dependent."""
    gram = dots(rows, rows).astype(np.float64)
    gram.flat[:: len(gram) + 1] += 1e-6 * np.trace(gram) + 1e-30
    inverse = gram.astype(np.float32)
    invert_cholesky(inverse)
    return times(inverse, rows)


@dataclasses.dataclass(frozen=True, eq=False)
class Neighbourhoods(Record):
    """All references in the embedding: `points` (n, axes + 1), with `labels` and `ridges` (n,)."""

    points: np.ndarray
    labels: np.ndarray
    ridges: np.ndarray

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Squared distances (n, references). What the axes miss counts as unrelated."""
        panels, lengths = self._packed
        result = product(-2 * points[:, :-1], panels)[:, : len(lengths)]
        result += lengths
        result += squared_lengths(points)[:, None]
        return np.maximum(result, 0, out=result)

    def nearest(self, points: np.ndarray, count: int, own: np.ndarray | None = None) -> np.ndarray:
        """The positions (n, count) of the nearest references, nearest first.

        If the `points` are references themselves, `own` holds their positions, to be left out.
        """
        count = min(count, len(self.points) - (own is not None))
        positions = np.empty((len(points), count), np.int64)
        for part in blocks(len(points), _SEARCH_PAIRS // len(self.points)):
            distances = self.distances(points[part])
            if own is not None:
                distances[np.arange(len(distances)), own[part]] = np.inf
            best = np.argpartition(distances, count - 1, axis=1)[:, :count]
            order = np.take_along_axis(distances, best, axis=1).argsort(axis=1, stable=True)
            positions[part] = np.take_along_axis(best, order, axis=1)
        return positions

    def scores(
        self, points: np.ndarray, neighbours: np.ndarray, sharpness: float, n_classes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two opinions (n, classes) from the `neighbours` (n, k) of each of `points`.

        The first is the score of a kernel fitted to them. The second is the squared distance to
        the subspace of each class's nearest ones (estimated tangents, §7.1.3), or infinity.
        """
        size, depth = simd.padded(neighbours.shape[1] + 1, COLUMNS), points.shape[1] - 1
        offsets = simd.aligned_empty((neighbours.shape[1], depth))
        panels = simd.aligned_zeros(size // LANES, depth, LANES)
        gram, system = simd.aligned_zeros(size, size), simd.aligned_zeros(size, size)
        votes = np.zeros((len(points), n_classes))
        residuals = np.full((len(points), n_classes), np.inf)
        references = self.points, self.labels, self.ridges
        arguments = points, neighbours, references, float(sharpness)
        _fit_locally(*arguments, offsets, panels, gram, system, votes, residuals)
        return votes, residuals

    def strangeness(self, points: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        """The squared distance (n,) of `points` to the subspace of their nearest references."""
        neighbours = self.nearest(points, _SUBSPACE_NEIGHBOURS, own)
        one_class = dataclasses.replace(self, labels=np.zeros_like(self.labels))
        return one_class.scores(points, neighbours, 1.0, 1)[1][:, 0] + points[:, -1] ** 2

    @cached_property
    def _packed(self) -> tuple[np.ndarray, np.ndarray]:
        return pack(self.points[:, :-1]), squared_lengths(self.points)


@compiled
def _fit_locally(
    points: np.ndarray,
    neighbours: np.ndarray,
    references: tuple[np.ndarray, np.ndarray, np.ndarray],
    sharpness: float,
    offsets: np.ndarray,
    panels: np.ndarray,
    gram: np.ndarray,
    system: np.ndarray,
    votes: np.ndarray,
    residuals: np.ndarray,
) -> None:
    places, labels, ridges = references
    (count, depth), size = offsets.shape, len(gram)
    lengths, solution = np.zeros(size, np.float32), np.zeros(size, np.float32)
    members = np.empty(_SUBSPACE_NEIGHBOURS, np.int64)
    for n in range(len(points)):
        near = neighbours[n]
        for i in range(count):
            for d in range(depth):
                offsets[i, d] = places[near[i], d] - points[n, d]
            for d in range(depth):
                panels[i // LANES, d, i % LANES] = offsets[i, d]
        multiply(offsets, panels, gram)

        for i in range(count):
            lengths[i] = gram[i, i]
        for i in range(count):
            for at in range(i // LANES * LANES, size, LANES):
                apart = simd.load(lengths, at) + lengths[i] - 2.0 * simd.load(gram, i * size + at)
                simd.store(system, i * size + at, simd.exp(simd.maximum(apart, 0.0) * -sharpness))
            system[i, i] += ridges[near[i]]
            system[i, count] = np.exp(-sharpness * lengths[i])
        _solve(system, count, solution)
        for i in range(count):
            votes[n, labels[near[i]]] += solution[i]

        for first in range(count):
            label, found = labels[near[first]], np.int64(0)
            if residuals[n, label] < np.inf:
                continue
            for i in range(first, count):
                if labels[near[i]] == label and found < len(members):
                    members[found] = i
                    found += 1
            # The least |Σ aᵢ offsetᵢ|² + ridge |a|² with Σ aᵢ = 1 is 1 / Σ (gram + ridge)⁻¹.
            for i in range(found):
                for j in range(found):
                    system[i, j] = gram[members[i], members[j]]
                system[i, i] += _SUBSPACE_RIDGE + 1e-4 * system[i, i]
                system[i, found] = 1
            _solve(system, found, solution)
            residuals[n, label] = 1 / solution[:found].sum()


@compiled
def _solve(system: np.ndarray, count: int, solution: np.ndarray) -> None:
    """Solve by Cholesky, in place: the upper triangle is the matrix, column `count` the target."""
    size = len(system)
    for i in range(count):
        for at in range(i // COLUMNS * COLUMNS, count + 1, COLUMNS):
            own = i * size + at
            a, b = simd.load(system, own), simd.load(system, own + LANES)
            c, d = simd.load(system, own + 2 * LANES), simd.load(system, own + 3 * LANES)
            for k in range(i):
                weight, other = system[k, i], k * size + at
                a -= simd.load(system, other) * weight
                b -= simd.load(system, other + LANES) * weight
                c -= simd.load(system, other + 2 * LANES) * weight
                d -= simd.load(system, other + 3 * LANES) * weight
            for step, values in enumerate((a, b, c, d)):
                simd.store(system, own + step * LANES, values)
        factor = np.float32(1) / np.sqrt(max(system[i, i], np.float32(1e-6)))
        for j in range(i // COLUMNS * COLUMNS, (count // COLUMNS + 1) * COLUMNS):
            system[i, j] = system[i, j] * factor if i < j <= count else np.float32(0)
        system[i, i] = 1 / factor
    for i in range(count - 1, -1, -1):
        rest = system[i, count]
        for j in range(i + 1, count):
            rest -= system[i, j] * solution[j]
        solution[i] = rest / system[i, i]

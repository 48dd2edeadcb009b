"""The local members: models fitted, for one image, to its nearest references among all.

They cost the same however many references there are, so they carry large training sets.
"""

import dataclasses
from functools import cached_property

import numpy as np

from gmdbook.compute import simd
from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.products import COLUMNS, ROWS, multiply
from gmdbook.compute.simd import LANES
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.invariant.kernel_ridge import RidgeSettings
from gmdbook.invariant.targets import Targets
from gmdbook.search.blocked import Search
from gmdbook.values import Record

#: Images per block of local fits.
BLOCK = 48


@dataclasses.dataclass(frozen=True, eq=False)
class LocalModels(Record):
    """All references in the embedding: their `points` (n, dimensions + 1) and `targets`.

    Attributes
    ----------
    kernel : the settings of a local kernel ridge.
    subspace_size : how many of a class's nearest references span its subspace.
    subspace_ridge : the price of moving far along that subspace, as γ in (7.6).
    """

    points: np.ndarray
    targets: Targets
    kernel: RidgeSettings
    subspace_size: int = 32
    subspace_ridge: float = 0.1

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Squared distances (n, references). What the axes miss counts as unrelated."""
        return self._search.distances(_on_axes(points)) + points[:, -1:] ** 2

    def nearest(
        self, points: np.ndarray, count: int, groups: np.ndarray | None = None
    ) -> np.ndarray:
        """The numbers (n, count) of the nearest references, nearest first.

        If the `points` are references themselves, their `groups` are left out.
        """
        hidden = 0 if groups is None else np.bincount(self.targets.groups).max()
        count = min(count, len(self.points) - int(hidden))
        return self._search.nearest(_on_axes(points), count, groups)[1]

    def fit_to(
        self, points: np.ndarray, neighbours: np.ndarray, labels: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two models of the `neighbours` (n, k) of each of `points`, on the calling thread.

        The first gives each neighbour's vote (n, k) in a kernel ridge. The second gives the squared
        distance (n, classes) to the subspace of each class's nearest (estimated tangents, §7.1.3),
        or infinity. `labels` may replace the references' own.
        """
        count, depth = neighbours.shape[1], points.shape[1] - 1
        # Rows whose distance is a power of two would compete for the same few cache lines.
        size = simd.padded(count + 1) | LANES
        offsets = simd.aligned_zeros(size, simd.padded(depth))
        panels = simd.aligned_zeros(size // LANES, simd.padded(depth), LANES)
        gram, system = simd.aligned_zeros(size, size), simd.aligned_zeros(size, size)
        work = offsets, panels, simd.aligned_zeros(size, COLUMNS), gram, system
        vectors = np.zeros((2, size), np.float32), np.empty(self.subspace_size, np.int64)
        votes = np.zeros(neighbours.shape)
        residuals = np.full((len(points), self.targets.n_classes), np.inf)
        references = self.points, self.targets.labels if labels is None else labels, self._ridges
        settings = float(self.kernel.sharpness), float(self.subspace_ridge)
        arguments = points, np.ascontiguousarray(neighbours), *references, settings
        _fit_locally(*arguments, *work, *vectors, votes, residuals)
        return votes, residuals

    def strangeness(self, points: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """The squared distance (n,) of `points` to the subspace of their nearest references."""
        neighbours = self.nearest(points, self.subspace_size, groups)
        one_class = np.zeros_like(self.targets.labels)
        found = map_threads(
            lambda part: self.fit_to(points[part], neighbours[part], one_class)[1][:, 0],
            blocks(len(points), 4 * BLOCK),
            "Judging typicality",
        )
        return np.concatenate(found) + points[:, -1] ** 2

    @cached_property
    def _ridges(self) -> np.ndarray:
        return self.kernel.ridges(self.targets.weights)

    @cached_property
    def _search(self) -> Search:
        space = Space(np.zeros(self.points.shape[1], np.float32))
        return Search(Euclidean(), self.points, space, groups=self.targets.groups)


def _on_axes(points: np.ndarray) -> np.ndarray:
    return np.pad(points[:, :-1], ((0, 0), (0, 1)))


@compiled
def _fit_locally(
    points: np.ndarray,
    neighbours: np.ndarray,
    places: np.ndarray,
    labels: np.ndarray,
    ridges: np.ndarray,
    settings: tuple[float, float],
    offsets: np.ndarray,
    panels: np.ndarray,
    strip: np.ndarray,
    gram: np.ndarray,
    system: np.ndarray,
    vectors: np.ndarray,
    members: np.ndarray,
    votes: np.ndarray,
    residuals: np.ndarray,
) -> None:
    (sharpness, subspace_ridge), count, size = settings, neighbours.shape[1], len(gram)
    lengths, solution, depth = vectors[0], vectors[1], offsets.shape[1]
    for n in range(len(points)):
        near = neighbours[n]
        for i in range(count):
            number = np.uint64(near[i])
            for d in range(points.shape[1] - 1):
                offsets[i, d] = places[number, d] - points[n, d]
        for first in range(0, count * depth, LANES * depth):
            for d in range(0, depth, LANES):
                simd.transpose((offsets, first + d, depth), (panels, first + d * LANES, LANES))
        # Only the upper triangle of the offsets' products is needed.
        for first in range(0, count, COLUMNS):
            stop = min(first + COLUMNS, count)
            rows, own = -(-stop // ROWS) * ROWS, panels[first // LANES : -(-stop // LANES)]
            multiply(offsets[:rows], own, strip)
            for i in range(stop):
                for at in range(0, stop - first, LANES):
                    simd.store(gram, i * size + first + at, simd.load(strip, i * COLUMNS + at))

        for i in range(count):
            lengths[i] = gram[i, i]
        for i in range(count):
            for at in range(i // LANES * LANES, count, LANES):
                apart = simd.load(lengths, at) + lengths[i] - 2.0 * simd.load(gram, i * size + at)
                simd.store(system, i * size + at, simd.exp(simd.maximum(apart, 0.0) * -sharpness))
            system[i, i] += ridges[near[i]]
            system[i, count] = np.exp(-sharpness * lengths[i])
        _solve(system, count, solution)
        for i in range(count):
            votes[n, i] = solution[i]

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
                for j in range(i, found):
                    system[i, j] = gram[members[i], members[j]]
                system[i, i] += subspace_ridge + 1e-4 * system[i, i]
                system[i, found] = 1
            residuals[n, label] = 1 / _solve(system, found, solution)


@compiled
def _solve(system: np.ndarray, count: int, solution: np.ndarray) -> float:
    """Solve by Cholesky, in place: the upper triangle is the matrix, column `count` the target.

    Returns the sum of the solution.
    """
    size = len(system)
    for first in range(0, count, 4):
        _eliminate_above(system, first, count)
        for i in range(first, min(first + 4, count)):
            for k in range(first, i):
                weight = system[k, i]
                for at in range(i // LANES * LANES, count + 1, LANES):
                    above = simd.load(system, k * size + at) * weight
                    simd.store(system, i * size + at, simd.load(system, i * size + at) - above)
            root = np.sqrt(max(system[i, i], np.float32(1e-6)))
            factor, row = np.float32(1) / root, system[i]
            for j in range(i // LANES * LANES, (count // LANES + 1) * LANES):
                row[np.uint64(j)] = row[np.uint64(j)] * factor if i < j <= count else np.float32(0)
            system[i, i] = root
    total = 0.0
    for i in range(count - 1, -1, -1):
        rest, row = system[i, count], system[i]
        for j in range(i + 1, count):
            rest -= row[np.uint64(j)] * solution[np.uint64(j)]
        solution[i] = rest / system[i, i]
        total += solution[i]
    return total


@inner
def _eliminate_above(system: np.ndarray, first: int, count: int) -> None:
    """Take the finished rows out of the four from `first` on, which share each load."""
    size, own = len(system), np.uint64(first)
    for at in range(first // LANES * LANES, count + 1, LANES):
        target = first * size + at
        a, b = simd.load(system, target), simd.load(system, target + size)
        c, d = simd.load(system, target + 2 * size), simd.load(system, target + 3 * size)
        for k in range(first):
            above = simd.load(system, k * size + at)
            a -= above * system[k, own]
            b -= above * system[k, own + np.uint64(1)]
            c -= above * system[k, own + np.uint64(2)]
            d -= above * system[k, own + np.uint64(3)]
        simd.store(system, target, a)
        simd.store(system, target + size, b)
        simd.store(system, target + 2 * size, c)
        simd.store(system, target + 3 * size, d)

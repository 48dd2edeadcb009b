"""The local members: models fitted, for one image, to its nearest references among all.

They cost the same however many references there are, so they carry large training sets.
"""

import dataclasses
from functools import cached_property

import numpy as np

from gmdbook.compute import simd
from gmdbook.compute.jit import compiled
from gmdbook.compute.products import COLUMNS, multiply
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
        size, depth = simd.padded(neighbours.shape[1] + 1, COLUMNS), points.shape[1] - 1
        offsets = simd.aligned_empty((neighbours.shape[1], depth))
        panels = simd.aligned_zeros(size // LANES, depth, LANES)
        gram, system = simd.aligned_zeros(size, size), simd.aligned_zeros(size, size)
        votes = np.zeros(neighbours.shape)
        residuals = np.full((len(points), self.targets.n_classes), np.inf)
        references = self.points, self.targets.labels if labels is None else labels, self._ridges
        settings = float(self.kernel.sharpness), int(self.subspace_size), float(self.subspace_ridge)
        arguments = points, np.ascontiguousarray(neighbours), references, settings
        _fit_locally(*arguments, offsets, panels, gram, system, votes, residuals)
        return votes, residuals

    def strangeness(self, points: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """The squared distance (n,) of `points` to the subspace of their nearest references."""
        neighbours = self.nearest(points, self.subspace_size, groups)
        one_class = np.zeros_like(self.targets.labels)
        found = map_threads(
            lambda part: self.fit_to(points[part], neighbours[part], one_class)[1][:, 0],
            blocks(len(points), 4 * BLOCK),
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
    references: tuple[np.ndarray, np.ndarray, np.ndarray],
    settings: tuple[float, int, float],
    offsets: np.ndarray,
    panels: np.ndarray,
    gram: np.ndarray,
    system: np.ndarray,
    votes: np.ndarray,
    residuals: np.ndarray,
) -> None:
    (places, labels, ridges), (sharpness, subspace_size, subspace_ridge) = references, settings
    (count, depth), size = offsets.shape, len(gram)
    lengths, solution = np.zeros(size, np.float32), np.zeros(size, np.float32)
    members = np.empty(subspace_size, np.int64)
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
                for j in range(found):
                    system[i, j] = gram[members[i], members[j]]
                system[i, i] += subspace_ridge + 1e-4 * system[i, i]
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

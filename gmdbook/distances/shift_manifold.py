"""The distance to the true manifold of shifts, which the thesis's outlook asks for (chapter 11)."""

import dataclasses

import numpy as np

from gmdbook.compute.dots import dots_4_by_4
from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.simd import LANES, load, store
from gmdbook.distances.base import Distance
from gmdbook.distances.metric import Alignment, Metric
from gmdbook.distances.space import Space
from gmdbook.distances.subspace import SubspaceMetric
from gmdbook.errors import check_count
from gmdbook.images.transformations import Variant, VirtualRows
from gmdbook.inputs.arrays import need_pixels


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ShiftManifold(Distance):
    """The least squared distance to the reference under any shift of up to `r` pixels per axis.

    Shifts between whole pixels interpolate bilinearly, so the manifold (5.1) consists of
    curved patches, one for each square of four whole shifts. Nothing is linearised.

    Examples
    --------
    >>> dot = np.zeros((1, 5, 5))
    >>> dot[0, 2, 2] = 1
    >>> between = 0.7 * dot + 0.3 * np.roll(dot, 1, axis=2)
    >>> round(ShiftManifold()(between, dot).item(), 5)
    0.0
    """

    r: int = 1

    def __post_init__(self) -> None:
        check_count("r", self.r, 1, 8)

    def bind(self, space: Space) -> Metric:
        return _ShiftMetric(space, self)


class _ShiftMetric(Metric):
    def __init__(self, space: Space, distance: ShiftManifold) -> None:
        super().__init__(space)
        self._shape, self._r = need_pixels(space.image_shape, distance), int(distance.r)
        self._points = SubspaceMetric(space)
        self.cost = (2 * self._r) ** 2 * (24 * space.dimensions + 10_000)

    def references(self, rows: np.ndarray) -> np.ndarray:
        steps = range(-self._r, self._r + 1)
        copies = self._moved(rows, [Variant(down, right) for down in steps for right in steps])
        points = self._points.references(copies).reshape(len(steps) ** 2, len(rows), -1)
        return np.ascontiguousarray(points.transpose(1, 0, 2))

    def observations(self, rows: np.ndarray) -> np.ndarray:
        return self._points.observations(rows)

    def pairs(
        self,
        observations: np.ndarray,
        references: np.ndarray,
        i: np.ndarray,
        j: np.ndarray,
        limits: np.ndarray,
    ) -> np.ndarray:
        return _best_shifts(observations, references, i, j, self._r)[0]

    def align(self, observation: np.ndarray, reference: np.ndarray) -> Alignment:
        prepared = self.observations(observation[None]), self.references(reference[None])
        only = np.zeros(1, np.intp)
        shift = _best_shifts(*prepared, only, only, self._r)[1:]
        moved = self._moved(reference[None], [Variant(*shift[:, 0])])[0]
        return Alignment(moved, np.tile(-shift, len(reference) // self.space.channels))

    def _moved(self, rows: np.ndarray, variants: list[Variant]) -> np.ndarray:
        table = np.array(variants, np.float64)
        return VirtualRows(rows.reshape(-1, *self._shape), table, 0, self.space.background)[:]


@inner
def _best_step(gram: np.ndarray, fixed: float, free_stride: int) -> tuple[float, float]:
    """Along one axis of a patch the distance is a parabola. Its least value, and where it is."""
    start, mixed, end, across = 0.0, 0.0, 0.0, 3 - free_stride
    for a in range(2):
        for b in range(2):
            weight = (fixed if a else 1 - fixed) * (fixed if b else 1 - fixed)
            at = across * (4 * a + b)
            start += weight * gram[at]
            mixed += weight * gram[at + free_stride]
            end += weight * gram[at + 5 * free_stride]
    curvature = start - 2 * mixed + end
    step = min(max((start - mixed) / curvature, 0.0), 1.0) if curvature > 0 else 0.0
    return start + step * (2 * (mixed - start) + step * curvature), step


@compiled
def _best_shifts(
    observations: np.ndarray, references: np.ndarray, i: np.ndarray, j: np.ndarray, r: int
) -> np.ndarray:
    """Each pair's distance, and its shift down and right: (3, pairs)."""
    length, side = observations.shape[2], 2 * r + 1
    corners, gram = np.empty((4, length), np.float32), np.empty(LANES, np.float32)
    out = np.full((3, len(i)), np.inf, np.float32)
    for pair in range(len(i)):
        for patch in range(4 * r * r):
            top, left = divmod(patch, 2 * r)
            for corner in range(4):
                copy = (j[pair] * side + top + corner // 2) * side + left + corner % 2
                for at in range(0, length, LANES):
                    difference = load(observations, i[pair] * length + at)
                    difference -= load(references, copy * length + at)
                    store(corners, corner * length + at, difference)
            store(gram, 0, dots_4_by_4((corners, 0, 4), (corners, 0, 4), length))
            # A patch can hold two minima, so a scan finds the basin and exact steps its bottom.
            least, down, right = np.inf, 0.0, 0.0
            for ninth in range(9):
                value, step = _best_step(gram, ninth / 8, 1)
                if value < least:
                    least, right = value, step
            for _ in range(8):
                down = _best_step(gram, right, 2)[1]
                least, right = _best_step(gram, down, 1)
            if least < out[0, pair]:
                out[0, pair] = max(least, 0.0)
                out[1, pair], out[2, pair] = top - r + down, left - r + right
    return out

"""The distances without invariance: Euclidean, thresholded and cosine (§1.3.3, §5.2.3)."""

import dataclasses

import numpy as np

from gmdbook.compute.jit import compiled
from gmdbook.compute.simd import LANES, lane_sum, load, minimum, splat
from gmdbook.distances.base import Distance, need_plain_pixels
from gmdbook.distances.metric import Alignment, Metric
from gmdbook.distances.space import Space
from gmdbook.distances.subspace import SubspaceMetric
from gmdbook.errors import check_number


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Euclidean(Distance):
    """The squared Euclidean distance (1.21); with variances, the Mahalanobis distance (1.20).

    Parameters
    ----------
    threshold : the most that one pixel may add in each channel (5.19), in squared units of the
        input, before any variance weight. The thesis's 5000 on 0–255 is 0.077 on 0–1.

    Examples
    --------
    >>> Euclidean()([[0, 0]], [[3, 4]]).item(), Euclidean(threshold=10)([[0, 0]], [[3, 4]]).item()
    (25.0, 19.0)
    """

    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None:
            check_number("threshold", self.threshold, above=0)

    def bind(self, space: Space) -> Metric:
        if self.threshold is None:
            return SubspaceMetric(space)
        need_plain_pixels(space, self)
        return _ThresholdMetric(space, self.threshold)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Cosine(Distance):
    """2 (1 - cos θ), the squared distance between images scaled to unit length (1.23, 1.25).

    The angle is seen from the blank image, so contrast does not matter. A blank image stays at the
    origin, at distance 1 from all others.

    Examples
    --------
    >>> Cosine()([[1, 0]], [[5, 0], [0, 5]])
    array([[0., 2.]], dtype=float32)
    """

    def bind(self, space: Space) -> Metric:
        blank = np.resize(np.float32(space.background), len(space.centre))
        return _CosineMetric(dataclasses.replace(space, centre=blank))


class _CosineMetric(SubspaceMetric):
    def stacks(self, rows: np.ndarray, n_directions: int) -> np.ndarray:
        stacks = super().stacks(rows, n_directions)
        lengths = np.sqrt(np.einsum("nld,nld->n", stacks, stacks))
        stacks /= np.where(lengths > 0, lengths, 1)[:, None, None]
        return stacks

    def align(self, observation: np.ndarray, reference: np.ndarray) -> Alignment:
        wanted, given = np.linalg.norm(
            self.space.points(np.stack([observation, reference])), axis=1
        )
        blank = self.space.centre
        return super().align(observation, blank + (reference - blank) * (wanted / (given or 1)))


class _ThresholdMetric(Metric):
    def __init__(self, space: Space, threshold: float) -> None:
        super().__init__(space)
        self.cost = 4 * space.dimensions
        self._points = SubspaceMetric(space)
        weights = space.directions(np.ones((1, space.dimensions)))[0]
        self._caps = weights**2 * np.float32(min(threshold, 1e32))

    def references(self, rows: np.ndarray) -> np.ndarray:
        return self._points.references(rows)

    def pairs(
        self,
        observations: np.ndarray,
        references: np.ndarray,
        i: np.ndarray,
        j: np.ndarray,
        limits: np.ndarray,
    ) -> np.ndarray:
        return _capped_pairs(observations, references, i, j, self._caps)


@compiled
def _capped_pairs(
    observations: np.ndarray, references: np.ndarray, i: np.ndarray, j: np.ndarray, caps: np.ndarray
) -> np.ndarray:
    length = len(caps)
    out = np.empty(len(i), np.float32)
    for pair in range(len(i)):
        x, mu, total = i[pair] * length, j[pair] * length, splat(0.0)
        for at in range(0, length, LANES):
            difference = load(observations, x + at) - load(references, mu + at)
            total += minimum(difference * difference, load(caps, at))  # (5.19)
        out[pair] = lane_sum(total)
    return out

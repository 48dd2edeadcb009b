"""What a distance must provide, so that every classifier, detector and panel can use it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from gmdbook.distances.function import FunctionMetric
from gmdbook.distances.metric import Alignment as Alignment
from gmdbook.distances.metric import Metric
from gmdbook.distances.prepared import Store
from gmdbook.distances.space import Space, check_pair
from gmdbook.errors import GmdbookError
from gmdbook.values import Value


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Distance(Value):
    """An immutable choice of distance. Calling it is `gmdbook.pairwise_distances`."""

    def bind(self, space: Space) -> Metric:
        """The metric in `space`, or a refusal if the two together have no meaning."""
        raise NotImplementedError

    def __call__(self, X: Any, references: Any, **options: Any) -> np.ndarray:
        rows, stored, space = check_pair(X, references, **options)
        return Store(self.bind(space), stored).distances(rows)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _FunctionDistance(Distance):
    function: Callable[[np.ndarray, np.ndarray], float]

    def bind(self, space: Space) -> Metric:
        return FunctionMetric(space, self.function)


def check_distance(distance: Any) -> Distance:
    """Return `distance` as a `Distance`, or refuse it. It may be a function of two images."""
    if isinstance(distance, Distance):
        return distance
    if isinstance(distance, type) or not callable(distance):
        raise GmdbookError(
            "distance must be a distance such as gb.Euclidean(), gb.Tangent() or gb.Distortion(), "
            f"or a function of an image and a reference; got {distance!r}."
        )
    return _FunctionDistance(distance)


def need_plain_pixels(space: Space, distance: object) -> None:
    """Refuse a `distance` that compares single pixels in a space that mixes them."""
    if space.matrix is not None:
        raise GmdbookError(
            f"{distance} compares single pixels, so it has no meaning with a projection or a "
            "full covariance. Use spherical or diagonal variances on the images themselves."
        )

"""What a distance must provide, so that every classifier, detector and panel can use it."""

import dataclasses
from typing import Any

import numpy as np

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


def check_distance(distance: Any) -> Distance:
    """Return `distance`, or refuse something that is not one."""
    if not isinstance(distance, Distance):
        raise GmdbookError(
            "distance must be a distance such as gb.Euclidean(), gb.Tangent() or gb.Distortion(); "
            f"got {distance!r}."
        )
    return distance


def need_plain_pixels(space: Space, distance: object) -> None:
    """Refuse a `distance` that compares single pixels in a space that mixes them."""
    if space.matrix is not None:
        raise GmdbookError(
            f"{distance} compares single pixels, so it has no meaning with a projection or a "
            "full covariance. Use spherical or diagonal variances on the images themselves."
        )

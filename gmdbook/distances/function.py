"""A user's plain function of two images, as a metric."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gmdbook.compute.threads import checkpoint
from gmdbook.distances.metric import Metric
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError

#: A call of Python takes as long as about so many multiply-adds of a compiled loop.
_CALL_COST = 200_000
#: A distance that is zero in theory, such as 1 - cos θ, may be rounded to this much below.
_ROUNDING = 1e-4


class FunctionMetric(Metric):
    """``function(image, reference)`` on read-only arrays in the user's shape and units.

    Its value stands where a squared distance would, so one variance for all pixels divides it.
    """

    def __init__(self, space: Space, function: Callable[[np.ndarray, np.ndarray], Any]) -> None:
        super().__init__(space)
        self.cost += _CALL_COST
        self._function, self._name = function, getattr(function, "__name__", repr(function))
        weights = np.ones(1) if space.weights is None else space.weights
        if space.matrix is not None or np.ptp(weights):
            raise GmdbookError(
                f"The distance {self._name} is given the images themselves, so it has no meaning "
                'with a projection or a variance per pixel. Use covariance="spherical", and put '
                "any PCA or LDA before the classifier in a Pipeline."
            )
        self._precision = float(weights[0]) ** 2

    def references(self, rows: np.ndarray) -> np.ndarray:
        return np.array(rows, np.float32)

    def pairs(
        self,
        observations: np.ndarray,
        references: np.ndarray,
        i: np.ndarray,
        j: np.ndarray,
        limits: np.ndarray,
    ) -> np.ndarray:
        shape = self.space.image_shape or (-1,)
        images, stored = (rows.reshape(len(rows), *shape) for rows in (observations, references))
        images.flags.writeable = stored.flags.writeable = False
        found = [self._measure(images[a], stored[b]) for a, b in zip(i, j, strict=True)]
        return (np.maximum(found, 0) * self._precision).astype(np.float32)

    def _measure(self, image: np.ndarray, reference: np.ndarray) -> float:
        checkpoint()
        value = np.asarray(self._function(image, reference))
        if value.size != 1 or value.dtype.kind not in "biuf" or not -_ROUNDING <= value < np.inf:
            found = f"the shape {value.shape}" if value.size != 1 else repr(value.item())
            raise GmdbookError(
                f"The distance {self._name} must return one finite number, not negative, for an "
                f"image and a reference; got {found}."
            )
        return value.item()

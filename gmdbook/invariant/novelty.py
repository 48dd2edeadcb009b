"""Telling whether an image is like the training images at all."""

import dataclasses
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from gmdbook.inputs.arrays import even_sample
from gmdbook.invariant.local_models import LocalModels
from gmdbook.values import Record

#: So many images place the usual level of 1% well enough.
_SAMPLE = 1000
#: The strangest few are not believed, or one odd training image would let all strangers in.
_OUTLIERS = 5
#: Images that are all equally strange must not make every other one a stranger.
_LEAST_SLOPE = 0.15


@dataclasses.dataclass(frozen=True, eq=False)
class Novelty(Record):
    """How strange training images are among those of other groups.

    Attributes
    ----------
    usual : the logarithms of their distances, rising.
    deviates : the normal deviates of their ranks.
    slope : the rise in that logarithm per deviate, by which a normal tail continues them.
    """

    usual: np.ndarray
    deviates: np.ndarray
    slope: float

    @classmethod
    def fit(cls, local_models: LocalModels) -> Self:
        """Measure a sample of the references, each without its group."""
        targets, distances = local_models.targets, np.ones(1)
        if len(targets) > 1:
            numbers = np.flatnonzero(targets.testable() | (not targets.testable().any()))
            sample = numbers[even_sample(len(numbers), _SAMPLE)]
            points, groups = local_models.points[sample], targets.groups[sample]
            distances = local_models.strangeness(points, groups)
        count, middle = len(distances), len(distances) // 2
        kept = count - min(_OUTLIERS, count // 4)
        usual, deviates = np.log(np.sort(distances)[:kept]), ndtri((np.arange(kept) + 0.5) / count)
        slope = (usual[-1] - usual[middle]) / max(deviates[-1] - deviates[middle], 0.5)
        return cls(usual, deviates, max(float(slope), _LEAST_SLOPE))

    def typicality(self, distances: np.ndarray) -> np.ndarray:
        """The share of training images that are stranger than each of `distances`."""
        logs = np.log(distances)
        beyond = np.maximum(logs - self.usual[-1], 0) / self.slope
        return ndtr(-np.interp(logs, self.usual, self.deviates) - beyond)

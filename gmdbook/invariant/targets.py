"""What the members learn from, besides the images: labels, weights and groups."""

import dataclasses
from typing import Self

import numpy as np

from gmdbook.inputs.training import TrainingSet, has_other_group
from gmdbook.search.duplicates import duplicate_groups
from gmdbook.values import Record


@dataclasses.dataclass(frozen=True, eq=False)
class Targets(Record):
    """Each image's label (below `n_classes`), weight (about 1) and group, all (n,)."""

    labels: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    n_classes: int

    @classmethod
    def of(cls, training: TrainingSet) -> Self:
        """Those of `training`, with copies of one image in one group."""
        count = len(training.labels)
        samples = training.rows[:].reshape(count, *(training.image_shape or (-1,)))
        groups = duplicate_groups(samples, training.groups)
        # Leaving out the only group would leave nothing.
        groups = groups if groups.any() else np.arange(count)
        weights = training.weights / training.weights.mean()
        return cls(training.labels, weights, groups, len(training.classes))

    def log_priors(self) -> np.ndarray:
        """Weights that favour a class act as its prior: (classes,)."""
        return np.log(np.bincount(self.labels, self.weights) / np.bincount(self.labels))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: np.ndarray | slice) -> Self:
        parts = self.labels[chosen], self.weights[chosen], self.groups[chosen]
        return type(self)(*parts, self.n_classes)

    def testable(self) -> np.ndarray:
        """Which images can be validated: leaving their group out must leave their class in."""
        return has_other_group(self.labels, self.groups)

"""What a fitted model answered for training images that it was not shown."""

import dataclasses
from typing import Self

import numpy as np

from gmdbook.classifiers.base import normalise_logs
from gmdbook.invariant.targets import Targets
from gmdbook.values import Record


@dataclasses.dataclass(frozen=True, eq=False)
class HeldOut(Record):
    """One entry for each validated image, answered without its group and its duplicates.

    Attributes
    ----------
    positions : the images' positions in the user's X.
    groups : their groups' numbers.
    predicted, confidence : the most probable label, and its probability.
    correct : whether that is the given label.
    """

    positions: np.ndarray
    groups: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    correct: np.ndarray

    @classmethod
    def of(
        cls, scores: np.ndarray, targets: Targets, positions: np.ndarray, classes: np.ndarray
    ) -> Self:
        """The answers that these `scores` (n, classes) give."""
        best, confidence = scores.argmax(axis=1), np.exp(normalise_logs(scores).max(axis=1))
        return cls(positions, targets.groups, classes[best], confidence, best == targets.labels)

    @property
    def error(self) -> float:
        """The share of wrong answers, or NaN if nothing could be validated."""
        return float(1 - self.correct.mean()) if len(self.correct) else np.nan

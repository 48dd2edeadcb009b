"""Checked samples without labels, in the form that the supervised estimators read."""

from typing import Any

import numpy as np

from gmdbook.inputs.arrays import check_rows
from gmdbook.inputs.training import TrainingSet, check_weights, find_background


def check_unlabelled(X: Any, sample_weight: Any = None, image_shape: Any = None) -> TrainingSet:
    """`X` as one class, without samples of zero weight. It may share the memory of `X`."""
    rows, shape = check_rows(X, image_shape)
    count, background = len(rows), find_background(rows, shape)
    weights, labels = check_weights(sample_weight, count), np.zeros(count, np.intp)
    training = TrainingSet(rows, labels, labels[:1], weights, np.arange(count), shape, background)
    return training if weights.all() else training.subset(weights > 0)

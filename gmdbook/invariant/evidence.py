"""The references that speak for each class, fitted to the image."""

import numpy as np
import xarray as xr

from gmdbook.classifiers.explanation import explain_nearest
from gmdbook.distances.base import Alignment
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.inputs.training import TrainingSet
from gmdbook.invariant.ensemble import Ensemble
from gmdbook.invariant.matching import distortion_for


def show_references(
    ensemble: Ensemble, training: TrainingSet, images: np.ndarray, count: int
) -> xr.Dataset:
    """Each class's `count` nearest references to one image, `images` (1, height, width)."""
    row, shape = images.ravel(), training.image_shape
    distances = ensemble.reranker.local_models.distances(ensemble.place(images))[0]
    distance = Euclidean() if shape is None else distortion_for(shape)
    metric = distance.bind(Space.around(training.rows, shape, training.background))

    def fit(number: int) -> tuple[np.ndarray, Alignment]:
        reference = training.rows[np.array([number])][0]
        return reference, metric.align(row, reference)

    return explain_nearest(row, shape, distances, training, training.classes, count, fit)

"""The references that speak for each class, fitted to the image."""

import numpy as np
import xarray as xr

from gmdbook.distances.base import Alignment
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.inputs.training import TrainingSet
from gmdbook.invariant.ensemble import Ensemble
from gmdbook.invariant.matching import distortion_for
from gmdbook.search.pairwise import alignment_dataset


def show_references(
    ensemble: Ensemble, training: TrainingSet, images: np.ndarray, count: int
) -> xr.Dataset:
    """Each class's `count` nearest references to one image, `images` (1, height, width)."""
    row, shape = images.ravel(), training.image_shape
    distances = ensemble.review.neighbourhoods.distances(ensemble.place(images))[0]
    order = np.lexsort((distances, training.labels))
    labels = training.labels[order]
    ranks = np.arange(len(order)) - np.searchsorted(labels, labels)
    numbers = np.full((len(training.classes), count), -1)
    numbers[labels[ranks < count], ranks[ranks < count]] = order[ranks < count]

    distance = Euclidean() if shape is None else distortion_for(shape)
    metric = distance.bind(Space.around(training.rows, shape, training.background))
    references = np.where(numbers[..., None] < 0, np.float32(np.nan), training.rows[numbers])
    fits = Alignment(references.copy(), np.stack([references, references], axis=2))
    for place in zip(*np.nonzero(numbers >= 0), strict=True):
        fits.aligned[place], fits.displacement[place] = metric.align(row, references[place])

    dims, origins = ("label", "rank"), np.where(numbers < 0, -1, training.origins[numbers])
    names = np.array([""]) if training.names is None else np.append(training.names, "")
    return (
        alignment_dataset(row, references, fits, shape, dims)
        .assign(
            distance=(dims, np.where(numbers < 0, np.nan, distances[numbers])),
            origin=(dims, origins),
            file=(dims, names[np.minimum(origins, len(names) - 1)]),
        )
        .assign_coords(label=training.classes, rank=np.arange(count))
    )

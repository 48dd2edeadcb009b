"""Showing why: each class's best references, and how they were fitted to the image (Fig. 9.3)."""

import functools
from collections.abc import Callable

import numpy as np
import xarray as xr

from gmdbook.compute.threads import interruptible
from gmdbook.densities.references import References
from gmdbook.distances.metric import Alignment
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.sampling import least_of_each, places_in_runs
from gmdbook.inputs.training import TrainingSet
from gmdbook.search.pairwise import alignment_dataset

#: With a shortlist, so many references per class are measured for each one that is shown.
_MEASURED_PER_SHOWN = 50


def explain_nearest(
    row: np.ndarray,
    image_shape: Shape | None,
    distances: np.ndarray,
    stored: References | TrainingSet,
    classes: np.ndarray,
    count: int,
    fit: Callable[[int], tuple[np.ndarray, Alignment]],
) -> xr.Dataset:
    """Each class's `count` nearest of the `stored` references, fitted to the image `row`.

    `distances` (references,) ranks them, and is infinite for any not measured. ``fit(number)``
    gives a reference's row and its alignment. Of an image's virtual copies, the nearest is shown.
    """
    measured = np.flatnonzero(np.isfinite(distances))
    sources = np.where(stored.positions < 0, -1 - np.arange(len(distances)), stored.positions)
    measured = measured[least_of_each(distances[measured], sources[measured], 1)]
    best = measured[least_of_each(distances[measured], stored.labels[measured], count)]
    labels, numbers = stored.labels[best], np.full((len(classes), count), -1)
    numbers[labels, places_in_runs(labels)] = best

    shown, aligned = np.full((2, *numbers.shape, len(row)), np.nan, np.float32)
    pixels = len(row) if image_shape is None else image_shape[0] * image_shape[1]
    moves = np.full((*numbers.shape, 2, pixels), np.nan, np.float32)
    for at in zip(*np.nonzero(numbers >= 0), strict=True):
        shown[at], (aligned[at], moves[at]) = interruptible(fit, numbers[at])
    dims, positions = ("label", "rank"), np.where(numbers < 0, -1, stored.positions[numbers])
    names = np.array([""]) if stored.names is None else np.append(stored.names, "")
    pictures = alignment_dataset(row, shown, Alignment(aligned, moves), image_shape, dims)
    return pictures.assign(
        distance=(dims, np.where(numbers < 0, np.nan, distances[numbers])),
        number=(dims, numbers),
        origin=(dims, positions),
        file=(dims, names[np.minimum(positions, len(names) - 1)]),
    ).assign_coords(label=classes, rank=np.arange(count))


def explain_references(
    references: References, row: np.ndarray, shape: Shape | None, classes: np.ndarray, count: int
) -> xr.Dataset:
    """`explain_nearest` by the references' own distances."""
    distances = np.full(len(references), np.inf, np.float32)
    for members, search in references.searches:
        rough = search.rough_distances(row)
        if search.candidates is not None:
            listed = least_of_each(rough, references.labels[members], _MEASURED_PER_SHOWN * count)
            members, rough = members[listed], search.pairs(row[None], 0 * listed, listed)
        distances[members] = rough
    fit = functools.partial(references.align, row)
    return explain_nearest(row, shape, distances, references, classes, count, fit)


def with_decision(explanation: xr.Dataset, log_posteriors: np.ndarray) -> xr.Dataset:
    """Add a classifier's posteriors (classes,) and its decision to an `explanation`."""
    return explanation.assign(
        posterior=("label", np.exp(log_posteriors)),
        prediction=explanation.label.values[log_posteriors.argmax()],
    )

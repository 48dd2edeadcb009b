"""Showing why: each class's best references, and how they were fitted to the image (Fig. 9.3)."""

import numpy as np
import xarray as xr

from gmdbook.compute.threads import interruptible
from gmdbook.densities.references import References
from gmdbook.distances.base import Alignment
from gmdbook.search.pairwise import alignment_dataset

_SHORTLIST_A_CLASS = 50


def best_by_class(references: References, row: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Each class's `count` nearest centres and their distances, (classes, count); -1 if too few.

    Of the virtual copies of one sample, only the nearest is shown.
    """
    distances = np.full(len(references), np.inf, np.float32)
    for members, search in references.searches:
        rough = search.rough_distances(row)
        if search.candidates is not None:
            labels = references.labels[members]
            listed = _least_of_each(rough, labels, _SHORTLIST_A_CLASS * count)
            members, rough = members[listed], search.pairs(row[None], 0 * listed, listed)
        distances[members] = rough
    measured = np.flatnonzero(np.isfinite(distances))
    sources = np.where(references.origins < 0, -1 - np.arange(len(references)), references.origins)
    measured = measured[_least_of_each(distances[measured], sources[measured], 1)]
    best = measured[_least_of_each(distances[measured], references.labels[measured], count)]
    numbers = np.full((references.n_classes, count), -1)
    labels = references.labels[best]
    numbers[labels, np.arange(len(best)) - np.searchsorted(labels, labels)] = best
    return numbers, np.where(numbers < 0, np.nan, distances[numbers])


def _least_of_each(values: np.ndarray, keys: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` least values for each key, by key and then by value."""
    order = np.lexsort((values, keys))
    ordered = keys[order]
    return order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < count]


def explain_references(
    references: References, row: np.ndarray, classes: np.ndarray, count: int
) -> xr.Dataset:
    """The part of `ReferenceClassifier.explain` that does not depend on the posteriors."""
    numbers, distances = best_by_class(references, row, count)
    centres = np.full((*numbers.shape, len(row)), np.nan, np.float32)
    fits = Alignment(centres.copy(), np.stack([centres, centres], axis=2))
    for place in zip(*np.nonzero(numbers >= 0), strict=True):
        centres[place] = references.centres[numbers[place][None]][0]
        metric = references.searches[references.groups[numbers[place]]][1].metric
        fit = interruptible(metric.align, row, centres[place])
        fits.aligned[place], fits.displacement[place] = fit
    dims = ("label", "rank")
    origins = np.where(numbers < 0, -1, references.origins[numbers])
    names = np.array([""]) if references.names is None else np.append(references.names, "")
    shown = alignment_dataset(row, centres, fits, references.spaces[0].image_shape, dims)
    return shown.assign(
        distance=(dims, distances),
        origin=(dims, origins),
        file=(dims, names[np.minimum(origins, len(names) - 1)]),
    ).assign_coords(label=classes, rank=np.arange(count))


def with_decision(explanation: xr.Dataset, log_posteriors: np.ndarray) -> xr.Dataset:
    """Add a classifier's posteriors (classes,) and its decision to an `explanation`."""
    return explanation.assign(
        posterior=("label", np.exp(log_posteriors)),
        prediction=explanation.label.values[log_posteriors.argmax()],
    )

"""Testing a classifier on images that it has not seen."""

from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from gmdbook.classifiers.base import Classifier
from gmdbook.classifiers.combination import Combination
from gmdbook.classifiers.kernel_density import KernelDensityClassifier
from gmdbook.classifiers.neighbors import NeighborsClassifier
from gmdbook.classifiers.variable_width import VariableWidthClassifier
from gmdbook.classifiers.virtual import VirtualData
from gmdbook.classifiers.wrapping import as_input, check_classifier, steps_of
from gmdbook.compute.workers import portions, spread
from gmdbook.errors import GmdbookError
from gmdbook.evaluation.outcomes import outcome
from gmdbook.evaluation.sources import Sources
from gmdbook.evaluation.splits import assign_folds, number_groups, split
from gmdbook.features.base import ImageTransformer
from gmdbook.inputs.arrays import as_array, in_order
from gmdbook.inputs.training import check_labels

#: The most fits that `leave_one_out` starts for a classifier that has to be fitted anew each time.
MOST_REFITS = 500
#: Fewer groups are cheap to fit anew, and too few to choose α by, with one image for each.
_FEW_GROUPS = 50
#: Larger chunks are no faster, and would leave the progress bar standing.
_CHUNK = 4096


def assess(classifier: Any, X: Any, y: Any, groups: Any = None) -> xr.Dataset:
    """The `outcome` of a fitted `classifier` on images `X` with labels `y`.

    `groups` (n,) name the images' sources, by which the interval is then computed.

    >>> model = NeighborsClassifier().fit([[0], [9]], ["a", "b"])
    >>> assess(model, [[1], [2]], ["a", "b"]).error.item()
    50.0
    """
    samples, labels = _check(classifier, X, y)
    logs, predicted = _answers(classifier, samples)
    result = outcome(labels, logs, classifier.classes_, predicted)
    return Sources.of(X, len(labels), groups, duplicates=False).describe(result)


def hold_out(
    classifier: Any,
    X: Any,
    y: Any,
    share: float = 0.2,
    groups: Any = None,
    seed: int = 0,
    duplicates: bool = True,
) -> xr.Dataset:
    """The `outcome` on the `share` that `split` holds out; ``sample`` is the position in `X`.

    >>> hold_out(NeighborsClassifier(), [[0], [1], [8], [9]], [0, 0, 1, 1], 0.5).total.item()
    2
    """
    samples, labels = _check(classifier, X, y)
    sources = Sources.of(X, len(labels), groups, duplicates)
    held = split(labels, share, sources.units, seed)[1]
    return sources.describe(_refitted(classifier, samples, labels, sources.units, [held]))


def k_fold(
    classifier: Any,
    X: Any,
    y: Any,
    folds: int = 5,
    groups: Any = None,
    seed: int = 0,
    duplicates: bool = True,
) -> xr.Dataset:
    """The `outcome` for every image, from a copy of `classifier` fitted on the other folds.

    The coordinate ``fold`` is that of `assign_folds`. Give `groups` (n,) where images share a
    source, such as a patient: otherwise the error looks lower than it will be on new sources.
    Exact and near copies of an image share a fold too, unless `duplicates` is False. A classifier
    whose ``fit`` takes `groups` is told of both.

    >>> k_fold(NeighborsClassifier(), [[0], [1], [8], [9]], [0, 0, 1, 1]).predicted.values
    array([0, 0, 1, 1])
    """
    samples, labels = _check(classifier, X, y)
    sources = Sources.of(X, len(labels), groups, duplicates)
    numbers = assign_folds(labels, folds, sources.units, seed)
    result = _refitted(classifier, samples, labels, sources.units, _positions_of_each(numbers))
    return sources.describe(result.assign_coords(fold=("sample", numbers)))


def leave_one_out(
    classifier: Any, X: Any, y: Any, groups: Any = None, duplicates: bool = True
) -> xr.Dataset:
    """The `outcome` for every image, with it, its copies (see `k_fold`) and its group left out.

    Where the references are the images themselves (nearest neighbours and kernel densities, also
    with virtual data, combined, or behind `gmdbook.features` that treat each image alone), this
    costs one fit and one search; variances and α are then estimated once, from all images. Other
    classifiers, and those with a projection, are fitted anew each time, up to 500 times, as are all
    for 50 groups or fewer. ``attrs["fits"]`` tells which happened.

    >>> leave_one_out(NeighborsClassifier(), [[0], [1], [3], [9]], [0, 0, 1, 1]).error.item()
    25.0
    """
    samples, labels = _check(classifier, X, y)
    sources = Sources.of(X, len(labels), groups, duplicates)
    units = number_groups(sources.units, len(labels))
    *steps, last = steps_of(classifier)
    searchable = _can_hide_images(last) and all(isinstance(s, ImageTransformer) for s in steps)
    if searchable and (groups is None or units.max() >= _FEW_GROUPS):
        for step in steps:
            samples = clone(step).fit_transform(samples)
        return sources.describe(_in_one_search(clone(last), samples, labels, units))
    if units.max() >= MOST_REFITS:
        raise GmdbookError(
            f"This {type(classifier).__name__} cannot forget an image without a new fit, so "
            f"leave_one_out would fit it {units.max() + 1} times. Use k_fold."
        )
    parts = _positions_of_each(units)
    return sources.describe(_refitted(classifier, samples, labels, sources.units, parts))


def _check(classifier: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """`X` as an array that `classifier` takes (of objects, if sizes differ), and the labels."""
    check_classifier(classifier)
    mixed = isinstance(X, list | tuple) and len({np.shape(image) for image in X}) > 1
    samples = np.fromiter(X, object) if mixed else as_array(X)
    if not samples.ndim or not len(samples):
        raise GmdbookError("X must hold one or more images.")
    if samples.ndim > 2:
        shape = samples.shape
        samples = as_input(classifier, samples.reshape(len(samples), -1), shape[1:])
        if samples.shape == shape and hasattr(X, "dims"):
            # The coordinates tell a classifier of the files, such as their sizes.
            samples = in_order(X)
    return samples, check_labels(y, len(samples))


def _given(samples: np.ndarray) -> Any:
    return list(samples) if samples.ndim == 1 and samples.dtype == object else samples


def _answers(model: Any, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log posteriors and labels. A classifier without probabilities is sure of its label."""
    given = _given(samples)
    if isinstance(steps_of(model)[-1], Classifier):
        logs = model.predict_log_proba(given)
        return logs, model.classes_[logs.argmax(axis=1)]
    predicted = np.asarray(model.predict(given))
    sure = predicted[:, None] == model.classes_
    with np.errstate(divide="ignore"):
        shares = model.predict_proba(given) if hasattr(model, "predict_proba") else sure
        return np.log(np.asarray(shares, np.float64)), predicted


def _positions_of_each(numbers: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])


def _refitted(
    classifier: Any,
    samples: np.ndarray,
    labels: np.ndarray,
    units: np.ndarray | None,
    parts: list[np.ndarray],
) -> xr.Dataset:
    shared = clone(classifier), samples, labels, units
    answers = spread(_test_part, shared, parts, len(parts), "Validating")
    logs, predicted = map(np.concatenate, zip(*answers, strict=True))
    held = np.concatenate(parts)
    order = np.argsort(held)
    result = outcome(labels[held[order]], logs[order], np.unique(labels), predicted[order])
    return result.assign_coords(sample=held[order]).assign_attrs(fits=len(parts))


def _test_part(shared: tuple[Any, ...], held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classifier, samples, labels, units = shared
    kept, classes = np.delete(np.arange(len(labels)), held), np.unique(labels)
    seen = np.isin(classes, labels[kept])
    logs = np.full((len(held), len(classes)), -np.inf)
    if seen.sum() == 1:
        # Many classifiers refuse a single class, and none could answer anything else.
        logs[:, seen] = 0
        return logs, classes[seen].repeat(len(held))
    model = fit_with_groups(
        classifier, _given(samples[kept]), labels[kept], None if units is None else units[kept]
    )
    logs[:, np.searchsorted(classes, model.classes_)], predicted = _answers(model, samples[held])
    return logs, predicted


def fit_with_groups(classifier: Any, X: Any, y: np.ndarray, groups: np.ndarray | None) -> Any:
    """A fitted copy of `classifier`, which is told the `groups` if it has a use for them."""
    told = groups is not None and len(set(groups)) > 1 and has_fit_parameter(classifier, "groups")
    return clone(classifier).fit(X, y, **({"groups": groups} if told else {}))


def _can_hide_images(classifier: Any) -> bool:
    """Whether hiding an image's references removes all that matters of it."""
    if isinstance(classifier, VirtualData):
        return _can_hide_images(classifier.classifier)
    if isinstance(classifier, Combination):
        members = classifier.classifiers
        return isinstance(members, list | tuple) and all(map(_can_hide_images, members))
    if isinstance(classifier, NeighborsClassifier | KernelDensityClassifier):
        return classifier.projection is None and getattr(classifier, "variance_from", None) is None
    return isinstance(classifier, VariableWidthClassifier)


def _in_one_search(
    model: Any, samples: np.ndarray, labels: np.ndarray, units: np.ndarray
) -> xr.Dataset:
    training = model.training_set(samples, labels, groups=units)
    model.fit_checked(training)
    parts = portions(len(labels), _CHUNK)
    chunks = ((training.rows[part], units[part]) for part in parts)
    logs = np.concatenate(list(spread(_test_hidden, model, chunks, len(parts), "Validating")))
    result = outcome(labels, logs, model.classes_)
    return result.assign_coords(sample=np.arange(len(labels))).assign_attrs(fits=1)


def _test_hidden(model: Any, chunk: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return model.log_posteriors(*chunk)

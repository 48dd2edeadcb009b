"""Whether more labels would help: the error against the number of labelled images."""

import itertools
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.compute.blas import serial_blas
from gmdbook.compute.threads import map_threads
from gmdbook.errors import GmdbookError
from gmdbook.evaluation.quick import Descriptions
from gmdbook.evaluation.splits import assign_folds
from gmdbook.inputs.arrays import as_samples, even_sample, to_rows
from gmdbook.inputs.sampling import stratified_sample
from gmdbook.inputs.training import check_groups, check_labels
from gmdbook.search.duplicates import duplicate_groups

#: The shares of each fold's training images that are tried.
_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
#: Of more images a sample is taken, since a fit's cost grows with the cube of their number.
_MOST_IMAGES = 2000


@serial_blas()
def learning_curve(X: Any, y: Any, groups: Any = None, seed: int = 0) -> xr.Dataset:
    """The cross-validated error of a quick `InvariantClassifier` that gets fewer and fewer labels.

    `X` is (n, height, width[, channels]). Five folds keep `groups` and duplicates whole. The quick
    form describes each image once, roughly, and has no virtual copies, so it errs more.

    Returns
    -------
    ``error`` in per cent over ``images``, the mean number that were learned from; and ``doubling``,
    the factor by which a power law through the last three points lowers the error for twice the
    images. That is NaN where there are too few images, or too few errors, to tell.

    Examples
    --------
    >>> import gmdbook as gb
    >>> X, y, _, _ = gb.datasets.arrays("sample", 16)
    >>> curve = learning_curve(X[:200], y[:200])
    >>> curve.images.values, bool(curve.doubling < 0.8)
    (array([ 20,  40,  80, 160]), True)
    """
    images, shape = as_samples(X)
    if shape is None:
        raise GmdbookError("X must be images, (n, height, width[, channels]).")
    labels = check_labels(y, len(images))
    given, chosen = check_groups(groups, len(labels)), even_sample(len(labels), _MOST_IMAGES)
    images = to_rows(images[chosen]).reshape(-1, *shape)
    classes, labels = np.unique(labels[chosen], return_inverse=True)
    folds = assign_folds(labels, 5, duplicate_groups(images, given[chosen]), seed)
    described = Descriptions.of(images, rough=True)
    # A share counts if it leaves about two images per class.
    shares = [share for share in _SHARES if share == 1 or share * len(labels) > 2 * len(classes)]

    def size_and_errors(trial: tuple[float, int]) -> tuple[int, int]:
        share, fold = trial
        held, kept = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        kept = np.random.default_rng([seed, fold]).permutation(kept)
        known = kept[stratified_sample(labels[kept], max(1, round(share * len(kept))))]
        logs = described.log_posteriors(known, labels[known], len(classes), held)[1]
        return len(known), (logs.argmax(axis=1) != labels[held]).sum()

    trials = list(itertools.product(shares, range(folds.max() + 1)))
    found = map_threads(size_and_errors, trials, "Learning from fewer")
    counts = np.reshape(found, (len(shares), -1, 2))
    sizes, errors = counts[..., 0].mean(axis=1), counts[..., 1].sum(axis=1)
    variables = {
        "error": ("images", 100 * errors / len(labels)),
        "doubling": _doubling(sizes, errors),
    }
    return xr.Dataset(variables, {"images": sizes.round().astype(int)})


def _doubling(sizes: np.ndarray, errors: np.ndarray) -> float:
    """The slope of a straight line through the logarithms, as a factor per doubling."""
    # Fewer than ten errors in all give no slope that is worth a prediction.
    if len(set(sizes)) < 2 or errors[-3:].sum() < 10:
        return np.nan
    return float(2 ** np.polyfit(np.log(sizes[-3:]), np.log(errors[-3:] + 0.5), 1)[0])

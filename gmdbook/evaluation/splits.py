"""Dividing labelled images into parts that keep the classes' shares, and keep groups whole."""

from typing import Any

import numpy as np

from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.inputs.sampling import deal_groups
from gmdbook.inputs.training import check_groups, check_labels


def assign_folds(y: Any, folds: int = 5, groups: Any = None, seed: int = 0) -> np.ndarray:
    """The fold of each image, (n,), with each class spread as evenly as it can be.

    Images of one group (a patient, a smear, a writer) share a fold. A class may be smaller than
    `folds`; with fewer images or groups than that, each is a fold of its own.

    >>> np.bincount(assign_folds(["a"] * 4 + ["b"] * 2, folds=3))
    array([2, 2, 2])
    """
    labels, units = _labels_and_units(y, groups)
    folds = min(check_count("folds", folds, 2), units.max() + 1)
    return deal_groups(labels, units, np.full(folds, 1 / folds), seed)


def split(
    y: Any, share: float = 0.2, groups: Any = None, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the kept images, and of about `share` of each class, in whole groups.

    >>> [len(part) for part in split(["a", "b"] * 5)]
    [8, 2]
    """
    if check_number("share", share, above=0) >= 1:
        raise GmdbookError(f"share must lie between 0 and 1; got {share!r}.")
    held = deal_groups(*_labels_and_units(y, groups), np.array([1 - share, share]), seed) == 1
    return np.flatnonzero(~held), np.flatnonzero(held)


def number_groups(groups: Any, count: int) -> np.ndarray:
    """Number the `groups` of `count` images from 0. Without groups each image is its own."""
    units = check_groups(groups, count)
    if not units.any():
        raise GmdbookError(
            f"A split needs at least two {'images' if groups is None else 'groups'}."
        )
    return units


def _labels_and_units(y: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = np.unique(check_labels(y, np.size(y)), return_inverse=True)[1]
    return labels, number_groups(groups, len(labels))

"""Dividing labelled images into parts that keep the classes' shares, and keep groups whole."""

from typing import Any

import numpy as np
import pandas as pd

from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.inputs.training import check_labels


def assign_folds(y: Any, folds: int = 5, groups: Any = None, seed: int = 0) -> np.ndarray:
    """The fold of each image, (n,), with each class spread as evenly as it can be.

    Images of one group (a patient, a smear, a writer) share a fold. A class may be smaller than
    `folds`; with fewer images or groups than that, each is a fold of its own.

    >>> np.bincount(assign_folds(["a"] * 4 + ["b"] * 2, folds=3))
    array([2, 2, 2])
    """
    labels, units = _labels_and_units(y, groups)
    folds = min(check_count("folds", folds, 2), units.max() + 1)
    return _deal(labels, units, np.full(folds, 1 / folds), seed)


def split(
    y: Any, share: float = 0.2, groups: Any = None, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the kept images, and of about `share` of each class, in whole groups.

    >>> [len(part) for part in split(["a", "b"] * 5)]
    [8, 2]
    """
    if check_number("share", share, above=0) >= 1:
        raise GmdbookError(f"share must lie between 0 and 1; got {share!r}.")
    held = _deal(*_labels_and_units(y, groups), np.array([1 - share, share]), seed) == 1
    return np.flatnonzero(~held), np.flatnonzero(held)


def number_groups(groups: Any, count: int) -> np.ndarray:
    """Number the `groups` of `count` images from 0. Without groups each image is its own."""
    if groups is not None and np.shape(groups) != (count,):
        raise GmdbookError(f"groups must have shape ({count},); got {np.shape(groups)}.")
    units = np.arange(count) if groups is None else pd.factorize(np.asarray(groups, object))[0]
    if (units < 0).any():
        raise GmdbookError(f"groups has no value for sample {int(units.argmin())}.")
    if not units.any():
        raise GmdbookError(
            f"A split needs at least two {'images' if groups is None else 'groups'}."
        )
    return units


def _labels_and_units(y: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = np.unique(check_labels(y, np.size(y)), return_inverse=True)[1]
    return labels, number_groups(groups, len(labels))


def _deal(labels: np.ndarray, units: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """Give each unit, the largest first, to the part that most lacks its classes."""
    sizes, class_sizes = np.bincount(units), np.bincount(labels)
    members = np.split(labels[np.argsort(units, kind="stable")], np.cumsum(sizes)[:-1])
    order = np.random.default_rng(check_count("seed", seed, 0)).permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    lacking, room = np.outer(class_sizes, shares), len(labels) * shares
    parts, empty = np.empty(len(sizes), int), set(range(len(shares)))
    for dealt, unit in enumerate(order):
        own = members[unit]
        need = (1 / class_sizes[own]) @ lacking[own] + 1e-9 * room / len(labels)
        part = min(empty) if len(empty) == len(order) - dealt else int(need.argmax())
        np.subtract.at(lacking[:, part], own, 1)
        parts[unit], room[part] = part, room[part] - len(own)
        empty.discard(part)
    return parts[units]

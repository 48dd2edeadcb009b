"""`InvariantClassifier` with its defaults on seven tasks. Peers are measured on the same splits."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold

from gmdbook import datasets
from gmdbook.classifiers.invariant import InvariantClassifier
from gmdbook.experiments.declaration import Cell, Recipe

#: Training images and labels, then test images and labels.
Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_REPEATS = 20
_BINS = 15


def _given(corpus: str) -> Iterator[Split]:
    yield datasets.arrays(corpus)


def _draws(labels: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Masks that each choose `count` images of every class."""
    for seed in range(_REPEATS):
        random, chosen = np.random.RandomState(seed), np.zeros(len(labels), bool)
        for label in np.unique(labels):
            chosen[random.permutation(np.flatnonzero(labels == label))[:count]] = True
        yield chosen


def _ten_a_class(corpus: str) -> Iterator[Split]:
    X, y, X_test, y_test = datasets.arrays(corpus)
    for chosen in _draws(y, 10):
        yield X[chosen], y[chosen], X_test, y_test


def _split(data: Any, train: np.ndarray, test: np.ndarray) -> Split:
    images, labels = data.image.values, data.label.values
    return images[train], labels[train], images[test], labels[test]


def _five_and_five(corpus: str) -> Iterator[Split]:
    data = datasets.load(corpus)
    for chosen in _draws(data.label.values, 5):
        yield _split(data, chosen, ~chosen)


def _every_third(corpus: str) -> Iterator[Split]:
    data = datasets.load(corpus)
    held_out = np.arange(data.sizes["sample"]) % 3 == 0
    yield _split(data, ~held_out, held_out)


def _by_group(corpus: str) -> Iterator[Split]:
    data = datasets.load(corpus)
    for train, test in GroupKFold(5).split(data.label.values, groups=data.group.values):
        yield _split(data, train, test)


#: Each task's corpus, and how it is split.
TASKS: dict[str, tuple[str, Callable[[str], Iterator[Split]]]] = {
    "USPS": ("usps", _given),
    "MNIST": ("mnist", _given),
    "USPS, 10 a class": ("usps", _ten_a_class),
    "radiographs": ("radiographs", _every_third),
    "ORL": ("orl", _five_and_five),
    "blood cells": ("blood-cells", _by_group),
    "ETH-80": ("eth80", _given),
}
SPLITS = (
    "USPS and MNIST have their usual test sets. Ten USPS images a class are drawn 20 times. Every "
    "third radiograph is held out. ORL is split 20 times into 5 and 5 views. The blood cells are "
    "split into five folds by smear. Of ETH-80, the 25 objects numbered above 7 are held out."
)


def splits(task: str) -> Iterator[Split]:
    """The splits of one of `TASKS`."""
    corpus, split = TASKS[task]
    return split(corpus)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over 15 equal bins of confidence."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def measure(task: str, model: Any, most_splits: int | None = None) -> Iterator[Cell]:
    """The error of `model` on a task, and its calibration error if it gives probabilities."""
    right, confidence = [], []
    for X, y, X_test, y_test in islice(splits(task), most_splits):
        model.fit(X, y)
        if hasattr(model, "predict_proba"):
            probabilities = model.predict_proba(X_test)
            confidence.append(probabilities.max(axis=1))
            right.append(model.classes_[probabilities.argmax(axis=1)] == y_test)
        else:
            right.append(model.predict(X_test) == y_test)
    pooled = np.concatenate(right)
    note = "" if most_splits is None else f"on the first {len(right)} of the task's splits"
    if len(right) > 1:
        error = Cell.of_repeats([100 * (~part).mean() for part in right], settings=model, note=note)
    else:
        error = Cell.of_counts(int((~pooled).sum()), len(pooled), settings=model, note=note)
    yield error.at(measure="error")
    if confidence:
        gap = calibration_error(np.concatenate(confidence), pooled)
        yield Cell(gap, "expected calibration error").at(measure="calibration")


invariant = Recipe(
    "invariant-classifier",
    "InvariantClassifier with its defaults on seven tasks",
    corpora=tuple(dict.fromkeys(corpus for corpus, _ in TASKS.values())),
    note=f"The same call everywhere, on the images as they are loaded. {SPLITS} ORL and the blood "
    "cells have no fixed test part, so their images also served while the defaults were chosen.",
)


@invariant.step(task=TASKS)
def with_defaults(task: str) -> Iterator[Cell]:
    return measure(task, InvariantClassifier())

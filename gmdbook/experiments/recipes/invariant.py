"""`InvariantClassifier` with its defaults on seven tasks. Peers are measured on the same splits."""

import dataclasses
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from gmdbook import datasets, evaluation
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.invariant.classifier import InvariantClassifier

#: Training images and labels, then test images and labels.
Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_REPEATS = 20
# Fewer splits say little about their own spread, so their errors are pooled.
_FEWEST_REPEATS = 5


def _given(corpus: str) -> Iterator[Split]:
    yield datasets.arrays(corpus)


def draws(labels: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Masks that each choose `count` images of every class."""
    for seed in range(_REPEATS):
        random, chosen = np.random.RandomState(seed), np.zeros(len(labels), bool)
        for label in np.unique(labels):
            chosen[random.permutation(np.flatnonzero(labels == label))[:count]] = True
        yield chosen


def _ten_per_class(corpus: str) -> Iterator[Split]:
    X, y, X_test, y_test = datasets.arrays(corpus)
    for chosen in draws(y, 10):
        yield X[chosen], y[chosen], X_test, y_test


def _split(data: xr.Dataset, train: np.ndarray) -> Split:
    images, labels = data.image.values, data.label.values
    return images[train], labels[train], images[~train], labels[~train]


def _five_and_five(corpus: str) -> Iterator[Split]:
    data = datasets.load(corpus)
    for chosen in draws(data.label.values, 5):
        yield _split(data, chosen)


def _every_third(corpus: str) -> Iterator[Split]:
    data = datasets.load(corpus)
    yield _split(data, np.arange(data.sizes["sample"]) % 3 > 0)


def _by_group(corpus: str) -> Iterator[Split]:
    data = datasets.load(corpus)
    folds = evaluation.assign_folds(data.label.values, 5, data.group.values)
    for fold in range(5):
        yield _split(data, folds != fold)


#: Each task's corpus, and how it is split.
TASKS: dict[str, tuple[str, Callable[[str], Iterator[Split]]]] = {
    "USPS": ("usps", _given),
    "MNIST": ("mnist", _given),
    "USPS, 10 a class": ("usps", _ten_per_class),
    "radiographs": ("radiographs", _every_third),
    "ORL": ("orl", _five_and_five),
    "blood cells": ("blood-cells", _by_group),
    "ETH-80": ("eth80", _given),
}
SPLITS = (
    "USPS and MNIST have their usual test sets. Ten USPS images per class are drawn 20 times. "
    "Every third radiograph is held out. ORL is split 20 times into 5 and 5 views. The blood cells "
    "are split into five folds by smear. Of ETH-80, the 25 objects numbered above 7 are held out."
)


def splits(task: str) -> Iterator[Split]:
    """The splits of one of `TASKS`."""
    corpus, split = TASKS[task]
    return split(corpus)


def measure(task: str, model: Any, most_splits: int | None = None) -> Iterator[Cell]:
    """The error of `model` on a task, and its calibration error if it gives probabilities."""
    results = [
        evaluation.assess(model.fit(X, y), X_test, y_test)
        for X, y, X_test, y_test in islice(splits(task), most_splits)
    ]
    about = {"settings": model, "note": f"on {most_splits} of the splits" if most_splits else ""}
    pooled = xr.concat(
        [r[["true", "predicted", "margin", "confidence"]] for r in results], "sample"
    )
    if len(results) >= _FEWEST_REPEATS:
        error = Cell.of_repeats([result.error.item() for result in results], **about)
        error = dataclasses.replace(error, low=max(error.low or 0.0, 0.0))
    else:
        error = Cell.of_labels(pooled.true, pooled.predicted, **about)
    yield error.at(measure="error")
    if hasattr(model, "predict_proba"):
        gap = evaluation.calibration(pooled).calibration_error.item() / 100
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

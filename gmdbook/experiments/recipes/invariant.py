"""`InvariantClassifier` with its defaults on seven tasks. Peers are measured on the same splits."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from gmdbook import datasets, evaluation
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.invariant.classifier import InvariantClassifier

#: Random splits are drawn this often. A network must be trained for each, so they are few.
DRAWS = 5


class Split(NamedTuple):
    """Images and labels to train and to test. Test images of one group are not independent."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    test_groups: np.ndarray


def draws(labels: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Masks that each choose `count` images of every class."""
    for seed in range(DRAWS):
        random, chosen = np.random.RandomState(seed), np.zeros(len(labels), bool)
        for label in np.unique(labels):
            chosen[random.permutation(np.flatnonzero(labels == label))[:count]] = True
        yield chosen


def _split(data: xr.Dataset, train: np.ndarray) -> Split:
    images, labels = data.image.values, data.label.values
    groups = data.group.values if "group" in data else np.arange(len(labels))
    return Split(images[train], labels[train], images[~train], labels[~train], groups[~train])


def _given(data: xr.Dataset) -> Iterator[Split]:
    yield _split(data, data.split.values == "train")


def _ten_per_class(data: xr.Dataset) -> Iterator[Split]:
    (whole,) = _given(data)
    for chosen in draws(whole.y, 10):
        yield whole._replace(X=whole.X[chosen], y=whole.y[chosen])


def _five_and_five(data: xr.Dataset) -> Iterator[Split]:
    return (_split(data, chosen) for chosen in draws(data.label.values, 5))


def _by_group(data: xr.Dataset, count: int) -> Iterator[Split]:
    folds = evaluation.assign_folds(data.label.values, count, data.group.values)
    return (_split(data, folds != fold) for fold in range(count))


#: Each task's corpus, and how it is split.
TASKS: dict[str, tuple[str, Callable[[xr.Dataset], Iterator[Split]]]] = {
    "USPS": ("usps", _given),
    "MNIST": ("mnist", _given),
    "USPS, 10 per class": ("usps", _ten_per_class),
    "radiographs": ("radiographs", lambda data: _by_group(data, 3)),
    "ORL": ("orl", _five_and_five),
    "blood cells": ("blood-cells", lambda data: _by_group(data, 5)),
    "ETH-80": ("eth80", _given),
}
SPLITS = (
    f"USPS and MNIST have their usual test sets. Ten USPS images per class are drawn {DRAWS} "
    f"times. The radiographs are split into three folds by patient. ORL is split {DRAWS} times "
    "into 5 and 5 views. The blood cells are split into five folds by smear. Of ETH-80, the 25 "
    "objects numbered above 7 are held out."
)

#: What `InvariantClassifier` is compared with. ``benchmarks/peers.py`` measures them.
PEERS = "SVC", "CNN", "probe"


def peer_result(peer: str, task: str) -> str:
    """The stored result that holds `peer` on `task`. The probe's two longest runs stand apart."""
    apart = f"-{task}" if peer == "probe" and task in ("USPS", "MNIST") else ""
    return f"invariant-peers-{peer}{apart}".lower()


def splits(task: str) -> Iterator[Split]:
    """The splits of one of `TASKS`."""
    corpus, split = TASKS[task]
    return split(datasets.load(corpus))


def cells_for(results: Sequence[xr.Dataset], model: object) -> Iterator[Cell]:
    """The error over a task's splits, and the calibration error where there are probabilities."""
    kept = ["true", "predicted", "margin", "confidence"]
    pooled = xr.concat([result[kept] for result in results], "sample")
    error = Cell.of_labels(pooled.true, pooled.predicted, settings=model)
    # Fewer splits say little about their own spread, and splits without an error say nothing.
    if len(results) >= DRAWS and error.errors:
        spread = Cell.of_repeats(result.error.item() for result in results)
        error = dataclasses.replace(error, low=spread.low, high=spread.high)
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
    model = InvariantClassifier()
    results = [evaluation.assess(model.fit(*split[:2]), *split[2:4]) for split in splits(task)]
    return cells_for(results, model)

"""InvariantClassifier: fitting and predicting together"""

import numpy as np

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time, peak_megabytes, time_unit
from gmdbook.experiments.recipes.invariant import PEERS, peer_result, splits
from gmdbook.experiments.results import result_table

TARGETS = {
    "USPS": 7,
    "USPS, 10 per class": 3,
    "radiographs": 10,
    "ORL": 2,
    "blood cells": 20,
    "ETH-80": 15,
}


def fit_and_predict(model, split, repeats):
    X, y, X_test, *_ = split
    return best_time(lambda: model.fit(X, y).predict(X_test), repeats)


def warm_up():
    X, y, X_test, _ = gb.datasets.arrays("sample")
    gb.InvariantClassifier().fit(X[:50], y[:50]).predict(X_test[:200])


def peer_times(task):
    """The times that `benchmarks.peers` measured on the first split, in this run's seconds."""
    tables = {peer: result_table(peer_result(peer, task)) for peer in PEERS}
    found = {peer: t.value[(t.task == task) & (t.measure == "time")] for peer, t in tables.items()}
    return {peer: value.item() * time_unit() for peer, value in found.items()}


@benchmark
def tasks():
    warm_up()
    for task, target in TARGETS.items():
        seconds = fit_and_predict(gb.InvariantClassifier(), next(splits(task)), 3)
        yield Row(f"InvariantClassifier, {task}", seconds, target, peer_times(task))


@benchmark
def mnist():
    warm_up()
    seconds = fit_and_predict(gb.InvariantClassifier(), next(splits("MNIST")), 1)
    memory = {"megabytes": peak_megabytes(), "target_megabytes": 2000}
    yield Row("InvariantClassifier, MNIST", seconds, 35, peer_times("MNIST"), **memory)


@benchmark
def sizes():
    warm_up()
    X, y, X_test, _ = gb.datasets.arrays("sample")
    model = gb.InvariantClassifier().fit(X, y)
    one = X_test[0]
    yield Row("predict one image, 4,000 references", best_time(lambda: model.predict(one[None]), 5))
    yield Row("explain one image, 4,000 references", best_time(lambda: model.explain(one), 5))
    many = np.tile(X_test, (20, 1, 1))
    yield Row("predict 20,000 images of 28×28", best_time(lambda: model.predict(many), 1))
    images, labels = np.random.default_rng(0).random((1000, 128, 128), "f4"), np.arange(1000) % 200
    seconds = fit_and_predict(gb.InvariantClassifier(), (images, labels, images, labels), 1)
    yield Row("1,000 noise images of 128×128 in 200 classes", seconds)

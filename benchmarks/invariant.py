"""InvariantClassifier: fitting and predicting together"""

import time

import numpy as np

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time, peak_megabytes
from benchmarks.peers import PixelSVC, SmallCNN
from gmdbook.experiments.recipes.invariant import splits

TARGETS = {
    "USPS": 15,
    "USPS, 10 a class": 3,
    "radiographs": 10,
    "ORL": 2,
    "blood cells": 20,
    "ETH-80": 15,
}


def fit_and_predict(model, split, repeats):
    X, y, X_test, _ = split
    return best_time(lambda: model.fit(X, y).predict(X_test), repeats)


def warm_up():
    X, y, X_test, _ = gb.datasets.arrays("sample")
    gb.InvariantClassifier().fit(X[:50], y[:50]).predict(X_test[:200])


def estimated_cnn_time(split):
    """The CNN's time, from 20 of its steps and 500 of its predictions: whole runs take minutes."""
    X, y, X_test, _ = split
    short = SmallCNN(fewest_steps=20, most_steps=20)
    training = best_time(lambda: short.fit(X[:500], y[:500]), 2) / 20 * SmallCNN().steps(len(X))
    some = X_test[:500]
    return training + best_time(lambda: short.predict(some), 1) * len(X_test) / len(some)


@benchmark
def tasks():
    warm_up()
    for task, target in TARGETS.items():
        split = next(splits(task))
        seconds = fit_and_predict(gb.InvariantClassifier(), split, 3)
        # The SVC is no peer in accuracy, so it has a row of its own and sets no target.
        peers = {"small CNN, extrapolated": estimated_cnn_time(split)}
        yield Row(f"InvariantClassifier, {task}", seconds, target, peers, lead=2)
        yield Row(f"for comparison: SVC on pixels, {task}", fit_and_predict(PixelSVC(), split, 1))
        time.sleep(0.3)


@benchmark
def mnist():
    warm_up()
    split = next(splits("MNIST"))
    seconds = fit_and_predict(gb.InvariantClassifier(), split, 1)
    memory = {"megabytes": peak_megabytes(), "target_megabytes": 2000}
    peers = {"small CNN, extrapolated": estimated_cnn_time(split)}
    yield Row("InvariantClassifier, MNIST", seconds, 85, peers, lead=2, **memory)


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

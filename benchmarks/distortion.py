"""The image distortion model and evaluation."""

import functools
import itertools
import tempfile
import time

import numpy as np
from scipy import ndimage
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time, peak_megabytes

MODERN = gb.Distortion(r=2, context=1, gradients=True)


def numpy_distortion(X, references, r, gradients):
    """One observation against all references at a time, a whole image for each displacement."""

    def channels(images):
        if not gradients:
            return images[None]
        smooth, slope = np.float32([1, 2, 1]) / 4, np.float32([-1, 0, 1]) / 2
        masks = np.outer(smooth, slope), np.outer(slope, smooth)
        return np.stack([ndimage.correlate(images, k[None], mode="constant") for k in masks])

    height, width = X.shape[1:]
    framed = np.pad(channels(references), ((0, 0), (0, 0), (r, r), (r, r)), "edge")
    shares = 1 / ndimage.correlate(np.ones((height, width), "f4"), np.ones((3, 3)), mode="constant")
    out = np.empty((len(X), len(references)), np.float32)
    for n, x in enumerate(channels(X).swapaxes(0, 1)):
        best = np.full((len(references), height, width), np.inf, np.float32)
        for top, left in itertools.product(range(2 * r + 1), repeat=2):
            gaps = framed[..., top : top + height, left : left + width] - x[:, None]
            costs = np.einsum("cnij,cnij->nij", gaps, gaps)
            if gradients:
                costs = np.pad(costs * shares, ((0, 0), (1, 1), (1, 1)))
                costs = costs[:, :-2] + costs[:, 1:-1] + costs[:, 2:]
                costs = costs[..., :-2] + costs[..., 1:-1] + costs[..., 2:]
            np.minimum(best, costs, out=best)
        out[n] = best.sum(axis=(1, 2))
    return out


def timed(distance, side, count):
    X, _, X_test, _ = gb.datasets.arrays("sample", side)
    return best_time(lambda: distance(X_test[:count], X[:1000], background=0))


@benchmark
def beside_numpy():
    """Both sides do the same job, which is small enough for NumPy."""
    for work, distance, side, count in (
        ("10,000 gradient-context pairs, 32×32, r = 2", MODERN, 32, 10),
        ("100,000 plain pairs, 16×16, r = 1", gb.Distortion(1), 16, 100),
    ):
        X, _, X_test, _ = gb.datasets.arrays("sample", side)
        images = X_test[:count], X[:1000]
        peer = functools.partial(numpy_distortion, *images, distance.r, distance.gradients)
        np.testing.assert_allclose(peer(), distance(*images, background=0), rtol=1e-3)
        yield Row(work, timed(distance, side, count), peers={"NumPy": best_time(peer, 1)}, lead=2)


@benchmark
def pairs():
    yield Row("300,000 gradient-context pairs, 32×32, r = 2", timed(MODERN, 32, 300), 4)
    yield Row("a million plain pairs, 16×16, r = 1", timed(gb.Distortion(1), 16, 1000), 1)
    X, _, X_test, _ = gb.datasets.arrays("sample", 32)
    distance = gb.Distortion(tangent="reference", threshold=0.08)
    seconds = best_time(lambda: distance(X_test[:300], X[:1000]))
    yield Row("300,000 distorted tangent pairs, 32×32, r = 1", seconds)


@benchmark
def classifying():
    X, y, X_test, _ = gb.datasets.arrays("usps")
    for candidates in (100, None):
        model = gb.NeighborsClassifier(MODERN, candidates=candidates)
        seconds = best_time(lambda model=model: model.fit(X, y).predict(X_test), 2)
        yield Row(f"gradient-context 1-NN on USPS, candidates={candidates}", seconds)


@benchmark
def leave_one_out():
    X, y, _, _ = gb.datasets.arrays("usps")
    X, y = X[:1000].reshape(1000, -1), y[:1000]
    seconds = best_time(lambda: gb.evaluation.leave_one_out(gb.NeighborsClassifier(), X, y))
    peer = best_time(lambda: cross_val_predict(KNeighborsClassifier(1), X, y, cv=LeaveOneOut()), 1)
    yield Row(
        "leave-one-out 1-NN, 1,000 USPS digits", seconds, peers={"scikit-learn": peer}, lead=2
    )


@benchmark
def table_9_8():
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        gb.experiments.reproduce("table-9-8", folder)
        seconds = time.perf_counter() - start
    yield Row("all of Table 9.8, and its two-sided row", seconds, 200, megabytes=peak_megabytes())

"""The peers of InvariantClassifier: scikit-learn's SVC, and a small augmented CNN.

``python -m benchmarks.peers`` measures their errors on the same splits, and stores them beside the
other results. That takes a quarter of an hour; ``python -m benchmarks.peers mnist`` takes as long.
"""

import sys

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from gmdbook.estimator import Estimator
from gmdbook.experiments import Recipe, reproduce
from gmdbook.experiments.recipes.invariant import SPLITS, TASKS, measure
from gmdbook.images.resizing import resize, shrunk_shape

_CNN_SPLITS = {"USPS, 10 a class": 5, "ORL": 2, "blood cells": 1}


def small(images):
    """Images of at most 32 pixels a side."""
    return resize(images, shrunk_shape(images.shape[1:], 32))


def small_rows(images):
    return small(images).reshape(len(images), -1)


class PixelSVC(ClassifierMixin, Estimator):
    """scikit-learn's SVC with a Gaussian kernel, on the pixels."""

    def __init__(self, C=10):
        self.C = C

    def fit(self, X, y):
        svc = SVC(C=self.C, cache_size=1000)
        self.pipeline_ = make_pipeline(FunctionTransformer(small_rows), svc).fit(X, y)
        self.classes_ = svc.classes_
        return self

    def predict(self, X):
        return self.pipeline_.predict(X)


class SmallCNN(ClassifierMixin, Estimator):
    """Four convolutions and two dense layers, trained on random affine copies."""

    def __init__(self, epochs=30, fewest_steps=800, most_steps=5000, batch=64):
        self.epochs = epochs
        self.fewest_steps = fewest_steps
        self.most_steps = most_steps
        self.batch = batch

    def steps(self, n_images):
        return min(max(self.epochs * n_images // self.batch, self.fewest_steps), self.most_steps)

    def fit(self, X, y):
        import torch
        from torch.nn import functional

        torch.manual_seed(0)
        self.classes_, labels = np.unique(y, return_inverse=True)
        images, labels = torch.from_numpy(small(X))[:, None], torch.from_numpy(labels)
        self.network_ = _network(images.shape[2:], len(self.classes_))
        steps = self.steps(len(images))
        optimiser = torch.optim.AdamW(self.network_.parameters(), weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
        for _ in range(steps):
            chosen = torch.randint(len(images), (self.batch,))
            maps = torch.eye(2, 3) + 0.08 * torch.randn(self.batch, 2, 3)
            grid = functional.affine_grid(maps, (self.batch, *images.shape[1:]), False)
            copies = functional.grid_sample(images[chosen], grid, align_corners=False)
            optimiser.zero_grad()
            functional.cross_entropy(self.network_(copies), labels[chosen]).backward()
            optimiser.step()
            schedule.step()
        self.network_.eval()
        return self

    def predict_proba(self, X):
        import torch

        with torch.no_grad():
            batches = torch.from_numpy(small(X))[:, None].split(256)
            return torch.cat([self.network_(batch) for batch in batches]).softmax(1).numpy()

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _network(shape, n_classes):
    import torch
    from torch import nn

    def convolution(before, after):
        return nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()

    return nn.Sequential(
        *convolution(1, 32),
        *convolution(32, 32),
        nn.MaxPool2d(2),
        *convolution(32, 64),
        *convolution(64, 64),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * (shape[0] // 4) * (shape[1] // 4), 128),
        nn.ReLU(),
        nn.Dropout(0.3),
        nn.Linear(128, n_classes),
    ).to(memory_format=torch.channels_last)


def measure_peer(peer, task):
    if peer == "SVC":
        return measure(task, PixelSVC())
    return measure(task, SmallCNN(), _CNN_SPLITS.get(task))


def peer_recipe(name, title, tasks):
    note = (
        "scikit-learn's SVC on pixels, and a CNN of four convolutions trained on random affine "
        "copies, both untuned and on images of at most 32 pixels a side. `python -m "
        f"benchmarks.peers` measures them. {SPLITS}"
    )
    recipe = Recipe(name, title, tuple(dict.fromkeys(TASKS[task][0] for task in tasks)), note=note)
    recipe.step(peer=["SVC", "CNN"], task=tasks)(measure_peer)
    return recipe


if __name__ == "__main__":
    if sys.argv[1:] == ["mnist"]:
        chosen = "invariant-peers-mnist", "The peers of InvariantClassifier on MNIST", ["MNIST"]
    else:
        others = [task for task in TASKS if task != "MNIST"]
        chosen = "invariant-peers", "The peers of InvariantClassifier", others
    print(reproduce(peer_recipe(*chosen)).value.to_series().dropna())

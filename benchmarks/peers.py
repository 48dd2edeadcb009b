"""The peers of InvariantClassifier: an SVC on gradient orientations, a small CNN, a linear probe.

``python -m benchmarks.peers SVC``, ``CNN`` or ``probe`` measures one peer's errors and times, on
the splits and images that InvariantClassifier gets, and stores them beside the other results. Each
runs on one thread, and the last two take half an hour each. ``probe-usps`` and ``probe-mnist`` are
the probe's long runs, of 25 and 45 minutes.
"""

import functools
import math
import os
import sys
import time

import numpy as np
from PIL import Image
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import gmdbook as gb
from benchmarks.timing import time_unit
from gmdbook.estimator import Estimator
from gmdbook.experiments import Cell, Recipe, reproduce
from gmdbook.experiments.recipes.invariant import PEERS, TASKS, cells_for, peer_result, splits

NETWORK = "facebook/dinov2-small"


def tuned_svc(X, y):
    """An SVC on the gradient orientations that do best in validation on up to 1,500 images."""
    steps = [("edges", gb.features.GradientOrientations()), ("svc", SVC(C=10, cache_size=1000))]
    choices = {"edges__grid": [4, 6, 9], "edges__magnitude": ["linear", "root"]}
    some = np.random.default_rng(0).permutation(len(X))[:1500]
    search = GridSearchCV(Pipeline(steps), choices, cv=3, refit=False).fit(X[some], y[some])
    return Pipeline(steps).set_params(**search.best_params_)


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
        images, labels = torch.from_numpy(X)[:, None], torch.from_numpy(labels)
        self.network_ = _network(images.shape[2:], len(self.classes_))
        steps = self.steps(len(images))
        optimiser = torch.optim.AdamW(self.network_.parameters(), weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
        for _ in range(steps):
            chosen = torch.randint(len(images), (self.batch,))
            maps = torch.eye(2, 3) + 0.08 * torch.randn(self.batch, 2, 3)
            grid = functional.affine_grid(maps, (self.batch, *images.shape[1:]), False)
            copies = functional.grid_sample(images[chosen], grid, "bilinear", "border", False)
            optimiser.zero_grad()
            functional.cross_entropy(self.network_(copies), labels[chosen]).backward()
            optimiser.step()
            schedule.step()
        self.network_.eval()
        return self

    def predict_proba(self, X):
        import torch

        with torch.no_grad():
            batches = torch.from_numpy(X)[:, None].split(256)
            return torch.cat([self.network_(batch) for batch in batches]).softmax(1).numpy()

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _network(shape, n_classes):
    import torch
    from torch import nn

    def convolution(before, after, stride=1):
        layer = nn.Conv2d(before, after, 2 * stride + 1, stride, padding=stride, bias=False)
        return layer, nn.BatchNorm2d(after), nn.ReLU()

    # The first layer reads every pixel of a large image, and hands on at most 32 places a side.
    stride = math.ceil(max(shape) / 32)
    rows, cols = (math.ceil(side / stride) // 4 for side in shape)
    return nn.Sequential(
        *convolution(1, 32, stride),
        *convolution(32, 32),
        nn.MaxPool2d(2),
        *convolution(32, 64),
        *convolution(64, 64),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * rows * cols, 128),
        nn.ReLU(),
        nn.Dropout(0.3),
        nn.Linear(128, n_classes),
    ).to(memory_format=torch.channels_last)


@functools.cache
def _pretrained():
    import transformers

    return transformers.AutoModel.from_pretrained(NETWORK).eval()


def probe_features(pictures, side=224):
    """The network's class token and mean patch token, for Pillow images at `side` pixels."""
    import torch

    mean, spread = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    images = np.float32([np.asarray(each.convert("RGB").resize((side, side))) for each in pictures])
    with torch.inference_mode():
        pixels = torch.from_numpy((images / 255 - mean) / spread).permute(0, 3, 1, 2)
        tokens = _pretrained()(pixels).last_hidden_state
    return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1).numpy()


def probe_regression():
    """A logistic regression on standardised features, whose C is cross-validated."""
    regression = LogisticRegressionCV(Cs=np.logspace(-3, 1, 5), cv=3, max_iter=300)
    return make_pipeline(StandardScaler(), regression)


#: The features of each image that the network has seen, and the processor time that they took.
_described = {}


def described_once(images, side):
    """The probe's features of `images`, and their time, which the splits of a corpus share."""
    _pretrained()  # Loading is not timed.
    keys = [image.tobytes() for image in images]
    new = [n for n, key in enumerate(keys) if key not in _described]
    for start in range(0, len(new), 8):
        batch, began = new[start : start + 8], time.process_time()
        pictures = (Image.fromarray(np.uint8(images[n] * 255 + 0.5)) for n in batch)
        rows = probe_features(pictures, side)
        each = (time.process_time() - began) / len(batch)
        _described.update({keys[n]: (row, each) for n, row in zip(batch, rows, strict=True)})
    rows, seconds = zip(*(_described[key] for key in keys), strict=True)
    return np.array(rows), sum(seconds)


def run(peer, split, side):
    """A peer's result on one split, its processor time to fit and predict, and its model."""
    X, y, X_test, y_test, _ = split
    seconds = 0
    if peer == "probe":
        (X, first), (X_test, second) = described_once(X, side), described_once(X_test, side)
        model, seconds = probe_regression(), first + second
    else:
        model = tuned_svc(X, y) if peer == "SVC" else SmallCNN()
    began = time.process_time()
    result = gb.evaluation.assess(model.fit(X, y), X_test, y_test)
    return result, seconds + time.process_time() - began, model


def probe_side(task):
    """The size at which the network sees a task's images. At 224, MNIST takes three hours."""
    return 112 if task == "MNIST" else 224


def measure_peer(peer, task):
    runs = (run(peer, split, probe_side(task)) for split in splits(task))
    results, seconds, models = zip(*runs, strict=True)
    yield from cells_for(results, models[0])
    yield Cell(seconds[0] / time_unit(time.process_time), "P").at(measure="time")


def recipe(name, peer):
    """That of the stored result `name`, which holds some of `peer`'s tasks."""
    tasks = [task for task in TASKS if peer_result(peer, task) == name]
    title, method = {
        "SVC": (
            "scikit-learn's SVC on gradient orientations",
            "Their grid and magnitude are chosen by validation, whose time is not counted.",
        ),
        "CNN": (
            "A small CNN",
            "It has four convolutions, learns from random affine copies, and is not tuned.",
        ),
        "probe": (
            "A linear probe on DINOv2-small",
            "A logistic regression with a cross-validated C reads the class token and the mean "
            f"patch token at {probe_side(tasks[0])} pixels.",
        ),
    }[peer]
    note = (
        f"{method} The splits and images are those of invariant-classifier. The time is that of "
        "fitting and predicting the first split, in processor time on one thread, over that of the "
        "product P on one thread: it grants the peer a perfect use of more cores. "
        f"`python -m benchmarks.peers {name.removeprefix('invariant-peers-')}` measures it."
    )
    corpora = tuple(dict.fromkeys(TASKS[task][0] for task in tasks))
    where = tasks[0] if len(tasks) == 1 else "the grey tasks"
    made = Recipe(name, f"{title}, on {where}", corpora, note=note)
    made.step(peer=[peer], task=tasks)(measure_peer)
    return made


if __name__ == "__main__":
    import torch

    os.environ["GMDBOOK_THREADS"] = "1"
    torch.set_num_threads(1)
    wanted = f"invariant-peers-{sys.argv[1].lower()}"
    peer_of = {peer_result(peer, task): peer for peer in PEERS for task in TASKS}
    if wanted not in peer_of:
        sys.exit("Name one of SVC, CNN, probe, probe-usps and probe-mnist.")
    with threadpool_limits(1):
        print(reproduce(recipe(wanted, peer_of[wanted])).value.to_series().dropna())

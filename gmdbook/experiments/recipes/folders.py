"""`InvariantClassifier` on users' kinds of folder: its errors, its confidence and its evidence."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from gmdbook import datasets
from gmdbook.datasets.sources import FOLDERS, locate
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.experiments.recipes.invariant import DRAWS, draws
from gmdbook.invariant.classifier import InvariantClassifier
from gmdbook.io.folders import read_folder

_EXPLAINED = 40


def train_and_test(corpus: str) -> tuple[xr.Dataset, xr.Dataset]:
    """The two parts of a corpus, with the sizes of their files."""
    data = datasets.load(corpus)
    tested = data.split.values == "test"
    return data.isel(sample=~tested), data.isel(sample=tested)


def measure_folder(model: Any, train: xr.Dataset, test: xr.Dataset) -> Cell:
    """The error of `model` on `test`, once it has learned from `train`."""
    predicted = model.fit(train.image, train.label.values).predict(test.image)
    return Cell.of_labels(test.label.values, predicted, settings=model)


folders = Recipe(
    "users-folders",
    "InvariantClassifier with its defaults on six kinds of folder",
    corpora=tuple(FOLDERS),
    note="About 600 images to train and 600 to test, read from their files, with the same call "
    f"everywhere. Ten images per class are drawn {DRAWS} times. The defaults were chosen by "
    "validation inside the training parts.",
)


@folders.step(folder=FOLDERS)
def with_defaults(folder: str) -> Iterator[Cell]:
    train, test = train_and_test(folder)
    yield measure_folder(InvariantClassifier(), train, test).at(images="all")
    few = (train.isel(sample=chosen) for chosen in draws(train.label.values, 10))
    errors = [measure_folder(InvariantClassifier(), part, test).value for part in few]
    yield Cell.of_repeats(errors, settings=InvariantClassifier()).at(images="10 per class")


one_example = Recipe(
    "omniglot",
    "InvariantClassifier with one example per class, on Omniglot's 20 runs",
    corpora=("omniglot",),
    note="Each run has 20 characters of one alphabet, drawn once to train and once to test. The "
    "classifier knows no other characters. Its shares for this case were chosen on thinned digits.",
)


@one_example.step()
def on_every_run() -> Cell:
    true, predicted = [], []
    for run in locate("omniglot")[1]:
        train, test = read_folder(run / "train"), read_folder(run / "test")
        true += test.label.values.tolist()
        predicted += (
            InvariantClassifier().fit(train.image, train.label).predict(test.image).tolist()
        )
    return Cell.of_labels(true, predicted, settings=InvariantClassifier())


grouped = Recipe(
    "unseen-groups",
    "Confidence and rejection on ETH-80's unseen objects, with and without groups",
    corpora=("eth80",),
    note="Each object is photographed 41 times. With groups, validation leaves out whole objects.",
)


@grouped.step(groups=["without", "with"])
def on_unseen_objects(groups: str) -> Iterator[Cell]:
    train, test = train_and_test("eth80")
    given = train.group.values if groups == "with" else None
    found = InvariantClassifier().fit(train.image, train.label, groups=given).assess(test.image)
    right = found.label.values == test.label.values
    yield Cell.of_labels(test.label.values, found.label.values).at(measure="error")
    excess = found.confidence.mean().item() - right.mean()
    yield Cell(excess, "mean confidence less accuracy").at(measure="overconfidence")
    rejected = int((found.typicality < 0.01).sum())
    yield Cell.of_counts(rejected, len(right), "% rejected").at(measure="rejected")


evidence = Recipe(
    "evidence-maps",
    "Whether an explanation's map shows where the evidence is",
    corpora=("white-cells", "leaves", "eurosat", "radiographs"),
    note=f"For {_EXPLAINED} test images, the hottest tenth of the map is covered with the image's "
    "mean, and so is a region of the same shape at a random place. The figure is the share of "
    "images whose winner loses more of its lead by the first.",
)


@evidence.step(corpus=evidence.corpora)
def by_covering(corpus: str) -> Cell:
    train, test = train_and_test(corpus)
    model, rng = InvariantClassifier().fit(train.image, train.label), np.random.default_rng(0)
    wins = 0
    for number in rng.choice(test.sizes["sample"], _EXPLAINED, replace=False):
        shown = model.explain(test.image[number])
        image, heat = shown.image.values, shown.evidence.values
        hottest = heat.argsort(axis=None).argsort().reshape(heat.shape) >= 0.9 * heat.size
        covered = np.stack([image, image])
        covered[0][hottest] = image.mean(axis=(0, 1))
        covered[1][np.roll(hottest, rng.integers(heat.shape), (0, 1))] = image.mean(axis=(0, 1))
        logs, winner = model.predict_log_proba(covered), model.classes_ == shown.prediction.item()
        leads = logs[:, winner][:, 0] - logs[:, ~winner].max(axis=1)
        wins += leads[0] < leads[1]
    return Cell.of_counts(int(wins), _EXPLAINED, "% of images")

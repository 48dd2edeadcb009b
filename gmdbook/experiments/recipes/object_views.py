"""Mixtures on views of objects (§9.1.1), with ETH-80 standing in for the chair images."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import ndimage

from gmdbook import datasets
from gmdbook.classifiers.kernel_density import KernelDensityClassifier
from gmdbook.classifiers.mixture import MixtureClassifier
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.features.lda import LDA

_STAND_IN = {"corpora": ("eth80",), "stand_in_for": "the Chair Image Database"}
_METHOD = (
    "As with the chairs, each class is one object, the test images are other views of it (a fifth, "
    "at random), and the 1,280 features are a 16×16 image and four gradient images. The task is "
    "far harder: 80 objects, in tens of near look-alikes, with 33 training views each, against 25 "
    "chairs with 400. Compare the order of the methods, and not their rates."
)

table_9_1 = Recipe(
    "table-9-1",
    "Table 9.1: recognising objects from new views",
    note=f"{_METHOD} Shrinkage, density count and α are chosen on the training views.",
    **_STAND_IN,  # type: ignore[arg-type]
)
figure_9_1 = Recipe(
    "figure-9-1",
    "Figure 9.1: error against densities for three kinds of pooling, LDA-24",
    note=f"{_METHOD} Densities are the most allowed in all.",
    **_STAND_IN,  # type: ignore[arg-type]
)


def _views() -> tuple[np.ndarray, ...]:
    data = datasets.load("eth80", 16)
    images, objects = data.image.values, data.group.values
    down, right = (ndimage.correlate1d(images, [-1, 0, 1], axis, mode="nearest") for axis in (1, 2))
    slopes = np.abs([down, right, (down + right) / np.sqrt(2), (down - right) / np.sqrt(2)])
    features = np.stack([images, *slopes], axis=1).reshape(len(images), -1)
    shuffled = np.random.default_rng(0).permutation(len(images))
    test = np.zeros(len(images), bool)
    test[shuffled[np.argsort(objects[shuffled], kind="stable")][::5]] = True
    return features[~test], objects[~test], features[test], objects[test]


@table_9_1.step()
def systems() -> Iterator[Cell]:
    X, y, X_test, y_test = _views()

    def cell(model: Any, published: float) -> Cell:
        predicted = model.fit(X, y).predict(X_test)
        return Cell.of_labels(y_test, predicted, published=published, settings=model)

    yield cell(MixtureClassifier(1, pooling="class"), 15.1).at(approach="single densities")
    lda = LDA(24).fit(X, y)
    X, X_test = lda.transform(X), lda.transform(X_test)
    yield cell(MixtureClassifier(1), 3.3).at(approach="single densities, LDA-24")
    yield cell(MixtureClassifier("auto"), 0.4).at(approach="mixtures, LDA-24")
    yield cell(KernelDensityClassifier(covariance="diag"), 0.4).at(
        approach="kernel densities, LDA-24"
    )


@figure_9_1.step()
def poolings() -> Iterator[Cell]:
    X, y, X_test, y_test = _views()
    lda = LDA(24).fit(X, y)
    for pooling in ("none", "class", "global"):
        model = MixtureClassifier(32, pooling=pooling).fit(lda.transform(X), y)
        for size in model.stage_sizes_:
            stage = model.with_settings(n_densities=size)
            cell = Cell.of_labels(y_test, stage.predict(lda.transform(X_test)), settings=stage)
            yield cell.at(pooling=pooling, densities=size * len(model.classes_))

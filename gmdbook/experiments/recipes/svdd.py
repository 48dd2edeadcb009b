"""The SVDD memory on digits and faces: Ciocoiu's Tables 1 and 2, and Figures 4 and 7."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gmdbook import datasets
from gmdbook.classifiers.memory import AssociativeMemoryClassifier
from gmdbook.classifiers.neighbors import NeighborsClassifier
from gmdbook.datasets.corpora import loaded_for
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.tangent import Tangent
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.images.finite_tangents import FiniteTangents
from gmdbook.images.wavelets import wavelet_reduce

NEIGHBOUR, SUPPORT, STATIC, MEMORY = SETUPS = (
    "nearest neighbour, pixels",
    "nearest support vector",
    "kernel sum, no dynamics",
    "memory",
)
SHARE = "share of support vectors"
DIGIT_DISTANCES = {"Euclidean": Euclidean(), "tangent": Tangent()}
#: Each distance with its number of principal components.
FACE_DISTANCES = {
    "Euclidean": (Euclidean(), 60),
    "finite tangents": (Tangent(tangents=FiniteTangents()), 120),
    "finite tangents, shifts before shrinking": (
        Tangent(tangents=FiniteTangents(4 * 32 / 92, 2 * 32 / 112)),
        120,
    ),
    "tangents from derivatives": (Tangent(), 120),
}
_SPLITS = 20
_FACES = (
    "Faces are reduced to 32×32 by two Haar levels, and split 20 times at random into five "
    "training and five test images per person. q comes from leave-one-out in each training half. "
    "The paper gives no number of components, and does not say at which size its shifts of 4 and 2 "
    "pixels apply. Both (60 components, or 120 with tangents; shifts at 32×32) were chosen by "
    "leave-one-out within the training halves of six splits, which between them hold most faces."
)

table_1 = Recipe(
    "svdd-table-1",
    "Ciocoiu's Table 1: the associative memory on USPS",
    corpora=("usps",),
    note="All training images, 40 principal components, C = 1, tangents on the stored images. q "
    "comes from leave-one-out on 1,000 training images. The nearest support vector and the kernel "
    "sum use the sphere of the memory.",
)
figure_4 = Recipe(
    "svdd-figure-4",
    "Ciocoiu's Figure 4: the memory on USPS, by dimension and by training images per digit",
    corpora=("usps",),
    note="As for Ciocoiu's Table 1, on the first training images of each digit.",
)
table_2 = Recipe(
    "svdd-table-2", "Ciocoiu's Table 2: the associative memory on ORL", ("orl",), note=_FACES
)
figure_7 = Recipe(
    "svdd-figure-7",
    "Ciocoiu's Figure 7: each set-up and each kind of tangent on ORL",
    corpora=("orl",),
    note=_FACES,
)


def _answers(memory: Any, X: Any, y: Any, X_test: Any) -> dict[str, np.ndarray]:
    """Fit `memory`, and give the labels of `X_test` under each of the `SETUPS`."""
    memory.fit(X, y)
    scores = memory.references_.class_scores(X_test.reshape(len(X_test), -1))
    return {
        NEIGHBOUR: NeighborsClassifier(memory.distance).fit(X, y).predict(X_test),
        SUPPORT: y[memory.support_[memory.kneighbors(X_test)[1][:, 0]]],
        STATIC: memory.classes_[(scores.log_sum + memory.log_priors_).argmax(axis=1)],
        MEMORY: memory.predict(X_test),
    }


@table_1.step(distance=DIGIT_DISTANCES)
def all_digits(distance: str) -> Iterator[Cell]:
    X, y, X_test, y_test = datasets.arrays("usps")
    published = {"Euclidean": {NEIGHBOUR: 5.6, MEMORY: 4.98}}
    published["tangent"] = {NEIGHBOUR: 3.54, MEMORY: 3.98}
    memory = AssociativeMemoryClassifier(DIGIT_DISTANCES[distance])
    for setup, labels in _answers(memory, X, y, X_test).items():
        fields = {"published": published[distance].get(setup), "settings": memory}
        yield Cell.of_labels(y_test, labels, extension=setup == STATIC, **fields).at(setup=setup)
    yield Cell(100 * len(memory.support_) / len(y), "% of images").at(setup=SHARE)
    variants: dict[str, dict[str, Any]] = {
        "one sphere per class": {"spheres": "class"},
        "one sphere per class, no dynamics": {"spheres": "class", "dynamics": False},
        "Gaussian pulses": {"spheres": None},
    }
    for setup, options in variants.items():
        model = AssociativeMemoryClassifier(DIGIT_DISTANCES[distance], **options).fit(X, y)
        extension = model.spheres == "class"
        cell = Cell.of_labels(y_test, model.predict(X_test), extension=extension, settings=model)
        yield cell.at(setup=setup)


@figure_4.step(distance=DIGIT_DISTANCES, images_per_digit=[500], components=[20, 30, 40, 50])
@figure_4.step(distance=DIGIT_DISTANCES, images_per_digit=[60, 200], components=[40])
def some_digits(distance: str, images_per_digit: int, components: int) -> Iterator[Cell]:
    X, y, X_test, y_test = datasets.arrays("usps")
    chosen = np.concatenate(
        [np.flatnonzero(y == digit)[:images_per_digit] for digit in np.unique(y)]
    )
    memory = AssociativeMemoryClassifier(DIGIT_DISTANCES[distance], components)
    answers = _answers(memory, X[chosen], y[chosen], X_test)
    for setup in (NEIGHBOUR, SUPPORT, MEMORY):
        yield Cell.of_labels(y_test, answers[setup], settings=memory).at(setup=setup)


@functools.cache
def _face_cells(distance: str, source: object) -> dict[str, dict[str, Any]]:
    """For each set-up, the arguments of `Cell.of_repeats`. `source` only keys the cache."""
    faces = datasets.load("orl")
    X, y = wavelet_reduce(faces.image.values), faces.label.values
    memory = AssociativeMemoryClassifier(*FACE_DISTANCES[distance])
    values: dict[str, list[float]] = {setup: [] for setup in (*SETUPS, SHARE)}
    for rng in map(np.random.default_rng, range(_SPLITS)):
        people = np.array([rng.permutation(np.flatnonzero(y == person)) for person in np.unique(y)])
        train, test = people[:, :5].ravel(), people[:, 5:].ravel()
        for setup, labels in _answers(memory, X[train], y[train], X[test]).items():
            values[setup].append(100 * np.mean(labels != y[test]))
        values[SHARE].append(100 * len(memory.support_) / len(train))
    return {setup: {"values": each, "settings": repr(memory)} for setup, each in values.items()}


@table_2.step(distance=["Euclidean", "finite tangents"])
def published_faces(distance: str) -> Iterator[Cell]:
    published = (6.0, 5.09) if distance == "Euclidean" else (4.7, 2.77)
    cells = _face_cells(distance, loaded_for("orl"))
    for setup, figure in zip((SUPPORT, MEMORY), published, strict=True):
        yield Cell.of_repeats(**cells[setup], published=figure, reconstruction=True).at(setup=setup)
    yield Cell.of_repeats(**cells[SHARE], unit="% of images").at(setup=SHARE)


@figure_7.step(distance=FACE_DISTANCES)
def all_faces(distance: str) -> Iterator[Cell]:
    for setup in SETUPS:
        extension = setup == STATIC or "derivatives" in distance
        cells = _face_cells(distance, loaded_for("orl"))
        yield Cell.of_repeats(**cells[setup], extension=extension).at(setup=setup)

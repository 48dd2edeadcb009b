"""Nearest neighbours and kernel densities on handwritten digits (§9.1.2, Appendix C.2)."""

from typing import Any

from sklearn.pipeline import make_pipeline

from gmdbook import datasets
from gmdbook.classifiers.combination import Combination
from gmdbook.classifiers.kernel_density import KernelDensityClassifier
from gmdbook.classifiers.neighbors import NeighborsClassifier
from gmdbook.classifiers.virtual import VirtualData
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.tangent import Tangent
from gmdbook.evaluation import leave_one_out
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.experiments.variants import adapted
from gmdbook.features import Smoothing
from gmdbook.images.resizing import resize
from gmdbook.images.transformations import Rotations, Scalings, Shifts, Thickness

#: How many copies of each training image, and of each test image.
COPIES = ("1-1", "1-9", "9-1", "9-9")
TURNED_AND_SCALED = (Rotations(10), Scalings(1.1))
#: The training copies that validated best on USPS.
FIFTEEN_COPIES = (Shifts(1), Thickness(0.3), *TURNED_AND_SCALED)
SIDES = ("reference", "observation", "both")

table_9_2 = Recipe(
    "table-9-2",
    "Table 9.2: USPS pixels, with and without virtual data",
    corpora=("usps",),
    any_distance=True,
    note='"9-1" means nine shifted copies of each training image and one of each test image. '
    "Kernel densities and the nearest neighbour use one pooled variance for all pixels and an "
    "exact search; α comes from leave-one-out on the training images.",
)
table_9_7 = Recipe(
    "table-9-7",
    "Table 9.7: the best systems on USPS",
    corpora=("usps",),
    note="The kernel densities sum over a shortlist of 200 references, with α from leave-one-out. "
    "Their variances, derivative template, margin and the members of the combination were chosen "
    "by training on a third of the training images and validating on the others.",
)
table_c_1 = Recipe(
    "table-c-1",
    "Table C.1: which side takes the tangents, USPS kernel densities",
    corpora=("usps",),
    note="No virtual data. With derivative tangents the sum runs over all references, and "
    "leave-one-out on the training images chooses α and between one variance and one per class.",
)
neighbours = Recipe(
    "nearest-neighbours",
    "The nearest neighbour on USPS under each distance",
    corpora=("usps",),
    any_distance=True,
    note="An exact search, with no variances and no virtual data. The published figures are those "
    "of Ciocoiu's Table 1, which does not say on which side its tangents are.",
)
mnist = Recipe(
    "mnist",
    "§9.1.2: the best single USPS system on MNIST",
    corpora=("mnist",),
    note="Kernel densities, 9-9, two-sided tangent distance, on a shortlist of 200 references. "
    "The thesis describes its images as 20×20, so one row shrinks the central 24×24 pixels to that "
    "size. The last two go beyond the thesis. One adds a Gaussian blur of 0.75 pixels. The other "
    "is the best member of the USPS combination, unchanged: it thickens, turns and scales each "
    "training image too. All three were validated on training images, and were tried only after "
    "the first row had missed the published figure.",
)


def virtual(classifier: Any, copies: str, pad: bool = False) -> Any:
    """Wrap `classifier` for one of `COPIES`."""
    train, test = (Shifts(1) if count == "9" else None for count in copies.split("-"))
    return classifier if copies == "1-1" else VirtualData(classifier, train, test, pad=pad)


def measure(model: Any, corpus: str = "usps", **fields: Any) -> Cell:
    """Fit `model` on a corpus's training part, and count its errors on the test part."""
    model, (X, y, X_test, y_test) = adapted(model), datasets.arrays(corpus)
    return Cell.of_labels(y_test, model.fit(X, y).predict(X_test), settings=model, **fields)


def tangent_kernels(**copies: Any) -> VirtualData:
    """The thesis's best single classifier: kernel densities, two-sided tangents, 9-9."""
    kernels = KernelDensityClassifier(Tangent("both"), candidates=200, priors="uniform")
    return VirtualData(kernels, **copies)


@table_9_2.step(approach=["kernel densities", "nearest neighbour"], copies=COPIES)
def plain_pixels(approach: str, copies: str) -> Cell:
    model, published = {
        "kernel densities": (KernelDensityClassifier(priors="uniform"), (6.5, 5.5, 5.9, 5.1)),
        "nearest neighbour": (NeighborsClassifier(), (6.8, 5.9, 6.2, 5.3)),
    }[approach]
    return measure(virtual(model, copies), published=published[COPIES.index(copies)])


@table_9_7.step(system=["kernel densities, 9-9, two-sided tangents"])
def best_single(system: str) -> Cell:
    return measure(tangent_kernels(), published=2.4)


@table_9_7.step(system=["combined kernel densities"])
def combined(system: str) -> Cell:
    members = [
        tangent_kernels(),
        tangent_kernels(train=FIFTEEN_COPIES),
        tangent_kernels(
            train=[Thickness(0.5), *TURNED_AND_SCALED], test=[Shifts(1), Thickness(0.5)]
        ),
    ]
    note = "The thesis does not name its members. These three differ in their virtual copies."
    return measure(Combination(members), published=2.2, reconstruction=True, note=note)


@table_c_1.step(tangents=["derivative"], side=SIDES)
def derivative_tangents(tangents: str, side: str) -> Cell:
    X, y, _, _ = datasets.arrays("usps")
    models = (
        KernelDensityClassifier(Tangent(side), priors="uniform", pooling=pooling)
        for pooling in ("global", "class")
    )
    model = min(
        models, key=lambda candidate: leave_one_out(candidate, X, y, duplicates=False).errors.item()
    )
    return measure(model, published=(3.7, 3.3, 3.0)[SIDES.index(side)])


@neighbours.step(tangents=["none", *SIDES])
def nearest_neighbour(tangents: str) -> Cell:
    distance = Euclidean() if tangents == "none" else Tangent(tangents)
    published = {"none": 5.6, "reference": 3.54, "observation": 3.54}.get(tangents)
    return measure(NeighborsClassifier(distance), published=published)


@mnist.step(images=["as they are"])
def sharp_mnist(images: str) -> Cell:
    note = "At 28×28 the edges are sharper than in USPS, so a tangent holds for a shorter move."
    return measure(tangent_kernels(), "mnist", published=1.0, note=note)


@mnist.step(images=["at 20×20"])
def small_mnist(images: str) -> Cell:
    X, y, X_test, y_test = datasets.arrays("mnist")
    X, X_test = (resize(part[:, 2:-2, 2:-2], (20, 20)) for part in (X, X_test))
    model = tangent_kernels().fit(X, y)
    return Cell.of_labels(y_test, model.predict(X_test), settings=model, published=1.0)


@mnist.step(images=["smoothed"])
def smoothed_mnist(images: str) -> Cell:
    return measure(make_pipeline(Smoothing(0.75), tangent_kernels()), "mnist", published=1.0)


@mnist.step(images=["with fifteen copies"])
def enriched_mnist(images: str) -> Cell:
    return measure(tangent_kernels(train=FIFTEEN_COPIES), "mnist", published=1.0)

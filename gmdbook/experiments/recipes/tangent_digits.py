"""Nearest neighbours and kernel densities on handwritten digits (§9.1.2, Appendix C.2)."""

from typing import Any

from gmdbook.classifiers.combination import Combination
from gmdbook.classifiers.neighbors import NeighborsClassifier
from gmdbook.classifiers.virtual import VirtualData
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.tangent import Tangent
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.experiments.recipes.usps_systems import (
    COPIES,
    kernels,
    measure,
    tangent_kernels,
    usps_recipe,
    virtual,
)
from gmdbook.images.transformations import Rotations, Scalings, Shifts, Thickness

TURNED_AND_SCALED = (Rotations(10), Scalings(1.1))
#: The training copies that validated best on USPS.
FIFTEEN_COPIES = (Shifts(1), Thickness(0.3), *TURNED_AND_SCALED)
SIDES = ("reference", "observation", "both")

table_9_2 = usps_recipe(
    "table-9-2",
    "Table 9.2: USPS pixels, with and without virtual data",
    '"9-1" means nine shifted copies of each training image and one of each test image. Training '
    "copies are 18×18, and test copies are joined by the plain sum (6.5). All four classifiers "
    "weight the pixels by globally pooled variances. The kernel densities and the nearest "
    "neighbour take those of single densities, and α comes from leave-one-out on the training "
    "images.",
    any_distance=True,
)
table_9_7 = usps_recipe(
    "table-9-7",
    "Table 9.7: the best systems on USPS",
    "Two-sided tangents are measured on a shortlist of 200 references. The kernel densities take α "
    "from leave-one-out. The members of the combination were chosen by training on a third of the "
    "training images and validating on the others.",
)
table_c_1 = usps_recipe(
    "table-c-1",
    "Table C.1: which side takes the tangents, USPS kernel densities",
    "No virtual data. The sum runs over all references, with α from leave-one-out.",
)
neighbours = Recipe(
    "nearest-neighbours",
    "The nearest neighbour on USPS under each distance",
    corpora=("usps",),
    any_distance=True,
    note="An exact search, with no variances and no virtual data. The published figures are those "
    "of Ciocoiu's Table 1, whose tangents are the stored images'.",
)
mnist = Recipe(
    "mnist",
    "§9.1.2: the best single USPS system on MNIST",
    corpora=("mnist",),
    note="The kernel densities of Table 9.7, unchanged: 9-9, with two-sided tangents on a "
    "shortlist of 200 references.",
)
mnist_copies = Recipe(
    "mnist-copies",
    "Beyond §9.1.2: kernel densities with fifteen training copies on MNIST",
    corpora=("mnist",),
    note="A member of the USPS combination, which thickens, turns and scales each training image "
    "too. It was tried only after the thesis's system had missed the published figure.",
)


def with_copies(classifier: Any, copies: str) -> Any:
    """Wrap `classifier` for one of `COPIES`, so that it can suit its α to them."""
    train, test = copies.split("-")
    return virtual(classifier, train, test=Shifts(1) if test == "9" else None)


def best_single(**options: Any) -> VirtualData:
    """The thesis's best single classifier: kernel densities, two-sided tangents, 9-9."""
    return virtual(tangent_kernels(), "9").set_params(**options)


@table_9_2.step(approach=["kernel densities", "nearest neighbour"], copies=COPIES)
def plain_pixels(approach: str, copies: str) -> Cell:
    nearest = NeighborsClassifier(covariance="diag", variance_floor=kernels().variance_floor)
    model, published = {
        "kernel densities": (kernels(), (6.5, 5.5, 5.9, 5.1)),
        "nearest neighbour": (nearest, (6.8, 5.9, 6.2, 5.3)),
    }[approach]
    return measure(with_copies(model, copies), published=published[COPIES.index(copies)])


@table_9_7.step(system=["kernel densities, 9-9, two-sided tangents"])
def published_kernels(system: str) -> Cell:
    return measure(best_single(), published=2.4)


@table_9_7.step(system=["kernel densities, 9-9, two-sided tangents, one variance, no margin"])
def default_kernels(system: str) -> Cell:
    return measure(best_single(pad=False, classifier__covariance="spherical"), extension=True)


@table_9_7.step(system=["combined kernel densities"])
def combined(system: str) -> Cell:
    members = [
        best_single(),
        best_single(train=FIFTEEN_COPIES),
        best_single(train=[Thickness(0.5), *TURNED_AND_SCALED], test=[Shifts(1), Thickness(0.5)]),
    ]
    note = "The thesis does not name its members. These three differ in their virtual copies."
    return measure(Combination(members), published=2.2, reconstruction=True, note=note)


@table_c_1.step(tangents=["derivative"], side=SIDES)
def derivative_tangents(tangents: str, side: str) -> Cell:
    published = (3.7, 3.3, 3.0)[SIDES.index(side)]
    return measure(tangent_kernels(side, candidates=None), published=published)


@neighbours.step(tangents=["none", *SIDES])
def nearest_neighbour(tangents: str) -> Cell:
    distance = Euclidean() if tangents == "none" else Tangent(tangents)
    published = {"none": 5.6, "reference": 3.54}.get(tangents)
    return measure(NeighborsClassifier(distance), published=published)


@mnist.step(images=["as they are"])
def sharp_mnist(images: str) -> Cell:
    note = "At 28×28 the edges are sharper than in USPS, so a tangent holds for a shorter move."
    return measure(best_single(), "mnist", published=1.0, note=note)


@mnist_copies.step(images=["with fifteen copies"])
def enriched_mnist(images: str) -> Cell:
    return measure(best_single(train=FIFTEEN_COPIES), "mnist", extension=True)

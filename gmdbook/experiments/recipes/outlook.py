"""Two ideas of the thesis's outlook (chapter 11), and a result that needs no download."""

from gmdbook.classifiers.kernel_density import KernelDensityClassifier
from gmdbook.classifiers.neighbors import NeighborsClassifier
from gmdbook.classifiers.virtual import VirtualData
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.shift_manifold import ShiftManifold
from gmdbook.distances.tangent import Tangent
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.experiments.recipes.tangent_digits import SIDES
from gmdbook.experiments.recipes.usps_systems import measure

_DISTANCES = {
    "Euclidean": Euclidean(),
    "two shift tangents": Tangent(tangents=("horizontal", "vertical")),
    "exact shifts": ShiftManifold(r=1),
    "seven tangents": Tangent(),
}

manifold = Recipe(
    "shift-manifold",
    "Chapter 11: the exact manifold of shifts against its tangents, USPS",
    corpora=("usps",),
    any_distance=True,
    note="The nearest neighbour on a shortlist of 200. Exact shifts reach one pixel each way.",
)
prior = Recipe(
    "learned-prior",
    "Chapter 11: a learned prior over the virtual test samples, USPS kernel densities, 1-9",
    corpora=("usps",),
    any_distance=True,
    note="The nine weights of (6.4) are fitted on a fifth of the training images.",
)
sample = Recipe(
    "sample",
    "The nearest neighbour on the embedded sample under each distance",
    corpora=("sample",),
    any_distance=True,
    note="An exact search. Chapter 9 measures one of these cells again each time that it runs.",
)


@manifold.step(distance=list(_DISTANCES))
def shifts(distance: str) -> Cell:
    return measure(NeighborsClassifier(_DISTANCES[distance], candidates=200))


@prior.step(prior=["no copies", "uniform", "learned"])
def weighted_copies(prior: str) -> Cell:
    kernels = KernelDensityClassifier(priors="uniform")
    copies = VirtualData(kernels, train=None, weights="learn" if prior == "learned" else None)
    return measure(kernels if prior == "no copies" else copies)


@sample.step(tangents=["none", *SIDES])
def on_the_sample(tangents: str) -> Cell:
    distance = Euclidean() if tangents == "none" else Tangent(tangents)
    return measure(NeighborsClassifier(distance), "sample")

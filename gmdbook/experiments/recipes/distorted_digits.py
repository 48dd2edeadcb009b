"""The image distortion model on handwritten digits (§5.2, chapter 11)."""

from collections.abc import Iterator

from gmdbook import datasets
from gmdbook.classifiers.kernel_density import KernelDensityClassifier
from gmdbook.classifiers.neighbors import NeighborsClassifier
from gmdbook.distances.distortion import Distortion
from gmdbook.evaluation import leave_one_out, sweep
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.experiments.recipes.usps_systems import measure
from gmdbook.search.learned_costs import learn_distortion_costs

_METHOD = (
    "Kernel densities on a shortlist of 100, without virtual data. The distance is that of "
    "Keysers, Deselaers, Gollan and Ney (2007); its radius, 5×5 context and normalisation were "
    "chosen on held-out training images."
)
usps = Recipe(
    "gradient-context-usps", "The gradient-context distance on USPS", ("usps",), note=_METHOD
)
mnist = Recipe(
    "gradient-context-mnist", "The gradient-context distance on MNIST", ("mnist",), note=_METHOD
)
learned_costs = Recipe(
    "learned-costs",
    "Chapter 11: the distortion model's cost function, learned on USPS",
    corpora=("usps",),
    note="The nearest neighbour on grey values, among a Euclidean shortlist of 100. The costs are "
    "learned from the training images, and delta is chosen by leave-one-out on them.",
)


def _gradient_context(corpus: str, r: int) -> Cell:
    distance = Distortion(r, context=2, gradients=True, normalize=True)
    return measure(KernelDensityClassifier(distance, candidates=100), corpus)


@usps.step(approach=["gradient context"])
def on_usps(approach: str) -> Cell:
    return _gradient_context("usps", 2)


@mnist.step(approach=["gradient context"])
def on_mnist(approach: str) -> Cell:
    return _gradient_context("mnist", 3)


@learned_costs.step(r=[1, 2])
def by_cost_function(r: int) -> Iterator[Cell]:
    X, y, _, _ = datasets.arrays("usps")
    free, grid = Distortion(r), {"distance__delta": [0.01, 0.03, 0.1, 0.3, 1.0]}
    model = NeighborsClassifier(free, candidates=100)
    errors = sweep(model, grid, X, y, leave_one_out, duplicates=False).error
    distances = {
        "none": free,
        "delta": free.replace(delta=errors.idxmin().item()),
        "learned": learn_distortion_costs(X, y, free),
    }
    for costs, distance in distances.items():
        yield measure(NeighborsClassifier(distance, candidates=100)).at(costs=costs)

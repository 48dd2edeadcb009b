"""The thesis's systems that several USPS recipes share, and how they are tested.

Unless a caller says otherwise they are as published: uniform priors, one diagonal covariance for
all densities, 18×18 images where there are training copies, and the plain sum (6.5).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gmdbook import datasets
from gmdbook.classifiers.kernel_density import KernelDensityClassifier
from gmdbook.classifiers.mixture import MixtureClassifier
from gmdbook.classifiers.virtual import VirtualData
from gmdbook.distances.tangent import Tangent
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.experiments.recipes.settings import CHOSEN, FEW
from gmdbook.experiments.variants import adapted
from gmdbook.features.lda import LDA
from gmdbook.images.transformations import Shifts

#: How many copies of each training image, and of each test image.
COPIES = ("1-1", "1-9", "9-1", "9-9")
#: The most densities per class, for one and for nine copies. The thesis has about 1,000 for nine.
DENSITIES = {"1": CHOSEN["densities without copies"], "9": 1024}
#: p(α) over the nine shifts: uniform, or binomial along each axis. The unshifted image is first.
SHIFT_PRIORS = {"uniform": None, "peaked": (4, 1, 2, 1, 2, 2, 1, 2, 1)}
VALIDATED = (
    "The settings that the thesis leaves open come from the recipes named validation-*, which see "
    "only training images."
)


def usps_recipe(name: str, title: str, note: str, any_distance: bool = False) -> Recipe:
    """A recipe for these systems."""
    return Recipe(name, title, ("usps",), note=f"{note} {VALIDATED}", any_distance=any_distance)


def mixture(n_densities: int, **settings: Any) -> MixtureClassifier:
    """The baseline system."""
    floor = CHOSEN["floor, single densities" if n_densities == 1 else "floor, mixtures"]
    return MixtureClassifier(n_densities, priors="uniform", **{"variance_floor": floor, **settings})


def kernels(**settings: Any) -> KernelDensityClassifier:
    """Kernel densities on the pooled variances of single densities, times α (4.25)."""
    usual = {"covariance": "diag", "variance_floor": CHOSEN["floor, kernel densities"]}
    return KernelDensityClassifier(priors="uniform", **usual | settings)


def tangent_kernels(side: str = "both", **settings: Any) -> KernelDensityClassifier:
    """Kernel densities with tangent distance, by default on a shortlist."""
    usual = {"candidates": 200, "variance_floor": CHOSEN["floor, tangent kernels"]}
    return kernels(distance=Tangent(side), **usual | settings)


def size_of(n_densities: int) -> str:
    """Whether so many densities per class are "single", "few" or "many"."""
    return "single" if n_densities == 1 else "few" if n_densities <= FEW else "many"


def lda_39(size: str = "many", shrinkage: float | None = None) -> LDA:
    """The thesis's feature reduction, by default with the shrinkage for models of that `size`."""
    return LDA(39, pseudoclasses=4, shrinkage=shrinkage or CHOSEN[f"shrinkage, {size} densities"])


def lda_mixture(n_densities: int, **settings: Any) -> MixtureClassifier:
    """The baseline system behind LDA, or with ``projection=None`` on finished features."""
    usual = {"projection": lda_39(size_of(n_densities)), "variance_floor": CHOSEN["floor, LDA"]}
    return mixture(n_densities, **usual | settings)


def virtual(classifier: Any, train: str, **options: Any) -> VirtualData:
    """`classifier` for `train` ("1" or "9") copies, and nine of each test image."""
    usual: dict[str, Any] = {"train": Shifts(1), "pad": True} if train == "9" else {"train": None}
    return VirtualData(classifier, **usual | options)


def fit_virtual(classifier: Any, train: str, **options: Any) -> VirtualData:
    """`virtual`, fitted on USPS."""
    X, y, _, _ = datasets.arrays("usps")
    return virtual(adapted(classifier), train, **options).fit(X, y)


def with_votes(model: VirtualData, votes: tuple[float, str]) -> VirtualData:
    """A fitted `model` whose test copies have this temperature and p(α). The thesis has neither."""
    return model.with_settings(temperature=votes[0], weights=SHIFT_PRIORS[votes[1]])


def tested(model: Any, corpus: str = "usps", **fields: Any) -> Cell:
    """The errors of a fitted `model` on a corpus's test images."""
    _, _, X_test, y_test = datasets.arrays(corpus)
    return Cell.of_labels(y_test, model.predict(X_test), settings=model, **fields)


def measure(model: Any, corpus: str = "usps", **fields: Any) -> Cell:
    """Fit `model` on a corpus's training part, and count its errors on the test part."""
    X, y, _, _ = datasets.arrays(corpus)
    return tested(adapted(model).fit(X, y), corpus, **fields)


def both_tests(
    model: VirtualData, train: str, published: Any = None, **fields: Any
) -> Iterator[Cell]:
    """A cell without virtual test samples and one with. `published` follows `COPIES`."""
    for test, system in (("1", model.with_settings(test=None)), ("9", model)):
        copies = f"{train}-{test}"
        figure = published and published[COPIES.index(copies)]
        yield tested(system, published=figure, **fields).at(copies=copies)


def along_stages(model: VirtualData) -> Iterator[Cell]:
    """A cell for each stage of a fitted mixture, without virtual test samples."""
    for size in model.classifier_.stage_sizes_:
        stage = model.with_settings(test=None, classifier__n_densities=size)
        yield tested(stage).at(densities=10 * size)


def lda_features(
    lda: LDA, arrays: tuple[Any, ...], lda_train: str = "9", train: str = "9", pad: bool = True
) -> tuple[Any, ...]:
    """Training and test `arrays` as features, with that many copies for LDA and for training."""
    X, y, X_test, y_test = arrays
    fitted = virtual(lda_mixture(1, projection=lda), lda_train, pad=pad).fit(X, y)
    margin = [(0, 0), (int(pad), int(pad)), (int(pad), int(pad))]
    X, X_test = (np.pad(part, margin, constant_values=fitted.background_) for part in (X, X_test))
    if train == "9":
        X, y = np.concatenate(Shifts(1)(X)), np.tile(y, 9)
    lda = fitted.classifier_.projection_
    return lda.transform(X), y, lda.transform(X_test), y_test


def with_mmi(model: MixtureClassifier, X: Any, y: Any, **settings: Any) -> MixtureClassifier:
    """A copy of the fitted `model`, trained on by MMI."""
    other = model.with_settings()
    return other.set_params(training="mmi", warm_start=True, max_iter=0, **settings).fit(X, y)

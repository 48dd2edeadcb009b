"""The mixture systems that several USPS recipes share, and how they are tested."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from gmdbook import datasets
from gmdbook.classifiers.mixture import MixtureClassifier
from gmdbook.classifiers.virtual import VirtualData
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.experiments.recipes.tangent_digits import COPIES
from gmdbook.experiments.variants import adapted
from gmdbook.features.lda import LDA
from gmdbook.images.transformations import Shifts

#: The densities per class, for one and for nine copies of each image: one for about seven images.
DENSITIES = {"1": 128, "9": 1024}
CHOSEN = (
    "Floors, shrinkage and tangents were chosen by training on a third to two thirds of the "
    "training images and validating on the others. For 1-9, the temperature and p(α) of (6.4) are "
    "chosen on the last third as the recipe runs."
)
#: LDA's shrinkage for one density per class, for a few, and for many.
SINGLE, FEW, MANY = 0.01, 1.0, 3.0
#: p(α) over the nine shifts: uniform, or binomial along each axis. The unshifted image is first.
_SHIFT_PRIORS = (np.ones(9), np.array([4.0, 1, 2, 1, 2, 2, 1, 2, 1]))


def usps_recipe(name: str, title: str, note: str) -> Recipe:
    """A recipe for mixtures on USPS."""
    return Recipe(name, title, corpora=("usps",), note=f"{note} {CHOSEN}")


def mixture(n_densities: int, **settings: Any) -> MixtureClassifier:
    """The baseline system: uniform priors, and variances pooled over everything."""
    return MixtureClassifier(n_densities, priors="uniform", **{"variance_floor": 0.5, **settings})


def lda_39(shrinkage: float = MANY) -> LDA:
    """The thesis's feature reduction."""
    return LDA(39, pseudoclasses=4, shrinkage=shrinkage)


def lda_mixture(
    n_densities: int, shrinkage: float | None = MANY, **settings: Any
) -> MixtureClassifier:
    """The baseline system behind LDA, or with no `shrinkage` on finished features."""
    projection = None if shrinkage is None else lda_39(shrinkage)
    return mixture(n_densities, projection=projection, **{"variance_floor": 0.3, **settings})


def fit_virtual(classifier: Any, train: str, **options: Any) -> VirtualData:
    """`classifier` on `train` ("1" or "9") copies of USPS, ready for nine of each test image."""
    X, y, _, _ = datasets.arrays("usps")
    return VirtualData(adapted(classifier), Shifts(1) if train == "9" else None, **options).fit(
        X, y
    )


def best_lda_system(train: str = "9") -> VirtualData:
    """Many densities on LDA-39, fitted. LDA has evened the variances, so one serves for all."""
    return fit_virtual(lda_mixture(DENSITIES[train], covariance="spherical"), train, temperature=5)


def with_validated_votes(model: VirtualData) -> VirtualData:
    """`model` on USPS, with the p(α) and temperature that suit the last third of the training set.

    A classifier that has seen no shifts is still sure of every copy, so the plain sum (6.5) is a
    vote in which eight poor copies outweigh the good one. Softer posteriors, or a peaked p(α),
    prevent that.
    """
    X, y, _, _ = datasets.arrays("usps")
    kept = 2 * len(y) // 3
    trial = clone(model).fit(X[:kept], y[:kept])

    def accuracy(choice: tuple[np.ndarray, int]) -> float:
        return trial.with_settings(weights=choice[0], temperature=choice[1]).score(
            X[kept:], y[kept:]
        )

    weights, temperature = max(itertools.product(_SHIFT_PRIORS, (1, 4, 16, 64)), key=accuracy)
    return clone(model).set_params(weights=weights, temperature=temperature).fit(X, y)


def tested(model: Any, **fields: Any) -> Cell:
    """The errors of a fitted `model` on the USPS test images."""
    _, _, X_test, y_test = datasets.arrays("usps")
    return Cell.of_labels(y_test, model.predict(X_test), settings=model, **fields)


def both_tests(
    model: VirtualData, train: str, published: Any, notes: dict[str, str] | None = None
) -> Iterator[Cell]:
    """A cell without virtual test samples and one with. `published` follows `COPIES`."""
    voting = with_validated_votes(VirtualData(model.classifier, None)) if train == "1" else model
    for test, system in (("1", model.with_settings(test=None)), ("9", voting)):
        copies = f"{train}-{test}"
        figure = published and published[COPIES.index(copies)]
        yield tested(system, published=figure, note=(notes or {}).get(copies, "")).at(copies=copies)


def along_stages(model: VirtualData) -> Iterator[Cell]:
    """A cell for each stage of a fitted mixture, without virtual test samples."""
    for size in model.classifier_.stage_sizes_:
        yield tested(model.with_settings(test=None, classifier__n_densities=size)).at(
            densities=10 * size
        )


def lda_features(
    lda_train: str = "9", train: str = "9", pad: bool = True, shrinkage: float = MANY
) -> tuple[Any, ...]:
    """The training and test features and labels, with that many copies for LDA and for training."""
    X, y, X_test, y_test = datasets.arrays("usps")
    fitted = fit_virtual(lda_mixture(1, shrinkage), lda_train, pad=pad)
    margin = [(0, 0), (int(pad), int(pad)), (int(pad), int(pad))]
    X, X_test = (np.pad(part, margin, constant_values=fitted.background_) for part in (X, X_test))
    if train == "9":
        X, y = np.concatenate(Shifts(1)(X)), np.tile(y, 9)
    lda = fitted.classifier_.projection_
    return lda.transform(X), y, lda.transform(X_test), y_test

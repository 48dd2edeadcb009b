"""Invariant features: the blood cells of §9.1.4, and the digits on which they gain nothing."""

from collections.abc import Iterator
from typing import Any

import xarray as xr
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from gmdbook import datasets, evaluation
from gmdbook.classifiers.mixture import MixtureClassifier
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.features import (
    LDA,
    AngularSpectrum,
    FourierMellin,
    GradientOrientations,
    HuMoments,
    OrientationPatterns,
    PowerSpectrum,
    ZernikeMoments,
)

_CELL_FEATURES = {
    "Fourier-Mellin": FourierMellin(exponent=2, window=False),
    "Fourier-Mellin, amplitudes in a window": FourierMellin(),
    "angular spectrum": AngularSpectrum(),
    "polar patterns": OrientationPatterns(128, (4, 1), (8, 24), "linear", polar=True),
}
_DIGIT_FEATURES = {
    "pixels": None,
    "power spectrum": PowerSpectrum(exponent=1),
    "Fourier-Mellin": FourierMellin(),
    "Hu moments": HuMoments(),
    "Zernike moments": ZernikeMoments(),
    "gradient orientations": GradientOrientations(),
}
_PUBLISHED = {"mixtures": 18.8, "LDA-47": 15.3, "LDA-47, reject": 13.6, "rejected": 2.4}

blood_cells = Recipe(
    "blood-cells",
    "§9.1.4: red blood cells by invariant features, LDA and a reject rule",
    corpora=("blood-cells",),
    stand_in_for="the thesis's red blood cells",
    note="Mixtures of up to 8 densities per class, on the features themselves and on 47 LDA "
    "components from 16 pseudoclasses per class. A cell is rejected unless its best class is 1.2 "
    "times as probable as the second. Both splits have ten folds; the second keeps each smear in "
    "one fold. The thesis's features are the first: power spectra of the whole image. The corpus "
    "has no fixed test part, so its images also served while the other features were designed.",
)


@blood_cells.step(features=_CELL_FEATURES, split=["ten-fold", "by smear"])
def cell_chain(features: str, split: str) -> Iterator[Cell]:
    data = datasets.load("blood-cells")
    groups = data.group.values if split == "by smear" else None
    extension = features != "Fourier-Mellin"
    published = _PUBLISHED if split == "ten-fold" and not extension else {}

    def cell(result: xr.Dataset, chain: str, model: Pipeline) -> Cell:
        tested = result.get("accepted", ...)
        true, predicted = (result[name][tested] for name in ("true", "predicted"))
        known = {"published": published.get(chain), "extension": extension, "settings": model}
        return Cell.of_labels(true, predicted, **known).at(chain=chain)

    for chain, projection in {"mixtures": None, "LDA-47": LDA(47, pseudoclasses=16)}.items():
        model = make_pipeline(_CELL_FEATURES[features], MixtureClassifier(projection=projection))
        result = evaluation.k_fold(
            model, data.image.values, data.label.values, 10, groups, duplicates=False
        )
        yield cell(result, chain, model)
    careful = evaluation.reject(result, 1.2)
    yield cell(result.assign(accepted=careful.accepted), "LDA-47, reject", model)
    refused = int((~careful.accepted).sum()), data.sizes["sample"]
    figure = published.get("rejected")
    rejected = Cell.of_counts(*refused, "% rejected", published=figure, extension=extension)
    yield rejected.at(chain="rejected")


digit_features = Recipe(
    "usps-invariant-features",
    "§9.1.2: Fourier and moment features gain nothing on USPS",
    corpora=("usps",),
    note="Each kind of feature goes through LDA with 4 pseudoclasses per digit, and into mixtures "
    "whose size is chosen on a validation fifth, without virtual data. The thesis names no "
    "figures. Gradient orientations, which forgive only small changes, are there for contrast.",
)


@digit_features.step(features=_DIGIT_FEATURES)
def digit_chain(features: str) -> Cell:
    X, y, X_test, y_test = datasets.arrays("usps")
    model: Any = MixtureClassifier("auto", projection=LDA(pseudoclasses=4))
    if (transformer := _DIGIT_FEATURES[features]) is not None:
        model = make_pipeline(clone(transformer), model)
    return Cell.of_labels(y_test, model.fit(X, y).predict(X_test), settings=model)

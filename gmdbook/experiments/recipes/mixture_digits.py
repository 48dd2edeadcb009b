"""Gaussian mixtures and LDA on USPS (§9.1.2.1, Appendix C.1)."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from sklearn.ensemble import AdaBoostClassifier

from gmdbook import datasets
from gmdbook.classifiers.kernel_density import KernelDensityClassifier
from gmdbook.experiments.declaration import Cell
from gmdbook.experiments.recipes.settings import CHOSEN, FEW
from gmdbook.experiments.recipes.tangent_digits import table_9_2, with_copies
from gmdbook.experiments.recipes.usps_systems import (
    COPIES,
    DENSITIES,
    along_stages,
    both_tests,
    fit_virtual,
    lda_39,
    lda_features,
    lda_mixture,
    measure,
    mixture,
    size_of,
    tested,
    usps_recipe,
    with_mmi,
    with_votes,
)

#: The densities in all, and the thesis's errors: ML on training and test data, then MMI on both.
_TABLE_9_5 = {
    10: (17.0, 13.1, 11.4, 10.2),
    20: (13.1, 12.0, 6.4, 8.1),
    40: (10.3, 9.9, 3.9, 6.8),
    80: (8.2, 9.2, 2.2, 5.8),
    160: (6.4, 8.5, 1.2, 6.3),
    320: (4.6, 6.8, 0.34, 5.9),
    640: (3.3, 6.2, 0.02, 5.7),
    1280: (2.2, 5.6, 0.02, 5.4),
    4965: (0.66, 5.2, 0.01, 4.7),
    8266: (0.38, 4.5, 0.01, 4.5),
    10360: (0.38, 4.6, 0.01, 4.6),
}


table_9_3 = usps_recipe(
    "table-9-3",
    "Table 9.3: 39 LDA features of USPS, with and without virtual data",
    f"As Table 9.2, with four pseudoclasses per digit. The mixtures have up to {DENSITIES['1']} "
    "densities per class, or 1,024 with nine copies. The kernel densities and the nearest "
    "neighbour take these mixtures' variances (4.25). Softened votes give the test copies a "
    "temperature, and perhaps a p(α) that favours the unshifted image.",
)
table_9_4 = usps_recipe(
    "table-9-4",
    "Table 9.4: virtual training data for the LDA, the mixtures, both or neither",
    "39 LDA features and no virtual test samples. The 18×18 images have a blank margin.",
)
table_9_5 = usps_recipe(
    "table-9-5",
    "Table 9.5: maximum likelihood against MMI, USPS, LDA-39, 9-1",
    "Fifty MMI steps with h = 5. Each class may have a tenth of the densities. Training errors "
    "count all nine copies. Our extension gives each density a step constant of its own, where "
    "(4.21) takes the largest for all.",
)
figure_9_2 = usps_recipe(
    "figure-9-2",
    "Figure 9.2: error against densities, with and without virtual test samples",
    "Mixtures on 39 LDA features, whose shrinkage suits their size. Densities are the most allowed "
    "in all.",
)
figure_9_4 = usps_recipe(
    "figure-9-4",
    "Figure 9.4: kernel densities against α, USPS, LDA-39, 9-1",
    "α multiplies the variances of a mixture of about 10,000 densities, trained without a floor.",
)
figure_c_1 = usps_recipe(
    "figure-c-1",
    "Figure C.1: a diagonal against a full pooled covariance, USPS, LDA-39, 9-1",
    "Densities are the most allowed in all.",
)
boosting = usps_recipe(
    "adaboost",
    "§9.1.2: AdaBoost against virtual test samples, USPS, LDA-39",
    "Ten rounds of scikit-learn's AdaBoost, which trains the mixtures through sample weights.",
)
splitting = usps_recipe(
    "discriminative-splitting",
    "Chapter 11: splitting the densities that make the errors, USPS, LDA-39, 9-1",
    "Both are trained by maximum likelihood; densities are the most allowed in all.",
)


@table_9_2.step(approach=["single densities", "mixture densities"])
def mixtures_on_pixels(approach: str) -> Iterator[Cell]:
    single = approach == "single densities"
    published = (19.5, 18.3, 22.3, 21.5) if single else (8.0, 6.6, 6.4, 6.0)
    for train, size in DENSITIES.items():
        yield from both_tests(fit_virtual(mixture(1 if single else size), train), train, published)


@table_9_3.step(approach=["single densities"])
def singles_on_lda(approach: str) -> Iterator[Cell]:
    for train in DENSITIES:
        yield from both_tests(fit_virtual(lda_mixture(1), train), train, (12.8, 12.4, 13.1, 11.7))


@table_9_3.step()
def mixtures_on_lda() -> Iterator[Cell]:
    models = {train: fit_virtual(lda_mixture(size), train) for train, size in DENSITIES.items()}
    for train, model in models.items():
        for cell in both_tests(model, train, (6.7, 5.9, 4.5, 3.4)):
            yield cell.at(approach="mixture densities")
    for train, model in models.items():
        cell = tested(with_votes(model, CHOSEN[f"votes, LDA, {train}-9"]), extension=True)
        yield cell.at(approach="mixture densities, softened votes", copies=f"{train}-9")


@table_9_3.step(approach=["kernel densities", "nearest neighbour"], copies=COPIES)
def references_on_lda(approach: str, copies: str) -> Cell:
    # The nearest neighbour is the limit of narrow kernels (§4.3), so it has their variances.
    nearest = approach == "nearest neighbour"
    alpha: float | str = 1e-4 if nearest else "auto"
    published = (7.0, 5.9, 4.9, 3.6) if nearest else (6.3, 5.3, 4.2, 3.4)
    variances = lda_mixture(DENSITIES[copies[0]])
    model = KernelDensityClassifier(alpha=alpha, priors="uniform", variance_from=variances)
    return measure(with_copies(model, copies), published=published[COPIES.index(copies)])


@table_9_4.step(size=["16×16", "18×18"], virtual=["neither", "mixtures", "LDA", "both"])
def where_copies_help(size: str, virtual: str) -> Cell:
    lda_train, train, published = {
        "neither": ("1", "1", (6.7, 7.4)),
        "mixtures": ("1", "9", (6.3, 5.5)),
        "LDA": ("9", "1", (5.4, 5.9)),
        "both": ("9", "9", (5.0, 4.5)),
    }[virtual]
    pad = size == "18×18"
    X, y, X_test, y_test = lda_features(lda_39(), datasets.arrays("usps"), lda_train, train, pad)
    model = lda_mixture(DENSITIES[train], projection=None).fit(X, y)
    return Cell.of_labels(y_test, model.predict(X_test), published=published[pad], settings=model)


@table_9_5.step()
def likelihood_and_mmi() -> Iterator[Cell]:
    sizes = "single", "few", "many"
    features_for = {size: lda_features(lda_39(size), datasets.arrays("usps")) for size in sizes}
    own = {"step_constant": "density", "h": CHOSEN["h, a step constant per density"]}
    for total, figures in _TABLE_9_5.items():
        count = round(total / 10)
        X, y, X_test, y_test = features_for[size_of(count)]
        floor = CHOSEN["floor, LDA" if count == 1 else f"floor, MMI, {size_of(count)} densities"]
        start = lda_mixture(count, projection=None, variance_floor=floor).fit(X, y)
        published = iter(figures)
        criteria: dict[str, Any] = {"ML": None, "MMI": {}}
        # Larger models have next to no training errors left, and take most of the time.
        criteria |= {"MMI per density": own} if total <= 1280 else {}
        for criterion, settings in criteria.items():
            model = start if settings is None else with_mmi(start, X, y, **settings)
            for part, features, labels in (("training", X, y), ("test", X_test, y_test)):
                fields = {"published": next(published, None), "extension": settings is own}
                cell = Cell.of_labels(labels, model.predict(features), settings=model, **fields)
                # Paired tests need only the test answers, and the others would fill megabytes.
                cell = cell if part == "test" else dataclasses.replace(cell, answers=None)
                yield cell.at(criterion=criterion, part=part, densities=total)


@figure_9_2.step()
def density_count() -> Iterator[Cell]:
    published = {1: (None, None, 13.1, 11.7), 1024: (None, None, 4.5, 3.4)}
    for most in (1, FEW, 2048):
        model = fit_virtual(lda_mixture(most), "9")
        for count in model.classifier_.stage_sizes_:
            if size_of(count) == size_of(most):
                stage = model.with_settings(classifier__n_densities=count)
                for cell in both_tests(stage, "9", published.get(count)):
                    yield cell.at(densities=10 * count)


@figure_9_4.step()
def kernel_width() -> Iterator[Cell]:
    X, y, X_test, y_test = lda_features(lda_39(), datasets.arrays("usps"))
    variances = mixture(DENSITIES["9"], variance_floor=1e-6)
    model = KernelDensityClassifier(alpha=1, priors="uniform", variance_from=variances).fit(X, y)
    references = model.references_
    for alpha in (0.25, 0.5, 1, 2, 3, 4, 5.1, 7, 10, 14, 20):
        widened = references.reweighted(variance_factors=alpha * references.variance_factors)
        predicted = model.classes_[widened.class_scores(X_test).log_sum.argmax(axis=1)]
        cell = Cell.of_labels(y_test, predicted, published=4.2 if alpha == 5.1 else None)
        yield cell.at(approach="kernel densities", alpha=alpha)
    nearest = model.classes_[references.labels[references.nearest(X_test, 1)[1][:, 0]]]
    yield Cell.of_labels(y_test, nearest, published=4.9).at(approach="nearest neighbour")


@figure_c_1.step(covariance=["diag", "full"])
def diagonal_or_full(covariance: str) -> Iterator[Cell]:
    # The floor is added to a whole matrix, so it is kept small for both.
    model = lda_mixture(DENSITIES["9"], covariance=covariance, variance_floor=0.1)
    return along_stages(fit_virtual(model, "9"))


@boosting.step()
def boosted() -> Iterator[Cell]:
    plain = fit_virtual(lda_mixture(DENSITIES["9"]), "9")
    yield tested(plain.with_settings(test=None), published=4.5).at(approach="mixtures, 9-1")
    X, y, X_test, y_test = lda_features(lda_39(), datasets.arrays("usps"))
    member = lda_mixture(DENSITIES["9"], projection=None)
    model = AdaBoostClassifier(member, n_estimators=10, random_state=0)
    fields = {"published": 4.2, "settings": model, "reconstruction": True}
    yield Cell.of_labels(y_test, model.fit(X, y).predict(X_test), **fields).at(
        approach="AdaBoost, 9-1"
    )
    yield tested(plain, published=3.4).at(approach="virtual test samples, 9-9")


@splitting.step(splitting=["likelihood", "discriminative"])
def which_to_split(splitting: str) -> Iterator[Cell]:
    model = lda_mixture(128, projection=lda_39("few"), splitting=splitting)
    return along_stages(fit_virtual(model, "9"))

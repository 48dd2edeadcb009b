"""The probabilistic tangent framework on USPS (§9.1.2.2, Appendix C.2)."""

from collections.abc import Iterator
from typing import Any

from gmdbook import datasets
from gmdbook.classifiers.mixture import MixtureClassifier
from gmdbook.densities.mixtures.tangents import LocalTangents
from gmdbook.distances.tangent import Tangent
from gmdbook.experiments.declaration import Cell
from gmdbook.experiments.recipes.settings import CHOSEN, LOW_FLOOR
from gmdbook.experiments.recipes.tangent_digits import table_9_7, table_c_1
from gmdbook.experiments.recipes.usps_systems import (
    DENSITIES,
    along_stages,
    both_tests,
    fit_virtual,
    kernels,
    lda_39,
    lda_mixture,
    measure,
    mixture,
    tangent_kernels,
    tested,
    usps_recipe,
    with_votes,
)

table_9_6 = usps_recipe(
    "table-9-6",
    "Table 9.6: mixtures with tangent variance and tangent distance, USPS pixels",
    "The three published rows share one training, and so one variance floor. The tangents are the "
    "means'. The floor does much of the tangent variance's work, so two rows repeat the comparison "
    f"with a low floor of {LOW_FLOOR} of the mean variance. Softened votes are as in Table 9.3.",
)
figure_9_5 = usps_recipe(
    "figure-9-5",
    "Figure 9.5: empirical against tangent variance, USPS pixels on 18×18, 9-1",
    "Both curves come from one training with a low variance floor, so that only (7.27) differs.",
)
structures = usps_recipe(
    "structured-covariance",
    "§7.2: neighbourhood structures against the tangent structure, USPS pixels, 1-1",
    "One covariance is pooled over everything. Densities are the most allowed in all.",
)
training_with_tangents = usps_recipe(
    "tangent-training",
    "§9.1.2: tangent distance in training as well as in recognition, USPS pixels, 1-1",
    "The mixtures of Table 9.6, recognised with tangents on the side of the means.",
)
likelihood_rule = usps_recipe(
    "likelihood-rule",
    "Beyond §6.2.2: virtual test samples weighted by their likelihood, USPS",
    "The thesis replaces p(α | x) in (6.4) by p(α). Here it is kept, and comes from the "
    "classifier's own densities. The systems are those of Tables 9.2, 9.3 and 9.6, and the "
    "mixtures on pixels have softened votes. The rule was tried because cells of those tables "
    "missed.",
)


def tangent_mixture(n_densities: int, **settings: Any) -> MixtureClassifier:
    """A mixture with the tangent covariance (7.27)."""
    return mixture(n_densities, tangent_variance=CHOSEN["tangent variance"], **settings)


def low_floor_mixture(n_densities: int) -> MixtureClassifier:
    """As `tangent_mixture`, but nearly all its own variances are the empirical ones."""
    share = CHOSEN["tangent variance, low floor"]
    return mixture(n_densities, variance_floor=LOW_FLOOR, tangent_variance=share)


@table_9_6.step()
def variance_and_distance() -> Iterator[Cell]:
    for train, size in DENSITIES.items():
        model = fit_virtual(tangent_mixture(size), train)
        low = fit_virtual(low_floor_mixture(size), train)
        rows = {
            "baseline": (model.with_settings(classifier__tangent_variance=0), (8.0, 6.6, 6.4, 6.0)),
            "tangent variance": (model, (6.4, 4.8, 4.5, 4.3)),
            "tangent distance": (
                model.with_settings(classifier__distance=Tangent()),
                (3.9, 3.6, 3.4, 2.9),
            ),
            "baseline, low floor": (low.with_settings(classifier__tangent_variance=0), None),
            "tangent variance, low floor": (low, None),
        }
        for approach, (fitted, published) in rows.items():
            for cell in both_tests(fitted, train, published, extension=published is None):
                yield cell.at(approach=approach)
        softened = with_votes(model, CHOSEN[f"votes, tangent variance, {train}-9"])
        yield tested(softened, extension=True).at(
            copies=f"{train}-9", approach="tangent variance, softened votes"
        )


@likelihood_rule.step()
def weighted_by_fit() -> Iterator[Cell]:
    model = fit_virtual(tangent_mixture(DENSITIES["1"]), "1", rule="likelihood")
    model = with_votes(model, CHOSEN["votes, likelihood rule"])
    systems = {
        "kernel densities, 1-9": fit_virtual(kernels(), "1", rule="likelihood"),
        "mixture densities, 1-9": model.with_settings(classifier__tangent_variance=0),
        "tangent variance, 1-9": model,
        "tangent distance, 1-9": model.with_settings(classifier__distance=Tangent()),
        "single densities, LDA-39, 9-9": fit_virtual(lda_mixture(1), "9", rule="likelihood"),
    }
    for name, system in systems.items():
        yield tested(system, extension=True).at(system=name)


@figure_9_5.step()
def two_variances() -> Iterator[Cell]:
    fitted = fit_virtual(low_floor_mixture(DENSITIES["9"]), "9")
    curves = {"empirical": fitted.with_settings(classifier__tangent_variance=0), "tangent": fitted}
    for variance, model in curves.items():
        for cell in along_stages(model):
            yield cell.at(variance=variance)


@table_9_7.step(system=["mixtures, 9-9, two-sided tangents"])
def two_sided(system: str) -> Cell:
    model = tangent_mixture(DENSITIES["9"], distance=Tangent("both"), candidates=200)
    return tested(fit_virtual(model, "9"), published=2.7)


@table_9_7.step()
def without_tangents() -> Iterator[Cell]:
    model = fit_virtual(lda_mixture(DENSITIES["9"]), "9")
    yield tested(model.with_settings(test=None), published=4.5).at(system="mixtures, 9-1, LDA-39")
    yield tested(model, published=3.4).at(system="mixtures, 9-9, LDA-39")


@table_9_7.step()
def estimated_on_lda() -> Iterator[Cell]:
    lda = lda_39(shrinkage=CHOSEN["shrinkage, estimated tangents"])
    model = lda_mixture(1, projection=lda, n_tangents=7)
    system = "single densities, LDA-39, seven estimated tangents"
    yield measure(model, published=8.9).at(system=system)
    finite = model.with_settings(gamma=CHOSEN["gamma, estimated tangents"])
    yield tested(finite, extension=True).at(system=f"{system}, finite γ")


@table_c_1.step(tangents=["estimate"], side=["reference"])
def estimated_tangents(tangents: str, side: str) -> Cell:
    X, y, _, _ = datasets.arrays("usps")
    distance = Tangent(side, LocalTangents(X, y, n_tangents=7))
    note = "Each training image's tangents are the principal differences to its 40 neighbours."
    model = tangent_kernels(candidates=None).set_params(distance=distance)
    return measure(model, published=3.8, reconstruction=True, note=note)


@structures.step(structure=["diagonal", "N1", "N2", "full", "tangents"])
def structured(structure: str) -> Iterator[Cell]:
    settings = {"diagonal": {}, "tangents": {"distance": Tangent()}}.get(
        structure, {"covariance": structure.lower()}
    )
    return along_stages(fit_virtual(mixture(128, **settings), "1"))


@training_with_tangents.step(trained_with=["Mahalanobis distance", "tangent distance"])
def trained(trained_with: str) -> Cell:
    distance = Tangent() if trained_with == "tangent distance" else None
    return measure(tangent_mixture(DENSITIES["1"], distance=Tangent(), training_distance=distance))

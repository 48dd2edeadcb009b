"""The probabilistic tangent framework on USPS (§9.1.2.2, Appendix C.2)."""

from collections.abc import Iterator
from typing import Any

from gmdbook import datasets
from gmdbook.classifiers.kernel_density import KernelDensityClassifier
from gmdbook.classifiers.mixture import MixtureClassifier
from gmdbook.classifiers.virtual import VirtualData
from gmdbook.densities.mixtures.tangents import LocalTangents
from gmdbook.distances.tangent import Tangent
from gmdbook.experiments.declaration import Cell
from gmdbook.experiments.recipes.tangent_digits import measure, table_9_7, table_c_1
from gmdbook.experiments.recipes.usps_systems import (
    DENSITIES,
    FEW,
    SINGLE,
    along_stages,
    best_lda_system,
    both_tests,
    fit_virtual,
    lda_mixture,
    mixture,
    tested,
    usps_recipe,
    with_validated_votes,
)
from gmdbook.images.tangents import STANDARD

#: A mean is fainter than the images that it stands for, and the contrast tangent makes up for it.
_WITH_CONTRAST = Tangent(tangents=(*STANDARD, "contrast"))

_NOTES = {
    "tangent variance": {
        "1-9": "Training saw no shifts, so eight of the nine copies fit badly, and the sum (6.5) "
        'gives each a full vote. The "likelihood-rule" recipe weights them by their fit.'
    }
}

table_9_6 = usps_recipe(
    "table-9-6",
    "Table 9.6: mixtures with tangent variance and tangent distance, USPS pixels",
    "The tangent rows also have a higher variance floor than the baseline, since even variances "
    "do better than uneven ones. Their tangents are on the side of the means, and include the "
    "multiplicative brightness of (5.15); the last row leaves that one out.",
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
    "Up to 128 densities per class, recognised with tangents on the side of the means.",
)
likelihood_rule = usps_recipe(
    "likelihood-rule",
    "Beyond §6.2.2: virtual test samples weighted by their likelihood, USPS",
    "The thesis replaces p(α | x) in (6.4) by p(α). Here it is kept, and comes from the "
    "classifier's own densities. The published figures are those of the thesis's rule, in Tables "
    "9.2, 9.3 and 9.6. The rule was tried because two cells of those tables missed, and was first "
    "measured by cross-validation on the training images.",
)


def tangent_mixture(n_densities: int, **settings: Any) -> MixtureClassifier:
    """A mixture with the tangent covariance (7.27). α undoes the softening that it brings."""
    return mixture(n_densities, variance_floor=1.5, tangent_variance=0.5, alpha=1 / 3, **settings)


@table_9_6.step()
def variance_and_distance() -> Iterator[Cell]:
    for train, size in DENSITIES.items():
        baseline = fit_virtual(mixture(size), train)
        model = fit_virtual(tangent_mixture(size), train)
        rows = {
            "baseline": (baseline, (8.0, 6.6, 6.4, 6.0)),
            "tangent variance": (model, (6.4, 4.8, 4.5, 4.3)),
            "tangent distance": (
                model.with_settings(classifier__distance=_WITH_CONTRAST),
                (3.9, 3.6, 3.4, 2.9),
            ),
            "tangent distance, no contrast": (
                model.with_settings(classifier__distance=Tangent()),
                None,
            ),
        }
        for approach, (fitted, published) in rows.items():
            for cell in both_tests(fitted, train, published, _NOTES.get(approach)):
                yield cell.at(approach=approach)


@likelihood_rule.step()
def weighted_by_fit() -> Iterator[Cell]:
    size = DENSITIES["1"]
    unshifted_systems = {
        "kernel densities": (KernelDensityClassifier(priors="uniform"), 5.5),
        "mixture densities": (mixture(size), 6.6),
        "tangent variance": (tangent_mixture(size), 4.8),
        "tangent distance": (tangent_mixture(size, distance=_WITH_CONTRAST), 3.6),
    }
    for name, (classifier, published) in unshifted_systems.items():
        model = with_validated_votes(VirtualData(classifier, None, rule="likelihood"))
        yield tested(model, published=published).at(system=f"{name}, 1-9")
    model = with_validated_votes(VirtualData(lda_mixture(1, SINGLE), rule="likelihood", pad=True))
    yield tested(model, published=11.7).at(system="single densities, LDA-39, 9-9")


@figure_9_5.step()
def two_variances() -> Iterator[Cell]:
    model = mixture(DENSITIES["9"], variance_floor=0.01, tangent_variance=0.5)
    fitted = fit_virtual(model, "9", pad=True)
    for variance, share in (("empirical", 0.0), ("tangent", 0.5)):
        for cell in along_stages(fitted.with_settings(classifier__tangent_variance=share)):
            yield cell.at(variance=variance)


@table_9_7.step(system=["mixtures, 9-9, two-sided tangents"])
def two_sided(system: str) -> Cell:
    model = tangent_mixture(DENSITIES["9"], distance=Tangent("both"), candidates=200)
    return tested(fit_virtual(model, "9"), published=2.7)


@table_9_7.step(system=["mixtures, 9-9, LDA-39"])
def best_without_tangents(system: str) -> Cell:
    return tested(best_lda_system(), published=3.4)


@table_9_7.step(system=["single densities, LDA-39, seven estimated tangents"])
def estimated_on_lda(system: str) -> Cell:
    return measure(lda_mixture(1, FEW, n_tangents=7, gamma=2), published=8.9)


@table_c_1.step(tangents=["estimate"], side=["reference"])
def estimated_tangents(tangents: str, side: str) -> Cell:
    X, y, _, _ = datasets.arrays("usps")
    distance = Tangent(side, LocalTangents(X, y, n_tangents=7))
    note = "Each training image's tangents are the principal differences to its 40 neighbours."
    model = KernelDensityClassifier(distance, priors="uniform")
    return measure(model, published=3.8, reconstruction=True, note=note)


@structures.step(structure=["diagonal", "N1", "N2", "full", "tangents"])
def structured(structure: str) -> Iterator[Cell]:
    settings = {"diagonal": {}, "tangents": {"distance": Tangent()}}.get(
        structure, {"covariance": structure.lower()}
    )
    return along_stages(fit_virtual(mixture(DENSITIES["1"], **settings), "1"))


@training_with_tangents.step(trained_with=["Mahalanobis distance", "tangent distance"])
def trained(trained_with: str) -> Cell:
    distance = _WITH_CONTRAST if trained_with == "tangent distance" else None
    return measure(
        tangent_mixture(DENSITIES["1"], distance=_WITH_CONTRAST, training_distance=distance)
    )

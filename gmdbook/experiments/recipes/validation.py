"""Choosing the settings of settings.py on the USPS training images.

Within a step, each setting is tried with the values that were just chosen for the earlier ones.
"""

import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from gmdbook import datasets
from gmdbook.classifiers.virtual import VirtualData
from gmdbook.distances.tangent import Tangent
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.experiments.recipes.settings import LOW_FLOOR
from gmdbook.experiments.recipes.usps_systems import (
    SHIFT_PRIORS,
    kernels,
    lda_39,
    lda_features,
    lda_mixture,
    mixture,
    size_of,
    tangent_kernels,
    virtual,
    with_mmi,
    with_votes,
)

UNIT = "% validation error"
#: A floor above every variance would replace them all, which is no longer the thesis's model.
_FLOORS = (LOW_FLOOR, 0.1, 0.5, 1.5)
_SHRINKAGES = (0.01, 0.3, 1, 3, 10)
_VOTES = tuple(itertools.product((1, 4, 16, 64), SHIFT_PRIORS))
#: The most densities per class. Two thirds of the images leave no room for 1,024.
_DENSITIES = {"1": 256, "9": 512}
_METHOD = (
    "The models learn from the first two thirds of the training images, and are judged on the "
    "last third; copies are made after that split. A figure is the mean over the systems that "
    "share the setting, with and without copies. The least is chosen, and of equals the first. "
    "Floors are shares of the mean variance within the classes."
)
_VOTES_NOTE = "Votes are the temperature of the virtual test samples, and their p(α)."

pixels = Recipe(
    "validation-pixels",
    "Choosing the floors, the tangent variance and the votes of mixtures on USPS pixels",
    corpora=("usps",),
    note=f"{_METHOD} {_VOTES_NOTE}",
)
lda = Recipe(
    "validation-lda",
    "Choosing the shrinkages, the floors and the votes behind LDA-39 on USPS",
    corpora=("usps",),
    note=f"{_METHOD} {_VOTES_NOTE} Few densities are 2 to 32 per class.",
)
parzen = Recipe(
    "validation-kernels", "Choosing the floors of kernel densities on USPS", ("usps",), note=_METHOD
)


def _split() -> tuple[np.ndarray, ...]:
    X, y, _, _ = datasets.arrays("usps")
    kept = 2 * len(y) // 3
    return X[:kept], y[:kept], X[kept:], y[kept:]


def _fit(classifier: Any, train: str, **options: Any) -> VirtualData:
    return virtual(classifier, train, **options).fit(*_split()[:2])


def _error(models: Iterable[Any], held: tuple[Any, ...] | None = None) -> float:
    """The mean error of `models` in per cent, on the validation images or on `held` features."""
    X, y = held or _split()[2:]
    return 100 * float(np.mean([model.predict(X) != y for model in models]))


def _both_tests(models: Iterable[VirtualData], **settings: Any) -> list[VirtualData]:
    """Each of `models`, with these settings of its classifier, without and with test copies."""
    inner = {f"classifier__{name}": value for name, value in settings.items()}
    changed = [model.with_settings(**inner) for model in models]
    return [*(model.with_settings(test=None) for model in changed), *changed]


def _choose(setting: str, errors: dict[Any, float]) -> Generator[Cell, None, Any]:
    """Yield a cell for each value that was tried, and return the value with the least error."""
    best = min(errors, key=errors.__getitem__)
    for value, error in errors.items():
        note = "Chosen." if value == best else ""
        yield Cell(error, UNIT, note=note).at(setting=setting, tried=str(value))
    return best


def _choose_votes(system: str, model: VirtualData) -> Iterator[Cell]:
    errors = {votes: _error([with_votes(model, votes)]) for votes in _VOTES}
    yield from _choose(f"votes, {system}", errors)


@pixels.step()
def on_pixels() -> Iterator[Cell]:
    def fits(floor: float) -> list[VirtualData]:
        settings = {"variance_floor": floor, "tangent_variance": 1}
        return [_fit(mixture(size, **settings), train) for train, size in _DENSITIES.items()]

    def error(models: list[VirtualData], **settings: Any) -> float:
        return _error(_both_tests(models, **{"tangent_variance": 0, **settings}))

    by_floor = {floor: fits(floor) for floor in _FLOORS}
    errors = {floor: error(models, n_densities=1) for floor, models in by_floor.items()}
    yield from _choose("floor, single densities", errors)
    errors = {floor: error(models) for floor, models in by_floor.items()}
    floor = yield from _choose("floor, mixtures", errors)

    plain, shifted = by_floor[floor]
    sizes = plain.classifier_.stage_sizes_[-3:]
    errors = {size: error([plain], n_densities=size) for size in sizes}
    size = yield from _choose("densities without copies", errors)
    models = [plain.with_settings(classifier__n_densities=size), shifted]

    shares = (0.1, 0.5, 2, 8)
    errors = {share: error(by_floor[LOW_FLOOR], tangent_variance=share) for share in shares}
    yield from _choose("tangent variance, low floor", errors)
    errors = {
        share: _error(
            _both_tests(models, tangent_variance=share)
            + _both_tests(models, tangent_variance=share, distance=Tangent())
        )
        for share in shares
    }
    share = yield from _choose("tangent variance", errors)
    for copies, model in zip(("1-9", "9-9"), models, strict=True):
        model = model.with_settings(classifier__tangent_variance=share)
        yield from _choose_votes(f"tangent variance, {copies}", model)
    classifier = mixture(size, variance_floor=floor, tangent_variance=share)
    yield from _choose_votes("likelihood rule", _fit(classifier, "1", rule="likelihood"))


@lda.step()
def behind_lda() -> Iterator[Cell]:
    def fits(shrinkage: float, floor: float) -> list[VirtualData]:
        settings = {"projection": lda_39(shrinkage=shrinkage), "variance_floor": floor}
        return [_fit(lda_mixture(size, **settings), train) for train, size in _DENSITIES.items()]

    first_floor, shrinkages = 0.3, {}
    by_shrinkage = {shrinkage: fits(shrinkage, first_floor) for shrinkage in _SHRINKAGES}
    for name, stages in {"single": (1,), "few": (2, 8, 32), "many": ()}.items():
        errors = {
            shrinkage: _error(
                [each for size in stages for each in _both_tests(models, n_densities=size)]
                or _both_tests(models)
            )
            for shrinkage, models in by_shrinkage.items()
        }
        shrinkages[name] = yield from _choose(f"shrinkage, {name} densities", errors)

    many = shrinkages["many"]
    by_floor = {
        floor: by_shrinkage[many] if floor == first_floor else fits(many, floor)
        for floor in (0.03, first_floor, 1)
    }
    errors = {floor: _error(_both_tests(models)) for floor, models in by_floor.items()}
    floor = yield from _choose("floor, LDA", errors)
    for copies, model in zip(("1-9", "9-9"), by_floor[floor], strict=True):
        yield from _choose_votes(f"LDA, {copies}", model)
    yield from _estimated_tangents(floor)
    yield from _mmi(shrinkages)


def _estimated_tangents(floor: float) -> Iterator[Cell]:
    models = {
        shrinkage: lda_mixture(
            1, projection=lda_39(shrinkage=shrinkage), variance_floor=floor, n_tangents=7
        ).fit(*_split()[:2])
        for shrinkage in _SHRINKAGES
    }
    errors: dict[Any, float] = {shrinkage: _error([model]) for shrinkage, model in models.items()}
    model = models[(yield from _choose("shrinkage, estimated tangents", errors))]
    errors = {gamma: _error([model.with_settings(gamma=gamma)]) for gamma in (0.5, 1, 2, 4, 8)}
    yield from _choose("gamma, estimated tangents", errors)


def _mmi(shrinkages: dict[str, float]) -> Iterator[Cell]:
    """Table 9.5's floors, at one size of each kind, and then h for a step constant per density."""
    factors: dict[float, list[float]] = {h: [] for h in (2, 5, 10)}
    for size in (8, 64):
        X, y, *held = lda_features(lda_39(shrinkage=shrinkages[size_of(size)]), _split())
        starts = {
            floor: lda_mixture(size, projection=None, variance_floor=floor).fit(X, y)
            for floor in (0.3, 1)
        }
        errors = {
            floor: _error([with_mmi(start, X, y)], (*held,)) for floor, start in starts.items()
        }
        start = starts[(yield from _choose(f"floor, MMI, {size_of(size)} densities", errors))]
        for h, found in factors.items():
            found.append(_error([with_mmi(start, X, y, step_constant="density", h=h)], (*held,)))
    errors = {h: float(np.mean(found)) for h, found in factors.items()}
    yield from _choose("h, a step constant per density", errors)


@parzen.step()
def kernel_floors() -> Iterator[Cell]:
    for name, make in {"kernel densities": kernels, "tangent kernels": tangent_kernels}.items():
        errors = {
            floor: _error(_both_tests(_fit(make(variance_floor=floor), train) for train in "19"))
            for floor in _FLOORS[1:]
        }
        yield from _choose(f"floor, {name}", errors)

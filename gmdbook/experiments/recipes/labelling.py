"""Finding wrong labels, and choosing which images to label, on four users' kinds of folder."""

import importlib.util
from collections.abc import Iterator

import numpy as np
import xarray as xr

from gmdbook import datasets, evaluation
from gmdbook.evaluation.choice import most_instructive
from gmdbook.evaluation.quick import Descriptions
from gmdbook.experiments.declaration import Cell, Recipe
from gmdbook.inputs.arrays import even_sample
from gmdbook.invariant.classifier import InvariantClassifier

CORPORA = ("white-cells", "leaves", "eurosat", "radiographs")
_IMAGES, _BATCH, _REPEATS = 600, 20, 10
_FLIPS = "% of the top suspects are flips"

suspects = Recipe(
    "suspect-labels",
    "Finding flipped labels",
    corpora=CORPORA,
    note=f"Of {_IMAGES} training images, a random tenth get a random other label. "
    "`InvariantClassifier` is cross-validated in five folds, and as many top suspects are taken as "
    "there are flips. cleanlab, where it is installed, ranks the same probabilities: by its label "
    "quality score, and by `find_label_issues`. The target is 80%, and no fewer than cleanlab.",
)
labelling = Recipe(
    "labelling",
    "The labelling bench's choice against random labels",
    corpora=CORPORA,
    note=f"The true labels stand in for the user, in batches of {_BATCH}, from no labels. Each of "
    f"{_REPEATS} repeats draws nine tenths of the training images as its pool. The error is that "
    "of the bench's own model on the test images. The choice was designed on training images "
    "alone. The target is to reach the error of 200 random labels with 140.",
)


def with_flips(labels: np.ndarray, seed: int) -> np.ndarray:
    """`labels`, a random tenth of which name a random other class."""
    random, (classes, numbers) = np.random.default_rng(seed), np.unique(labels, return_inverse=True)
    flipped = random.permutation(len(labels))[: len(labels) // 10]
    numbers[flipped] += random.integers(1, len(classes), len(flipped))
    return classes[numbers % len(classes)]


@suspects.step(corpus=CORPORA)
def flipped_labels(corpus: str) -> Iterator[Cell]:
    data = datasets.load(corpus)
    train = np.flatnonzero(data.split != "test")
    data = data.isel(sample=train[even_sample(len(train), _IMAGES)])
    given = with_flips(data.label.values, seed=1)
    flips = given != data.label.values
    result = evaluation.k_fold(InvariantClassifier(), data.image, given, groups=data.get("group"))
    rankings = {"suspect_labels": evaluation.suspect_labels(result)["sample"].values}
    for name, order in (rankings | _cleanlab_rankings(result)).items():
        found = int(flips[order[: flips.sum()]].sum())
        yield Cell.of_counts(found, int(flips.sum()), _FLIPS).at(ranking=name)


def _cleanlab_rankings(result: xr.Dataset) -> dict[str, np.ndarray]:
    if importlib.util.find_spec("cleanlab") is None:
        return {}
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    given = np.searchsorted(result.label.values, result.true.values), result.posterior.values
    issues = find_label_issues(*given, return_indices_ranked_by="self_confidence", n_jobs=1)
    scores = get_label_quality_scores(*given)
    return {"cleanlab, quality score": np.argsort(scores), "cleanlab, issues": issues}


def chosen_in_turn(
    described: Descriptions, labels: np.ndarray, pool: np.ndarray, count: int
) -> np.ndarray:
    """The first `count` of `pool` that the bench asks for, if it is told their true `labels`."""
    known = pool[:0]
    while len(known) < count:
        rest = np.setdiff1d(pool, known)
        classes, numbers = np.unique(labels[known], return_inverse=True)
        logs = None
        if len(classes) > 1:
            logs = described.log_posteriors(known, numbers, len(classes), rest)[1]
        known = np.append(known, most_instructive(described, known, rest, logs, _BATCH))
    return known


@labelling.step(corpus=CORPORA)
def chosen_or_random(corpus: str) -> Iterator[Cell]:
    data = datasets.load(corpus)
    described, held = Descriptions.of(data.image.values), data.split.values == "test"
    classes, labels = np.unique(data.label.values, return_inverse=True)
    errors: dict[tuple[str, int], list[float]] = {}
    for random in map(np.random.default_rng, range(_REPEATS)):
        pool = random.permutation(np.flatnonzero(~held))[: (~held).sum() * 9 // 10]
        orders = {"the bench": chosen_in_turn(described, labels, pool, 200), "random": pool}
        for choice, order in orders.items():
            for known in (order[:count] for count in (60, 100, 120, 140, 200)):
                asked = np.flatnonzero(held)
                logs = described.log_posteriors(known, labels[known], len(classes), asked)[1]
                error = 100 * np.mean(logs.argmax(axis=1) != labels[held])
                errors.setdefault((choice, len(known)), []).append(error)
    for (choice, count), values in errors.items():
        yield Cell.of_repeats(values).at(choice=choice, labels=count)

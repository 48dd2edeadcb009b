"""Telling whether an image lies farther from a classifier's references than its own images do."""

import numpy as np

from gmdbook.densities.mixtures.components import Components
from gmdbook.densities.references import References
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.inputs.arrays import even_sample
from gmdbook.inputs.training import TrainingSet
from gmdbook.search.blocked import Search

#: This share of the images that are like the training images is called unfamiliar.
UNFAMILIAR = 0.01


def limit_among(references: References) -> float:
    """The distance past which an image is unfamiliar, for `references` that are the images."""
    chosen = even_sample(len(references), references.measured[1])
    usual = references.nearest(references.centres[chosen], 1, references.groups[chosen])[0]
    return _limit(usual, references.measured[0], references.margin)


def limit_around(components: Components, training: TrainingSet) -> float:
    """The same for `nearest_means`, which keep no image, and so are measured during the fit."""
    originals = training.originals()
    rows = training.rows[originals[even_sample(len(originals), References.measured[1])]]
    distances, numbers = nearest_means(components, rows, 2)
    sizes = np.bincount(training.labels[originals])[components.labels] * components.weights
    # Each image drew its nearest mean towards itself. Without it, a mean of n images would lie
    # n / (n - 1) times as far, unless the second mean is nearer than that.
    count = sizes[numbers[:, 0]]
    left_out = distances[:, 0] * (count / np.maximum(count - 1, 1e-6)) ** 2
    usual = np.minimum(np.where(count > 1.5, left_out, np.inf), distances[:, 1])
    return _limit(usual, References.measured[0], References.margin)


def nearest_means(
    components: Components, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The Euclidean distances of `rows` to their `count` nearest means, and their numbers.

    They are measured before any projection, which would hide most of what is strange.
    """
    space = Space(components.space.centre)
    return Search(Euclidean(), components.centres, space).nearest(rows, count)


def _limit(usual: np.ndarray, fewest: int, margin: float) -> float:
    # Copies of an image say nothing about how far a new one lies.
    if len(usual := usual[(usual > 0) & (usual < np.inf)]) < fewest:
        return np.inf
    return margin * float(np.quantile(usual, 1 - UNFAMILIAR))

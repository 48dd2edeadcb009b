"""Learning the distortion model's cost function from training images (§5.2.1, chapter 11)."""

from typing import Any

import numpy as np
from scipy.special import expit

from gmdbook.compute.budgets import BLOCK
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.distances.distortion import Distortion, DistortionMetric
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError
from gmdbook.inputs.arrays import Shape, even_sample
from gmdbook.inputs.training import TrainingSet, check_training
from gmdbook.search.blocked import Search

_MOST_IMAGES, _CANDIDATES = 1000, 30
#: An image counts as an error by a logistic step in the log of its two distances' ratio.
_STEEPNESS = 8


def learn_distortion_costs(
    X: Any,
    y: Any,
    distance: Distortion = Distortion(),
    *,
    image_shape: Shape | None = None,
    background: Any = None,
) -> Distortion:
    """`distance` with the ``costs`` (5.17) that its moves earn between images of one class.

    Up to 1,000 images are matched freely with the nearest other image of their class. A move that
    their pixels make with the relative frequency p(s) costs -log p(s), less the cost of the most
    frequent one. The factor on these costs is chosen by leave-one-out, and may be zero. Any `delta`
    and earlier `costs` are dropped.

    Examples
    --------
    >>> import gmdbook as gb
    >>> X, y, _, _ = gb.datasets.arrays("sample", size=16)
    >>> costs = learn_distortion_costs(X[:200], y[:200], Distortion(r=1)).costs
    >>> bool(costs[1, 1] < costs[1, 2] < costs[0, 0])  # stay, step sideways, step diagonally
    True
    """
    if not isinstance(distance, Distortion):
        raise GmdbookError(f"distance must be a gb.Distortion; got {distance!r}.")
    free = distance.replace(delta=0.0, costs=None)
    training = check_training(X, y, None, image_shape, background)
    space = Space.around(training.rows, training.image_shape, training.background)
    chosen = np.flatnonzero(np.bincount(training.labels)[training.labels] > 1)
    if not len(chosen) or len(training.classes) < 2:
        raise GmdbookError("y must have two classes, and two images of one, to learn costs from.")
    chosen = chosen[even_sample(len(chosen), _MOST_IMAGES)]
    labels, rows = training.labels, training.rows[:]

    def smoothed_errors(trial: Distortion) -> float:
        right = _nearest_in_class(training, chosen, space, trial)[0]
        search = Search(trial, rows, space, _CANDIDATES, labels)
        wrong = search.nearest(rows[chosen], 1, labels[chosen])[0][:, 0]
        return float(expit(_STEEPNESS * (np.log(right + 1e-30) - np.log(wrong + 1e-30))).sum())

    matches = _nearest_in_class(training, chosen, space, free)[1]
    surprises, gain = _surprises(free, space, rows[chosen], rows[matches])
    factors = gain * np.append(0, 3.0 ** np.arange(-5, 2))
    return min((free.replace(costs=factor * surprises) for factor in factors), key=smoothed_errors)


def _nearest_in_class(
    training: TrainingSet, chosen: np.ndarray, space: Space, distance: Distortion
) -> tuple[np.ndarray, np.ndarray]:
    """For the `chosen` images, the distance to the nearest other one of their class, and that."""
    labels, rows = training.labels, training.rows[:]
    distances, matches = np.empty(len(chosen)), np.empty_like(chosen)
    for label in np.unique(labels[chosen]):
        members, mine = np.flatnonzero(labels == label), labels[chosen] == label
        search = Search(distance, rows[members], space, _CANDIDATES, members)
        found, places = search.nearest(rows[chosen[mine]], 1, chosen[mine])
        distances[mine], matches[mine] = found[:, 0], members[places[:, 0]]
    return distances, matches


def _surprises(
    distance: Distortion, space: Space, images: np.ndarray, matches: np.ndarray
) -> tuple[np.ndarray, float]:
    """-log p(s) over (down, right) with its least at zero, and what moving gains per pixel."""
    metric = DistortionMetric(space, distance)
    n_moves = len(metric.displacements)

    def count(part: slice) -> np.ndarray:
        references = matches[part]
        if distance.tangent is not None:
            tangent, pairs = (
                distance.tangent.bind(space),
                zip(images[part], references, strict=True),
            )
            references = np.stack([tangent.align(*pair).aligned for pair in pairs])
        misfits = np.stack(list(metric.move_costs(images[part], references)), axis=1)
        # A pixel counts by what it gains, so blank background, where all moves tie, says nothing.
        gains = np.ptp(misfits, axis=1).astype(np.float64)
        best = misfits <= (misfits.min(axis=1) + 1e-4 * gains)[:, None]
        return np.einsum("nmd,nd->m", best, gains / np.maximum(best.sum(axis=1), 1))

    parts = blocks(len(images), min(64, 2 * BLOCK // (n_moves * space.dimensions)))
    frequencies = np.zeros((len(distance.steps),) * 2)
    places = np.searchsorted(distance.steps, metric.displacements.T)
    frequencies[*places] = sum(map_threads(count, parts, "Matching"))
    total = frequencies.sum()
    # A match is as likely the other way round. The floor keeps the cost of an unseen move finite.
    frequencies += frequencies[::-1, ::-1] + (1e-3 * total / n_moves or 1)
    return np.log(frequencies.max() / frequencies), total / images.size

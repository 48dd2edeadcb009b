"""Splitting components in two (§4.2.1)."""

from collections.abc import Iterator

import numpy as np

from gmdbook.densities.mixtures import moment_loops
from gmdbook.densities.mixtures.components import Components
from gmdbook.densities.mixtures.samples import Samples, as_vectors

#: Steps of power iteration. A split needs only the rough direction of the greatest spread.
_POWER_STEPS = 4
#: The halves of a Gaussian have their means this many standard deviations from its own.
_HALF = np.sqrt(2 / np.pi)


def split_offsets(
    samples: Samples, components: Components, best: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """The ε of each component, (m, dimensions), from the samples whose `best` it is.

    EM would slowly turn a small ε towards the direction in which those samples vary most. Power
    iteration gets there at once, and without scoring them again.
    """
    means, dimensions = as_vectors(components.means), components.space.dimensions
    counts = np.maximum(np.bincount(best, samples.weights, len(means)), 1e-30)[:, None]
    weights = samples.weights.astype(np.float32)
    directions = as_vectors(np.tile(generator.standard_normal(dimensions), (len(means), 1)))

    def stretch(label: int, spans: Iterator[slice]) -> np.ndarray:
        own = components.spans[label]
        out = np.zeros_like(means[own])
        for span in spans:
            members = samples.points(span), weights[span], best[span] - own.start
            moment_loops.add_stretched(*members, means[own], directions[own], out)
        return out

    for _ in range(_POWER_STEPS):
        stretched = np.zeros(means.shape)
        for label, out in samples.by_class(stretch, 8 * dimensions):
            stretched[components.spans[label]] += out
        lengths = np.linalg.norm(stretched, axis=1, keepdims=True)
        directions = as_vectors(stretched / np.maximum(lengths, 1e-300))
    return _HALF * np.sqrt(lengths / counts) * directions[:, :dimensions]


def most_urgent(urgency: np.ndarray, room: int) -> np.ndarray:
    """The positions of the up to `room` largest positive values."""
    order = np.argsort(-urgency, kind="stable")[: max(0, room)]
    return order[urgency[order] > 0]


def split(components: Components, chosen: np.ndarray, offsets: np.ndarray) -> Components:
    """Replace each `chosen` component by two at μ + ε and μ - ε, with half its weight each."""
    parents = np.sort(np.concatenate([np.arange(len(components)), chosen]))
    signs = np.diff(parents, prepend=-1) - np.diff(parents, append=len(components))
    children = components.take(parents)
    return children.replace(means=children.means + signs[:, None] * offsets[parents])

"""A labelled memory: its wells, and the class that each place of rest stands for."""

import dataclasses
import functools
from typing import Self

import numpy as np

from gmdbook.densities.svdd.gradient_system import GradientSystem
from gmdbook.densities.svdd.spheres import GaussianKernel
from gmdbook.distances.base import Distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.inputs.arrays import RowSubset
from gmdbook.inputs.training import TrainingSet
from gmdbook.search.blocked import Search
from gmdbook.values import Record

#: The multipliers only set the wells' depths, so they need less precision than a boundary does.
_SPHERE_TOL = 1e-3


def sphere_indices(training: TrainingSet, spheres: str | None) -> np.ndarray:
    """The sphere of each sample: its class's own, or the one for all."""
    return training.labels if spheres == "class" else np.zeros_like(training.labels)


def store_patterns(
    training: TrainingSet, space: Space, distance: Distance, q: float, C: float, spheres: str | None
) -> GradientSystem:
    """The pulses (P5) for no `spheres`, or else the mean of the spheres' energies (P6)."""
    weights, indices = training.weights, sphere_indices(training, spheres)
    if spheres is None:
        return GradientSystem.of_wells(training, space, distance, weights, q, weights.sum())
    depths, ceiling = np.zeros(len(weights)), 0.0
    for index in np.unique(indices):
        members = np.flatnonzero(indices == index)
        search = Search(distance, RowSubset(training.rows, members), space)
        sphere = GaussianKernel(distance, search).enclose(q, C, weights[members], _SPHERE_TOL)
        share = weights[members].sum() / weights.sum()
        depths[members] = 2 * share * sphere.multipliers
        ceiling += share * (1 + sphere.centre_norm)
    return GradientSystem.of_wells(training, space, distance, depths, q, ceiling)


@dataclasses.dataclass(frozen=True, eq=False)
class LabelledEquilibria(Record):
    """Where the training samples come to rest, each place labelled by a vote of its basin.

    Attributes
    ----------
    points : (equilibria, dimensions padded) in the system's space.
    labels : (equilibria,) class positions.
    groups : (equilibria,) the one group of samples in the basin, or -1 if there are several.
    most_steps : the length of the longest run.
    """

    points: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    most_steps: int

    @classmethod
    def of(cls, system: GradientSystem, training: TrainingSet, warn: bool = True) -> Self:
        """Run `system` from every training sample."""
        states, ending = system.settle(training.rows, warn=warn)
        leaders, basins = system.merge(states, ending)
        votes = np.zeros((len(leaders), len(training.classes)))
        np.add.at(votes, (basins, training.labels), training.weights)
        groups = training.groups[leaders]
        groups[basins[training.groups != groups[basins]]] = -1
        return cls(states[leaders, 0], votes.argmax(axis=1), groups, int(ending.steps.max()))

    def nearest_labels(self, states: np.ndarray, exclude: np.ndarray | None = None) -> np.ndarray:
        """The label of the equilibrium at, or else nearest to, each of `states`."""
        points = np.ascontiguousarray(states[:, 0])
        return self.labels[self._search.nearest(points, 1, exclude)[1][:, 0]]

    @functools.cached_property
    def _search(self) -> Search:
        space = Space(np.zeros(self.points.shape[1], np.float32))
        return Search(Euclidean(), self.points, space, groups=self.groups)

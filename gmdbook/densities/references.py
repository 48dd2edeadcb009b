"""References: the weighted, labelled centres that every classifier in the book comes down to."""

import dataclasses
import functools
import math
from typing import Any, Self

import numpy as np

from gmdbook.distances.base import Distance
from gmdbook.distances.metric import Alignment, ShortlistTuning
from gmdbook.distances.space import Space
from gmdbook.inputs.arrays import Rows, RowSubset
from gmdbook.search.blocked import Search
from gmdbook.search.reduction import ClassScores, Kernels
from gmdbook.search.sliding import SlidingSearch
from gmdbook.values import Record


@dataclasses.dataclass(frozen=True, eq=False)
class References(Record):
    """Gaussian kernels with a distance in the exponent: (4.4) and (4.24) in one form.

    Attributes
    ----------
    centres : (m, features) in the input's units, also where a projection follows.
    labels : (m,) class positions, below `n_classes`.
    log_weights : (m,) each centre's weight within its class.
    space_indices : (m,) which of `spaces` and `distances` a centre uses; 0 under global pooling.
    spaces : each whitens one covariance.
    distances : one for each space.
    variance_factors : (m,) multiply each centre's covariance, as α does in (4.25).
    candidates : the length of the shortlist in each space, or None for an exact search.
    positions : (m,) the training sample behind each centre, or -1 if there is no single one.
    groups : (m,) that sample's group, or -1.
    names : a file name for each position, or None.
    """

    centres: Rows
    labels: np.ndarray
    n_classes: int
    log_weights: np.ndarray
    space_indices: np.ndarray
    spaces: tuple[Space, ...]
    distances: tuple[Distance, ...]
    variance_factors: np.ndarray
    candidates: int | None
    positions: np.ndarray
    groups: np.ndarray
    names: np.ndarray | None = None
    shortlist: ShortlistTuning = ShortlistTuning()  # noqa: RUF009 (it is immutable)
    #: The fewest and the most images whose distances show what is usual. So few place their
    #: highest hundredth only roughly, so an unfamiliar image must pass it by the `margin`.
    measured: tuple[int, int] = 10, 256
    margin: float = 1.25

    def __len__(self) -> int:
        return len(self.labels)

    @functools.cached_property
    def searches(self) -> list[tuple[np.ndarray, Search]]:
        """For each space, the numbers of its centres and the search among them."""
        found = []
        for index, (space, distance) in enumerate(zip(self.spaces, self.distances, strict=True)):
            members = np.flatnonzero(self.space_indices == index)
            rows = self.centres if len(members) == len(self) else RowSubset(self.centres, members)
            known = self.groups[members], self.labels[members], self.shortlist
            found.append((members, Search(distance, rows, space, self.candidates, *known)))
        return found

    @functools.cached_property
    def kernels(self) -> Kernels:
        """The logarithm of each weighted Gaussian (4.5), as a function of its distance."""
        factors = np.asarray(self.variance_factors, np.float64)
        offsets = np.array(self.log_weights, np.float64)
        for members, search in self.searches:
            space = search.metric.space
            offsets[members] += space.log_gain + search.metric.log_normaliser(search.rows)
            offsets[members] -= space.dimensions / 2 * np.log(math.tau * factors[members])
        return Kernels(np.array(self.labels, np.intp), offsets, 0.5 / factors)

    def reweighted(self, **changes: np.ndarray) -> Self:
        """A copy with other `log_weights` or `variance_factors` that shares the searches."""
        other = dataclasses.replace(self, **changes)  # type: ignore[arg-type]
        vars(other)["searches"] = self.searches
        return other

    def class_scores(
        self, rows: np.ndarray, exclude: np.ndarray | None = None, kernels: Kernels | None = None
    ) -> ClassScores:
        """log p(x|k) for checked `rows`, with each class's best centre and its distance.

        `exclude` (n,) hides from each row the centres of that group.
        """
        kernels = kernels or self.kernels
        if len(self.searches) == 1:
            return self.searches[0][1].class_scores(rows, kernels, self.n_classes, exclude)
        total = ClassScores.empty(len(rows), self.n_classes)
        for members, search in self.searches:
            own = kernels.take(members)
            classes, labels = np.unique(own.labels, return_inverse=True)
            scores = search.class_scores(rows, own._replace(labels=labels), len(classes), exclude)
            scores.reference[:] = np.where(scores.reference < 0, -1, members[scores.reference])
            earlier = ClassScores(*(array[:, classes] for array in total))
            for array, merged in zip(total, earlier.merged(scores), strict=True):
                array[:, classes] = merged
        return total

    def nearest(
        self, rows: np.ndarray, count: int, exclude: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rising distances and their centres, (n, count); infinity and -1 where too few."""
        distances, numbers = np.empty((len(rows), 0), np.float32), np.empty((len(rows), 0), np.intp)
        for members, search in self.searches:
            found, places = search.nearest(rows, count, exclude)
            distances = np.hstack([distances, found])
            numbers = np.hstack([numbers, np.where(places < 0, -1, members[places])])
            if distances.shape[1] > count:
                order = np.argsort(distances, axis=1, kind="stable")[:, :count]
                distances = np.take_along_axis(distances, order, axis=1)
                numbers = np.take_along_axis(numbers, order, axis=1)
        return distances, numbers

    def align(self, row: np.ndarray, number: int) -> tuple[np.ndarray, Alignment]:
        """The centre `number`, and how its distance fits it to the checked `row`."""
        centre = self.centres[np.array([number])][0]
        return centre, self.searches[self.space_indices[number]][1].metric.align(row, centre)


@dataclasses.dataclass(frozen=True, eq=False)
class SlidingReferences(References):
    """Kernels on ragged images, each compared at its best offset (§9.1.3).

    Their widths differ, so they share no Gaussian constant: `log_weights` includes it.
    `column_cost` is what each column of difference in width adds to a distance.
    """

    column_cost: float = 0.0

    @functools.cached_property
    def searches(self) -> list[tuple[np.ndarray, Any]]:
        """The numbers of all centres, and the search among them."""
        space = self.spaces[0]
        images = self.centres[:].reshape(len(self), *(space.image_shape or (1, -1)))
        settings = space.background, self.column_cost, self.candidates, self.groups
        return [(np.arange(len(self)), SlidingSearch(self.distances[0], images, *settings))]

    @functools.cached_property
    def kernels(self) -> Kernels:
        """The logarithm of each weighted Gaussian, as a function of its distance."""
        labels = np.array(self.labels, np.intp)
        return Kernels(labels, np.array(self.log_weights), 0.5 / self.variance_factors)

    def align(self, row: np.ndarray, number: int) -> tuple[np.ndarray, Alignment]:
        """The centre `number` as it lies over `row`, which has no padding, and its fit."""
        return self.searches[0][1].align(row, number)[2:]

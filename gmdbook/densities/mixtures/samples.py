"""Training samples as EM reads them: class by class, in blocks, in the mixture's space."""

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from gmdbook.compute.budgets import BLOCK, KEPT_BYTES
from gmdbook.compute.simd import aligned_empty, padded
from gmdbook.compute.threads import WORTH_THREADS, blocks, checkpoint, map_threads
from gmdbook.densities.mixtures.loops import scale_rows
from gmdbook.distances.space import Space
from gmdbook.inputs.training import TrainingSet

_Result = TypeVar("_Result")

#: Samples that are read at a time: enough to make Python's share of the time small.
_BLOCK_SAMPLES = 1536
#: A piece's sums cost about as much to set up and merge as a hundred samples do to add.
_LEAST_PIECE = 480
#: Threads would pass the GIL back and forth over pieces of fewer multiply-adds.
_LEAST_COST = 2e6


def to_points(rows: np.ndarray, space: Space) -> np.ndarray:
    """Map checked `rows` into a `space` of one weight: float32 (n, dimensions padded)."""
    assert space.weights is not None
    centre = space.centre
    if space.matrix is not None:
        rows, centre = space.directions(rows - centre), np.zeros(space.dimensions, np.float32)
    gain = space.weights[0] if space.matrix is None else np.float32(1)
    points = aligned_empty((len(rows), padded(space.dimensions)))
    scale_rows(rows, np.array(centre, np.float32), gain, points)
    return points


def as_vectors(values: np.ndarray) -> np.ndarray:
    """`values` (n, d) as float32 rows of whole vectors, padded with zeros."""
    out = aligned_empty((len(values), padded(values.shape[1])))
    out[:, : values.shape[1]], out[:, values.shape[1] :] = values, 0
    return out


class Samples:
    """A training set sorted by class. A *span* is a slice of that order.

    Weights count samples, as (4.13) needs. Those with a mean below one are shares, as boosting
    passes them, and are scaled up to that mean.
    """

    def __init__(self, training: TrainingSet, space: Space) -> None:
        self.training, self.space = training, space
        self.order = np.argsort(training.labels, kind="stable")
        self.labels = np.array(training.labels[self.order], np.intp)
        self.mean_weight = max(1.0, float(training.weights.mean()))
        # Relative to their mean, so that float32 holds them.
        self.weights = np.maximum(training.weights[self.order] / training.weights.mean(), 1e-20)
        self._stops = np.cumsum(np.bincount(self.labels)).tolist()
        self._block = max(1, min(_BLOCK_SAMPLES, BLOCK // training.rows.shape[1]))
        self._points: np.ndarray | None = None
        if 4 * len(self) * padded(space.dimensions) <= KEPT_BYTES:
            kept = aligned_empty((len(self), padded(space.dimensions)))

            def fill(span: slice) -> None:
                kept[span] = self.points(span)

            map_threads(fill, blocks(len(self), self._block), "Preparing")
            self._points = kept

    def __len__(self) -> int:
        return len(self.order)

    def rows(self, span: slice) -> np.ndarray:
        """The inputs of `span`."""
        return self.training.rows[self.order[span]]

    def points(self, span: slice) -> np.ndarray:
        """The points of `span`: float32 (n, dimensions padded). Never write to them."""
        if self._points is None:
            return to_points(self.rows(span), self.space)
        return self._points[span]

    def spans(self, whole: slice) -> Iterator[slice]:
        """`whole` in blocks of a few megabytes."""
        for span in within(whole, self._block):
            checkpoint()
            yield span

    def by_class(
        self,
        function: Callable[[int, Iterator[slice]], _Result],
        cost: float,
        pieces: int = 16,
        joined: bool = False,
    ) -> list[tuple[int, _Result]]:
        """Each ``(label, function(label, spans))``, for about `pieces` pieces of the classes.

        `cost` is the multiply-adds per sample. The pieces do not depend on the thread count, so
        neither do sums over them. With `joined`, small work takes one call for each class.
        """
        size = max(_LEAST_PIECE, self._block // 2, len(self) // pieces)
        tasks = []
        for label, (start, stop) in enumerate(zip([0, *self._stops], self._stops, strict=False)):
            count = max(1, round((stop - start) / size))
            count += count % 2 * (count > 1)
            tasks += [
                (label, span) for span in within(slice(start, stop), -((start - stop) // count))
            ]

        def run(task: tuple[int, slice]) -> tuple[int, _Result]:
            return task[0], function(task[0], self.spans(task[1]))

        small = cost * len(self) < max(WORTH_THREADS, _LEAST_COST * len(tasks))
        if not (small and joined):
            return map_threads(run, tasks, "Training", small)
        classes = itertools.groupby(tasks, operator.itemgetter(0))
        return [
            (label, function(label, (span for _, whole in own for span in self.spans(whole))))
            for label, own in classes
        ]


def within(span: slice, size: int) -> list[slice]:
    """Cut `span` into slices of at most `size`."""
    parts = blocks(span.stop - span.start, size)
    return [slice(span.start + part.start, span.start + part.stop) for part in parts]

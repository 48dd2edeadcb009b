"""Reducing distances to class scores: the log of a sum of kernels, and its largest term."""

from typing import NamedTuple, Self

import numpy as np

from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.simd import (
    LANES,
    exp,
    lane_maximum,
    lane_minimum,
    lane_sum,
    load,
    splat,
    where_less,
)

_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
#: A term this far below a class's largest, in the log, changes no float32 sum.
_NEGLIGIBLE = -30.0


class Kernels(NamedTuple):
    """Reference m adds ``exp(offsets[m] - sharpness[m] * distance)`` to class ``labels[m]``."""

    labels: np.ndarray
    offsets: np.ndarray
    sharpness: np.ndarray

    def take(self, chosen: np.ndarray) -> "Kernels":
        """Those of the `chosen` references."""
        return Kernels(self.labels[chosen], self.offsets[chosen], self.sharpness[chosen])


class ClassScores(NamedTuple):
    """For each observation and class, (n, classes).

    ``log_sum`` is the log of the sum of the kernels, and ``log_max`` its largest term. That term
    comes from ``reference`` (-1 if the class had none), which lies at ``distance``.
    """

    log_sum: np.ndarray
    log_max: np.ndarray
    distance: np.ndarray
    reference: np.ndarray

    @classmethod
    def empty(cls, n: int, n_classes: int) -> Self:
        """The scores of no references."""
        shape = (n, n_classes)
        nothing = np.full(shape, -np.inf)
        return cls(nothing, nothing.copy(), np.full(shape, np.inf, np.float32), np.full(shape, -1))

    def rows(self, part: slice) -> "ClassScores":
        """A view of some observations."""
        return ClassScores(*(array[part] for array in self))

    def merged(self, other: "ClassScores") -> "ClassScores":
        """The scores of both sets of references together."""
        better = other.log_max > self.log_max
        best = (np.where(better, b, a) for a, b in zip(self[1:], other[1:], strict=True))
        return ClassScores(np.logaddexp(self.log_sum, other.log_sum), *best)


def add_tile(scores: ClassScores, tile: np.ndarray, numbers: np.ndarray, kernels: Kernels) -> None:
    """Add a tile whose columns are the references `numbers`, in runs of one class."""
    labels = kernels.labels[numbers]
    runs = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    # Offsets relative to the largest keep their precision in float32.
    base = float(kernels.offsets[numbers].max())
    terms = np.ones((2, tile.shape[1]), np.float32)
    terms[:, : len(numbers)] = kernels.offsets[numbers] - base, kernels.sharpness[numbers]
    _add_runs(tile, numbers, labels, runs, terms, base, _LANE_NUMBERS, *scores)


@inner
def _log_add(a: float, b: float) -> float:
    return max(a, b) + np.log1p(np.exp(-abs(a - b)))


@compiled
def _add_runs(
    tile: np.ndarray,
    numbers: np.ndarray,
    labels: np.ndarray,
    runs: np.ndarray,
    terms: np.ndarray,
    base: float,
    lane_numbers: np.ndarray,
    log_sum: np.ndarray,
    log_max: np.ndarray,
    distance: np.ndarray,
    reference: np.ndarray,
) -> None:
    width = tile.shape[1]
    for n in range(len(tile)):
        for run in range(len(runs) - 1):
            first, stop, label = runs[run], runs[run + 1], labels[runs[run]]
            peaks, places, total = splat(-np.inf), splat(0.0), splat(0.0)
            peak = np.float32(0)
            for summing in (False, True):
                for at in range(first - first % LANES, stop, LANES):
                    term = load(terms, at) - load(terms, width + at) * load(tile, n * width + at)
                    columns = load(lane_numbers, 0) + at
                    if at < first or at + LANES > stop:
                        term = where_less(columns, stop, term, -np.inf)
                        term = where_less(columns, first, -np.inf, term)
                    if summing:
                        total += exp(term - peak)
                    else:
                        places = where_less(peaks, term, columns, places)
                        peaks = where_less(peaks, term, term, peaks)
                peak = lane_maximum(peaks)
                if not peak + base > log_max[n, label] + _NEGLIGIBLE:
                    break
            else:
                run_sum = np.float64(np.log(lane_sum(total))) + peak + base
                log_sum[n, label] = _log_add(log_sum[n, label], run_sum)
                if peak + base > log_max[n, label]:
                    column = np.int64(lane_minimum(where_less(peaks, peak, np.inf, places)))
                    log_max[n, label], reference[n, label] = peak + base, numbers[column]
                    distance[n, label] = tile[n, column]


def score_lists(
    distances: np.ndarray, numbers: np.ndarray, kernels: Kernels, n_classes: int
) -> ClassScores:
    """The class scores of each observation's own list of references (n, count); -1 is none.

    A class that is missing from a list is scored as one reference at the list's largest distance,
    so that its probability is small but not zero.
    """
    scores = ClassScores.empty(len(distances), n_classes)
    known = np.flatnonzero(np.bincount(kernels.labels, minlength=n_classes))
    stand_ins = np.full(n_classes, -1)
    stand_ins[kernels.labels] = np.arange(len(kernels.labels))
    listed = np.ascontiguousarray(distances), np.ascontiguousarray(numbers)
    _add_lists(*listed, *kernels, stand_ins[known], *scores)
    return scores


@compiled
def _add_lists(
    distances: np.ndarray,
    numbers: np.ndarray,
    labels: np.ndarray,
    offsets: np.ndarray,
    sharpness: np.ndarray,
    stand_ins: np.ndarray,
    log_sum: np.ndarray,
    log_max: np.ndarray,
    distance: np.ndarray,
    reference: np.ndarray,
) -> None:
    for n in range(len(numbers)):
        farthest, weakest = 0.0, np.inf
        for place, m in enumerate(numbers[n]):
            if m >= 0:
                term, label = offsets[m] - sharpness[m] * distances[n, place], labels[m]
                farthest, weakest = max(farthest, distances[n, place]), min(weakest, term)
                if term > log_max[n, label]:
                    log_max[n, label], reference[n, label] = term, m
                    distance[n, label] = distances[n, place]
        sums = np.zeros(log_sum.shape[1])
        for place, m in enumerate(numbers[n]):
            if m >= 0:
                gap = offsets[m] - sharpness[m] * distances[n, place] - log_max[n, labels[m]]
                if gap > _NEGLIGIBLE:
                    sums[labels[m]] += np.exp(gap)
        for m in stand_ins:
            label = labels[m]
            if reference[n, label] >= 0:
                log_sum[n, label] = log_max[n, label] + np.log(sums[label])
            elif weakest < np.inf:
                # Strictly weaker than every listed reference, so that it never decides.
                term = min(offsets[m] - sharpness[m] * farthest, weakest) - 1
                log_sum[n, label], log_max[n, label], distance[n, label] = term, term, farthest

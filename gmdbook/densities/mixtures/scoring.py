"""Scoring samples against components (4.5), a tile at a time."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gmdbook.compute.budgets import BLOCK, SMALL_BLOCK
from gmdbook.compute.products import ROWS, pack, product
from gmdbook.compute.simd import aligned_empty, padded
from gmdbook.compute.threads import STEP_COST, WORTH_THREADS, blocks, checkpoint, map_threads
from gmdbook.densities.mixtures import loops
from gmdbook.densities.mixtures.components import Components
from gmdbook.densities.mixtures.samples import as_vectors, to_points
from gmdbook.distances.base import Distance
from gmdbook.inputs.arrays import to_rows
from gmdbook.search.blocked import Search

_TILE_ENTRIES = 3 << 16


class Shares(NamedTuple):
    """Sample n belongs to the components ``chosen[starts[n]:starts[n + 1]]``, by those `shares`."""

    starts: np.ndarray
    chosen: np.ndarray
    shares: np.ndarray

    @classmethod
    def of_table(cls, chosen: np.ndarray, shares: np.ndarray) -> "Shares":
        """From arrays (n, count) with as many components for each sample."""
        starts = np.arange(len(chosen) + 1) * chosen.shape[1]
        return cls(starts, chosen.astype(np.int32).ravel(), shares.astype(np.float32).ravel())

    @classmethod
    def of_tile(cls, tile: np.ndarray, count: int) -> "Shares":
        """From the up to `count` positive entries of a tile of responsibilities."""
        starts = np.empty(len(tile) + 1, np.intp)
        chosen, shares = np.empty(count, np.int32), np.empty(count, np.float32)
        loops.list_tile(tile, starts, chosen, shares)
        return cls(starts, chosen[: starts[-1]], shares[: starts[-1]])

    def samples(self) -> np.ndarray:
        """The sample of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


class Scorer:
    """Scores points against the components in `span`. Each class starts at a whole vector."""

    #: Whether it measures the inputs themselves, and not their points.
    reads_rows = False

    def __init__(self, components: Components, span: slice) -> None:
        labels = components.labels[span] - components.labels[span.start]
        sizes = np.bincount(labels)
        self.space = components.space
        self.edges = np.cumsum([0, *map(padded, sizes)])
        self.columns = np.arange(len(labels)) + (self.edges[:-1] - np.cumsum(sizes) + sizes)[labels]
        self.width = int(self.edges[-1])
        self.cost = self.width * (self.space.dimensions + 32)
        # The log of each weighted density at its mean, but for the determinant.
        self.peaks = np.log(components.weights[span]) - self.space.dimensions / 2 * math.log(
            math.tau
        )

    @property
    def height(self) -> int:
        """The samples of one tile."""
        height = min(max(_TILE_ENTRIES // self.width, 16 * ROWS), STEP_COST / self.cost)
        return padded(int(height) + 1, ROWS)

    def tile(self, points: np.ndarray) -> np.ndarray:
        """log c N(x | μ, Σ) in the space's units: float32 (n, width), -inf in unused columns."""
        raise NotImplementedError

    def reduce(self, points: np.ndarray, summed: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each class's sum (4.4) or largest term (4.14), and that term's place: (n, classes)."""
        shape = (len(points), len(self.edges) - 1)
        scores, best = np.empty(shape), np.empty(shape, np.intp)
        for part in blocks(len(points), self.height):
            checkpoint()
            loops.reduce_tile(self.tile(points[part]), self.edges, summed, scores[part], best[part])
        return scores + self.space.log_gain, best

    def assign(self, points: np.ndarray, hard: bool) -> tuple[np.ndarray, np.ndarray, int]:
        """For one tile of `points` and one class: the scores, p(i|x), and how many are not zero."""
        scores, tile = np.empty((len(points), 1)), self.tile(points)
        if hard:
            best, count = np.empty(scores.shape, np.intp), len(points)
            loops.reduce_tile(tile, self.edges, False, scores, best)
            tile[:] = 0
            np.put_along_axis(tile, best, 1, axis=1)  # (4.14)
        else:
            count = loops.normalise_tile(tile, scores[:, 0])
        return scores[:, 0] + self.space.log_gain, tile, count

    def reduce_samples(self, samples: np.ndarray, summed: bool) -> tuple[np.ndarray, np.ndarray]:
        """`reduce` for inputs whose layout is checked, on all threads."""

        def reduced(part: slice) -> tuple[np.ndarray, np.ndarray]:
            rows = to_rows(samples[part], first=part.start)
            return self.reduce(to_points(rows, self.space), summed)

        size = min(max(self.height, len(samples) // 16), SMALL_BLOCK // samples[0].size)
        parts = blocks(len(samples), padded(size + 1, ROWS))
        small = len(samples) * (self.cost + 16 * samples[0].size) < WORTH_THREADS
        scores, best = zip(*map_threads(reduced, parts, "Scoring", small), strict=True)
        return np.concatenate(scores), np.concatenate(best)

    def _in_columns(self, values: np.ndarray, rest: float = 0.0) -> np.ndarray:
        """Numbers fill the tile's width. Vectors, which can be long, end with the last in use."""
        count = self.width if values.ndim == 1 else self.columns[-1] + 1
        laid_out = np.full((count, *values.shape[1:]), rest, np.float32)
        laid_out[self.columns] = values
        return laid_out


class _DiagonalScorer(Scorer):
    """Variances, or one whole matrix that all share: a product with x, and with x² if needed."""

    def __init__(self, components: Components, span: slice, owners: np.ndarray) -> None:
        super().__init__(components, span)
        means, self._whitener = components.means[span], None
        if components.covariances.ndim == 2:
            covariances = components.covariances[owners]
        else:
            whitener = components.whiteners[owners[0]]
            self.peaks += np.log(np.diag(whitener), dtype=np.float64).sum()
            self._whitener = pack(whitener)
            means = product(means, self._whitener)[:, : len(whitener)].astype(np.float64)
            covariances = np.ones((1, len(whitener)))
        precisions = 1 / covariances
        self.peaks += 0.5 * np.log(precisions).sum(axis=1)
        slopes = means * precisions
        lengths = np.einsum("id,id->i", slopes, means)
        if len(precisions) > 1:
            slopes = np.hstack([slopes, -0.5 * precisions])
            precisions = self._in_columns(precisions)
        self._panels = pack(self._in_columns(slopes))
        self._means, self._precisions = (
            as_vectors(self._in_columns(means)),
            as_vectors(precisions),
        )
        errors = 1e-6 * lengths
        at_origin = self._in_columns(self.peaks - 0.5 * lengths, -np.inf)
        self._terms = np.stack([at_origin, self._in_columns(self.peaks), self._in_columns(errors)])
        self._doubtful = bool(errors.max() > loops.TOLERATED)

    def tile(self, points: np.ndarray) -> np.ndarray:
        if self._whitener is not None:
            points = product(points, self._whitener)
        tile = aligned_empty((len(points), self.width))
        prepared = self._panels, self._means, self._precisions, self._terms, self._doubtful
        loops.diagonal_tile(points, *prepared, tile)
        return tile


class _FullScorer(Scorer):
    """A whole matrix for each component."""

    def __init__(self, components: Components, span: slice, owners: np.ndarray) -> None:
        super().__init__(components, span)
        dimensions = self.space.dimensions
        self._whiteners = aligned_empty((len(owners), *pack(components.whiteners[0]).shape))
        for i, owner in enumerate(owners):
            whitener = components.whiteners[owner]
            self._whiteners[i] = pack(whitener)
            self.peaks[i] += np.log(np.diag(whitener), dtype=np.float64).sum()
        self._means = as_vectors(components.means[span])
        self.cost = len(owners) * dimensions * padded(dimensions)

    def tile(self, points: np.ndarray) -> np.ndarray:
        tile = np.full((len(points), self.width), -np.inf, np.float32)
        loops.full_tile(points, self._means, self._whiteners, self.peaks, self.columns, tile)
        return tile


class _DistanceScorer(Scorer):
    """Any distance in the exponent, under a covariance that all share."""

    reads_rows = True

    def __init__(self, components: Components, span: slice, distance: Distance) -> None:
        super().__init__(components, span)
        space = components.whitened_space(components.owners[span.start])
        self._search = Search(distance, components.centres[span], space)
        self.peaks += space.log_gain - self.space.log_gain
        self.peaks += self._search.metric.log_normaliser(self._search.rows)
        self.cost = int(self.width * self._search.metric.cost)

    def tile(self, points: np.ndarray) -> np.ndarray:
        tile = np.full((len(points), self.width), -np.inf, np.float32)
        tile[:, self.columns] = self.peaks - 0.5 * self._search.distances(points)
        return tile


def make_scorer(
    components: Components, span: slice | None = None, distance: Distance | None = None
) -> Scorer:
    """The scorer of the components in `span`, by default of all, by default by Mahalanobis."""
    span = span or slice(0, len(components))
    if distance is not None:
        return _DistanceScorer(components, span, distance)
    owners = components.owners[span]
    if owners[0] == owners[-1]:
        return _DiagonalScorer(components, span, owners[:1])
    full = components.covariances.ndim == 3
    return (_FullScorer if full else _DiagonalScorer)(components, span, owners)


def class_scorers(
    components: Components, distance: Distance | None = None
) -> Callable[[int], Scorer]:
    """Each class's scorer by its position. Only a few are kept, since each can be large."""
    kept = functools.lru_cache(int(np.clip(BLOCK // components.space.dimensions, 1, 8)))
    return kept(lambda k: make_scorer(components, components.spans[k], distance))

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

#: A tile is passed over several times, so it should stay in a core's own cache.
_TILE_ENTRIES = 3 << 16
#: How far a float32 product may be off, as a share of its terms.
_ROUNDING = 1e-6
#: With fewer features or components, screening saves less than it costs.
_SCREENED_FEATURES, _SCREENED_COMPONENTS = 128, 32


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
    def of_columns(cls, tile: np.ndarray, columns: np.ndarray) -> "Shares":
        """From the positive entries in some `columns` of a tile of responsibilities."""
        shares = tile[:, columns]
        rows, places = np.nonzero(shares > 0)
        starts = np.searchsorted(rows, np.arange(len(tile) + 1))
        return cls(starts, columns[places].astype(np.int32), shares[rows, places])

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

    @functools.cached_property
    def height(self) -> int:
        """The samples of one tile."""
        height = min(max(_TILE_ENTRIES // self.width, 16 * ROWS), STEP_COST / self.cost)
        return padded(int(height) + 1, ROWS)

    def tile(self, points: np.ndarray) -> np.ndarray:
        """log c N(x | μ, Σ) in the space's units: float32 (n, width), -inf in unused columns.

        A score that is negligible beside the best of its class may be -inf too.
        """
        raise NotImplementedError

    def reduce(self, points: np.ndarray, summed: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each class's sum (4.4) or largest term (4.14), and that term's place: (n, classes)."""
        shape = (len(points), len(self.edges) - 1)
        scores, best = np.empty(shape), np.empty(shape, np.intp)
        for part in blocks(len(points), self.height):
            checkpoint()
            loops.reduce_tile(self.tile(points[part]), self.edges, summed, scores[part], best[part])
        return scores + self.space.log_gain, best

    def assign(
        self, points: np.ndarray, hard: bool, most: float = 1.0
    ) -> tuple[np.ndarray, Shares | np.ndarray]:
        """For one tile of `points` and one class: the scores in the space's units, and p(i|x).

        Those are listed if they are `hard` (4.14), or if at `most` that share of them is not zero.
        Otherwise they come as a tile (4.8).
        """
        scores, tile = np.empty(len(points)), self.tile(points)
        if hard:
            best = np.empty((len(tile), 1), np.intp)
            loops.reduce_tile(tile, self.edges, False, scores.reshape(-1, 1), best)
            return scores, Shares.of_table(best, np.ones(len(best)))
        starts, room = np.empty(len(tile) + 1, np.intp), int(most * tile.size) + self.width
        chosen, shares = np.empty(room, np.int32), np.empty(room, np.float32)
        if loops.list_shares(tile, scores, starts, chosen, shares):
            return scores, Shares(starts, chosen[: starts[-1]], shares[: starts[-1]])
        loops.normalise_tile(tile, scores)
        return scores, tile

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
            if (covariances[-1] == covariances[0]).all() and (covariances == covariances[0]).all():
                covariances = covariances[:1]  # As after a random start: half the product.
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
        self._screen = None
        if len(precisions) > 1:
            large = means.shape[1] >= _SCREENED_FEATURES and len(means) >= _SCREENED_COMPONENTS
            if large and len(self.edges) == 2:
                self._screen = self._make_screen(means, precisions)
            slopes = np.hstack([slopes, -0.5 * precisions])
            precisions = self._in_columns(precisions)
        self._panels = pack(self._in_columns(slopes))
        self._means, self._precisions = (
            as_vectors(self._in_columns(means)),
            as_vectors(precisions),
        )
        errors = _ROUNDING * lengths
        at_origin = self._in_columns(self.peaks - 0.5 * lengths, -np.inf)
        self._terms = np.stack([at_origin, self._in_columns(self.peaks), self._in_columns(errors)])
        self._doubtful = bool(errors.max() > loops.TOLERATED)

    def tile(self, points: np.ndarray) -> np.ndarray:
        if self._whitener is not None:
            points = product(points, self._whitener)
        tile = aligned_empty((len(points), self.width))
        direct = self._means, self._precisions, self._terms
        done = loops.screened_tile(points, *self._screen, *direct, tile) if self._screen else 0
        if done < len(points):
            loops.diagonal_tile(points[done:], self._panels, *direct, self._doubtful, tile[done:])
        return tile

    def _make_screen(self, means: np.ndarray, precisions: np.ndarray) -> tuple[np.ndarray, ...]:
        """The `features`, `panels` and `starts` of `screened_tile`: a third of the features."""
        # Steps of the golden ratio spread them over an image of any width and channels.
        order = np.argsort(np.arange(means.shape[1]) * (5**0.5 - 1) / 2 % 1)
        features = np.sort(order[: len(order) // 3])
        means, precisions = means[:, features], precisions[:, features]
        slopes = means * precisions
        starts = self.peaks - (0.5 - _ROUNDING) * np.einsum("id,id->i", slopes, means)
        panels = pack(self._in_columns(np.hstack([slopes, -0.5 * precisions])))
        return features, panels, self._in_columns(starts, -np.inf)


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

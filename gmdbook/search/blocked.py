"""The one search engine: any distance, in blocks, on all threads, under a memory budget."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from gmdbook.compute.budgets import BLOCK
from gmdbook.compute.products import ROWS
from gmdbook.compute.simd import padded
from gmdbook.compute.threads import WORTH_THREADS, blocks, map_threads, thread_count
from gmdbook.distances.base import Distance, Metric, check_distance
from gmdbook.distances.space import Space
from gmdbook.distances.subspace import SubspaceMetric
from gmdbook.errors import check_count
from gmdbook.inputs.arrays import Rows, even_sample
from gmdbook.search.prepared import Store, prepare_all
from gmdbook.search.reduction import ClassScores, Kernels, add_tile, score_lists
from gmdbook.search.selection import Nearest, entries_below, hide_own_group

#: With fewer references a bound saves less than it costs.
_FEWEST_FOR_BOUND = 1024
#: A listed pair costs about as much as this many pairs of a tile.
_PAIR_PENALTY = 12
#: Each guide passes on this many times what the next one keeps.
_NARROWING = 4
#: How far a tile's rounding may move the logarithm of a kernel.
_TOLERATED_IN_LOG = 0.01


class Search:
    """Measures observations against the references `rows`.

    Observations are checked float32 rows. With `candidates`, `nearest` and `class_scores` look
    only at a shortlist from cheaper distances; otherwise they are exact. An `exclude` (n,) hides
    from each observation the references of that one of `groups`, for leave-one-out.
    """

    def __init__(
        self,
        distance: Distance,
        rows: Rows,
        space: Space,
        candidates: int | None = None,
        groups: np.ndarray | None = None,
        labels: np.ndarray | None = None,
    ) -> None:
        self.metric, self.rows = check_distance(distance).bind(space), rows
        if candidates is not None and check_count("candidates", candidates) >= len(rows):
            candidates = None
        self.candidates = candidates
        self.groups = np.arange(len(rows)) if groups is None else groups
        self._labels = np.zeros(len(rows), np.intp) if labels is None else labels
        self._store = Store(self.metric, rows, np.argsort(self._labels, kind="stable"))
        self._helpers: list[Store] | None = None

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """Every distance: float32 (n, references)."""
        out = np.empty((len(rows), len(self.rows)), np.float32)

        def fill(part: slice) -> None:
            observations = self.metric.observations(rows[part])
            limits = _no_limits(len(observations))
            rounding = self.metric.rounding(observations)
            for shelf, tile in self._store.tiles(observations, limits):
                self._measure_near_pairs(observations, rounding, shelf, tile)
                columns = slice(shelf[0], shelf[-1] + 1) if (np.diff(shelf) == 1).all() else shelf
                out[part, columns] = tile[:, : len(shelf)]

        self._store.keep_for_tiles()
        self._in_blocks(fill, len(rows), self._store.tile_height)
        return out

    def pairs(self, rows: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The distance of ``rows[i]`` to reference `j`, for listed pairs: float32 (pairs,)."""
        out = np.empty(len(i), np.float32)
        for part in blocks(len(rows), self._store.batch):
            chosen = np.flatnonzero((i >= part.start) & (i < part.stop))
            observations = prepare_all(self.metric.observations, rows[part])
            listed = i[chosen] - part.start, j[chosen]
            out[chosen] = self._store.pairs(observations, *listed, _no_limits(len(observations)))
        return out

    def nearest(
        self, rows: np.ndarray, count: int, exclude: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rising distances and their references, (n, count); infinity and -1 where too few."""
        distances = np.empty((len(rows), count), np.float32)
        numbers = np.empty((len(rows), count), np.intp)
        first = (self.warm() or [self._store])[0]

        def fill(part: slice) -> None:
            found = self._nearest_exact(rows[part], count, _part_of(exclude, part))
            distances[part], numbers[part] = found.result()

        if self.candidates is None:
            self._in_blocks(fill, len(rows), first.tile_height)
            return distances, numbers
        length = min(max(count, self.candidates), len(self.rows))
        for part in blocks(len(rows), 4 * BLOCK // length):
            lists = self._shortlists(rows[part], length, _part_of(exclude, part))
            self._rank_lists(rows[part], lists, distances[part], numbers[part])
        return distances, numbers

    def class_scores(
        self, rows: np.ndarray, kernels: Kernels, n_classes: int, exclude: np.ndarray | None = None
    ) -> ClassScores:
        """Sum the `kernels` of each class at each observation."""
        if self.candidates is not None:
            return score_lists(*self.nearest(rows, self.candidates, exclude), kernels, n_classes)
        scores, sharpest = ClassScores.empty(len(rows), n_classes), kernels.sharpness.max()

        def fill(part: slice) -> None:
            observations = self.metric.observations(rows[part])
            limits, hidden = _no_limits(len(observations)), _part_of(exclude, part)
            rounding = self.metric.rounding(observations)
            rounding[rounding * sharpest < _TOLERATED_IN_LOG] = 0
            for shelf, tile in self._tiles(self._store, observations, limits, hidden):
                if rounding.any():
                    self._measure_near_pairs(observations, rounding, shelf, tile)
                add_tile(scores.rows(part), tile, shelf, kernels)

        self._store.keep_for_tiles()
        self._in_blocks(fill, len(rows), self._store.tile_height)
        return scores

    def rough_distances(self, row: np.ndarray) -> np.ndarray:
        """One observation's distances (references,), by the first guide if there is a shortlist."""
        if self.candidates is None:
            return self.distances(row[None])[0]
        guide = self.warm()[0]
        tiles = guide.tiles(guide.metric.observations(row[None]), _no_limits(1))
        return np.concatenate([tile[0, : len(shelf)].copy() for shelf, tile in tiles])

    def warm(self) -> list[Store]:
        """Prepare what `nearest` needs, and return the stores of its bound or its guides."""
        if self._helpers is None:
            metrics: list[Metric] = []
            if self.candidates is not None:
                sample = self._sample()
                plain = SubspaceMetric(self.metric.space)
                metrics += self.metric.guides(sample) or plain.guides(sample)
            elif len(self.rows) >= _FEWEST_FOR_BOUND:
                metrics += filter(None, [self.metric.bound(self._sample())])
            helpers = [Store(metric, self.rows) for metric in metrics]
            first, *later = [*helpers, self._store]
            self._store.keep_for_pairs()
            first.keep_for_tiles()
            for store in later:
                store.keep_for_pairs()
            self._helpers = helpers
        return self._helpers

    def _sample(self) -> np.ndarray:
        return self.rows[even_sample(len(self.rows), 512)]

    def _in_blocks(self, fill: Callable[[slice], None], count: int, height: int) -> None:
        if count * len(self.rows) * self.metric.cost > WORTH_THREADS:
            # Equal blocks, a multiple of the threads, let all threads end together.
            n_blocks = padded(-(-count // max(1, height)), thread_count())
            size = -(-count // n_blocks)
            height = min(height, padded(size, ROWS) if size > 2 * ROWS else size)
        map_threads(fill, blocks(count, height), "Searching")

    def _tiles(
        self, store: Store, observations: np.ndarray, limits: np.ndarray, exclude: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for shelf, tile in store.tiles(observations, limits):
            if exclude is not None:
                hide_own_group(tile, self.groups[shelf], exclude)
            yield shelf, tile

    def _measure_near_pairs(
        self, observations: np.ndarray, rounding: np.ndarray, shelf: np.ndarray, tile: np.ndarray
    ) -> None:
        """Cancellation swamps the products of near pairs, so replace those in `tile`."""
        near = entries_below(tile, 100 * rounding)
        if len(near):
            i, columns = np.divmod(near, tile.shape[1])
            limits = _no_limits(len(observations))
            tile[i, columns] = self._store.pairs(observations, i, shelf[columns], limits)

    def _nearest_exact(self, rows: np.ndarray, count: int, exclude: np.ndarray | None) -> Nearest:
        observations = self.metric.observations(rows)
        for bound in self.warm():
            lower = bound.metric.observations(rows)
            budget = len(rows) * len(self.rows) / _PAIR_PENALTY
            if best := self._filter(bound, lower, observations, count, exclude, budget):
                return best
            self._store.keep_for_tiles()
        best = self._filter(self._store, observations, observations, count, exclude, np.inf)
        assert best is not None
        return best

    def _filter(
        self,
        bound: Store,
        lower: np.ndarray,
        observations: np.ndarray,
        count: int,
        exclude: np.ndarray | None,
        budget: float,
    ) -> Nearest | None:
        """Measure only the pairs that the tiles of `bound` cannot rule out; None past `budget`."""
        best, slack = Nearest(len(observations), count), self.metric.rounding(observations)
        waiting: list[tuple[np.ndarray, ...]] = []

        def reach() -> np.ndarray:
            return best.limits * np.float32(1.0001) + slack

        def measure(i: np.ndarray, j: np.ndarray) -> None:
            best.add_pairs(i, j, self._store.pairs(observations, i, j, best.limits))

        for shelf, tile in self._tiles(bound, lower, best.limits, exclude):
            # The most promising pairs come first, to bring the limits down.
            seeds = Nearest(len(tile), count)
            seeds.limits[:] = reach()
            seeds.add_tile(tile, np.arange(len(shelf)))
            columns = seeds.result()[1]
            i, columns = np.nonzero(columns >= 0)[0].copy(), columns[columns >= 0]
            measure(i, shelf[columns])
            tile[i, columns] = np.inf
            # The others wait, since later shelves lower the limits further.
            places = entries_below(tile, reach())
            i, columns = np.divmod(places, tile.shape[1])
            waiting.append((i, shelf[columns], tile.ravel()[places]))
            if shelf is bound.shelves[-1] or sum(len(i) for i, *_ in waiting) > BLOCK:
                i, j, bounds = map(np.concatenate, zip(*waiting, strict=True))
                open_pairs = bounds < reach()[i]
                budget -= open_pairs.sum()
                if budget < 0:
                    return None
                measure(i[open_pairs], j[open_pairs])
                waiting.clear()
        return best

    def _shortlists(self, rows: np.ndarray, length: int, exclude: np.ndarray | None) -> np.ndarray:
        """Each row's `length` most promising references, best first, by the guides in turn."""
        first, *later = self.warm()
        lists = np.empty((len(rows), length), np.intp)

        def fill(part: slice) -> None:
            size = length * _NARROWING ** len(later)
            best = Nearest(part.stop - part.start, min(size, len(self.rows)))
            lower = first.metric.observations(rows[part])
            for shelf, tile in self._tiles(first, lower, best.limits, _part_of(exclude, part)):
                best.add_tile(tile, shelf)
            for guide in later:
                size //= _NARROWING
                best = _rank(guide, rows[part], best.result()[1], size)
            lists[part] = best.result()[1]

        self._in_blocks(fill, len(rows), first.tile_height)
        return lists

    def _rank_lists(
        self, rows: np.ndarray, lists: np.ndarray, distances: np.ndarray, numbers: np.ndarray
    ) -> None:
        """Fill `distances` and `numbers` with the nearest of each row's listed references."""
        # Observations near one class share their references, which then stay in cache or, if they
        # are prepared on demand, are prepared less often.
        order = np.argsort(self._labels[lists[:, 0]], kind="stable")

        def fill(part: slice) -> None:
            chosen = order[part]
            found = _rank(self._store, rows[chosen], lists[chosen], numbers.shape[1])
            distances[chosen], numbers[chosen] = found.result()

        height = self._store.tile_height if self._store.fits else self._store.batch
        self._in_blocks(fill, len(rows), min(height, BLOCK // lists.shape[1]))


def _rank(store: Store, rows: np.ndarray, lists: np.ndarray, count: int) -> Nearest:
    """The `count` nearest of each row's listed references, which come most promising first."""
    observations, best = prepare_all(store.metric.observations, rows), Nearest(len(rows), count)
    edges = [0, lists.shape[1]]
    if store.metric.stops_early and 4 * count < lists.shape[1]:
        edges.insert(1, 4 * count)
    for start, stop in pairwise(edges):
        batch = lists[:, start:stop]
        i, j = np.nonzero(batch >= 0)[0].copy(), batch[batch >= 0]
        best.add_pairs(i, j, store.pairs(observations, i, j, best.limits))
    return best


def _no_limits(count: int) -> np.ndarray:
    return np.full(count, np.inf, np.float32)


def _part_of(exclude: np.ndarray | None, part: slice) -> np.ndarray | None:
    return None if exclude is None else exclude[part]

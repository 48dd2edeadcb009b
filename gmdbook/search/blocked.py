"""The search: any distance, in blocks, on all threads, under a memory budget."""

import functools
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gmdbook.compute.budgets import BLOCK
from gmdbook.compute.threads import blocks
from gmdbook.distances.base import Distance, check_distance
from gmdbook.distances.metric import Metric, ShortlistTuning
from gmdbook.distances.prepared import Store, entries_below, no_limits, prepare_all, sorting_order
from gmdbook.distances.space import Space
from gmdbook.distances.subspace import SubspaceMetric
from gmdbook.errors import check_count
from gmdbook.inputs.arrays import Rows, RowSubset, even_sample
from gmdbook.search.reduction import ClassScores, Kernels, add_tile, score_lists
from gmdbook.search.selection import Nearest, hide_own_group

#: With fewer references a bound saves less than it costs.
_FEWEST_FOR_BOUND = 1024
#: A listed pair costs about as much as this many pairs of a tile.
_PAIR_PENALTY = 12
#: A bound's pairs are measured for so many observations together, which share references.
_SHARING = 1024
#: The reach of a long shortlist is guessed from one in so many references.
_THINNING = 24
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
        tuning: ShortlistTuning = ShortlistTuning(),  # noqa: B008 (it is immutable)
    ) -> None:
        self.metric, self.rows = check_distance(distance).bind(space), rows
        if candidates is not None and check_count("candidates", candidates) >= len(rows):
            candidates = None
        self.candidates, self._tuning = candidates, tuning
        self.groups = np.arange(len(rows)) if groups is None else groups
        self._labels = np.zeros(len(rows), np.intp) if labels is None else labels
        self._store = Store(self.metric, rows, np.argsort(self._labels, kind="stable"))
        self._cheaper: list[Store] | None = None

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """Every distance: float32 (n, references)."""
        return self._store.distances(rows)

    def pairs(self, rows: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The distance of ``rows[i]`` to reference `j`, for listed pairs: float32 (pairs,)."""
        out = np.empty(len(i), np.float32)
        for part in blocks(len(rows), self._store.batch):
            chosen = np.flatnonzero((i >= part.start) & (i < part.stop))
            observations = prepare_all(self.metric.observations, rows[part])
            listed = i[chosen] - part.start, j[chosen]
            out[chosen] = self._store.pairs(observations, *listed, no_limits(len(observations)))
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
            shared = min(_SHARING, self._store.batch) if self._cheaper else 1
            self._store.in_blocks(fill, len(rows), max(first.tile_height, shared))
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
            limits, hidden = no_limits(len(observations)), _part_of(exclude, part)
            rounding = self.metric.rounding(observations)
            rounding[rounding * sharpest < _TOLERATED_IN_LOG] = 0
            for block, tile in self._tiles(self._store, observations, limits, hidden):
                if rounding.any():
                    self._store.measure_near_pairs(observations, rounding, block, tile)
                add_tile(scores.rows(part), tile, block, kernels)

        self._store.keep_for_tiles()
        self._store.in_blocks(fill, len(rows), self._store.tile_height)
        return scores

    def rough_distances(self, row: np.ndarray) -> np.ndarray:
        """One observation's distances (references,), by the first prefilter if it shortlists."""
        if self.candidates is None:
            return self.distances(row[None])[0]
        prefilter = self.warm()[0]
        tiles = prefilter.tiles(prefilter.metric.observations(row[None]), no_limits(1))
        return np.concatenate([tile[0, : len(block)].copy() for block, tile in tiles])

    def warm(self) -> list[Store]:
        """Prepare what `nearest` needs, and return the stores of its bound or its prefilters."""
        if self._cheaper is None:
            metrics: list[Metric] = []
            if self.candidates is not None:
                sample, tuning = self._sample(), self._tuning
                plain = SubspaceMetric(self.metric.space)
                metrics += self.metric.prefilters(sample, tuning) or plain.prefilters(
                    sample, tuning
                )
            elif len(self.rows) >= _FEWEST_FOR_BOUND:
                metrics += filter(None, [self.metric.bound(self._sample())])
            cheaper = [Store(metric, self.rows) for metric in metrics]
            first, *later = [*cheaper, self._store]
            self._store.keep_for_pairs()
            first.keep_for_tiles()
            for store in later:
                store.keep_for_pairs()
            self._cheaper = cheaper
        return self._cheaper

    def _sample(self) -> np.ndarray:
        return self.rows[even_sample(len(self.rows), self._tuning.sample)]

    def _tiles(
        self, store: Store, observations: np.ndarray, limits: np.ndarray, exclude: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for block, tile in store.tiles(observations, limits):
            if exclude is not None:
                hide_own_group(tile, self.groups[block], exclude)
            yield block, tile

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

        def reach(which: slice | np.ndarray) -> np.ndarray:
            return best.limits[which] * np.float32(1.0001) + slack[which]

        def measure(i: np.ndarray, j: np.ndarray) -> None:
            best.add_pairs(i, j, self._store.pairs(observations, i, j, best.limits))

        for part in blocks(len(lower), bound.tile_height):
            hidden = _part_of(exclude, part)
            for block, tile in self._tiles(bound, lower[part], best.limits[part], hidden):
                # The most promising pairs come first, to bring the limits down.
                seeds = Nearest(len(tile), count, reach(part))
                seeds.add_tile(tile, np.arange(len(block)))
                i, columns = _listed(seeds.result()[1])
                measure(i + part.start, block[columns])
                tile[i, columns] = np.inf
                # The others wait, since later blocks lower the limits further.
                places = entries_below(tile, reach(part))
                i, columns = np.divmod(places, tile.shape[1])
                waiting.append((i + part.start, block[columns], tile.ravel()[places]))
                last = part.stop == len(lower) and block is bound.blocks[-1]
                if last or sum(len(i) for i, *_ in waiting) > BLOCK:
                    i, j, bounds = map(np.concatenate, zip(*waiting, strict=True))
                    left = np.flatnonzero(bounds < reach(i))
                    budget -= len(left)
                    if budget < 0:
                        return None
                    # In this order each reference comes from memory only once.
                    left = left[sorting_order(j[left])]
                    measure(i[left], j[left])
                    waiting.clear()
        return best

    def _shortlists(self, rows: np.ndarray, length: int, exclude: np.ndarray | None) -> np.ndarray:
        """Each row's `length` most promising references, best first, by the prefilters in turn."""
        first, *later = self.warm()
        lists = np.empty((len(rows), length), np.intp)

        def fill(part: slice) -> None:
            size = length * self._tuning.narrowing ** len(later)
            lower, hidden = first.metric.observations(rows[part]), _part_of(exclude, part)
            found = self._first_lists(lower, min(size, len(self.rows)), hidden)
            for prefilter in later:
                size //= self._tuning.narrowing
                found = _rank(prefilter, rows[part], found, size).result()[1]
            lists[part] = found

        self._store.in_blocks(fill, len(rows), first.tile_height)
        return lists

    def _first_lists(
        self, lower: np.ndarray, size: int, exclude: np.ndarray | None, guess: bool = True
    ) -> np.ndarray:
        """The `size` nearest references by the first prefilter, for its observations `lower`.

        Keeping the best so far would take in several times `size` and drop them again. A guess at
        the last one's distance spares that. Rows for which it was too low are searched anew.
        """
        guess = guess and 2 * _THINNING <= size <= len(self.rows) // _THINNING
        best = Nearest(len(lower), size, self._guessed_reach(lower, size) if guess else None)
        first, *later = self.warm()
        for block, tile in self._tiles(first, lower, best.limits, exclude):
            best.add_tile(tile, block)
        lists = best.unsorted() if later and not later[0].metric.stops_early else best.result()[1]
        if guess and len(short := np.flatnonzero(lists.min(axis=1) < 0)):
            lists[short] = self._first_lists(lower[short], size, _part_of(exclude, short), False)
        return lists

    def _guessed_reach(self, lower: np.ndarray, size: int) -> np.ndarray:
        """Distances within which all but a few in a thousand rows have `size` references."""
        expected = size / _THINNING
        rank = int(expected + 3 * expected**0.5) + 1
        tiles = self._thinned.tiles(lower, no_limits(len(lower)))
        least = [np.partition(t, min(rank, t.shape[1] - 1))[:, : rank + 1] for _, t in tiles]
        return np.partition(np.hstack(least), rank)[:, rank]

    @functools.cached_property
    def _thinned(self) -> Store:
        """A sample of the references, under the first prefilter."""
        chosen = even_sample(len(self.rows), len(self.rows) // _THINNING)
        store = Store(self.warm()[0].metric, RowSubset(self.rows, chosen))
        store.keep_for_tiles()
        return store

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
        self._store.in_blocks(fill, len(rows), min(height, BLOCK // lists.shape[1]))


def _rank(store: Store, rows: np.ndarray, lists: np.ndarray, count: int) -> Nearest:
    """The `count` nearest of each row's listed references.

    A metric that stops early gains if the most promising come first.
    """
    observations, best = prepare_all(store.metric.observations, rows), Nearest(len(rows), count)
    edges = [0, lists.shape[1]]
    if store.metric.stops_early and 4 * count < lists.shape[1]:
        edges.insert(1, 4 * count)
    for start, stop in pairwise(edges):
        i, j = _listed(lists[:, start:stop])
        best.add_pairs(i, j, store.pairs(observations, i, j, best.limits))
    return best


def _listed(lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the value of each entry of `lists` that is not -1."""
    i, j = np.empty(lists.shape, np.intp), lists.ravel()
    i[:] = np.arange(len(lists))[:, None]
    return (i.ravel(), j) if j.min(initial=0) == 0 else (i[lists >= 0], j[j >= 0])


def _part_of(exclude: np.ndarray | None, part: slice | np.ndarray) -> np.ndarray | None:
    return None if exclude is None else exclude[part]

"""Fitting the first stage by ridge regression: to marks, random windows, and its own mistakes."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from gmdbook.compute.threads import blocks, map_threads
from gmdbook.detection.marked.boxes import around, centres, enlarged, sizes
from gmdbook.detection.marked.examples import Marked, all_marks, copies_per_mark, jittered, targets
from gmdbook.detection.marked.least_squares import Sums, solve
from gmdbook.detection.marked.scan import HALO, Candidates, Scan, inner_cells
from gmdbook.detection.marked.symmetries import turned_crops
from gmdbook.detection.overlaps import best_overlaps
from gmdbook.features.edges import EdgeMap

#: An object spans 3 cells of 3 pixels, and a filter sees one more all round. Finer grids left no
#: more objects among the candidates.
_CELL, _SPAN, _WINDOW = 3, 3, 5
#: No object is then more than a fifth larger or smaller than a window.
_SIZE_STEP = math.sqrt(2)
#: Smaller objects are found by windows of this size, in pixels.
_SMALLEST = 6.0
#: Examples: copies of marks, random windows, and the first filters' candidates.
_COPIES, _RANDOM, _HARD = 12_000, 8_000, 10_000
#: An object lies up to half a cell and half a size step from its nearest window.
_JITTER = 0.2
#: The ridge per example, for filters and for the boxes' regression.
_RIDGE, _BOX_RIDGE = 1e-3, 5e-3
#: A candidate responds with at least this share of the median response to its class's marks.
_FLOOR = 0.2
#: Below this response a window is not even tried as an example.
_LEAST_RESPONSE = 0.05
_BATCH = 1024
#: The examples are summed in this many parts, whatever the number of threads.
_PARTS = 4


def fit_scan(
    scenes: Sequence[Marked], symmetries: np.ndarray, rng: np.random.Generator
) -> tuple[Scan, list[Candidates]]:
    """The first stage, and its candidates in each of `scenes`."""
    trainer = _Trainer(scenes, symmetries)
    copies = copies_per_mark(scenes, _COPIES)
    # A few marks need few windows of background.
    random = min(_RANDOM, 2 * (copies[all_marks(scenes)[1]]).sum())
    areas = np.array([math.prod(marked.scene.shape) for marked in scenes])
    shares, windows = areas / areas.sum(), []
    for marked, share in zip(scenes, shares, strict=True):
        close = jittered(trainer.ideal(marked), copies[marked.labels], _JITTER, rng)
        count = math.ceil(random * share)
        points = np.vstack([centres(close), rng.random((count, 2)) * marked.scene.shape])
        sides = np.append(close[:, 2], rng.choice(trainer.sizes, count))
        windows.append(around(points, sides[:, None]))
    found = _search(trainer.learn(windows, rng), scenes)
    least = np.sort(np.concatenate([[0], *(each.scores for each in found)]))[-_HARD:][0]
    scan = trainer.learn([each.windows[each.scores >= least] for each in found], rng)
    found = _search(scan, scenes)
    floors = np.array([_floor(scenes, found, label) for label in range(len(copies))])
    kept = [each.only(each.scores > floors[each.labels]) for each in found]
    return dataclasses.replace(scan, floors=floors), kept


def _search(scan: Scan, scenes: Sequence[Marked]) -> list[Candidates]:
    return map_threads(lambda marked: scan.candidates(marked.scene), scenes, "Scanning")


def _floor(scenes: Sequence[Marked], found: Sequence[Candidates], label: int) -> float:
    responses = []
    for marked, candidates in zip(scenes, found, strict=True):
        own = candidates.only(candidates.labels == label)
        best, which = best_overlaps(marked.boxes[marked.labels == label], own.boxes)
        responses += own.scores[which[best > 0.4]].tolist()
    return max(_LEAST_RESPONSE, _FLOOR * float(np.median(responses or [0])))


class _Trainer:
    """The sums of all examples so far."""

    def __init__(self, scenes: Sequence[Marked], symmetries: np.ndarray) -> None:
        self.scenes, self.symmetries, self.features = scenes, symmetries, EdgeMap(_CELL)
        boxes, labels = all_marks(scenes)
        self.sizes, self.searched = _levels(sizes(boxes), labels)
        self.n_classes = self.searched.shape[1]
        blank = np.zeros((1, _CELL, _CELL, len(scenes[0].scene.median)), np.float32)
        self.length = _WINDOW**2 * self.features.apply(blank).shape[3] + 1
        self.sums = [Sums(self.length, self.n_classes) for _ in range(_PARTS)]
        #: Examples near marks: their rows, labels and moves.
        self.near: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def ideal(self, marked: Marked) -> np.ndarray:
        """The window that each mark would have, were there one at every place and size."""
        sides = np.maximum(sizes(marked.boxes), self.sizes[0])
        return around(centres(marked.boxes), sides[:, None])

    def learn(self, windows: list[np.ndarray], rng: np.random.Generator) -> Scan:
        """Add each scene's `windows` to the examples, and solve."""
        batches = [
            (marked, chosen[part], rng.spawn(1)[0])
            for marked, chosen in zip(self.scenes, windows, strict=True)
            for part in blocks(len(chosen), _BATCH)
        ]

        def add(part: int) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
            return [self._add(self.sums[part], *batch) for batch in batches[part::_PARTS]]

        self.near += [each for part in map_threads(add, range(_PARTS), "Learning") for each in part]
        rows, labels, steps = map(np.concatenate, zip(*self.near, strict=True))
        # The bias is free.
        ridge = np.diag(np.append(np.ones(self.length - 1), 1e-6))

        def regress(label: int) -> np.ndarray:
            sums = Sums(self.length, 4)
            sums.add(rows[labels == label], steps[labels == label])
            return solve([sums], ridge * _BOX_RIDGE * (sums.count + 20))

        filters = solve(self.sums, ridge * _RIDGE * sum(part.count for part in self.sums))
        return Scan(
            self.features,
            _SPAN,
            _WINDOW,
            self.sizes,
            self.searched,
            filters.T.copy(),
            np.stack(map_threads(regress, range(self.n_classes), "Learning")),
            np.full(self.n_classes, _LEAST_RESPONSE),
        )

    def _add(
        self, sums: Sums, marked: Marked, windows: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        cells, symmetries = _WINDOW + 2 * HALO, rng.choice(self.symmetries, len(windows))
        crops = marked.scene.cut(
            enlarged(windows, cells / _SPAN), (cells * _CELL, cells * _CELL), rng
        )
        maps = inner_cells(self.features, turned_crops(crops, symmetries))
        rows = np.ones((len(windows), self.length), np.float32)
        rows[:, :-1] = maps.reshape(len(windows), -1)
        worth, steps = targets(marked, windows, symmetries, self.n_classes, self.ideal(marked))
        sums.add(rows, worth)
        near = worth.max(axis=1) > 0.1
        return rows[near], worth[near].argmax(axis=1), steps[near]


def _levels(marked: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sizes to search for, and which of them for each class, from the `marked` sizes."""
    # The very smallest marks are slips or slivers, and their levels would be the dearest.
    ranges = np.array([np.quantile(marked[labels == k], [0.02, 1]) for k in np.unique(labels)])
    ranges = np.maximum(ranges * [0.9, 1], _SMALLEST)
    count = 1 + math.ceil(math.log(ranges.max() / ranges.min(), _SIZE_STEP))
    levels = ranges.min() * _SIZE_STEP ** np.arange(count)[:, None]
    searched = (levels > ranges[:, 0] / _SIZE_STEP) & (levels < ranges[:, 1] * _SIZE_STEP)
    used = searched.any(axis=1)
    return levels[used, 0], searched[used]

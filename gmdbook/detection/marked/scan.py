"""The first stage: a linear filter per class slides over a feature map at several sizes (§8.1)."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gmdbook.compute.threads import blocks, map_threads
from gmdbook.detection.marked.boxes import around, clipped, distinct, moved
from gmdbook.detection.marked.octaves import Octaves
from gmdbook.features.edges import EdgeMap
from gmdbook.values import Record

#: Cells around a window that its features depend on.
HALO = 2
#: The side of a tile, in windows. Its arrays take a few megabytes.
_TILE = 192

#: A piece of work: a level, and some of its rows and columns of windows.
Tile = tuple[int, slice, slice]


class Candidates(NamedTuple):
    """Square `windows` that may show an object, with the `boxes` that they suggest."""

    windows: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray

    def only(self, chosen: np.ndarray) -> "Candidates":
        """Those at the positions, or under the mask, `chosen`."""
        return Candidates(*(column[chosen] for column in self))


@dataclasses.dataclass(frozen=True, eq=False)
class Scan(Record):
    """A quick rejector (§8.2) that leaves a few windows per object.

    Attributes
    ----------
    span, window : the side of an object, and that of a filter, in cells of `features`.
    sizes : (levels,), the side of an object on each level, in scene pixels.
    searched : (levels, classes), where each class has marks of about that size.
    filters : (classes, window² × features + 1). The last weight is the bias.
    box_weights : (classes, window² × features + 1, 4), which move a window to the object's box.
    floors : (classes,), the least response of a candidate.
    same_box : candidates that overlap more would be refined to the same box, so one is enough.
    """

    features: EdgeMap
    span: int
    window: int
    sizes: np.ndarray
    searched: np.ndarray
    filters: np.ndarray
    box_weights: np.ndarray
    floors: np.ndarray
    same_box: float = 0.65

    def candidates(self, scene: Octaves) -> Candidates:
        """The windows whose response is a local maximum above its class's floor."""

        def search(tile: Tile) -> Candidates:
            responses, cells = self.respond(scene, tile)
            inner = responses[:, 1:-1, 1:-1]
            rows = np.maximum(np.maximum(responses[:, :-2], responses[:, 2:]), responses[:, 1:-1])
            highest = np.maximum(np.maximum(rows[..., :-2], rows[..., 2:]), rows[..., 1:-1])
            peaks = np.nonzero((inner >= highest) & (inner > self.floors[:, None, None]))
            return Candidates(*self.suggest(scene, tile, cells, *peaks), peaks[0], inner[peaks])

        parts = map_threads(search, self.tiles(scene), "Scanning")
        found = Candidates(*map(np.concatenate, zip(*parts, strict=True)))
        return found.only(distinct(found.boxes, found.scores, self.same_box))

    def tiles(self, scene: Octaves) -> list[Tile]:
        """Tiles that cover each level. Windows lie one cell apart."""
        found: list[Tile] = []
        for level, size in enumerate(self.sizes):
            counts = (math.ceil(side * self.span / size) for side in scene.shape)
            down, across = (blocks(n, math.ceil(n / math.ceil(n / _TILE))) for n in counts)
            found += [(level, *tile) for tile in itertools.product(down, across)]
        return found

    def respond(self, scene: Octaves, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        """The responses (classes, rows + 2, cols + 2) on a `tile` with a rim, and its cells."""
        (level, rows, cols), side = tile, self.window
        rim, cell = 1 + side // 2 + HALO, self.features.cell
        shape = rows.stop - rows.start + 2 * rim, cols.stop - cols.start + 2 * rim
        box = np.array([[rows.start - rim, cols.start - rim, *shape]]) * self.sizes[level]
        pixels = scene.cut(box / self.span, (shape[0] * cell, shape[1] * cell))
        cells = inner_cells(self.features, pixels)[0]
        height, width = cells.shape[0] - side + 1, cells.shape[1] - side + 1
        flat = cells.reshape(-1, cells.shape[2])
        responses = np.full((len(self.filters), height, width), -np.inf, np.float32)
        for label in np.flatnonzero(self.searched[level]):
            # One product gives what each cell adds at each place of a window.
            taps = self.filters[label, :-1].reshape(side * side, -1) @ flat.T
            taps, total = taps.reshape(side, side, *cells.shape[:2]), responses[label]
            total[:] = self.filters[label, -1]
            for down, across in np.ndindex(side, side):
                total += taps[down, across, down : down + height, across : across + width]
        return responses, cells

    def suggest(
        self,
        scene: Octaves,
        tile: Tile,
        cells: np.ndarray,
        labels: np.ndarray,
        row: np.ndarray,
        col: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The windows at (`row`, `col`) of a `tile`, and their boxes for objects of `labels`."""
        level, rows, cols = tile
        points = np.column_stack([row + rows.start, col + cols.start]) + 0.5
        windows = around(points * self.sizes[level] / self.span, self.sizes[level])
        views = sliding_window_view(cells, (self.window, self.window, cells.shape[2]))[1:, 1:, 0]
        steps = np.empty((len(labels), 4))
        for label in np.unique(labels):
            at, weights = labels == label, self.box_weights[label]
            seen = views[row[at], col[at]].reshape(-1, len(weights) - 1)
            steps[at] = seen @ weights[:-1] + weights[-1]
        return windows, clipped(moved(windows, steps), scene.shape)


def inner_cells(features: EdgeMap, crops: np.ndarray) -> np.ndarray:
    """The feature maps of `crops` (n, colours, height, width), without their halo."""
    return features.apply(np.moveaxis(crops, 1, 3))[:, HALO:-HALO, HALO:-HALO]

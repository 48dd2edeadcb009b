"""Matching each cell of a feature map against the good cells near it: the distortion model (§5.2).

`Distortion` lets all pixels choose within one reference, and sums. Here each cell chooses among
many references, and the residuals stay apart. A grid is cut into *zones*, whose cells share their
references, so that the search is one small matrix product per zone. `Search` would do the same
sums, but its cost per call is many times that of a zone.
"""

import dataclasses

import numpy as np

from gmdbook.compute.jit import as_float32, compiled
from gmdbook.compute.products import ROWS, multiply
from gmdbook.compute.simd import (
    LANES,
    absolute,
    lane_maximum,
    lane_minimum,
    load,
    maximum,
    where_less,
)
from gmdbook.values import Record

#: Cells matched at a time, so that their products stay in the first-level cache.
_BATCH = 8 * ROWS
#: Minus half the squared length of a reference that is to be out of every cell's reach.
ABSENT = -1e30


@dataclasses.dataclass(frozen=True, eq=False)
class ZoneReferences(Record):
    """The references of each zone. Each of a panel's 16 lanes draws on its own good images.

    Attributes
    ----------
    row_edges, col_edges : the first cell of each row and column of zones, and the end.
    means : (zones, features).
    whiteners : for each zone, the packed matrix that gives its cells unit covariance.
    panels : for each zone, the packed whitened references. A last feature holds -|r|²/2.
    neighbours : a residual is the mean distance to the nearest reference in this many lanes, so
        one bad image among the good ones cannot explain a defect away.
    """

    row_edges: np.ndarray
    col_edges: np.ndarray
    means: np.ndarray
    whiteners: np.ndarray
    panels: np.ndarray
    neighbours: int

    def residuals(self, maps: np.ndarray) -> np.ndarray:
        """The residual of each cell of `maps` (n, rows, columns, features): (n, rows, columns)."""
        out = np.empty(maps.shape[:3], np.float32)
        arrays = map(as_float32, (maps, self.means, self.whiteners, self.panels))
        _match(*arrays, np.array(self.row_edges), np.array(self.col_edges), self.neighbours, out)
        return out


@compiled
def _match(
    maps: np.ndarray,
    means: np.ndarray,
    whiteners: np.ndarray,
    panels: np.ndarray,
    row_edges: np.ndarray,
    col_edges: np.ndarray,
    neighbours: int,
    out: np.ndarray,
) -> None:
    count, _, _, depth = maps.shape
    cells = np.empty((_BATCH, depth), np.float32)
    whitened = np.empty((_BATCH, (whiteners.shape[1] + 1) * LANES), np.float32)
    products = np.empty((_BATCH, panels.shape[1] * LANES), np.float32)
    places = np.empty((_BATCH, 3), np.intp)
    numbers = np.empty(LANES, np.float32)
    for lane in range(LANES):
        numbers[lane] = lane
    lanes = load(numbers, 0)
    for zone in range(len(means)):
        down, across = divmod(zone, len(col_edges) - 1)
        top, left = row_edges[down], col_edges[across]
        height, width = row_edges[down + 1] - top, col_edges[across + 1] - left
        for first in range(0, count * height * width, _BATCH):
            size = min(_BATCH, count * height * width - first)
            for i in range(size):
                line, col = divmod(first + i, width)
                image, row = divmod(line, height)
                places[i, 0], places[i, 1], places[i, 2] = image, top + row, left + col
                for feature in range(depth):
                    value = maps[image, top + row, left + col, feature]
                    cells[i, feature] = value - means[zone, feature]
            multiply(cells[:size], whiteners[zone], whitened)
            for i in range(size):
                whitened[i, depth] = 1
            # |x - r|² = |x|² - 2 (x·r - |r|²/2), so the largest product is the nearest reference.
            multiply(whitened[:size], panels[zone], products)
            for i in range(size):
                square, total = np.float32(0), np.float32(0)
                for feature in range(depth):
                    square += whitened[i, feature] * whitened[i, feature]
                best = load(products, i * products.shape[1])
                for at in range(LANES, products.shape[1], LANES):
                    best = maximum(best, load(products, i * products.shape[1] + at))
                for _ in range(neighbours):
                    nearest = lane_maximum(best)
                    total += np.sqrt(max(square - 2 * nearest, np.float32(0)))
                    # Lanes may tie, as on a saturated background. Only the first one leaves.
                    winner = lane_minimum(where_less(best, nearest, float(LANES), lanes))
                    best = where_less(absolute(lanes - winner), 0.5, ABSENT, best)
                out[places[i, 0], places[i, 1], places[i, 2]] = total / neighbours

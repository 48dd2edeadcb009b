"""References prepared for one metric: kept if they fit a memory budget, else made on demand."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gmdbook.compute.budgets import CACHE_BYTES, EXPANDED_CHUNK_BYTES, KEPT_REFERENCE_BYTES
from gmdbook.compute.products import COLUMNS, ROWS
from gmdbook.compute.simd import aligned_empty, padded
from gmdbook.compute.threads import STEP_COST, blocks, checkpoint, map_threads
from gmdbook.distances.base import Metric
from gmdbook.inputs.arrays import Rows, RowSubset

_SHELF_BYTES = 16 << 20
_LEAST_TILE_COST = 1.5e8


def prepare_all(prepare: Callable[[np.ndarray], np.ndarray], rows: Rows) -> np.ndarray:
    """``prepare(rows[:])``, in blocks that stay in cache, on all threads."""
    first = prepare(rows[: 1 + 4096 // rows.shape[1]])
    if len(first) == len(rows):
        return first
    out = aligned_empty((len(rows), *first.shape[1:]))

    def fill(part: slice) -> None:
        out[part] = prepare(rows[part])

    # A stack that is projected to a few dimensions is first made at the images' full size.
    levels = min(first.shape[1], 16) if first.ndim == 3 else 1
    size = 2 * CACHE_BYTES // max(first[0].nbytes, 4 * levels * rows.shape[1])
    map_threads(fill, blocks(len(rows), min(size, 512)), "Preparing")
    return out


class Store:
    """The references `rows` under `metric`, for listed pairs and, shelf by shelf, for tiles.

    A *shelf* is a run of `order` that is packed for the metric's tiles.
    """

    def __init__(self, metric: Metric, rows: Rows, order: np.ndarray | None = None) -> None:
        self.metric, self.rows = metric, rows
        self._bytes = metric.references(rows[:1]).nbytes
        self.fits = len(rows) * self._bytes <= KEPT_REFERENCE_BYTES
        #: How many observations may be prepared at once.
        self.batch = max(1, EXPANDED_CHUNK_BYTES // metric.observations(rows[:1]).nbytes)
        # Packing on demand pays only if many observations share it.
        height = min(self.batch, 16 * ROWS if self.fits else 128 * ROWS)
        width = min(4096, _SHELF_BYTES // self._bytes, STEP_COST / metric.cost / height)
        # Products are fastest on whole blocks of columns, which megapixel images cannot afford.
        least = COLUMNS if COLUMNS * self._bytes <= 4 * _SHELF_BYTES else 1
        width = max(least, int(width) // least * least)
        # Python's share of a tile holds the GIL, so cheap tiles are made taller.
        row_cost = metric.cost * min(width, len(rows))
        height = max(height, min(self.batch, 64 * ROWS, int(_LEAST_TILE_COST / row_cost)))
        self.tile_height = max(1, min(height, int(8 * STEP_COST / row_cost)))
        order = np.arange(len(rows)) if order is None else order
        self.shelves = [order[part] for part in blocks(len(rows), width)]
        self._listed: np.ndarray | None = None
        self._packed: list[Any] | None = None

    def keep_for_pairs(self) -> None:
        """Prepare all references now, if they fit, so that `pairs` need not."""
        if self.fits and self._listed is None:
            self._listed = prepare_all(self.metric.references, self.rows)

    def keep_for_tiles(self) -> None:
        """Pack all shelves now, if they fit, so that `tiles` need not."""
        if self.fits and self._packed is None:
            self._packed = map_threads(self._pack, self.shelves, "Preparing")

    def tiles(
        self, observations: np.ndarray, limits: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each shelf's reference numbers and its tile, with infinity in the padding.

        A tile is valid until the next one. The caller may lower `limits` in between.
        """
        memory = aligned_empty((len(observations) * padded(len(self.shelves[0]), COLUMNS),))
        for number, shelf in enumerate(self.shelves):
            checkpoint()
            width = padded(len(shelf), COLUMNS)
            tile = memory[: len(observations) * width].reshape(-1, width)
            packed = self._pack(shelf) if self._packed is None else self._packed[number]
            self.metric.tile(observations, packed, limits, tile)
            tile[:, len(shelf) :] = np.inf
            yield shelf, tile

    def pairs(
        self, observations: np.ndarray, i: np.ndarray, j: np.ndarray, limits: np.ndarray
    ) -> np.ndarray:
        """The distances of ``observations[i]`` to the references `j`."""
        most = int(STEP_COST / 4 / self.metric.cost) + 1
        out = np.empty(len(i), np.float32)

        def measure(references: np.ndarray, chosen: Any, numbers: np.ndarray) -> None:
            for part in blocks(len(numbers), most):
                checkpoint()
                at = part if chosen is None else chosen[part]
                out[at] = self.metric.pairs(observations, references, i[at], numbers[part], limits)

        if self._listed is not None:
            measure(self._listed, None, j)
            return out
        # Taken reference by reference, each is prepared once and used while it is in cache.
        order = np.argsort(j)
        ordered = j[order]
        starts = np.flatnonzero(np.diff(ordered, prepend=-1, append=-1))
        ranks = np.repeat(np.arange(len(starts) - 1), np.diff(starts))

        def measure_group(group: slice) -> None:
            references = self.metric.references(self.rows[ordered[starts[group]]])
            span = slice(starts[group.start], starts[group.stop])
            measure(references, order[span], ranks[span] - group.start)

        size = min(CACHE_BYTES // max(self._bytes, 4 * self.rows.shape[1]), 2048)
        map_threads(measure_group, blocks(len(starts) - 1, size), "Measuring")
        return out

    def _pack(self, shelf: np.ndarray) -> Any:
        if self._listed is not None:
            return self.metric.pack(self._listed[shelf])
        return self.metric.pack(prepare_all(self.metric.references, RowSubset(self.rows, shelf)))

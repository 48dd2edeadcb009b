"""References prepared for one metric: kept if they fit a memory budget, else made on demand."""

import functools
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gmdbook.compute.budgets import CACHE_BYTES, EXPANDED_CHUNK_BYTES, KEPT_REFERENCE_BYTES
from gmdbook.compute.jit import compiled
from gmdbook.compute.products import COLUMNS, ROWS
from gmdbook.compute.simd import LANES, aligned_empty, less_bits, load, padded
from gmdbook.compute.threads import (
    STEP_COST,
    WORTH_THREADS,
    blocks,
    checkpoint,
    map_threads,
    thread_count,
)
from gmdbook.distances.metric import Metric
from gmdbook.inputs.arrays import Rows, RowSubset

#: A packed block of references stays in the cache that the cores share.
_BLOCK_BYTES = 16 << 20
#: With fewer multiply-adds in a tile, Python's share of its time would show.
_LEAST_TILE_COST = 6e8
#: With so many blocks for each thread, the threads end at nearly the same time.
_MANY_BLOCKS = 8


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
    """The references `rows` under `metric`, for listed pairs and, block by block, for tiles.

    A block is a run of `order`. A tile holds the distances from some observations to one block.
    """

    def __init__(self, metric: Metric, rows: Rows, order: np.ndarray | None = None) -> None:
        self.metric, self.rows = metric, rows
        self._bytes = metric.references(rows[:1]).nbytes
        self.fits = len(rows) * self._bytes <= KEPT_REFERENCE_BYTES
        #: How many observations may be prepared at once.
        self.batch = max(1, EXPANDED_CHUNK_BYTES // metric.observations(rows[:1]).nbytes)
        # Packing on demand pays only if many observations share it.
        height = min(self.batch, 16 * ROWS if self.fits else 128 * ROWS)
        width = min(4096, _BLOCK_BYTES // self._bytes, STEP_COST / metric.cost / height)
        # Products are fastest on whole blocks of columns, which megapixel images cannot afford.
        least = COLUMNS if COLUMNS * self._bytes <= 4 * _BLOCK_BYTES else 1
        width = max(least, int(width) // least * least)
        # Python's share of a tile holds the GIL, so cheap tiles are made taller.
        row_cost = metric.cost * min(width, len(rows))
        height = max(height, min(self.batch, 64 * ROWS, int(_LEAST_TILE_COST / row_cost)))
        self.tile_height = max(1, min(height, int(8 * STEP_COST / row_cost)))
        self._order = np.arange(len(rows)) if order is None else order
        self.blocks = [self._order[part] for part in blocks(len(rows), width)]
        self._listed: np.ndarray | None = None
        self._packed: list[Any] | None = None

    def keep_for_pairs(self) -> None:
        """Prepare all references now, if they fit, so that `pairs` need not."""
        if self.fits and self._listed is None:
            self._listed = prepare_all(self.metric.references, self.rows)

    def keep_for_tiles(self) -> None:
        """Pack all blocks now, if they fit, so that `tiles` need not."""
        if self.fits and self._packed is None:
            self._packed = map_threads(self._pack, self.blocks, "Preparing")

    def tiles(
        self, observations: np.ndarray, limits: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each block's reference numbers and its tile, with infinity in the padding.

        A tile is valid until the next one. The caller may lower `limits` in between.
        """
        memory = aligned_empty((len(observations) * padded(len(self.blocks[0]), COLUMNS),))
        for number, block in enumerate(self.blocks):
            checkpoint()
            packed = self._pack(block) if self._packed is None else self._packed[number]
            yield block, self._tile(observations, limits, len(block), packed, memory)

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
        # Neighbours in `order`, such as those of one class, share many observations too.
        order = sorting_order(self._places[j])
        ordered = j[order]
        starts = np.flatnonzero(np.diff(ordered, prepend=-1, append=-1))

        def measure_group(group: slice) -> None:
            references = self.metric.references(self.rows[ordered[starts[group]]])
            span = slice(starts[group.start], starts[group.stop])
            counts = np.diff(starts[group.start : group.stop + 1])
            measure(references, order[span], np.repeat(np.arange(len(counts)), counts))

        size = min(2 * CACHE_BYTES // max(self._bytes, 4 * self.rows.shape[1]), 2048)
        map_threads(measure_group, blocks(len(starts) - 1, size), "Measuring")
        return out

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """From checked `rows` to every reference, on all threads: float32 (n, references)."""
        out = np.empty((len(rows), len(self.rows)), np.float32)
        width = min(CACHE_BYTES // 2 // self._bytes, len(self.blocks[0])) // COLUMNS * COLUMNS
        many = width and len(self.rows) >= _MANY_BLOCKS * thread_count() * width
        if many and len(rows) > self.tile_height and self._packed is None:
            # So many observations repay packing on demand, and no memory is spent on keeping.
            for part in blocks(len(rows), self.batch):
                observations = prepare_all(self.metric.observations, rows[part])
                self._by_references(observations, width, out[part])
            return out

        def fill(part: slice) -> None:
            observations = self.metric.observations(rows[part])
            rounding = self.metric.rounding(observations)
            for block, tile in self.tiles(observations, no_limits(len(observations))):
                self.measure_near_pairs(observations, rounding, block, tile)
                columns = slice(block[0], block[-1] + 1) if (np.diff(block) == 1).all() else block
                out[part, columns] = tile[:, : len(block)]

        self.keep_for_tiles()
        self.in_blocks(fill, len(rows), self.tile_height)
        return out

    def in_blocks(self, fill: Callable[[slice], None], count: int, height: int) -> None:
        """Call `fill` for blocks of at most `height` of `count` observations, on all threads."""
        parts = blocks(count, height)
        if count * len(self.rows) * self.metric.cost > WORTH_THREADS:
            # Equal blocks, a multiple of the threads, let all threads end together.
            unit = ROWS if min(height, count / thread_count()) > 2 * ROWS else 1
            units = -(-count // unit)
            n_blocks = min(units, padded(-(-units // max(1, height // unit)), thread_count()))
            edges = [min(count, units * k // n_blocks * unit) for k in range(n_blocks + 1)]
            parts = [slice(*ends) for ends in pairwise(edges)]
        map_threads(fill, parts, "Searching")

    def measure_near_pairs(
        self, observations: np.ndarray, rounding: np.ndarray, block: np.ndarray, tile: np.ndarray
    ) -> None:
        """Cancellation swamps the products of near pairs, so replace those in `tile`."""
        near = entries_below(tile, 100 * rounding)
        if len(near):
            i, columns = np.divmod(near, tile.shape[1])
            limits = no_limits(len(observations))
            tile[i, columns] = self.pairs(observations, i, block[columns], limits)

    @functools.cached_property
    def _places(self) -> np.ndarray:
        """Where each reference stands in the order of the blocks."""
        return sorting_order(self._order)

    def _by_references(self, observations: np.ndarray, width: int, out: np.ndarray) -> None:
        """Fill `out` by `width` references at a time, which stay in cache for all observations."""
        rounding, limits = self.metric.rounding(observations), no_limits(len(observations))
        height = self.tile_height * max(1, len(self.blocks[0]) // width)

        def fill(columns: slice) -> None:
            block = np.arange(columns.start, columns.stop)
            packed = self.metric.pack(self.metric.references(self.rows[block]))
            memory = aligned_empty((min(height, len(observations)) * width,))
            for part in blocks(len(observations), height):
                checkpoint()
                tile = self._tile(observations[part], limits[part], len(block), packed, memory)
                self.measure_near_pairs(observations[part], rounding[part], block, tile)
                out[part, columns] = tile[:, : len(block)]

        map_threads(fill, blocks(len(self.rows), width), "Searching")

    def _tile(
        self,
        observations: np.ndarray,
        limits: np.ndarray,
        count: int,
        packed: Any,
        memory: np.ndarray,
    ) -> np.ndarray:
        """The tile of `count` packed references, within `memory`."""
        width = padded(count, COLUMNS)
        tile = memory[: len(observations) * width].reshape(-1, width)
        self.metric.tile(observations, packed, limits, tile)
        tile[:, count:] = np.inf
        return tile

    def _pack(self, block: np.ndarray) -> Any:
        if self._listed is not None:
            return self.metric.pack(self._listed[block])
        return self.metric.pack(prepare_all(self.metric.references, RowSubset(self.rows, block)))


def sorting_order(numbers: np.ndarray) -> np.ndarray:
    """The stable ``argsort`` of `numbers` below 2³¹, by a plain sort, which is much quicker."""
    keys = numbers.astype(np.int64) << 32
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


def no_limits(count: int) -> np.ndarray:
    """Limits under which none of `count` observations stops early."""
    return np.full(count, np.inf, np.float32)


@compiled
def entries_below(tile: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The flat positions of the entries of `tile` that are less than their row's limit."""
    width = tile.shape[1]
    found, count = np.empty(tile.size, np.int64), 0
    for n in range(len(tile)):
        for start in range(n * width, (n + 1) * width, LANES):
            lanes = less_bits(load(tile, start), limits[n])
            while lanes:
                found[count] = start + trailing_zeros(lanes)
                count += 1
                lanes &= lanes - 1
    return found[:count]

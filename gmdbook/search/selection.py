"""Keeping each observation's nearest references while tiles stream past."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.simd import LANES, lane_minimum, less_bits, load, minimum, splat, where_less

# A distance's bits above its reference's number make one key. Keys sort as the distances do, and
# a tie goes to the lower number whatever the order of arrival.
_NOTHING = (int(np.float32(np.inf).view(np.int32)) << 32) | 0xFFFFFFFF


class Nearest:
    """The `count` nearest references found so far for each of `n` observations.

    ``limits`` (n,) is a distance that no kept reference exceeds: at first infinity, unless given.
    """

    def __init__(self, n: int, count: int, limits: np.ndarray | None = None) -> None:
        self.count = count
        self.limits = np.full(n, np.inf if limits is None else limits, np.float32)
        keys = np.empty((n, 2 * count), np.int64)
        self._state = (keys, np.zeros(n, np.int64), self.limits.view(np.int32))

    def add_tile(self, tile: np.ndarray, numbers: np.ndarray) -> None:
        """Consider every entry of `tile`, whose columns are the references `numbers`."""
        room = np.empty(tile.shape[1] + LANES, np.int64)
        _add_tile(tile, tile.view(np.int32), numbers, self.limits, room, *self._state)

    def add_pairs(self, i: np.ndarray, j: np.ndarray, distances: np.ndarray) -> None:
        """Consider listed pairs, none of which has been added before."""
        _add_pairs(i, j, distances.view(np.int32), *self._state)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising distances and their references, (n, count); infinity and -1 where too few."""
        best = np.sort(self._least_keys(), axis=1)
        return (best >> 32).astype(np.int32).view(np.float32), _numbers(best)

    def unsorted(self) -> np.ndarray:
        """The references of `result`, in any order."""
        return _numbers(self._least_keys())

    def _least_keys(self) -> np.ndarray:
        """Each row's `count` least keys, in any order, with `_NOTHING` for those it lacks."""
        keys, filled, _ = self._state
        first, stop = filled.min(initial=self.count), filled.max(initial=self.count)
        np.copyto(keys[:, first:stop], _NOTHING, where=np.arange(first, stop) >= filled[:, None])
        if stop > self.count:
            keys[:, :stop].partition(self.count - 1)
        filled[:] = self.count
        return keys[:, : self.count]


def _numbers(keys: np.ndarray) -> np.ndarray:
    return keys.astype(np.int32).astype(np.intp)


@compiled
def _keep_half(keys: np.ndarray, filled: int) -> Any:
    """Move the least ``len(keys) / 2`` of the first `filled` keys to the front; give the last."""
    wanted, low, high = len(keys) // 2 - 1, 0, filled - 1
    while low < high:
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high]
        split = np.uint64(low)
        for at in range(np.uint64(low), np.uint64(high)):
            # Swapping always, and stepping by the comparison, leaves no branch to mispredict.
            key, keys[at] = keys[at], keys[split]
            keys[split] = key
            split += np.uint64(key < pivot)
        keys[high], keys[split] = keys[split], pivot
        if np.int64(split) >= wanted:
            high = int(np.int64(split)) - 1
        if np.int64(split) <= wanted:
            low = int(np.int64(split)) + 1
    return keys[wanted]


@inner
def _add(keys: np.ndarray, filled: np.ndarray, limits: np.ndarray, n: int, key: int) -> None:
    row = np.uint64(n)
    count = filled[row] + 1
    keys[row, np.uint64(count - 1)], filled[row] = key, count
    if count == keys.shape[1]:
        limits[row], filled[row] = _keep_half(keys[row], count) >> 32, count // 2


@inner
def _beyond_least(tile: np.ndarray, n: int, count: int) -> Any:
    """A positive distance above `count` entries of row `n`, from the least entry in each lane."""
    minima, least = splat(np.inf), np.float32(0)
    for at in range(n * tile.shape[1], (n + 1) * tile.shape[1], LANES):
        minima = minimum(load(tile, at), minima)
    for _ in range(count):
        least = lane_minimum(where_less(least, minima, minima, np.inf))
    return least * np.float32(1.000001) + np.float32(1e-37)


@compiled
def _add_tile(
    tile: np.ndarray,
    bits: np.ndarray,
    numbers: np.ndarray,
    limits: np.ndarray,
    queue: np.ndarray,
    keys: np.ndarray,
    filled: np.ndarray,
    limit_bits: np.ndarray,
) -> None:
    # Which entries are below the limit cannot be predicted, so nothing branches on that. A vector
    # with such lanes joins a queue, as its column above a bit for each of them. It joins again as
    # long as it has lanes left.
    width, count, one = tile.shape[1], keys.shape[1] // 2, np.uint64(1)
    for n in range(len(tile)):
        start = 0
        if count <= LANES:
            limits[n] = min(limits[n], _beyond_least(tile, n, count))
        while start < width:
            # The stretches grow, as the limit of a long list falls quickly at first.
            stop = width if count <= LANES or start > width // 4 else 4 * start + LANES
            stop = min(stop, width)
            limit, taken, queued = limits[n], np.uint64(0), np.uint64(0)
            for at in range(start, stop, LANES):
                lanes = less_bits(load(tile, n * width + at), limit)
                queue[queued] = at << LANES | lanes
                queued += np.uint64(lanes != 0)
            while taken < queued:
                entry = queue[taken]
                column = np.uint64((entry >> LANES) + trailing_zeros(entry))
                key = np.int64(bits[n, column] & 0x7FFFFFFF) << 32 | numbers[column]
                _add(keys, filled, limit_bits, n, key)
                queue[queued] = rest = entry & (entry - 1)
                queued += np.uint64((rest & 0xFFFF) != 0)
                taken += one
            start = stop


@compiled
def _add_pairs(
    i: np.ndarray,
    j: np.ndarray,
    bits: np.ndarray,
    keys: np.ndarray,
    filled: np.ndarray,
    limit_bits: np.ndarray,
) -> None:
    for pair, n in enumerate(i):
        magnitude = bits[pair] & 0x7FFFFFFF
        if magnitude <= limit_bits[n]:
            _add(keys, filled, limit_bits, n, np.int64(magnitude) << 32 | j[pair])
    count = keys.shape[1] // 2
    for n in range(len(keys)):
        if filled[n] >= count:
            limit_bits[n] = _keep_half(keys[n], filled[n]) >> 32
            filled[n] = count


@compiled
def hide_own_group(tile: np.ndarray, groups: np.ndarray, exclude: np.ndarray) -> None:
    """Set to infinity each entry whose column's group is its row's `exclude`."""
    for n, own in enumerate(exclude):
        row = tile[n]
        for column in range(len(groups)):
            row[column] = np.inf if groups[column] == own else row[column]

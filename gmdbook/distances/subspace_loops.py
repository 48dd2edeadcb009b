"""Kernels for the distance between affine subspaces: Euclidean and tangent distance.

A *stack* (1 + L, length) holds a point and then L orthonormal directions, padded with zeros to
whole vectors. A pair of stacks has a *table* of products, sixteen pairs side by side: with d the
difference of the points, entry (0, 0) is d·d, the rest of the first column and row are d's products
with each side's directions, and the others are the products of directions with directions.
"""

from typing import Any

import numpy as np

from gmdbook.compute.dots import dots_1_by_8, dots_4_by_4
from gmdbook.compute.jit import compiled, inlined, inner
from gmdbook.compute.products import ROWS, multiply
from gmdbook.compute.simd import (
    LANES,
    absolute,
    lane_maximum,
    lane_sum,
    load,
    maximum,
    prefetch,
    splat,
    sqrt,
    store,
    where_less,
)

#: A direction whose squared sine to the other side's span is smaller counts as shared.
_SHARED = 1e-5


@inlined
def _lanes(count: int) -> np.ndarray:
    """Zeroed room for `count` vectors, on a cache line."""
    memory = np.zeros((count + 1) * LANES, np.float32)
    start = -np.int64(memory.ctypes.data) // 4 % LANES
    return memory[start : start + count * LANES]


@inner
def _scale(array: np.ndarray, start: int, length: int, factor: float) -> Any:
    """Scale a row in place, and return its new squared length."""
    total = splat(0.0)
    for at in range(start, start + length, LANES):
        value = load(array, at) * factor
        store(array, at, value)
        total += value * value
    return lane_sum(total)


@compiled
def orthonormalise(stacks: np.ndarray, tolerance: float, final_length: float) -> None:
    """Gram-Schmidt on each stack's directions, in place.

    A direction that keeps no more than `tolerance` of its length becomes zero.
    """
    count, height, length = stacks.shape
    overlaps = _lanes(height // 8 + 2)
    for n in range(count):
        first = (n * height + 1) * length
        for level in range(height - 1):
            start = first + level * length
            peak = splat(0.0)
            for at in range(start, start + length, LANES):
                peak = maximum(peak, absolute(load(stacks, at)))
            largest = lane_maximum(peak)
            # Scaling first keeps the squares inside float32, whatever the grey range.
            energy = _scale(stacks, start, length, 1 / largest if largest > 1e-36 else 0.0)
            left = energy
            for _ in range(3 if level else 0):
                for other in range(0, level, 8):
                    earlier = (stacks, first + other * length, level - other)
                    store(overlaps, other, dots_1_by_8((stacks, start, 1), earlier, length))
                total = splat(0.0)
                for at in range(0, length, LANES):
                    value = load(stacks, start + at)
                    for other in range(level):
                        value -= overlaps[other] * load(stacks, first + other * length + at)
                    store(stacks, start + at, value)
                    total += value * value
                before, left = left, lane_sum(total)
                # After heavy cancellation, rounding has left a part of the earlier directions.
                if left > 0.1 * before:
                    break
            kept = left > max(tolerance**2, 1e-20) * energy
            _scale(stacks, start, length, 1 / np.sqrt(left) if kept else 0.0)
        if final_length != 1:
            _scale(stacks, first, (height - 1) * length, final_length)


@compiled
def own_products(stacks: np.ndarray) -> np.ndarray:
    """The product of each stack's point with each of its levels: (n, 1 + L)."""
    count, height, length = stacks.shape
    out = np.empty((count, height), np.float32)
    for n in range(count):
        point = n * height * length
        for level in range(height):
            total = splat(0.0)
            for at in range(point, point + length, LANES):
                total += load(stacks, at) * load(stacks, at + level * length)
            out[n, level] = lane_sum(total)
    return out


@inner
def _least_distance(
    table: np.ndarray, corner: int, step: int, left: int, right: int, factor: np.ndarray
) -> Any:
    """Sixteen distances from the table at `corner`, whose rows lie `step` apart."""
    distance = load(table, corner)
    for a in range(1, left):  # (5.5)
        along = load(table, corner + a * step)
        distance -= along * along
    if left == 1:
        for b in range(1, right):  # (5.5)
            along = load(table, corner + b * LANES)
            distance -= along * along
        return maximum(distance, 0.0)
    # (5.4): with C the directions' products, the right side's directions keep the Gram matrix
    # I - CᵀC once the left span is taken out. Its Cholesky factor orthonormalises them. The
    # difference is carried along as row 0 of the factor.
    for b in range(1, right):
        inverse = splat(0.0)
        for turn in range(b, right + 1):
            c = turn if turn < right else 0
            value = load(table, corner + b * LANES) if c == 0 else splat(1.0 if c == b else 0.0)
            for a in range(1, left):
                row = corner + a * step
                value -= load(table, row + b * LANES) * load(table, row + c * LANES)
            for k in range(1, b):
                value -= load(factor, (b * right + k) * LANES) * load(
                    factor, (c * right + k) * LANES
                )
            if c == b:
                inverse = where_less(value, _SHARED, 0.0, 1.0 / sqrt(maximum(value, _SHARED)))
            else:
                store(factor, (c * right + b) * LANES, value * inverse)
        along = load(factor, b * LANES)
        distance -= along * along
    return maximum(distance, 0.0)


@inner
def _finish_row(
    place: Any, mine: np.ndarray, own: np.ndarray, factor: np.ndarray, target: Any
) -> None:
    """Turn one observation's products with packed stacks into tables, and those to distances."""
    (table, first, step), (out, start) = place, target
    left, (groups, right) = len(mine), own.shape[:2]
    if left == right == 1:
        for at in range(0, groups * LANES, LANES):
            distance = load(own, at) + mine[0] - 2.0 * load(table, first + at)  # (1.24)
            store(out, start + at, maximum(distance, 0.0))
        return
    for group in range(groups):
        theirs = group * right * LANES
        corner = first + theirs
        store(table, corner, load(own, theirs) + mine[0] - 2.0 * load(table, corner))
        for a in range(1, left):
            store(table, corner + a * step, mine[a] - load(table, corner + a * step))
        for b in range(LANES, right * LANES, LANES):
            store(table, corner + b, load(table, corner + b) - load(own, theirs + b))
        least = _least_distance(table, corner, step, left, right, factor)
        store(out, start + group * LANES, least)


@compiled
def subspace_tile(stacks: np.ndarray, panels: np.ndarray, own: np.ndarray, out: np.ndarray) -> None:
    """All distances from `stacks` to packed references with `own` products (groups, 1 + L, 16)."""
    count, left, length = stacks.shape
    groups, right = own.shape[:2]
    rows, mine = stacks.reshape(count * left, length), own_products(stacks)
    # A table of this size stays in the second-level cache until it has been read.
    block, span = min(count, ROWS * max(1, 16 // left)), 4 * max(1, 4 // right)
    step = span * right * LANES
    table = _lanes(block * left * span * right).reshape(block * left, step)
    factor = _lanes(right * right)
    for first_group in range(0, groups, span):
        last_group = min(first_group + span, groups)
        for first in range(0, count, block):
            last = min(first + block, count)
            chosen = panels[first_group * right : last_group * right]
            multiply(rows[first * left : last * left], chosen, table)
            for n in range(first, last):
                place = (table, (n - first) * left * step, step)
                target = (out, n * out.shape[1] + first_group * LANES)
                _finish_row(place, mine[n], own[first_group:last_group], factor, target)


@inner
def _prefetch_stack(stacks: np.ndarray, wanted: int, previous: int) -> None:
    """Ask for the start of each level early. The processor then follows it by itself."""
    height, length = stacks.shape[1:]
    if wanted != previous:
        for start in range(wanted * height * length, (wanted + 1) * height * length, length):
            for at in range(start, start + min(length, 4 * LANES), LANES):
                prefetch(stacks, at)


@compiled
def subspace_pairs(
    lefts: np.ndarray, rights: np.ndarray, i: np.ndarray, j: np.ndarray
) -> np.ndarray:
    """The distances of listed pairs of stacks, from their differences, so without cancellation.

    If only one side has directions, that must be `rights`.
    """
    left, right, length = lefts.shape[1], rights.shape[1], rights.shape[2]
    # The margins take the lanes that the blocks of dot products compute beyond the last level.
    step = (right + 8) * LANES
    table, factor = _lanes((left + 4) * (right + 8)), _lanes(right * right)
    difference, dots = _lanes(length // LANES), _lanes(1)
    reach = 1 + 2048 // (length * right + 1)
    out = np.empty(len(i) + LANES, np.float32)
    for first in range(0, len(i), LANES):
        for lane in range(min(LANES, len(i) - first)):
            x, mu = i[first + lane] * left * length, j[first + lane] * right * length
            ahead = min(first + lane + reach, len(i) - 1)
            total = splat(0.0)
            for at in range(0, length, LANES):
                value = load(lefts, x + at) - load(rights, mu + at)
                store(difference, at, value)
                total += value * value
            if left > 1:
                # Lists hold one side still for a while. The other's next stack is on its way.
                coming = np.int64(rights.ctypes.data) + 4 * j[ahead] * right * length
                if j[ahead] == j[ahead - 1]:
                    coming = np.int64(lefts.ctypes.data) + 4 * i[ahead] * left * length
                for a in range(0, left, 4):
                    ours = (lefts, x + a * length, left - a, difference, a == 0)
                    for b in range(0, right, 4):
                        theirs = (rights, mu + b * length, right - b, difference, b == 0)
                        store(dots, 0, dots_4_by_4(ours, theirs, length, coming))
                        coming += 8 * length
                        for k in range(LANES):
                            place = (a + k // 4) * step + (b + k % 4) * LANES + lane
                            table[np.uint64(place)] = dots[k]
                continue
            _prefetch_stack(lefts, i[ahead], i[ahead - 1])
            _prefetch_stack(rights, j[ahead], j[ahead - 1])
            table[lane] = lane_sum(total)
            for b in range(1, right, 8):
                rows = (rights, mu + b * length, right - b)
                store(dots, 0, dots_1_by_8((difference, 0, 1), rows, length))
                for k in range(8):
                    table[np.uint64((b + k) * LANES + lane)] = dots[k]
        store(out, first, _least_distance(table, 0, step, left, right, factor))
    return out[: len(i)]

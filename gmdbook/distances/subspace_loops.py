"""Kernels for the distance between affine subspaces: Euclidean and tangent distance.

A *stack* (1 + L, length) holds a point and then L orthonormal directions, padded with zeros to
whole vectors. A pair of stacks has a *table* of products, sixteen pairs side by side: with d the
difference of the points, entry (0, 0) is d·d, the rest of the first column and row are d's products
with each side's directions, and the others are the products of directions with directions.
"""

import math
from typing import Any

import numpy as np

from gmdbook.compute.dots import dots_1_by_8, dots_4_by_4
from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.products import ROWS, multiply
from gmdbook.compute.simd import (
    LANES,
    absolute,
    aligned_empty,
    aligned_zeros,
    lane_maximum,
    lane_sum,
    load,
    maximum,
    padded,
    prefetch,
    splat,
    sqrt,
    store,
    where_less,
)

#: A direction whose squared sine to the other side's span is smaller counts as shared.
_SHARED = 1e-5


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
    overlaps = np.empty(height + LANES, np.float32)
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
                        value -= overlaps[np.uint64(other)] * load(
                            stacks, first + other * length + at
                        )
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


def subspace_tile(stacks: np.ndarray, panels: np.ndarray, own: np.ndarray, out: np.ndarray) -> None:
    """All distances from `stacks` to packed references with `own` products (groups, 1 + L, 16)."""
    (count, left, length), right = stacks.shape, own.shape[1]
    # A table of this size stays in cache until it is read. Panels are fastest in fours.
    block, span = min(count, ROWS * max(1, 16 // left)), max(8 // right, 4 // math.gcd(4, right))
    table = aligned_empty((block * left, span * right * LANES))
    factor = np.empty(right * right * LANES, np.float32)
    _tile(stacks.reshape(-1, length), own_products(stacks), panels, own, table, factor, out)


@compiled
def _tile(
    rows: np.ndarray,
    mine: np.ndarray,
    panels: np.ndarray,
    own: np.ndarray,
    table: np.ndarray,
    factor: np.ndarray,
    out: np.ndarray,
) -> None:
    """Multiply as much as `table` holds, turn the products into tables, and those to distances."""
    (count, left), groups, right = mine.shape, len(own), own.shape[1]
    step, size = table.shape[1], right * LANES
    block, span = len(table) // left, step // size
    for first_group in range(0, groups, span):
        n_groups = min(span, groups - first_group)
        chosen = panels[first_group * right : (first_group + n_groups) * right]
        for first in range(0, count, block):
            multiply(rows[first * left : (first + block) * left], chosen, table)
            for n in range(first, min(first + block, count)):
                start, square = (n - first) * left * step, mine[n, 0]
                target = n * out.shape[1] + first_group * LANES
                if left == right == 1:
                    for at in range(0, n_groups * LANES, LANES):
                        least = load(own, first_group * LANES + at) + square
                        least -= 2.0 * load(table, start + at)  # (1.24)
                        store(out, target + at, maximum(least, 0.0))
                    continue
                for group in range(n_groups):
                    corner, theirs = start + group * size, (first_group + group) * size
                    least = load(own, theirs) + square - 2.0 * load(table, corner)
                    if left == 1:
                        for b in range(LANES, size, LANES):  # (5.5)
                            along = load(table, corner + b) - load(own, theirs + b)
                            least -= along * along
                    else:
                        store(table, corner, least)
                        for a in range(1, left):
                            at = corner + a * step
                            store(table, at, mine[n, a] - load(table, at))
                        for b in range(LANES, size, LANES):
                            store(
                                table, corner + b, load(table, corner + b) - load(own, theirs + b)
                            )
                        least = _least_distance(table, corner, step, left, right, factor)
                    store(out, target + group * LANES, maximum(least, 0.0))


@inner
def _prefetch_stack(stacks: np.ndarray, wanted: int, previous: int) -> None:
    """Ask for the start of each level early. The processor then follows it by itself."""
    height, length = stacks.shape[1:]
    if wanted != previous:
        for level in range(height):
            start = (wanted * height + level) * length
            for at in range(start, start + min(length, 4 * LANES), LANES):
                prefetch(stacks, at)


def subspace_pairs(
    lefts: np.ndarray, rights: np.ndarray, i: np.ndarray, j: np.ndarray
) -> np.ndarray:
    """The distances of listed pairs of stacks, from their differences, so without cancellation.

    If only one side has directions, that must be `rights`.
    """
    left, (right, length) = lefts.shape[1], rights.shape[1:]
    # The margins take the lanes that the blocks of dot products compute beyond the last level.
    table = aligned_zeros(left + 4, (right + 8) * LANES)
    factor, dots = np.empty(right * right * LANES, np.float32), np.empty(LANES, np.float32)
    out = np.empty(padded(len(i)), np.float32)
    _pairs(lefts, rights, i, j, aligned_empty((length,)), dots, table, factor, out)
    return out[: len(i)]


@compiled
def _pairs(
    lefts: np.ndarray,
    rights: np.ndarray,
    i: np.ndarray,
    j: np.ndarray,
    difference: np.ndarray,
    dots: np.ndarray,
    table: np.ndarray,
    factor: np.ndarray,
    out: np.ndarray,
) -> None:
    left, right, length, step = lefts.shape[1], rights.shape[1], rights.shape[2], table.shape[1]
    # Memory takes about as long to answer as this many pairs take to measure.
    reach, corner = 1 + 4096 // (length * right * left + 1), np.int64(0)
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
                            column = np.uint64((b + k % 4) * LANES + lane)
                            table[np.uint64(a + k // 4), column] = dots[k]
                continue
            _prefetch_stack(lefts, i[ahead], i[ahead - 1])
            _prefetch_stack(rights, j[ahead], j[ahead - 1])
            if right == 1:
                table[0, lane] = lane_sum(total)
                continue
            for b in range(0, right, 8):
                rows = (rights, mu + b * length, right - b, difference, b == 0)
                store(dots, 0, dots_1_by_8((difference, 0, 1), rows, length))
                for k in range(8):
                    table[0, np.uint64((b + k) * LANES + lane)] = dots[k]
        store(out, first, _least_distance(table, corner, step, left, right, factor))

"""Compiled loops over the windows of a scene: their energy, their entropy, and cutting them out."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gmdbook.compute.jit import as_float32, compiled, inlined, inner
from gmdbook.inputs.arrays import Shape


@compiled
def energy_table(ink: np.ndarray) -> np.ndarray:
    """The sums of `ink` squared above and to the left of each pixel corner, in float64."""
    table = np.zeros((ink.shape[0] + 1, ink.shape[1] + 1))
    for row in range(ink.shape[0]):
        running = 0.0
        for col in range(ink.shape[1]):
            running += np.float64(ink[row, col]) ** 2
            table[row + 1, col + 1] = table[row, col + 1] + running
    return table


@inner
def _energy_before(table: np.ndarray, row: float, col: float) -> float:
    """`table` between its entries, where a pixel counts by the part of it that is covered."""
    height, width = table.shape[0] - 1, table.shape[1] - 1
    row, col = min(max(row, 0.0), height), min(max(col, 0.0), width)
    i, j = min(int(row), height - 1), min(int(col), width - 1)
    upper = table[i, j] + (col - j) * (table[i, j + 1] - table[i, j])
    lower = table[i + 1, j] + (col - j) * (table[i + 1, j + 1] - table[i + 1, j])
    return upper + (row - i) * (lower - upper)


@inner
def energy_between(
    table: np.ndarray, top: float, left: float, bottom: float, right: float
) -> float:
    """The energy between four edges. Outside the table there is none."""
    lower = _energy_before(table, bottom, right) - _energy_before(table, bottom, left)
    return max(0.0, lower - _energy_before(table, top, right) + _energy_before(table, top, left))


@compiled
def box_energies(table: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The energy inside each of `boxes` (n, 4), from an `energy_table`."""
    out = np.empty(len(boxes))
    for n in range(len(boxes)):
        top, left = boxes[n, 0], boxes[n, 1]
        out[n] = energy_between(table, top, left, top + boxes[n, 2], left + boxes[n, 3])
    return out


@compiled
def window_energies(
    table: np.ndarray, height: int, width: int, margin: int
) -> tuple[np.ndarray, np.ndarray]:
    """For every window: its energy, and the handicap (8.6) within `margin` pixels around it."""
    inside = np.empty((table.shape[0] - height, table.shape[1] - width), np.float32)
    around = np.empty_like(inside)
    for row in range(inside.shape[0]):
        upper, lower = table[row], table[row + height]
        above = table[max(row - margin, 0)]
        below = table[min(row + height + margin, len(table) - 1)]
        for col in range(inside.shape[1]):
            first, last = max(col - margin, 0), min(col + width + margin, len(upper) - 1)
            own = (lower[col + width] - upper[col + width]) - (lower[col] - upper[col])
            wider = (below[last] - above[last]) - (below[first] - above[first])
            # The sums' rounding must not give a blank window any energy.
            inside[row, col] = own if own > 1e-13 * lower[col + width] else 0.0
            around[row, col] = max(0.0, wider - own)
    return inside, around


def cut(image: np.ndarray, shape: Shape, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """The windows of `shape` whose top left pixels are (`rows`, `cols`): (n, height, width)."""
    return sliding_window_view(image, shape)[rows, cols]


def entropies(windows: np.ndarray, per_unit: int) -> np.ndarray:
    """The entropy in bits of the grey values of each of `windows` (n, height, width).

    The histogram covers ink from -2 to 2, with up to 64 bins `per_unit`.
    """
    size = windows.shape[1] * windows.shape[2]
    shares = np.arange(1, size + 1) / size
    terms = np.append(0, -shares * np.log2(shares))
    return _entropies(as_float32(windows).reshape(-1, size), terms, per_unit)


@compiled
def _entropies(rows: np.ndarray, terms: np.ndarray, per_unit: int) -> np.ndarray:
    out, bins = np.empty(len(rows), np.float32), np.empty(rows.shape[1], np.uint8)
    # Four histograms in turn, so that a run of blank pixels does not wait on one counter.
    counts = np.empty((4, 4 * per_unit), np.uint32)
    for n in range(len(rows)):
        for at in range(len(bins)):
            place = rows[n, at] * np.float32(per_unit) + np.float32(2 * per_unit + 0.5)
            bins[at] = np.int32(min(max(place, np.float32(0)), np.float32(4 * per_unit - 1)))
        counts[:] = 0
        for at in range(len(bins)):
            counts[at & 3, bins[at]] += 1
        total = 0.0
        for b in range(4 * per_unit):
            total += terms[counts[0, b] + counts[1, b] + counts[2, b] + counts[3, b]]
        out[n] = total
    return out


def resample(ink: np.ndarray, boxes: np.ndarray, shape: Shape) -> np.ndarray:
    """The `boxes` (n, 4) of `ink`, which need not lie on pixels or inside it, at `shape`."""
    out = np.empty((len(boxes), *shape), np.float32)
    _resample(as_float32(ink), np.require(boxes, np.float64, ["C", "W"]), out)
    return out


@inlined
def _footprints(
    start: float, length: float, count: int, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """For `count` new pixels: the first old pixel under each, and the shares that they cover.

    A new pixel is at least as wide as an old one, which makes enlarging bilinear.
    """
    span = max(1.0, length / count)
    taps = min(limit, int(np.ceil(span)) + 1)
    firsts, shares = np.empty(count, np.uint64), np.empty((count, taps), np.float32)
    for new in range(count):
        edge = start + (new + 0.5) * length / count - span / 2
        first = min(max(int(np.floor(edge)), 0), limit - taps)
        firsts[new] = first
        for tap in range(taps):
            covered = min(edge + span, first + tap + 1.0) - max(edge, float(first + tap))
            shares[new, tap] = max(covered, 0.0) / span
    return firsts, shares


@compiled
def _resample(ink: np.ndarray, boxes: np.ndarray, out: np.ndarray) -> None:
    line = np.empty(ink.shape[1], np.float32)
    for n in range(len(boxes)):
        rows, row_shares = _footprints(boxes[n, 0], boxes[n, 2], out.shape[1], ink.shape[0])
        cols, col_shares = _footprints(boxes[n, 1], boxes[n, 3], out.shape[2], ink.shape[1])
        stop = cols[-1] + np.uint64(col_shares.shape[1])
        for row in range(len(rows)):
            for col in range(cols[0], stop):
                line[col] = 0
            for tap in range(row_shares.shape[1]):
                source, share = ink[rows[row] + np.uint64(tap)], row_shares[row, tap]
                for col in range(cols[0], stop):
                    line[col] += share * source[col]
            for new in range(len(cols)):
                total = np.float32(0)
                for tap in range(col_shares.shape[1]):
                    total += col_shares[new, tap] * line[cols[new] + np.uint64(tap)]
                out[n, row, new] = total

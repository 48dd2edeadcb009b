"""Cutting strokes into slices, so that objects which touch can be told apart."""

from typing import NamedTuple, Self

import numpy as np

from gmdbook.compute.jit import compiled
from gmdbook.detection.grouping import Limits, candidate_groups
from gmdbook.detection.pieces import Pieces


class Slices(NamedTuple):
    """``pieces``, some of which are slices of one stroke. Those are numbered from left to right.

    Attributes
    ----------
    cells : (pieces, 4) top, left, bottom and right edges. A stroke's slices share out its box.
    strokes : (pieces,) the stroke that each comes from.
    cuts : (pieces,) the ink that was cut through at each one's left side; 0 if none was.
    """

    pieces: Pieces
    cells: np.ndarray
    strokes: np.ndarray
    cuts: np.ndarray

    @classmethod
    def of(cls, pieces: Pieces, edges: np.ndarray, kept: np.ndarray, sliced: np.ndarray) -> Self:
        """The strokes `pieces` that are `kept`, with these `edges`. Those marked are `sliced`."""
        parts = {number: _cut(pieces, number) for number in np.flatnonzero(kept & sliced).tolist()}
        counts = kept.astype(np.intp)
        counts[list(parts)] = [len(cols) + 1 for _, cols, _ in parts.values()]
        strokes, firsts = np.repeat(np.arange(len(pieces)), counts), np.cumsum(counts) - counts
        owners = np.where(kept, firsts, -1)[pieces.owners()]
        cells, cuts = edges[strokes], np.zeros(len(strokes))
        for number, (slices, cols, costs) in parts.items():
            owners[slice(*pieces.starts[number : number + 2])] += slices
            later = firsts[number] + 1 + np.arange(len(cols))
            cells[later, 1], cells[later - 1, 3], cuts[later] = cols, cols, costs
        return cls(pieces.regrouped(owners), cells, strokes, cuts)

    def groups(self, limits: Limits) -> np.ndarray:
        """The `candidate_groups` of the slices, and those of the whole strokes, in falling order.

        A group may hold only so many pieces, and slicing must not put an object beyond that.
        """
        groups = candidate_groups(self.cells, self.strokes, limits)
        firsts = np.flatnonzero(self.cuts == 0)
        if len(firsts) == len(self.cuts):
            return groups
        counts = np.append(np.diff(firsts, append=len(self.cuts)), 0)
        edges = np.hstack([self.cells[firsts, :2], self.cells[firsts + counts[:-1] - 1, 2:]])
        wholes = candidate_groups(edges, self.strokes[firsts], limits)
        wholes = wholes[counts[wholes].sum(axis=1) <= limits.tuning.most_slices]
        sizes, lengths = counts[wholes].sum(axis=1), counts[wholes].ravel()
        joined = np.full((len(groups) + len(wholes), sizes.max(initial=groups.shape[1])), -1)
        joined[: len(groups), : groups.shape[1]] = groups
        # Each stroke's slices count down from its last.
        tops = np.repeat(firsts[wholes].ravel() + np.cumsum(lengths) - 1, lengths)
        filled = np.arange(joined.shape[1]) < sizes[:, None]
        joined[len(groups) :][filled] = tops - np.arange(len(tops))
        return np.unique(joined, axis=0)

    def loose_shares(self, groups: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """The share of ink in `groups` (n, k) outside their `allowed` (n, m) heaviest strokes."""
        masses, strokes = self.pieces.moments()[groups, 0] * (groups >= 0), self.strokes[groups]
        # The slices of a stroke are neighbours in a group, and the first stands for them all.
        joined = np.column_stack([(masses * (strokes == own[:, None])).sum(1) for own in strokes.T])
        joined *= (np.diff(strokes, prepend=-1) != 0) & (groups >= 0)
        shares = np.cumsum(-np.sort(-joined), axis=1) / masses.sum(axis=1, keepdims=True)
        return 1 - np.take_along_axis(shares, np.minimum(allowed, groups.shape[1]) - 1, axis=1)

    def open_cuts(self, groups: np.ndarray) -> np.ndarray:
        """The ink of the cuts that part each of `groups` (n, k) from the rest: (n, 2k), 0 for none.

        The members of a group come in falling order.
        """
        joined = np.pad(np.diff(groups, axis=1) == -1, ((0, 0), (1, 1)))
        cuts = np.append(self.cuts, 0)
        return np.hstack([cuts[groups] * ~joined[:, 1:], cuts[groups + 1] * ~joined[:, :-1]])


def _cut(pieces: Pieces, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut a piece from top to bottom, along the paths that cross the least ink.

    Returns the slice of each of its pixels, and for each cut the column at half height and
    the ink that it crosses, in units of the piece's peak.
    """
    part, tuning = slice(*pieces.starts[number : number + 2]), pieces.tuning
    rows, cols, core = pieces.rows[part], pieces.cols[part], pieces.core[part]
    top, left = rows[core].min(), cols[core].min()
    image = np.zeros((rows[core].max() + 1 - top, cols[core].max() + 1 - left), np.float32)
    image[rows[core] - top, cols[core] - left] = pieces.ink[part][core] / pieces.ink[part].max()
    paths, costs = _cheapest_paths(image, tuning.sidestep)
    spacing, free = max(2, round(tuning.cut_spacing * len(image))), np.ones(len(costs), bool)
    free[:spacing] = free[len(free) - spacing + 1 :] = False
    chosen = []
    for col in np.argsort(costs, kind="stable"):
        if free[col]:
            chosen.append(col)
            free[max(col - spacing + 1, 0) : col + spacing] = False
    cuts = np.sort(np.array(chosen, np.intp))
    passed = np.zeros(image.shape, np.int32)
    np.add.at(passed, (np.arange(len(image)), paths[cuts]), 1)
    at = np.ravel_multi_index((rows - top, cols - left), image.shape, "clip")
    slices = passed.cumsum(axis=1).ravel()[at]
    # Paths that run together leave no stroke between them.
    filled = np.unique(slices[core])
    cuts = cuts[filled[:-1]]
    # A path can slip between pixels that touch at a corner, but it is still a cut.
    return np.searchsorted(filled, slices).clip(max=len(cuts)), left + cuts, costs[cuts] + 1e-3


@compiled
def _cheapest_paths(image: np.ndarray, sidestep: float) -> tuple[np.ndarray, np.ndarray]:
    """For each column at half height, the path from top to bottom that crosses the least ink.

    Returns the paths' columns (width, height), and their costs (width,).
    """
    height, width = image.shape
    middle = height // 2
    paths, costs = np.empty((width, height), np.int64), np.zeros(width)
    steps = np.zeros((height, width), np.int64)
    for start, direction in ((0, 1), (height - 1, -1)):
        total, before = np.zeros(width), np.zeros(width)
        for row in range(start, middle + direction, direction):
            total, before = before, total
            for col in range(width):
                best, step = before[col], 0
                for side in (-1, 1):
                    if 0 <= col + side < width and before[col + side] + sidestep < best:
                        best, step = before[col + side] + sidestep, side
                total[col], steps[row, col] = best + image[row, col], step
        for col in range(width):
            costs[col] += total[col] - image[middle, col] / 2
            at = col
            for row in range(middle, start - direction, -direction):
                paths[col, row] = at
                at += steps[row, at]
    return paths, costs

"""Which pieces of ink may form one object, and the choice among such groups."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, spatial

from gmdbook.compute.threads import blocks, checkpoint
from gmdbook.detection.tuning import StrokeTuning

#: Each grows into hundreds of groups, so this bounds the memory.
_SEEDS_AT_ONCE = 256


class Limits(NamedTuple):
    """What one object can be like.

    Attributes
    ----------
    strokes : the most separate strokes.
    gap : the widest between a group and a piece that joins it, in longer sides of both together.
    width : the greatest ratio of width to height.
    side : the longest side in pixels.
    """

    strokes: int
    gap: float
    width: float
    side: float
    tuning: StrokeTuning


def candidate_groups(cells: np.ndarray, strokes: np.ndarray, limits: Limits) -> np.ndarray:
    """Each piece alone, and each set of pieces that a window could hold: (n, k), padded with -1.

    A group grows from its leftmost piece by one near piece at a time, and takes in all that its
    box then holds. `cells` (pieces, 4) are their top, left, bottom and right edges, and `strokes`
    the connected strokes that they were cut from. If any were cut, only groups with slices grow.
    """
    tuning, sides = limits.tuning, (cells[:, 2:] - cells[:, :2]).max(axis=1)
    count = min(tuning.most_pieces, len(cells))
    centres, sliced = (cells[:, :2] + cells[:, 2:]) / 2, np.bincount(strokes)[strokes] > 1
    tree, ranks = spatial.KDTree(centres), np.argsort(np.argsort(cells[:, 1], kind="stable"))
    found = []
    for part in blocks(len(cells), _SEEDS_AT_ONCE):
        checkpoint()
        seeds = np.arange(part.start, part.stop)[:, None]
        # Half the neighbours lie to the left, and a large piece is nearer than its centre.
        near = tree.query(centres[part], range(1, min(3 * count, len(cells)) + 1))[1]
        allowed = ranks[near] > ranks[seeds]
        if sliced.any():
            cut, whole = np.where(sliced[seeds], seeds, near), np.where(sliced[seeds], near, seeds)
            attached = sliced[cut] & ~sliced[whole] & (sides[whole] < tuning.accent * sides[cut])
            allowed &= attached | (strokes[near] == strokes[seeds])
        apart = np.where(allowed, _gaps(cells[seeds], cells[near]), np.inf)
        order = np.argsort(apart, axis=1, kind="stable")[:, : count - 1]
        near = np.take_along_axis(np.where(allowed, near, -1), order, axis=1)
        found += _grown(np.hstack([seeds, near]), cells, strokes, limits)
    groups = -np.sort(-np.concatenate(found), axis=1)
    return groups[:, : (groups >= 0).sum(axis=1).max()]


def _grown(
    near: np.ndarray, cells: np.ndarray, strokes: np.ndarray, limits: Limits
) -> list[np.ndarray]:
    """The groups that grow from the first of each row of `near`, out of the others in that row."""
    local, bits = cells[near], 1 << np.arange(near.shape[1] + 1)
    seeds, boxes = np.arange(len(near)), local[:, 0]
    inside = np.broadcast_to(bits[:-1] == 1, near.shape)
    found, seen = [np.where(inside, near, -1)], np.empty(0, np.int64)
    for _ in range(limits.tuning.steps):
        old, added = np.nonzero(~inside & (near[seeds] >= 0))
        seeds, boxes, piece = seeds[old], boxes[old], local[seeds[old], added]
        gaps = _gaps(boxes, piece)
        boxes = np.hstack([np.minimum(boxes, piece)[:, :2], np.maximum(boxes, piece)[:, 2:]])
        height, width = (boxes[:, 2:] - boxes[:, :2]).T
        longer = np.maximum(height, width)
        allowed = (gaps <= limits.gap * longer) & (width <= limits.width * height)
        allowed &= longer <= limits.side
        seeds, boxes = seeds[allowed], boxes[allowed]
        inside = (near[seeds] >= 0) & (local[seeds, :, :2] >= boxes[:, None, :2]).all(axis=2)
        inside &= (local[seeds, :, 2:] <= boxes[:, None, 2:]).all(axis=2)
        codes, new = np.unique(seeds * bits[-1] + inside @ bits[:-1], return_index=True)
        new, seen = new[~np.isin(codes, seen)], np.append(seen, codes)
        parents = np.sort(np.where(inside[new], strokes[near[seeds[new]]], -1), axis=1)
        new = new[np.count_nonzero(np.diff(parents, prepend=-1), axis=1) <= limits.strokes]
        if not len(new):
            break
        seeds, boxes, inside = seeds[new], boxes[new], inside[new]
        found.append(np.where(inside, near[seeds], -1))
    return found


def _gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far apart boxes lie along the axis that parts them most. Overlaps are negative."""
    return np.maximum(first[..., :2] - second[..., 2:], second[..., :2] - first[..., 2:]).max(-1)


def best_partition(groups: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """The positions of those `groups` that share no piece and have the greatest sum of `gains`."""
    alone = np.zeros(groups.max() + 2)
    single = (groups >= 0).sum(axis=1) == 1
    alone[groups[single].max(axis=1)] = np.maximum(gains[single], 0)
    # A group that gains no more than its pieces do alone is never needed.
    useful = np.flatnonzero(np.where(single, gains > 0, gains > alone[groups].sum(axis=1)))
    which, places = np.nonzero(groups[useful] >= 0)
    members = groups[useful][which, places]
    holds = sparse.csc_array((np.ones(len(which)), (members, which)), (len(alone), len(useful)))
    disputed = holds.T @ (holds.sum(axis=1) > 1) > 0
    chosen = ~disputed
    if disputed.any():
        worth = gains[useful[disputed]]
        once = optimize.LinearConstraint(holds[:, disputed], ub=1)
        best = optimize.milp(-worth / worth.mean(), integrality=1, bounds=(0, 1), constraints=once)
        chosen[disputed] = best.x > 0.5
    return useful[chosen]

"""Arithmetic on boxes (n, 4), each (top, left, height, width): moves, copies and suppression."""

import numpy as np

from gmdbook.compute.jit import compiled


def centres(boxes: np.ndarray) -> np.ndarray:
    """The (row, col) of each box's centre."""
    return boxes[:, :2] + boxes[:, 2:] / 2


def sizes(boxes: np.ndarray) -> np.ndarray:
    """The mean of each box's height and width."""
    return boxes[:, 2:].mean(axis=1)


def around(points: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Boxes centred on `points` (n, 2), with `sides` (n, 2), or (n, 1) for squares."""
    sides = np.broadcast_to(sides, points.shape)
    return np.hstack([points - sides / 2, sides])


def enlarged(boxes: np.ndarray, factor: float) -> np.ndarray:
    """`boxes`, scaled about their centres."""
    return around(centres(boxes), boxes[:, 2:] * factor)


def clipped(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The parts of `boxes` inside a scene of `shape`, each of at least one pixel."""
    start = boxes[:, :2].clip(0, np.subtract(shape, 1))
    return np.hstack([start, (boxes[:, :2] + boxes[:, 2:]).clip(start + 1, shape) - start])


def moves(boxes: np.ndarray, goals: np.ndarray) -> np.ndarray:
    """What turns `boxes` into `goals`: shifts in units of the sides, and log ratios of sides."""
    shifts = (centres(goals) - centres(boxes)) / boxes[:, 2:]
    return np.hstack([shifts, np.log(goals[:, 2:] / boxes[:, 2:])])


def moved(boxes: np.ndarray, by: np.ndarray) -> np.ndarray:
    """`boxes` after the `moves` `by`."""
    sides = boxes[:, 2:] * np.exp(by[:, 2:].clip(-3, 3))
    return around(centres(boxes) + by[:, :2] * boxes[:, 2:], sides)


def winners(boxes: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    """Repeated detection (§8.3.1): the best box takes those that `overlap` it, and so on.

    Returns, for each box, the position of the one that took it; a winner has its own.
    """
    by_top = np.argsort(boxes[:, 0], kind="stable")
    order = np.argsort(-scores[by_top], kind="stable")
    taken = np.empty(len(boxes), np.intp)
    taken[by_top] = by_top[_take_in_turn(boxes[by_top].astype(np.float64), order, overlap)]
    return taken


def distinct(boxes: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    """The positions of the `winners`."""
    return np.flatnonzero(winners(boxes, scores, overlap) == np.arange(len(boxes)))


@compiled
def _take_in_turn(boxes: np.ndarray, order: np.ndarray, overlap: float) -> np.ndarray:
    taken = np.full(len(boxes), -1)
    for n in order:
        if taken[n] >= 0:
            continue
        taken[n] = m = n
        top, left, height, width = boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3]
        # The boxes are sorted by their tops, and one that starts higher cannot overlap enough.
        while m > 0 and boxes[m - 1, 0] >= top + height - height / overlap:
            m -= 1
        while m < len(boxes) and boxes[m, 0] < top + height:
            across = min(left + width, boxes[m, 1] + boxes[m, 3]) - max(left, boxes[m, 1])
            if across > 0 and taken[m] < 0:
                down = min(top + height, boxes[m, 0] + boxes[m, 2]) - max(top, boxes[m, 0])
                union = height * width + boxes[m, 2] * boxes[m, 3] - down * across
                if down * across > overlap * union:
                    taken[m] = n
            m += 1
    return taken

"""Moving each box between the pixels and between the scales, until its object fits best."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gmdbook.detection.pieces import TOUCHING
from gmdbook.detection.pyramid import Scanner, misfit
from gmdbook.detection.windows import box_energies, energy_table, resample

#: Each round tries these moves: down and right in window pixels, and growth.
_MOVES = np.array(list(itertools.product((0, -1, 1), repeat=3)), np.float64)


class Patch(NamedTuple):
    """The ink around one object. ``origin`` is the box (top, left, 0, 0) of its first pixel."""

    ink: np.ndarray
    origin: np.ndarray

    def crops(self, boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The `boxes` (n, 4) of the scene, at `shape`."""
        return resample(self.ink, boxes - self.origin, shape)

    def holding(self, boxes: np.ndarray) -> np.ndarray:
        """`boxes` (n, 4) moved inside, for objects that have no blank margin to overhang with."""
        first = self.origin[:2]
        corners = np.maximum(np.minimum(boxes[:, :2], first + self.ink.shape - boxes[:, 2:]), first)
        return np.hstack([corners, boxes[:, 2:]])


def patch_around(scanner: Scanner, ink: np.ndarray, box: np.ndarray) -> Patch:
    """The surroundings of `box`. Neighbours are erased, so that a local handicap ignores them."""
    reach = scanner.tuning.reach * box[2:].max() + 1
    top, left = np.maximum(box[:2] - reach, 0).astype(int)
    bottom, right = (box[:2] + box[2:] + reach).astype(int)
    patch = Patch(ink[top:bottom, left:right].copy(), np.array([top, left, 0, 0]))
    if scanner.handicap != "local":
        return patch
    strokes, count = ndimage.label(patch.ink > scanner.tuning.stroke, TOUCHING)
    if count > 1:
        start = box[:2] - (top, left)
        (upper, first), (lower, last) = np.rint([start, start + box[2:]]).clip(0).astype(int)
        inside = np.bincount(strokes[upper:lower, first:last].ravel(), minlength=count + 1)
        of_stroke, of_box = scanner.tuning.foreign
        foreign = inside < of_stroke * np.bincount(strokes.ravel())
        foreign &= inside < of_box * inside[1:].sum()
        foreign[0] = False
        if foreign.any():
            theirs = foreign[strokes]
            fringe = ndimage.binary_dilation(theirs, TOUCHING) & (strokes == 0)
            patch.ink[theirs | fringe] = 0
    return patch


def refine(
    scanner: Scanner, patches: list[Patch], boxes: np.ndarray, total_energy: float
) -> tuple[np.ndarray, np.ndarray]:
    """Better `boxes` (n, 4), and their misfits (n,) against all templates.

    The local handicap is now all ink that is left in a patch, so it follows a cut stroke further.
    """
    window, each = scanner.templates.shape, np.arange(len(boxes))
    tables = [energy_table(patch.ink) for patch in patches]
    totals = np.array([[table[-1, -1]] for table in tables])
    if scanner.handicap == "global":
        totals[:] = total_energy
    for step in scanner.tuning.steps:
        heights = boxes[:, 2:3] * np.exp(step * scanner.tuning.growth * _MOVES[:, 2])
        pitch = heights.clip(*scanner.heights[[0, -1]])[..., None] / window[0]
        centres = (boxes[:, :2] + boxes[:, 2:] / 2)[:, None] + step * pitch * _MOVES[:, :2]
        tried = np.concatenate([centres - pitch * window / 2, pitch * window], axis=2)
        if not scanner.templates.plain:
            tried = np.array([patches[n].holding(tried[n]) for n in each])
        crops = np.concatenate([patches[n].crops(tried[n], window) for n in each])
        misfits = scanner.templates.unexplained(crops).reshape(len(boxes), -1)
        if scanner.handicap is not None:
            inside = np.array([box_energies(tables[n], tried[n] - patches[n].origin) for n in each])
            misfits = misfit(misfits, inside, totals - inside)
        best = each, misfits.argmin(axis=1)
        boxes = tried[best]
    return boxes, misfits[best]

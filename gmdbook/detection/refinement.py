"""Moving each box between the pixels and between the scales, until its object fits best."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gmdbook.detection.peaks import box_energies
from gmdbook.detection.pyramid import Scanner, misfit
from gmdbook.detection.windows import resample

#: Each round tries these moves: down and right in window pixels, and growth.
_MOVES = np.array(list(itertools.product((0, -1, 1), repeat=3)), np.float64)
_STEPS = (1.0, 0.5, 0.25)
#: One step of growth, as a logarithm.
_GROWTH = 0.08
#: Ink above this joins its neighbours into one stroke.
_STROKE = 0.3
_TOUCHING = np.ones((3, 3), bool)


class Patch(NamedTuple):
    """The ink around one object. ``origin`` is the box (top, left, 0, 0) of its first pixel."""

    ink: np.ndarray
    origin: np.ndarray

    def crops(self, boxes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """The `boxes` (n, 4) of the scene, at `shape`."""
        return resample(self.ink, boxes - self.origin, shape)


def patch_around(scanner: Scanner, ink: np.ndarray, box: np.ndarray) -> Patch:
    """The surroundings of `box`. A local handicap should not count neighbours, so they are erased."""
    reach = 0.5 * box[2:].max() + 1
    top, left = np.maximum(box[:2] - reach, 0).astype(int)
    bottom, right = (box[:2] + box[2:] + reach).astype(int)
    patch = Patch(ink[top:bottom, left:right].copy(), np.array([top, left, 0, 0]))
    if scanner.handicap != "local":
        return patch
    strokes, count = ndimage.label(patch.ink > _STROKE, _TOUCHING)
    if count > 1:
        start = box[:2] - (top, left)
        (upper, first), (lower, last) = np.rint([start, start + box[2:]]).clip(0).astype(int)
        inside = np.bincount(strokes[upper:lower, first:last].ravel(), minlength=count + 1)
        foreign = (inside < 0.3 * np.bincount(strokes.ravel())) & (inside < 0.25 * inside[1:].sum())
        foreign[0] = False
        if foreign.any():
            theirs = foreign[strokes]
            fringe = ndimage.binary_dilation(theirs, _TOUCHING) & (strokes == 0)
            patch.ink[theirs | fringe] = 0
    return patch


def refine(
    scanner: Scanner, patches: list[Patch], boxes: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Better `boxes` (n, 4) and their misfits (n,). `table` is the scene's `energy_table`."""
    window, margin = np.array(scanner.templates.shape), scanner.margin
    framed = (window[0] + 2 * margin, window[1] + 2 * margin)
    smallest, largest = scanner.heights[[0, -1]]
    each = np.arange(len(boxes))
    for step in _STEPS:
        heights = np.clip(boxes[:, 2:3] * np.exp(step * _GROWTH * _MOVES[:, 2]), smallest, largest)
        pitch = heights[..., None] / window[0]
        centres = (boxes[:, :2] + boxes[:, 2:] / 2)[:, None] + step * pitch * _MOVES[:, :2]
        frames = np.concatenate([centres - pitch * framed / 2, pitch * framed], axis=2)
        crops = np.concatenate(list(map(Patch.crops, patches, frames, itertools.repeat(framed))))
        inner = np.ascontiguousarray(crops[:, margin:-margin, margin:-margin])
        energy = np.einsum("nij,nij->n", inner, inner)
        handicap = np.zeros_like(energy)
        if scanner.handicap is not None:
            handicap = np.einsum("nij,nij->n", crops, crops) - energy
        if scanner.handicap == "global":
            beyond = table[-1, -1] - box_energies(table, frames.reshape(-1, 4))
            handicap += beyond / pitch.ravel() ** 2
        misfits = misfit(scanner.templates.unexplained(inner), energy, handicap)
        misfits = misfits.reshape(len(boxes), -1)
        best = each, misfits.argmin(axis=1)
        boxes = np.hstack([centres[best] - pitch[best] * window / 2, pitch[best] * window])
    return boxes, misfits[best]

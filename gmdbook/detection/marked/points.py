"""The sizes of objects that are marked by points alone."""

from collections.abc import Sequence

import numpy as np

from gmdbook.compute.threads import blocks
from gmdbook.detection.marked.boxes import around
from gmdbook.detection.marked.octaves import Octaves
from gmdbook.images.warping import centred_grid

_SIDE = 20
#: The diameters tried lie a sixth apart, from this many pixels on.
_SMALLEST, _STEP = 5.0, 2**0.25
#: A disc is compared with the ring that ends at this multiple of its radius.
_RING = 1.6


def sizes_at_points(
    scenes: Sequence[Octaves], points: Sequence[np.ndarray], labels: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """For each scene, the diameter of the object at each of its `points` (n, 2).

    It is that of the disc which differs most from the ring around it, in the colour in which its
    class does. One object's evidence is weak, so that of its class in its scene is added.
    """
    largest = max(_SMALLEST, max(min(scene.shape) for scene in scenes) * 0.6)
    diameters = _SMALLEST * _STEP ** np.arange(1 + np.log(largest / _SMALLEST) // np.log(_STEP))
    contrasts = [_contrasts(*pair, diameters) for pair in zip(scenes, points, strict=True)]
    every, every_label = np.concatenate(contrasts), np.concatenate(labels)
    found = [np.empty(len(each)) for each in points]
    for label in np.unique(every_label):
        mean = every[every_label == label].mean(axis=0)
        colour = mean[np.linalg.norm(mean, axis=1).argmax()]
        for contrast, own, sizes in zip(contrasts, labels, found, strict=True):
            if (own == label).any():
                curves = contrast[own == label] @ colour
                curves /= np.abs(curves).max(axis=1, keepdims=True) + 1e-12
                sizes[own == label] = diameters[(curves + 2 * curves.mean(axis=0)).argmax(axis=1)]
    return found


def _contrasts(scene: Octaves, points: np.ndarray, diameters: np.ndarray) -> np.ndarray:
    """Disc less ring: (points, diameters, colours)."""
    radii = np.hypot(*centred_grid((_SIDE, _SIDE))).ravel() * 2 * _RING / _SIDE
    # The rim of a disc counts most, so that a pale or dark middle is not taken for the object.
    disc, ring = (radii < 1) * radii, (radii >= 1) & (radii < _RING)
    weights = (disc / disc.sum() - ring / ring.sum()).astype(np.float32)
    sides = np.tile(diameters * _RING, len(points))[:, None]
    boxes = around(np.repeat(points, len(diameters), axis=0), sides)
    found = np.empty((len(boxes), len(scene.median)))
    for part in blocks(len(boxes), 4096):
        found[part] = (
            scene.cut(boxes[part], (_SIDE, _SIDE)).reshape(*found[part].shape, -1) @ weights
        )
    return found.reshape(len(points), len(diameters), len(scene.median))

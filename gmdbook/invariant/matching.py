"""The costly members: distances that fit a shortlist of references to the image's pixels."""

import numpy as np

from gmdbook.distances.base import Distance
from gmdbook.distances.distortion import Distortion
from gmdbook.distances.space import Space
from gmdbook.distances.tangent import Tangent
from gmdbook.features.base import ImageCoding
from gmdbook.images.resizing import resize
from gmdbook.images.transformations import Variant, VirtualRows
from gmdbook.inputs.arrays import Shape
from gmdbook.invariant.views import at_most

_SIDE = 24
_SHIFTS = np.array([Variant(*step) for step in ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))], float)


def distortion_for(shape: Shape) -> Distance:
    """The gradient-context distortion model, with a reach that grows with the image."""
    side = (shape[0] * shape[1]) ** 0.5
    reach = int(np.clip(round(side / 12), 2, 4))
    return Distortion(reach, context=2 * reach - 3, gradients=True, normalize=True)


def match(
    images: np.ndarray, references: np.ndarray, shortlists: np.ndarray, coding: ImageCoding
) -> tuple[np.ndarray, np.ndarray]:
    """Measure `images` (n, height, width) against their `shortlists` (n, k) of `references`.

    Returns (n, k) distances by distortion, and by two-sided tangents averaged over virtual test
    samples. It runs on the calling thread.
    """
    shape = at_most(images.shape[1:], _SIDE)
    listed, j = np.unique(shortlists.ravel(), return_inverse=True)
    stored = coding.ink(resize(references[listed], shape)).reshape(len(listed), -1)
    space = Space(np.zeros(stored.shape[1], np.float32), shape)

    def measure(distance: Distance, rows: np.ndarray) -> np.ndarray:
        metric, copies = distance.bind(space), len(rows) // len(images)
        i = np.arange(len(rows)).repeat(shortlists.shape[1])
        prepared = metric.observations(rows), metric.references(stored)
        found = metric.pairs(*prepared, i, np.tile(j, copies), np.full(len(rows), np.inf, "f4"))
        return found.reshape(copies, *shortlists.shape).mean(axis=0)

    shifted = VirtualRows(coding.ink(resize(images, shape)), _SHIFTS, 0, 0.0)[:]
    return measure(distortion_for(shape), shifted[: len(images)]), measure(Tangent("both"), shifted)

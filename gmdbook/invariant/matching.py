"""The costly members: distances that fit a shortlist of references to the image's pixels."""

import dataclasses
from typing import Self

import numpy as np

from gmdbook.distances.base import Distance
from gmdbook.distances.distortion import Distortion
from gmdbook.distances.space import Space
from gmdbook.distances.tangent import Tangent
from gmdbook.features.base import ImageCoding
from gmdbook.images.transformations import Variant, VirtualRows
from gmdbook.inputs.arrays import Shape
from gmdbook.invariant.sizing import at_most
from gmdbook.invariant.views import Source, grey_coding
from gmdbook.search.blocked import Search
from gmdbook.values import Record

#: Tangents hold for about a pixel, so they reach further in small images.
_SIDE = 24
#: The image itself, and its shifts by one pixel along each axis.
_STEPS = (0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)


def distortion_for(shape: Shape) -> Distance:
    """The gradient-context distortion model, with a reach that grows with the image."""
    side = (shape[0] * shape[1]) ** 0.5
    reach = int(np.clip(round(side / 12), 2, 4))
    return Distortion(reach, context=2 * reach - 3, gradients=True, normalize=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Matcher(Record):
    """The distortion model, and two-sided tangents averaged over the virtual test `shifts`."""

    source: Source
    coding: ImageCoding
    distortion: Distance
    tangent: Distance
    shifts: np.ndarray

    @classmethod
    def of(cls, images: np.ndarray, coding: ImageCoding) -> Self:
        """The matcher for small grey versions of `images`, whose `coding` is known."""
        shape, shifts = at_most(images.shape[1:3], _SIDE), [Variant(*step) for step in _STEPS]
        distances = distortion_for(shape), Tangent("both")
        return cls(
            Source(shape, True), grey_coding(images, coding), *distances, np.array(shifts, float)
        )

    def distances(
        self, images: np.ndarray, references: np.ndarray, shortlists: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Both distances (n, k) of `images` to their `shortlists` (n, k) of `references`."""
        listed, j = np.unique(shortlists.ravel(), return_inverse=True)
        stored = self.coding.ink(self.source.read(references[listed])).reshape(len(listed), -1)
        space = Space(np.zeros(stored.shape[1], np.float32), self.source.shape)

        def measure(distance: Distance, rows: np.ndarray) -> np.ndarray:
            i, copies = np.arange(len(rows)).repeat(shortlists.shape[1]), len(rows) // len(images)
            found = Search(distance, stored, space).pairs(rows, i, np.tile(j, copies))
            return found.reshape(copies, *shortlists.shape).mean(axis=0)

        shifted = VirtualRows(self.coding.ink(self.source.read(images)), self.shifts, 0, 0.0)[:]
        return measure(self.distortion, shifted[: len(images)]), measure(self.tangent, shifted)

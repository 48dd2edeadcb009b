"""Tangents from finite transformations, for images too rough for derivatives (Ciocoiu, §3.2)."""

import dataclasses
import math

import numpy as np

from gmdbook.errors import GmdbookError, check_number
from gmdbook.images.tangents import TangentSource
from gmdbook.images.transformations import Variant, affine_maps
from gmdbook.images.warping import affine_grid, warp
from gmdbook.inputs.background import Background


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FiniteTangents(TangentSource):
    """The differences between an image and its moved, scaled and turned copies, two of each.

    Use it as ``gb.Tangent(tangents=gb.FiniteTangents())``. What comes into view continues the
    image's edges. The defaults are the paper's for faces of 32×32 pixels.

    Parameters
    ----------
    horizontal, vertical : the shifts, in pixels.
    scaling : the change of size, as a share of it.
    degrees : the turn.

    A zero leaves that pair out.

    Examples
    --------
    >>> FiniteTangents(horizontal=1, degrees=0).vectors(np.eye(4)[None]).shape
    (1, 6, 4, 4)
    """

    horizontal: float = 4.0
    vertical: float = 2.0
    scaling: float = 0.05
    degrees: float = 10.0

    def __post_init__(self) -> None:
        for name, most in ("horizontal", 64), ("vertical", 64), ("scaling", 0.5), ("degrees", 90):
            check_number(name, getattr(self, name), least=0, most=most)
        if not any(self.get_params().values()):
            raise GmdbookError("FiniteTangents needs one transformation that is not zero.")

    def vectors(self, images: np.ndarray, background: Background = 0.0) -> np.ndarray:
        """(n, L, *image): right, left, down, up, larger, smaller, and the two turns."""
        pairs = [
            [Variant(right=sign * self.horizontal) for sign in (1, -1)],
            [Variant(down=sign * self.vertical) for sign in (1, -1)],
            [Variant(scale=1 + sign * self.scaling) for sign in (1, -1)],
            [Variant(angle=sign * math.radians(self.degrees)) for sign in (1, -1)],
        ]
        variants = np.array([each for pair in pairs for each in pair if each != Variant()])
        grid, maps = affine_grid(images.shape[1:3]), affine_maps(variants)
        copies = warp(images.repeat(len(maps), axis=0), grid, np.tile(maps, (len(images), 1, 1)))
        return copies.reshape(len(images), -1, *images.shape[1:]) - images[:, None]

"""Transformations that keep an image's class, and the virtual copies that they make (§6.1)."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gmdbook.compute.budgets import SMALL_BLOCK
from gmdbook.compute.jit import as_float32, compiled
from gmdbook.compute.threads import blocks
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.images.warping import affine_grid, warp
from gmdbook.inputs.arrays import Shape, check_rows, need_pixels
from gmdbook.inputs.background import Background, find_background
from gmdbook.values import Record, Value

#: This radius already makes 1,089 copies of each image.
LARGEST_SHIFT = 16


class Variant(NamedTuple):
    """One virtual copy: turned and scaled about the centre, then moved, in pixels and radians."""

    down: float = 0.0
    right: float = 0.0
    angle: float = 0.0
    scale: float = 1.0
    spread: float = 0.0


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Transformation(Value):
    """A family of virtual copies. Calling it on images (n, ...) gives (copies, n, ...)."""

    def variants(self) -> list[Variant]:
        """The copies besides the unchanged image."""
        raise NotImplementedError

    def __call__(self, X: Any, background: Any = None) -> np.ndarray:
        rows, found = check_rows(X)
        shape = need_pixels(found, self)
        outside = find_background(rows, shape, background)
        copies = VirtualRows(rows.reshape(-1, *shape), variant_table(self, "self"), 0, outside)
        return copies[:].reshape(-1, len(rows), *shape)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Shifts(Transformation):
    """Every shift by up to `radius` whole pixels along each axis: nine copies for a radius of 1.

    The unchanged image comes first, then the others from top left to bottom right.

    Examples
    --------
    >>> Shifts(1)(np.eye(3)[None]).shape
    (9, 1, 3, 3)
    """

    radius: int = 1

    def __post_init__(self) -> None:
        check_count("radius", self.radius, 0, LARGEST_SHIFT)

    def variants(self) -> list[Variant]:
        steps = range(-self.radius, self.radius + 1)
        return [Variant(down, right) for down in steps for right in steps if down or right]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Rotations(Transformation):
    """Turns by up to ± `degrees`, in `steps` equal steps each way, anticlockwise first.

    Examples
    --------
    >>> Rotations(20, steps=2)(np.eye(3)[None]).shape
    (5, 1, 3, 3)
    """

    degrees: float = 10.0
    steps: int = 1

    def __post_init__(self) -> None:
        check_number("degrees", self.degrees, above=0, most=180)
        check_count("steps", self.steps, 1, 180)

    def variants(self) -> list[Variant]:
        angles = np.linspace(0, math.radians(self.degrees), self.steps + 1)[1:]
        return [Variant(angle=sign * angle) for angle in angles for sign in (1, -1)]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Scalings(Transformation):
    """A copy `factor` times as large, and one `factor` times as small.

    Examples
    --------
    >>> Scalings(1.1)(np.eye(3)[None]).shape
    (3, 1, 3, 3)
    """

    factor: float = 1.1

    def __post_init__(self) -> None:
        check_number("factor", self.factor, above=1, most=4)

    def variants(self) -> list[Variant]:
        return [Variant(scale=self.factor), Variant(scale=1 / self.factor)]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Thickness(Transformation):
    """A copy whose bright parts spread by `pixels` (up to 1), and one whose dark parts do.

    Examples
    --------
    >>> Thickness(0.5)(np.array([[[0, 0, 1, 0, 0]]]))[1]
    array([[[0. , 0.5, 1. , 0.5, 0. ]]], dtype=float32)
    """

    pixels: float = 0.5

    def __post_init__(self) -> None:
        check_number("pixels", self.pixels, above=0, most=1)

    def variants(self) -> list[Variant]:
        return [Variant(spread=self.pixels), Variant(spread=-self.pixels)]


Transformations = Transformation | Sequence[Transformation] | None


def variant_table(transformations: Transformations, name: str) -> np.ndarray:
    """The unchanged image and then each family's copies: (copies, 5), columns as in `Variant`."""
    families = transformations if isinstance(transformations, list | tuple) else [transformations]
    variants = [Variant()]
    for family in families:
        if isinstance(family, Transformation):
            variants += family.variants()
        elif family is not None:
            raise GmdbookError(
                f"{name} must be None, Shifts, Rotations, Scalings, Thickness or a list of those; "
                f"got {family!r}."
            )
    return np.array(list(dict.fromkeys(variants)), np.float64)


@dataclasses.dataclass(frozen=True, eq=False)
class VirtualRows(Record):
    """Every variant of every image, made on demand on a canvas that is `margin` pixels wider.

    Row ``v * len(images) + n`` is variant v of image n.
    """

    images: np.ndarray
    variants: np.ndarray
    margin: int
    background: Background

    @property
    def canvas(self) -> Shape:
        """The shape of a copy."""
        height, width, *channels = self.images.shape[1:]
        return height + 2 * self.margin, width + 2 * self.margin, *channels

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), math.prod(self.canvas)

    def __len__(self) -> int:
        return len(self.images) * len(self.variants)

    def __getitem__(self, index: Any) -> np.ndarray:
        chosen = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        which, sources = np.divmod(np.ravel(chosen).astype(np.intp), len(self.images))
        out = np.empty((len(sources), *self.canvas), np.float32)
        whole = (self.variants[:, 2:] == Variant()[2:]).all(axis=1)
        whole &= (self.variants[:, :2] % 1 == 0).all(axis=1)
        # A shift by whole pixels is a plain copy. In a line of values it moves all channels.
        shifted, channels = np.flatnonzero(whole[which]), math.prod(self.canvas[2:])
        corners = ((self.variants[:, :2] + self.margin) * [1, channels]).astype(np.intp)
        blank = np.full(self.canvas, self.background, np.float32).reshape(self.canvas[0], -1)
        lines = as_float32(self.images).reshape(*self.images.shape[:2], -1)
        _shift(lines, sources, which, corners, shifted, blank, out.reshape(-1, *blank.shape))
        others = np.flatnonzero(~whole[which])
        for part in blocks(len(others), SMALL_BLOCK // 2 // blank.size):
            at = others[part]
            out[at] = self._warped(self.images[sources[at]], self.variants[which[at]])
        return out.reshape(*np.shape(chosen), self.shape[1])

    def _warped(self, images: np.ndarray, variants: np.ndarray) -> np.ndarray:
        """One copy of each of `images`, by its row of `variants`."""
        grid, maps = affine_grid(self.canvas[:2]), affine_maps(variants)
        copies = warp(images, grid, maps, self.background)
        # Each pixel goes the share `spread` of the way to its brightest or darkest neighbour.
        for sign, extreme in (1, np.maximum), (-1, np.minimum):
            if len(at := np.flatnonzero(sign * variants[:, 4] > 0)):
                sources, values, moved = images[at], copies[at], maps[at]
                reached = values.copy()
                for step in (-1, 0), (1, 0), (0, -1), (0, 1):
                    moved[:, :, 2] = maps[at, :, 2] + step
                    extreme(reached, warp(sources, grid, moved, self.background), out=reached)
                shares = np.abs(variants[at, 4]).astype(np.float32)
                copies[at] = values + (shares * (reached - values).T).T
        return copies


def affine_maps(variants: np.ndarray) -> np.ndarray:
    """For `warp` on an `affine_grid`, the maps (n, 2, 3) that make these `variants` (n, 5)."""
    angles, scales = variants[:, 2], variants[:, 3]
    cos, sin = np.cos(angles) / scales, np.sin(angles) / scales
    turns = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
    return np.dstack([turns, -turns @ variants[:, :2, None]])


@compiled
def _shift(
    images: np.ndarray,
    sources: np.ndarray,
    which: np.ndarray,
    corners: np.ndarray,
    chosen: np.ndarray,
    blank: np.ndarray,
    out: np.ndarray,
) -> None:
    """Draw each `chosen` copy: its source on `blank`, with the top left at its variant's corner."""
    for n in chosen:
        source, top, left = sources[n], corners[which[n], 0], corners[which[n], 1]
        for row in range(out.shape[1]):
            for col in range(out.shape[2]):
                # As unsigned numbers, places before the image lie beyond it too.
                down, right = np.uint64(row - top), np.uint64(col - left)
                inside = down < np.uint64(images.shape[1]) and right < np.uint64(images.shape[2])
                out[n, row, col] = images[source, down, right] if inside else blank[row, col]

"""Transformations that keep an image's class, and the virtual copies that they make (§6.1)."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gmdbook.compute.jit import as_float32, compiled, inner
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.inputs.arrays import Shape, check_rows, need_pixels
from gmdbook.inputs.training import find_background
from gmdbook.values import Record, Value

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
    """A family of virtual copies. Calling it on (n, h, w) gives (copies, n, h, w)."""

    def variants(self) -> list[Variant]:
        """The copies besides the unchanged image."""
        raise NotImplementedError

    def __call__(self, X: Any, background: float | None = None) -> np.ndarray:
        rows, found = check_rows(X)
        shape = need_pixels(found, self)
        grey = find_background(rows, shape, background)
        copies = VirtualRows(rows.reshape(-1, *shape), variant_table(self, "self"), 0, grey)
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
    background: float

    @property
    def canvas(self) -> Shape:
        """The shape of a copy."""
        return self.images.shape[1] + 2 * self.margin, self.images.shape[2] + 2 * self.margin

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), math.prod(self.canvas)

    def __len__(self) -> int:
        return len(self.images) * len(self.variants)

    def __getitem__(self, index: Any) -> np.ndarray:
        chosen = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        which, sources = np.divmod(np.ravel(chosen).astype(np.intp), len(self.images))
        out = np.empty((len(sources), *self.canvas), np.float32)
        images = as_float32(self.images)
        _draw(images, sources, self.variants[which], np.float32(self.background), out)
        return out.reshape(*np.shape(chosen), self.shape[1])


@inner
def _pixel(image: np.ndarray, row: int, col: int, background: float) -> float:
    inside = 0 <= row < image.shape[0] and 0 <= col < image.shape[1]
    return image[row, col] if inside else background


@inner
def _between_pixels(image: np.ndarray, y: float, x: float, background: float) -> float:
    row, col = math.floor(y), math.floor(x)
    upper, lower = _pixel(image, row, col, background), _pixel(image, row + 1, col, background)
    upper += (x - col) * (_pixel(image, row, col + 1, background) - upper)
    lower += (x - col) * (_pixel(image, row + 1, col + 1, background) - lower)
    return upper + (y - row) * (lower - upper)


@compiled
def _draw(
    images: np.ndarray,
    sources: np.ndarray,
    variants: np.ndarray,
    background: float,
    out: np.ndarray,
) -> None:
    height, width = images.shape[1:]
    margin = (out.shape[1] - height) // 2
    for n, source in enumerate(sources):
        image, copy = images[source], out[n]
        down, right, angle, scale, spread = variants[n]
        if angle == 0 and scale == 1 and spread == 0 and down % 1 == 0 and right % 1 == 0:
            top, left = margin + int(down), margin + int(right)
            first, last = max(0, -left), min(width, copy.shape[1] - left)
            copy.ravel()[:] = background
            for row in range(max(0, -top), min(height, copy.shape[0] - top)):
                line, target = image[row, first:], copy[row + top, left + first :]
                for col in range(last - first):
                    target[col] = line[col]
            continue
        cosine, sine = math.cos(angle) / scale, math.sin(angle) / scale
        for row in range(copy.shape[0]):
            for col in range(copy.shape[1]):
                v, u = row - down - (copy.shape[0] - 1) / 2, col - right - (copy.shape[1] - 1) / 2
                y = cosine * v + sine * u + (height - 1) / 2
                x = cosine * u - sine * v + (width - 1) / 2
                value = _between_pixels(image, y, x, background)
                change = 0.0
                if spread != 0:
                    for dy, dx in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                        beside = _between_pixels(image, y + dy, x + dx, background)
                        change = max(change, spread * (beside - value))
                copy[row, col] = value + math.copysign(change, spread)

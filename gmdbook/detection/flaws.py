"""What real paper, light and cameras do to a page, for `make_scenes`."""

import dataclasses
import io
from typing import Self

import numpy as np
from PIL import Image
from scipy import ndimage, special

from gmdbook.detection.objects import shared_areas
from gmdbook.errors import check_choice, check_count, check_number

_PLACE_TRIES = 256


@dataclasses.dataclass(frozen=True)
class Flaws:
    """The strength of each flaw, as `make_scenes` describes them."""

    paper: float = 0.0
    shading: float = 0.0
    shadow: float = 0.0
    ruling: float = 0.0
    show_through: float = 0.0
    holes: int = 0
    glare: int = 0
    noise: float = 0.0
    jpeg: int = 0

    @classmethod
    def of(cls, given: dict[str, float]) -> Self:
        """Check the flaws that a user has `given`."""
        for name, value in given.items():
            check_choice("Each flaw", name, tuple(field.name for field in dataclasses.fields(cls)))
            if name in ("holes", "glare", "jpeg"):
                check_count(name, value, 0, 100)
            else:
                check_number(name, value, least=0, most=np.inf if name == "noise" else 1)
        return cls(**given)  # type: ignore[arg-type]

    def applied(
        self, ink: np.ndarray, back: np.ndarray | None, boxes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """`ink` (channels, height, width) with the flaws. `back` is the ink on the other side."""
        shape = ink.shape[1:]
        size = float(np.median(boxes[:, 2])) if len(boxes) else min(shape) / 8

        def cover(share: np.ndarray | float) -> None:
            np.add(ink, share * (1 - ink), out=ink)

        if back is not None:
            # The sheet blurs by a thirtieth of a character, and its two sides are out of register.
            back = ndimage.gaussian_filter(back[..., ::-1], size / 30, axes=(1, 2))
            cover(self.show_through * np.roll(back, round(size / 3), axis=1))
        if self.ruling:
            rows = _along(shape, np.pi / 2 + rng.uniform(-0.03, 0.03)) + rng.uniform(0, size)
            cover(self.ruling * (1.25 - np.abs(rows % (1.25 * size) - size)).clip(0, 1))
        for _ in range(self.holes):
            cover(_disc(shape, 0.4 * size, boxes, rng))
        cover(self.paper)
        if self.shading:
            ramp = _along(shape, rng.uniform(0, 2 * np.pi))
            cover(self.shading * (ramp - ramp.min()) / (np.ptp(ramp) or 1))
        if self.shadow:
            ramp = _along(shape, rng.uniform(0, 2 * np.pi))
            edge = ramp.min() + rng.uniform(0.3, 0.7) * np.ptp(ramp)
            cover(self.shadow * special.expit((ramp - edge) / rng.uniform(1, 8)))
        for _ in range(self.glare):
            # Glare saturates the camera, so it must outshine even paper that is white.
            ink += _disc(shape, 0.4 * size, boxes, rng) * (min(0, self.paper - 0.3) - ink)
        if self.noise:
            ink += self.noise * rng.standard_normal(ink.shape, np.float32)
        return np.stack([_compressed(plane, self.jpeg) for plane in ink]) if self.jpeg else ink


def _along(shape: tuple[int, ...], angle: float) -> np.ndarray:
    """Each pixel's distance from the first in the direction of `angle`."""
    return np.add.outer(np.sin(angle) * np.arange(shape[0]), np.cos(angle) * np.arange(shape[1]))


def _disc(
    shape: tuple[int, ...], radius: float, boxes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A disc of ones, at that one of some random places which covers the `boxes` least."""
    centres = rng.uniform(0, shape, (_PLACE_TRIES, 2))
    squares = np.hstack([centres - radius, np.full_like(centres, 2 * radius)])
    row, col = centres[shared_areas(squares, boxes).sum(axis=1).argmin()]
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    return (radius - np.hypot(rows - row, cols - col)).clip(0, 1)


def _compressed(ink: np.ndarray, quality: int) -> np.ndarray:
    """`ink` after it has been a JPEG file, in which paper is white."""
    file = io.BytesIO()
    white = np.rint(255 * (1 - ink.clip(0, 1))).astype(np.uint8)
    Image.fromarray(white).save(file, "JPEG", quality=quality)
    return 1 - np.asarray(Image.open(file), np.float32) / 255

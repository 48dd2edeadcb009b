"""Virtual copies (§6.1) for small training sets, by the changes that keep an image's class."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from gmdbook.compute.threads import map_threads
from gmdbook.features.base import ImageCoding
from gmdbook.images.warping import centred_grid, warp
from gmdbook.inputs.background import Background
from gmdbook.invariant.kernel_ridge import MOST_ROWS
from gmdbook.invariant.sizing import at_size
from gmdbook.invariant.views import View, describe, image_blocks
from gmdbook.values import Record

#: What may keep a class. Small shifts, turns and bends always do.
CHANGES = ("mirroring", "quarter turns", "rotation", "exposure", "stain")

#: Copies fill the kernel ridge up to this many rows, where it still takes only milliseconds.
_ROWS_WITH_COPIES = 960
#: The eight symmetries of a square, and four random copies.
_MOST_COPIES = 12


def rows_per_image(count: int) -> int:
    """Virtual copies matter most where images are few, and must fit into the kernel ridge."""
    wanted = min(_MOST_COPIES, max(2, _ROWS_WITH_COPIES // count))
    return max(1, min(wanted, MOST_ROWS // count))


@dataclasses.dataclass(frozen=True, eq=False)
class Augmentation(Record):
    """How an image becomes `rows`: itself, its exact mirror images and turns, then random copies.

    Attributes
    ----------
    changes : those of `CHANGES` that keep the class.
    black : the value that a change of exposure leaves alone.
    shift, linear, bend : standard deviations of a random warp's terms, in halves of the image.
    gain : that of the logarithm of the exposure. A channel's own, for a stain, has a third of it.
    """

    rows: int
    changes: tuple[str, ...]
    coding: ImageCoding
    black: Background
    shift: float = 0.07
    linear: float = 0.1
    bend: float = 0.06
    gain: float = 0.15

    def describe(
        self, views: Sequence[View], images: np.ndarray, features: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """The rows in each view of `images` whose own `features` are known: (n × rows, d).

        A view in which no copy differs from its image keeps one row per image.
        """
        if self.rows == 1:
            return list(features)
        n_exact = min(len(self._symmetries()), self.rows)
        # An exact turn or mirror image changes nothing in a symmetric view.
        changed = [n for n, view in enumerate(views) if not view.source.symmetric]
        result = [
            own[:, None].repeat(self.rows if n in changed or n_exact < self.rows else 1, axis=1)
            for n, own in enumerate(features)
        ]
        jobs = [
            (np.arange(start, stop), part, numbers)
            for start, stop, numbers in (
                (1, n_exact, changed),
                (n_exact, self.rows, range(len(views))),
            )
            if numbers
            for part in image_blocks(images, len(images) * (stop - start))
        ]

        def fill(job: tuple[np.ndarray, slice, Sequence[int]]) -> None:
            copies, part, numbers = job
            which, copy = np.divmod(np.arange(part.start, part.stop), len(copies))
            rng = np.random.default_rng([copies[0], part.start])
            made = self._copies(images[which], which, copies[copy], rng)
            for n, rows in zip(numbers, describe([views[n] for n in numbers], made), strict=True):
                result[n][which, copies[copy]] = rows

        map_threads(fill, jobs, "Describing copies")
        return [rows.reshape(-1, rows.shape[2]) for rows in result]

    def changed(self, images: np.ndarray, change: str) -> np.ndarray:
        """`images` after one of `CHANGES` alone, at a strength that shows whether it matters."""
        rng, alone = np.random.default_rng(0), dataclasses.replace(self, changes=(change,))
        if change in CHANGES[:2]:
            return _turned(images, np.resize(alone._symmetries()[1:], len(images)))
        if change in CHANGES[3:]:
            return alone._lit(images, rng)
        return dataclasses.replace(alone, shift=0, linear=0, bend=0)._warped(images, rng)

    def _symmetries(self) -> np.ndarray:
        """Those of the square that keep the class: odd ones mirror, and each two more turn."""
        stop = 8 if "quarter turns" in self.changes else 2
        return np.arange(0, stop, 1 if "mirroring" in self.changes else 2)

    def _copies(
        self, images: np.ndarray, numbers: np.ndarray, copies: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Copy `copies` (n,) of the images with these `numbers`: all exact, or all random."""
        symmetries = self._symmetries()
        if copies[0] < len(symmetries):
            # Where not all of them fit, the images take turns.
            return _turned(images, symmetries[1 + (numbers + copies) % (len(symmetries) - 1)])
        turned = _turned(images, symmetries[copies % len(symmetries)])
        return self._lit(self._warped(turned, rng), rng)

    def _warped(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Read each image through its own random quadratic map, near the identity or a rotation."""
        halves = np.array(images.shape[1:3]) / 2
        rows, cols = centred_grid(images.shape[1:3]) / halves[:, None, None]
        bends = [rows * cols, rows**2 - 1 / 3, cols**2 - 1 / 3]
        grid = np.stack([rows, cols, np.ones_like(rows), *bends])
        spreads = [self.linear] * 2 + [self.shift] + [self.bend] * 3
        maps = np.eye(2, len(grid)) + rng.normal(0, spreads, (len(images), 2, len(grid)))
        if "rotation" in self.changes:
            angles = rng.uniform(0, 2 * np.pi, len(images))
            cos, sin = np.cos(angles), np.sin(angles)
            maps = np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2) @ maps
        outside = self.coding.background if self.coding.plain else None
        return warp(images, grid, maps * halves[:, None], outside)

    def _lit(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`images` at random exposures, and with a random gain in each channel."""
        if not set(CHANGES[3:]) & set(self.changes):
            return images
        shape = (len(images), 1, 1, *images.shape[3:])
        logs = rng.normal(0, self.gain / 3 * ("stain" in self.changes), shape)
        logs.T[:] += rng.normal(0, self.gain * ("exposure" in self.changes), len(images))
        black = np.float32(self.black)
        return (images - black) * np.exp(logs).astype(np.float32) + black


def _turned(images: np.ndarray, symmetries: np.ndarray) -> np.ndarray:
    """Each of `images` under its own symmetry of the square."""
    result = np.empty_like(images)
    for symmetry in np.unique(symmetries):
        own = symmetries == symmetry
        sided = images[own][:, :, ::-1] if symmetry % 2 else images[own]
        turned = np.ascontiguousarray(np.rot90(sided, symmetry // 2, (1, 2)))
        result[own] = at_size(turned, images.shape[1:3])
    return result

"""A scene's ink in pieces: its connected strokes, and pictures of any set of them.

A *group* is a row of piece numbers, padded with -1.
"""

import dataclasses
from typing import Self

import numpy as np
from scipy import ndimage

from gmdbook.compute.jit import as_float32, compiled
from gmdbook.detection.background_estimate import nearby_peaks, smoothed
from gmdbook.detection.tuning import StrokeTuning
from gmdbook.inputs.arrays import Shape

TOUCHING = np.ones((3, 3), bool)


@dataclasses.dataclass(frozen=True)
class Pieces:
    """Pixels of ink, sorted by the piece that they belong to.

    Attributes
    ----------
    rows, cols, ink : (pixels,).
    core : (pixels,) whether a pixel is part of a stroke, and not only of its faint fringe.
    starts : (pieces + 1,) each piece's first pixel, and at last the number of pixels.
    """

    rows: np.ndarray
    cols: np.ndarray
    ink: np.ndarray
    core: np.ndarray
    starts: np.ndarray
    tuning: StrokeTuning

    @classmethod
    def of_scene(cls, ink: np.ndarray, tuning: StrokeTuning) -> Self:
        """The connected strokes of `ink` (height, width), each with a fringe of one pixel."""
        strokes = _strokes(ink, tuning)
        numbers = ndimage.label(strokes, TOUCHING)[0]
        rows, cols = np.nonzero(ndimage.maximum_filter(strokes, 3) & (ink > 0))
        owners = numbers[rows, cols]
        # A pixel of the fringe goes to a stroke beside it, or else to one at its corner.
        for down, right in (0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1):
            free = np.flatnonzero(owners == 0)
            at = np.ravel_multi_index((rows[free] + down, cols[free] + right), ink.shape, "clip")
            owners[free] = numbers.ravel()[at]
        return cls._sorted(owners, tuning, rows, cols, ink[rows, cols], strokes[rows, cols])

    @classmethod
    def of_images(cls, images: np.ndarray, tuning: StrokeTuning) -> Self:
        """One piece for each of `images` (n, height, width), none of which may be blank."""
        owners, rows, cols = np.nonzero(images > 0)
        ink = images[owners, rows, cols]
        core = ink > tuning.stroke * images.max(axis=(1, 2))[owners]
        return cls._sorted(owners, tuning, rows, cols, ink, core)

    @classmethod
    def _sorted(cls, owners: np.ndarray, tuning: StrokeTuning, *pixels: np.ndarray) -> Self:
        """Sort the fields of the `pixels` by their `owners`. Those of owner -1 are dropped."""
        order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
        starts = np.append(np.flatnonzero(np.diff(owners[order], prepend=-1)), len(order))
        rows, cols, ink, core = (field[order] for field in pixels)
        return cls(rows.astype("i4"), cols.astype("i4"), as_float32(ink), core, starts, tuning)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def owners(self) -> np.ndarray:
        """The piece of each pixel."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def regrouped(self, owners: np.ndarray) -> Self:
        """The pixels under new `owners`, which keep their order. Those of owner -1 are dropped."""
        return self._sorted(owners, self.tuning, self.rows, self.cols, self.ink, self.core)

    def peaks(self) -> np.ndarray:
        """The strongest ink of each piece."""
        return np.maximum.reduceat(self.ink, self.starts[:-1])

    def moments(self) -> np.ndarray:
        """For each piece: the sum of its ink, and of the ink times row and column, (n, 3)."""
        terms = self.ink, self.ink * (self.rows + 0.5), self.ink * (self.cols + 0.5)
        return np.stack([np.add.reduceat(t, self.starts[:-1], dtype=float) for t in terms], axis=1)

    def edges(self) -> np.ndarray:
        """The top, left, bottom and right edge of each piece's strokes: (n, 4)."""
        places = np.stack([self.rows, self.cols], axis=1)
        first = np.where(self.core[:, None], places, np.iinfo(np.int32).max)
        last = np.where(self.core[:, None], places, -1)
        at = self.starts[:-1]
        return np.hstack([np.minimum.reduceat(first, at), np.maximum.reduceat(last, at) + 1.0])

    def showing(self, plane: np.ndarray) -> Self:
        """The same pixels with their values in `plane`, such as one channel of the scene."""
        return dataclasses.replace(self, ink=plane[self.rows, self.cols])

    def paint(
        self, groups: np.ndarray, boxes: np.ndarray, shape: Shape, blur: np.ndarray | None = None
    ) -> np.ndarray:
        """The `boxes` (n, 4) at `shape`, each showing only the pieces of its entry in `groups`.

        A new pixel is the mean over a square whose side is `blur` (n,) new pixels, by default one.
        """
        out = np.zeros((len(groups), *shape), np.float32)
        blur = np.ones(len(groups)) if blur is None else blur.astype(float)
        layout = np.ascontiguousarray(groups, np.intp), np.ascontiguousarray(boxes, float), blur
        _paint(self.rows, self.cols, self.ink, self.starts, *layout, out)
        return out


def _strokes(ink: np.ndarray, tuning: StrokeTuning) -> np.ndarray:
    """Which pixels of `ink` belong to a stroke."""
    # Smoothing tells strokes from noise, and the ink itself keeps narrow gaps open.
    (width, thinned), near = tuning.smoothing, tuning.near
    smooth = smoothed(ink, width)
    least = np.maximum(tuning.stroke * nearby_peaks(smooth, near, 3), tuning.faintest)
    least = least.repeat(near, axis=0).repeat(near, axis=1)[: len(ink), : ink.shape[1]]
    return (ink > least) & (smooth > thinned * least)


@compiled
def _paint(
    rows: np.ndarray,
    cols: np.ndarray,
    ink: np.ndarray,
    starts: np.ndarray,
    groups: np.ndarray,
    boxes: np.ndarray,
    blur: np.ndarray,
    out: np.ndarray,
) -> None:
    height, width = out.shape[1], out.shape[2]
    for n in range(len(out)):
        # Lengths are in new pixels. A square covers an old pixel at least, which interpolates.
        tall, wide = height / boxes[n, 2], width / boxes[n, 3]
        down, across = max(blur[n], tall) / 2, max(blur[n], wide) / 2
        for piece in groups[n]:
            if piece < 0:
                continue
            for at in range(starts[piece], starts[piece + 1]):
                top, left = (rows[at] - boxes[n, 0]) * tall, (cols[at] - boxes[n, 1]) * wide
                value = ink[at] / (4 * down * across)
                first, last = max(int(left - across + 0.5), 0), int(left + wide + across + 0.5)
                for i in range(
                    max(int(top - down + 0.5), 0), min(int(top + tall + down + 0.5), height)
                ):
                    share = min(top + tall, i + 0.5 + down) - max(top, i + 0.5 - down)
                    for j in range(first, min(last, width)):
                        other = min(left + wide, j + 0.5 + across) - max(left, j + 0.5 - across)
                        out[n, i, j] += value * share * other

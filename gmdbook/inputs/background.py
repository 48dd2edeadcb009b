"""What lies outside the images: its value in each channel, and whether they lie on it."""

import functools
from typing import Any, TypeAlias

import numpy as np

from gmdbook.errors import GmdbookError, check_number
from gmdbook.inputs.arrays import Shape, even_sample

#: A float for grey images, and otherwise float32 (channels,). Either broadcasts against images.
Background: TypeAlias = Any

#: A plain border departs from the background by less than this share of the images' contrast.
#: A scan's noise stays below it. Radiographs have 0.15, and photographs 0.4 or more.
PLAIN_BORDER = 0.1


def find_background(rows: np.ndarray, shape: Shape | None, background: Any = None) -> Background:
    """The user's `background`, or else the one on the borders of images of this `shape`."""
    if background is None:
        return 0.0 if shape is None else estimate_background(rows.reshape(-1, *shape))
    if shape is None or len(shape) == 2:
        return check_number("background", background)
    if np.shape(background) not in ((), shape[2:]):
        raise GmdbookError(
            f"background must be one number, or one for each of the {shape[2]} channels; "
            f"got {background!r}."
        )
    values = [check_number("background", value) for value in np.ravel(background)]
    return np.full(shape[2], values, np.float32)


def estimate_background(images: np.ndarray) -> Background:
    """The median of each channel on the borders of `images` (n, height, width[, channels])."""
    values = np.sort(images[_border_sample(*images.shape[:3])], axis=0)
    median = np.add(values[len(values) // 2], values[(len(values) - 1) // 2], dtype=np.float64) / 2
    return float(median) if images.ndim == 3 else median.astype(np.float32)


def is_plain(ink: np.ndarray, limit: float = PLAIN_BORDER) -> bool:
    """Whether images lie on an even background. `ink` is them less that background."""
    border = np.concatenate([ink[:, [0, -1]], ink[:, :, [0, -1]]], axis=None)
    contrast = np.sqrt(np.square(ink, dtype=np.float64).mean())
    return bool(np.median(np.abs(border)) <= limit * contrast)


@functools.lru_cache(maxsize=16)
def _border_sample(count: int, height: int, width: int) -> tuple[np.ndarray, ...]:
    """The image, row and column of enough border pixels to settle their median."""
    rows = np.r_[np.repeat([0, height - 1], width), np.tile(np.arange(height), 2)]
    cols = np.r_[np.tile(np.arange(width), 2), np.repeat([0, width - 1], height)]
    images, places = np.divmod(even_sample(count * len(rows), 4096), len(rows))
    return images, rows[places], cols[places]

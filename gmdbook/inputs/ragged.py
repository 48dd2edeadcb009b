"""Images of one height and different widths: (n, height, widest[, channels]), NaN-padded."""

from typing import Any

import numpy as np

from gmdbook.errors import GmdbookError
from gmdbook.inputs.arrays import (
    as_array,
    as_samples,
    check_resolution,
    even_sample,
    to_float32,
    to_rows,
)
from gmdbook.inputs.background import Background, estimate_background

#: Every offset between two widths is tried, so the work grows with the cube of the side.
MOST_SIDE = 512


def widths_of(images: np.ndarray) -> np.ndarray:
    """The width of each image, (n,)."""
    return (~np.isnan(images[:, 0] if images.ndim == 3 else images[:, 0, :, 0])).sum(axis=1)


def holds_images(X: Any) -> bool:
    """Whether `X` is a sequence of images, of whatever sizes."""
    if isinstance(X, list | tuple) or (getattr(X, "dtype", None) == "O" and X.ndim == 1):
        return len(X) > 0 and np.ndim(X[0]) in (2, 3)
    return getattr(X, "ndim", None) in (3, 4)


def as_ragged(X: Any, name: str = "X", first: int = 0) -> np.ndarray:
    """Check a ragged array or a list of images. Return a float32 ragged copy."""
    if getattr(X, "ndim", 1) > 2:
        parts = [as_samples(X, name=name)[0]]
    else:
        each = f"An image in {name}"
        parts = [as_samples(as_array(image, each)[None], name=each)[0] for image in X]
    (height, _, *channels), widest = parts[0].shape[1:], max(part.shape[2] for part in parts)
    for number, part in enumerate(parts, first):
        if part.ndim == 2 or [part.shape[1], *part.shape[3:]] != [height, *channels]:
            raise GmdbookError(
                f"{name} must hold images of one height, {height}, but sample {number} has the "
                f"shape {part.shape[1:]}: give all the same height and channels."
            )
    if max(height, widest) > MOST_SIDE:
        raise GmdbookError(f"{name} holds images with a side above {MOST_SIDE}: shrink them.")
    ragged = np.full((sum(map(len, parts)), height, widest, *channels), np.nan, np.float32)
    for start, part in enumerate(parts):
        ragged[start : start + len(part), :, : part.shape[2]] = to_float32(part, name)
    beyond = np.arange(widest) >= np.maximum(widths_of(ragged), 1)[:, None, None]
    beyond = beyond[..., None] if channels else beyond
    # Swapped, the padding passes the usual check, and a number inside the padding does not.
    to_rows(np.where(beyond, np.where(np.isnan(ragged), 0, np.float32("nan")), ragged), name, first)
    check_resolution(parts, name)
    return ragged


def ragged_background(images: np.ndarray) -> Background:
    """The median of each channel on the borders of the images."""
    chosen = images[even_sample(len(images), 2000)]
    widths = widths_of(chosen)
    # As many columns of each as the narrowest has, from its first to its last.
    columns = np.linspace(0, widths - 1, max(widths.min(), 2), axis=1).round().astype(int)
    return estimate_background(chosen[np.arange(len(chosen))[:, None], :, columns].swapaxes(1, 2))

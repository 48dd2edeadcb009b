"""Images of one height and different widths: (n, height, widest), with NaN right of each."""

from typing import Any

import numpy as np

from gmdbook.errors import GmdbookError
from gmdbook.inputs.arrays import (
    as_array,
    as_samples,
    check_resolution,
    estimate_background,
    even_sample,
    to_float32,
    to_rows,
)

#: Every offset between two widths is tried, so the work grows with the cube of the side.
MOST_SIDE = 512


def widths_of(images: np.ndarray) -> np.ndarray:
    """The width of each image, (n,)."""
    return (~np.isnan(images[:, 0])).sum(axis=1)


def holds_images(X: Any) -> bool:
    """Whether `X` is a sequence of two-dimensional images, of whatever sizes."""
    if isinstance(X, list | tuple) or (getattr(X, "dtype", None) == "O" and X.ndim == 1):
        return len(X) > 0 and np.ndim(X[0]) == 2
    return getattr(X, "ndim", None) == 3


def as_ragged(X: Any, name: str = "X") -> np.ndarray:
    """Check a ragged array or a list of images. Return a float32 ragged copy."""
    if getattr(X, "ndim", 1) == 3:
        parts = [as_samples(X, name=name)[0]]
    else:
        each = f"An image in {name}"
        parts = [as_samples(as_array(image, each)[None], name=each)[0] for image in X]
    height, widest = parts[0].shape[1], max(part.shape[-1] for part in parts)
    for number, part in enumerate(parts):
        if part.shape[1:-1] != (height,):
            raise GmdbookError(
                f"{name} must hold images of one height, {height}, but sample {number} has the "
                f"shape {part.shape[1:]}: resize them."
            )
    if max(height, widest) > MOST_SIDE:
        raise GmdbookError(f"{name} holds images with a side above {MOST_SIDE}: shrink them.")
    ragged = np.full((sum(map(len, parts)), height, widest), np.nan, np.float32)
    for start, part in enumerate(parts):
        ragged[start : start + len(part), :, : part.shape[2]] = to_float32(part, name)
    beyond = np.arange(widest) >= np.maximum(widths_of(ragged), 1)[:, None, None]
    # Swapped, the padding passes the usual check, and a number inside the padding does not.
    to_rows(np.where(beyond, np.where(np.isnan(ragged), 0, np.float32("nan")), ragged), name)
    check_resolution(parts, name)
    return ragged


def ragged_background(images: np.ndarray) -> float:
    """The median grey value on the borders of the images."""
    chosen = images[even_sample(len(images), 2000)]
    widths = widths_of(chosen)
    # As many columns of each as the narrowest has, from its first to its last.
    columns = np.linspace(0, widths - 1, max(widths.min(), 2), axis=1).round().astype(int)
    return estimate_background(np.take_along_axis(chosen, columns[:, None], axis=2))

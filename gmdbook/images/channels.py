"""Images are (n, height, width) or (n, height, width, channels). Loops over pixels take planes."""

import numpy as np

from gmdbook.inputs.arrays import Shape


def n_channels(image_shape: Shape | None) -> int:
    """How many values each pixel has: 1 for grey images and for flat features."""
    return 1 if image_shape is None or len(image_shape) == 2 else image_shape[2]


def image_dims(image_shape: Shape | None) -> tuple[str, ...]:
    """xarray's names for the dimensions of one sample."""
    return ("feature",) if image_shape is None else ("row", "col", "channel")[: len(image_shape)]


def to_planes(images: np.ndarray) -> np.ndarray:
    """A view of `images` (n, height, width[, channels]) as (n, channels, height, width)."""
    return images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2)


def from_planes(planes: np.ndarray) -> np.ndarray:
    """`planes` (n, channels, height, width) as images. One channel is grey."""
    return planes[:, 0] if planes.shape[1] == 1 else np.stack(list(planes.swapaxes(0, 1)), axis=-1)


def grey_planes(images: np.ndarray) -> np.ndarray:
    """Every channel as a grey image, one image's after another: (n × channels, height, width)."""
    return np.ascontiguousarray(to_planes(images)).reshape(-1, *images.shape[1:3])

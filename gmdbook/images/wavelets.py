"""Shrinking images to the coarse band of a wavelet decomposition (Ciocoiu, §3.2)."""

from typing import Any

import numpy as np

from gmdbook.compute.budgets import LARGE_BLOCK
from gmdbook.compute.threads import blocks
from gmdbook.errors import GmdbookError, check_count
from gmdbook.images.resizing import Size, resize, resized_shape, split_axes


def wavelet_reduce(
    images: Any, size: Size = 32, levels: int = 2, channels: bool = False
) -> np.ndarray:
    """The approximation band after `levels` of the Haar transform, in the input's units.

    Each level halves both sides, so `images` (..., height, width) are first resized to
    ``size * 2**levels``. `size` is the side of a square, or (height, width). The result is float32.
    With `channels`, the images are (..., height, width, channels).

    >>> wavelet_reduce([[0, 2, 8, 8], [2, 4, 8, 8]], (1, 2), levels=1)
    array([[2., 8.]], dtype=float32)
    """
    array, leading, old, values = split_axes(images, channels)
    if not values and array.ndim > 2 and old[1] in (3, 4) and 2 * old[1] < min(array.shape[-3:-1]):
        raise GmdbookError(f"images of shape {array.shape} seem to be colour: pass channels=True.")
    (height, width), factor = resized_shape(old, size), 2 ** check_count("levels", levels, 0, 8)
    stack = array.reshape(-1, *old, *values)
    reduced = np.empty((len(stack), height, width, *values), np.float32)
    for part in blocks(len(stack), LARGE_BLOCK // (height * width * factor**2)):
        band = resize(stack[part], (height * factor, width * factor), bool(values))
        for _ in range(levels):
            band = (band[:, ::2] + band[:, 1::2]) / 2
            band = (band[:, :, ::2] + band[:, :, 1::2]) / 2
        reduced[part] = band
    return reduced.reshape(*leading, height, width, *values)

"""Turning images of any number of channels into what a screen shows."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.colors import hsv_to_rgb
from PIL import Image

#: Two channels are shown in green and magenta, which stay apart for the colour-blind.
_TWO_CHANNELS = np.array([[0, 1, 0], [1, 0, 1]], np.float32)


def to_rgb(image: Any, limits: tuple[float, float] | None = None) -> np.ndarray:
    """An image (height, width[, channels]) as red, green and blue from 0 to 1: (height, width, 3).

    `limits` are the values of black and white, by default the image's least and greatest. Three
    channels are colours. Of any other number each gets a hue, and they add up to white.

    >>> to_rgb(np.array([[[1, 0], [1, 1]]])).tolist()
    [[[0.0, 1.0, 0.0], [1.0, 1.0, 1.0]]]
    """
    values = np.atleast_3d(np.asarray(image, np.float32))
    black, white = limits or value_range([values])
    unit = np.nan_to_num((values - black) / ((white - black) or 1)).clip(0, 1)
    count = unit.shape[-1]
    if count in (1, 3):
        return unit.repeat(3 // count, axis=-1)
    hues = hsv_to_rgb(np.stack([np.arange(count) / count, *np.ones((2, count))], axis=1))
    mixture = _TWO_CHANNELS if count == 2 else hues / hues.sum(axis=0)
    return np.einsum("...c,ck->...k", unit, mixture).clip(0, 1)


def value_range(images: Any) -> tuple[float, float]:
    """The least and the greatest finite value of `images`, which may differ in size."""
    finite = (each[np.isfinite(each)] for each in map(np.asarray, images))
    ends = np.array([(each.min(), each.max()) for each in finite if each.size] or [(0, 1)], float)
    return float(ends.min()), float(ends.max())


def shown_range(images: Any) -> tuple[float, float]:
    """Black and white for `images`: 0 and 1 or 255 if they are so coded, else their own range."""
    low, high = value_range(images)
    # Images that use under a quarter of a coding's range are too dark to be looked at in it.
    white = next((white for white in (1.0, 255.0) if white / 4 < high <= white), None)
    return (0.0, white) if low >= 0 and white else (low, high)


def strongest_channel(differences: np.ndarray) -> np.ndarray:
    """Of signed values (height, width, channels), each pixel's furthest from zero."""
    chosen = np.abs(differences).argmax(axis=-1)[..., None]
    return np.take_along_axis(differences, chosen, axis=-1)[..., 0]


def thumbnail_uri(image: Any, limits: tuple[float, float] | None = None, side: int = 128) -> str:
    """An image of at most `side` pixels as a ``data:`` address, which a page needs no file for."""
    picture = Image.fromarray((255 * to_rgb(image, limits) + 0.5).astype(np.uint8))
    picture.thumbnail((side, side))
    stream, kind = io.BytesIO(), "png" if max(picture.size) <= 64 else "jpeg"
    picture.save(stream, kind, **({"quality": 90, "subsampling": 0} if kind == "jpeg" else {}))
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"

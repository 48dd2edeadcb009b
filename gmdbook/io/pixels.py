"""From the samples that a decoder gives to the image that gmdbook works on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from gmdbook.errors import GmdbookError
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import LARGEST_VALUE, Shape, check_resolution
from gmdbook.inputs.record import to_grey

#: An axis that is not named and is longer than this is a stack of images, not of channels.
MOST_UNNAMED_CHANNELS = 16
#: From this size, Pillow shrinks 8-bit colour sooner than it can be converted to float32.
_LARGE_PIXELS = 1 << 17
#: Lossy formats leave grey pixels up to this many levels of colour.
_LOSSY_TINT = 2
#: Programs for maps and telescopes mask pixels with the lowest number that they can store.
_NO_DATA = -1e30


class Samples(NamedTuple):
    """A decoded image.

    Attributes
    ----------
    values : (height, width, channels), in the file's own type.
    bits : white is 2**bits - 1. It is 0 for measurements, which have no white.
    alpha : whether the last channel is opacity, by which the others may be `premultiplied`.
    masked : where `values` holds no measurement.
    """

    values: np.ndarray
    bits: int
    alpha: bool = False
    premultiplied: bool = False
    white_is_zero: bool = False
    lossy: bool = False
    masked: np.ndarray | None = None


class Source(NamedTuple):
    """An opened file: its stored (height, width), its `channels` at most, and its EXIF turn.

    ``decode(least, grey)`` may shrink the image down to the shape `least`, and may drop colour
    if `grey`.
    """

    shape: Shape
    channels: int
    decode: Callable[[Shape, bool], Samples]
    orientation: int = 1

    def turned(self, shape: Shape) -> Shape:
        """A stored shape as it is shown, or the other way round."""
        return (shape[1], shape[0]) if self.orientation in (5, 6, 7, 8) else shape


def depth_of(dtype: np.dtype, bits: int | None = None) -> int:
    """`Samples.bits` for this type. Signed, 32-bit and real values are measurements."""
    if dtype.kind not in "buif":
        raise GmdbookError(f"it holds values of type {dtype}, not real numbers")
    if dtype.kind == "b":
        return 1
    return (bits or 8 * dtype.itemsize) if dtype.kind == "u" and dtype.itemsize <= 2 else 0


def channels_last(shape: tuple[int, ...]) -> tuple[int, int, int] | None:
    """The order of axes that puts an array's channels last, or None if it is no single image."""
    if len(shape) != 3 or not 0 < min(shape[0], shape[2]) <= MOST_UNNAMED_CHANNELS:
        return None
    return (0, 1, 2) if shape[2] <= shape[0] else (1, 2, 0)


def finished(samples: Samples, orientation: int, shape: Shape, grey: bool) -> np.ndarray:
    """The upright float32 image of `shape`, with a last axis only if it has several channels."""
    values, white = _upright(samples.values, orientation), 2**samples.bits - 1
    if values.dtype.kind == "b":
        values = values.astype(np.uint8)
    if not samples.bits or samples.masked is not None:
        masked = None if samples.masked is None else _upright(samples.masked, orientation)
        values = _filled(values, masked)
    if samples.white_is_zero:
        colours = slice(-1 if samples.alpha else None)
        values = values.copy()
        values[..., colours] = white - values[..., colours]
    if samples.alpha:
        values = _on_paper(values, white or 1, samples.premultiplied)
    is_bytes = values.dtype == np.uint8
    if values.shape[2] == 3 and (grey or _is_grey(values, _LOSSY_TINT * samples.lossy)):
        luma = Image.fromarray(values).convert("L") if is_bytes else to_grey(values)
        values = np.asarray(luma)[..., None]
    if grey or values.shape[2] == 1:
        plane = values[..., 0] if values.shape[2] == 1 else to_grey(values)
        image = np.divide(plane, white or 1, dtype=np.float32, order="C")
        image = image if image.shape == shape else resize(image, shape)
    else:
        image = _resized_channels(values, shape)
        image /= np.float32(white or 1)
    return image.clip(0, 1, out=image) if white else image


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation, from 1 to 8."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1][
        :, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def _filled(values: np.ndarray, masked: np.ndarray | None) -> np.ndarray:
    """`values` as float32, with each channel's median where it is masked, NaN or infinite."""
    if values.dtype.kind == "f":
        lacking = ~np.isfinite(values) | (values <= np.float32(_NO_DATA))
        masked = lacking if masked is None else masked | lacking
    if masked is not None and masked.any():
        if masked.all():
            raise GmdbookError("all its pixels are masked or NaN")
        pairs = zip(np.moveaxis(values, 2, 0), np.moveaxis(masked, 2, 0), strict=True)
        medians = [0 if gaps.all() else np.median(plane[~gaps]) for plane, gaps in pairs]
        values = np.where(masked, np.array(medians, values.dtype), values)
    if max(-float(values.min()), float(values.max())) > LARGEST_VALUE:
        raise GmdbookError(f"it has values beyond ±{LARGEST_VALUE:g}")
    check_resolution([values], "it")
    return values.astype(np.float32)


def _on_paper(values: np.ndarray, white: int, premultiplied: bool) -> np.ndarray:
    """The channels before the last, as they show on white paper."""
    colours, alpha = values[..., :-1], values[..., -1:]
    if alpha.min() >= white:
        return colours
    opacity = np.divide(alpha, white, dtype=np.float32)
    ink = colours.astype(np.float32) if premultiplied else opacity * colours
    on_white = ink + (1 - opacity) * white
    # White ink would vanish on white paper, so it gets black.
    return ink if on_white.min() >= 0.9999 * white and opacity.max() > 0 else on_white


def _is_grey(values: np.ndarray, tint: int) -> bool:
    """Whether three channels are the same. A few pixels show at once that most pictures differ."""
    height, width = values.shape[:2]
    red, green, blue = values[height // 2, width // 2].tolist()
    if max(red, green, blue) - min(red, green, blue) > tint:
        return False
    for part in (values[:: 1 + height // 16, :: 1 + width // 16], values):
        green = part[..., 1]
        for other in (part[..., 0], part[..., 2]):
            if (np.maximum(green, other) - np.minimum(green, other)).max() > tint:
                return False
    return True


def _resized_channels(values: np.ndarray, shape: Shape) -> np.ndarray:
    height, width, channels = values.shape
    if values.dtype == np.uint8 and channels == 3 and height * width >= _LARGE_PIXELS:
        picture, bilinear = Image.fromarray(values), Image.Resampling.BILINEAR
        return np.asarray(
            picture.resize((shape[1], shape[0]), bilinear, reducing_gap=3), np.float32
        )
    return resize(values, shape, channels=True)

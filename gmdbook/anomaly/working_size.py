"""Users' images, brought one at a time to a detector's size, channels and coding."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gmdbook.errors import GmdbookError
from gmdbook.features.energies import CELL
from gmdbook.images.resizing import Size, resize, resized_shape, shrunk_shape
from gmdbook.inputs.arrays import (
    Shape,
    as_array,
    as_samples,
    even_sample,
    refuse_lone_colour_image,
    to_rows,
)
from gmdbook.inputs.record import InputRecord, input_depth

#: The sides of squares as large as the smallest and the largest working size. Smaller images have
#: too few cells, and are enlarged. One of the largest takes half a gigabyte while it is described.
LEAST_SIDE, MOST_SIDE = 128, 4096
#: So many images, at this side, tell the usual size and the coding of values.
_SAMPLE, _SAMPLE_SIDE = 48, 128


def as_images(X: Any) -> Any:
    """`X` as something that gives images by their number. A sequence is not read here."""
    if getattr(X, "dtype", None) == "O" and X.ndim == 1:
        X = list(X)
    if isinstance(X, Sequence) and len(X) and np.ndim(X[0]) > 1:
        return X
    samples, shape = as_samples(X)
    if shape is None:
        raise GmdbookError(
            f"X must be images, (n, height, width[, channels]), or a list of them; got the shape "
            f"{samples.shape}. For one image, pass [image]. gb.SVDD takes flat features."
        )
    return samples


def record_of(X: Any, images: Any, size: Size | None) -> InputRecord:
    """The record of good `images`, which came as `X`. Its shape is the working size."""
    shapes, samples = [], []
    for number in even_sample(len(images), _SAMPLE):
        image = _one(images, number)[0]
        shapes.append(image.shape[:2])
        # Picked pixels, unlike averaged ones, keep the values as they are coded.
        rows, cols = (np.linspace(0, n - 1, _SAMPLE_SIDE).astype(int) for n in image.shape[:2])
        picked = to_rows(image[None, rows[:, None], cols], first=number)
        samples.append(picked.reshape(_SAMPLE_SIDE, _SAMPLE_SIDE, -1))
    channels = max(each.shape[2] for each in samples)
    stack = np.stack([np.resize(each.T, (channels, *each.shape[:2])) for each in samples])
    height, width = (round(side) for side in np.median(shapes, axis=0))
    if size is not None:
        height, width = resized_shape((height, width), size)[:2]
    side = math.sqrt(height * width)
    factor = min(max(side, LEAST_SIDE if size is None else 0), MOST_SIDE) / side
    shape = tuple(CELL * max(1, round(each * factor / CELL)) for each in (height, width))
    return InputRecord.of(stack, shape + (channels,) * (channels > 1), bits=input_depth(X))


def check_new_images(X: Any, record: InputRecord) -> Any:
    """`as_images` for a fitted detector."""
    images = as_images(X)
    if isinstance(images, np.ndarray) and record.shape is not None:
        refuse_lone_colour_image(images, record.shape)
    return images


def conformed(images: Any, number: int, record: InputRecord) -> np.ndarray:
    """One of `images` at its own size, in the record's channels and coding."""
    sample = record.conform(_one(images, number), "X", number)
    return to_rows(sample, first=number).reshape(sample.shape[1:])


def working_images(images: Any, numbers: Any, record: InputRecord) -> np.ndarray:
    """Some of `images` at the working size, with black at 0 and white at 1."""
    assert record.shape is not None
    black, white = black_and_white(record)
    out = np.empty((len(numbers), *record.shape), np.float32)
    for target, number in zip(out, numbers, strict=True):
        image = conformed(images, number, record)
        if image.shape != target.shape:
            image = resize(image, (record.shape[0], record.shape[1]), image.ndim == 3)
        np.subtract(image, black, out=target)
    out *= np.float32(1 / (white - black))
    return out


def black_and_white(record: InputRecord) -> tuple[float, float]:
    """Exposure multiplies the light, so measurements that are all positive count from zero."""
    return min(record.black, 0), record.white


def shrunk(images: np.ndarray, longest_side: int) -> np.ndarray:
    """`images` (n, height, width[, channels]) with no side above `longest_side`."""
    shape: Shape = shrunk_shape(images.shape[1:3], longest_side)
    return resize(images, (shape[0], shape[1]), images.ndim == 4)


def _one(images: Any, number: int) -> np.ndarray:
    """An image as a stack of one."""
    name = f"Sample {number} of X"
    sample, shape = as_samples(as_array(images[number], name)[None], name=name)
    if shape is None:
        raise GmdbookError(f"{name} is no image: it has the shape {sample.shape[1:]}.")
    return sample

"""Bringing images of any size to the one at which a model works."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gmdbook.compute.budgets import BLOCK
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.errors import GmdbookError
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import Shape, as_array, as_samples, check_resolution, to_rows
from gmdbook.inputs.record import InputRecord

#: Most views read the pixels of a square of this side, or fewer if the images have fewer.
USUAL_SIDE = 64
#: No view reads more than a square of this side has.
LARGEST_SIDE = 128
#: Pretrained networks are made for this side.
NETWORK_SIDE = 224
#: Training sets with more values than this, half a gigabyte of them, are kept at a smaller size.
_MOST_VALUES = 1 << 27
#: No set is shrunk below this side: the finest grid of a view has twenty cells.
_SMALLEST_SIDE = 48


def with_area(shape: Shape, side: float) -> Shape:
    """A (height, width) in the proportions of `shape`, with about the area of a square's `side`."""
    ratio = float(np.clip(np.sqrt(shape[0] / shape[1]), 1 / side, side))
    return max(1, round(side * ratio)), max(1, round(side / ratio))


def at_most(shape: Shape, side: float) -> Shape:
    """The (height, width) of `shape`, shrunk if it has more pixels than a square of `side`."""
    return tuple(shape[:2]) if shape[0] * shape[1] <= side * side else with_area(shape, side)


def at_size(images: np.ndarray, shape: Shape) -> np.ndarray:
    """Checked `images` at the height and width of `shape`. They are not copied without need."""
    return images if images.shape[1:3] == shape[:2] else resize(images, shape[:2], images.ndim == 4)


def input_shape(usual_shape: Shape, count: int, pretrained: bool = False) -> Shape:
    """The shape, with any channels, to which `count` training images of `usual_shape` shrink."""
    affordable = np.sqrt(_MOST_VALUES / count / math.prod(usual_shape[2:]))
    side = np.clip(affordable, _SMALLEST_SIDE, NETWORK_SIDE if pretrained else LARGEST_SIDE)
    return *at_most(usual_shape, int(side)), *usual_shape[2:]


def is_list_of_images(X: Any) -> bool:
    """Whether `X` is a sequence of separate images, whose sizes and codings may differ."""
    listed = isinstance(X, list | tuple) or (getattr(X, "dtype", None) == "O" and np.ndim(X) == 1)
    return listed and any(np.ndim(image) > 1 for image in X)


def as_stacks(X: Any, flat_shape: Any) -> list[np.ndarray] | None:
    """The images of `X` in stacks (n, height, width[, channels]), or None if it has no pixels.

    Flat rows hold images of `flat_shape`, if that is given.
    """
    if is_list_of_images(X):
        return [_one_image(image, f"Image {n} of X") for n, image in enumerate(X)]
    samples, shape = as_samples(X)
    if shape is None and flat_shape is not None:
        samples, shape = as_samples(samples, flat_shape)
    if shape is None:
        return None
    parts = blocks(len(samples), 2 * BLOCK // samples[0].size)
    return [samples[part].reshape(-1, *shape) for part in parts]


def _one_image(image: Any, name: str) -> np.ndarray:
    array = as_array(image, name)
    if array.ndim not in (2, 3):
        raise GmdbookError(f"{name} must be (height, width[, channels]); got {array.shape}.")
    return as_samples(array[None], name=name)[0]


def as_batch(image: Any, image_shape: Shape | None) -> Any:
    """One `image`, or a batch of one, as a batch of one, for a model of this `image_shape`."""
    array = as_array(image, "image")
    batch = array.ndim > 1 and len(array) == 1 and array.shape != image_shape
    if batch and (array.ndim > 2 or array.size == math.prod(image_shape or array.shape)):
        return image
    if array.ndim not in ((1, 2, 3) if image_shape else (1,)):
        raise GmdbookError(f"image must be one image or sample; got the shape {array.shape}.")
    return image.expand_dims("sample") if "row" in getattr(image, "dims", ()) else array[None]


def usual_shape(stacks: Sequence[np.ndarray]) -> Shape:
    """The median height and width of training images, and their channels."""
    channels = {stack.shape[3:] for stack in stacks}
    if len(channels) > 1 and channels != {(), (3,)}:
        counts = sorted(math.prod(each) for each in channels)
        raise GmdbookError(f"X mixes images with different numbers of channels: {counts}.")
    if len(kinds := {stack.dtype for stack in stacks}) > 1:
        peaks = [max(float(each.max()) for each in stacks if each.dtype == kind) for kind in kinds]
        # The usual codings differ by a factor of 16 or more.
        if max(peaks) > 12 * min(peaks) > 0:
            listed = " and ".join(sorted(kind.name for kind in kinds))
            raise GmdbookError(f"X mixes images of {listed} on different scales: code them alike.")
    check_resolution(stacks)
    height, width = np.median([stack.shape[1:3] for stack in stacks], axis=0)
    return round(height), round(width), *max(channels)


def as_one_size(
    stacks: Any, shape: Shape, record: InputRecord | None = None, name: str = "X", first: int = 0
) -> np.ndarray:
    """`stacks` as checked images of `shape`, in the channels and coding of a model's `record`.

    `first` is their position in the user's argument `name`.
    """
    starts = np.cumsum([0, *map(len, stacks)])
    images = np.empty((starts[-1], *shape), np.float32)

    def fill(n: int) -> None:
        stack = stacks[n] if record is None else record.conform(stacks[n], name, first + starts[n])
        sized = at_size(to_rows(stack, name, first + starts[n]).reshape(stack.shape), shape)
        # A grey image among colour ones fills every channel.
        images[starts[n] : starts[n + 1]] = sized if sized.ndim == images.ndim else sized[..., None]

    map_threads(fill, range(len(stacks)), "Resizing")
    return images

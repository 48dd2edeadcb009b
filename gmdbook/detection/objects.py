"""What goes into a detector and what comes out: a checked scene, and a table of boxes.

A *box* is (top, left, height, width) in pixels. Pixel (0, 0) covers the square from 0 to 1.
"""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from gmdbook.compute.jit import as_float32
from gmdbook.errors import GmdbookError
from gmdbook.inputs.arrays import LARGEST_VALUE, Shape, as_array, check_resolution

#: The most pixels in a scene: an A4 page at 600 dpi has 35 million.
MOST_SCENE_PIXELS = 50_000_000
#: A last axis that is longer belongs to a stack of images.
MOST_CHANNELS = 12
SIDES = ("top", "left", "height", "width")


class Found(NamedTuple):
    """Objects that a search found, the best first.

    ``boxes`` (n, 4) are their frames, and ``extents`` (n, 4) the boxes of their ink, if known.
    """

    boxes: np.ndarray
    confidences: np.ndarray
    posteriors: np.ndarray
    extents: np.ndarray | None = None


def check_scene(scene: Any, window: Shape = (1, 1), most: int = MOST_SCENE_PIXELS) -> np.ndarray:
    """Return `scene` as float32 (height, width[, channels]), which may share its memory."""
    return as_float32(scene_array(scene, "scene", window, most))


def scene_array(
    scene: Any, name: str = "scene", window: Shape = (1, 1), most: int = MOST_SCENE_PIXELS
) -> np.ndarray:
    """Refuse a bad scene, called `name`. A good one keeps its type, which tells its coding."""
    array = as_array(scene, name)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    stacked = array.ndim == 3 and not 0 < array.shape[2] <= MOST_CHANNELS
    if array.ndim not in (2, 3) or stacked or array.dtype.kind not in "biuf":
        raise GmdbookError(
            f"{name} must be one image, (height, width) or (height, width, channels); got "
            f"{array.dtype} {array.shape}. gb.read_image(path) reads a file as one."
        )
    size = f"The scene is {array.shape[0]}×{array.shape[1]} pixels"
    if array.shape[0] < window[0] or array.shape[1] < window[1]:
        raise GmdbookError(
            f"{size}, smaller than the smallest window of {window[0]}×{window[1]}. "
            "Search for smaller sizes."
        )
    if array.shape[0] * array.shape[1] > most:
        raise GmdbookError(f"{size}, past the limit of {most:,}. Shrink it, or cut it into parts.")
    if not -LARGEST_VALUE <= float(array.min()) <= float(array.max()) <= LARGEST_VALUE:
        raise GmdbookError(f"{name} contains NaN, infinity or values beyond ±{LARGEST_VALUE:g}.")
    check_resolution([array], name)
    return array


def whole_boxes(boxes: np.ndarray) -> np.ndarray:
    """`boxes` (n, 4) with their edges moved to the nearest pixel."""
    corners = np.rint(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])).astype(np.int64)
    corners[:, 2:] -= corners[:, :2]
    return corners


def object_table(labels: np.ndarray, boxes: np.ndarray, **columns: np.ndarray) -> xr.Dataset:
    """A Dataset along ``object``, with `boxes` (n, 4) as whole pixels."""
    variables = {"label": labels, **dict(zip(SIDES, whole_boxes(boxes).T, strict=True)), **columns}
    return xr.Dataset({name: ("object", values) for name, values in variables.items()})


def boxes_of(objects: xr.Dataset, prefix: str = "") -> np.ndarray:
    """The boxes of a table of objects: (n, 4)."""
    return np.stack([objects[prefix + side].values for side in SIDES], axis=1).astype(np.float64)


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each of the boxes `first` (..., n, 4) shares with each of `second`: (n, m)."""
    a, b = first[..., None, :], second[..., None, :, :]
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    return np.maximum(ends - np.maximum(a[..., :2], b[..., :2]), 0).prod(axis=-1)

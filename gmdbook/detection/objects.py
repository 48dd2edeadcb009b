"""What goes into a detector and what comes out: a checked scene, and a table of boxes.

A *box* is (top, left, height, width) in pixels. Pixel (0, 0) covers the square from 0 to 1.
"""

from typing import Any

import numpy as np
import xarray as xr

from gmdbook.compute.jit import as_float32
from gmdbook.errors import GmdbookError
from gmdbook.inputs.arrays import LARGEST_VALUE, Shape, as_array, check_resolution

#: The most pixels in a scene: an A4 page at 600 dpi has 35 million.
MOST_SCENE_PIXELS = 50_000_000
SIDES = ("top", "left", "height", "width")


def check_scene(scene: Any, window: Shape = (1, 1), most: int = MOST_SCENE_PIXELS) -> np.ndarray:
    """Return `scene` as float32 (height, width), which may share its memory, or refuse it."""
    array = as_array(scene, "scene")
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise GmdbookError(
            f"scene must be one grey image, (height, width); got {array.dtype} {array.shape}. "
            "gb.read_image(path) reads a file as one."
        )
    size = f"The scene is {array.shape[0]}×{array.shape[1]} pixels"
    if array.shape[0] < window[0] or array.shape[1] < window[1]:
        raise GmdbookError(
            f"{size}, smaller than the smallest window of {window[0]}×{window[1]}. "
            "Search for smaller sizes."
        )
    if array.size > most:
        raise GmdbookError(f"{size}, past the limit of {most:,}. Shrink it, or cut it into parts.")
    if not -LARGEST_VALUE <= float(array.min()) <= float(array.max()) <= LARGEST_VALUE:
        raise GmdbookError(f"scene contains NaN, infinity or values beyond ±{LARGEST_VALUE:g}.")
    check_resolution([array], "scene")
    return as_float32(array)


def object_table(labels: np.ndarray, boxes: np.ndarray, **columns: np.ndarray) -> xr.Dataset:
    """A Dataset along ``object``, with `boxes` (n, 4) as whole pixels."""
    corners = np.rint(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])).astype(np.int64)
    corners[:, 2:] -= corners[:, :2]
    variables = {"label": labels, **dict(zip(SIDES, corners.T, strict=True)), **columns}
    return xr.Dataset({name: ("object", values) for name, values in variables.items()})


def boxes_of(objects: xr.Dataset) -> np.ndarray:
    """The boxes of a table of objects: (n, 4)."""
    return np.stack([objects[side].values for side in SIDES], axis=1).astype(np.float64)


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each of the boxes `first` (n, 4) shares with each of `second`: (n, m)."""
    a, b = first[:, None], second[None]
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    return np.maximum(ends - np.maximum(a[..., :2], b[..., :2]), 0).prod(axis=2)

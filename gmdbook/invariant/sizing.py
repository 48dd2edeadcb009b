"""Taking in images of any size, and further images later."""

import dataclasses
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.compute.threads import blocks, map_threads
from gmdbook.errors import GmdbookError
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import (
    Shape,
    as_array,
    as_samples,
    check_resolution,
    check_shape,
    to_rows,
)
from gmdbook.inputs.training import TrainingSet
from gmdbook.invariant.views import LARGEST_SIDE, at_most

_BLOCK_PIXELS = 1 << 21
#: Training sets with more pixels than this, a gigabyte of them, are taken in at a smaller size.
_MOST_PIXELS = 1 << 28
_SMALLEST_SIDE = 48


def intake_shape(usual_shape: Shape, count: int) -> Shape:
    """The size at which `count` training images of `usual_shape` are taken in."""
    side = np.clip(np.sqrt(_MOST_PIXELS / count), _SMALLEST_SIDE, LARGEST_SIDE)
    return at_most(usual_shape, int(side))


def as_one_size(X: Any, flat_shape: Any, shape: Shape | None) -> Any:
    """`X` as images of `shape`, or if that is None, of their median size, shrunk if it is large.

    Flat rows hold images of `flat_shape`, or else pass unchanged. File names are kept.
    """
    mixed = _has_mixed_sizes(X)
    if mixed:
        each = "An image in X"
        groups = [as_samples(as_array(image, each)[None], name=each)[0] for image in X]
    else:
        samples, found = as_samples(X)
        if found is None and flat_shape is not None:
            found = check_shape("image_shape", flat_shape)
            samples = as_samples(samples, found)[0].reshape(-1, *found)
        if found is None:
            return X
        parts = blocks(len(samples), _BLOCK_PIXELS // samples[0].size)
        groups = [samples[part] for part in parts]
    starts = np.cumsum([0, *map(len, groups)])
    fitting = shape is None
    if shape is None:
        height, width = np.median([group.shape[1:] for group in groups], axis=0)
        shape = intake_shape((round(height), round(width)), starts[-1])

    def shrink(index: int) -> None:
        checked = to_rows(groups[index], first=starts[index]).reshape(groups[index].shape)
        images[starts[index] : starts[index + 1]] = resize(checked, shape)

    if not mixed and found == shape:
        images = samples
    else:
        images = np.empty((starts[-1], *shape), np.float32)
        map_threads(shrink, range(len(groups)), "Resizing")
        if fitting:
            check_resolution(groups)
    files = getattr(X, "coords", {}).get("file")
    if files is None or files.ndim != 1:
        return images
    return xr.DataArray(images, {"file": ("sample", files.values)}, ("sample", "row", "col"))


def _has_mixed_sizes(X: Any) -> bool:
    listed = isinstance(X, list | tuple) or (getattr(X, "dtype", None) == "O" and np.ndim(X) == 1)
    shapes = {np.shape(image) for image in X} if listed else set()
    if len(shapes) > 1 and {len(shape) for shape in shapes} - {0, 1, 2}:
        raise GmdbookError("X must hold grey images, (height, width) each: convert colour first.")
    return {len(shape) for shape in shapes} == {2} and (len(shapes) > 1 or hasattr(X, "dtype"))


def joined(earlier: TrainingSet, added: TrainingSet) -> TrainingSet:
    """One training set of two whose images have the same size. Positions count on."""
    both = earlier, added
    if len({isinstance(training.classes[0], str) for training in both}) > 1:
        raise GmdbookError("y must hold text if the earlier labels did, and numbers if they did.")
    given = np.concatenate([training.classes[training.labels] for training in both])
    classes, labels = np.unique(given, return_inverse=True)
    counts = [t.positions.max() + 1 if t.names is None else len(t.names) for t in both]
    names = [
        np.full(n, "") if t.names is None else t.names for t, n in zip(both, counts, strict=True)
    ]
    return dataclasses.replace(
        earlier,
        rows=np.concatenate([earlier.rows[:], added.rows[:]]),
        labels=labels,
        classes=classes,
        weights=np.append(earlier.weights, added.weights),
        positions=np.append(earlier.positions, added.positions + counts[0]),
        is_copy=np.append(earlier.is_copy, added.is_copy),
        groups=np.append(earlier.groups, added.groups + earlier.groups.max() + 1),
        names=None if earlier.names is None and added.names is None else np.concatenate(names),
    )

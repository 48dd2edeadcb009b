"""Checking the scenes and the marks that a user passes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gmdbook.errors import GmdbookError
from gmdbook.inputs.marks import BOX, POINT, UNNAMED, check_places, real_boxes
from gmdbook.inputs.record import InputRecord
from gmdbook.inputs.training import check_labels

#: Each class has filters of its own, and each filter costs a pass over the scene.
MOST_CLASSES = 100
#: Validation needs one to leave out, and two to compare.
LEAST_MARKS = 3


class Marks(NamedTuple):
    """For each scene its boxes (n, 4) or points (n, 2), and their positions in `classes`."""

    places: list[np.ndarray]
    labels: list[np.ndarray]
    classes: np.ndarray


def record_scenes(images: list[np.ndarray], bits: int | None) -> InputRecord:
    """The record of `images` of any sizes. Grey ones may stand among those with three channels."""
    channels = {image.shape[2] for image in images}
    if len(channels) > 1 and channels != {1, 3}:
        raise GmdbookError(f"The scenes must have one number of channels; got {sorted(channels)}.")
    # A grid of each scene's pixels stands for it, with its extremes, which a grid could miss.
    samples = np.empty((len(images), 32, 32, max(channels)), np.float32)
    for sample, image in zip(samples, images, strict=True):
        sample[:] = image[np.ix_(*(np.arange(32) * side // 32 for side in image.shape[:2]))]
        sample[0, 0], sample[0, 1] = image.min(), image.max()
    peaks = samples.max(axis=(1, 2, 3))
    if (samples.min(axis=(1, 2, 3)) == peaks).all():
        raise GmdbookError("The scenes are blank: all pixels of each have one value.")
    if len({image.dtype.kind == "f" for image in images}) > 1 and peaks.min() <= 1 < peaks.max():
        raise GmdbookError("Some scenes are integers and some run from 0 to 1: code all alike.")
    shape = images[0].shape[:2] if channels == {1} else (*images[0].shape[:2], max(channels))
    return InputRecord.of(samples, shape, bits=bits)


def paired(scenes: Any, marks: Any) -> tuple[list[Any], list[Any]]:
    """`scenes` and their tables of `marks` as two lists. One table goes with one scene."""
    if isinstance(marks, xr.Dataset | pd.DataFrame | Mapping):
        if isinstance(scenes, list | tuple) and len(scenes) > 0 and np.ndim(scenes[0]) > 1:
            raise GmdbookError("marks must be a list, with one table for each of the scenes.")
        return [scenes], [marks]
    try:
        images, tables = list(scenes), list(marks)
    except TypeError as error:
        raise GmdbookError("scenes and marks must be lists, as gb.read_scenes gives.") from error
    if len(images) != len(tables):
        raise GmdbookError(f"There are {len(images)} scenes, but marks for {len(tables)}.")
    return images, tables


def check_marks(
    tables: list[Any], shapes: list[tuple[int, ...]], least: int = LEAST_MARKS
) -> Marks:
    """Check one table for each scene of `shapes`."""
    read = [_read(table, f"marks[{n}]") for n, table in enumerate(tables)]
    for n, ((places, _), shape) in enumerate(zip(read, shapes, strict=True)):
        check_places(places, shape, f"Mark {{}} of scene {n}".format)
    filled = [each for each in read if len(each[0])]
    if len({places.shape[1] for places, _ in filled}) > 1:
        raise GmdbookError("Some scenes are marked with boxes and some with points: use one kind.")
    places = np.concatenate([each for each, _ in filled] or [np.empty((0, 2))])
    kept = real_boxes(places) if places.shape[1] == 4 else np.ones(len(places), bool)
    if kept.sum() < least:
        raise GmdbookError(f"Mark at least {least} objects; there are {kept.sum()} marks.")
    names = check_labels([name for _, each in filled for name in each.tolist()], len(places))
    classes, labels = np.unique(names[kept], return_inverse=True)
    if len(classes) > MOST_CLASSES:
        raise GmdbookError(
            f"The marks have {len(classes)} different labels, past the limit of {MOST_CLASSES}. "
            "A label names a class, not one object."
        )
    scenes = np.repeat(np.arange(len(read)), [len(each) for each, _ in read])[kept]
    cuts = np.searchsorted(scenes, np.arange(1, len(read)))
    return Marks(np.split(places[kept], cuts), np.split(labels, cuts), classes)


def _read(table: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    if table is None or (isinstance(table, list | tuple | dict) and not table):
        return np.empty((0, 2)), np.empty(0)
    named = isinstance(table, xr.Dataset | pd.DataFrame | Mapping)
    columns = next((c for c in (BOX, POINT) if named and all(each in table for each in c)), None)
    if columns is None:
        raise GmdbookError(
            f"{name} must be a Dataset, DataFrame or dict with {', '.join(BOX)} for boxes, or "
            "with row and col for points, and with a label if there are several classes."
        )
    try:
        values = np.broadcast_arrays(*(np.asarray(table[each], float) for each in columns))
        places = np.column_stack([each.ravel() for each in values])
        labels = np.asarray(table.get("label", UNNAMED), object)
        return places, np.broadcast_to(labels, len(places))
    except (TypeError, ValueError) as error:
        raise GmdbookError(f"{name} must hold numbers, in columns of one length.") from error

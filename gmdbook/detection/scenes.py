"""Seeded scenes with known objects, to measure detectors on (§9.2.2)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.detection.objects import MOST_SCENE_PIXELS, object_table, shared_areas
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.features.base import ImageCoding
from gmdbook.images.resizing import resize, resized_shape
from gmdbook.inputs.arrays import Shape, check_rows, check_shape, need_pixels
from gmdbook.inputs.training import check_labels

_LAYOUT_TRIES, _PLACE_TRIES = 200, 64


def make_scenes(
    X: Any,
    y: Any,
    count: int,
    shape: Shape = (96, 96),
    n_objects: int | tuple[int, int] = 1,
    sizes: tuple[int, int] | None = None,
    *,
    gap: int = 4,
    overlap: float = 0.0,
    paper: float = 0.0,
    shading: float = 0.0,
    noise: float = 0.0,
    seed: int = 0,
) -> Iterator[tuple[np.ndarray, xr.Dataset]]:
    """Yield `count` scenes of `shape`, each with the table of its objects from left to right.

    The images `X` (n, height, width) with labels `y` are used in turn, and the scenes are coded
    like them. The table has the columns of `Detector.detect`, and ``sample``: the position in `X`.

    Parameters
    ----------
    n_objects : how many objects a scene holds, or the least and the most.
    sizes : the least and greatest height of an object; by default that of the images.
    gap : the least distance in pixels between two boxes.
    overlap : if above zero, each box instead overlaps an earlier one, and no two share more than
        this part of the smaller. Where they do, the stronger ink shows.
    paper : moves the background this share of the way to the ink's grey.
    shading : tilts the light in a random direction, by this share of the images' contrast.
    noise : the standard deviation of Gaussian noise, as a share of that contrast.

    Examples
    --------
    >>> scene, truth = next(make_scenes(np.eye(8)[None], ["stroke"], 1, (40, 60), n_objects=2))
    >>> scene.shape, truth.label.values.tolist()
    ((40, 60), ['stroke', 'stroke'])
    """
    rows, image_shape = check_rows(X)
    images = rows.reshape(-1, *need_pixels(image_shape, "make_scenes"))
    labels, shape = check_labels(y, len(images)), check_shape("shape", shape)
    check_count("The number of pixels in shape", shape[0] * shape[1], 1, MOST_SCENE_PIXELS)
    fewest, most = _check_range("n_objects", n_objects, 0)
    smallest, largest = _check_range("sizes", images.shape[1] if sizes is None else sizes, 1)
    check_count("gap", gap, 0)
    for name, share in {"overlap": overlap, "paper": paper, "shading": shading}.items():
        check_number(name, share, least=0, most=1)
    check_number("noise", noise, least=0)
    coding = ImageCoding.of(images)
    extreme = images.max() if coding.contrast > 0 else images.min()
    contrast = float(extreme - coding.background) or 1.0
    rng = np.random.default_rng(check_count("seed", seed, 0))

    def scenes(count: int) -> Iterator[tuple[np.ndarray, xr.Dataset]]:
        used = 0
        for _ in range(count):
            samples = (used + np.arange(rng.integers(fewest, most + 1))) % len(images)
            used += len(samples)
            heights = rng.integers(smallest, largest + 1, len(samples)).tolist()
            sides = [resized_shape(images.shape, (height, None)) for height in heights]
            boxes = _lay_out(np.reshape(sides, (-1, 2)), shape, gap, overlap, rng)
            ink = np.zeros(shape, np.float32)
            for sample, (top, left, height, width) in zip(samples, boxes, strict=True):
                place = ink[top : top + height, left : left + width]
                drawn = (resize(images[sample], (height, width)) - coding.background) / contrast
                place[:] = np.where(np.abs(drawn) > np.abs(place), drawn, place)
            ink += paper * (1 - ink)
            if shading:
                ink += shading * _tilt(shape, rng) * (1 - ink)
            if noise:
                ink += noise * rng.standard_normal(shape, np.float32)
            order = np.argsort(boxes[:, 1] + boxes[:, 3] / 2, kind="stable")
            truth = object_table(labels[samples[order]], boxes[order], sample=samples[order])
            yield coding.background + contrast * ink, truth

    return scenes(check_count("count", count, 0))


def _check_range(name: str, value: Any, least: int) -> tuple[int, int]:
    if np.shape(value) not in ((), (2,)):
        raise GmdbookError(f"{name} must be one number or (least, most); got {value!r}.")
    low, high = np.broadcast_to(value, 2).tolist()
    return check_count(name, low, least), check_count(name, high, low)


def _tilt(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    """A ramp from 0 to 1 in a random direction."""
    angle = rng.uniform(0, 2 * np.pi)
    ramp = np.add.outer(np.sin(angle) * np.arange(shape[0]), np.cos(angle) * np.arange(shape[1]))
    return (ramp - ramp.min()) / (np.ptp(ramp) or 1)


def _lay_out(
    sides: np.ndarray, shape: Shape, gap: int, overlap: float, rng: np.random.Generator
) -> np.ndarray:
    """Boxes (n, 4) with the given `sides` (n, 2), at random places."""
    for _ in range(_LAYOUT_TRIES if (sides <= shape).all() else 0):
        boxes = np.zeros((len(sides), 4), np.int64)
        for n, side in enumerate(sides):
            corners = rng.integers(0, np.subtract(shape, side) + 1, (_PLACE_TRIES, 2))
            tried = np.hstack([corners, np.broadcast_to(side, corners.shape)])
            if overlap and n:
                areas = np.minimum(sides[:n].prod(axis=1), side.prod())
                shares = (shared_areas(tried, boxes[:n]) / areas).max(axis=1)
                allowed = (shares > 0) & (shares <= overlap)
            else:
                widened = tried + np.array([-gap, -gap, 2 * gap, 2 * gap])
                allowed = ~shared_areas(widened, boxes[:n]).any(axis=1)
            if not allowed.any():
                break
            boxes[n] = tried[allowed.argmax()]
        else:
            return boxes
    raise GmdbookError(
        f"{len(sides)} objects of up to {sides.max()} pixels do not fit into a scene of {shape}. "
        "Use a larger shape, or fewer or smaller objects."
    )

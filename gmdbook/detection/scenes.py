"""Seeded scenes with known objects, to measure detectors on (§9.2.2)."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.detection.flaws import Flaws
from gmdbook.detection.objects import MOST_SCENE_PIXELS, object_table, shared_areas
from gmdbook.detection.tuning import StrokeTuning
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.features.base import ImageCoding
from gmdbook.images.resizing import resize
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
    lines: bool = False,
    gap: int | tuple[int, int] = 4,
    overlap: float = 0.0,
    seed: int = 0,
    **flaws: float,
) -> Iterator[tuple[np.ndarray, xr.Dataset]]:
    """Yield `count` scenes of `shape`, each with the table of its objects from left to right.

    The images `X` (n, height, width[, channels]) with labels `y` are used in turn, and the scenes
    are coded like them. The table has the columns of `Detector.detect`, and ``sample``: the
    position in `X`.

    Parameters
    ----------
    n_objects : how many objects a scene holds, or the least and the most.
    sizes : the least and greatest height of an object; by default that of the images.
    lines : write the objects in lines, each line at one size, instead of scattering them. The table
        is then in reading order, and has each object's ``line``.
    gap : the least distance in pixels between two boxes. In lines it is the distance between the
        ink of neighbours, or the least and the most; at 0 and below they touch.
    overlap : if above zero, each scattered box instead overlaps an earlier one, and no two share
        more than this part of the smaller. Where they do, the stronger ink shows.
    flaws : any of these. Strengths are shares of the images' contrast, from 0 to 1.

        - ``paper`` moves the background towards the ink's grey.
        - ``shading`` tilts the light in a random direction, and ``shadow`` casts one with an edge.
        - ``ruling`` draws lines across the paper, slightly aslant.
        - ``show_through`` adds other objects, mirrored and blurred, as from the back of the sheet.
        - ``holes`` and ``glare`` count discs, as strong as ink or brighter than the paper, that
          lie beside the objects.
        - ``noise`` is the standard deviation of Gaussian noise.
        - ``jpeg`` compresses the scene at this quality, from 1 to 100.

    Examples
    --------
    >>> scene, truth = next(make_scenes(np.eye(8)[None], ["stroke"], 1, (40, 60), n_objects=2))
    >>> scene.shape, truth.label.values.tolist()
    ((40, 60), ['stroke', 'stroke'])
    >>> pages = make_scenes(np.eye(8)[None], ["stroke"], 1, (40, 40), 4, lines=True, ruling=0.3)
    >>> next(pages)[1].line.values
    array([0, 0, 0, 1])
    """
    rows, image_shape = check_rows(X)
    images = rows.reshape(-1, *need_pixels(image_shape, "make_scenes"))
    labels, shape = check_labels(y, len(images)), check_shape("shape", shape)
    check_count("The number of pixels in shape", shape[0] * shape[1], 1, MOST_SCENE_PIXELS)
    fewest, most = _check_range("n_objects", n_objects, 0)
    smallest, largest = _check_range("sizes", images.shape[1] if sizes is None else sizes, 1)
    gaps = _check_range("gap", gap, -smallest // 4 if lines else 0)
    check_number("overlap", overlap, least=0, most=0 if lines else 1)
    spoiling = Flaws.of(flaws)
    coding = ImageCoding.of(images)
    extreme = images.max() if coding.contrast > 0 else images.min()
    contrast = float(extreme - np.mean(coding.background)) or 1.0
    rng = np.random.default_rng(check_count("seed", seed, 0))

    def drawn(sample: int, height: int) -> np.ndarray:
        planes = np.moveaxis(np.atleast_3d((images[sample] - coding.background) / contrast), 2, 0)
        return resize(planes, (height, None))

    def written(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ink (channels, height, width) of these `samples`, their boxes and their lines."""
        heights = rng.integers(smallest, largest + 1, len(samples)).tolist()
        if lines:
            objects, boxes, numbers = _write_lines(samples, heights, drawn, shape, gaps, rng)
        else:
            objects, numbers = list(map(drawn, samples, heights)), np.zeros(len(samples), int)
            sides = np.reshape([each.shape[1:] for each in objects], (-1, 2))
            boxes = _scatter(sides, shape, gaps[0], overlap, rng)
        ink = np.zeros((np.atleast_3d(images[0]).shape[2], *shape), np.float32)
        for each, (top, left, height, width) in zip(objects, boxes, strict=True):
            place = ink[:, top : top + height, left : left + width]
            place[:] = np.where(np.abs(each).sum(axis=0) > np.abs(place).sum(axis=0), each, place)
        return ink, boxes, numbers

    def scenes(count: int) -> Iterator[tuple[np.ndarray, xr.Dataset]]:
        used = 0
        for _ in range(count):
            samples = (used + np.arange(rng.integers(fewest, most + 1))) % len(images)
            used += len(samples)
            ink, boxes, numbers = written(samples)
            back = written(rng.permutation(samples))[0] if spoiling.show_through else None
            ink = np.moveaxis(spoiling.applied(ink, back, boxes, rng), 0, 2)
            truth = object_table(labels[samples], boxes, sample=samples)
            if lines:
                truth["line"] = "object", numbers
            else:
                truth = truth.isel(object=np.argsort(boxes[:, 1] + boxes[:, 3] / 2, kind="stable"))
            yield coding.background + contrast * ink.reshape(shape + images.shape[3:]), truth

    return scenes(check_count("count", count, 0))


def _check_range(name: str, value: Any, least: int) -> tuple[int, int]:
    if np.shape(value) not in ((), (2,)):
        raise GmdbookError(f"{name} must be one number or (least, most); got {value!r}.")
    low, high = np.broadcast_to(value, 2).tolist()
    return check_count(name, low, least), check_count(name, high, low)


def _write_lines(
    samples: np.ndarray,
    heights: list[int],
    drawn: Callable[[int, int], np.ndarray],
    shape: Shape,
    gaps: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The objects, boxes and line numbers of `samples`. Line n has the height ``heights[n]``."""
    objects: list[np.ndarray] = []
    places, line, top, end = [], 0, 0, None
    while len(objects) < len(samples):
        height = heights[line]
        ink = drawn(samples[len(objects)], height)
        profile, width = np.abs(ink).max(axis=(0, 1)), ink.shape[2]
        first, last = np.flatnonzero(profile >= StrokeTuning.stroke * profile.max())[[0, -1]]
        # A line starts a quarter of its height from the border, and as far below the last.
        margin = height // 4
        left = margin if end is None else max(0, end + rng.integers(gaps[0], gaps[1] + 1) - first)
        if top + margin + height > shape[0] or margin + width > shape[1]:
            raise _no_room(len(samples), max(heights), shape)
        if left + width > shape[1]:
            line, top, end = line + 1, top + margin + height, None
            continue
        # No hand keeps to the line.
        lift = rng.integers(0, margin // 2 + 1)
        objects.append(ink)
        places.append((top + margin - lift, left, height, width, line))
        end = left + last + 1
    table = np.array(places, np.int64).reshape(-1, 5)
    return objects, table[:, :4], table[:, 4]


def _scatter(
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
    raise _no_room(len(sides), sides.max(), shape)


def _no_room(count: int, side: int, shape: Shape) -> GmdbookError:
    return GmdbookError(
        f"{count} objects of up to {side} pixels do not fit into a scene of {shape}. "
        "Use a larger shape, or fewer or smaller objects."
    )

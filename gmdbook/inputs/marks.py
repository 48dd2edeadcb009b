"""Checking the marks of a scene: boxes (top, left, height, width), or points (row, col)."""

import warnings
from collections.abc import Callable

import numpy as np

from gmdbook.errors import GmdbookError

BOX, POINT = ("top", "left", "height", "width"), ("row", "col")
#: The label of marks that have none.
UNNAMED = "object"
#: An object at the border may be boxed whole. With less of its box inside, the mark is wrong.
_LEAST_INSIDE = 0.25
#: A box with both sides shorter than this, in pixels, is a stray click.
_LEAST_SIDE = 2


def check_places(places: np.ndarray, shape: tuple[int, ...], name: Callable[[int], str]) -> None:
    """Refuse boxes (n, 4) or points (n, 2) that are not in a scene of `shape`.

    `name` says where mark number n came from.
    """
    if (broken := ~np.isfinite(places).all(axis=1) | (places[:, 2:] < 0).any(axis=1)).any():
        raise GmdbookError(f"{name(int(broken.argmax()))} has a negative size or a missing number.")
    if (outside := _outside(places, shape)).any():
        first, words = int(outside.argmax()), BOX if places.shape[1] == 4 else POINT
        place = ", ".join(f"{w} {value:g}" for w, value in zip(words, places[first], strict=False))
        cause = "Were the scenes resized or cropped after they were marked?"
        if not _outside(places, shape[1::-1]).any():
            cause = "Rows and columns seem to be swapped: rows count down, like y."
        raise GmdbookError(
            f"{name(first)} ({place}) lies outside its scene, which is {shape[0]} pixels high and "
            f"{shape[1]} wide. {cause}"
        )


def real_boxes(boxes: np.ndarray) -> np.ndarray:
    """Which of all scenes' `boxes` (n, 4) are large enough to be objects. Warns of the others."""
    real = boxes[:, 2:].max(axis=1) >= _LEAST_SIDE
    if real.sum() < len(real) / 2:
        raise GmdbookError(
            f"Most boxes are smaller than {_LEAST_SIDE} pixels. Give them in pixels, not as "
            "shares of the scene; or give points, as row and col."
        )
    if not real.all():
        message = f"{(~real).sum()} of the boxes are under {_LEAST_SIDE} pixels, and are left out."
        warnings.warn(message, stacklevel=2)
    return real


def _outside(places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    start, size = places[:, :2], np.array(shape[:2])
    if places.shape[1] == 2:
        return ((start < -0.5) | (start > size)).sum(axis=1) > 0
    sides = np.maximum(places[:, 2:], 1)
    inside = (start + sides).clip(-1, size + 1) - start.clip(-1, size + 1)
    return (inside / sides).prod(axis=1) < _LEAST_INSIDE

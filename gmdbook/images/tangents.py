"""Tangent vectors: how an image starts to change under each transformation (§5.1.1)."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.compute.jit import as_float32, compiled
from gmdbook.compute.simd import LANES, aligned_empty, aligned_zeros, load, padded, splat, store
from gmdbook.errors import GmdbookError, check_choice
from gmdbook.images.channels import image_dims, n_channels
from gmdbook.inputs.arrays import Shape, check_rows, need_pixels
from gmdbook.inputs.background import Background, find_background
from gmdbook.values import Value

AFFINE = ("horizontal", "vertical", "rotation", "scaling", "diagonal", "axis")
#: Simard's seven tangents.
STANDARD = (*AFFINE, "thickness")
#: "brightness" is the additive model of (5.15), and "contrast" the multiplicative one.
NAMES = (*STANDARD, "brightness", "contrast")
_THICKNESS = NAMES.index("thickness")

# Weights of the nearest, the diagonal and the second neighbours, for a slope of one.
_DERIVATIVES = {
    "template": np.array([0.62, 0.15, 0.08], np.float32) / np.float32(2.16),  # Fig. 5.4
    "sobel": np.array([2, 1, 0], np.float32) / 8,  # Fig. 5.3
    "central": np.array([1, 0, 0], np.float32) / 2,
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TangentSource(Value):
    """A rule that gives each image its own tangent vectors, and that can be saved."""

    def vectors(self, images: np.ndarray, background: Background) -> np.ndarray:
        """Return (n, L, height, width[, channels]) for `images` (n, height, width[, channels])."""
        raise NotImplementedError


def check_names(names: Sequence[str], derivative: str) -> tuple[str, ...]:
    """Return `names` as a tuple, or refuse an unknown tangent or derivative."""
    check_choice("derivative", derivative, _DERIVATIVES)
    names = (names,) if isinstance(names, str) else tuple(names)
    for name in names:
        check_choice("Each of tangents", name, NAMES)
    if not names or len(set(names)) < len(names):
        raise GmdbookError(f"tangents must name one or more tangents, each once; got {names!r}.")
    return names


@functools.lru_cache(maxsize=16)
def affine_fields(shape: Shape) -> np.ndarray:
    """Each affine tangent's motion: (6, 2, features padded), down then right, in pixels."""
    down, right = np.indices(shape, np.float32)[:2].reshape(2, -1)
    down, right = down - (shape[0] - 1) / 2, right - (shape[1] - 1) / 2
    zero, one = np.zeros_like(down), np.ones_like(down)
    fields = aligned_zeros(len(AFFINE), 2, padded(down.size))
    fields[:, :, : down.size] = [
        (zero, one),  # (5.7)
        (one, zero),  # (5.8)
        (-right, down),  # (5.9)
        (down, right),  # (5.10)
        (right, down),  # (5.11)
        (-down, right),  # (5.12)
    ]
    return fields


@compiled
def _write_tangents(
    images: np.ndarray,
    channels: int,
    background: np.ndarray,
    taps: np.ndarray,
    codes: np.ndarray,
    fields: np.ndarray,
    frame: np.ndarray,
    down: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
) -> None:
    # A line holds each pixel's channels side by side, as does `background`. So the neighbour to
    # the right is `channels` values on, and one pass serves all channels.
    count, height, width = images.shape
    pixels, length, step = height * width, out.shape[2], width + 4 * channels
    near, corner, far = taps[0], taps[1], taps[2]
    for n in range(count):
        for row in range(height):
            for col in range(width):
                place = np.uint64((row + 2) * step + 2 * channels + col)
                frame[place] = images[n, row, col] - background[col]
        for row in range(height):
            for col in range(0, width, LANES):
                at = (row + 2) * step + col + 2 * channels
                falling = load(frame, at + step + channels) - load(frame, at - step - channels)
                rising = load(frame, at - step + channels) - load(frame, at + step - channels)
                across = near * (load(frame, at + channels) - load(frame, at - channels))
                across += far * (load(frame, at + 2 * channels) - load(frame, at - 2 * channels))
                along = near * (load(frame, at + step) - load(frame, at - step))
                along += far * (load(frame, at + 2 * step) - load(frame, at - 2 * step))
                store(right, row * width + col, across + corner * (falling + rising))
                store(down, row * width + col, along + corner * (falling - rising))
        store(down, pixels, splat(0.0))
        store(right, pixels, splat(0.0))
        for level in range(len(codes)):
            code, start = codes[level], ((n + 1) * out.shape[1] - len(codes) + level) * length
            if code < _THICKNESS:
                for at in range(0, length, LANES):
                    moved = load(fields, 2 * code * length + at) * load(down, at)
                    moved += load(fields, (2 * code + 1) * length + at) * load(right, at)
                    store(out, start + at, moved)
            elif code == _THICKNESS:  # (5.13)
                for at in range(0, length, LANES):
                    a, b = load(down, at), load(right, at)
                    store(out, start + at, a * a + b * b)


def write_tangents(
    images: np.ndarray,
    background: Background,
    names: Sequence[str],
    derivative: str,
    out: np.ndarray,
) -> None:
    """Fill the last levels of `out` (n, ≥ L, features padded) with the raw tangents of `images`."""
    codes = np.array([NAMES.index(name) for name in names])
    fields = affine_fields(images.shape[1:])
    lines = as_float32(images).reshape(*images.shape[:2], -1)
    blank = np.full(images.shape[2:], background, np.float32).ravel()
    (height, width), channels = lines.shape[1:], n_channels(images.shape[1:])
    # The slack lets each row end with a whole vector, which the next row then overwrites.
    frame = np.zeros((height + 4) * (width + 4 * channels) + LANES, np.float32)
    slopes = np.zeros((2, out.shape[2] + LANES), np.float32)
    _write_tangents(
        lines, channels, blank, _DERIVATIVES[derivative], codes, fields, frame, *slopes, out
    )
    for level, name in enumerate(names, -len(names)):
        if name in ("brightness", "contrast"):  # (5.15)
            out[:, level, height * width :] = 0
            change = 1 if name == "brightness" else (lines - blank).reshape(len(lines), -1)
            out[:, level, : height * width] = change


def tangent_vectors(
    X: Any,
    tangents: Sequence[str] = STANDARD,
    derivative: str = "template",
    *,
    image_shape: Shape | None = None,
    background: Any = None,
) -> xr.DataArray:
    """The raw tangent vectors (5.7)–(5.15) of images, as chapter 5 draws them.

    Parameters
    ----------
    X : (n, height, width[, channels]), or (n, features) with `image_shape`.
    tangents : any of "horizontal", "vertical", "rotation", "scaling", "diagonal", "axis",
        "thickness", "brightness" (additive) and "contrast" (multiplicative).
    derivative : "template" (Fig. 5.4), "sobel" or "central".
    background : the value outside the images; by default that of their borders.

    Returns
    -------
    (sample, tangent, row, col[, channel]). One tangent moves all channels together. Shifts are in
    the input's units per pixel, and rotation per radian about the centre. Adding the horizontal
    tangent moves the image one pixel to the left.

    Examples
    --------
    >>> ramp = np.tile(np.arange(9.0), (1, 9, 1))
    >>> round(tangent_vectors(ramp).sel(tangent="horizontal")[0, 4, 4].item(), 4)
    1.0
    """
    names = check_names(tangents, derivative)
    rows, found = check_rows(X, image_shape)
    shape = need_pixels(found, "tangent_vectors")
    out = aligned_empty((len(rows), len(names), padded(rows.shape[1])))
    outside = find_background(rows, shape, background)
    write_tangents(rows.reshape(-1, *shape), outside, names, derivative, out)
    vectors = out[:, :, : rows.shape[1]].reshape(len(rows), len(names), *shape)
    return xr.DataArray(
        vectors, {"tangent": list(names)}, ("sample", "tangent", *image_dims(shape))
    )

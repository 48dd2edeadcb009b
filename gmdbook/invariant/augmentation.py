"""Virtual copies (§6.1) for small training sets: mirrored, and slightly moved and bent."""

from collections.abc import Sequence

import numpy as np

from gmdbook.compute.threads import blocks, map_threads
from gmdbook.features.base import ImageCoding
from gmdbook.images.warping import centred_grid, warp
from gmdbook.invariant.kernel_ridge import MOST_ROWS
from gmdbook.invariant.views import BLOCK, View, describe

_ROWS_WITH_COPIES = 960
_MOST_COPIES = 12
# Standard deviations of the shift, the linear terms and the bends, in units of half the image.
_SHIFT, _LINEAR, _BEND = 0.07, 0.1, 0.06


def rows_per_image(count: int) -> int:
    """Virtual copies matter most where images are few, and must fit into the committee."""
    wanted = min(_MOST_COPIES, max(2, _ROWS_WITH_COPIES // count))
    return max(1, min(wanted, MOST_ROWS // count))


def describe_copies(
    views: Sequence[View],
    images: np.ndarray,
    count: int,
    mirror: bool,
    coding: ImageCoding,
    kept: slice = slice(None),
) -> list[np.ndarray]:
    """The features in each view of the `kept` ones among each image's `count` rows."""

    def describe_block(part: slice) -> list[np.ndarray]:
        rows = _with_copies(images[part], count, mirror, coding, part.start)[:, kept]
        return describe(views, np.ascontiguousarray(rows).reshape(-1, *images.shape[1:]))

    parts = blocks(len(images), BLOCK // len(range(count)[kept]))
    found = map_threads(describe_block, parts, "Describing")
    return [np.concatenate(pieces) for pieces in zip(*found, strict=True)]


def _with_copies(
    images: np.ndarray, count: int, mirror: bool, coding: ImageCoding, seed: int
) -> np.ndarray:
    """Follow each of `images` with its copies: (n, count, height, width).

    With `mirror`, every second row is mirrored, and the first of those is otherwise unchanged.
    """
    result = np.repeat(images[:, None], count, axis=1)
    if mirror:
        result[:, 1::2] = result[:, 1::2, :, ::-1]
    warped = result[:, 1 + mirror :]
    if warped.size:
        flat = warped.reshape(-1, *images.shape[1:]) - np.float32(coding.background)
        moved = _warp(flat, coding.plain, np.random.default_rng(seed))
        warped[:] = moved.reshape(warped.shape) + np.float32(coding.background)
    return result


def _warp(ink: np.ndarray, plain: bool, rng: np.random.Generator) -> np.ndarray:
    """Read each image through its own random quadratic map, near the identity."""
    halves = np.array(ink.shape[1:]) / 2
    rows, cols = centred_grid(ink.shape[1:]) / halves[:, None, None]
    bends = [rows * cols, rows**2 - 1 / 3, cols**2 - 1 / 3]
    grid = np.stack([rows, cols, np.ones_like(rows), *bends])
    spreads = [_LINEAR, _LINEAR, _SHIFT, _BEND, _BEND, _BEND]
    maps = np.eye(2, len(grid)) + rng.normal(0, spreads, (len(ink), 2, len(grid)))
    return warp(ink, grid, maps * halves[:, None], 0.0 if plain else None)

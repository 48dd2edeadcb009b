"""A scene in whitened colours and at halved sizes, from which any box is quickly cut."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from gmdbook.compute.budgets import BLOCK
from gmdbook.compute.threads import blocks
from gmdbook.detection.windows import resample
from gmdbook.images.resizing import resize
from gmdbook.values import Record

#: Time grows with the colours. Further mixtures of many channels hold little.
_MOST_COLOURS = 4
#: A mixture of channels with less than this share of the strongest one's variance is rounding.
_EMPTY = 1e-4
#: Whitening lifts weak colours to no more than about seven times the strongest one's gain.
_WHITENING_FLOOR = 0.02
#: How much each colour's log contrast, and its level, vary between virtual copies.
_GAIN, _TINT = 0.3, 0.5


def _some_pixels(scene: np.ndarray) -> np.ndarray:
    """Those on a grid of up to 128 lines each way: (n, channels)."""
    down, across = (math.ceil(side / 128) for side in scene.shape[:2])
    return scene[::down, ::across].reshape(-1, scene.shape[2]).astype(np.float64)


@dataclasses.dataclass(frozen=True, eq=False)
class Colours(Record):
    """Turns channels into uncorrelated colours of order 1: ``(pixel - mean) @ axes``."""

    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, scenes: Sequence[np.ndarray]) -> Self:
        """Learn from `scenes`, each (height, width, channels)."""
        pixels = np.concatenate([_some_pixels(scene) for scene in scenes])
        mean = pixels.mean(axis=0)
        variances, axes = np.linalg.eigh((pixels - mean).T @ (pixels - mean) / len(pixels))
        count = min(_MOST_COLOURS, max(1, np.count_nonzero(variances > _EMPTY * variances[-1])))
        variances, axes = variances[::-1][:count], axes[:, ::-1][:, :count]
        # The rarer side is positive, so that inverted scenes give the same colours.
        axes = axes * np.where((((pixels - mean) @ axes) ** 3).sum(axis=0) < 0, -1, 1)
        return cls(mean, axes / np.sqrt(variances + (_WHITENING_FLOOR * variances[0] or 1)))


class Octaves:
    """A `scene` (height, width, channels) in `colours`. Outside, it has its median colour.

    `tokens` (features, rows, columns) are a pretrained network's description of it, if any.
    """

    def __init__(
        self, scene: np.ndarray, colours: Colours, tokens: np.ndarray | None = None
    ) -> None:
        self.shape, self.tokens = scene.shape[:2], tokens
        middle = np.median(_some_pixels(scene) @ colours.axes, axis=0)
        self.median = (middle - colours.mean @ colours.axes).astype(np.float32)
        planes = np.empty((len(middle), *self.shape), np.float32)
        for rows in blocks(len(scene), BLOCK // self.shape[1]):
            mixed = colours.axes.T @ scene[rows].reshape(-1, scene.shape[2]).T - middle[:, None]
            planes[:, rows] = mixed.reshape(len(middle), -1, self.shape[1])
        self._planes = [planes]
        while min(planes.shape[1:]) >= 16:
            planes = resize(planes, (planes.shape[1] // 2, planes.shape[2] // 2))
            self._planes.append(planes)

    def cut(
        self, boxes: np.ndarray, shape: tuple[int, int], rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The `boxes` (n, 4) at `shape`: (n, colours, height, width).

        With `rng`, each is a virtual copy (§6.1) under another stain or light.
        """
        crops = np.empty((len(boxes), len(self.median), *shape), np.float32)
        # The octave's own blur stays well below a pixel of the crop.
        pitches = (boxes[:, 2:] / shape).min(axis=1)
        octaves = np.log2(pitches / 1.5).clip(0, len(self._planes) - 1).astype(np.intp)
        for octave in np.unique(octaves):
            planes, chosen = self._planes[octave], octaves == octave
            scaled = boxes[chosen] * np.tile(np.divide(planes.shape[1:], self.shape), 2)
            for colour, plane in enumerate(planes):
                crops[chosen, colour] = resample(plane, scaled, shape)
        if rng is not None:
            _recolour(crops, rng)
        crops += self.median[:, None, None]
        return crops


def _recolour(crops: np.ndarray, rng: np.random.Generator) -> None:
    draws = rng.standard_normal((2, *crops.shape[:2], 1, 1), np.float32)
    crops *= np.exp(_GAIN * draws[0])
    crops += _TINT * draws[1]

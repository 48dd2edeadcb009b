"""Views: the ways of describing an image among which validation chooses."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from gmdbook.compute.matrices import squared_lengths
from gmdbook.compute.threads import blocks
from gmdbook.features.base import ImageCoding, ImageTransformer
from gmdbook.features.normalisation import MomentNormalizer
from gmdbook.features.orientations import MOST_CELLS, GradientOrientations
from gmdbook.features.patterns import OrientationPatterns
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import Shape, even_sample
from gmdbook.values import Record

#: No view reads more pixels than a square of this side has.
LARGEST_SIDE = 128
#: Most views read this many, or fewer if the images have fewer.
USUAL_SIDE = 64
#: Images are described in blocks of this many.
BLOCK = 96
_SMALLEST_SIDE = 24
_LEARNING_IMAGES = 48
_MANY_IMAGES = 16384


@dataclasses.dataclass(frozen=True, eq=False)
class View(Record):
    """One description of an image.

    Attributes
    ----------
    name : what it attends to.
    share : its weight before any validation.
    shape : the size at which it reads images.
    steps : the transformers that it applies. Without any, it gives the grey values.
    centre, scale : make the mean squared distance between two descriptions 1.
    """

    name: str
    share: float
    shape: Shape
    steps: tuple[ImageTransformer, ...]
    centre: np.ndarray | float = 0.0
    scale: float = 1.0

    def source_shape(self, shape: Shape) -> Shape:
        """The size at which images of `shape` are kept for this view: the usual one, or whole."""
        usual = at_most(shape, USUAL_SIDE)
        return shape if math.prod(self.shape) > math.prod(usual) else usual

    def describe(self, images: np.ndarray) -> np.ndarray:
        """Features (n, d) of a block of `images` (n, height, width), on the calling thread."""
        if images.shape[1:] != self.shape:
            images = resize(images, self.shape)
        for step in self.steps:
            images = step.apply(images)
        features = images.reshape(len(images), -1) - self.centre
        features *= np.float32(self.scale)
        return features

    def learn(self, images: np.ndarray, coding: ImageCoding) -> tuple[Self, np.ndarray]:
        """Fit this fresh view to `images`. Return it with their features."""
        sample = resize(images[even_sample(len(images), _LEARNING_IMAGES)], self.shape)
        for step in self.steps:
            step.fit_checked(sample, coding)
            sample = sample if step is self.steps[-1] else step.apply(sample)
        parts = blocks(len(images), BLOCK)
        features = np.concatenate([self.describe(images[part]) for part in parts])
        centre = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        features -= centre
        # The floor keeps rounding noise between equal descriptions from being magnified.
        floor = 1e-8 * float(np.square(centre, dtype=np.float64).sum())
        variance = max(float(squared_lengths(features).mean(dtype=np.float64)), floor)
        scale = (2 * variance or 1.0) ** -0.5
        features *= np.float32(scale)
        return dataclasses.replace(self, centre=centre, scale=scale), features


def describe(views: Sequence[View], images: np.ndarray) -> list[np.ndarray]:
    """The features of a block of `images` in each of `views`, on the calling thread."""
    return [view.describe(images) for view in views]


def with_area(shape: Shape, side: float) -> Shape:
    """A shape in the proportions of `shape`, with about as many cells as a square of `side`."""
    ratio = float(np.clip(np.sqrt(shape[0] / shape[1]), 1 / side, side))
    return max(1, round(side * ratio)), max(1, round(side / ratio))


def at_most(shape: Shape, side: int) -> Shape:
    """`shape`, shrunk if it has more pixels than a square of `side`."""
    return shape if shape[0] * shape[1] <= side * side else with_area(shape, side)


def candidate_views(shape: Shape, count: int, pixels: bool) -> list[View]:
    """Fresh views for `count` images of `shape`. Without `pixels` there are only the values."""
    if not pixels:
        return [View("grey values", 1.0, shape, ())]
    side = float(np.sqrt(shape[0] * shape[1]))
    read = with_area(shape, _SMALLEST_SIDE) if side < _SMALLEST_SIDE else at_most(shape, USUAL_SIDE)
    n_patterns = 128 if count > _MANY_IMAGES else 64
    large = side > USUAL_SIDE * 3 / 4

    def patterns(number: int, grid: int, fine: int, magnitude: str) -> OrientationPatterns:
        rows, cols = (min(cells, MOST_CELLS) for cells in with_area(shape, fine))
        return OrientationPatterns(number, with_area(shape, grid), (rows, cols), magnitude)

    def rings(number: int, fine: Shape) -> OrientationPatterns:
        return OrientationPatterns(number, (4, 1), fine, "linear", polar=True)

    upright = MomentNormalizer("slant", 4.0, 40 if large else 28)
    centred = MomentNormalizer(None, 5.0, 40 if large else 28)
    edges = GradientOrientations(12, with_area(shape, 7), normalize=False)
    views = [
        View("shape", 0.3, read, (patterns(n_patterns, 4, 16 if large else 14, "root"),)),
        View("normalised shape", 0.3, read, (upright, OrientationPatterns(n_patterns))),
        View("texture", 0.1, read, (patterns(128, 1, 20 if large else 12, "linear"),)),
        View("rings", 0.1, read, (rings(128, (8, 24)),)),
        View("normalised rings", 0.04, read, (centred, rings(64, (6, 20)))),
        View("edges", 0.15, read, (edges,)),
        View("grey values", 0.05, at_most(shape, 12), ()),
    ]
    if side > USUAL_SIDE * 3 / 2:
        detail = patterns(64, 2, 32, "linear")
        views.append(View("fine detail", 0.05, at_most(shape, LARGEST_SIDE), (detail,)))
    return views

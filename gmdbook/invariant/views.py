"""Views: the ways of describing an image among which validation chooses."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from gmdbook.compute.matrices import dots, squared_lengths
from gmdbook.compute.products import pack, product
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.distances.principal_axes import principal_axes
from gmdbook.features.base import ImageCoding, ImageTransformer
from gmdbook.inputs.arrays import Shape, even_sample
from gmdbook.inputs.record import to_grey
from gmdbook.invariant.sizing import at_size
from gmdbook.values import Record

#: Patterns are learned from this many images. More changed no validation error.
_LEARNING_IMAGES = 48
#: Pixels per block of images, whose feature maps then stay in cache.
_BLOCK_PIXELS = 1 << 17
#: Only a few axes are strong enough to be damped.
_DAMPED_AXES = 24


@dataclasses.dataclass(frozen=True, eq=False)
class Source(Record):
    """What one or more views are made from: the images at a size, after some `steps`.

    Attributes
    ----------
    shape : the (height, width) at which images are read.
    grey : whether their channels are first made one.
    steps : each has `apply`. The last gives a feature map, or the features themselves.
    symmetric : whether its views stay the same when an image is mirrored or turned by a quarter.
    """

    shape: Shape
    grey: bool
    steps: tuple[Any, ...] = ()
    symmetric: bool = False

    def read(self, images: np.ndarray) -> np.ndarray:
        """`images` at this size, and grey if need be."""
        return at_size(to_grey(images) if self.grey and images.ndim == 4 else images, self.shape)

    def apply(self, images: np.ndarray) -> np.ndarray:
        """The output for a block of `images`, on the calling thread."""
        images = self.read(images)
        for step in self.steps:
            images = step.apply(images)
        return images


@dataclasses.dataclass(frozen=True, eq=False)
class Scaling(Record):
    """Brings features to a mean of 0 and a mean squared distance of 1.

    Along each of `axes` (count, features), the share `damping` (count,) is first taken away. A few
    strong axes, such as the light, would otherwise hide the many weak ones.
    """

    centre: np.ndarray
    scale: float
    axes: np.ndarray
    damping: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, damped: bool = False) -> Self:
        """Learn from `features` (n, d)."""
        centre = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = features - centre
        total = float(squared_lengths(centred).mean(dtype=np.float64))
        axes, damping = centred[:0].copy(), centre[:0].copy()
        if damped and total > 0:
            axes = principal_axes(centred, _DAMPED_AXES, steps=2)
            variances = np.square(dots(centred, axes)).mean(axis=0)
            # With few images, each would get an axis of its own, so the floor rises.
            floor = total * max(1 / 60, 10 / len(features))
            kept = (1 + variances / floor) ** -0.5
            total, damping = total - float(variances @ (1 - kept**2)), np.float32(1 - kept)
        # This keeps rounding noise between equal descriptions from being magnified.
        total = max(total, 1e-8 * float(np.square(centre, dtype=np.float64).sum()))
        return cls(centre, (2 * total or 1.0) ** -0.5, axes, damping)

    def apply(self, features: np.ndarray) -> np.ndarray:
        """Scaled `features` (n, d)."""
        scaled = features - self.centre
        if len(self.axes):
            along = product(scaled, self._panels[0])[:, : len(self.axes)]
            scaled -= product(along * self.damping, self._panels[1])[:, : len(self.centre)]
        scaled *= np.float32(self.scale)
        return scaled

    @cached_property
    def _panels(self) -> tuple[np.ndarray, np.ndarray]:
        return pack(self.axes), pack(self.axes.T)


@dataclasses.dataclass(frozen=True, eq=False)
class View(Record):
    """One description of an image: a `source`, pooled if it is a feature map, and scaled.

    `share` is its weight before any validation.
    """

    name: str
    share: float
    source: Source
    pooling: Any = None
    scaling: Scaling | None = None


def describe(views: Sequence[View], images: np.ndarray) -> list[np.ndarray]:
    """The features (n, d) of a block of `images` in each of `views`, on the calling thread."""
    grey = to_grey(images) if images.ndim == 4 and any(v.source.grey for v in views) else images
    features, source, output = [], None, images
    for view in views:
        # Views of one source follow each other, so each feature map is made once.
        if view.source is not source:
            source = view.source
            output = source.apply(grey if source.grey else images)
        rows = view.pooling.apply(output) if view.pooling else output.reshape(len(images), -1)
        features.append(view.scaling.apply(rows) if view.scaling else rows)
    return features


def image_blocks(images: np.ndarray, count: int | None = None) -> list[slice]:
    """Blocks in which to describe `images`, or `count` like them. Sixteen fill a vector."""
    size = np.clip(_BLOCK_PIXELS // math.prod(images.shape[1:3]) // 16, 1, 6) * 16
    return blocks(len(images) if count is None else count, int(size))


def describe_all(views: Sequence[View], images: np.ndarray) -> list[np.ndarray]:
    """`describe` for any number of `images`, on all threads."""
    found = map_threads(lambda at: describe(views, images[at]), image_blocks(images), "Describing")
    return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def learn_views(
    views: Sequence[View], images: np.ndarray, background: Any = None, large: bool = False
) -> tuple[list[View], list[np.ndarray]]:
    """Fit fresh `views` to `images`, without labels. Return them with the images' features.

    A `large` set is carried by the embedding, whose few axes would miss much of a damped view. So
    there only pooled feature maps are damped, which need it most.
    """
    sample = images[even_sample(len(images), _LEARNING_IMAGES)]
    coding = ImageCoding.of(images, background)
    codings = {False: coding, True: grey_coding(images, coding)}

    def learn(source: Source) -> list[View]:
        own, output = [view for view in views if view.source is source], source.read(sample)
        for step in source.steps:
            if isinstance(step, ImageTransformer):
                step.fit_checked(output, codings[source.grey])
            if step is not source.steps[-1] or any(view.pooling for view in own):
                output = step.apply(output)
        return [dataclasses.replace(v, pooling=v.pooling and v.pooling.fit(output)) for v in own]

    def scale(pair: tuple[View, np.ndarray]) -> tuple[View, np.ndarray]:
        scaling = Scaling.fit(pair[1], bool(pair[0].pooling if large else pair[0].source.steps))
        return dataclasses.replace(pair[0], scaling=scaling), scaling.apply(pair[1])

    sources = list({id(view.source): view.source for view in views}.values())
    pooled = [view for own in map_threads(learn, sources, "Learning views") for view in own]
    described = list(zip(pooled, describe_all(pooled, images), strict=True))
    scaled = map_threads(scale, described, "Learning views")
    return [view for view, _ in scaled], [features for _, features in scaled]


def grey_coding(images: np.ndarray, coding: ImageCoding) -> ImageCoding:
    """The coding of `images`, whose own is `coding`, once they are grey."""
    if images.ndim == 3:
        return coding
    sample = to_grey(images[even_sample(len(images), _LEARNING_IMAGES)])
    grey = ImageCoding.of(sample, float(to_grey(coding.background[None])[0]))
    return dataclasses.replace(grey, plain=coding.plain)

"""What the transformers of images share: checked input, their coding, and streaming."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gmdbook.compute.blas import serial_blas
from gmdbook.compute.budgets import SMALL_BLOCK
from gmdbook.compute.simd import padded
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.estimator import Estimator, all_or_nothing
from gmdbook.images.channels import grey_planes
from gmdbook.inputs.arrays import (
    Shape,
    as_samples,
    check_resolution,
    check_working_size,
    even_sample,
    need_pixels,
    to_rows,
)
from gmdbook.inputs.background import Background, find_background, is_plain
from gmdbook.inputs.record import InputRecord, check_new, input_depth
from gmdbook.values import Record

#: A fit learns from a sample of this many values, 16 MB, however many images it gets.
_SAMPLE_PIXELS = 1 << 22


@dataclasses.dataclass(frozen=True, eq=False)
class ImageCoding(Record):
    """How a set of images codes its values, so that features need not depend on it.

    Attributes
    ----------
    background : the value on the borders, in each channel.
    contrast : the root mean square of the difference from it; negative if the objects are darker.
        All channels share it, so colours keep their proportions.
    plain : whether the images lie on that background. If not, their edges continue outside.
    """

    background: Background
    contrast: float
    plain: bool

    @classmethod
    def of(cls, images: np.ndarray, background: Any = None) -> Self:
        """Learn the coding of `images` (n, height, width[, channels]), on any `background`."""
        level = find_background(images, images.shape[1:], background)
        sample = images[even_sample(len(images), max(16, _SAMPLE_PIXELS // 16 // images[0].size))]
        ink = sample.astype(np.float64) - level
        spread = float(np.sqrt((ink * ink).mean())) or 1.0
        contrast = -spread if (ink * ink * ink).sum() < 0 else spread
        return cls(level, contrast, background is not None or is_plain(ink))

    def ink(self, images: np.ndarray) -> np.ndarray:
        """A copy of `images` with the background at 0 and the objects positive, of order 1."""
        ink = images - np.float32(self.background)
        ink /= np.float32(self.contrast)
        return ink

    def ink_planes(self, images: np.ndarray) -> np.ndarray:
        """`ink` with each channel as a grey image: (n × channels, height, width)."""
        return grey_planes(self.ink(images))


class ImageTransformer(TransformerMixin, Estimator):
    """A transformer that treats each image alone. A subclass gives `apply`, and may give `_fit`.

    Features that are defined for grey describe each channel in turn, so there are as many times
    more of them. Normalisations treat all channels alike.
    """

    image_shape: Any = None
    background: Any = None
    image_shape_: Shape | None
    #: Whether flat input is refused.
    needs_pixels: ClassVar[bool] = True
    #: Whether the output is images, laid out as the input is.
    keeps_layout: ClassVar[bool] = False
    #: Whether its purpose is to take values of any scale, so that none are converted or refused.
    takes_any_coding: ClassVar[bool] = False

    @all_or_nothing
    @serial_blas()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the shape and the coding of images `X`, (n, height, width[, channels])."""
        samples, shape = as_samples(X, self.image_shape)
        check_working_size(samples)
        size = samples[0].size
        if self.needs_pixels:
            need_pixels(shape, type(self).__name__)
        for part in blocks(len(samples), _SAMPLE_PIXELS // size):
            to_rows(samples[part], first=part.start)
        check_resolution([samples])
        chosen = even_sample(len(samples), max(16, _SAMPLE_PIXELS // size))
        images = to_rows(samples[chosen]).reshape(-1, *(shape or (1, size)))
        background = 0.0 if shape is None and self.background is None else self.background
        self.fit_checked(images, ImageCoding.of(images, background))
        self.image_shape_ = shape
        self.input_ = InputRecord.of(images, shape, self.coding_.background, input_depth(X))
        return self

    def fit_checked(self, images: np.ndarray, coding: ImageCoding) -> Self:
        """Learn from float32 `images` (n, height, width[, channels]) whose coding is known."""
        self.n_features_in_ = images[0].size
        self.image_shape_ = images.shape[1:]
        self.coding_ = coding
        self.input_ = InputRecord.of(images, images.shape[1:], coding.background)
        self._fit(images)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Transform each image of `X`. The result is float32."""
        check_is_fitted(self)
        samples = check_new(self, X)
        shape = self.image_shape_ or (1, self.n_features_in_)

        def transformed(part: slice) -> np.ndarray:
            return self.apply(self._to_rows(samples[part], part.start).reshape(-1, *shape))

        def fill(part: slice) -> None:
            result[part] = transformed(part)

        size = SMALL_BLOCK // self.n_features_in_
        first, *others = blocks(len(samples), padded(size) if size > 1 else 1)
        start = transformed(first)
        result = np.empty((len(samples), *start.shape[1:]), np.float32)
        result[first] = start
        map_threads(fill, others, "Transforming")
        as_images = self.keeps_layout and samples.ndim > 2
        return result if as_images else result.reshape(len(result), -1)

    def apply(self, images: np.ndarray) -> np.ndarray:
        """Transform a block of checked `images` (n, height, width[, channels]) on this thread."""
        raise NotImplementedError

    def _to_rows(self, samples: np.ndarray, first: int = 0) -> np.ndarray:
        if self.takes_any_coding:
            return to_rows(self.input_.in_channels(samples), first=first)
        return self.input_.rows(samples, first=first)

    def _checked_images(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        samples = check_new(self, X)
        return self._to_rows(samples).reshape(
            -1, *need_pixels(self.image_shape_, type(self).__name__)
        )

    def _fit(self, images: np.ndarray) -> None:
        """Check the parameters, and learn what else `apply` needs."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def unit_rows(features: np.ndarray) -> np.ndarray:
    """`features` (n, ...) as rows of length 1 (2.1). A row of zeros stays so."""
    rows = features.reshape(len(features), -1)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows / np.where(lengths > 0, lengths, 1)

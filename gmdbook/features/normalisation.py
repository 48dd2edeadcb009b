"""Normalisations (§1.3.1): remove a transformation before the classifier sees the image."""

from typing import Any

import numpy as np
from scipy import ndimage

from gmdbook.errors import check_choice, check_number
from gmdbook.estimator import with_parameters
from gmdbook.features.base import ImageTransformer, unit_rows
from gmdbook.images.resizing import resized_shape
from gmdbook.images.warping import affine_grid, warp
from gmdbook.inputs.arrays import Shape

# Ink fainter than this share of an image's strongest is noise, and carries no weight.
_NOISE_SHARE = 0.2
# The variance of the ink within one pixel. It keeps a dot or a line from having no extent.
_PIXEL_VARIANCE = 1 / 12


@with_parameters
class GreyLevelNormalizer(ImageTransformer):
    """Give each image the same brightness, or the same brightness and contrast.

    Parameters
    ----------
    method : "mean" subtracts the image's mean. "standard" also divides by its standard deviation.
        "range" stretches it to run from 0 to 1. An image of one grey becomes zero.

    The output has the shape of the input. All channels get the same change, so hues stay.

    >>> GreyLevelNormalizer("range").fit_transform([[[10, 20], [30, 50]]])
    array([[[0.  , 0.25],
            [0.5 , 1.  ]]], dtype=float32)
    """

    needs_pixels = False
    keeps_layout = True
    takes_any_coding = True

    method: str = "standard"

    def _fit(self, images: np.ndarray) -> None:
        check_choice("method", self.method, ("mean", "standard", "range"))

    def apply(self, images: np.ndarray) -> np.ndarray:
        # From the darkest pixel, so that rounding leaves an image of one grey at exactly zero.
        rows = images.reshape(len(images), -1)
        lifted = rows - rows.min(axis=1, keepdims=True)
        if self.method == "range":
            top = lifted.max(axis=1, keepdims=True)
            return (lifted / np.where(top > 0, top, 1)).reshape(images.shape)
        lifted -= lifted.mean(axis=1, keepdims=True)
        if self.method == "standard":
            lifted = unit_rows(lifted) * rows.shape[1] ** 0.5
        return lifted.reshape(images.shape)


@with_parameters
class Smoothing(ImageTransformer):
    """Blur each image by a Gaussian of `sigma` pixels. Outside the image lies its background.

    A tangent follows a sharp edge for only a fraction of a pixel, and a soft one much further. The
    output has the shape of the input.

    >>> Smoothing(0.6).fit_transform([[[0, 0, 1, 0, 0]]]).round(2)
    array([[[0.  , 0.11, 0.44, 0.11, 0.  ]]], dtype=float32)
    """

    keeps_layout = True

    sigma: float = 0.75
    image_shape: Any = None
    background: Any = None

    def _fit(self, images: np.ndarray) -> None:
        check_number("sigma", self.sigma, least=0, most=100)

    def apply(self, images: np.ndarray) -> np.ndarray:
        outside = np.float32(self.coding_.background)
        ink = images - outside
        ndimage.gaussian_filter(ink, self.sigma, output=ink, mode="constant", axes=(1, 2))
        return np.add(ink, outside, out=ink)


@with_parameters
class UnitLength(ImageTransformer):
    """Scale each image's difference from the background to length 1 (2.1), against lighting.

    Flat features have a background of 0. The output has the shape of the input.

    >>> UnitLength().fit_transform([[3, 4], [30, 40]])
    array([[0.6, 0.8],
           [0.6, 0.8]], dtype=float32)
    """

    needs_pixels = False
    keeps_layout = True
    takes_any_coding = True

    image_shape: Any = None
    background: Any = None

    def apply(self, images: np.ndarray) -> np.ndarray:
        return unit_rows(images - np.float32(self.coding_.background)).reshape(images.shape)


@with_parameters
class MomentNormalizer(ImageTransformer):
    """Move each object's centre of gravity to the middle, and give it a standard size and pose.

    The mass of a pixel is its difference from the background, summed over the channels, less a
    fifth of the largest.

    Parameters
    ----------
    align : "rotation" turns the direction of largest variance onto the x-axis, with the longer
        tail to the right, as in §1.3.1. "slant" shears the object upright and evens out its
        proportions halfway, which suits writing. None does neither.
    extent : the side of the output, in standard deviations of the object's mass.
    size : the output's side or (height, width). By default it is that of the input.
    image_shape, background : as for every estimator.

    The output is images, in the input's units.

    >>> images = np.zeros((2, 32, 32))
    >>> images[0, 4:10, 4:22] = images[1, 10:28, 20:26] = 1
    >>> lying, standing = MomentNormalizer().fit_transform(images)
    >>> np.allclose(lying, standing, atol=1e-3)
    True
    """

    keeps_layout = True

    align: str | None = "rotation"
    extent: float = 6.0
    size: Any = None
    image_shape: Any = None
    background: Any = None

    def _fit(self, images: np.ndarray) -> None:
        check_choice("align", self.align, ("rotation", "slant", None))
        check_number("extent", self.extent, above=0, most=100)
        shape: Shape = images.shape[1:3]
        self.output_shape_ = shape if self.size is None else resized_shape(shape, self.size)
        self.noise_share_ = _NOISE_SHARE

    def apply(self, images: np.ndarray) -> np.ndarray:
        background = np.float32(self.coding_.background)
        ink = images - background
        mass = np.abs(ink) if ink.ndim == 3 else np.einsum("nrck->nrc", np.abs(ink))
        mass -= self.noise_share_ * mass.max(axis=(1, 2), keepdims=True)
        centre, central = central_moments(np.maximum(mass, 0, out=mass), 3)
        axes = _slanted_axes(central) if self.align == "slant" else _round_axes(central, self.align)
        maps = np.dstack([axes * self.extent / min(self.output_shape_), centre])
        grid = affine_grid(self.output_shape_)
        return warp(ink, grid, maps, 0.0 if self.coding_.plain else None) + background


def central_moments(mass: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The centre of gravity (n, 2) of `mass` (n, height, width), and the moments about it.

    The centre is counted from the middle of the image. ``moments[:, p, q]`` is the mean of
    rowᵖ colᑫ, up to `order` in each. An image without mass has its centre in the middle.
    """
    profiles = np.einsum("nrc->nr", mass), np.einsum("nrc->nc", mass)
    total = profiles[0].sum(axis=1, dtype=np.float64)
    total[total == 0] = 1
    centre, powers = [], []
    for profile in profiles:
        places = np.arange(profile.shape[1]) - (profile.shape[1] - 1) / 2
        centre.append((profile * places).sum(axis=1) / total)
        factors = np.ones((len(mass), order + 1, len(places)))
        for power in range(order):
            factors[:, power + 1] = factors[:, power] * (places - centre[-1][:, None])
        powers.append(factors)
    moments = powers[0] @ mass.astype(np.float64) @ powers[1].transpose(0, 2, 1)
    return np.stack(centre, axis=1), moments / total[:, None, None]


def _slanted_axes(moments: np.ndarray) -> np.ndarray:
    """(n, 2, 2): where one standard deviation down, and one across, lead in the image."""
    down = moments[:, 2, 0] + _PIXEL_VARIANCE
    slant = moments[:, 1, 1] / down
    across = moments[:, 0, 2] + _PIXEL_VARIANCE - slant * moments[:, 1, 1]
    height, width = (np.stack([down, across]) * np.maximum(down, across)) ** 0.25
    return np.stack([height, 0 * width, slant * height, width], axis=1).reshape(-1, 2, 2)


def _round_axes(moments: np.ndarray, align: str | None) -> np.ndarray:
    """As `_slanted_axes`, for one scale in both directions, and a rotation if it is asked for."""
    radius = np.sqrt((moments[:, 2, 0] + moments[:, 0, 2]) / 2 + _PIXEL_VARIANCE)
    angle = np.arctan2(2 * moments[:, 1, 1], moments[:, 0, 2] - moments[:, 2, 0]) / 2
    if align is None:
        return radius[:, None, None] * np.eye(2)
    sin, cos = np.sin(angle), np.cos(angle)
    skew = sum(
        ways * sin**p * cos ** (3 - p) * moments[:, p, 3 - p] for p, ways in enumerate((1, 3, 3, 1))
    )
    turned = np.stack([cos, sin, -sin, cos], axis=1) * np.where(skew < 0, -radius, radius)[:, None]
    return turned.reshape(-1, 2, 2)

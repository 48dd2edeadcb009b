"""The views that validation tries. Their shares follow how often each won on development data."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from gmdbook.errors import GmdbookError
from gmdbook.features.normalisation import MomentNormalizer
from gmdbook.features.orientations import MOST_CELLS, GradientOrientations
from gmdbook.features.patches import PatchPatterns
from gmdbook.features.patterns import OrientationPatterns
from gmdbook.features.pooling import CovariancePooling, GridPooling, window
from gmdbook.inputs.arrays import Shape
from gmdbook.invariant.sizing import LARGEST_SIDE, USUAL_SIDE, at_most, with_area
from gmdbook.invariant.views import Source, View
from gmdbook.values import Record

#: Smaller images are enlarged to this side, since a pattern spans a fifth of it.
_SMALLEST_SIDE = 24
#: Grey images on a plain background need this side to have any texture.
_TEXTURED_SIDE = 32
#: The window on the centre, where a cropped object lies, in halves of the image's side.
_CENTRE = 0.3


def grey_views(shape: Shape, plain: bool) -> list[View]:
    """Fresh views of the gradients and values of images of `shape`, made grey.

    Only on a `plain` background do moments find the object, and then they do best.
    """
    side = float(np.sqrt(shape[0] * shape[1]))
    read = with_area(shape, _SMALLEST_SIDE) if side < _SMALLEST_SIDE else at_most(shape, USUAL_SIDE)
    large = side > USUAL_SIDE * 3 / 4

    def view(name: str, share: float, *steps: Any, size: Shape = read) -> View:
        return View(name, share, Source(size, True, steps))

    def patterns(number: int, grid: int, fine: int, magnitude: str) -> OrientationPatterns:
        rows, cols = (min(cells, MOST_CELLS) for cells in with_area(shape, fine))
        return OrientationPatterns(number, with_area(shape, grid), (rows, cols), magnitude)

    def rings(number: int, fine: Shape) -> OrientationPatterns:
        return OrientationPatterns(number, (4, 1), fine, "linear", polar=True)

    upright = MomentNormalizer("slant", 4.0, 40 if large else 28)
    centred = MomentNormalizer(None, 5.0, 40 if large else 28)
    # Twice the patterns for the shape gained nothing in validation, even on 45,000 digits.
    views = [
        view("shape", 0.3, patterns(64, 4, 16 if large else 14, "root")),
        view("normalised shape", 2.0 if plain else 0.1, upright, OrientationPatterns(64)),
        view("texture", 0.1, patterns(128, 1, 20 if large else 12, "linear")),
        view("rings", 0.1, rings(128, (8, 24))),
        view("normalised rings", 0.04, centred, rings(64, (6, 20))),
        view("edges", 0.15, GradientOrientations(12, with_area(shape, 7), normalize=False)),
        view("grey values", 0.05, size=at_most(shape, 12)),
    ]
    if side > USUAL_SIDE * 3 / 2:
        detail = patterns(64, 2, 32, "linear")
        views.append(view("fine detail", 0.05, detail, size=at_most(shape, LARGEST_SIDE)))
    return views


def worth_patches(images: np.ndarray, plain: bool, losses: np.ndarray | None = None) -> bool:
    """Whether patches could add to the grey views, by any held-out `losses` of those."""
    if images.ndim == 4:
        return True
    if losses is None or not len(losses):
        return not plain
    # Below a loss of log 2, the right class has most of the probability.
    return losses.max() > np.log(2) and not (plain and images[0].size < _TEXTURED_SIDE**2)


def patch_views(shape: Shape) -> list[View]:
    """Fresh views of the patches of images of `shape`, with all their channels."""
    side = float(np.clip(np.sqrt(shape[0] * shape[1]), _SMALLEST_SIDE, USUAL_SIDE))
    fine = PatchPatterns(64, 4, 2, 1, invariant=True)
    # Taking away exposure and most of the contrast leaves what stains and lighting do not change.
    coarse = PatchPatterns(32, 6, 2, 1, invariant=True, contrast=0.3, floor=1e-3)
    upright = PatchPatterns(192, 6, 1, 2, contrast=0.3, floor=1e-3)
    colour = Source(with_area(shape, side), False, (fine,), symmetric=True)
    relative = Source(with_area(shape, min(side, 56)), False, (EvenExposure(), coarse), True)
    layout = Source(with_area(shape, min(side, 32)), False, (EvenExposure(), upright))
    return [
        View("patches", 0.4, colour, CovariancePooling(48)),
        View("central patches", 0.3, colour, CovariancePooling(48, _CENTRE)),
        View("relative patches", 0.15, relative, CovariancePooling(32)),
        View("central relative patches", 0.15, relative, CovariancePooling(32, _CENTRE)),
        View("upright patches", 0.15, layout, CovariancePooling(48)),
        View("central upright patches", 0.2, layout, CovariancePooling(48, _CENTRE)),
        View("layout of patches", 0.1, layout, GridPooling(3)),
    ]


@dataclasses.dataclass(frozen=True, eq=False)
class EvenExposure(Record):
    """Gives the centre of each image a mean of 0 in each channel, and the same contrast."""

    spread: float = _CENTRE

    def apply(self, images: np.ndarray) -> np.ndarray:
        """`images` (n, height, width[, channels]) in units of their own contrast."""
        weights = window(images.shape[1:3], self.spread).ravel()
        planes = images.reshape(len(images), len(weights), -1).swapaxes(1, 2)
        # From the first pixel, so that rounding leaves an image of one colour at exactly zero.
        planes = np.subtract(planes, planes[..., :1], order="C")
        planes -= np.einsum("ncp,p->nc", planes, weights)[..., None]
        squares = np.square(planes)
        # The mean over the whole image keeps a blank centre from magnifying the rest.
        variances = np.einsum("ncp,p->n", squares, weights + np.float32(0.01 / len(weights)))
        planes /= np.sqrt(variances)[:, None, None] + np.float32(1e-30)
        return np.stack(list(planes.swapaxes(0, 1)), axis=-1).reshape(images.shape)


@dataclasses.dataclass(frozen=True, eq=False)
class UsersTransformer(Record):
    """A fitted scikit-learn transformer as a step. It gets images, or `flat` rows of them."""

    name: str
    transformer: Any
    flat: bool

    def apply(self, images: np.ndarray) -> np.ndarray:
        """Its features (n, d) of `images`."""
        found = self.transformer.transform(_given(images, self.flat))
        dense = np.asarray(found.toarray() if hasattr(found, "toarray") else found, np.float32)
        if dense.shape[:1] != (len(images),) or not dense.size or not np.isfinite(dense).all():
            raise GmdbookError(f"The view {self.name!r} must give finite numbers for each image.")
        return dense.reshape(len(images), -1)


def users_views(transformers: Any, images: np.ndarray, pixels: bool) -> list[View]:
    """Views for the argument ``views``, whose transformers are fitted to `images` here."""
    views = []
    for name, transformer in _named(transformers):
        if not (hasattr(transformer, "fit") and hasattr(transformer, "transform")):
            raise GmdbookError(f"views must hold scikit-learn transformers; got {transformer!r}.")
        if hasattr(transformer, "__sklearn_tags__") and get_tags(transformer).target_tags.required:
            raise GmdbookError(
                f"The view {name!r} learns from labels, so validation could not judge it fairly."
            )
        step = _fitted(name, transformer, images, flat=not pixels)
        views.append(View(name, 0.3, Source(images.shape[1:3], False, (step,))))
    return views


def _named(transformers: Any) -> list[tuple[str, Any]]:
    if isinstance(transformers, Mapping):
        return [(str(name), each) for name, each in transformers.items()]
    listed = transformers if isinstance(transformers, list | tuple) else [transformers]
    return [
        (str(each[0]), each[1]) if isinstance(each, tuple) else (f"{type(each).__name__} {n}", each)
        for n, each in enumerate([] if transformers is None else listed, 1)
    ]


def _fitted(name: str, transformer: Any, images: np.ndarray, flat: bool) -> UsersTransformer:
    step = UsersTransformer(name, clone(transformer, safe=False), flat)
    try:
        step.transformer.fit(_given(images, flat))
        step.apply(images[:2])
    except (ValueError, TypeError) as error:
        # Most of scikit-learn's own transformers take only flat rows.
        if not flat and not isinstance(error, GmdbookError):
            return _fitted(name, transformer, images, flat=True)
        raise GmdbookError(f"The view {name!r} cannot describe the images: {error}") from error
    return step


def _given(images: np.ndarray, flat: bool) -> np.ndarray:
    """A copy, since a transformer may write to its input."""
    return (images.reshape(len(images), -1) if flat else images).copy()

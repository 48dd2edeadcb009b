"""Invariant moments (§1.3.2): those of Hu and of Zernike, for many images at once."""

import functools
from typing import Any

import numpy as np
from scipy.special import eval_jacobi

from gmdbook.compute.products import pack, product
from gmdbook.errors import check_count
from gmdbook.estimator import with_parameters
from gmdbook.features.base import ImageTransformer
from gmdbook.features.normalisation import central_moments
from gmdbook.images.resizing import resize, shrunk_shape
from gmdbook.images.warping import centred_grid
from gmdbook.inputs.arrays import Shape

#: The polynomials of this degree take 230 MB on the largest grid.
MOST_DEGREE = 40
# Polynomials of the highest degree are resolved at this side, so larger images are shrunk to it.
_ZERNIKE_SIDE = 256
#: The degree of each invariant as a polynomial in the moments.
_HU_DEGREES = np.array([1, 2, 2, 2, 4, 3, 4])


@with_parameters
class HuMoments(ImageTransformer):
    """Hu's seven moments, which ignore shift, rotation and scale. A mirror flips the last.

    The mass of a pixel is its difference from the background.

    Parameters
    ----------
    roots : take each invariant's signed root of its degree in the moments. Without this they
        differ by many orders of magnitude.
    image_shape, background : as for every estimator.

    The output is (n, 7).

    >>> images = np.zeros((2, 32, 32))
    >>> images[0, 4:10, 4:22] = images[0, 10:20, 4:8] = 1
    >>> images[1] = np.rot90(images[0])
    >>> upright, turned = HuMoments().fit_transform(images)
    >>> np.allclose(upright, turned)
    True
    """

    roots: bool = True
    image_shape: Any = None
    background: Any = None

    def apply(self, images: np.ndarray) -> np.ndarray:
        mass = np.abs(self.coding_.ink_planes(images))
        total = mass.sum(axis=(1, 2), dtype=np.float64)
        total[total == 0] = 1
        m = central_moments(mass, 3)[1].transpose(1, 2, 0)
        # Complex moments: a rotation only turns their phases, and the products cancel those.
        c11 = (m[2, 0] + m[0, 2]) / total
        c20 = (m[2, 0] - m[0, 2] + 2j * m[1, 1]) / total
        c30 = (m[3, 0] - 3 * m[1, 2] + 1j * (3 * m[2, 1] - m[0, 3])) / total**1.5
        c12 = (m[3, 0] + m[1, 2] - 1j * (m[2, 1] + m[0, 3])) / total**1.5
        third = c30 * c12**3
        squares = np.abs([c20, c30, c12]) ** 2
        hu = np.stack([c11, *squares, third.real, (c20 * c12**2).real, third.imag], axis=1)
        hu = np.sign(hu) * np.abs(hu) ** (1 / _HU_DEGREES) if self.roots else hu
        return hu.reshape(len(images), -1)


@with_parameters
class ZernikeMoments(ImageTransformer):
    """Magnitudes of the Zernike moments on the inscribed circle, which ignore rotation.

    Put a `MomentNormalizer` first to ignore shift and scale as well.

    Parameters
    ----------
    degree : the highest degree n. There is a feature for each n, and each m from 0 to n with
        n − m even, in that order: 49 features by default.
    image_shape, background : as for every estimator.

    >>> images = np.random.default_rng(0).random((5, 32, 32))
    >>> zernike = ZernikeMoments().fit(images)
    >>> turned = zernike.transform(np.rot90(images, axes=(1, 2)))
    >>> turned.shape, np.allclose(turned, zernike.transform(images), atol=1e-4)
    ((5, 49), True)
    """

    degree: int = 12
    image_shape: Any = None
    background: Any = None

    def _fit(self, images: np.ndarray) -> None:
        check_count("degree", self.degree, 0, MOST_DEGREE)
        self.longest_side_ = _ZERNIKE_SIDE

    def apply(self, images: np.ndarray) -> np.ndarray:
        shape = shrunk_shape(images.shape[1:3], self.longest_side_)
        panels, count = _zernike_basis(shape, self.degree)
        ink = resize(self.coding_.ink_planes(images), shape)
        parts = product(ink.reshape(len(ink), -1), panels)
        return np.hypot(parts[:, :count], parts[:, count : 2 * count]).reshape(len(images), -1)


@functools.lru_cache(maxsize=2)
def _zernike_basis(shape: Shape, degree: int) -> tuple[np.ndarray, int]:
    """The real parts of all polynomials, then the imaginary ones, packed; and their number."""
    unit = min(shape) / 2
    rows, cols = centred_grid(shape).reshape(2, -1) / unit
    radius, angle = np.hypot(rows, cols), np.arctan2(rows, cols)
    area = (radius <= 1) / unit**2
    radius = np.minimum(radius, 1)

    def polynomial(n: int, m: int) -> np.ndarray:
        radial = radius**m * eval_jacobi((n - m) // 2, 0, m, 2 * radius**2 - 1)
        return ((n + 1) / np.pi * area * radial * np.exp(1j * m * angle)).astype(np.complex64)

    basis = np.array([polynomial(n, m) for n in range(degree + 1) for m in range(n % 2, n + 1, 2)])
    return pack(np.concatenate([basis.real, basis.imag])), len(basis)

"""Invariant features from the Fourier transform (§1.3.2)."""

from typing import Any

import numpy as np
from scipy import fft

from gmdbook.errors import check_count, check_number
from gmdbook.estimator import with_parameters
from gmdbook.features.base import ImageTransformer, unit_rows
from gmdbook.images.channels import from_planes
from gmdbook.images.warping import polar_grid, polar_images, warp

#: The polar grids grow with the frequencies, so a slip in these would exhaust the memory.
MOST_FREQUENCIES = 256


@with_parameters
class PowerSpectrum(ImageTransformer):
    """The magnitudes of the Fourier transform, which no cyclic shift changes (1.19).

    Parameters
    ----------
    exponent : the power of the magnitudes. 2 is the power spectrum proper; 1 or 0.5 keep the
        lowest frequencies from ruling a distance.
    image_shape, background : as for every estimator.

    A real image's spectrum is symmetric, so the output is half: (n, height × (width // 2 + 1)).

    >>> images = np.random.default_rng(0).random((5, 8, 8))
    >>> spectrum = PowerSpectrum().fit(images)
    >>> shifted = np.roll(images, 3, axis=2)
    >>> np.allclose(spectrum.transform(images), spectrum.transform(shifted), atol=1e-4)
    True
    """

    exponent: float = 2.0
    image_shape: Any = None
    background: Any = None

    def _fit(self, images: np.ndarray) -> None:
        _check_exponent(self.exponent)

    def apply(self, images: np.ndarray) -> np.ndarray:
        spectra = np.abs(fft.rfft2(self.coding_.ink_planes(images), norm="ortho"))
        return spectra.reshape(len(images), -1) ** self.exponent


@with_parameters
class FourierMellin(ImageTransformer):
    """Features that ignore shift, rotation and scale (§1.3.2.2).

    The spectrum ignores shifts. On a log-polar grid, rotation and scaling shift it, so a second
    spectrum ignores them too. Its lowest frequencies are the features.

    Parameters
    ----------
    n_angular, n_radial : how many frequencies to keep along the angle and along the log radius.
    exponent : the power of the magnitudes in both spectra. The thesis has 2.
    window : fade each image towards its inscribed circle first, so that its edges and corners,
        which do not turn with the object, leave no trace.
    image_shape, background : as for every estimator.

    The output is (n, n_radial × n_angular), of unit length: 288 features by default.

    >>> images = np.random.default_rng(0).random((5, 32, 32))
    >>> mellin = FourierMellin().fit(images)
    >>> turned = mellin.transform(np.rot90(images, axes=(1, 2)))
    >>> turned.shape, np.allclose(turned, mellin.transform(images), atol=1e-3)
    ((5, 288), True)
    """

    n_angular: int = 12
    n_radial: int = 24
    exponent: float = 1.0
    window: bool = True
    image_shape: Any = None
    background: Any = None

    def _fit(self, images: np.ndarray) -> None:
        check_count("n_angular", self.n_angular, most=MOST_FREQUENCIES)
        check_count("n_radial", self.n_radial, most=MOST_FREQUENCIES)
        _check_exponent(self.exponent)

    def stages(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The centred spectra (n, side, side) and their log-polar forms, as in Figure 1.4.

        The latter are (n, log radii, angles), over half a turn. Any channels are a last axis.
        """
        images = self._checked_images(X)
        spectra, log_polar = (
            from_planes(stage.reshape(len(images), -1, *stage.shape[1:]))
            for stage in self._stages(images)
        )
        return spectra, log_polar

    def _stages(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ink = self.coding_.ink_planes(images)
        if self.window:
            fade = _round_window(*ink.shape[1:])
            if not self.coding_.plain:
                ink -= (np.einsum("nrc,rc->n", ink, fade) / fade.sum())[:, None, None]
            ink *= fade
        # Square, so that the spectrum turns with the image; padded, so that it can be interpolated.
        side = 2 * fft.next_fast_len(max(8, *ink.shape[1:]) * 3 // 4, real=True)
        half = np.abs(fft.rfft2(ink, (side, side))) ** self.exponent
        half = fft.fftshift(half, axes=1)[:, 1:, :-1]
        spectra = np.concatenate([half[:, ::-1, :0:-1], half], axis=2)
        radii = np.geomspace(2, side / 3, 2 * self.n_radial)
        log_polar = warp(spectra, polar_grid(radii, 4 * self.n_angular, np.pi))
        # A power of the radius levels the spectrum's fall. Scaling changes it only by a factor.
        log_polar *= (radii[:, None] / side) ** self.exponent
        return spectra, log_polar

    def apply(self, images: np.ndarray) -> np.ndarray:
        second = fft.rfft2(self._stages(images)[1], norm="forward")
        lowest = np.arange(self.n_radial) - self.n_radial // 2
        kept = np.abs(second[:, lowest, : self.n_angular]) ** self.exponent
        return unit_rows(kept.reshape(len(images), -1))


@with_parameters
class AngularSpectrum(ImageTransformer):
    """The spectrum along each ring about the image's centre, which no rotation changes.

    It keeps the radius at which things happen, so it tells centred objects apart better than
    `FourierMellin` does.

    Parameters
    ----------
    n_rings : rings out to the inscribed circle.
    n_frequencies : the lowest frequencies kept on each. The first is the ring's mean, with its
        sign, relative to the mean of all rings.
    exponent : the power of the magnitudes.
    image_shape, background : as for every estimator.

    The output is (n, n_rings × n_frequencies).

    >>> images = np.random.default_rng(0).random((5, 32, 32))
    >>> rings = AngularSpectrum().fit(images)
    >>> turned = np.rot90(images, axes=(1, 2))
    >>> np.allclose(rings.transform(images), rings.transform(turned), atol=1e-3)
    True
    """

    n_rings: int = 16
    n_frequencies: int = 16
    exponent: float = 0.5
    image_shape: Any = None
    background: Any = None

    def _fit(self, images: np.ndarray) -> None:
        check_count("n_rings", self.n_rings, most=MOST_FREQUENCIES)
        check_count("n_frequencies", self.n_frequencies, most=MOST_FREQUENCIES)
        _check_exponent(self.exponent)

    def apply(self, images: np.ndarray) -> np.ndarray:
        n_angles = 4 * max(self.n_frequencies, 16)
        # Two circles to a ring, so that thin structures between rings are not missed.
        circles = polar_images(self.coding_.ink_planes(images), 2 * self.n_rings, n_angles)
        spectra = fft.rfft(circles[:, ::2] + circles[:, 1::2])[..., : self.n_frequencies]
        spectra /= 2 * n_angles
        features = np.abs(spectra) ** self.exponent
        means = spectra[..., 0].real
        features[..., 0] = means - means.mean(axis=1, keepdims=True)
        return features.reshape(len(images), -1)


def _check_exponent(exponent: float) -> None:
    check_number("exponent", exponent, above=0, most=2)


def _round_window(height: int, width: int) -> np.ndarray:
    """One within half the inscribed circle's radius, falling as a cosine to zero at the circle."""
    rows, cols = (np.linspace(-1, 1, side + 2, dtype=np.float32)[1:-1] for side in (height, width))
    radius = np.hypot(rows[:, None], cols)
    return np.cos(np.pi * np.clip(radius - 0.5, 0, 0.5)) ** 2

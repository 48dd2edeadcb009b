"""Each feature ignores what it claims to ignore, and still tells two objects apart."""

import naive
import numpy as np
import pytest
from skimage import measure

from gmdbook.features import (
    AngularSpectrum,
    FourierMellin,
    GreyLevelNormalizer,
    HuMoments,
    MomentNormalizer,
    OrientationPatterns,
    PowerSpectrum,
    UnitLength,
    ZernikeMoments,
)

COMET = [(0, 0, 1), (0, 4, 1), (0, 8, 0.7), (4, -3, 0.8), (0, -4, 1)]
CLOVER = [(6, 0, 1), (-3, 5, 1), (-3, -5, 0.6)]


def drawn(blobs, down=0, right=0, angle=0, scale=1, slant=0):
    rows, cols = (np.indices((64, 64)) - 31.5 - np.array([down, right])[:, None, None]) / scale
    cols = cols + slant * rows
    y, x = np.cos(angle) * rows + np.sin(angle) * cols, np.cos(angle) * cols - np.sin(angle) * rows
    image = sum(h * np.exp(-((y - r) ** 2 + (x - c) ** 2) / 8) for r, c, h in blobs)
    return image * (image > 1e-4)


@pytest.mark.parametrize(
    ("transformer", "change"),
    [
        (PowerSpectrum(), {"down": 5, "right": -3.5}),
        (FourierMellin(window=False), {"down": 5, "right": -3, "angle": 0.7}),
        (FourierMellin(window=False), {"scale": 1.1}),
        (FourierMellin(), {"angle": 2.0}),
        (AngularSpectrum(), {"angle": 0.7}),
        (ZernikeMoments(), {"angle": 0.7}),
        (OrientationPatterns(32, (4, 1), (8, 24), polar=True), {"angle": 0.7}),
        (HuMoments(), {"down": 5, "angle": 0.7, "scale": 1.4}),
        (MomentNormalizer(), {"down": 5, "angle": 0.7, "scale": 1.4}),
        (MomentNormalizer(), {"right": -4, "angle": 3.5}),
        (MomentNormalizer("slant"), {"down": 5, "slant": 0.4, "scale": 1.4}),
        (MomentNormalizer(None), {"down": 5, "scale": 1.4}),
    ],
    ids=str,
)
def test_the_transformation_is_ignored(transformer, change):
    images = np.stack([drawn(COMET), drawn(COMET, **change), drawn(CLOVER)])
    comet, changed, clover = transformer.fit_transform(images)
    assert ((comet - changed) ** 2).sum() < 0.1 * ((comet - clover) ** 2).sum()


def test_hu_moments_match_scikit_image():
    images = np.random.default_rng(0).random((3, 9, 14)).astype(np.float32) ** 4
    hu = HuMoments(roots=False, background=0).fit(images)
    for image, found in zip(hu.coding_.ink(images), hu.transform(images), strict=True):
        central = measure.moments_central(image.astype(float))
        expected = measure.moments_hu(measure.moments_normalized(central))
        np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_zernike_moments_match_their_definition():
    images = np.random.default_rng(0).random((2, 12, 15)).astype(np.float32)
    zernike = ZernikeMoments(6).fit(images)
    ink = zernike.coding_.ink(images)[1]
    expected = [
        naive.zernike_magnitude(ink, n, m) for n in range(7) for m in range(n % 2, n + 1, 2)
    ]
    np.testing.assert_allclose(zernike.transform(images)[1], expected, atol=1e-5)


def test_the_power_spectrum_matches_its_definition():
    images = np.random.default_rng(0).random((2, 4, 6)).astype(np.float32)
    spectrum = PowerSpectrum().fit(images)
    down, across = (np.exp(-2j * np.pi * np.outer(range(n), range(n)) / n) for n in (4, 6))
    expected = np.abs(down @ spectrum.coding_.ink(images)[0] @ across)[:, :4] ** 2 / 24
    np.testing.assert_allclose(spectrum.transform(images)[0], expected.ravel(), atol=1e-5)


def test_a_quarter_turn_shifts_the_log_polar_image_by_half_its_width():
    images = np.stack([drawn(COMET), np.rot90(drawn(COMET))])
    _, (upright, turned) = FourierMellin().fit(images).stages(images)
    np.testing.assert_allclose(np.roll(upright, 24, axis=1), turned, atol=1e-3 * upright.max())


def test_grey_level_normalisations():
    images = np.random.default_rng(0).random((4, 5, 6)) * 200 + 30
    images[3] = 0.1
    centred = images - images.mean(axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(
        GreyLevelNormalizer("mean").fit_transform(images), centred, atol=1e-3
    )
    standard = GreyLevelNormalizer().fit_transform(images)
    np.testing.assert_allclose(standard[0], centred[0] / images[0].std(), atol=1e-5)
    assert not standard[3].any()


def test_unit_length_is_measured_from_the_background():
    images = np.full((2, 5, 5), 255.0)
    images[0, 2, 1:3] = 255 - 30, 255 - 40
    found = UnitLength().fit_transform(images)
    np.testing.assert_allclose(found[0, 2, 1:3], [-0.6, -0.8])
    assert not found[1].any()

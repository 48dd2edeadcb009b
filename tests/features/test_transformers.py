"""What every transformer of images must do."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from gmdbook import GmdbookError, features

EXTRACTORS = [
    features.GradientOrientations(),
    features.OrientationPatterns(8, 2, 4),
    features.OrientationPatterns(8, (2, 1), (3, 6), polar=True),
    features.PowerSpectrum(),
    features.FourierMellin(),
    features.AngularSpectrum(),
    features.HuMoments(),
    features.ZernikeMoments(4),
]
ALL = [
    *EXTRACTORS,
    features.MomentNormalizer(),
    features.Smoothing(),
    features.UnitLength(),
    features.GreyLevelNormalizer(),
]


def objects(count=20):
    return np.pad(np.random.default_rng(0).random((count, 9, 12)), ((0, 0), (2, 3), (3, 2)))


@pytest.mark.parametrize("transformer", ALL, ids=str)
def test_scikit_learn_checks(transformer, monkeypatch):
    # The checks pass only flat data, which these refuse: take each row as an image of one line.
    monkeypatch.setattr(type(transformer), "needs_pixels", False)
    check_estimator(clone(transformer), on_skip=None)


@pytest.mark.parametrize("transformer", EXTRACTORS, ids=str)
@pytest.mark.parametrize(("gain", "offset"), [(255, 0), (2, -1), (-255, 255)])
def test_features_do_not_depend_on_the_coding_of_grey(transformer, gain, offset):
    expected = clone(transformer).fit_transform(objects())
    found = clone(transformer).fit_transform(objects() * gain + offset)
    np.testing.assert_allclose(found, expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("transformer", ALL, ids=str)
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2), (37, 5)])
def test_odd_shapes_and_blank_images_give_finite_features(transformer, shape):
    images = np.random.default_rng(0).random((3, *shape))
    images[1] = 0
    for X in (images, 0 * images):
        assert np.isfinite(clone(transformer).fit_transform(X)).all()


@pytest.mark.parametrize("transformer", ALL, ids=str)
def test_an_image_gets_the_same_features_in_any_batch_and_is_left_alone(transformer):
    images = objects(1200).astype(np.float32)
    kept = images.copy()
    fitted = clone(transformer).fit(images[:50])
    together, alone = fitted.transform(images), fitted.transform(images[-1:])
    np.testing.assert_allclose(together[-1], alone[0], atol=1e-5)
    assert together.dtype == np.float32
    np.testing.assert_array_equal(images, kept)


def test_flat_input_needs_its_shape():
    flat = objects().reshape(20, -1)
    with pytest.raises(GmdbookError, match="HuMoments needs pixels"):
        features.HuMoments().fit(flat)
    found = features.MomentNormalizer(image_shape=(14, 17)).fit_transform(flat)
    expected = features.MomentNormalizer().fit_transform(objects())
    np.testing.assert_array_equal(found, expected.reshape(20, -1))


@pytest.mark.parametrize(
    ("transformer", "name"),
    [
        (features.GradientOrientations(n_directions=1), "n_directions"),
        (features.GradientOrientations(grid=(2, 0)), "grid"),
        (features.OrientationPatterns(fine_grid=10**6), "fine_grid"),
        (features.OrientationPatterns(magnitude="log"), "magnitude"),
        (features.FourierMellin(exponent=0), "exponent"),
        (features.ZernikeMoments(degree=99), "degree"),
        (features.MomentNormalizer(align="tilt"), "align"),
        (features.GreyLevelNormalizer("max"), "method"),
    ],
)
def test_bad_settings_are_refused_by_name(transformer, name):
    with pytest.raises(GmdbookError, match=name):
        transformer.fit(objects())

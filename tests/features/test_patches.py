import naive
import numpy as np
import pytest

import gmdbook as gb
from gmdbook.features import PatchPatterns
from gmdbook.features.pooling import CovariancePooling, GridPooling, window


def fitted(images, **settings):
    return PatchPatterns(**settings).fit(images)


@pytest.mark.parametrize("channels", [(), (3,), (9,)])
@pytest.mark.parametrize(
    ("size", "stride", "cell", "invariant", "contrast"), [(4, 2, 2, True, 1), (5, 1, 3, False, 0.3)]
)
def test_patch_patterns_match_their_definition(channels, size, stride, cell, invariant, contrast):
    images = np.random.default_rng(0).random((3, 24, 36, *channels), np.float32)
    steps = {"size": size, "stride": stride, "cell": cell}
    patterns = fitted(images, n_patterns=32, invariant=invariant, contrast=contrast, **steps)
    mixed = (np.atleast_3d(images[2]) - patterns.mean_) @ patterns.mixing_
    expected = naive.patch_patterns(
        mixed, patterns.filters_, size, stride, cell, 32, 0.5, contrast, patterns.faint_
    )
    np.testing.assert_allclose(patterns.apply(images)[2] ** 2, expected**2, atol=1e-4)


def test_patch_patterns_do_not_depend_on_a_channels_units():
    images = np.random.default_rng(0).random((6, 16, 16, 2), np.float32)
    recoded = images * np.float32([255, 40]) + 7
    maps = [fitted(each, n_patterns=16).apply(each) ** 2 for each in (images, recoded)]
    assert np.corrcoef(maps[0].ravel(), maps[1].ravel())[0, 1] > 0.99


@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (7, 3, 2)])
def test_tiny_and_blank_images_have_maps(shape):
    images = np.full((2, *shape), 0.3, np.float32)
    assert np.isfinite(fitted(images, contrast=0.3).apply(images)).all()


def test_the_count_of_patterns_is_checked():
    with pytest.raises(gb.GmdbookError, match="multiple of 16"):
        PatchPatterns(20).fit(np.ones((2, 8, 8)))


@pytest.mark.parametrize("spread", [None, 0.5])
def test_covariance_pooling_gives_the_root_of_the_moments(spread):
    maps = np.random.default_rng(0).random((4, 12, 13, 40), np.float32)
    pooling = CovariancePooling(16, spread, steps=14).fit(maps)
    cells = maps[3].reshape(-1, 40) @ pooling.components.T + pooling.offsets
    expected = naive.moment_root(cells, window((12, 13), spread).ravel())
    np.testing.assert_allclose(
        pooling.apply(maps)[3], np.sign(expected) * abs(expected) ** 0.75, atol=2e-3
    )


def test_grid_pooling_says_where_a_feature_is():
    maps = np.zeros((1, 9, 9, 2), np.float32)
    maps[0, 1, 7, 0] = maps[0, 4, 4, 1] = 1
    assert GridPooling(3).apply(maps).reshape(9, 2).argmax(axis=0).tolist() == [2, 4]


def test_a_second_fit_replaces_the_packed_filters():
    first, second = np.random.default_rng(0).random((2, 4, 16, 16, 3), np.float32)
    patterns = PatchPatterns(16).fit(first)
    patterns.apply(first)
    fresh = PatchPatterns(16).fit(second).apply(second)
    assert np.array_equal(patterns.fit(second).apply(second), fresh)

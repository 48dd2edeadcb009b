import numpy as np
import pytest

import gmdbook as gb


def test_two_haar_levels_are_means_of_blocks():
    images = np.random.default_rng(0).integers(256, size=(3, 16, 24), dtype=np.uint8)
    expected = images.reshape(3, 4, 4, 6, 4).mean(axis=(2, 4))
    np.testing.assert_allclose(gb.wavelet_reduce(images, (4, 6)), expected)


def test_faces_become_32_by_32_in_their_own_grey():
    reduced = gb.wavelet_reduce(np.full((112, 92), 200, np.uint8))
    np.testing.assert_array_equal(reduced, np.full((32, 32), 200))


@pytest.mark.parametrize("arguments", [(np.ones(5),), (np.eye(4), 0), (np.eye(4), 2, -1)])
def test_bad_input_is_refused(arguments):
    with pytest.raises(gb.GmdbookError):
        gb.wavelet_reduce(*arguments)


def test_colour_is_not_taken_for_narrow_images():
    with pytest.raises(gb.GmdbookError, match="channels=True"):
        gb.wavelet_reduce(np.zeros((2, 16, 16, 3)), 4)
    assert gb.wavelet_reduce(np.zeros((2, 16, 16, 3)), 4, channels=True).shape == (2, 4, 4, 3)

import numpy as np
import pytest
from PIL import Image

import gmdbook as gb
from gmdbook.images.resizing import resize, shrunk_shape


def test_resizing_agrees_with_pillow():
    rng = np.random.default_rng(0)
    for height, width, new_height, new_width in rng.integers(1, 40, (200, 4)).tolist():
        image = rng.random((height, width), np.float32)
        expected = Image.fromarray(image).resize((new_width, new_height), Image.Resampling.BILINEAR)
        np.testing.assert_allclose(resize(image, (new_height, new_width)), expected, atol=2e-6)


def test_any_layout_and_grey_coding_give_the_same_images():
    images = np.random.default_rng(1).integers(0, 256, (2, 3, 9, 14), np.uint8)
    expected = resize(images.astype(float), (5, 20))
    assert (expected.shape, expected.dtype) == ((2, 3, 5, 20), np.float32)
    images.flags.writeable = False
    np.testing.assert_array_equal(resize(np.asfortranarray(images), (5, 20)), expected)
    np.testing.assert_allclose(255 * (1 - resize(1 - images / 255, (5, 20))), expected, atol=1e-3)


def test_flat_images_stay_exactly_flat():
    assert (resize(np.full((37, 23), 0.3, np.float32), (11, 50)) == np.float32(0.3)).all()


def test_the_same_size_gives_a_copy():
    image = np.ones((4, 4), np.float32)
    assert not np.shares_memory(resize(image, 4), image)


def test_proportions_can_be_kept():
    assert resize(np.ones((40, 30)), (8, None)).shape == (8, 6)
    assert shrunk_shape((400, 300), 8) == (8, 6)
    assert shrunk_shape((4, 3), 8) == (4, 3)


@pytest.mark.parametrize("size", [0, -1, 2.5, "8", (1, 2, 3), (None, 4), None, 10**6])
def test_a_bad_size_is_refused_by_name(size):
    with pytest.raises(gb.GmdbookError, match="size"):
        resize(np.ones((4, 4)), size)


@pytest.mark.parametrize("size", [(3, 4), (11, 20), (7, 9)])
def test_each_channel_is_resized_as_a_grey_image(size):
    images = np.random.default_rng(0).random((2, 7, 9, 3))
    expected = np.moveaxis(resize(np.moveaxis(images, -1, 0), size), 0, -1)
    np.testing.assert_allclose(resize(images, size, channels=True), expected, 1e-6)

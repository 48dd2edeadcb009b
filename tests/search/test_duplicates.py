import io

import numpy as np
import pytest
from PIL import Image
from skimage import data

from gmdbook.search.duplicates import MOST_COPIES, duplicate_groups


@pytest.fixture(scope="module")
def tiles():
    photo = data.immunohistochemistry()[:480, :480]
    return photo.reshape(10, 48, 10, 48, 3).swapaxes(1, 2).reshape(100, 48, 48, 3)


def compressed(image):
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, "JPEG", quality=70)
    return np.asarray(Image.open(stream))


CHANGES = {
    "copied": np.copy,
    "shifted": lambda image: np.pad(image, [(2, 0), (0, 1), (0, 0)], "edge")[:-2, 1:],
    "resized": lambda image: np.asarray(Image.fromarray(image).resize((31, 31)).resize((48, 48))),
    "compressed": compressed,
    "mirrored": np.fliplr,
    "turned and compressed": lambda image: compressed(np.rot90(image).copy()),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("coding", [lambda x: x, lambda x: 3 - x / np.float32(1000)])
def test_a_copy_joins_its_original_and_nothing_else_does(tiles, change, coding):
    images = np.concatenate([tiles, [CHANGES[change](tile) for tile in tiles[:20]]])
    assert duplicate_groups(coding(images)).tolist() == [*range(100), *range(20)]


def test_handwritten_digits_stay_apart_and_their_shifted_copies_do_not(digits):
    X = digits[0]
    groups = duplicate_groups(np.concatenate([X, np.roll(X[:300], 1, axis=2)]))
    assert len(set(groups[:1500])) >= 1495
    assert (groups[1500:] == groups[:300]).mean() > 0.99


def test_nine_shifted_copies_are_one_group(tiles):
    shifts = [(down, right) for down in range(3) for right in range(3)]
    copies = [tiles[:15, down : down + 44, right : right + 44] for down, right in shifts]
    assert duplicate_groups(np.concatenate(copies)).tolist() == [*range(15)] * 9


def test_one_plain_shape_in_many_places_is_not_chained():
    squares = np.zeros((100, 24, 24), np.float32)
    for n, square in enumerate(squares):
        square[3 + n // 10 :, 3 + n % 10 :][:8, :8] = 1
    assert np.bincount(duplicate_groups(squares)).max() <= MOST_COPIES


def test_a_shape_in_another_colour_is_no_copy():
    images = np.full((2, 24, 24, 3), 255, np.uint8)
    images[0, 4:20, 4:20], images[1, 4:20, 4:20] = (200, 80, 80), (80, 200, 80)
    assert duplicate_groups(images).tolist() == [0, 1]


@pytest.mark.parametrize("shape", [(16, 16), (16, 16, 3), (4, 4), (9,)])
def test_blank_images_are_nobodys_copy(shape):
    images = np.full((6, *shape), 0.3, np.float32)
    assert duplicate_groups(images).tolist() == [*range(6)]
    images[[1, 4]] = np.random.default_rng(0).random(shape)
    assert duplicate_groups(images).tolist() == [0, 1, 2, 3, 1, 4]
    assert duplicate_groups(images[1:2]).tolist() == [0]


def test_given_groups_merge_through_a_copy_but_never_into_one(tiles):
    images = tiles[[0, 1, 2, 0, 4, 5, 6, 7]]
    assert duplicate_groups(images, list("aabbccdd")).tolist() == [0, 0, 0, 0, 1, 1, 2, 2]
    assert duplicate_groups(images, list("aaabbbbb")).tolist() == [0, 0, 0, 0, 1, 1, 1, 1]

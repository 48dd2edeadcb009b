import numpy as np
import pytest
from PIL import Image

import gmdbook as gb


def labels_of(model, images, folder):
    for n, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{n:02}.png")
    return [prediction.label for prediction in gb.classify_files(model, folder)]


@pytest.mark.parametrize("highest", [238, 4000, 60_000])
def test_a_model_of_raw_counts_reads_sixteen_bit_files_as_counts(digits, tmp_path, highest):
    X, y = (highest * (0.4 + 0.6 * digits[0][:30])).astype(np.uint16), digits[1][:30]
    assert labels_of(gb.NeighborsClassifier().fit(X, y), X, tmp_path) == list(y)


def test_a_model_of_eight_bits_reads_full_sixteen_bit_files_and_dark_eight_bit_ones(tmp_path):
    shades = np.array([1, 3, 130, 250], np.uint8)[:, None, None].repeat(4, 1).repeat(4, 2)
    model = gb.NeighborsClassifier().fit(shades, [0, 1, 2, 3])
    assert labels_of(model, shades[:2], tmp_path) == [0, 1]
    assert labels_of(model, shades * np.uint16(256), tmp_path) == [0, 1, 2, 3]

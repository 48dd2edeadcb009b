import pytest

import gmdbook as gb
from gmdbook.images.resizing import resize


@pytest.fixture(scope="package")
def small_digits():
    """Sample digits that fill 16×16, as the thesis's do: training and test images with labels."""
    X, y, X_test, y_test = gb.datasets.arrays("sample")
    train, test = (resize(images[:, 4:24, 4:24], 16) for images in (X[:2000], X_test[:200]))
    return train, y[:2000], test, y_test[:200]


@pytest.fixture(scope="package")
def detector(small_digits):
    return gb.Detector(gb.NeighborsClassifier().fit(*small_digits[:2]), (16, 32), 10)


@pytest.fixture(scope="package")
def digit_scenes(small_digits):
    """Twelve scenes of two to five digits, and their truths."""
    made = gb.detection.make_scenes(*small_digits[2:], 12, n_objects=(2, 5), sizes=(16, 32))
    return tuple(zip(*made, strict=True))

import numpy as np
import pytest
from PIL import Image

import gmdbook as gb
from gmdbook.images.resizing import resize


def nearest(references, images):
    references, images = (each.reshape(len(each), -1) for each in (references, images))
    return ((references**2).sum(axis=1) - 2 * images @ references.T).argmin(axis=1)


def test_the_sample_needs_no_files_and_is_balanced(data_folder):
    X, y, X_test, y_test = gb.datasets.arrays("sample")
    assert (X.dtype, X.min(), X.max()) == (np.float32, 0, 1)
    assert np.bincount(y[:50]).tolist() == [5] * 10
    assert np.bincount(y_test).tolist() == [100] * 10
    assert (y[nearest(X, X_test)] == y_test).mean() > 0.9
    np.testing.assert_array_equal(gb.datasets.load("sample").image[:4000], X)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("usps", "gmdbook fetch usps"),
        ("coil20-scenes", "fetch coil20`"),
        ("radiographs", "UNIFESP"),
    ],
)
def test_a_missing_corpus_says_how_to_get_it(data_folder, name, remedy):
    assert not gb.datasets.available(name)
    with pytest.raises(gb.datasets.MissingCorpusError, match=remedy):
        gb.datasets.load(name)


def test_an_incomplete_corpus_is_refused(data_folder):
    (data_folder / "eth80/cow").mkdir(parents=True)
    Image.new("L", (32, 32)).save(data_folder / "eth80/cow/cow1-000-000.png")
    with pytest.raises(gb.GmdbookError, match="not 3,280"):
        gb.datasets.load("eth80")


def test_an_unknown_name_lists_the_known():
    with pytest.raises(gb.GmdbookError, match="'usps'"):
        gb.datasets.load("ups")


@pytest.mark.corpus
def test_usps_gives_the_known_euclidean_error():
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    assert (y[nearest(X, X_test)] != y_test).sum() == 113


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("name", "count", "n_classes", "n_test"),
    [
        ("mnist", 70000, 10, 10000),
        ("orl", 400, 40, 200),
        ("coil20", 1440, 20, 720),
        ("radiographs", 1588, 6, 314),
        ("blood-cells", 3690, 3, 817),
        ("eth80", 3280, 8, 25 * 41),
    ],
)
def test_corpora_are_whole_and_no_group_straddles_the_split(name, count, n_classes, n_test):
    data = gb.datasets.load(name, size=8)
    test = data.split.values == "test"
    assert data.image.shape == (count, 8, 8)
    assert 0 <= data.image.min() < data.image.max() <= 1
    assert (len(set(data.label.values[test])), test.sum()) == (n_classes, n_test)
    if "group" in data:
        assert not set(data.group.values[test]) & set(data.group.values[~test])


@pytest.mark.corpus
def test_coil_scenes_carry_the_numbers_of_the_references():
    references, labels, _, _ = gb.datasets.arrays("coil20", size=16)
    _, _, scenes, true = gb.datasets.arrays("coil20-scenes", size=(104, 112))
    objects = []
    for scene in scenes:
        rows, cols = (np.flatnonzero((scene > 0.2).sum(axis) > 1) for axis in (1, 0))
        side = max(np.ptp(rows), np.ptp(cols))
        top, left = ((ends[0] + ends[-1] - side) // 2 + 50 for ends in (rows, cols))
        objects.append(resize(np.pad(scene, 50)[top : top + side, left : left + side], 16))
    unit = references / np.linalg.norm(references, axis=(1, 2), keepdims=True)
    found = labels[nearest(unit, np.array(objects))]
    assert len(true) == 180
    assert all(np.bincount(found[true == label]).argmax() == label for label in set(true))

import pickle

import numpy as np
import pytest
from PIL import Image
from sklearn.pipeline import make_pipeline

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


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_dark_file_is_brought_to_the_model_s_coding_only_once(digits, tmp_path, in_pipeline):
    X = np.stack([255 * digits[0][0], 0 * digits[0][0]]).astype(np.uint8)
    model = make_pipeline(gb.PCA(1), gb.NeighborsClassifier())
    model = (model if in_pipeline else model[-1]).fit(X, ["digit", "blank"])
    dark = (X[0] > 0).repeat(3, axis=0).astype(np.uint8)
    assert labels_of(model, [dark, X[0]], tmp_path) == ["blank", "digit"]


def test_each_file_that_does_not_suit_the_model_costs_its_own_row(digits, tmp_path):
    X, y = digits[0][:30], digits[1][:30]
    labels_of(gb.NeighborsClassifier().fit(X, y), (255 * X[:2]).astype(np.uint8), tmp_path)
    Image.fromarray((4000 * X[0]).astype(np.uint16)).save(tmp_path / "00-counts.png")
    (tmp_path / "00a.png").write_bytes(b"cut")
    with pytest.warns(UserWarning, match="00-counts|00a") as caught:
        found = list(gb.classify_files(gb.NeighborsClassifier().fit(X, y), tmp_path))
    assert [each.status for each in found] == ["unreadable", "ok", "unreadable", "ok"]
    assert [label for _, label, _ in found] == [None, y[0], None, y[1]]
    assert [str(each.message) for each in caught] == [found[0].problem, found[2].problem]
    assert "12 of its 16 bits" in found[0].problem
    assert pickle.loads(pickle.dumps(found[0])).status == "unreadable"
    with pytest.warns(UserWarning, match="in other units"):
        model = gb.NeighborsClassifier().fit(2000 * X - 1000, y)
        assert next(gb.classify_files(model, tmp_path / "00.png")).status == "unreadable"


def test_a_model_of_measurements_reads_them_as_they_are(tmp_path):
    for n, degrees in enumerate([20, 35, 21, 34]):
        (tmp_path / str(n % 2)).mkdir(exist_ok=True)
        np.save(tmp_path / f"{n % 2}/{n}.npy", np.full((4, 4), degrees + 0.5))
    data = gb.read_folder(tmp_path)
    model = gb.NeighborsClassifier().fit(data.image, data.label)
    assert [each.label for each in gb.classify_files(model, tmp_path)] == list("0011")
    assert model.input_.coding is None

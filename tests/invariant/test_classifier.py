import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import skimage.data
import xarray as xr
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

import gmdbook as gb
from gmdbook.images.resizing import resize
from gmdbook.invariant import ensemble, view_selection


@pytest.fixture(scope="module")
def digits():
    X, y, X_test, y_test = gb.datasets.arrays("sample")
    return X[:60], y[:60], X_test[:300], y_test[:300]


@pytest.fixture(scope="module")
def model(digits):
    X, y, *_ = digits
    files = {"file": ("sample", [f"{n}.png" for n in range(len(X))])}
    return gb.InvariantClassifier().fit(xr.DataArray(X, files, ("sample", "row", "col")), y)


def test_scikit_learn_checks():
    reason = "A repeated image validates its own twin, and a weighted one does not."
    failures = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(gb.InvariantClassifier(), expected_failed_checks=failures, on_skip=None)


def test_six_digits_a_class_are_classified_well_and_with_honest_confidence(model, digits):
    *_, X_test, y_test = digits
    result = gb.evaluation.assess(model, X_test, y_test)
    assert result.error < 7
    assert gb.evaluation.calibration(result).calibration_error < 5
    assert not model.summary().mirror


def test_one_image_a_class(digits):
    X, y, X_test, y_test = digits
    fitted = gb.InvariantClassifier().fit(X[:10], y[:10])
    assert fitted.score(X_test, y_test) > 0.65
    assert np.isnan(fitted.summary().held_out_error)


@pytest.mark.parametrize(("gain", "offset"), [(255, 0), (2, -1), (-255, 255)])
def test_the_coding_of_grey_does_not_matter(model, digits, gain, offset):
    X, y, X_test, _ = digits
    recoded = gb.InvariantClassifier().fit(X * gain + offset, y)
    found = recoded.predict_proba(X_test * gain + offset)
    np.testing.assert_allclose(found, model.predict_proba(X_test), atol=0.02)


def test_rings_are_chosen_for_turned_parts():
    rng = np.random.default_rng(0)
    rows, cols = np.indices((32, 32)) - 15.5
    teeth = np.tile([5, 6, 7], 40)
    turns = rng.uniform(0, 7, (120, 1, 1))
    edges = 10 + 1.2 * np.cos(teeth[:, None, None] * np.arctan2(rows, cols) + turns)
    gears = np.clip(edges - np.hypot(rows, cols), 0, 1) + rng.normal(0, 0.1, (120, 32, 32))
    fitted = gb.InvariantClassifier().fit(gears[:9], teeth[:9])
    assert fitted.score(gears[9:], teeth[9:]) > 0.95
    assert "rings" in fitted.summary().view


def test_texture_is_chosen_for_textures():
    sheets = skimage.data.brick(), skimage.data.grass(), skimage.data.gravel()
    tiles = [
        s[:480, :480].reshape(10, 48, 10, 48).swapaxes(1, 2).reshape(-1, 48, 48) for s in sheets
    ]
    X, y = np.stack(tiles, axis=1).reshape(-1, 48, 48), np.tile([0, 1, 2], 100)
    fitted = gb.InvariantClassifier().fit(X[:60], y[:60])
    assert fitted.score(X[150:], y[150:]) > 0.93
    assert fitted.summary().view_share.sel(view="texture") > 0.3


def test_classes_that_differ_only_in_brightness():
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(y[:, None, None], 1, (60, 16, 16))
    assert gb.InvariantClassifier().fit(X[:30], y[:30]).score(X[30:], y[30:]) == 1


def test_the_reranker_carries_a_set_that_outgrows_the_kernel_ridge(monkeypatch):
    monkeypatch.setattr(ensemble, "MOST_ROWS", 30)
    monkeypatch.setattr(view_selection, "MOST_ROWS", 30)
    monkeypatch.setattr(ensemble, "rows_per_image", lambda count: 1)
    data = load_digits()
    fitted = gb.InvariantClassifier(image_shape=(8, 8)).fit(data.data[:900:2], data.target[:900:2])
    assert fitted.score(data.data[1:900:2], data.target[1:900:2]) > 0.98
    assert fitted.summary().member_share.sel(member="kernel ridge") < 0.3


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (3, 2), (200, 9), (150, 170)])
def test_any_shape_is_learned(shape):
    patterns = np.random.default_rng(0).random((3, *shape))
    fitted = gb.InvariantClassifier().fit(patterns.repeat(2, axis=0), np.repeat(list("abc"), 2))
    assert fitted.predict(patterns).tolist() == list("abc")
    assert fitted.explain(patterns[1]).prediction == "b"


@pytest.mark.parametrize("labels", [[0], [4, 4, 4], [0, 1] * 100])
def test_blank_images_and_single_classes_give_even_probabilities(labels):
    blank = np.full((len(labels), 8, 8), 0.3)
    probabilities = gb.InvariantClassifier().fit(blank, labels).predict_proba(blank[:1])
    np.testing.assert_allclose(probabilities, 1 / len(set(labels)), atol=0.1)


def test_images_of_other_and_of_mixed_sizes(model, digits):
    X, y, X_test, y_test = digits
    assert (model.predict(resize(X_test, (90, 70))) == model.predict(X_test)).mean() > 0.97
    mixed = [resize(image, (130 + n, 140)) for n, image in enumerate(X)]
    fitted = gb.InvariantClassifier().fit(mixed, y)
    assert np.prod(fitted.image_shape_) < 130 * 130
    assert fitted.score([*X_test[:99], resize(X_test[99], 50)], y_test[:100]) > 0.9


def test_images_of_another_size_are_resized_a_chunk_at_a_time(model, digits, monkeypatch):
    monkeypatch.setattr("gmdbook.inputs.chunks._CHUNK_SAMPLES", 16)
    counts = []
    spy = lambda images, *size: counts.append(images.shape) or resize(images, *size)  # noqa: E731
    monkeypatch.setattr("gmdbook.invariant.sizing.resize", spy)
    model.predict(resize(digits[2][:40], 30))
    assert [shape[0] for shape in counts if shape[1:] == (30, 30)] == [16, 16, 8]


def test_partial_fit_takes_new_classes_as_if_they_had_been_there(digits):
    X, y, X_test, _ = digits
    order = np.argsort(y < 3, stable=True)
    X, y = X[order], np.array(list("abcdefghij"))[y[order]]
    stepwise = gb.InvariantClassifier().partial_fit(X[:42], y[:42]).partial_fit(X[42:], y[42:])
    at_once = gb.InvariantClassifier().fit(X, y)
    np.testing.assert_allclose(stepwise.predict_proba(X_test), at_once.predict_proba(X_test))
    assert stepwise.explain(X[50]).origin.sel(label=y[50]).item() == 50


def test_a_failed_partial_fit_leaves_the_model(model, digits):
    X, _, X_test, _ = digits
    other = copy.copy(model)
    with pytest.raises(gb.GmdbookError, match="text"):
        other.partial_fit(X[:1], ["new"])
    np.testing.assert_array_equal(other.predict(X_test[:20]), model.predict(X_test[:20]))


def test_weights_shift_the_priors():
    X, y = np.random.default_rng(0).random((60, 4)), np.arange(60) % 2
    fitted = gb.InvariantClassifier().fit(X[:40], y[:40], 1 + 99 * y[:40])
    assert fitted.predict(X[40:]).mean() > 0.9


def test_strangers_are_rejected_and_digits_are_not(model, digits):
    X_test = digits[2]
    noise = np.random.default_rng(0).random((20, 28, 28))
    blotches = ndimage.gaussian_filter(noise, (0, 2, 2))
    strangers = np.concatenate([noise, blotches, np.zeros((1, 28, 28)), 1 - X_test[:20]])
    assert model.rejects(strangers).all()
    assert model.rejects(X_test).mean() < 0.04
    assert 0.4 < model.typicality(X_test).mean() < 0.6


def test_explain_has_the_form_of_the_other_classifiers(model, digits):
    X, y, X_test, _ = digits
    shown = model.explain(X_test[0], n_references=7)
    other = gb.NeighborsClassifier().fit(X, y).explain(X_test[0], n_references=7)
    assert {name: shown[name].dims for name in other} == {name: other[name].dims for name in other}
    np.testing.assert_allclose(shown.posterior, model.predict_proba(X_test[:1])[0])
    best = shown.sel(label=shown.prediction, rank=0)
    assert best.file == f"{best.origin.item()}.png"
    np.testing.assert_array_equal(best.reference, X[best.origin.item()])
    assert (best.residual**2).sum() < ((best.image - best.reference) ** 2).sum()
    assert (shown.contribution.isel(rank=slice(6)).diff("rank") <= 0).all()
    assert (shown.origin.sel(rank=6) == -1).all()


def test_saving_pickling_and_threads_change_nothing(model, digits, tmp_path, monkeypatch):
    X, y, X_test, _ = digits
    expected = model.predict_proba(X_test)
    gb.save(model, tmp_path / "model.nc")
    copies = [gb.load(tmp_path / "model.nc"), pickle.loads(pickle.dumps(model)), model, model]
    monkeypatch.setenv("GMDBOOK_THREADS", "3")
    copies.append(gb.InvariantClassifier().fit(X, y))
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda fitted: fitted.predict_proba(X_test), copies):
            np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([np.zeros((4, 4)), np.zeros((5, 5, 2))], "channels"),
        ([np.zeros((4, 4)), np.full((5, 5), np.nan)], "NaN, first in sample 1"),
        (np.zeros((2, 4, 4, 3, 2)), "must be images"),
    ],
)
def test_bad_images_are_refused(model, X, message):
    with pytest.raises(gb.GmdbookError, match=message):
        gb.InvariantClassifier().fit(X, [0, 1])
    with pytest.raises(gb.GmdbookError, match=message):
        model.predict(X)


def test_one_image_without_a_batch_is_refused_with_a_hint(model, digits):
    with pytest.raises(gb.GmdbookError, match=r"image\[None\]"):
        model.predict(digits[0][0])


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-4])
def test_nearly_equal_images_fit(noise):
    image = gb.datasets.arrays("sample", size=16)[0][0]
    X = image + noise * np.random.default_rng(0).random((8, 16, 16))
    model = gb.InvariantClassifier().fit(X, [0, 1] * 4)
    moved = gb.Shifts(1)(X[:1])[:, 0]
    np.testing.assert_allclose(model.predict_proba(moved).sum(axis=1), 1)


@pytest.mark.parametrize("shape", [(2, 3000), (20000, 1)])
def test_long_thin_images_fit(shape):
    X = np.random.default_rng(0).random((4, *shape))
    assert gb.InvariantClassifier().fit(X, list("abcd")).score(X, list("abcd")) == 1

import joblib
import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import gmdbook as gb
from gmdbook import evaluation


@pytest.fixture(scope="module")
def few():
    X, y, _, _ = gb.datasets.arrays("sample", 12)
    return X[:60], y[:60]


@pytest.mark.parametrize(
    "model",
    [
        gb.NeighborsClassifier(gb.Tangent(), 3, background=0),
        gb.VirtualData(gb.NeighborsClassifier(), background=0),
        gb.Combination([gb.NeighborsClassifier(), gb.NeighborsClassifier(gb.Distortion())]),
        make_pipeline(gb.features.GradientOrientations(background=0), gb.NeighborsClassifier()),
    ],
)
def test_one_search_equals_a_fit_for_each_image(few, model):
    quick, slow = evaluation.leave_one_out(model, *few), evaluation.k_fold(model, *few, folds=60)
    assert (quick.fits, slow.fits) == (1, 60)
    assert quick.errors > 0
    np.testing.assert_allclose(quick.posterior, slow.posterior, atol=1e-6)


@pytest.mark.parametrize(("n_groups", "fits"), [(60, 1), (6, 6)])
def test_a_group_leaves_together(few, n_groups, fits):
    X, y = np.tile(few[0], (2, 1, 1)), np.tile(few[1], 2)
    groups = np.tile(np.arange(60) % n_groups, 2).astype(str)
    model = gb.NeighborsClassifier()
    assert evaluation.leave_one_out(model, X, y, duplicates=False).error == 0
    result = evaluation.leave_one_out(model, X, y, groups)
    wanted = cross_val_predict(model, X, y, groups=groups, cv=LeaveOneGroupOut())
    np.testing.assert_array_equal(result.predicted, wanted)
    assert result.fits == fits


@pytest.mark.parametrize("kind", ["MixtureClassifier", "LDA"])
def test_what_cannot_forget_an_image_is_fitted_anew(kind):
    rng = np.random.default_rng(0)
    noise, y = rng.random((40, 60)), np.arange(40) % 2
    model = gb.NeighborsClassifier(projection=gb.LDA()) if kind == "LDA" else getattr(gb, kind)(1)
    result = evaluation.leave_one_out(model, noise, y)
    assert clone(model).fit(noise, y).score(noise, y) > 0.85
    assert result.fits == 40
    assert result.error > 25
    with pytest.raises(gb.GmdbookError, match=r"501 times\. Use k_fold"):
        evaluation.leave_one_out(model, rng.random((501, 2)), np.arange(501) % 2)


@pytest.mark.parametrize("model", [SVC(), LogisticRegression(), gb.KernelDensityClassifier()])
def test_k_fold_agrees_with_scikit_learn(few, model):
    X, y = few[0], few[1].astype(str)
    result = evaluation.k_fold(model, X, y, 3)
    wanted = cross_val_predict(model, X.reshape(60, -1), y, cv=PredefinedSplit(result.fold))
    np.testing.assert_array_equal(result.predicted, wanted)
    assert result.error == pytest.approx(100 * np.mean(wanted != y))
    np.testing.assert_allclose(result.posterior.sum("label"), 1, atol=1e-5)


@pytest.mark.parametrize("model", [SVC(), gb.KernelDensityClassifier()])
def test_a_class_of_one_image_counts_as_an_error(model):
    X, y = [[0], [0.1], [0.2], [0.3], [9]], ["many"] * 4 + ["lone"]
    for result in (evaluation.k_fold(model, X, y, 10), evaluation.leave_one_out(model, X, y)):
        assert result.predicted.values.tolist() == ["many"] * 5
        assert result.posterior.sel(label="lone")[4] == 0


def test_images_of_mixed_sizes_reach_the_invariant_classifier(few):
    X = [np.pad(image, n % 3) for n, image in enumerate(few[0][few[1] < 2])]
    assert evaluation.k_fold(gb.InvariantClassifier(), X, few[1][few[1] < 2], 2).error < 25


def test_hold_out_keeps_positions_and_file_names(few):
    files = [f"{n}.png" for n in range(60)]
    X = xr.DataArray(few[0], {"file": ("sample", files)}, ("sample", "row", "col"))
    model = gb.NeighborsClassifier()
    result = evaluation.hold_out(model, X, few[1], 1 / 3)
    kept, held = evaluation.split(few[1], 1 / 3)
    direct = evaluation.assess(model.fit(X[kept], few[1][kept]), X[held], few[1][held])
    assert result.file.values.tolist() == [files[n] for n in held]
    np.testing.assert_array_equal(result["sample"], held)
    xr.testing.assert_equal(result.drop_vars("sample"), direct)


def test_a_sweep_names_its_dimensions_and_is_the_same_on_workers(few):
    model = gb.NeighborsClassifier(gb.Distortion())
    grid = {"distance__r": [0, 1], "distance__tangent": {"plain": None, "both": "both"}}
    table = evaluation.sweep(model, grid, *few, folds=3)
    assert table.error.dims == ("distance__r", "distance__tangent")
    tangent = evaluation.k_fold(gb.NeighborsClassifier(gb.Tangent("both")), *few, folds=3)
    assert table.error.sel(distance__r=0, distance__tangent="both") == tangent.error
    assert len(np.unique(table.error)) > 2
    with joblib.parallel_config("threading", n_jobs=2):
        xr.testing.assert_equal(evaluation.sweep(model, grid, *few, folds=3), table)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X, y: evaluation.k_fold(m, X, y[1:]), "59 labels"),
        (lambda m, X, y: evaluation.k_fold(m, X, y, folds=1), "folds"),
        (lambda m, X, y: evaluation.k_fold(m, X, y, groups=0 * y), "two groups"),
        (lambda m, X, y: evaluation.k_fold(m, X, y, groups=y[1:]), "groups must have"),
        (lambda m, X, y: evaluation.k_fold(m, X, y, groups=y * np.nan), "groups has no value"),
        (lambda m, X, y: evaluation.k_fold("nearest", X, y), "classifier needs"),
        (lambda m, X, y: evaluation.hold_out(m, X, y, share=1), "share"),
        (lambda m, X, y: evaluation.assess(m.fit(X, y), X, y.astype(str)), "true labels are like"),
        (lambda m, X, y: evaluation.sweep(m, {"radius": [1]}, X, y), "radius"),
        (lambda m, X, y: evaluation.sweep(m, {"n_neighbors": 1}, X, y), "list of values"),
    ],
)
def test_bad_input_is_refused_by_name(few, call, message):
    with pytest.raises(gb.GmdbookError, match=message):
        call(gb.NeighborsClassifier(), *few)

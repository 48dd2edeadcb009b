import naive
import numpy as np
import pytest
import xarray as xr
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

import gmdbook as gb


def test_matches_scikit_learn(digits):
    X, y, X_test, _ = digits
    ours = gb.NeighborsClassifier(n_neighbors=5).fit(X, y)
    theirs = KNeighborsClassifier(5).fit(X.reshape(len(X), -1), y)
    flat = X_test.reshape(len(X_test), -1)
    np.testing.assert_allclose(ours.predict_proba(X_test), theirs.predict_proba(flat), atol=1e-6)
    distances, numbers = theirs.kneighbors(flat)
    np.testing.assert_allclose(ours.kneighbors(flat)[0], distances**2, rtol=1e-4)
    np.testing.assert_array_equal(ours.kneighbors(X_test, return_distance=False), numbers)


def test_a_tied_vote_goes_to_the_nearer_class():
    model = gb.NeighborsClassifier(n_neighbors=2).fit([[0], [10]], ["b", "a"])
    assert model.predict([[4], [6]]).tolist() == ["b", "a"]


def test_priors_and_weights_scale_the_votes():
    X, y = [[0], [1], [2], [3]], [0, 1, 1, 1]
    uniform = gb.NeighborsClassifier(n_neighbors=3, priors="uniform").fit(X, y)
    np.testing.assert_allclose(uniform.predict_proba([[0]]), [[0.6, 0.4]])
    weighted = gb.NeighborsClassifier(n_neighbors=3).fit(X, y, sample_weight=[6, 1, 1, 1])
    np.testing.assert_allclose(weighted.predict_proba([[0]]), [[0.75, 0.25]])


def test_variances_weight_the_pixels(digits):
    X, y, X_test = digits[0][:100], digits[1][:100], digits[2][:5]
    variances = naive.within_class_variances(X, y).mean(axis=0)
    variances = np.maximum(variances, 0.2 * variances.mean()).reshape(16, 16)
    expected = naive.all_pairs(naive.euclidean_distance, X_test, X, variances=variances)
    model = gb.NeighborsClassifier(covariance="diag", variance_floor=0.2).fit(X, y)
    np.testing.assert_allclose(model.kneighbors(X_test)[0][:, 0], expected.min(axis=1), rtol=1e-4)


def test_a_grid_search_reaches_the_distance_without_changing_the_default(digits):
    grid = {"distance__threshold": [1e-6, None]}
    search = GridSearchCV(gb.NeighborsClassifier(), grid, cv=2).fit(
        digits[0][:200], digits[1][:200]
    )
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    changed = gb.NeighborsClassifier().set_params(distance__threshold=3)
    assert changed.distance == gb.Euclidean(3)
    assert gb.NeighborsClassifier().distance == gb.Euclidean()


@pytest.mark.parametrize("candidates", [None, 20])
def test_explanations_name_the_files_of_the_best_references(digits, candidates):
    X, y, image = digits[0][:300], digits[1][:300], digits[2][0]
    files = [f"{number}.png" for number in range(300)]
    named = xr.DataArray(X, {"file": ("sample", files)}, ("sample", "row", "col"))
    model = gb.NeighborsClassifier(gb.Tangent(), candidates=candidates).fit(named, y)
    shown = model.explain(image, n_references=2)
    distances = gb.Tangent()(image[None], X)[0]
    for label in range(10):
        best = np.argsort(np.where(y == label, distances, np.inf))[:2]
        own = shown.sel(label=label)
        assert own.file.values.tolist() == [files[number] for number in best]
        np.testing.assert_array_equal(own.reference, X[best])
        np.testing.assert_allclose((own.residual**2).sum(("row", "col")), distances[best], 1e-3)
    assert shown.prediction == model.predict(image[None])[0]


def test_an_explanation_marks_references_that_a_class_lacks():
    shown = gb.NeighborsClassifier().fit([[0], [1], [5]], [0, 0, 1]).explain([2], n_references=2)
    assert shown.origin.values.tolist() == [[1, 0], [2, -1]]
    assert shown.distance.isnull().sum() == 1


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("distance", "allowed"), [(gb.Euclidean(), [113]), (gb.Tangent("both"), range(63))]
)
def test_usps_errors(distance, allowed):
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    assert (gb.NeighborsClassifier(distance).fit(X, y).predict(X_test) != y_test).sum() in allowed

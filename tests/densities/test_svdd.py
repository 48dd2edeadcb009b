import pickle
import tracemalloc

import naive
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.svm import OneClassSVM
from sklearn.utils import estimator_checks

import gmdbook as gb
from gmdbook.densities.svdd import sphere_solver


def multipliers(model, count):
    beta = np.zeros(count)
    beta[model.support_] = model.dual_coef_
    return beta


def kernel_matrix(X, distance, q):
    distances = gb.pairwise_distances(X, X, distance).astype(float)
    return np.exp(-q * (distances + distances.T) / 2)


@pytest.mark.parametrize(("q", "C"), [(0.02, 1), (0.1, 0.01), (0.1, 1 / 400), (1.5, 1)])
def test_matches_the_one_class_svm(digits, q, C):
    X, X_test = digits[0][:800].reshape(800, -1), digits[2].reshape(200, -1)
    ours = gb.SVDD(q=q, C=C, tol=1e-6).fit(X)
    theirs = OneClassSVM(gamma=q, nu=1 / (800 * C), tol=1e-9).fit(X)
    expected = np.zeros(800)
    expected[theirs.support_] = C * theirs.dual_coef_[0]
    np.testing.assert_allclose(multipliers(ours, 800), expected, atol=2e-3 * expected.max())
    decisions = 2 * C * theirs.decision_function(X_test)
    np.testing.assert_allclose(ours.decision_function(X_test), decisions, atol=2e-5 * ours.offset_)


@pytest.mark.parametrize("C", [1, 0.02])
@pytest.mark.parametrize(
    "distance",
    [gb.Euclidean(0.1), gb.Cosine(), gb.Tangent(), gb.Tangent("both"), gb.Distortion()],
    ids=repr,
)
def test_kkt_conditions_hold_for_every_distance(digits, distance, C):
    X = digits[0][:150]
    model = gb.SVDD(distance, C=C, false_alarms=None).fit(X)
    beta, kernel = multipliers(model, 150), kernel_matrix(X, distance, model.q_)
    assert beta.sum() == pytest.approx(1) and beta.min() >= 0 and beta.max() <= C
    assert naive.sphere_violation(kernel, beta, C) < 2e-4
    np.testing.assert_allclose(model.score_samples(X), 2 * kernel @ beta, rtol=1e-4)
    assert (beta[model.predict(X) == -1] == C).all()
    assert (model.predict(X) == -1).any() == (C < 1)


def test_an_indefinite_kernel_ends_in_a_local_minimum(digits):
    X, q = digits[0][:500], 0.005
    kernel = kernel_matrix(X, gb.Tangent(), q)
    assert np.linalg.eigvalsh(kernel)[0] < -1e-3
    model = gb.SVDD(gb.Tangent(), q=q).fit(X)
    assert naive.sphere_violation(kernel, multipliers(model, 500), 1) < 2e-4


@pytest.mark.parametrize("seed", range(12))
def test_kkt_conditions_hold_on_random_problems(seed):
    rng = np.random.default_rng(seed)
    count, q = rng.integers(2, 900), 10 ** rng.uniform(-2, 2)
    X = rng.normal(size=(count, rng.integers(1, 9))).round(seed % 3)
    weights = rng.uniform(0.2, 3, count)
    C = 1 / (weights.sum() * rng.uniform(0.001, 0.95))
    beta = multipliers(gb.SVDD(q=q, C=C).fit(X, sample_weight=weights), count)
    assert beta.sum() == pytest.approx(1) and (beta <= C * weights).all()
    assert naive.sphere_violation(kernel_matrix(X, gb.Euclidean(), q), beta, C * weights) < 3e-4


def test_radius_and_energy_follow_the_equations():
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = gb.SVDD(q=0.7, C=0.1, tol=1e-6).fit(X)
    between = gb.pairwise_distances(model.support_vectors_, model.support_vectors_)
    distances = gb.pairwise_distances(X, model.support_vectors_)
    energy = np.array([naive.sphere_energy(d, between, model.dual_coef_, 0.7) for d in distances])
    np.testing.assert_allclose(model.system_.energy(X), energy, atol=1e-6)
    np.testing.assert_allclose(model.decision_function(X), model.radius_**2 - energy, atol=1e-5)
    on_sphere = model.support_[model.dual_coef_ < 0.1]
    np.testing.assert_allclose(energy[on_sphere], model.radius_**2, atol=1e-5)


def test_the_least_price_gives_equal_multipliers():
    model = gb.SVDD(C=1 / 49).fit(np.random.default_rng(0).normal(size=(49, 3)))
    np.testing.assert_allclose(model.dual_coef_, np.full(49, 1 / 49))


def test_a_weight_counts_as_repetition():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(60, 3)), rng.integers(0, 4, 60)
    weighted = gb.SVDD(C=0.03, tol=1e-7).fit(X, sample_weight=weights)
    repeated = gb.SVDD(C=0.03, tol=1e-7).fit(X.repeat(weights, axis=0))
    np.testing.assert_allclose(weighted.score_samples(X), repeated.score_samples(X), rtol=1e-4)
    assert weights[weighted.support_].all()


def test_a_small_cache_gives_the_same_sphere_in_less_memory(monkeypatch):
    X = np.random.default_rng(0).normal(size=(3000, 8))
    whole = gb.SVDD(q=1).fit(X)
    assert len(whole.support_) > 2000
    monkeypatch.setattr(sphere_solver, "KEPT_BYTES", 3 << 20)
    tracemalloc.start()
    cramped = gb.SVDD(q=1).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 3000**2 / 2
    np.testing.assert_allclose(cramped.score_samples(X), whole.score_samples(X), rtol=1e-3)


def test_a_solver_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(sphere_solver, "_MOST_SWEEPS", 1)
    with pytest.warns(ConvergenceWarning, match="tol"):
        gb.SVDD().fit(np.random.default_rng(0).normal(size=(100, 3)))


def test_novel_digits_score_lower_however_grey_is_coded(digits):
    X, y, X_test, y_test = digits
    scores = gb.SVDD(gb.Tangent()).fit(X[y == 0]).score_samples(X_test)
    assert roc_auc_score(y_test == 0, scores) > 0.95
    inverted = gb.SVDD(gb.Tangent()).fit(255 - 255 * X[y == 0]).score_samples(255 - 255 * X_test)
    np.testing.assert_allclose(inverted, scores, rtol=2e-3)


def test_far_outliers_keep_their_order():
    scores = gb.SVDD(q=1).fit([[0.0], [1.0]]).score_samples([[12], [15], [20]])
    assert scores[0] > scores[1] > scores[2] > 0


@pytest.mark.parametrize("X", [np.ones((1, 3)), np.ones((5, 3))])
def test_a_single_place_is_a_sphere_of_no_radius(X):
    model = gb.SVDD().fit(X)
    assert model.radius_ == 0
    assert model.predict([[1, 1, 1], [1, 2, 1]]).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": 0.09}, "at least 1/N = 0.1"),
        ({"C": np.nan}, "at least 1/N"),
        ({"q": 0}, "above 0"),
        ({"q": -1.0}, "above 0"),
        ({"q": "scale"}, '"auto"'),
        ({"tol": 0}, "tol"),
        ({"false_alarms": 5}, "share"),
        ({"distance": "rbf"}, "distance"),
    ],
)
def test_refusals_name_the_valid_range(options, message):
    with pytest.raises(gb.GmdbookError, match=message):
        gb.SVDD(**options).fit(np.eye(10))


def test_threads_pickles_and_files_change_nothing(digits, tmp_path, monkeypatch):
    X, _, X_test, _ = digits
    monkeypatch.setenv("GMDBOOK_THREADS", "1")
    model = gb.SVDD(gb.Tangent(), C=0.01).fit(X[:700])
    scores = model.decision_function(X_test)
    gb.save(model, tmp_path / "sphere.nc")
    monkeypatch.setenv("GMDBOOK_THREADS", "3")
    again = gb.SVDD(gb.Tangent(), C=0.01).fit(X[:700])
    for other in again, gb.load(tmp_path / "sphere.nc"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(other.decision_function(X_test), scores)


def test_scikit_learn_checks():
    expected = {
        "check_sample_weight_equivalence_on_dense_data": "it holds to tol only, as tested above",
    }
    estimator_checks.check_estimator(gb.SVDD(), expected_failed_checks=expected, on_skip=None)
    estimator_checks.check_outliers_train("SVDD", gb.SVDD(C=0.03))
    estimator_checks.check_outliers_fit_predict("SVDD", gb.SVDD(C=0.03))


def test_a_score_does_not_depend_on_the_place_in_the_batch():
    X = np.random.default_rng(0).normal(size=(37, 3))
    model = gb.SVDD().fit(X)
    alone = [model.score_samples(x[None])[0] for x in X]
    np.testing.assert_array_equal(model.score_samples(X), alone)

import pickle
import tracemalloc

import naive
import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn import mixture
from sklearn.utils.estimator_checks import check_estimator

import gmdbook as gb
from gmdbook.densities.mixtures import loops, samples
from gmdbook.densities.mixtures.neighbourhoods import linked_pixels, structured_covariance

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
KINDS = [(shape, pooled) for shape in ("spherical", "diag", "full") for pooled in (True, False)]


def blobs(count=600, dimensions=5, n_blobs=4, apart=3.0, seed=0):
    rng = np.random.default_rng(seed)
    centres = apart * rng.standard_normal((n_blobs, dimensions))
    noise = rng.standard_normal((count, dimensions)) * rng.uniform(0.5, 1.5, dimensions)
    return (centres[np.arange(count) % n_blobs] + noise).astype(np.float32).astype(float)


def literal_terms(model, X):
    count, dimensions = model.means_.shape
    covariances = [model.covariances_] * count if model.pooled else model.covariances_
    if model.covariance == "spherical":
        covariances = [np.full(dimensions, variance) for variance in covariances]
    return naive.weighted_log_gaussians(X, model.weights_, model.means_, covariances)


def test_scikit_learns_checks():
    reason = "It asks for 1e-7 in float32, and for components in the same order."
    expected = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(gb.GaussianMixture(2), expected_failed_checks=expected, on_skip=None)


@pytest.mark.parametrize(
    ("shape", "pooled", "kind"),
    [
        ("diag", False, "diag"),
        ("spherical", False, "spherical"),
        ("full", False, "full"),
        ("full", True, "tied"),
    ],
)
@pytest.mark.parametrize(("count", "apart"), [(4, 3.0), (24, 0.3)], ids=["sparse", "dense"])
def test_em_matches_scikit_learn_from_equal_starts(shape, pooled, kind, count, apart):
    X = blobs(4000, apart=apart)
    weights = np.arange(1, count + 1) / np.arange(1, count + 1).sum()
    start = {"diag": np.ones((count, 5)), "spherical": np.ones(count), "tied": np.eye(5)}.get(
        kind, np.tile(np.eye(5), (count, 1, 1))
    )
    shared = {"means_init": X[:count], "weights_init": weights, "max_iter": 6, "tol": 0}
    ours = gb.GaussianMixture(count, shape, pooled, covariances_init=2 * start, **shared).fit(X)
    peer = mixture.GaussianMixture(
        count, covariance_type=kind, precisions_init=start / 2, reg_covar=0, **shared
    )
    peer.set_params(init_params="random_from_data").fit(X)
    np.testing.assert_allclose(ours.weights_, peer.weights_, rtol=1e-4)
    np.testing.assert_allclose(ours.means_, peer.means_, atol=1e-4)
    np.testing.assert_allclose(ours.covariances_, peer.covariances_, atol=1e-4)
    np.testing.assert_allclose(ours.score_samples(X), peer.score_samples(X), atol=1e-3)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-4)
    assert ours.history_[-1] == pytest.approx(peer.lower_bound_, abs=1e-4)
    assert (ours.aic(X), ours.bic(X)) == pytest.approx((peer.aic(X), peer.bic(X)), rel=1e-5)


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("count", [3, 30])
def test_a_pooled_step_follows_the_equations(hard, count):
    X = blobs(apart=1)
    start = np.full(count, 1 / count), X[:count], np.full((count, 5), 2.0)
    counts, means, covariances = naive.em_step(X, *start, hard)
    model = gb.GaussianMixture(
        max_iter=1, means_init=start[1], covariances_init=start[2][0], maximum_approximation=hard
    ).fit(X)
    np.testing.assert_allclose(model.means_, means, atol=1e-5)
    np.testing.assert_allclose(model.weights_, counts / len(X), atol=1e-6)
    pooled = np.diag(np.average(covariances, axis=0, weights=counts))
    np.testing.assert_allclose(model.covariances_, pooled, rtol=1e-5)
    reduce = np.max if hard else logsumexp
    np.testing.assert_allclose(
        model.score_samples(X), reduce(literal_terms(model, X), axis=1), 1e-5
    )


@pytest.mark.parametrize(("shape", "pooled"), KINDS)
def test_scores_are_literal_and_the_likelihood_never_falls(shape, pooled):
    rng = np.random.default_rng(len(shape) + pooled)
    for dimensions in (1, 16, int(rng.integers(17, 70))):
        X = blobs(2000, dimensions, apart=1)
        model = gb.GaussianMixture(int(rng.integers(2, 7)), shape, pooled, max_iter=8, tol=0).fit(X)
        terms = literal_terms(model, X)
        np.testing.assert_allclose(model.score_samples(X), logsumexp(terms, axis=1), 1e-4, 1e-3)
        assert np.mean(model.predict(X) == terms.argmax(axis=1)) > 0.995
        assert min(np.diff(stage.history).min(initial=0) for stage in model.stages_) > -1e-4


@pytest.mark.parametrize(("shape", "pooled"), KINDS)
def test_float32_far_from_the_origin_and_far_apart(shape, pooled):
    rng = np.random.default_rng(0)
    centres = np.array([[1e5] * 3, [1e5 + 5e3] * 3])
    X = (centres[np.arange(2000) % 2] + rng.standard_normal((2000, 3))).astype(np.float32)
    model = gb.GaussianMixture(2, shape, pooled).fit(X)
    np.testing.assert_allclose(np.sort(model.means_, axis=0), centres, rtol=0, atol=0.15)
    assert np.max(model.covariances_) == pytest.approx(1, abs=0.2)
    np.testing.assert_allclose(
        model.score_samples(X), logsumexp(literal_terms(model, X), 1), 0, 0.02
    )


@pytest.mark.parametrize(("shape", "pooled"), KINDS)
@pytest.mark.parametrize("init", ["split", "random"])
def test_degenerate_data_gives_a_finite_model(shape, pooled, init):
    X = blobs(12, 30)
    X[:, :10] = 7
    for data in (X, X[:1], np.repeat(X[:3], 20, axis=0), np.zeros((9, 4)), 1e12 * X, 1e-12 * X):
        model = gb.GaussianMixture(32, shape, pooled, init, max_iter=5).fit(data)
        assert len(model.weights_) <= len(data)
        assert model.weights_.sum() == pytest.approx(1)
        scale = np.abs(data).max()
        np.testing.assert_allclose(model.weights_ @ model.means_, data.mean(0), 0, 1e-4 * scale)
        assert np.isfinite(model.score_samples(np.vstack([data, np.full_like(data, 1e14)]))).all()


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize(("apart", "screened"), [(4.0, True), (0.0, False)])
def test_screening_many_features_changes_no_score_or_step(monkeypatch, hard, apart, screened):
    X, rng = blobs(300, 131, 37, apart), np.random.default_rng(1)
    means = X[:37].copy()
    means[1] = means[0] + 0.01  # Two components share their samples.
    start = np.full(37, 1 / 37), means, rng.uniform(1, 2, (37, 131))
    start[2][1] = start[2][0]
    model = gb.GaussianMixture(pooled=False, max_iter=0, maximum_approximation=hard)
    model.set_params(means_init=means, covariances_init=start[2]).fit(X)
    done, screen = [], loops.screened_tile
    monkeypatch.setattr(loops, "screened_tile", lambda *a: done.append(screen(*a)) or done[-1])
    new = np.vstack([X, np.full(131, 1e9)])
    terms = literal_terms(model, new)
    scores = (np.max if hard else logsumexp)(terms, axis=1)
    np.testing.assert_allclose(model.score_samples(new), scores, 1e-5)
    assert (sum(done) == len(new)) == screened
    shares = np.eye(37)[terms.argmax(axis=1)] if hard else np.exp(terms - scores[:, None])
    np.testing.assert_allclose(model.predict_proba(new), shares, atol=1e-3)
    counts, means, _ = naive.em_step(X, *start, False)
    model.set_params(max_iter=1, maximum_approximation=False).fit(X)
    np.testing.assert_allclose(model.means_, means[counts > 1e-10 * len(X)], atol=2e-3)


@pytest.mark.parametrize(("count", "dimensions"), [(7, 3), (135, 48), (300, 101)])
def test_a_step_of_overlapping_components_with_two_far_ones_is_literal(count, dimensions):
    X = blobs(count, dimensions, apart=0)
    X = np.vstack([X, X[:3] + 300, X[:3] - 300])
    start = np.full(8, 1 / 8), X[[*range(6), -4, -1]], np.full((8, dimensions), 4.0 * dimensions)
    _, means, covariances = naive.em_step(X, *start)
    model = gb.GaussianMixture(pooled=False, max_iter=1, variance_floor=1e-12)
    model.set_params(means_init=start[1], covariances_init=start[2]).fit(X)
    np.testing.assert_allclose(model.means_, means, 1e-6, 1e-4)
    np.testing.assert_allclose(model.covariances_, np.einsum("idd->id", covariances), 1e-3)


def test_features_of_very_different_size_keep_their_own_variance():
    X = blobs(n_blobs=1) * [1e-5, 1e-2, 1, 1e2, 1e4]
    np.testing.assert_allclose(gb.GaussianMixture(1).fit(X).covariances_, X.var(axis=0), rtol=1e-4)


def test_every_stage_is_what_a_shorter_run_gives():
    X = blobs()
    model = gb.GaussianMixture(6).fit(X)
    assert model.stage_sizes_ == [1, 2, 4, 6]
    np.testing.assert_array_equal(
        model.with_settings(n_densities=4).means_, gb.GaussianMixture(4).fit(X).means_
    )
    assert len(model.means_) == 6
    with pytest.raises(gb.GmdbookError, match=r"\[1, 2, 4, 6\]"):
        model.with_settings(n_densities=3)
    with pytest.raises(gb.GmdbookError, match="new fit"):
        model.with_settings(covariance="full")


def test_only_components_with_enough_samples_are_split():
    X = blobs(40)
    sizes = [len(gb.GaussianMixture(64, n_split=n).fit(X).means_) for n in (41, 40, 4)]
    assert sizes[0] == 1
    assert sizes[1] == 2
    assert 10 < sizes[2] < 30


def test_weights_act_as_repeats():
    X = blobs(200)
    weights = np.random.default_rng(0).integers(0, 4, 200)
    weighted = gb.GaussianMixture(4, pooled=False).fit(X, sample_weight=weights)
    repeated = gb.GaussianMixture(4, pooled=False).fit(X.repeat(weights, axis=0))
    np.testing.assert_allclose(weighted.score_samples(X), repeated.score_samples(X), atol=1e-3)


def test_a_warm_start_carries_on():
    X = blobs(apart=1)
    settings = {"n_densities": 5, "init": "random", "tol": 0}
    resumed = gb.GaussianMixture(max_iter=2, warm_start=True, **settings).fit(X).fit(X).fit(X)
    whole = gb.GaussianMixture(max_iter=6, **settings).fit(X)
    np.testing.assert_allclose(resumed.means_, whole.means_, atol=1e-5)
    with pytest.raises(gb.GmdbookError, match="warm_start"):
        resumed.fit(X[:, :2])


def test_the_seed_decides_and_the_threads_and_the_memory_budget_do_not(monkeypatch):
    X = blobs(20_000, 20, 30)

    def means(seed):
        return gb.GaussianMixture(32, init="random", max_iter=3, random_state=seed).fit(X).means_

    first = means(1)
    monkeypatch.setenv("GMDBOOK_THREADS", "3")
    monkeypatch.setattr(samples, "KEPT_BYTES", 0)
    np.testing.assert_array_equal(means(1), first)
    assert not np.allclose(means(2), first)


@pytest.mark.parametrize("init", ["split", "random"])
def test_validation_finds_the_density_count(init):
    X = blobs(400, 10, n_blobs=4, apart=4)
    assert len(gb.GaussianMixture("auto", "full", False, init).fit(X).means_) in (4, 8)


@pytest.mark.parametrize(("shape", "pooled"), KINDS)
def test_samples_follow_the_mixture(shape, pooled):
    X = 50 + 10 * blobs() @ np.triu(np.ones((5, 5)))
    model = gb.GaussianMixture(2, shape, pooled).fit(X)
    drawn, chosen = model.sample(20_000)
    assert np.mean(chosen == 0) == pytest.approx(model.weights_[0], abs=0.02)
    wanted = model.covariances_ if pooled else model.covariances_[0]
    wanted = wanted if shape == "full" else wanted * np.eye(5)
    np.testing.assert_allclose(np.cov(drawn[chosen == 0].T), wanted, atol=0.08 * wanted.max())
    np.testing.assert_allclose(drawn[chosen == 0].mean(axis=0), model.means_[0], atol=3)


def test_no_matrix_of_samples_by_components_is_held():
    X = blobs(40_000, 8, 100).astype(np.float32)
    model = gb.GaussianMixture(1024, pooled=False, init="random", max_iter=1).fit(X[:2000])
    tracemalloc.start()
    model.fit(X).score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(X) * 1024 / 4


@pytest.mark.parametrize(("name", "links"), [("n1", 2 * 6 * 5), ("n2", 2 * 6 * 5 + 2 * 5 * 5)])
def test_a_structured_covariance_is_right_on_the_bands_and_its_inverse_is_zero_elsewhere(
    digits, name, links
):
    patches = digits[0][:, 5:11, 5:11]
    empirical = np.cov(patches.reshape(-1, 36).T, bias=True)
    bands = np.zeros((36, 36), bool)
    bands[linked_pixels((6, 6), name)] = True
    assert bands.sum() == 36 + 2 * links
    assert not bands[5, 6]
    fitted = gb.GaussianMixture(1, name).fit(patches)
    for covariance in (structured_covariance(empirical, (6, 6), name), fitted.covariances_):
        np.testing.assert_allclose(covariance[bands], empirical[bands], atol=1e-5)
        np.testing.assert_allclose(np.linalg.inv(covariance)[~bands], 0, atol=1e-6)
    assert fitted.n_parameters_ == 36 + 36 + links


def test_saving_and_pickling_keep_every_stage(tmp_path):
    X = blobs()
    model = gb.GaussianMixture(4, "full", False).fit(X)
    gb.save(model, tmp_path / "mixture.nc")
    for copy in (gb.load(tmp_path / "mixture.nc"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.score_samples(X), model.score_samples(X))
        assert len(copy.with_settings(n_densities=2).means_) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_densities": 0}, "n_densities"),
        ({"n_densities": "many"}, "n_densities"),
        ({"covariance": "tied"}, "covariance"),
        ({"covariance": "n1"}, "image_shape"),
        ({"pooled": "class"}, "pooled"),
        ({"init": "kmeans"}, "init"),
        ({"variance_floor": 0}, "variance_floor"),
        ({"random_state": "x"}, "random_state"),
        ({"means_init": np.zeros((2, 3))}, "means_init"),
        ({"means_init": np.zeros((2, 5)), "weights_init": [1, 0]}, "weights_init"),
        ({"means_init": np.zeros((2, 5)), "covariances_init": -np.ones(5)}, "definite"),
        ({"weights_init": [0.5, 0.5]}, "need means_init"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(gb.GmdbookError, match=message):
        gb.GaussianMixture(**settings).fit(blobs(20))


def test_matrices_too_large_for_memory_are_refused():
    with pytest.raises(gb.GmdbookError, match="limit"):
        gb.GaussianMixture(1, "full").fit(np.eye(3, 20_000))

import functools

import naive
import numpy as np
import pytest

import gmdbook as gb


@pytest.mark.parametrize("pooling", ["global", "class"])
@pytest.mark.parametrize("covariance", ["spherical", "diag"])
@pytest.mark.parametrize("side", [None, "both"])
def test_posteriors_equal_bayes_rule(digits, pooling, covariance, side):
    X, y, X_test = digits[0][:47], digits[1][:47] % 3, digits[2][:4]
    variances = naive.within_class_variances(X, y)
    pooled = np.average(variances, axis=0, weights=np.bincount(y))
    if pooling == "global":
        variances[:] = pooled
    if covariance == "spherical":
        variances[:] = variances.mean(axis=1, keepdims=True)
    variances = 3 * np.maximum(variances, 0.3 * pooled.mean())
    literal = functools.partial(naive.tangent_distance, side=side)
    priors = [0.2, 0.3, 0.5]
    expected = naive.kernel_log_posteriors(
        literal if side else naive.euclidean_distance, X, y, X_test, variances, priors
    )
    settings = {"covariance": covariance, "pooling": pooling, "variance_floor": 0.3}
    distance = gb.Tangent(side) if side else gb.Euclidean()
    model = gb.KernelDensityClassifier(distance, 3, priors=priors, **settings).fit(X, y)
    np.testing.assert_allclose(model.predict_log_proba(X_test), expected, atol=5e-3)


def test_narrow_kernels_give_the_nearest_neighbour(digits):
    X, y, X_test, _ = digits
    narrow = gb.KernelDensityClassifier(alpha=1e-4).fit(X, y)
    nearest = gb.NeighborsClassifier().fit(X, y)
    np.testing.assert_array_equal(narrow.predict(X_test), nearest.predict(X_test))
    assert np.isfinite(narrow.predict_log_proba(X_test)).all()


@pytest.mark.parametrize("count", [300, 3000])
@pytest.mark.parametrize("dimensions", [2, 30])
def test_the_automatic_alpha_is_near_the_best_on_new_data(count, dimensions):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, count + 2000)
    X = rng.normal(size=(len(y), dimensions)) + y[:, None] * 2.5 / np.sqrt(dimensions)

    def brier_score(alpha):
        model = gb.KernelDensityClassifier(alpha=alpha).fit(X[:count], y[:count])
        return np.mean((model.predict_proba(X[count:])[:, 1] - y[count:]) ** 2)

    assert brier_score("auto") < 1.1 * min(map(brier_score, 2.0 ** np.arange(-7, 5)))


def test_a_shortlist_keeps_the_probabilities_and_leaves_none_at_zero(digits):
    X, y, X_test, _ = digits
    exact, listed = (
        gb.KernelDensityClassifier(gb.Tangent(), 2, candidates).fit(X, y).predict_log_proba(X_test)
        for candidates in (None, 100)
    )
    assert np.abs(np.exp(exact) - np.exp(listed)).mean() < 1e-3
    assert np.isfinite(listed).all()


def test_weights_act_as_repeats(digits):
    X, y, X_test = digits[0][:60], digits[1][:60], digits[2][:10]
    weights = np.random.default_rng(0).integers(1, 4, 60)
    weighted = gb.KernelDensityClassifier(alpha=9, covariance="diag").fit(X, y, weights)
    repeated = gb.KernelDensityClassifier(alpha=9, covariance="diag")
    repeated.fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(
        weighted.predict_log_proba(X_test), repeated.predict_log_proba(X_test), atol=1e-3
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha", 0),
        ("alpha", "best"),
        ("candidates", 0),
        ("priors", [1]),
        ("priors", "equal"),
        ("covariance", "full"),
        ("pooling", "none"),
        ("variance_floor", 0),
        ("projection", "pca"),
        ("variance_from", 3),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(gb.GmdbookError, match=name):
        gb.KernelDensityClassifier(**{name: value}).fit([[0], [1]], [0, 1])


def test_posteriors_keep_their_precision_within_far_clusters(digits):
    X = np.concatenate([digits[0][:60], digits[0][60:120] + 1000])
    X_test, y = np.concatenate([digits[2][:4], digits[2][4:8] + 1000]), np.arange(120) % 2
    variances = np.full((2, 256), 1e-6 * naive.within_class_variances(X, y).mean())
    expected = naive.kernel_log_posteriors(
        naive.euclidean_distance, X, y, X_test, variances, [0.5, 0.5]
    )
    model = gb.KernelDensityClassifier(alpha=1e-6).fit(X, y)
    np.testing.assert_allclose(model.predict_log_proba(X_test), expected, atol=5e-3)

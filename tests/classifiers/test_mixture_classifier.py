import tracemalloc

import naive
import numpy as np
import pytest
from scipy import linalg
from scipy.special import logsumexp
from sklearn.ensemble import AdaBoostClassifier
from sklearn.utils.estimator_checks import check_estimator

import gmdbook as gb

Mixtures = gb.MixtureClassifier


@pytest.fixture(scope="module")
def points():
    """Three overlapping classes of two clusters each."""
    rng = np.random.default_rng(0)
    clusters = rng.integers(6, size=450)
    X = 1.5 * rng.standard_normal((6, 4))[clusters] + rng.standard_normal((450, 4)) * [1, 2, 1, 0.5]
    return X.astype(np.float32).astype(float), clusters % 3


def error(model, digits):
    return 100 - 100 * model.score(*digits[2:])


def test_scikit_learns_checks():
    reason = "It asks for 1e-7, and the densities are float32."
    expected = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(Mixtures(2), expected_failed_checks=expected, on_skip=None)


@pytest.mark.parametrize("pooling", ["global", "class", "none"])
@pytest.mark.parametrize("shape", ["spherical", "diag", "full"])
def test_a_step_and_the_posteriors_follow_the_equations(points, shape, pooling):
    X, y = points
    model = Mixtures(2, shape, pooling, variance_floor=1e-9, warm_start=True).fit(X, y)
    labels = model.density_labels_

    def matrices():
        each = {"global": [model.covariances_] * 6, "none": model.covariances_}.get(pooling)
        each = model.covariances_[labels] if each is None else each
        return np.array([own if shape == "full" else own * np.eye(4) for own in each])

    before = model.weights_, model.means_, matrices()
    terms = naive.weighted_log_gaussians(X, *before)
    joint = np.stack([logsumexp(terms[:, labels == k], axis=1) for k in range(3)], axis=1)
    through_references = model.references_.class_scores(X.astype(np.float32)).log_sum
    np.testing.assert_allclose(through_references, joint, atol=1e-3)
    joint += np.log(np.bincount(y) / len(y))
    np.testing.assert_allclose(model.score_samples(X), logsumexp(joint, axis=1), atol=1e-4)
    posteriors = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    np.testing.assert_allclose(model.predict_proba(X), posteriors, atol=1e-4)

    steps = [naive.em_step(X[y == k], *(part[labels == k] for part in before)) for k in range(3)]
    counts, means, covariances = map(np.concatenate, zip(*steps, strict=True))
    owners = {"global": 0 * labels, "class": labels, "none": np.arange(6)}[pooling]
    wanted = np.array([np.average(covariances, 0, counts * (owners == own)) for own in owners])
    if shape != "full":
        variances = np.einsum("idd->id", wanted)
        variances = variances if shape == "diag" else variances.mean(axis=1, keepdims=True)
        wanted = variances[:, None] * np.eye(4)
    model.set_params(max_iter=1).fit(X, y)
    np.testing.assert_allclose(model.means_, means, atol=1e-4)
    np.testing.assert_allclose(matrices(), wanted, atol=1e-4)


@pytest.mark.parametrize("constant", ["global", "density"])
def test_an_mmi_step_follows_the_printed_equations(points, constant):
    X, y = points
    settings = {"n_densities": 2, "priors": "uniform", "variance_floor": 0.01}
    start = Mixtures(**settings).fit(X, y)
    floor = 0.01 * np.diag(naive.scatter_matrices(X, y)[0]).mean()
    parameters = start.density_labels_, start.weights_, start.means_, start.covariances_
    criterion, *wanted = naive.mmi_step(X, y, *parameters, floor, 5, constant == "density")
    model = Mixtures(training="mmi", mmi_iter=1, step_constant=constant, **settings).fit(X, y)
    assert model.mmi_history_[0] == pytest.approx(criterion / len(y), rel=1e-5)
    for found, literal in zip(
        (model.weights_, model.means_, model.covariances_), wanted, strict=True
    ):
        np.testing.assert_allclose(found, literal, atol=1e-5)
    assert np.abs(model.means_ - start.means_).max() > 1e-2


def test_a_step_constant_per_density_climbs_faster_and_is_saved(digits, tmp_path):
    X, y = digits[0][:1000], digits[1][:1000]
    one, own = (
        Mixtures(4, training="mmi", mmi_iter=5, step_constant=constant).fit(X, y)
        for constant in ("global", "density")
    )
    assert np.diff(own.mmi_history_).min() >= 0
    assert own.mmi_history_[-1] > one.mmi_history_[-1]
    gb.save(own, tmp_path / "model.nc")
    loaded = gb.load(tmp_path / "model.nc")
    assert loaded.step_constant == "density"
    np.testing.assert_array_equal(loaded.predict_proba(X), own.predict_proba(X))
    with pytest.raises(gb.GmdbookError, match="step_constant"):
        Mixtures(step_constant="each").fit(X, y)


@pytest.mark.parametrize(("h", "shape"), [(1, "diag"), (1.1, "spherical"), (5, "diag")])
def test_the_mmi_criterion_never_falls_and_errors_do(digits, h, shape):
    X, y = digits[:2]
    model = Mixtures(1, shape, training="mmi", h=h, mmi_iter=25).fit(X, y)
    assert len(model.mmi_history_) == 26
    assert np.diff(model.mmi_history_).min() >= 0
    assert model.score(X, y) > Mixtures(1, shape).fit(X, y).score(X, y) + 0.05


def test_more_densities_and_tangents_lower_the_error(digits):
    model = Mixtures(16).fit(*digits[:2])
    single = error(model.with_settings(n_densities=1), digits)
    assert error(model.with_settings(distance=gb.Tangent()), digits) < error(model, digits)
    assert error(model, digits) < 0.7 * single


@pytest.mark.parametrize("side", ["reference", "observation"])
@pytest.mark.parametrize("shape", ["diag", "full"])
def test_a_finite_gamma_is_the_gaussian_of_7_10(digits, side, shape):
    X, y = digits[0][:300, 4:12, 4:12], digits[1][:300]
    distance, observed = gb.Tangent(side, gamma=2.5), X[:3]
    model = Mixtures(1, shape, distance=distance, priors="uniform", background=0).fit(X, y)
    covariance = model.covariances_ if shape == "full" else np.diag(model.covariances_)
    wanted = np.empty((3, 10))
    for n, k in np.ndindex(wanted.shape):
        image = observed[n] if side == "observation" else model.means_[k].reshape(8, 8)
        tangents = gb.tangent_vectors(image[None], background=0).values.reshape(7, -1)
        widened = naive.widened_covariance(covariance, tangents, 2.5)
        wanted[n, k] = naive.log_gaussian(observed[n].reshape(1, -1), model.means_[k], widened)[0]
    found = model.references_.class_scores(observed.reshape(3, -1)).log_sum
    np.testing.assert_allclose(found, wanted, atol=0.01)
    np.testing.assert_allclose(model.score_samples(observed), logsumexp(wanted, 1, 0.1), atol=0.01)


@pytest.mark.parametrize("shape", ["diag", "full"])
def test_the_tangent_covariance_is_7_27_and_leaves_the_means(digits, shape):
    X, y = digits[0][:200], digits[1][:200]
    model = Mixtures(2, shape, tangent_variance=0.7).fit(X, y)
    plain = model.with_settings(tangent_variance=0)
    tangents = gb.tangent_vectors(X).values.reshape(200, 7, -1).astype(float)
    tangents /= np.sqrt((tangents**2).sum(axis=(0, 2)))[:, None]
    added = np.einsum("nld,nle->de", tangents, tangents, optimize=True) / 7
    added *= 0.7 * np.trace(naive.scatter_matrices(X.reshape(200, -1), y)[0])
    wanted = added if shape == "full" else np.diag(added)
    np.testing.assert_allclose(model.covariances_ - plain.covariances_, wanted, atol=1e-5)
    np.testing.assert_array_equal(model.means_, plain.means_)


def test_estimated_tangents_solve_the_eigenproblem_of_7_30(points):
    X, y = points
    model = Mixtures(1, "full", n_tangents=2, gamma=3, variance_floor=1e-9).fit(X, y)
    pooled = naive.scatter_matrices(X, y)[0]
    for k in range(3):
        tangents = (pooled @ linalg.eigh(np.cov(X[y == k].T), pooled)[1][:, -2:]).T
        assert linalg.subspace_angles(tangents.T, model.tangents_[k].T).max() < 1e-3
        wanted = naive.log_gaussian(
            X, model.means_[k], naive.widened_covariance(pooled, tangents, 3)
        )
        found = model.references_.class_scores(X.astype(np.float32)).log_sum[:, k]
        np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_estimated_tangents_help_behind_a_projection(digits):
    model = Mixtures(1, projection=gb.LDA(29, 3), n_tangents=7).fit(*digits[:2])
    assert error(model, digits) < 0.8 * error(model.with_settings(n_tangents=0), digits)
    with pytest.raises(gb.GmdbookError, match="new fit"):
        model.with_settings(n_tangents=8)


def test_local_tangents_are_the_principal_differences_within_the_class(digits):
    X, y = digits[0][:300], digits[1][:300]
    source = gb.LocalTangents(X, y, n_tangents=3, n_neighbors=10)
    differences = (X[y == y[0]] - X[0]).reshape(-1, 256)
    nearest = differences[np.argsort((differences**2).sum(axis=1))[:11]]
    found = source.vectors(X[:1], 0.0).reshape(3, -1)
    assert linalg.subspace_angles(found.T, linalg.svd(nearest)[2][:3].T).max() < 1e-2
    plain, local = (
        gb.NeighborsClassifier(d) for d in (gb.Euclidean(), gb.Tangent(tangents=source))
    )
    assert error(local.fit(X, y), digits) < error(plain.fit(X, y), digits)


def test_training_with_tangent_distance_groups_by_shape_and_not_by_brightness():
    rng = np.random.default_rng(0)
    shapes = rng.random((2, 6, 6))[np.arange(80) % 2]
    X = shapes + 0.02 * rng.standard_normal((80, 6, 6)) + rng.uniform(-1, 1, (80, 1, 1))

    def contrast_between_means(distance):
        model = Mixtures(2, init="random", training_distance=distance, random_state=1)
        return np.diff(model.fit(X, np.zeros(80)).means_, axis=0).std()

    assert contrast_between_means(gb.Tangent(tangents="brightness")) > 0.3
    assert contrast_between_means(None) < 0.15


def test_behind_a_projection_the_means_are_images_that_project_onto_the_model(digits):
    X, y = digits[:2]
    model = Mixtures(4, projection=gb.LDA(19, 2, 1.0)).fit(X, y)
    features = model.projection_.transform(X)
    direct = Mixtures(4).fit(features, y)
    np.testing.assert_allclose(model.projection_.transform(model.means_), direct.means_, atol=0.02)
    single = model.with_settings(n_densities=1)
    np.testing.assert_allclose(single.means_[3], X[y == 3].mean(axis=0).ravel(), atol=1e-4)
    assert error(model.with_settings(distance=gb.Tangent()), digits) < error(single, digits)
    assert model.explain(X[0]).reference.shape == (10, 1, 16, 16)


def test_discriminative_splitting_spends_densities_where_the_errors_are():
    rng = np.random.default_rng(0)
    board = rng.uniform(0, 4, (1200, 2))
    X = np.vstack([board, 50 + 0.3 * rng.standard_normal((600, 2))])
    y = np.append(board.astype(int).sum(axis=1) % 2, [2] * 600)
    even, aimed = (
        Mixtures(8, pooling="class", splitting=how, variance_floor=1e-3).fit(X, y)
        for how in ("likelihood", "discriminative")
    )
    assert np.bincount(even.density_labels_).tolist() == [8, 8, 8]
    assert len(aimed.means_) == 24
    assert np.bincount(aimed.density_labels_)[2] <= 2


def test_validation_chooses_the_density_count(digits):
    model = Mixtures("auto").fit(*digits[:2])
    errors = model.validation_errors_
    assert model.stage_sizes_[-1] == min(errors, key=errors.get) > 2


@pytest.mark.parametrize("pooling", ["global", "class"])
@pytest.mark.parametrize("shape", ["spherical", "diag", "full"])
def test_kernel_densities_take_their_variance_from_a_mixture(points, shape, pooling):
    X, y = points
    source = Mixtures(2, shape, pooling)
    model = gb.KernelDensityClassifier(alpha=0.6, variance_from=source).fit(X, y)
    covariances = source.fit(X, y).covariances_
    found = model.references_.class_scores(X[:20].astype(np.float32)).log_sum
    for k in range(3):
        own = 0.6 * (covariances if pooling == "global" else covariances[k])  # (4.25)
        own = own if shape == "full" else own * np.ones(4)
        terms = [naive.log_gaussian(X[:20], centre, own) for centre in X[y == k]]
        np.testing.assert_allclose(found[:, k], logsumexp(terms, 0, 1 / len(terms)), atol=2e-3)


def test_kernel_densities_take_a_mixtures_projection_but_not_unpooled_variances(digits):
    source = Mixtures(4, projection=gb.PCA(30))
    model = gb.KernelDensityClassifier(gb.Tangent(), variance_from=source).fit(*digits[:2])
    assert model.references_.spaces[0].dimensions == 30
    assert error(model, digits) < 10
    with pytest.raises(gb.GmdbookError, match="pooling"):
        model.set_params(variance_from__pooling="none").fit(*digits[:2])


def test_adaboost_trains_it_through_sample_weights(points):
    X, y = points
    boosted = AdaBoostClassifier(Mixtures(2), n_estimators=4, random_state=0).fit(X, y)
    first, second = boosted.estimators_[:2]
    np.testing.assert_array_equal(first.predict(X), Mixtures(2).fit(X, y).predict(X))
    assert len(second.means_) == 6
    wrong = first.predict(X) != y
    assert second.score(X[wrong], y[wrong]) > 0.2


@pytest.mark.parametrize(
    "settings",
    [
        {"pooling": "none"},
        {"covariance": "full", "pooling": "class"},
        {"covariance": "n2"},
        {"training": "mmi", "mmi_iter": 3},
        {"n_tangents": 2, "projection": gb.PCA(5)},
        {"tangent_variance": 1.0, "distance": gb.Tangent("both"), "candidates": 5},
        {"distance": gb.Distortion(1), "maximum_approximation": True},
        {"splitting": "discriminative", "n_densities": "auto"},
    ],
    ids=str,
)
def test_awkward_data_and_saving(digits, tmp_path, settings):
    X = np.concatenate([digits[0][:20, ::2, ::2]] * 2 + [np.zeros((3, 8, 8)), np.eye(8)[None]])
    y = [*digits[1][:20], *digits[1][:20], 10, 10, 10, 11]
    model = Mixtures(**{"n_densities": 64, **settings}).fit(X, y)
    probabilities = model.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert model.score(X, y) > 0.75
    assert model.sample(3)[0].shape == (3, 8, 8)
    assert np.isfinite(model.explain(X[0]).distance).all()
    gb.save(model, tmp_path / "model.nc")
    np.testing.assert_array_equal(gb.load(tmp_path / "model.nc").predict_proba(X), probabilities)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"training": "mmi", "pooling": "class"}, "global"),
        ({"covariance": "n1", "projection": gb.PCA(5)}, "projection"),
        ({"covariance": "full", "distance": gb.Distortion()}, "full covariance"),
        ({"n_tangents": 2, "distance": gb.Tangent()}, "n_tangents"),
        ({"n_tangents": 256}, "n_tangents"),
        ({"training_distance": gb.Tangent(), "pooling": "none"}, "training_distance"),
        ({"h": 0.5}, "h must"),
        ({"distance": "tangent"}, "distance"),
    ],
)
def test_combinations_without_meaning_are_refused_by_name(digits, settings, message):
    with pytest.raises(gb.GmdbookError, match=message):
        Mixtures(1, **settings).fit(digits[0][:30], digits[1][:30])


@pytest.mark.corpus
def test_lda_mixtures_with_virtual_data_reach_the_thesis_on_usps():
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    lda = gb.LDA(39, 4, shrinkage=3)
    mixtures = Mixtures(1024, "spherical", priors="uniform", projection=lda, variance_floor=0.3)
    model = gb.VirtualData(mixtures, temperature=5).fit(X, y)
    assert 100 - 100 * model.score(X_test, y_test) <= 3.4 + 0.5


def test_images_larger_than_a_block(monkeypatch, points):
    X, y = points[0][:30], points[1][:30]
    wanted = Mixtures(2, training="mmi", mmi_iter=2).fit(X, y).means_
    monkeypatch.setattr("gmdbook.densities.mixtures.samples.BLOCK", 2)
    found = Mixtures(2, training="mmi", mmi_iter=2).fit(X, y).means_
    np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert len(Mixtures().fit(X[:6], [0, 1] * 3).means_) == 2


def test_mmi_memory_does_not_grow_with_the_square_of_the_classes():
    X, y = np.random.default_rng(0).random((600, 256), np.float32), np.arange(600) % 200
    model = Mixtures(1, training="mmi", mmi_iter=1).fit(X[:20], y[:20] % 2)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6

import naive
import numpy as np
import pytest
from scipy import linalg
from sklearn import decomposition
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gmdbook as gb


@pytest.mark.parametrize("model", [gb.PCA(2), gb.LDA(shrinkage=0.1)], ids=repr)
def test_scikit_learns_checks(model):
    reason = "It asks for 1e-7, and the features are float32."
    expected = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(model, expected_failed_checks=expected, on_skip=None)


@pytest.mark.parametrize("count", [40, 1500], ids=["fewer samples than pixels", "more"])
def test_pca_matches_scikit_learn_also_far_from_the_origin(digits, count):
    X = digits[0][:count] + np.float32(1000)
    rows = X.reshape(count, -1).astype(float)
    ours, peer = gb.PCA(10).fit(X), decomposition.PCA(10, svd_solver="full").fit(rows)
    np.testing.assert_allclose(ours.components_, peer.components_, atol=1e-4)
    np.testing.assert_allclose(ours.transform(X), peer.transform(rows), atol=2e-3)
    np.testing.assert_allclose(ours.explained_variance_ratio_, peer.explained_variance_ratio_, 1e-4)
    wanted = decomposition.PCA(0.9, svd_solver="full").fit(rows).n_components_
    assert len(gb.PCA(0.9).fit(X).components_) == wanted


@pytest.mark.parametrize("count", [12, 500])
def test_whitening_gives_unit_variance_or_none_and_can_be_undone(count):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((count, 6)) @ rng.standard_normal((6, 20))
    model = gb.PCA(10, whiten=True).fit(X)
    white = model.transform(X)
    np.testing.assert_allclose(np.cov(white.T, bias=True), np.diag([1] * 6 + [0] * 4), atol=1e-3)
    np.testing.assert_allclose(model.inverse_transform(white), X, atol=1e-3)


@pytest.mark.parametrize("model", [gb.PCA(5), gb.LDA(5, shrinkage=1.0)], ids=repr)
def test_weights_act_as_repeats(digits, model):
    X, y = digits[0][:400], digits[1][:400]
    weights = np.arange(400) % 3
    weighted = model.fit(X, y, weights).transform(X)
    repeated = model.fit(X.repeat(weights, axis=0), y.repeat(weights)).transform(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-3)


@pytest.mark.parametrize("count", [60, 1500])
def test_lda_solves_the_general_eigenproblem(digits, count):
    X, y = digits[0][:count].reshape(count, -1).astype(float), digits[1][:count]
    within, between = naive.scatter_matrices(X, y)
    within += 0.3 * np.diag(within).mean() * np.eye(256)
    model = gb.LDA(shrinkage=0.3).fit(X, y)
    wanted = linalg.eigvalsh(between, within)[:-10:-1]
    np.testing.assert_allclose(model.eigenvalues_, wanted, rtol=1e-4)
    A = model.components_
    np.testing.assert_allclose(A @ within @ A.T, np.eye(9), atol=1e-4)
    np.testing.assert_allclose(A @ between @ A.T, np.diag(wanted), atol=1e-3)


def test_pseudoclasses_give_more_and_better_features(digits):
    def accuracy(lda):
        return make_pipeline(lda, gb.NeighborsClassifier()).fit(*digits[:2]).score(*digits[2:])

    lda = gb.LDA(pseudoclasses=4)
    assert accuracy(lda) > accuracy(gb.LDA()) + 0.01
    assert lda.components_.shape == (39, 256)
    np.testing.assert_array_equal(lda.pseudoclass_labels_, np.arange(10).repeat(4))


def test_validation_shrinks_few_images_and_spares_features_of_unlike_size(digits):
    assert gb.LDA().fit(digits[0][:300], digits[1][:300]).shrinkage_ >= 0.3
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = rng.standard_normal((300, 3)) * [1e3, 1e3, 1] + 5 * y[:, None]
    assert gb.LDA().fit(X, y).shrinkage_ == 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gb.LDA(39), "limit of 9.*pseudoclasses"),
        (gb.LDA(40, pseudoclasses=4), "limit of 39"),
        (gb.LDA(shrinkage=-1), "shrinkage"),
        (gb.PCA(101), "at most 100"),
        (gb.PCA(1.5), "n_components"),
    ],
    ids=repr,
)
def test_limits_are_named(digits, model, message):
    with pytest.raises(gb.GmdbookError, match=message):
        model.fit(digits[0][:100], digits[1][:100])


@pytest.mark.parametrize(
    "model", [gb.PCA(3, whiten=True), gb.LDA(), gb.LDA(pseudoclasses=3)], ids=repr
)
def test_constant_data_and_one_image_per_class(digits, model):
    for X in (np.ones((10, 4, 4)), digits[0][:10]):
        assert np.isfinite(model.fit_transform(X, np.arange(10))).all()


@pytest.mark.parametrize("model", [gb.PCA(19), gb.LDA(19, 2, 1.0)], ids=repr)
def test_tangents_pass_through_the_projection(digits, model):
    X, y, x = digits[0][:300], digits[1][:300], digits[2][:1]
    classifier = gb.NeighborsClassifier(gb.Tangent(), projection=model).fit(X, y)
    distance, nearest = classifier.kneighbors(x)
    projection, reference = classifier.projection_, X[nearest[0]]
    tangents = projection.transform_tangents(gb.tangent_vectors(reference, background=0)[0])
    gap = (projection.transform(x) - projection.transform(reference))[0]
    assert distance.item() == pytest.approx(np.linalg.lstsq(tangents.T, gap)[1].item(), rel=1e-3)


@pytest.mark.parametrize("shape", [(520, 4200), (1200, 1030), (700, 520)], ids=str)
@pytest.mark.parametrize("decay", [0.0, 0.7, 3.0], ids=["flat", "falling", "steep"])
def test_few_components_of_a_large_matrix_are_accurate(shape, decay):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal(shape) * np.arange(1, shape[1] + 1) ** -decay).astype(np.float32)
    _, lengths, axes = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)
    model = gb.PCA(12).fit(X)
    np.testing.assert_allclose(model.explained_variance_, lengths[:12] ** 2 / len(X), rtol=1e-4)
    np.testing.assert_allclose(np.abs(model.components_ @ axes[:12].T), np.eye(12), atol=1e-3)


def test_variances_that_occur_twice_are_both_found():
    images = np.random.default_rng(0).random((200, 24, 24), np.float32).cumsum(1).cumsum(2)
    images += 40 * np.random.default_rng(1).random(images.shape, np.float32)
    X = np.concatenate([np.rot90(images, turns, (1, 2)) for turns in range(4)]).reshape(800, -1)
    expected = np.linalg.eigvalsh(np.cov(X.T, bias=True))[::-1][:12]
    assert np.isclose(expected[1:], expected[:-1], rtol=1e-9).any()
    np.testing.assert_allclose(gb.PCA(12).fit(X).explained_variance_, expected, rtol=1e-3)


def test_large_data_of_low_rank_or_none():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((520, 3)) @ rng.standard_normal((3, 600))
    assert (gb.PCA(5).fit(X).explained_variance_ > 1e-9).sum() == 3
    assert not gb.PCA(5).fit(np.ones_like(X)).explained_variance_.any()
    # With more samples than features the sums are float32.
    assert (gb.PCA(5).fit(X.T).explained_variance_ratio_ > 1e-7).sum() == 3


@pytest.mark.parametrize(("count", "features"), [(500, 20), (5000, 100), (1500, 1200)])
def test_rounding_is_not_whitened_into_a_component(count, features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, 3)) @ rng.normal(size=(3, features))
    assert not gb.PCA(10, whiten=True).fit_transform(X)[:, 3:].any()

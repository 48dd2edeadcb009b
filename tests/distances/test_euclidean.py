import naive
import numpy as np
import pytest

import gmdbook as gb


@pytest.mark.parametrize("features", [1, 15, 16, 17, 600])
@pytest.mark.parametrize("threshold", [None, 0.2])
def test_equals_the_weighted_and_capped_sum(features, threshold):
    rng = np.random.default_rng(features)
    X, references = rng.random((8, features)), rng.random((70, features))
    variances = rng.uniform(0.5, 2, features)
    expected = naive.all_pairs(
        naive.euclidean_distance, X, references, variances=variances, threshold=threshold or np.inf
    )
    found = gb.pairwise_distances(X, references, gb.Euclidean(threshold), variances=variances)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-7)


def test_cosine_equals_its_equation_and_takes_blank_images():
    X = np.random.default_rng(0).normal(size=(9, 21))
    expected = naive.all_pairs(naive.cosine_distance, X, X)
    np.testing.assert_allclose(gb.Cosine()(X, X), expected, atol=1e-5)
    np.testing.assert_allclose(gb.Cosine()(np.zeros((1, 21)), X), 1, atol=1e-5)


def test_near_pairs_in_far_clusters_keep_their_precision():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(60, 40)) + 3e4 * rng.choice([-1, 1], (60, 1))).astype(np.float32)
    expected = naive.all_pairs(naive.euclidean_distance, X, X)
    np.testing.assert_allclose(gb.pairwise_distances(X, X), expected, rtol=1e-3)


def test_the_shift_manifold_equals_a_search_over_shifts(digits):
    X, references = digits[2][:2], digits[0][:3]
    for r in (1, 2):
        expected = naive.all_pairs(naive.shift_manifold_distance, X, references, r=r)
        np.testing.assert_allclose(gb.ShiftManifold(r)(X, references), expected, rtol=1e-3)
    fit = gb.align(naive.shifted(X[0], 1.3, -0.6), X[0], gb.ShiftManifold(2))
    np.testing.assert_allclose(fit.displacement[:, 0, 0], [-1.3, 0.6], atol=0.01)
    np.testing.assert_allclose(fit.residual, 0, atol=0.01)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"references": np.ones((2, 3, 2))}, "shape"),
        ({"references": np.full((2, 2, 3), np.nan)}, "references contains NaN"),
        ({"distance": "tangent"}, "distance"),
        ({"variances": [1, 0, 1, 1, 1, 1]}, "variances"),
        ({"pairs": [(0, 2)]}, "pairs"),
        ({"pairs": [(-1, 0)]}, "pairs"),
        ({"pairs": [(0.5, 0)]}, "pairs"),
    ],
)
def test_bad_arguments_are_named(options, word):
    with pytest.raises(gb.GmdbookError, match=word):
        gb.paired_distances(np.ones((2, 2, 3)), **{"references": np.ones((2, 2, 3)), **options})

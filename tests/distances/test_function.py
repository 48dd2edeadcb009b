import naive
import numpy as np
import pytest

import gmdbook as gb


def squared(image, reference):
    return np.square(image - reference).sum()


def worst_row(image, reference):
    return np.maximum(image - reference, 0).sum(axis=1).max()


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 3)])
def test_it_gets_the_image_and_then_the_reference_in_their_own_shape(shape):
    X, references = np.split(np.random.default_rng(0).random((7, *shape)), [3])
    found = gb.pairwise_distances(X, references, worst_row, variances=4)
    np.testing.assert_allclose(found, naive.all_pairs(worst_row, X, references) / 4, 1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda distance: gb.NeighborsClassifier(distance, 3),
        lambda distance: gb.KernelDensityClassifier(distance, candidates=10, pooling="class"),
        lambda distance: gb.VirtualData(gb.NeighborsClassifier(distance), None),
        lambda distance: gb.MixtureClassifier(2, "spherical", distance=distance),
        lambda distance: gb.VariableWidthClassifier(distance),
        lambda distance: gb.AssociativeMemoryClassifier(distance, None, 1.0, dynamics=False),
    ],
)
def test_the_squared_difference_as_a_function_is_the_euclidean_distance(digits, make):
    X, y, X_test = digits[0][:30], digits[1][:30], digits[2][:5]
    own, built_in = (make(distance).fit(X, y) for distance in (squared, gb.Euclidean()))
    np.testing.assert_allclose(own.predict_proba(X_test), built_in.predict_proba(X_test), atol=2e-3)
    np.testing.assert_array_equal(own.explain(X[0]).origin, built_in.explain(X[0]).origin)


def test_a_registered_function_is_saved(digits, tmp_path):
    model = gb.NeighborsClassifier(gb.register(worst_row)).fit(digits[0][:20], digits[1][:20])
    gb.save(model, tmp_path / "model.nc")
    found = gb.load(tmp_path / "model.nc").kneighbors(digits[2][:5])
    np.testing.assert_array_equal(found, model.kneighbors(digits[2][:5]))


@pytest.mark.parametrize("value", [np.nan, np.inf, -1, None, "far", np.ones(2)])
def test_what_is_no_distance_is_refused(value):
    with pytest.raises(gb.GmdbookError, match="one finite number"):
        gb.pairwise_distances([[0, 1]], [[1, 1]], lambda image, reference: value)


def test_it_cannot_spoil_the_references_or_meet_weighted_pixels():
    with pytest.raises(ValueError, match="read-only"):
        gb.pairwise_distances([[0, 1]], [[1, 1]], lambda image, reference: reference.fill(0))
    with pytest.raises(gb.GmdbookError, match="variance per pixel"):
        gb.pairwise_distances([[0, 1]], [[1, 1]], squared, variances=[1, 2])

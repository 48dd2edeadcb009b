import numpy as np
import pytest

import gmdbook as gb


@pytest.fixture(scope="module")
def jittered():
    """Two textures that differ by a vertical step, in copies whose rows jitter sideways."""
    rng = np.random.default_rng(0)
    texture, y = rng.random((11, 12)), np.arange(40) % 2
    starts = rng.integers(0, 2, (40, 10))
    X = [
        [texture[row + k, s : s + 10] for row, s in enumerate(own)]
        for k, own in zip(y, starts, strict=True)
    ]
    return np.array(X) + 0.02 * rng.standard_normal((40, 10, 10)), y


@pytest.mark.parametrize("distance", [gb.Distortion(delta=5), gb.Distortion(tangent="reference")])
def test_moves_that_occur_within_a_class_become_cheap(jittered, distance):
    learned = gb.learn_distortion_costs(*jittered, distance)
    assert learned.replace(costs=None) == distance.replace(delta=0)
    assert learned.costs[1].max() < learned.costs[[0, 2]].min()


def test_learned_costs_stop_the_model_from_erasing_strokes():
    X, y, X_test, y_test = gb.datasets.arrays("sample", 16)
    free = gb.Distortion(2)
    errors = [
        1 - gb.NeighborsClassifier(distance).fit(X[:300], y[:300]).score(X_test, y_test)
        for distance in (free, gb.learn_distortion_costs(X[:300], y[:300], free))
    ]
    assert errors[1] < 0.6 * errors[0]


def test_costs_follow_the_units_of_grey(jittered):
    X, y = jittered
    costs = [gb.learn_distortion_costs(images, y).costs for images in (X, 255 - 255 * X)]
    np.testing.assert_allclose(costs[1], 255**2 * costs[0], rtol=1e-2)


def test_identical_images_teach_nothing():
    assert not gb.learn_distortion_costs(np.ones((4, 5, 5)), [0, 0, 1, 1]).costs.any()


def test_bad_input_is_refused_by_name(jittered):
    X, y = jittered
    with pytest.raises(gb.GmdbookError, match="two images of one"):
        gb.learn_distortion_costs(X[:2], y[:2])
    with pytest.raises(gb.GmdbookError, match="distance must be"):
        gb.learn_distortion_costs(X, y, gb.Tangent())
    with pytest.raises(gb.GmdbookError, match="needs pixels"):
        gb.learn_distortion_costs(X.reshape(40, -1), y)

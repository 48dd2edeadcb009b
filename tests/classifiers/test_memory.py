import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import gmdbook as gb

Memory = gb.AssociativeMemoryClassifier


@pytest.fixture(scope="module")
def few(digits):
    return digits[0][:400], digits[1][:400]


@pytest.fixture(scope="module", params=[gb.Euclidean(), gb.Tangent()], ids=repr)
def memory(request, few):
    return Memory(request.param).fit(*few)


@pytest.mark.parametrize("dynamics", [True, False])
@pytest.mark.parametrize("spheres", ["global", "class", None])
def test_every_form_is_about_as_good_as_the_nearest_neighbour(digits, few, spheres, dynamics):
    model = Memory(gb.Tangent(), spheres=spheres, dynamics=dynamics).fit(*few)
    neighbour = gb.NeighborsClassifier(gb.Tangent(), projection=gb.PCA(40)).fit(*few)
    assert model.score(*digits[2:]) >= neighbour.score(*digits[2:]) - 0.02


def test_a_basin_votes_for_its_label():
    X, y = [[0.0], [0.4], [0.5], [0.6], [9.0]], ["b", "a", "a", "a", "b"]
    model = Memory(q=1).fit(X, y)
    assert model.predict([[-2], [0], [8]]).tolist() == ["a", "a", "b"]
    assert Memory(q=1, dynamics=False).fit(X, y).predict([[-2]]).tolist() == ["b"]
    assert model.predict_proba([[-2]])[0] == pytest.approx([0.5, 0.5], abs=1e-3)


def test_a_class_without_support_vectors_keeps_its_basin():
    X, y = [[-1.0], [1.0], [-0.1], [0.0], [0.1]], [0, 0, 1, 1, 1]
    model = Memory(q=0.1).fit(X, y)
    assert model.support_.tolist() == [0, 1]
    assert model.predict([[0.3]]).tolist() == [1]
    assert np.isfinite(model.predict_proba([[0.3]])).all()


def test_class_spheres_are_the_spheres_of_the_classes(few, digits):
    X, y = few
    model = Memory(n_components=None, q=0.3, spheres="class", dynamics=False).fit(X, y)
    sums = np.transpose([gb.SVDD(q=0.3).fit(X[y == k]).score_samples(digits[2]) for k in range(10)])
    expected = sums / sums.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(digits[2]), expected, atol=2e-3)


def test_auto_widens_the_kernel_for_noisy_labels():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2400)
    X = rng.normal(size=(2400, 2)) + 1.5 * y[:, None]
    model = Memory(spheres=None, dynamics=False).fit(X[:400], y[:400])
    neighbour = gb.NeighborsClassifier().fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > neighbour.score(X[400:], y[400:]) + 0.02


@pytest.mark.parametrize("damage", ["noise", "occlusion", "shift"])
def test_recall_restores_stored_images(memory, few, damage):
    clean = few[0][:50]
    damaged = {
        "noise": clean + np.random.default_rng(0).normal(0, 0.3, clean.shape),
        "occlusion": clean * (np.arange(16) // 3 != 2)[:, None],
        "shift": (clean + np.roll(clean, 1, axis=2)) / 2,
    }[damage]
    kept, restored = damaged.copy(), memory.recall(damaged)
    np.testing.assert_array_equal(damaged, kept)
    before, after = (np.median(((X - clean) ** 2).sum(axis=(1, 2))) for X in (damaged, restored))
    assert after < 0.05 * before
    assert memory.recall(damaged.reshape(50, -1)).shape == (50, 256)


def test_results_do_not_depend_on_the_coding_of_grey(memory, few, digits):
    inverted, X_test = clone(memory).fit(255 - 255 * few[0], few[1]), digits[2]
    np.testing.assert_array_equal(inverted.predict(255 - 255 * X_test), memory.predict(X_test))
    assert inverted.q_ * 255**2 == pytest.approx(memory.q_, rel=1e-3)


def test_explain_shows_the_stored_image(memory, few):
    shown = memory.explain(few[0][memory.support_[7]])
    assert shown.origin.sel(label=shown.prediction).item() == memory.support_[7]


def test_threads_pickles_and_files_change_nothing(memory, few, digits, tmp_path, monkeypatch):
    expected = memory.predict_proba(digits[2])
    gb.save(memory, tmp_path / "memory.nc")
    monkeypatch.setenv("GMDBOOK_THREADS", "3")
    copies = gb.load(tmp_path / "memory.nc"), pickle.loads(pickle.dumps(memory))
    for other in *copies, clone(memory).fit(*few):
        np.testing.assert_allclose(other.predict_proba(digits[2]), expected, atol=1e-6)


def test_leaving_out_hides_a_sample_and_its_equilibrium():
    X = np.array([[0], [1], [2], [10]], np.float32)
    model = Memory(q=50).fit(X, [0, 0, 1, 1])
    assert model.log_posteriors(X).argmax(axis=1).tolist() == [0, 0, 1, 1]
    assert model.log_posteriors(X[2:], np.array([2, 3])).argmax(axis=1).tolist() == [0, 1]


def test_it_takes_virtual_data(digits):
    X, y = digits[0][:100], digits[1][:100]
    virtual = gb.VirtualData(Memory(), test=None).fit(X, y)
    shifted = np.roll(digits[2], 1, axis=1)
    assert virtual.score(shifted, digits[3]) > Memory().fit(X, y).score(shifted, digits[3])


def test_any_distance_works_without_dynamics(digits):
    X, y = digits[0][:60], digits[1][:60]
    model = Memory(gb.Distortion(context=1), None, dynamics=False).fit(X, y)
    assert model.score(X, y) == 1
    assert np.median(np.abs(model.recall(X) - X).max(axis=(1, 2))) < 0.05


@pytest.mark.parametrize("X", [np.eye(3), np.eye(3, 100), np.zeros((3, 50))], ids=np.shape)
def test_the_default_components_suit_small_data(X):
    labels = Memory().fit(X, [0, 1, 2]).predict(X)
    assert labels.tolist() == ([0, 1, 2] if X.any() else [0, 0, 0])


def test_runs_that_are_cut_short_say_so(few, digits):
    model = Memory(gb.Tangent(), max_iter=1).fit(*few)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model.predict(digits[2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": 0.002}, "at least 1/N = 0.0025"),
        ({"C": 0.02, "spheres": "class"}, "0.025.*smallest class"),
        ({"q": 0}, "above 0"),
        ({"spheres": "many"}, "spheres"),
        ({"n_components": 0}, "n_components"),
        ({"n_components": 7, "distance": gb.Tangent()}, "number of tangents"),
        ({"distance": gb.Distortion()}, "dynamics=False"),
        ({"distance": gb.Distortion(), "dynamics": False}, "n_components=None"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_refusals_say_what_to_change(few, options, message):
    with pytest.raises(gb.GmdbookError, match=message):
        Memory(**options).fit(*few)


def test_scikit_learn_checks():
    expected = {
        "check_sample_weight_equivalence_on_dense_data": "copies of a sample spoil leave-one-out, "
        "and the sphere is solved to a tolerance"
    }
    check_estimator(Memory(), expected_failed_checks=expected, on_skip=None)


@pytest.mark.corpus
@pytest.mark.parametrize(("distance", "most"), [(gb.Euclidean(), 5.0), (gb.Tangent(), 4.0)])
def test_usps_error(distance, most):
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    assert 100 * (1 - Memory(distance).fit(X, y).score(X_test, y_test)) <= most

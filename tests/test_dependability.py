"""What holds for every classifier, whichever way it is called."""

import _thread
import multiprocessing
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from numba.core.dispatcher import Dispatcher
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import gmdbook as gb

CLASSIFIERS = {
    "neighbours": lambda: gb.NeighborsClassifier(gb.Tangent("both"), 3),
    "cosine": lambda: gb.NeighborsClassifier(gb.Cosine(), projection=gb.PCA(20)),
    "distortion": lambda: gb.NeighborsClassifier(
        gb.Distortion(2, context=1, gradients=True), 1, 30
    ),
    "kernels": lambda: gb.KernelDensityClassifier(gb.Tangent(), covariance="diag", pooling="class"),
    "virtual": lambda: gb.VirtualData(
        gb.KernelDensityClassifier(gb.Tangent("both"), candidates=40)
    ),
    "combination": lambda: gb.Combination([CLASSIFIERS["kernels"](), CLASSIFIERS["mixture"]()]),
    "mixture": lambda: gb.MixtureClassifier(4, distance=gb.Tangent()),
    "memory": lambda: gb.AssociativeMemoryClassifier(gb.Tangent(), n_components=20),
    "invariant": lambda: gb.InvariantClassifier(),
}


@pytest.fixture(scope="module", params=CLASSIFIERS)
def case(request, digits):
    """A fitted classifier, its training data, some test images and its labels for them."""
    X, y, X_test = digits[0][:200], digits[1][:200], digits[2][:60]
    model = CLASSIFIERS[request.param]().fit(X, y)
    return model, X, y, X_test, model.predict(X_test)


@pytest.mark.parametrize(
    "model",
    [
        gb.NeighborsClassifier(),
        gb.KernelDensityClassifier(),
        gb.VirtualData(gb.NeighborsClassifier(), None, None),
        gb.Combination([gb.NeighborsClassifier(), gb.NeighborsClassifier(gb.Euclidean(9.0))]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learns_checks(model):
    reasons = {}
    if isinstance(model, gb.KernelDensityClassifier):
        reasons["check_sample_weight_equivalence_on_dense_data"] = (
            "It asks for 1e-7, and the distances are float32. Leave-one-out also takes a weighted "
            "sample out whole, but only one of its repeats."
        )
    check_estimator(model, expected_failed_checks=reasons, on_skip=None)


@pytest.mark.parametrize(("gain", "offset"), [(255, 0), (2, -1), (-1, 1), (-65535, 65535)])
def test_the_coding_of_grey_does_not_matter(case, gain, offset):
    model, X, y, X_test, labels = case
    recoded = clone(model).fit(gain * X + offset, y)
    np.testing.assert_array_equal(recoded.predict(gain * X_test + offset), labels)


def test_any_container_dtype_or_order_works_without_compiling_again(case):
    model, X, y, X_test, labels = case

    def compiled():
        modules = [module for name, module in sys.modules.items() if name.startswith("gmdbook.")]
        found = {
            v for module in modules for v in vars(module).values() if isinstance(v, Dispatcher)
        }
        return {kernel.__name__: len(kernel.signatures) for kernel in found if kernel.signatures}

    before = compiled()
    for convert in (
        np.array,
        lambda a: np.asfortranarray(a, np.float64),
        lambda a: a.astype(">f4").repeat(2, axis=2)[..., ::2],
        xr.DataArray,
        np.ndarray.tolist,
    ):
        np.testing.assert_array_equal(
            clone(model).fit(convert(X), y).predict(convert(X_test)), labels
        )
    np.testing.assert_array_equal(model.predict(X_test[:1]), labels[:1])
    assert {name: count for name, count in compiled().items() if count > before.get(name, 1)} == {}


def test_inputs_are_neither_changed_nor_kept(case):
    model, X, y, X_test, labels = case
    own, own_test = X.copy(), X_test.copy()
    fitted = clone(model).fit(own, y)
    fitted.predict_proba(own_test)
    fitted.explain(own_test[0])
    np.testing.assert_array_equal(own, X)
    np.testing.assert_array_equal(own_test, X_test)
    own[:] = 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X_test), labels)


def test_bad_input_is_named_and_the_model_survives(case):
    model, X, y, X_test, labels = case
    holed = X.copy()
    for value, word in ((np.nan, "NaN"), (np.inf, "infinity")):
        holed[7, 3, 3] = value
        with pytest.raises(gb.GmdbookError, match=f"{word}.*7"):
            model.fit(holed, y)
        with pytest.raises(gb.GmdbookError, match=word):
            model.predict(holed)
    with pytest.raises(gb.GmdbookError, match="empty"):
        model.fit(X[:0], y[:0])
    with pytest.raises(gb.GmdbookError, match="labels"):
        model.fit(X, y[1:])
    with pytest.raises(gb.GmdbookError, match="features"):
        model.predict(X_test.reshape(60, -1)[:, 1:])
    with pytest.raises(NotFittedError):
        clone(model).predict(X_test)
    np.testing.assert_array_equal(model.predict(X_test), labels)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("gain", [1e5, 1e14])
def test_grey_on_another_scale_gives_probabilities_or_a_refusal(case, gain):
    model, X, y, X_test, _ = case
    fitted = clone(model).fit(1e-9 * X[:60], y[:60])
    try:
        np.testing.assert_allclose(fitted.predict_proba(gain * X_test[:10]).sum(axis=1), 1)
    except gb.GmdbookError as error:
        assert "grey values" in str(error)


@pytest.mark.parametrize("name", ["neighbours", "distortion", "virtual", "mixture", "memory"])
def test_flat_input_needs_its_shape(digits, name):
    X, y = digits[0][:40], digits[1][:40]
    with pytest.raises(gb.GmdbookError, match="image_shape"):
        CLASSIFIERS[name]().fit(X.reshape(40, -1), y)
    model = CLASSIFIERS[name]().set_params(image_shape=(16, 16)).fit(X.reshape(40, -1), y)
    with pytest.raises(gb.GmdbookError, match="shape"):
        model.predict(X.reshape(40, 8, 32))


def test_blanks_duplicates_and_a_class_of_one(case):
    model, X, y = case[:3]
    images = np.concatenate([X[:20], X[:20], np.zeros((3, 16, 16)), np.eye(16)[None]])
    names = np.array([*y[:20], *y[:20], "blank", "blank", "blank", "only"])
    probabilities = (fitted := clone(model).fit(images, names)).predict_proba(images)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert fitted.predict(images[-2:-1]) == ["blank"]
    all_blank = clone(model).fit(np.ones((24, 16, 16)), [0, 1] * 12).predict_proba(images)
    np.testing.assert_allclose(all_blank.sum(axis=1), 1)


def test_the_thread_count_does_not_change_the_labels(case, monkeypatch):
    model, X, y, X_test, labels = case
    for threads in ("1", "5"):
        monkeypatch.setenv("GMDBOOK_THREADS", threads)
        np.testing.assert_array_equal(clone(model).fit(X, y).predict(X_test), labels)


def test_several_threads_share_a_fresh_copy(case):
    model, _, _, X_test, labels = case
    copy = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(copy.predict, [X_test] * 8)), [labels] * 8)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_fits_and_predicts(case):
    model, X, y, X_test, labels = case

    def child():
        sys.exit(int((clone(model).fit(X, y).predict(X_test) != labels).any()))

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_an_interrupted_fit_leaves_the_earlier_model(case, digits, monkeypatch):
    model, _, _, X_test, labels = case
    fit, started = type(model)._fit, threading.Event()

    def keep_fitting(self, training):
        while True:
            fit(self, training)
            started.set()

    def interrupt():
        started.wait()
        time.sleep(0.003)
        _thread.interrupt_main()

    monkeypatch.setattr(type(model), "_fit", keep_fitting)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(digits[0][200:300], digits[1][200:300] + 1)
    np.testing.assert_array_equal(model.predict(X_test), labels)


def test_a_grid_search_over_a_pipeline_in_two_processes(digits):
    X, y = digits[0][:150], digits[1][:150]
    steps = make_pipeline(gb.features.GradientOrientations(), gb.KernelDensityClassifier())
    grid = {"kerneldensityclassifier__distance": [gb.Euclidean(), gb.Cosine()]}
    scores = [
        GridSearchCV(steps, grid, cv=2, n_jobs=jobs).fit(X, y).cv_results_["mean_test_score"]
        for jobs in (1, 2)
    ]
    np.testing.assert_array_equal(*scores)
    assert scores[0].min() > 0.7

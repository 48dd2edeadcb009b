import pickle

import naive
import numpy as np
import pytest
import xarray as xr
from PIL import Image
from scipy.special import softmax
from sklearn.utils.estimator_checks import check_estimator

import gmdbook as gb
from gmdbook.images.resizing import resize
from gmdbook.inputs.ragged import as_ragged
from gmdbook.search.sliding import SlidingSearch


def noise(widths, seed=0, channels=()):
    rng = np.random.default_rng(seed)
    return [rng.random((4, width, *channels)).astype(np.float32) for width in widths]


@pytest.fixture(scope="module")
def strips():
    """Digits at any place in strips of any width."""
    X, y, _, _ = gb.datasets.arrays("sample", 14)
    margins = np.random.default_rng(0).integers(0, 6, (300, 2))
    images = [np.pad(x[:, 2:12], ((0, 0), margin)) for x, margin in zip(X, margins, strict=False)]
    return images, y[:300]


def test_scikit_learn_checks():
    reason = "A repeated image is its twin's nearest neighbour, and a weighted one has no twin."
    failures = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(gb.VariableWidthClassifier(), expected_failed_checks=failures, on_skip=None)


@pytest.mark.parametrize("candidates", [None, 3])
@pytest.mark.parametrize(
    ("distance", "settings"),
    [
        (gb.Euclidean(), {"r": 0}),
        (gb.Euclidean(0.1), {"r": 0, "threshold": 0.1}),
        (gb.Distortion(1, 0.01, 0.1), {"r": 1, "delta": 0.01, "threshold": 0.1}),
    ],
)
@pytest.mark.parametrize("outside", [0.25, np.float32([0.25, 0.5, 1])])
def test_distances_agree_with_the_literal_version(distance, settings, candidates, outside):
    channels = np.shape(outside)
    images, references = noise([1, 3, 5, 5, 8], 0, channels), noise([2, 5, 5, 7], 1, channels)
    search = SlidingSearch(distance, as_ragged(references), outside, 0.5, candidates)
    found = search.distances(as_ragged(images))
    wanted = np.array(
        [
            [naive.sliding_distance(x, mu, outside, 0.5, **settings) for mu in references]
            for x in images
        ]
    )
    listed = np.isfinite(found)
    assert (listed.sum(axis=1) == (candidates or 4)).all()
    np.testing.assert_allclose(found[listed], wanted[listed], rtol=1e-4)
    np.testing.assert_allclose(
        [search.align(images[1].ravel(), n)[0] for n in range(4)], wanted[1], 1e-4
    )


def test_posteriors_are_kernel_densities_with_one_deviation_per_class():
    references, y, x = noise([3, 4, 4, 5, 6]), np.array([0, 0, 1, 1, 1]), noise([5], 1)
    model = gb.VariableWidthClassifier(alpha=3, background=0).fit(references, y)
    cost, sigma = model.references_.column_cost, model.deviations_[y]
    d = np.array([naive.sliding_distance(x[0], mu, 0, cost, r=0) for mu in references])
    kernels = softmax((-d / (2 * sigma**2) - 16 * np.log(sigma)) / 3)
    np.testing.assert_allclose(model.predict_proba(x)[0], np.bincount(y, kernels), rtol=1e-4)


def test_a_tight_class_gets_the_smaller_deviation():
    images = [scale * image for scale in (1, 0.1) for image in noise([5] * 40)]
    model = gb.VariableWidthClassifier().fit(images, ["loose"] * 40 + ["tight"] * 40)
    assert model.deviations_[0] > 4 * model.deviations_[1]


def test_sliding_beats_stretching(strips):
    images, y = strips
    stretched = np.stack([resize(image, 14) for image in images])
    slid = gb.evaluation.leave_one_out(gb.VariableWidthClassifier(size_penalty=0), images, y)
    assert slid.fits == 1
    assert (
        0
        < slid.error
        < 0.5 * gb.evaluation.leave_one_out(gb.NeighborsClassifier(), stretched, y).error
    )


def test_the_size_penalty_tells_widths_apart():
    images = [np.pad(image, ((0, 0), (0, 9 * (n % 2)))) for n, image in enumerate(noise([4] * 40))]
    errors = [
        gb.evaluation.k_fold(
            gb.VariableWidthClassifier(size_penalty=p, background=0), images, np.arange(40) % 2
        ).error
        for p in (0, 2)
    ]
    assert errors[0] > 20
    assert errors[1] == 0


@pytest.mark.parametrize(("gain", "offset"), [(255, 0), (2, -1), (-1, 1)])
def test_the_coding_of_grey_and_the_container_change_nothing(strips, gain, offset):
    images, y = strips
    model = gb.VariableWidthClassifier(gb.Distortion(tangent="reference"), candidates=10)
    wanted = model.fit(images[:60], y[:60]).predict_proba(images[60:90])
    recoded = gain * as_ragged(images) + offset
    before = recoded.copy()
    found = model.fit(recoded[:60], y[:60]).predict_proba(recoded[60:90])
    np.testing.assert_allclose(found, wanted, atol=2e-3)
    np.testing.assert_array_equal(recoded, before)


@pytest.mark.parametrize("candidates", [None, 5])
@pytest.mark.parametrize("shift", [3, -1])
def test_explain_lays_the_reference_where_it_matched(strips, candidates, shift):
    images, y = strips[0][:30], strips[1][:30]
    files = {"file": ("sample", [f"{n}.png" for n in range(30)])}
    X = xr.DataArray(as_ragged(images), files, ("sample", "row", "col"))
    model = gb.VariableWidthClassifier(gb.Distortion(), candidates=candidates, size_penalty=0)
    image = np.pad(images[4], ((0, 0), (3, 2))) if shift > 0 else images[4][:, 1:]
    shown = model.fit(X, y).explain(image, n_references=4)
    best = shown.sel(label=y[4], rank=0)
    assert (shown.prediction, best.file, best.origin) == (y[4], "4.png", 4)
    assert abs(best.offset - shift) <= 1
    assert not best.residual.any()
    assert shown.distance.count() == 30
    assert gb.book.plot_explanation(shown).axes


def test_a_model_survives_pickling_and_saving(strips, tmp_path):
    images, y = strips
    model = gb.VariableWidthClassifier(gb.Tangent()).fit(images[:30], y[:30])
    gb.save(model, tmp_path / "model.nc")
    for copy in (pickle.loads(pickle.dumps(model)), gb.load(tmp_path / "model.nc")):
        np.testing.assert_array_equal(
            copy.predict_proba(images[30:40]), model.predict_proba(images[30:40])
        )


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, [np.ones((4, 3)), np.ones((5, 3))], "one height, 4, but sample 1"),
        ({}, [np.ones((4, 3)), np.ones((4, 513))], "side above 512"),
        ({}, [np.ones((2, 3)), [[1, np.nan, 1], [1, 1, 1]]], "NaN, first in sample 1"),
        ({}, [np.ones((2, 3)), np.full((2, 3), np.nan)], "NaN, first in sample 1"),
        ({}, [np.ones((2, 3)), np.full((2, 2), np.inf)], "infinity"),
        ({"size_penalty": -1}, noise([3, 4]), "size_penalty"),
        ({"alpha": 0}, noise([3, 4]), "alpha"),
        ({"distance": gb.Cosine()}, noise([3, 4]), "Cosine"),
        ({"distance": gb.Distortion()}, np.eye(2), "needs pixels"),
    ],
)
def test_bad_input_is_refused_by_name(settings, X, message):
    with pytest.raises(gb.GmdbookError, match=message):
        gb.VariableWidthClassifier(**settings).fit(X, [0, 1])


def test_another_height_is_refused():
    model = gb.VariableWidthClassifier().fit(noise([3, 4]), [0, 1])
    with pytest.raises(gb.GmdbookError, match="height 2, but the training images had 4"):
        model.predict(np.ones((1, 2, 8)))


def test_files_keep_their_proportions(tmp_path):
    narrow, wide = np.pad(np.ones((4, 2)), 2), np.pad(np.ones((4, 12)), 2)
    model = gb.VariableWidthClassifier().fit([narrow, wide], ["narrow", "wide"])
    for name, image in (("narrow", narrow), ("wide", wide)):
        Image.fromarray(np.uint8(255 * image).repeat(2, 0).repeat(2, 1)).save(
            tmp_path / f"{name}.png"
        )
    assert [found.label for found in gb.classify_files(model, tmp_path)] == ["narrow", "wide"]

import numpy as np
import pytest
import xarray as xr

import gmdbook as gb
from gmdbook.images.resizing import resize
from gmdbook.inputs.background import estimate_background

DIMS = ("sample", "row", "col")


@pytest.mark.parametrize("order", [("sample", "col", "row"), ("row", "col", "sample")])
@pytest.mark.parametrize("kind", [gb.KernelDensityClassifier, gb.VariableWidthClassifier])
def test_dimension_names_count_and_not_their_order(digits, kind, order):
    X, y = digits[0][:40], digits[1][:40]
    turned = xr.DataArray(X, dims=DIMS).transpose(*order)
    model = kind().fit(turned, y)
    expected = kind().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(turned), expected)
    np.testing.assert_allclose(gb.evaluation.assess(model, turned, y).posterior, expected)
    np.testing.assert_array_equal(model.explain(turned.isel(sample=0)).image, X[0])


def test_functions_heed_dimension_names(digits):
    image = digits[0][0]
    turned = xr.DataArray(image, dims=DIMS[1:]).T
    assert gb.align(turned, image).distance == 0
    np.testing.assert_array_equal(resize(turned, 8), resize(image, 8))
    np.testing.assert_array_equal(gb.wavelet_reduce(turned, 4), gb.wavelet_reduce(image, 4))


def test_the_default_classifier_and_the_detector_heed_dimension_names(digits):
    X, y = digits[0][:12], digits[1][:12]
    turned = xr.DataArray(X[0], dims=DIMS[1:]).T
    model = gb.InvariantClassifier().fit(X, y)
    np.testing.assert_array_equal(model.explain(turned).image, model.explain(X[0]).image)
    detector = gb.Detector(gb.NeighborsClassifier().fit(X, y), (16, 16), 1)
    scene = np.pad(X[0], ((4, 4), (20, 4)))
    found = detector.detect(xr.DataArray(scene, dims=DIMS[1:]).T)
    assert found.sizes["object"] == 1
    assert found.identical(detector.detect(scene))


def test_masks_are_not_ignored(digits):
    X, y = digits[0][:20], digits[1][:20]
    masked, model = np.ma.masked_less(X, 0.1), gb.NeighborsClassifier().fit(X, y)
    with pytest.raises(gb.GmdbookError, match="masked"):
        gb.evaluation.k_fold(model, masked, y)
    with pytest.raises(gb.GmdbookError, match="masked"):
        model.explain(masked[0])


@pytest.mark.parametrize(
    "use",
    [
        gb.NeighborsClassifier().fit,
        gb.SVDD().fit,
        gb.PCA(2).fit,
        gb.features.GradientOrientations().fit,
        lambda X, y: gb.InvariantClassifier().fit([X[0, 1:], *X[1:4]], y[:4]),
        lambda X, y: gb.detection.Background.learn(np.hstack(X)),
        lambda X, y: gb.VariableWidthClassifier().fit(list(X), y),
        lambda X, y: gb.pairwise_distances(X[:1], X[1:2]),
    ],
)
def test_an_offset_that_float32_cannot_bear_is_refused(digits, use):
    X, y = digits[0][:20].astype(float), digits[1][:20]
    for far in (X + 1e8, (255 * X).astype(int) - 10**12):
        with pytest.raises(gb.GmdbookError, match="subtract"):
            use(far, y)
    use(X + 1e5, y)
    # Nothing is lost of blanks, or of values that float32 holds exactly.
    use(np.full_like(X, 0.1), y)
    use(2.0**23 + X.round(), y)


def test_one_nearly_blank_image_among_others_is_accepted(digits):
    X = 1 - digits[0][:20].astype(float)
    X[0] = 1 + 1e-10 * X[0]
    assert gb.NeighborsClassifier().fit(X, np.arange(20)).predict(X[:1]) == 0


def test_what_is_not_a_number_is_named():
    X, y = np.eye(2), [0, 1]
    for name, call in {
        "X": lambda: gb.NeighborsClassifier().fit(np.full((2, 2), "a", object), y),
        "priors": lambda: gb.NeighborsClassifier(priors={0: 1, 1: 2}).fit(X, y),
        "sample_weight": lambda: gb.NeighborsClassifier().fit(X, y, ["a", "b"]),
        "variances": lambda: gb.pairwise_distances(X, X, variances="diag"),
        "alpha": lambda: gb.KernelDensityClassifier(alpha=1e-300).fit(X, y),
    }.items():
        with pytest.raises(gb.GmdbookError, match=f"^{name}"):
            call()


@pytest.mark.parametrize(
    "use",
    [
        lambda X: gb.NeighborsClassifier().fit(X, np.arange(len(X))),
        lambda X: gb.MixtureClassifier().fit(X, np.arange(len(X))),
        lambda X: gb.pairwise_distances(X, X),
        gb.SVDD().fit,
        gb.PCA(2).fit,
        gb.features.PowerSpectrum().fit,
        gb.tangent_vectors,
        gb.Shifts(1),
    ],
)
def test_a_working_size_past_the_limit_is_refused_unread(use):
    # Converting these would take 60 terabytes.
    with pytest.raises(gb.GmdbookError, match="past the limit of 16,777,216"):
        use(np.broadcast_to(np.uint8(0), (1_000_000, 4097, 4096)))


@pytest.mark.parametrize("count", [1, 3, 5000])
def test_the_background_is_the_median_of_the_borders(count):
    images = np.full((count, 5, 9), 7, np.float32)
    images[:, 1:-1, 1:-1] = 100
    images[:, 0] = 100
    assert estimate_background(images) == 7


def test_channels_come_last_and_one_channel_is_grey():
    X = np.random.default_rng(0).random((4, 5, 6, 3))
    X[:, [0, -1]] = X[:, :, [0, -1]] = [0.25, 0.5, 1]
    model = gb.NeighborsClassifier().fit(X, range(4))
    assert (model.image_shape_, model.background_.tolist()) == ((5, 6, 3), [0.25, 0.5, 1])
    named = xr.DataArray(X, dims=("sample", "row", "col", "channel")).T
    assert model.predict(named).tolist() == model.predict(X.reshape(4, -1)).tolist() == [0, 1, 2, 3]
    assert model.explain(X[0]).residual.dims[-3:] == ("row", "col", "channel")
    assert gb.NeighborsClassifier().fit(X[..., :1], range(4)).image_shape_ == (5, 6)
    with pytest.raises(gb.GmdbookError, match="channels first"):
        gb.NeighborsClassifier().fit(np.zeros((2, 3, 16, 16)), [0, 1])


@pytest.mark.parametrize("kind", [gb.NeighborsClassifier, gb.VariableWidthClassifier])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_one_colour_image_is_never_taken_for_a_stack(kind, channels):
    rng = np.random.default_rng(0)
    model = kind().fit(rng.random((2, 12, 12, *channels)), [0, 1])
    with pytest.raises(gb.GmdbookError, match=r"image\[None\]"):
        model.predict(rng.random((12, 12, 3)))

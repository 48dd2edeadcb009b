import tracemalloc

import naive
import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

import gmdbook as gb
from gmdbook.images.tangents import NAMES

SIDES = ("reference", "observation", "both")


def smooth_images(count, shape, seed=0):
    noise = np.random.default_rng(seed).random((count, *shape))
    return ndimage.gaussian_filter(noise, 1, axes=(1, 2)).astype(np.float32)


def assert_all_doors_give(expected, X, references, distance, **options):
    """Tiles and listed pairs are different loops."""
    tolerances = {"rtol": 2e-3, "atol": 2e-5 * expected.max()}
    found = gb.pairwise_distances(X, references, distance, **options)
    np.testing.assert_allclose(found, expected, **tolerances)
    pairs = np.argwhere(np.ones(expected.shape))
    listed = gb.paired_distances(X, references, distance, pairs, **options)
    np.testing.assert_allclose(listed, expected.ravel(), **tolerances)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("shape", [(16, 16), (7, 11), (30, 19), (7, 9, 3), (6, 5, 5)])
@pytest.mark.parametrize("weighted", [False, True])
def test_equals_least_squares(side, shape, weighted):
    X, references = smooth_images(7, shape), smooth_images(19, shape, 1)
    variances = np.random.default_rng(2).uniform(0.5, 2, shape) if weighted else 1.0
    options = {
        "variances": variances,
        "background": np.linspace(0.2, 0.6, *shape[2:]) if shape[2:] else 0.4,
    }
    expected = naive.all_pairs(naive.tangent_distance, X, references, side=side, **options)
    assert_all_doors_give(expected, X, references, gb.Tangent(side), **options)


@pytest.mark.parametrize("seed", range(12))
def test_any_subset_of_tangents(seed):
    rng, side = np.random.default_rng(seed), SIDES[seed % 3]
    allowed = NAMES[:-1] if side == "both" else NAMES
    names = tuple(rng.permutation(allowed)[: len(allowed) - seed // 3 * 2].tolist())
    derivative = str(rng.choice(list(naive.TEMPLATES)))
    shape = (9, 12, 3) if seed % 2 else (9, 12)
    X, references = smooth_images(3, shape, seed), smooth_images(5, shape, seed + 50)
    expected = naive.all_pairs(
        naive.tangent_distance, X, references, side=side, names=names, derivative=derivative
    )
    distance = gb.Tangent(side, names, derivative)
    assert_all_doors_give(expected, X, references, distance, background=0)


@pytest.mark.parametrize("side", SIDES)
def test_own_vectors_shared_or_from_a_function(side):
    rng = np.random.default_rng(0)
    X, references, vectors = (rng.normal(size=(n, 60)) for n in (4, 5, 19))
    expected = naive.all_pairs(naive.subspace_distance, X, references, vectors=vectors)
    assert_all_doors_give(expected, X, references, gb.Tangent(side, vectors))

    def seven(images):
        return np.array([naive.tangent_vectors(image) for image in images])

    X, references = X.reshape(-1, 6, 10), references.reshape(-1, 6, 10)
    expected = naive.all_pairs(naive.tangent_distance, X, references, side=side)
    assert_all_doors_give(expected, X, references, gb.Tangent(side, seven))


@pytest.mark.parametrize("side", SIDES)
def test_blank_and_degenerate_images(side):
    images = np.zeros((5, 8, 9), np.float32)
    images[1, 4, 4] = images[2, :, 3] = images[3] = 1
    images[4] = images[1]
    expected = naive.all_pairs(naive.tangent_distance, images, images, side=side)
    assert_all_doors_give(expected, images, images, gb.Tangent(side), background=0)


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("scale", [1e-9, -255, 1e12])
def test_distances_are_in_the_squared_units_of_the_input(digits, side, scale):
    X, references = digits[2][:5], digits[0][:40]
    plain = gb.pairwise_distances(X, references, gb.Tangent(side))
    coded = gb.pairwise_distances(scale * (X - 3), scale * (references - 3), gb.Tangent(side))
    np.testing.assert_allclose(coded / scale**2, plain, rtol=1e-3)


def test_more_freedom_never_lengthens_and_an_image_is_at_zero_from_itself(digits):
    X = digits[0][:80]
    one, other, both = (gb.Tangent(side)(X, X) for side in SIDES)
    np.testing.assert_allclose(one, other.T, atol=1e-3)
    np.testing.assert_allclose(both, both.T, atol=1e-2)
    assert (both <= one + 1e-3).all()
    assert (one <= gb.Euclidean()(X, X) + 1e-3).all()
    assert not np.diag(one).any()
    assert not np.diag(both).any()


@pytest.mark.parametrize("side", SIDES)
def test_the_alignment_leaves_the_distance(digits, side):
    fit = gb.align(digits[0][0], digits[0][1], gb.Tangent(side))
    assert (fit.residual**2).sum() == pytest.approx(fit.distance.item(), rel=1e-3)


def test_the_displacement_points_into_the_reference():
    bump = np.exp(-(np.hypot(*np.mgrid[-9:10, -9:10]) ** 2) / 18)
    fit = gb.align(naive.shifted(bump, 0.5, -0.25), bump, gb.Tangent())
    np.testing.assert_allclose(fit.displacement[:, 9, 9], [-0.5, 0.25], atol=0.03)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"side": "left"}, "side"),
        ({"tangents": ["slant"]}, "tangents"),
        ({"tangents": []}, "tangents"),
        ({"tangents": [[np.nan, 1]]}, "tangents"),
        ({"derivative": "prewitt"}, "derivative"),
        ({"gamma": -1}, "gamma"),
        ({"side": "both", "tangents": ["contrast"]}, "contrast"),
    ],
)
def test_settings_without_meaning_are_named(options, word):
    with pytest.raises(gb.GmdbookError, match=word):
        gb.Tangent(**options)


def test_own_vectors_of_another_size_are_refused():
    with pytest.raises(gb.GmdbookError, match="tangents"):
        gb.Tangent(tangents=np.ones((2, 5)))(np.ones((1, 6)), np.ones((1, 6)))


def test_large_images_are_not_padded_to_whole_panels():
    images = smooth_images(3, (400, 500))
    tracemalloc.start()
    found = gb.pairwise_distances(images[:1], images[1:], gb.Tangent("both"), background=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[0, 1] == pytest.approx(naive.tangent_distance(*images[::2], "both"), rel=1e-3)
    assert peak < 80 * images[0].nbytes


def test_named_dimensions_may_come_in_any_order(digits):
    images = xr.DataArray(digits[0][:16], dims=("sample", "row", "col"))
    turned = images.transpose("col", "sample", "row")
    np.testing.assert_array_equal(gb.Tangent()(turned, images), gb.Tangent()(images, images))

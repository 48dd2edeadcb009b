import naive
import numpy as np
import pytest

from gmdbook.features import GradientOrientations, OrientationPatterns
from gmdbook.images.orientation_maps import from_lanes, orientation_maps


@pytest.mark.parametrize(
    ("shape", "grid", "n_directions", "magnitude", "plain", "circular"),
    [
        ((9, 14), (3, 4), 12, "linear", True, False),
        ((13, 6), (2, 1), 5, "root", False, False),
        ((6, 12), (2, 4), 8, "linear", False, True),
        ((5, 12), (2, 1), 8, "root", False, True),
        ((1, 3), (4, 7), 4, "linear", False, False),
    ],
)
def test_orientations_match_the_literal_version(
    shape, grid, n_directions, magnitude, plain, circular
):
    ink = np.random.default_rng(0).normal(size=(19, *shape)).astype(np.float32)
    maps = from_lanes(orientation_maps(ink, grid, n_directions, magnitude, plain, circular), 19)
    for n in (0, 15, 18):
        settings = grid, n_directions, magnitude == "root", plain, circular
        expected = naive.pooled_orientations(ink[n], *settings).ravel()
        np.testing.assert_allclose(maps[n] ** 2, expected**2, atol=2e-5)


@pytest.mark.parametrize(("fine", "grid", "count"), [((5, 7), (2, 3), 13), ((4, 1), (1, 1), 6)])
def test_patterns_match_the_literal_version(fine, grid, count):
    images = np.random.default_rng(1).random((18, 11, 15)).astype(np.float32)
    patterns = OrientationPatterns(count, grid, fine).fit(images)
    maps = naive.pooled_orientations(patterns.coding_.ink(images)[17], fine, 8, True, False)
    expected = naive.pooled_patterns(maps, patterns.filters_, grid)
    np.testing.assert_allclose(patterns.transform(images)[17], expected, atol=1e-3)


@pytest.mark.parametrize("transformer", [GradientOrientations(), OrientationPatterns()])
def test_a_shift_matters_less_than_it_does_for_pixels(transformer):
    images = np.zeros((3, 28, 28))
    images[0, 6:22, 12:14] = images[1, 6:22, 14:16] = images[2, 13:15, 6:22] = 1
    bar, moved, turned = transformer.fit_transform(images)
    assert ((images[0] - images[1]) ** 2).sum() > ((images[0] - images[2]) ** 2).sum()
    assert ((bar - moved) ** 2).sum() < 0.4 * ((bar - turned) ** 2).sum()


def test_a_photograph_gets_no_edge_at_its_border():
    greys = np.linspace(0, 1, 6)[:, None, None] * np.ones((6, 8, 8))
    assert not GradientOrientations(normalize=False).fit_transform(greys).any()
    assert GradientOrientations(normalize=False, background=0).fit_transform(greys)[1:].any()

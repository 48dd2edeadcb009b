import numpy as np
import pytest

import gmdbook as gb
from gmdbook.book.tangents import fit_pair, warp


def test_a_turn_has_its_angle_and_keeps_the_size(digits):
    image = digits[0][0]
    assert np.allclose(warp(image, rotation=np.pi / 2), np.rot90(image, -1), atol=1e-5)


@pytest.mark.parametrize("side", ["reference", "observation", "both"])
def test_the_pair_that_is_shown_has_the_librarys_distance(digits, side):
    x, mu = digits[0][:2]
    fit = fit_pair(x, mu, side)
    assert fit.tangent == pytest.approx(gb.Tangent(side)(x[None], mu[None]).item(), rel=1e-3)
    assert np.allclose(fit.images[1], x) == (side == "reference")
    assert np.allclose(fit.images[2], mu) == (side == "observation")


def test_a_colour_image_is_moved_channel_by_channel(digits):
    image = np.dstack([digits[0][0], digits[0][1], 1 - digits[0][2]])
    assert np.allclose(warp(image, rotation=np.pi / 2), np.rot90(image, -1), atol=1e-5)
    assert np.allclose(warp(image, horizontal=1)[:, -1], [0, 0, 1])

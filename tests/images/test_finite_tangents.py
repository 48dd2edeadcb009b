import numpy as np
import pytest
from scipy import ndimage

import gmdbook as gb


def test_tangents_are_differences_from_warped_copies():
    images = np.random.default_rng(0).random((2, 13, 20)).astype(np.float32)
    found = gb.FiniteTangents(4, 1.5, 0.2, 30).vectors(images)
    centre, c, s = np.array([6, 9.5]), np.cos(np.pi / 6), np.sin(np.pi / 6)
    maps = [(np.eye(2), shift) for shift in [(0, 4), (0, -4), (1.5, 0), (-1.5, 0)]]
    maps += [(np.eye(2) / scale, (0, 0)) for scale in (1.2, 0.8)]
    maps += [(np.array([[c, turn], [-turn, c]]), (0, 0)) for turn in (s, -s)]
    for tangent, (matrix, shift) in zip(found[1], maps, strict=True):
        offset = centre - matrix @ centre - shift
        warped = ndimage.affine_transform(images[1], matrix, offset, order=1, mode="nearest")
        np.testing.assert_allclose(tangent, warped - images[1], atol=1e-5)


def test_a_whole_shift_costs_nothing(digits):
    images = np.pad(digits[0][:5], [(0, 0), (4, 4), (4, 4)])
    moved = np.roll(images, 4, axis=2)
    finite = gb.paired_distances(moved, images, gb.Tangent(tangents=gb.FiniteTangents()))
    assert (finite < 1e-4 * gb.paired_distances(moved, images, gb.Tangent())).all()


@pytest.mark.parametrize("amounts", [(0, 0, 0, 0), (-1, 2, 0, 0), (4, 2, 5, 10)])
def test_bad_amounts_are_refused(amounts):
    with pytest.raises(gb.GmdbookError):
        gb.FiniteTangents(*amounts)

import naive
import numpy as np
import pytest
from scipy import ndimage

import gmdbook as gb
from gmdbook.images.transformations import VirtualRows, variant_table

IMAGES = np.random.default_rng(0).random((3, 7, 10)).astype(np.float32)


@pytest.mark.parametrize("radius", [1, 8])
@pytest.mark.parametrize("margin", [0, 1])
def test_shifts_bring_in_the_background(radius, margin):
    table = variant_table(gb.Shifts(radius), "train")
    copies = VirtualRows(IMAGES, table, margin, 0.25)
    assert len(copies) == 3 * (2 * radius + 1) ** 2
    chosen = np.random.default_rng(1).permutation(len(copies))[:40]
    for number, copy in zip(chosen, copies[chosen], strict=True):
        canvas = np.pad(IMAGES[number % 3], margin, constant_values=0.25)
        expected = naive.shifted(canvas, *table[number // 3, :2], 0.25)
        np.testing.assert_array_equal(copy, expected.ravel())


def test_rotations_turn_anticlockwise_first():
    copies = gb.Rotations(25)(IMAGES, background=0.5)
    for copy, degrees in zip(copies, (0, 25, -25), strict=True):
        options = {"reshape": False, "order": 1, "mode": "grid-constant", "cval": 0.5}
        np.testing.assert_allclose(copy, ndimage.rotate(IMAGES, degrees, (1, 2), **options), 1e-5)


def test_full_thickness_is_dilation_and_erosion():
    _, wider, thinner = gb.Thickness(1)(IMAGES, background=0.5)
    options = {"footprint": ndimage.generate_binary_structure(2, 1)[None], "mode": "constant"}
    np.testing.assert_allclose(wider, ndimage.grey_dilation(IMAGES, cval=0.5, **options), 1e-5)
    np.testing.assert_allclose(thinner, ndimage.grey_erosion(IMAGES, cval=0.5, **options), 1e-4)


def test_a_list_of_families_holds_each_copy_once():
    assert len(variant_table([gb.Shifts(1), gb.Shifts(2), gb.Scalings()], "train")) == 27


@pytest.mark.parametrize(
    ("family", "value", "name"),
    [
        (gb.Shifts, -1, "radius"),
        (gb.Shifts, 1.5, "radius"),
        (gb.Shifts, 1000, "radius"),
        (gb.Rotations, np.nan, "degrees"),
        (gb.Scalings, 0.5, "factor"),
        (gb.Thickness, 2, "pixels"),
    ],
)
def test_bad_amounts_are_named(family, value, name):
    with pytest.raises(gb.GmdbookError, match=name):
        family(value)


@pytest.mark.parametrize("family", [gb.Shifts(2), gb.Rotations(), gb.Scalings(), gb.Thickness()])
def test_each_channel_is_moved_alike_over_its_own_background(family):
    copies = family(np.moveaxis(IMAGES, 0, -1)[None], background=[0, 0.5, 1])
    for channel in range(3):
        expected = family(IMAGES[channel, None], background=channel / 2)
        np.testing.assert_array_equal(copies[..., channel], expected)

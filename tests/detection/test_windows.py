import naive
import numpy as np
import pytest

from gmdbook.detection.windows import (
    box_energies,
    energy_table,
    entropies,
    resample,
    window_energies,
)


@pytest.mark.parametrize("seed", range(6))
def test_resampling_and_box_energies_are_literal_for_boxes_anywhere(seed):
    rng = np.random.default_rng(seed)
    image = rng.random(rng.integers(1, 14, 2), np.float32)
    boxes = np.hstack([rng.uniform(-8, 12, (8, 2)), rng.uniform(1, 20, (8, 2))])
    shape = tuple(rng.integers(1, 7, 2))
    expected = [naive.box_means(image, box, shape) for box in boxes]
    np.testing.assert_allclose(resample(image, boxes, shape), expected, atol=1e-5)
    energies = [naive.box_means(image**2, box, (1, 1)).item() * box[2] * box[3] for box in boxes]
    np.testing.assert_allclose(box_energies(energy_table(image), boxes), energies, atol=1e-4)


@pytest.mark.parametrize("margin", [0, 2, 50])
def test_window_energies_and_handicaps_are_literal(margin):
    image = np.random.default_rng(0).normal(size=(9, 12)).astype(np.float32)
    energy, handicap = window_energies(energy_table(image), 4, 3, margin)
    assert energy.shape == (6, 10)
    for top, left in np.ndindex(energy.shape):
        assert energy[top, left] == pytest.approx(
            (image[top : top + 4, left : left + 3] ** 2).sum()
        )
        expected = naive.window_handicap(image, top, left, (4, 3), margin)
        assert handicap[top, left] == pytest.approx(expected, rel=1e-5, abs=1e-5)


def test_a_blank_window_beside_much_ink_has_no_energy():
    image = np.random.default_rng(0).random((300, 300), np.float32)
    image[250:, 250:] = 0
    assert not window_energies(energy_table(image), 8, 8, 0)[0][250:, 250:].any()


def test_entropies_are_literal():
    windows = np.random.default_rng(0).uniform(-1, 1.5, (6, 7, 9)).astype(np.float32)
    windows[0] = 0
    np.testing.assert_allclose(entropies(windows, 32), list(map(naive.grey_entropy, windows)), 1e-5)

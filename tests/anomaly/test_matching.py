"""The compiled loops against literal versions, and what the references promise."""

import naive
import numpy as np
import pytest

from gmdbook.anomaly.references import Pool, learn_references
from gmdbook.features.energies import OrientedEnergies


@pytest.mark.parametrize("shape", [(4, 4, 1), (12, 20, 1), (16, 8, 3)])
def test_energies_match_the_literal_version(shape):
    image = np.random.default_rng(0).random(shape, np.float32)
    features = OrientedEnergies().fit(image[None])
    expected = naive.oriented_energies(
        image, features.filters_, features.pooling_, *features.floors_[::2]
    )
    np.testing.assert_allclose(features.apply(image[None])[0, ..., :32], expected, atol=1e-4)


def test_a_dark_line_excites_its_own_direction_and_sign():
    image = np.ones((1, 32, 32))
    image[:, :, 16] = 0.5
    cell = OrientedEnergies().fit(image).apply(image)[0, 4, 4]
    assert 6 + cell[6:14].argmax() == 6 and cell[16 + 6] > cell[6]


def unpacked(panels):
    """Panels (p, depth, 16) as columns (depth, 16 p)."""
    return np.concatenate(list(panels), axis=1)


@pytest.mark.parametrize(("depth", "radius"), [(5, 0.3), (16, 0.6), (35, np.inf)])
def test_residuals_match_the_literal_version(depth, radius):
    rng = np.random.default_rng(depth)
    good, new = (rng.normal(size=(n, 9, 13, depth)).astype(np.float32) for n in (20, 2))
    for found in learn_references(Pool(good, (9, 13), np.arange(20)), radius, 0.1, 2)[-2:]:
        residuals, across = found.residuals(new), len(found.col_edges) - 1
        for image, row, col in np.ndindex(residuals.shape):
            zone = (found.row_edges <= row).sum() * across + (found.col_edges <= col).sum()
            zone -= across + 1
            columns = unpacked(found.panels[zone])
            expected = naive.residual_of_lanes(
                (new[image, row, col] - found.means[zone]) @ unpacked(found.whiteners[zone]),
                columns[:depth].T,
                columns[depth] > -1e20,
                found.neighbours,
            )
            assert residuals[image, row, col] == pytest.approx(expected, rel=1e-3)


def test_references_that_tie_count_one_by_one():
    blank = np.ones((5, 4, 4, 3), np.float32)
    for found in learn_references(Pool(blank, (4, 4), np.arange(5)), 0.5, 0.1, 2):
        np.testing.assert_array_equal(found.residuals(blank), 0)


def test_a_fold_never_meets_itself():
    maps = np.random.default_rng(0).normal(size=(8, 6, 6, 4)).astype(np.float32)
    maps[1::4] += 30
    *folds, whole = learn_references(Pool(maps, (6, 6), np.arange(8)), np.inf, 0.1, 2)
    assert folds[1].residuals(maps[1:2]).min() > 30 > 3 > whole.residuals(maps[1:2]).max()


def test_a_match_lies_within_the_radius():
    good = np.random.default_rng(0).normal(0, 0.1, (16, 24, 24, 2)).astype(np.float32)
    good[:, :6, :6] += 5
    moved = np.roll(good[:1], 12, axis=2)
    near, anywhere = (
        learn_references(Pool(good, (24, 24), np.arange(16)), radius, 1, 2)[-1].residuals(moved)
        for radius in (0.25, np.inf)
    )
    assert near[0, :6, 12:18].min() > 10 * anywhere[0, :6, 12:18].max()

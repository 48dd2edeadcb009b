"""Copies and groups stay on one side of every split."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

import gmdbook as gb
from gmdbook.evaluation import by_group, hold_out, k_fold, leave_one_out
from gmdbook.evaluation.sources import copies_among


@pytest.mark.parametrize("method", [k_fold, hold_out, leave_one_out])
@pytest.mark.parametrize("shift", [0, 1])
def test_copies_do_not_make_random_labels_learnable(digits, method, shift):
    X = np.concatenate([digits[0][:150], np.roll(digits[0][:150], shift, axis=2)])
    y = np.tile(np.random.default_rng(0).integers(2, size=150), 2)
    model = gb.NeighborsClassifier(gb.ShiftManifold())
    result = method(model, X, y)
    assert result.error > 35
    assert (result.copy_of == result["sample"] % 150).all()
    assert method(model, X, y, duplicates=False).error < 20


def test_a_fit_that_takes_groups_is_told_of_them_and_of_copies(digits):
    told = []

    class Listener(DummyClassifier):
        def fit(self, X, y, groups=None):
            told.append(np.bincount(groups).max())
            return super().fit(X, y)

    X = digits[0][[*range(23), 0]]
    result = k_fold(Listener(), X, np.arange(24) % 2, 3, [f"writer {n // 2}" for n in range(24)])
    assert sorted(told) == [2, 4, 4]
    assert by_group(result).total.values.tolist() == [2] * 12


def test_copies_are_found_in_a_list_of_mixed_sizes_and_channels(digits):
    images = [*digits[0][:30], digits[0][3].repeat(2, 0).repeat(2, 1)[..., None].repeat(3, 2)]
    assert copies_among(images).tolist() == [*range(30), 3]


def test_nothing_but_copies_is_refused(digits):
    with pytest.raises(gb.GmdbookError, match="copies of one"):
        k_fold(gb.NeighborsClassifier(), digits[0][[0] * 4], [0, 1, 0, 1])

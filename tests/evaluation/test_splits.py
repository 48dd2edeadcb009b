import numpy as np
import pytest

from gmdbook.evaluation import assign_folds, split


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_even_in_each_class_and_in_all(seed):
    rng = np.random.default_rng(seed)
    y, folds = rng.geometric(0.3, 80), int(rng.integers(2, 11))
    numbers = assign_folds(y, folds, seed=seed)
    for label in np.unique(y):
        assert np.ptp(np.bincount(numbers[y == label], minlength=folds)) <= 1
    assert np.ptp(np.bincount(numbers, minlength=folds)) <= 2
    np.testing.assert_array_equal(numbers, assign_folds(y, folds, seed=seed))
    assert (numbers != assign_folds(y, folds, seed=seed + 1)).any()


@pytest.mark.parametrize("seed", range(10))
def test_groups_stay_whole_and_classes_keep_their_shares(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 120, 600)
    y = np.where(rng.random(600) < 0.8, groups % 3, 0)
    numbers = assign_folds(y, 5, groups)
    assert len(set(zip(groups, numbers, strict=True))) == len(set(groups))
    kept, held = split(y, 0.2, groups)
    assert not set(groups[kept]) & set(groups[held])
    for part in (held, numbers == 0):
        np.testing.assert_allclose(np.bincount(y[part]) / np.bincount(y), 0.2, atol=0.04)


def test_no_part_is_empty():
    assert set(assign_folds(list("aabbccdd"), 10, list("ppppqqqr"))) == {0, 1, 2}
    assert [len(part) for part in split(["a", "b"], 0.01)] == [1, 1]


def test_a_small_class_stays_in_the_training_part():
    y = np.array(["many"] * 20 + ["lone"])
    assert set(y[split(y)[1]]) == {"many"}

import itertools

import numpy as np
import pytest
from scipy import stats

import gmdbook as gb
from gmdbook.evaluation import by_class, compare, outcome, suspect_labels
from gmdbook.evaluation.outcomes import error_figures


def result(wrong, **coords):
    logs = np.log(np.where(np.array(wrong, bool)[:, None], [0.2, 0.8], [0.8, 0.2]))
    made = outcome(np.zeros(len(wrong), int), logs, [0, 1])
    return made.assign_coords({name: ("sample", values) for name, values in coords.items()})


def test_without_groups_the_test_is_mcnemars():
    a, b = np.random.default_rng(0).random((2, 300)) < [[0.2], [0.1]]
    found = compare(result(a), result(b))
    assert (found.only_a, found.only_b) == ((a & ~b).sum(), (b & ~a).sum())
    assert found.p == pytest.approx(stats.binomtest((a & ~b).sum(), (a != b).sum()).pvalue)
    assert 0 < found.low < found.difference < found.high
    assert found.difference == pytest.approx(100 * (a.mean() - b.mean()))


def test_with_groups_it_counts_every_choice_of_signs():
    a, b = np.random.default_rng(1).random((2, 8, 20)) < [[[0.3]], [[0.15]]]
    sums = a.sum(axis=1) - b.sum(axis=1)
    totals = np.array(list(itertools.product([-1, 1], repeat=8))) @ sums
    found = compare(result(a.ravel()), result(b.ravel(), unit=np.arange(8).repeat(20)))
    assert (found.groups, found.p) == (8, pytest.approx((abs(totals) >= abs(sums.sum())).mean()))


def test_one_bad_group_proves_nothing():
    a, b = result(np.arange(100) < 20), result(np.zeros(100))
    assert compare(a, b).p < 1e-5
    grouped = compare(a, b, groups=np.arange(100) // 20)
    assert grouped.p == 1
    assert grouped.low < 0


def test_images_are_paired_by_their_files_or_refused():
    a = result([1, 0, 0], file=list("xyz"))
    assert compare(a, result([0, 0, 1], file=list("zyx"))).only_a == 0
    for other in (result([1, 0, 0], file=list("xyw")), result([1, 0]), a.assign(true=a.true + 1)):
        with pytest.raises(gb.GmdbookError, match="same images"):
            compare(a, other)


def test_two_points_of_a_sweep_can_be_compared(digits):
    X, y, model = digits[0][:100], digits[1][:100], gb.NeighborsClassifier()
    table = gb.evaluation.sweep(model, {"n_neighbors": [1, 25]}, X, y)
    first, last = table.sel(n_neighbors=1), table.sel(n_neighbors=25)
    assert (
        first.predicted.values.tolist()
        == gb.evaluation.k_fold(model, X, y).predicted.values.tolist()
    )
    assert compare(first, last).difference == pytest.approx((first.error - last.error).item())
    with pytest.raises(gb.GmdbookError, match=r"sel\(n_neighbors"):
        compare(table, last)


def test_the_interval_by_groups_covers_the_true_rate():
    rng, units = np.random.default_rng(0), np.arange(20).repeat(30)
    draws = [rng.random(600) < rng.beta(1, 4, 20)[units] for _ in range(300)]

    def coverage(units):
        found = [error_figures(wrong, units) for wrong in draws]
        return np.mean([each["low"] <= 20 <= each["high"] for each in found])

    assert coverage(units) > 0.92
    assert coverage(None) < 0.75


def test_flipped_labels_come_first(digits):
    X, y = digits[0][:600], digits[1][:600].copy()
    y[::20] = (y[::20] + 3) % 10
    suspects = suspect_labels(gb.evaluation.k_fold(gb.KernelDensityClassifier(gb.Tangent()), X, y))
    top = suspects.head(sample=30)
    flipped = top["sample"].values % 20 == 0
    assert flipped.mean() >= 0.6
    assert (top.suggested[flipped] == digits[1][top["sample"][flipped]]).mean() > 0.7
    assert (np.diff(suspects.doubt) <= 0).all()


def test_recall_and_precision():
    made = outcome(list("aaab"), np.log([[0.9, 0.1]] * 2 + [[0.1, 0.9]] * 2), list("ab"))
    np.testing.assert_allclose(by_class(made).recall, [200 / 3, 100])
    np.testing.assert_allclose(by_class(made).precision, [100, 50])

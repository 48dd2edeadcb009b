import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import gmdbook as gb
from gmdbook import evaluation


@pytest.fixture(scope="module")
def honest():
    """Answers whose posteriors are the true probabilities."""
    rng = np.random.default_rng(0)
    posteriors = rng.dirichlet([0.5] * 3, 20_000)
    true = (rng.random((20_000, 1)) > posteriors.cumsum(axis=1)).sum(axis=1)
    return evaluation.outcome(true, np.log(posteriors), [0, 1, 2])


@pytest.mark.parametrize(("errors", "total"), [(0, 1), (0, 180), (50, 2007), (7, 7)])
@pytest.mark.parametrize("level", [0.5, 0.95])
def test_the_interval_is_wilsons(errors, total, level):
    wanted = stats.binomtest(errors, total).proportion_ci(level, "wilson")
    np.testing.assert_allclose(
        evaluation.error_interval(errors, total, level), 100 * np.array(wanted)
    )


def test_the_confusion_matrix_agrees_with_scikit_learn():
    true, predicted = np.random.default_rng(0).choice(list("abc"), (2, 50))
    predicted[0] = "z"
    counts = evaluation.confusion_matrix(true, predicted)
    np.testing.assert_array_equal(counts, metrics.confusion_matrix(true, predicted))
    assert counts.sel(label=true[0], predicted="z") == 1


def test_the_reject_rule_compares_the_two_best_classes(honest):
    second, best = np.sort(honest.posterior.values)[:, -2:].T
    careful = evaluation.reject(honest, 1.2)
    np.testing.assert_array_equal(careful.accepted, best >= 1.2 * second)
    assert careful.error == pytest.approx(
        100 * np.mean((honest.true != honest.predicted).values[best >= 1.2 * second])
    )
    assert careful.error < honest.error
    assert evaluation.reject(honest, 1).error == honest.error
    assert np.isnan(evaluation.reject(honest, 1e300).error)


def test_the_reject_curve_passes_through_the_rules_results(honest):
    curve = evaluation.reject_curve(honest)
    for ratio in (1, 1.2, 5):
        careful = evaluation.reject(honest, ratio)
        assert curve.sel(rejected=careful.rejected, method="nearest") == pytest.approx(
            careful.error.item()
        )


def test_equally_sure_answers_are_rejected_together():
    sure = evaluation.outcome([0, 1], [[0, -np.inf]] * 2, [0, 1])
    assert evaluation.reject_curve(sure).values.tolist() == [50]


def test_calibration_tells_honest_from_overconfident(honest):
    assert evaluation.calibration(honest).calibration_error < 1.5
    cubed = honest.posterior**3 / (honest.posterior**3).sum("label")
    bold = evaluation.outcome(honest.true, np.log(cubed), [0, 1, 2])
    gap = 100 * bold.confidence.mean() - (100 - bold.error)
    assert evaluation.calibration(bold).calibration_error == pytest.approx(gap.item(), rel=0.02)


def test_probabilities_are_not_mistaken_for_their_logarithms():
    with pytest.raises(gb.GmdbookError, match="log_posteriors must be logarithms"):
        evaluation.outcome([0], [[0.9, 0.1]], [0, 1])
    with pytest.raises(gb.GmdbookError, match="result must come from"):
        evaluation.reject([[0.9, 0.1]])

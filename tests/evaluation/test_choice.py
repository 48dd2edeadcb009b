import numpy as np

from gmdbook.evaluation.choice import most_instructive
from gmdbook.evaluation.quick import Descriptions
from gmdbook.invariant.kernel_ridge import RidgeSettings

# Six tight clusters of twenty images each.
POINTS = np.eye(6, dtype="f4").repeat(20, axis=0)
POINTS += np.random.default_rng(0).normal(0, 0.02, POINTS.shape).astype("f4")
DESCRIBED = Descriptions([POINTS], RidgeSettings(np.ones(1)))


def test_the_first_batch_has_one_image_of_each_kind():
    picks = most_instructive(DESCRIBED, np.arange(0), np.arange(120), None, 6)
    assert sorted(picks // 20) == [*range(6)]


def test_a_batch_goes_to_doubtful_kinds_that_have_no_label_yet():
    pool = np.arange(1, 120)
    logs = np.log(np.where((pool < 60)[:, None], [0.5, 0.5], [0.95, 0.05]))
    assert sorted(most_instructive(DESCRIBED, np.array([0]), pool, logs, 2) // 20) == [1, 2]

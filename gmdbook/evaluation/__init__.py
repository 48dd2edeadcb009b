"""Measuring a classifier. Rates are in per cent, and results are xarray objects.

`assess`, `hold_out`, `k_fold` and `leave_one_out` take any scikit-learn classifier and return an
`outcome`, which the other functions read. `sweep` repeats one of them on a grid.
"""

from gmdbook.evaluation.anomalies import evaluate_anomalies
from gmdbook.evaluation.comparison import compare
from gmdbook.evaluation.confidence import calibration, reject, reject_curve
from gmdbook.evaluation.folders import evaluate_folder
from gmdbook.evaluation.invariance import distance_against_shift
from gmdbook.evaluation.learning import learning_curve
from gmdbook.evaluation.outcomes import (
    by_class,
    by_group,
    confusion_matrix,
    error_interval,
    outcome,
)
from gmdbook.evaluation.splits import assign_folds, split
from gmdbook.evaluation.suspects import suspect_labels
from gmdbook.evaluation.sweeps import sweep
from gmdbook.evaluation.validation import assess, hold_out, k_fold, leave_one_out

__all__ = [
    "assess",
    "assign_folds",
    "by_class",
    "by_group",
    "calibration",
    "compare",
    "confusion_matrix",
    "distance_against_shift",
    "error_interval",
    "evaluate_anomalies",
    "evaluate_folder",
    "hold_out",
    "k_fold",
    "learning_curve",
    "leave_one_out",
    "outcome",
    "reject",
    "reject_curve",
    "split",
    "suspect_labels",
    "sweep",
]

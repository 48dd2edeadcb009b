"""Classifier combination (§6.2.1)."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.classifiers.base import Classifier, check_probabilities, normalise_logs
from gmdbook.classifiers.explanation import with_decision
from gmdbook.classifiers.wrapping import (
    RULES,
    as_input,
    combine,
    fit_member,
    member_log_posteriors,
    member_unfamiliar,
)
from gmdbook.errors import GmdbookError, check_choice
from gmdbook.estimator import with_parameters
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.training import TrainingSet


@with_parameters
class Combination(Classifier):
    """One decision from the posteriors of several classifiers.

    Parameters
    ----------
    classifiers : a list of any scikit-learn classifiers. Their fitted copies are ``classifiers_``.
    rule : "sum" (6.2), "product" (6.1) or "vote". A tie goes to the earlier classifier.
    weights : one number per classifier; equal by default.
    image_shape : (height, width[, channels]), for flat input.
    background : the value outside the images; by default that of their borders.

    Examples
    --------
    >>> import gmdbook as gb
    >>> members = [gb.NeighborsClassifier(n_neighbors=k) for k in (1, 3)]
    >>> Combination(members).fit([[0], [3], [4]], [0, 1, 1]).predict_proba([[1]]).round(2)
    array([[0.67, 0.33]])
    """

    classifiers: Sequence[Any]
    rule: str = "sum"
    weights: Any = None
    _: dataclasses.KW_ONLY
    image_shape: Shape | None = None
    background: Any = None

    def explain(self, image: Any, n_references: int = 1) -> xr.Dataset:
        """The explanation of the first classifier that has one, with the combined posteriors."""
        rows = self._check_one(image)
        for member in self.classifiers_:
            if hasattr(member, "explain"):
                shown = member.explain(as_input(member, rows, self.image_shape_), n_references)
                return with_decision(shown, self.log_posteriors(rows)[0])
        raise GmdbookError("None of these classifiers has references to explain a decision with.")

    def log_posteriors(self, rows: np.ndarray, exclude: np.ndarray | None = None) -> np.ndarray:
        """As for any classifier; `exclude` (n,) hides from each row that training sample."""
        each = [
            member_log_posteriors(m, rows, self.image_shape_, exclude) for m in self.classifiers_
        ]
        return normalise_logs(combine(np.stack(each), self.weights_, self.rule))

    def unfamiliar_rows(self, rows: np.ndarray) -> np.ndarray:
        """Whether any of the classifiers finds each unfamiliar."""
        return np.any([member_unfamiliar(m, rows, self.image_shape_) for m in self.classifiers_], 0)

    def _members(self) -> Sequence[Any]:
        if not isinstance(self.classifiers, list | tuple) or not self.classifiers:
            raise GmdbookError("classifiers must be a list of one or more classifiers.")
        return self.classifiers

    def _fit(self, training: TrainingSet) -> None:
        check_choice("rule", self.rule, RULES)
        self.weights_ = check_probabilities("weights", self.weights, len(self._members()))
        self.classifiers_ = [fit_member(member, training) for member in self.classifiers]

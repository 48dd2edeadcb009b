"""Using any scikit-learn classifier inside a wrapper, and combining posteriors (§6.2.1)."""

from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import DensityMixin, OutlierMixin, RegressorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from gmdbook.classifiers.base import Classifier, normalise_logs
from gmdbook.errors import GmdbookError, check_choice
from gmdbook.estimator import Estimator
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.training import TrainingSet

RULES = ("sum", "product", "vote")


def steps_of(model: Any) -> list[Any]:
    """The estimators that the images pass through: `model`, or what a Pipeline holds."""
    if not isinstance(model, Pipeline):
        return [model]
    used = (step for _, step in model.steps if step not in (None, "passthrough"))
    return [inner for step in used for inner in steps_of(step)] or [model]


def check_classifier(classifier: Any) -> Any:
    """Return `classifier`, or refuse something that cannot learn labels."""
    if isinstance(classifier, type):
        raise GmdbookError(f"classifier must be an instance: write {classifier.__name__}().")
    if not (hasattr(classifier, "fit") and hasattr(classifier, "predict")) or isinstance(
        steps_of(classifier)[-1], DensityMixin | OutlierMixin | RegressorMixin
    ):
        raise GmdbookError(f"A classifier needs fit and predict, for labels; got {classifier!r}.")
    return classifier


def fit_member(classifier: Any, training: TrainingSet) -> Any:
    """A fitted copy of `classifier`."""
    member = clone(check_classifier(classifier))
    if isinstance(member, Classifier):
        return member.fit_checked(training)
    options = {}
    if (training.weights != 1).any():
        if not has_fit_parameter(member, "sample_weight"):
            raise GmdbookError(f"{type(member).__name__} takes no sample_weight.")
        options["sample_weight"] = training.weights
    samples = as_input(member, training.rows[:], training.image_shape)
    return member.fit(samples, training.classes[training.labels], **options)


def member_log_posteriors(
    member: Any, rows: np.ndarray, image_shape: Shape | None, exclude: np.ndarray | None = None
) -> np.ndarray:
    """A fitted member's log posteriors. One that has no probabilities is sure of its label."""
    if exclude is not None:
        return member.log_posteriors(rows, exclude)
    if isinstance(member, Classifier):
        return member.log_posteriors(rows)
    samples = as_input(member, rows, image_shape)
    if hasattr(member, "predict_proba"):
        probabilities = member.predict_proba(samples)
    else:
        probabilities = np.asarray(member.predict(samples))[:, None] == member.classes_
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(probabilities, np.float64))


def member_unfamiliar(member: Any, rows: np.ndarray, image_shape: Shape | None) -> np.ndarray:
    """Which `rows` a fitted member finds unfamiliar. One of another library finds none."""
    if isinstance(member, Classifier):
        return member.unfamiliar_rows(rows)
    return np.broadcast_to(unfamiliar_to(member, as_input(member, rows, image_shape)), len(rows))


def unfamiliar_to(model: Any, X: Any) -> np.ndarray | bool:
    """Which images `X` are unlike those that `model`, which may be a Pipeline, was fitted on."""
    if isinstance(model, Pipeline):
        return unfamiliar_to(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    return isinstance(model, Classifier) and model.unfamiliar(X)


def as_input(member: Any, rows: np.ndarray, image_shape: Shape | None) -> np.ndarray:
    """Images for what starts with one of our estimators, and flat rows for anything else."""
    first = steps_of(member)[0]
    if hasattr(first, "estimator"):
        return as_input(first.estimator, rows, image_shape)
    return rows.reshape(-1, *image_shape) if image_shape and isinstance(first, Estimator) else rows


def combine(log_posteriors: np.ndarray, weights: np.ndarray, rule: str) -> np.ndarray:
    """Combine (members, n, classes) into log scores (n, classes). `weights` sum to one."""
    check_choice("rule", rule, RULES)
    # A slight lead for the first member settles ties, which are common among sure members.
    weights = (weights * (1 + 1e-9 * 0.5 ** np.arange(len(weights))))[:, None, None]
    if rule == "product":
        # The floor leaves a decision even where every class has a veto against it.
        return (len(weights) * weights * np.maximum(log_posteriors, -1e6)).sum(axis=0)  # (6.1)
    if rule == "vote":
        winners = log_posteriors.argmax(axis=2)[..., None] == np.arange(log_posteriors.shape[2])
        log_posteriors = np.where(winners, 0.0, -np.inf)
    with np.errstate(divide="ignore"):
        return logsumexp(log_posteriors + np.log(weights), axis=0)  # (6.2), (6.4)


def soften(log_posteriors: np.ndarray, temperature: float) -> np.ndarray:
    """Log posteriors raised to the power 1 / `temperature`, and normalised again."""
    return log_posteriors if temperature == 1 else normalise_logs(log_posteriors / temperature)

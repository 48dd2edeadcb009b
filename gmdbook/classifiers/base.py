"""What all classifiers share: checked input, streamed prediction and Bayes' rule."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gmdbook.errors import GmdbookError, check_choice
from gmdbook.estimator import Estimator, all_or_nothing
from gmdbook.inputs.arrays import as_array, as_numbers
from gmdbook.inputs.chunks import map_chunks
from gmdbook.inputs.record import check_new, input_depth
from gmdbook.inputs.training import (
    TrainingSet,
    check_labels,
    check_same_kind,
    check_training,
    check_weights,
)
from gmdbook.search.reduction import ClassScores

#: The exponential of less is lost in float64.
_LEAST_LOG = -700.0


class Classifier(ClassifierMixin, Estimator):
    """A classifier of images. A subclass gives `_fit` and `_log_scores`."""

    image_shape: Any = None
    background: Any = None

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from images `X`, (n, height, width[, channels]) or (n, features), and labels `y`.

        `groups` (n,) names the source of each image, such as its patient. Whatever the classifier
        chooses by validation is then chosen on whole groups that it has not seen.
        """
        training = self.training_set(X, y, sample_weight, groups)
        return self.fit_checked(dataclasses.replace(training, bits=input_depth(X)))

    def training_set(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> TrainingSet:
        """The arguments of `fit`, checked."""
        settings = _setting(self, "image_shape"), _setting(self, "background")
        return check_training(X, y, sample_weight, *settings, groups=groups)

    def fit_checked(self, training: TrainingSet) -> Self:
        """Learn from a checked training set, as wrappers pass it."""
        self.classes_ = training.classes
        self.n_features_in_ = training.rows.shape[1]
        self.image_shape_ = training.image_shape
        self.background_ = training.background
        self.input_ = training.record()
        self._fit(training)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each image, (n,), by Bayes' rule (1.5)."""
        best = self._streamed(_best_classes, X)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Posterior probabilities, (n, classes), in the order of ``classes_``."""
        log_proba = self.predict_log_proba(X)
        # Only what is impossible becomes zero, so that a product or a logarithm of these works.
        return np.exp(np.maximum(log_proba, _LEAST_LOG, out=log_proba, where=log_proba > -np.inf))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Logarithms of the posterior probabilities, (n, classes)."""
        return self._streamed(type(self).log_posteriors, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of images that get their label `y`, from 0 to 1."""
        predicted = self.predict(X)
        true = check_labels(y, len(predicted))
        check_same_kind(true, predicted)
        return float(np.average(true == predicted, weights=check_weights(sample_weight, len(true))))

    def unfamiliar(self, X: Any) -> np.ndarray:
        """Whether each image is unlike the training images, (n,), as `classify_images` says."""
        return self._streamed(type(self).unfamiliar_rows, X)

    def unfamiliar_rows(self, rows: np.ndarray) -> np.ndarray:
        """`unfamiliar` for checked float32 rows, as wrappers pass them."""
        return np.zeros(len(rows), bool)

    def log_posteriors(self, rows: np.ndarray) -> np.ndarray:
        """`predict_log_proba` for checked float32 rows, as wrappers pass them."""
        return normalise_logs(self._log_scores(rows))

    def posteriors_from(self, scores: ClassScores) -> np.ndarray | None:
        """p(k|x) if the `scores` of its references settle it, which saves a second search."""
        return None

    def _members(self) -> Sequence[Any]:
        """The classifiers that this one wraps."""
        return ()

    def _fit(self, training: TrainingSet) -> None:
        raise NotImplementedError

    def _log_scores(self, rows: np.ndarray) -> np.ndarray:
        """log p(k) p(x|k) up to a constant for each row: (n, classes)."""
        raise NotImplementedError

    def _check_like_training(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return check_new(self, X)

    def _to_rows(self, samples: np.ndarray, name: str = "X", first: int = 0) -> np.ndarray:
        """Some of what `_check_like_training` returned, as checked rows."""
        return self.input_.rows(samples, name, first)

    def _check_one(self, image: Any) -> np.ndarray:
        """One image, (height, width[, channels]) or (features,), as checked rows (1, features)."""
        check_is_fitted(self)
        array, wanted = as_array(image, "image"), self.image_shape_ or (self.n_features_in_,)
        if self.image_shape_ and array.shape[:2] == wanted[:2]:
            return self._to_rows(self._check_like_training(array[None]), "image")
        if array.size != self.n_features_in_:
            raise GmdbookError(f"image must be one image of shape {wanted}; got {array.shape}.")
        batch = array.ndim > 1 and len(array) == 1 and array.shape not in (wanted, (*wanted, 1))
        return self._to_rows(self._check_like_training(array if batch else array[None]), "image")

    def _bytes_per_image(self) -> int:
        """What an image takes while it is classified: its row, or a few arrays of class scores."""
        return max(4 * self.n_features_in_, 32 * len(self.classes_))

    def _streamed(self, function: Callable[[Any, np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        """Apply ``function(self, rows)`` in chunks, so that X is never converted whole."""
        samples, each = self._check_like_training(X), self._bytes_per_image()
        return map_chunks(function, self, samples, "Classifying", each, self._to_rows)


def _setting(classifier: Any, name: str) -> Any:
    """A classifier's own setting, or else the first that one of its members has."""
    value = getattr(classifier, name, None)
    if value is None and isinstance(classifier, Classifier):
        inner = (_setting(member, name) for member in classifier._members())
        return next((found for found in inner if found is not None), None)
    return value


def _best_classes(classifier: Classifier, rows: np.ndarray) -> np.ndarray:
    return classifier.log_posteriors(rows).argmax(axis=1)


def normalise_logs(scores: np.ndarray) -> np.ndarray:
    """Shift log `scores` so that their exponentials sum to one along the last axis, in float64."""
    peaks = scores.max(axis=-1, keepdims=True)
    if not np.isfinite(peaks).all():
        raise GmdbookError(
            "An image in X is so unlike the training images that its distances overflow: "
            "code its values as theirs were."
        )
    shifted = np.asarray(scores, np.float64) - peaks
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def check_probabilities(name: str, values: Any, count: int) -> np.ndarray:
    """Return `count` non-negative `values`, scaled to sum to one. None makes them equal."""
    array = np.ones(count) if values is None else as_numbers(name, values)
    if array.shape != (count,) or not (np.isfinite(array).all() and array.min() >= 0 < array.max()):
        raise GmdbookError(f"{name} must be {count} numbers, not negative and not all zero.")
    return array / array.sum()


def log_priors(priors: Any, training: TrainingSet) -> np.ndarray:
    """log p(k) for "uniform" (4.2), "frequency" (4.3), or one number per class."""
    count = len(training.classes)
    if isinstance(priors, str | None):
        check_choice("priors", priors, ("uniform", "frequency"))
        frequencies = np.bincount(training.labels, training.weights, count)
        priors = np.ones(count) if priors == "uniform" else frequencies
    with np.errstate(divide="ignore"):
        return np.log(check_probabilities("priors", priors, count))

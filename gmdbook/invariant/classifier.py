"""The classifier to use when you don't want to choose one."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from gmdbook.classifiers.base import Classifier
from gmdbook.classifiers.explanation import with_decision
from gmdbook.compute.blas import serial_blas
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.estimator import all_or_nothing
from gmdbook.features.base import ImageCoding
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import Shape, as_array, as_samples, to_rows
from gmdbook.inputs.training import TrainingSet, check_training
from gmdbook.invariant.ensemble import Ensemble
from gmdbook.invariant.evidence import show_references
from gmdbook.invariant.reranking import MEMBERS
from gmdbook.invariant.sizing import as_one_size, joined
from gmdbook.invariant.view_selection import select_views


class InvariantClassifier(Classifier):
    """A combination of classifiers (§6.2.1) that sets itself up by validation on the training data.

    It tries several views of the images: their shape, their shape after moment normalisation,
    their texture, their rings about the centre, their edges and their grey values. Those that
    earn a weight get a Gaussian kernel fitted by ridge regression. An image that these are unsure
    of is reviewed among its nearest references: by a kernel fitted to those alone, by their local
    tangents, by the distortion model, and by two-sided tangent distance. Probabilities are
    calibrated on held-out images.

    One image a class is enough. Images may have any size, in fitting and afterwards, and a list may
    mix sizes. Flat input without `image_shape` is taken as plain features, and gains no invariance.

    Parameters
    ----------
    image_shape : (height, width), for flat input.
    background : the grey value outside the images; by default that of their borders.

    Attributes
    ----------
    image_shape_ : the size to which images are brought first.
    working_shape_ : the size at which the references are kept, as the chosen views need it.

    Examples
    --------
    >>> import gmdbook as gb
    >>> X, y, X_test, y_test = gb.datasets.arrays("sample")
    >>> model = InvariantClassifier().fit(X[:100], y[:100])
    >>> model.score(X_test[:100], y_test[:100]) > 0.9
    True
    >>> noise = np.random.default_rng(0).random((1, 28, 28))
    >>> model.rejects(noise)
    array([ True])
    """

    def __init__(self, image_shape: Shape | None = None, background: float | None = None) -> None:
        self.image_shape = image_shape
        self.background = background

    def training_set(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> TrainingSet:
        """The arguments of `fit`, checked, with the images brought to one moderate size."""
        return self._check_training(X, y, sample_weight, None, groups)

    @all_or_nothing
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add images, of known or new classes, to those learned so far.

        The model validates itself anew on all of them, so a call costs as much as `fit` would.
        `classes` is accepted as scikit-learn passes it, and is not needed.
        """
        if not hasattr(self, "ensemble_"):
            return self.fit(X, y, sample_weight)
        if self.image_shape_ is None:
            self._check_like_training(X)
        added = self._check_training(X, y, sample_weight, self.image_shape_)
        training = joined(self.training_, self._at_working_size(added))
        self.classes_ = training.classes
        self._fit(training)
        return self

    @all_or_nothing
    def refit(self) -> Self:
        """Derive the model again from the images, labels, weights and file names that it keeps."""
        self._fit(self.training_)
        return self

    def typicality(self, X: Any) -> np.ndarray:
        """How much each image is like the training images, (n,), from 0 to 1.

        It is the share of training images that lie farther from the subspace of their nearest
        references than this one does. Images like them spread evenly; strangers get 0.
        """
        return self._streamed(_typicality, X)

    def rejects(self, X: Any, level: float = 0.01) -> np.ndarray:
        """Whether each image is unlike all references, (n,). A share `level` of the usual are."""
        return self.typicality(X) < check_number("level", level, least=0, most=1)

    def explain(self, image: Any, n_references: int = 1) -> xr.Dataset:
        """Show why one `image` (height, width) gets its label.

        The result is that of `NeighborsClassifier.explain`, with ``typicality`` added. References
        are ranked by their ``distance`` in the chosen views, where 1 is the mean distance between
        two training images. The distortion model aligns them.
        """
        check_is_fitted(self)
        count, array = check_count("n_references", n_references), as_array(image, "image")
        one = array.ndim == 3 or (array.ndim == 2 and len(array) == 1 and not self.image_shape_)
        if (one and len(array) != 1) or array.ndim > 3:
            raise GmdbookError(f"image must be one grey image, (height, width); got {array.shape}.")
        samples = self._check_like_training(array if one else array[None])
        rows = self._resized(to_rows(samples, "image"), samples.shape[1:])
        shown = show_references(self.ensemble_, self.training_, self._working(rows), count)
        shown["typicality"] = _typicality(self, rows)[0]
        return with_decision(shown, self.log_posteriors(rows)[0])

    def summary(self) -> xr.Dataset:
        """What validation chose.

        ``view_share`` (view) and ``member_share`` (member, for images under review) each sum to 1.
        ``copies`` is how many rows stand for each training image, and ``mirror`` whether half of
        them are mirrored. ``held_out_error`` is the error on the images that the
        choices were made on, so it is a little optimistic.
        """
        check_is_fitted(self)
        selection, weights = self.ensemble_.selection, self.ensemble_.reranker.weights
        return xr.Dataset(
            {
                "view_share": ("view", selection.kernel.shares.copy()),
                "member_share": ("member", weights / (weights.sum() or 1)),
                "mirror": selection.mirror,
                "copies": self.ensemble_.copies,
                "held_out_error": self.ensemble_.held_out_error,
            },
            {"view": [view.name for view in selection.views], "member": list(MEMBERS)},
        )

    @serial_blas()
    def _fit(self, training: TrainingSet) -> None:
        pixels, labels = training.image_shape is not None, training.labels
        images = training.rows[:].reshape(len(labels), *(training.image_shape or (1, -1)))
        coding = ImageCoding.of(images, self.background)
        selection = select_views(images, labels, coding, pixels)
        self.working_shape_ = selection.working_shape(images.shape[1:]) if pixels else None
        self.training_ = self._at_working_size(training)
        images = self.training_.rows[:].reshape(len(labels), *(self.working_shape_ or (1, -1)))
        weights = training.weights / training.weights.mean()
        # Weights that favour a class act as its prior.
        self.log_priors_ = np.log(np.bincount(labels, weights) / np.bincount(labels))
        self.ensemble_ = Ensemble.fit(selection, images, labels, weights, coding, pixels)

    def _log_scores(self, rows: np.ndarray) -> np.ndarray:
        shape = self.working_shape_
        references = None if shape is None else self.training_.rows[:].reshape(-1, *shape)
        return self.ensemble_.scores(self._working(rows), references) + self.log_priors_

    def _check_training(
        self, X: Any, y: Any, weights: Any, shape: Shape | None, groups: Any = None
    ) -> TrainingSet:
        images = as_one_size(X, self.image_shape, shape)
        return check_training(images, y, weights, shape, self.background, groups)

    def _check_like_training(self, X: Any) -> np.ndarray:
        """A stack of images stays at its own size here, to be resized a chunk at a time."""
        check_is_fitted(self)
        if self.image_shape_ is None:
            return super()._check_like_training(X)
        if getattr(X, "ndim", None) == 3:
            return as_samples(X)[0]
        return super()._check_like_training(as_one_size(X, self.image_shape, self.image_shape_))

    def _streamed(self, function: Callable[[Any, np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        samples = self._check_like_training(X)
        return super()._streamed(partial(_on_resized, function, samples.shape[1:]), samples)

    def _resized(self, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Checked `rows` of samples of `shape`, as rows at the size of the training images."""
        if self.image_shape_ is None or len(shape) == 1 or shape == self.image_shape_:
            return rows
        return resize(rows.reshape(-1, *shape), self.image_shape_).reshape(len(rows), -1)

    def _working(self, rows: np.ndarray) -> np.ndarray:
        """Checked rows as images at the working size. Plain features make images of one row."""
        if self.image_shape_ is None or self.working_shape_ is None:
            return rows[:, None]
        return resize(rows.reshape(-1, *self.image_shape_), self.working_shape_)

    def _at_working_size(self, training: TrainingSet) -> TrainingSet:
        rows, shape = training.rows[:], training.image_shape
        if shape is not None and self.working_shape_ not in (None, shape):
            rows = resize(rows.reshape(-1, *shape), self.working_shape_).reshape(len(rows), -1)
        return dataclasses.replace(training, rows=rows, image_shape=self.working_shape_)


def _on_resized(
    function: Callable[[Any, np.ndarray], np.ndarray],
    shape: tuple[int, ...],
    classifier: InvariantClassifier,
    rows: np.ndarray,
) -> np.ndarray:
    return function(classifier, classifier._resized(rows, shape))


def _typicality(classifier: InvariantClassifier, rows: np.ndarray) -> np.ndarray:
    return classifier.ensemble_.typicality(classifier._working(rows))

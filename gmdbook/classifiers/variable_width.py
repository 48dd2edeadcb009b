"""Kernel densities for images of one height and different widths (§9.1.3)."""

import dataclasses
from typing import Any

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from gmdbook.classifiers.base import log_priors
from gmdbook.classifiers.explanation import explain_references, with_decision
from gmdbook.classifiers.reference_based import ReferenceClassifier
from gmdbook.densities.parzen import (
    LEFT_OUT,
    NEIGHBOURS,
    best_alpha,
    check_alpha,
    sample_references,
    usual_distance,
)
from gmdbook.densities.references import SlidingReferences
from gmdbook.distances.base import Distance, check_distance
from gmdbook.distances.euclidean import Cosine, Euclidean
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.estimator import with_parameters
from gmdbook.inputs.arrays import Shape, as_array, in_order, refuse_lone_colour_image
from gmdbook.inputs.ragged import as_ragged, holds_images, ragged_background, widths_of
from gmdbook.inputs.training import TrainingSet, check_training
from gmdbook.search.reduction import score_lists

#: So many training images are left out in turn to scale the size penalty.
_FEW = 64


@with_parameters
class VariableWidthClassifier(ReferenceClassifier):
    """Kernel densities on images that keep their proportions, compared at the best offset.

    `X` is a list of images of one height, or an array (n, height, widest[, channels]) with NaN to
    the right of each. The narrower of two images slides along the wider, whose remaining columns
    are compared with the background.

    Each class has one standard deviation, ``deviations_``: the root mean square that is left of a
    pixel after the best match with another image of that class.

    Parameters
    ----------
    distance : any distance but `Cosine`.
    alpha : flattens the kernels (4.25), or "auto" to choose it by leave-one-out. The value in use
        is ``alpha_``.
    candidates : None measures all references. A number measures only that many for each image,
        shortlisted by the Euclidean distance at the best offset.
    size_penalty : what each column of difference in width adds, as a multiple of what a column
        usually adds between nearest neighbours.
    priors : "frequency" (4.3), "uniform" (4.2), or one number per class.
    image_shape : (height, width[, channels]), for flat input.
    background : the value outside the images; by default that of their borders.

    Examples
    --------
    >>> bar, cross = np.zeros((2, 5, 5))
    >>> bar[1:4, 2] = cross[1:4, 2] = cross[2, 1:4] = 1
    >>> model = VariableWidthClassifier().fit([bar[:, 1:4], cross], ["bar", "cross"])
    >>> wide = np.pad(cross, ((0, 0), (6, 1)))
    >>> model.predict([wide]).tolist(), model.explain(wide).offset.sel(label="cross").item()
    (['cross'], 6.0)
    """

    #: Files are read for it in their own proportions.
    takes_any_width = True

    distance: Distance = Euclidean()
    alpha: float | str = "auto"
    candidates: int | None = None
    _: dataclasses.KW_ONLY
    size_penalty: float = 2.0
    priors: Any = "frequency"
    image_shape: Shape | None = None
    background: Any = None

    def training_set(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> TrainingSet:
        """The arguments of `fit`, checked. The rows hold a ragged array."""
        if not holds_images(X):
            return super().training_set(X, y, sample_weight, groups)
        images = as_ragged(X)
        outside = ragged_background(images) if self.background is None else self.background
        # The labels, weights and file names are checked beside one pixel of each image.
        corners = in_order(X)[:, :1, :1] if isinstance(X, xr.DataArray) else images[:, :1, :1]
        training = check_training(corners, y, sample_weight, None, outside, groups)
        rows = images[training.positions].reshape(len(training.positions), -1)
        return dataclasses.replace(training, rows=rows, image_shape=images.shape[1:])

    def explain(self, image: Any, n_references: int = 1) -> xr.Dataset:
        """Show why one `image` (height, width[, channels]) gets its label.

        The result is that of `NeighborsClassifier.explain`, with each reference laid over the
        image, and ``offset``: the image's column at which the reference starts.
        """
        check_is_fitted(self)
        count, shape = check_count("n_references", n_references), self.image_shape_
        if shape is not None and np.ndim(image) == len(shape):
            rows = self._to_rows(self._check_like_training([image]), "image")
        else:
            rows = self._check_one(image)
        rows = rows[:, ~np.isnan(rows[0])]
        shape = shape and rows.reshape(shape[0], -1, *shape[2:]).shape
        shown = explain_references(self.references_, rows[0], shape, self.classes_, count)
        search, numbers = self.references_.searches[0][1], shown.number.values
        offsets = [search.align(rows[0], n)[1] if n >= 0 else np.nan for n in numbers.flat]
        shown["offset"] = shown.number.dims, np.reshape(offsets, numbers.shape).astype(float)
        return with_decision(shown, self.log_posteriors(rows)[0])

    def _fit(self, training: TrainingSet) -> None:
        alpha = check_alpha(self.alpha)
        penalty = check_number("size_penalty", self.size_penalty, least=0)
        candidates = None if self.candidates is None else check_count("candidates", self.candidates)
        if isinstance(check_distance(self.distance), Cosine):
            raise GmdbookError("Cosine() has no meaning for a part of an image: use Euclidean().")
        rows, shape = training.rows[:], training.image_shape
        space = Space(np.zeros(rows.shape[1], np.float32), shape, training.background)
        if shape is None:
            check_distance(self.distance).bind(space)  # A distance that needs pixels says so.
        self.log_priors_ = log_priors(self.priors, training)
        parzen = sample_references(training, (space,), self.distance, candidates)
        references = SlidingReferences(**parzen.__getstate__())
        images = rows.reshape(len(rows), *(shape or (1, -1)))
        width = float(np.median(widths_of(images)))
        self.n_pixels_ = images[0, :, 0].size * width

        few = training.to_leave_out(_FEW)
        usual = usual_distance(references.nearest(rows[few], 1, training.groups[few])[0]) or 1.0
        references = dataclasses.replace(references, column_cost=penalty * usual / width)
        chosen = training.to_leave_out(LEFT_OUT)
        count = candidates or NEIGHBOURS
        distances, numbers = references.nearest(rows[chosen], count, training.groups[chosen])
        # A class's only group has no match in its class, and cannot be recognised without itself.
        known = training.has_other_group()[chosen] & (numbers[:, 0] >= 0)
        lists, labels = (distances[known], numbers[known]), training.labels[chosen[known]]
        variances = _class_variances(references, labels, *lists, usual_distance(distances) or 1.0)
        self.deviations_ = np.sqrt(variances / self.n_pixels_)

        def scores_at(alpha: float) -> np.ndarray:
            kernels = self._flattened(references, alpha).kernels
            return score_lists(*lists, kernels, references.n_classes).log_sum + self.log_priors_

        alphas = self.n_pixels_ / 2 * 2.0 ** np.arange(-8, 0.1, 0.25)
        if alpha is None and len(labels):
            alpha = alphas[best_alpha(scores_at, alphas, labels, training.weights[chosen[known]])]
        self.alpha_ = float(alpha or np.median(alphas))
        self.references_: SlidingReferences = self._flattened(references, self.alpha_)

    def _flattened(self, references: SlidingReferences, alpha: float) -> SlidingReferences:
        """(4.24) with each Gaussian, its constant included, raised to the power 1 / α."""
        deviations = self.deviations_[references.labels]
        log_weights = references.log_weights - self.n_pixels_ * np.log(deviations) / alpha
        return references.reweighted(
            log_weights=log_weights, variance_factors=alpha * deviations**2
        )

    def _check_like_training(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if self.image_shape_ is None or not holds_images(X):
            return super()._check_like_training(X)
        if isinstance(X, list | tuple):
            return np.fromiter(X, object)
        refuse_lone_colour_image(X, self.image_shape_)
        return as_array(X)

    def _to_rows(self, samples: np.ndarray, name: str = "X", first: int = 0) -> np.ndarray:
        if self.image_shape_ is None or samples.ndim == 2:
            return super()._to_rows(samples, name, first)
        images, height = as_ragged(samples, name, first), self.image_shape_[0]
        images = self.input_.conform(images, name, first)
        if images.shape[1] != height:
            raise GmdbookError(
                f"{name} has the height {images.shape[1]}, but the training images had {height}."
            )
        return images.reshape(len(images), -1)


def _class_variances(
    references: SlidingReferences,
    labels: np.ndarray,
    distances: np.ndarray,
    numbers: np.ndarray,
    usual: float,
) -> np.ndarray:
    """Each class's mean distance to the nearest other image in it."""
    farthest = np.where(numbers >= 0, distances, 0).max(axis=1, keepdims=True)
    own = (references.labels[numbers] == labels[:, None]) & (numbers >= 0)
    nearest = np.where(own, distances, farthest).min(axis=1)
    # Two imagined images at the usual distance steady the estimate of a small class.
    count = references.n_classes
    totals = np.bincount(labels, nearest, count) + 2 * usual
    return totals / (np.bincount(labels, minlength=count) + 2)

"""Kernel densities for images of one height and different widths (§9.1.3)."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from gmdbook.classifiers.base import Classifier, log_priors, normalise_logs
from gmdbook.classifiers.explanation import with_decision
from gmdbook.compute.threads import blocks
from gmdbook.compute.workers import portions, spread
from gmdbook.densities.parzen import best_alpha, check_alpha
from gmdbook.distances.base import Alignment, Distance, check_distance
from gmdbook.distances.euclidean import Cosine, Euclidean
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.inputs.arrays import Shape, even_sample, in_order
from gmdbook.inputs.ragged import as_ragged, holds_images, ragged_background, widths_of
from gmdbook.inputs.training import TrainingSet, check_training
from gmdbook.search.pairwise import alignment_dataset
from gmdbook.search.reduction import Kernels, score_lists
from gmdbook.search.sliding import SlidingSearch

#: Training images that are left out in turn, for the size penalty and for the variances and α.
_FEW, _LEFT_OUT = 64, 2000
_NEIGHBOURS = 200
_MOST_PAIRS = 1 << 23
_CHUNK = 2048


class VariableWidthClassifier(Classifier):
    """Kernel densities on images that keep their proportions, compared at the best offset.

    `X` is a list of images of one height, or an array (n, height, widest) with NaN to the right of
    each. The narrower of two images slides along the wider, whose remaining columns are compared
    with the background. Each class has one standard deviation, ``deviations_``: the root mean
    square that is left of a pixel after the best match with another image of that class.

    Parameters
    ----------
    distance : any distance but `Cosine`.
    alpha : flattens the kernels (4.25), or "auto" to choose it by leave-one-out. The value in use
        is ``alpha_``.
    candidates : None measures all references. A number measures only that many for each image,
        shortlisted by the Euclidean distance at the best offset.
    size_penalty : what each column of difference in width adds, as a multiple of what a column
        usually adds between nearest neighbours.
    priors : "frequency" (4.3), "uniform" (4.2), or one number a class.
    image_shape : (height, width), for flat input.
    background : the grey value outside the images; by default that of their borders.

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

    def __init__(
        self,
        distance: Distance = Euclidean(),
        alpha: float | str = "auto",
        candidates: int | None = None,
        *,
        size_penalty: float = 2.0,
        priors: Any = "frequency",
        image_shape: Shape | None = None,
        background: float | None = None,
    ) -> None:
        self.distance = distance
        self.alpha = alpha
        self.candidates = candidates
        self.size_penalty = size_penalty
        self.priors = priors
        self.image_shape = image_shape
        self.background = background

    def training_set(self, X: Any, y: Any, sample_weight: Any = None) -> TrainingSet:
        """The arguments of `fit`, checked. The rows hold a ragged array."""
        if not holds_images(X):
            return super().training_set(X, y, sample_weight)
        images = as_ragged(X)
        grey = ragged_background(images) if self.background is None else self.background
        # The labels, weights and file names are checked beside one pixel of each image.
        corners = in_order(X)[:, :1, :1] if isinstance(X, xr.DataArray) else images[:, :1, :1]
        training = check_training(corners, y, sample_weight, None, grey)
        rows = images[training.origins].reshape(len(training.origins), -1)
        return dataclasses.replace(training, rows=rows, image_shape=images.shape[1:])

    def log_posteriors(self, rows: np.ndarray, exclude: np.ndarray | None = None) -> np.ndarray:
        """As for any classifier; `exclude` (n,) hides from each row that training sample."""
        count = self.search_.candidates or len(self.labels_)
        images = rows.reshape(len(rows), self.search_.references.shape[1], -1)

        def scores(part: slice) -> np.ndarray:
            hidden = None if exclude is None else exclude[part]
            return self._scores(*self._nearest(images[part], count, hidden), self.alpha_)

        return normalise_logs(np.concatenate([scores(part) for part in self._parts(len(rows))]))

    def explain(self, image: Any, n_references: int = 1) -> xr.Dataset:
        """Show why one `image` (height, width) gets its label.

        The result is that of `NeighborsClassifier.explain`, with each reference laid over the
        image, and ``offset``: the image's column at which the reference starts.
        """
        count = check_count("n_references", n_references)
        if self._is_fitted_on_images() and np.ndim(image) == 2:
            images = self._ragged_like_training([image], "image")
        else:
            images = self._check_one(image).reshape(1, self.search_.references.shape[1], -1)
        one = images[0, :, : widths_of(images)[0]]
        rough = self.search_
        if rough.candidates:
            rough = dataclasses.replace(rough, distance=Euclidean(), candidates=None)
        order = np.argsort(rough.distances(images)[0], kind="stable")
        shape = len(self.classes_), count
        distances, offsets = np.full((2, *shape), np.nan)
        laid, aligned = np.full((2, *shape, one.size), np.nan, np.float32)
        fits, origins = Alignment(aligned, np.stack([laid, laid], axis=2)), np.full(shape, -1)
        listed = set(order[: self.search_.candidates or 0])
        for label in range(shape[0]):
            own = order[self.labels_[order] == label]
            found = {
                n: self.search_.align(one, n) for n in {*own[:count], *listed.intersection(own)}
            }
            for rank, number in enumerate(sorted(found, key=lambda n: found[n][0])[:count]):
                at = label, rank
                distances[at], offsets[at], laid[at], fit = found[number]
                (fits.aligned[at], fits.displacement[at]), origins[at] = fit, self.origins_[number]
        dims, names = ("label", "rank"), np.append(self.names_, "")
        shown = alignment_dataset(one.ravel(), laid, fits, self.image_shape_ and one.shape, dims)
        shown = shown.assign(
            distance=(dims, distances),
            offset=(dims, offsets),
            origin=(dims, origins),
            file=(dims, names[np.minimum(origins, len(names) - 1)]),
        ).assign_coords(label=self.classes_, rank=np.arange(count))
        return with_decision(shown, self.log_posteriors(one.reshape(1, -1))[0])

    def fit_checked(self, training: TrainingSet) -> Self:
        """Learn from a checked training set, as wrappers pass it."""
        super().fit_checked(training)
        images = self.search_.references
        self.grey_range_ = float(np.nanmin(images)), float(np.nanmax(images))
        return self

    def _fit(self, training: TrainingSet) -> None:
        alpha = check_alpha(self.alpha)
        penalty = check_number("size_penalty", self.size_penalty, least=0)
        candidates = None if self.candidates is None else check_count("candidates", self.candidates)
        if isinstance(check_distance(self.distance), Cosine):
            raise GmdbookError("Cosine() has no meaning for a part of an image: use Euclidean().")
        if training.image_shape is None:
            # A distance that needs pixels says so.
            self.distance.bind(Space.around(training.rows, None, 0.0))
        labels, weights = training.labels, training.weights
        self.labels_, self.origins_ = labels, training.origins
        self.names_ = np.array([], str) if training.names is None else training.names
        self.log_priors_ = log_priors(self.priors, training)
        self.log_weights_ = np.log(weights / np.bincount(labels, weights)[labels])
        images = training.rows[:].reshape(len(labels), (training.image_shape or [1])[0], -1)
        self.search_ = SlidingSearch(self.distance, images, training.background, 0.0, candidates)
        width = float(np.median(self.search_.widths))
        self.n_pixels_ = images.shape[1] * width

        def left_out(most: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            chosen = training.originals()
            chosen = chosen[even_sample(len(chosen), most)]
            parts = [chosen[part] for part in self._parts(len(chosen))]
            found = [self._nearest(images[part], count, self.origins_[part]) for part in parts]
            distances, numbers = map(np.concatenate, zip(*found, strict=True))
            return chosen, distances, numbers

        column_cost = penalty * _usual(left_out(_FEW, 1)[1]) / width
        self.search_ = dataclasses.replace(self.search_, column_cost=column_cost)
        chosen, distances, numbers = left_out(_LEFT_OUT, candidates or _NEIGHBOURS)
        # A class's only image has no match in its class, and cannot be recognised without itself.
        judged = (np.bincount(labels[training.originals()]) > 1)[labels[chosen]] & (
            numbers[:, 0] >= 0
        )
        lists = distances[judged], numbers[judged]
        chosen = chosen[judged]
        variances = self._class_variances(labels[chosen], *lists, _usual(distances))
        self.deviations_ = np.sqrt(variances / self.n_pixels_)
        self.alpha_ = alpha or self._choose_alpha(labels[chosen], weights[chosen], *lists)

    def _class_variances(
        self, labels: np.ndarray, distances: np.ndarray, numbers: np.ndarray, usual: float
    ) -> np.ndarray:
        """Each class's mean distance to the nearest other image in it."""
        farthest = np.where(numbers >= 0, distances, 0).max(axis=1, keepdims=True)
        own = (self.labels_[numbers] == labels[:, None]) & (numbers >= 0)
        nearest = np.where(own, distances, farthest).min(axis=1)
        # Two imagined images at the usual distance steady the estimate of a small class.
        count = len(self.classes_)
        totals = np.bincount(labels, nearest, count) + 2 * usual
        return totals / (np.bincount(labels, minlength=count) + 2)

    def _choose_alpha(
        self, labels: np.ndarray, weights: np.ndarray, distances: np.ndarray, numbers: np.ndarray
    ) -> float:
        """The α with the least leave-one-out Brier score; among near ties, the widest."""
        alphas = self.n_pixels_ / 2 * 2.0 ** np.arange(-8, 0.1, 0.25)
        if not len(labels):
            return float(np.median(alphas))
        scores_at = functools.partial(self._scores, distances, numbers)
        return float(alphas[best_alpha(scores_at, alphas, labels, weights)])

    def _scores(self, distances: np.ndarray, numbers: np.ndarray, alpha: float) -> np.ndarray:
        """(4.24) with each Gaussian, its constant included, raised to the power 1 / α."""
        deviations = self.deviations_[self.labels_]
        offsets = self.log_weights_ - self.n_pixels_ * np.log(deviations) / alpha
        kernels = Kernels(np.array(self.labels_, np.intp), offsets, 0.5 / alpha / deviations**2)
        return (
            score_lists(distances, numbers, kernels, len(self.classes_)).log_sum + self.log_priors_
        )

    def _nearest(
        self, images: np.ndarray, count: int, exclude: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `count` least distances, in any order, and their references; -1 where too few."""
        hidden = None if exclude is None else exclude[:, None] == self.origins_
        found = self.search_.distances(images, hidden)
        count = min(count, found.shape[1])
        numbers = np.argpartition(found, count - 1)[:, :count]
        distances = np.take_along_axis(found, numbers, axis=1)
        return distances, np.where(distances < np.inf, numbers, -1)

    def _parts(self, count: int) -> list[slice]:
        return blocks(count, _MOST_PAIRS // len(self.labels_))

    def _is_fitted_on_images(self) -> bool:
        check_is_fitted(self)
        return self.image_shape_ is not None

    def _ragged_like_training(self, X: Any, name: str) -> np.ndarray:
        images, height = as_ragged(X, name), self.search_.references.shape[1]
        if images.shape[1] != height:
            raise GmdbookError(
                f"{name} has the height {images.shape[1]}, but the training images had {height}."
            )
        return images

    def _streamed(self, function: Callable[[Any, np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        if not (self._is_fitted_on_images() and holds_images(X)):
            return super()._streamed(function, X)
        X = in_order(X)
        parts = portions(len(X), _CHUNK)
        names = ("X" if part.start == 0 else f"X[{part.start}:]" for part in parts)
        chunks = (self._ragged_like_training(X[part], next(names)) for part in parts)
        rows = (images.reshape(len(images), -1) for images in chunks)
        return np.concatenate(list(spread(function, self, rows, len(parts), "Classifying")))


def _usual(distances: np.ndarray) -> float:
    """The median distance to the nearest image that is not a duplicate."""
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1)
    return float(np.median(nearest[nearest < np.inf])) if (nearest < np.inf).any() else 1.0

"""What PCA and LDA share: a linear map, and the class means that it is found from."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gmdbook.compute.blas import serial_blas
from gmdbook.compute.budgets import SMALL_BLOCK
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.densities.parzen import class_variances
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError
from gmdbook.estimator import Estimator
from gmdbook.inputs.arrays import check_rows
from gmdbook.inputs.record import check_new
from gmdbook.inputs.training import TrainingSet


class Projection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """The map ``x → components_ @ (x - mean_)``. A subclass's `_fit` sets both."""

    components_: np.ndarray
    mean_: np.ndarray

    @serial_blas()
    def fit_checked(self, training: TrainingSet) -> Self:
        """Learn from a checked training set, as classifiers pass it."""
        self.n_features_in_, self.image_shape_ = training.rows.shape[1], training.image_shape
        self.input_ = training.record()
        self._fit(training)
        # An eigenvector's sign is arbitrary. Its largest entry is made positive.
        peaks = np.take_along_axis(self.components_, np.abs(self.components_).argmax(1)[:, None], 1)
        self.components_ = np.ascontiguousarray(self.components_ * np.where(peaks < 0, -1, 1))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Project `X`, images or (n, features), to float32 (n, components)."""
        check_is_fitted(self)
        samples = check_new(self, X)
        space = Space(self.mean_.astype(np.float32)).projected(self.components_)
        out = np.empty((len(samples), space.dimensions), np.float32)

        def fill(part: slice) -> None:
            out[part] = space.points(self.input_.rows(samples[part], first=part.start))

        size = max(48, SMALL_BLOCK // self.n_features_in_)
        map_threads(fill, blocks(len(samples), size), "Projecting")
        return out

    def transform_tangents(self, tangents: Any) -> np.ndarray:
        """Project directions, which end in an image's shape or are flat. No mean is subtracted."""
        check_is_fitted(self)
        vectors = np.asarray(tangents, np.float32)
        if self.image_shape_ and vectors.shape[-len(self.image_shape_) :] == self.image_shape_:
            vectors = vectors.reshape(*vectors.shape[: -len(self.image_shape_)], -1)
        if vectors.shape[-1:] != (self.n_features_in_,):
            wanted = self.image_shape_ or (self.n_features_in_,)
            raise GmdbookError(f"tangents must end in the shape {wanted}; got {vectors.shape}.")
        return vectors @ self.components_.T.astype(np.float32)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The inputs nearest the mean that project to `X` (n, components)."""
        check_is_fitted(self)
        points = check_rows(X)[0]
        if points.shape[1] != self._n_features_out:
            raise GmdbookError(
                f"X must have {self._n_features_out} columns; got {points.shape[1]}."
            )
        rows = (points @ np.linalg.pinv(self.components_).T + self.mean_).astype(np.float32)
        return rows.reshape(len(rows), *self.image_shape_ or [-1])

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _fit(self, training: TrainingSet) -> None:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def class_means(training: TrainingSet) -> np.ndarray:
    """Each class's weighted mean: float64 (classes, features)."""
    space = Space.around(training.rows, None, 0.0)
    return class_variances(training, space)[0] + space.centre

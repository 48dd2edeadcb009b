"""The base of the classifiers that decide by distances to references."""

from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import clone

from gmdbook.classifiers.base import Classifier, normalise_logs
from gmdbook.classifiers.explanation import explain_references, with_decision
from gmdbook.classifiers.familiarity import limit_among
from gmdbook.densities.references import References
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError, check_count
from gmdbook.inputs.training import TrainingSet


class ReferenceClassifier(Classifier):
    """A subclass's `_fit` sets ``references_`` and ``log_priors_``."""

    references_: References
    log_priors_: np.ndarray
    projection: Any = None

    def kneighbors(
        self, X: Any, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The squared distances to each image's nearest references, and their positions.

        Both are (n, n_neighbors), nearest first. Distances are in the squared units of `X`, divided
        by the variances if the classifier has any.
        """
        rows = self._to_rows(self._check_like_training(X))
        count = getattr(self, "n_neighbors", 1) if n_neighbors is None else n_neighbors
        check_count("n_neighbors", count, 1, len(self.references_))
        distances, numbers = self.references_.nearest(rows, count)
        return (distances, numbers) if return_distance else numbers

    def explain(self, image: Any, n_references: int = 1) -> xr.Dataset:
        """Show why one `image` (height, width[, channels]) gets its label.

        Returns
        -------
        ``prediction``, ``posterior`` (label) and ``image`` (row, col). For the `n_references`
        nearest references of each class, over (label, rank): ``distance``, ``origin`` (the position
        in the training data, or -1), ``file``, and the ``reference``, ``aligned``, ``residual`` and
        ``displacement`` of `gmdbook.align`.
        """
        rows, count = self._check_one(image), check_count("n_references", n_references)
        shown = explain_references(
            self.references_, rows[0], self.image_shape_, self.classes_, count
        )
        return with_decision(shown, self.log_posteriors(rows)[0])

    def unfamiliar_rows(self, rows: np.ndarray) -> np.ndarray:
        """Whether each is farther from its nearest reference than these are from each other."""
        return self.references_.nearest(rows, 1)[0][:, 0] > limit_among(self.references_)

    def log_posteriors(self, rows: np.ndarray, exclude: np.ndarray | None = None) -> np.ndarray:
        """As for any classifier; `exclude` (n,) hides from each row that training sample."""
        return normalise_logs(self._log_scores(rows, exclude))

    def _log_scores(self, rows: np.ndarray, exclude: np.ndarray | None = None) -> np.ndarray:
        return self.references_.class_scores(rows, exclude).log_sum + self.log_priors_  # (4.1)

    def _fit_space(self, training: TrainingSet) -> Space:
        """The training data's space, followed by the fitted ``projection`` if there is one."""
        space = Space.around(training.rows, training.image_shape, training.background)
        if self.projection is None:
            return space
        if not hasattr(self.projection, "fit_checked"):
            raise GmdbookError(f"projection must be gb.PCA or gb.LDA; got {self.projection!r}.")
        self.projection_ = clone(self.projection).fit_checked(training)
        return space.projected(self.projection_.components_)


class DensityClassifier(ReferenceClassifier):
    """One whose scores are true densities, so that those of two images can be compared."""

    def log_joint(self, rows: np.ndarray, exclude: np.ndarray | None = None) -> np.ndarray:
        """log p(k) p(x|k) of checked `rows`: (n, classes)."""
        return self._log_scores(rows, exclude)

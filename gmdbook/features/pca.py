"""Principal components analysis (§1.1.3.1)."""

import dataclasses
from numbers import Integral
from typing import Any, Self

import numpy as np

from gmdbook.errors import GmdbookError, check_choice, check_count, check_number
from gmdbook.estimator import all_or_nothing, with_parameters
from gmdbook.features.eigenvectors import Spectrum
from gmdbook.features.projection import Projection, class_means
from gmdbook.inputs.training import TrainingSet, check_unlabelled


@with_parameters
class PCA(Projection):
    """Keep the directions of largest variance, which lose least in reconstruction (1.11).

    Use it as a transformer, or as a classifier's ``projection=``, where tangents pass through it.

    Parameters
    ----------
    n_components : how many; a share below 1 for as many as explain that much of the variance; or
        None for all.
    whiten : whether each is scaled to unit variance. One without variance then gives zero.

    Attributes
    ----------
    components_ : (components, features), including the scale of `whiten`.
    mean_, explained_variance_, explained_variance_ratio_ : (1.13), and the eigenvalues of (1.12).

    Examples
    --------
    >>> PCA(1).fit_transform([[0, 0], [3, 4], [6, 8]]).round(2).ravel()
    array([-5.,  0.,  5.], dtype=float32)
    """

    n_components: float | None = None
    whiten: bool = False

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from `X`, (n, height, width[, channels]) or (n, features)."""
        return self.fit_checked(check_unlabelled(X, sample_weight))

    def _fit(self, training: TrainingSet) -> None:
        check_choice("whiten", self.whiten, (False, True))
        count, share = None, None
        if isinstance(self.n_components, Integral):
            count, (samples, features) = self.n_components, training.rows.shape
            if check_count("n_components", count) > min(samples, features):
                raise GmdbookError(
                    f"n_components={count} is too many: n_samples={samples} and "
                    f"n_features={features} give at most {min(samples, features)}."
                )
        elif self.n_components is not None:
            share = check_number("n_components, unless whole,", self.n_components, above=0, most=1)
        whole = dataclasses.replace(training, labels=np.zeros(len(training.labels), np.intp))
        means = class_means(whole)
        spectrum = Spectrum(whole, means, count).solve()
        variances, axes, total = spectrum.variances, spectrum.axes(), spectrum.total
        if share is not None:
            count = 1 + int((np.cumsum(variances) < share * total * (1 - 1e-9)).sum())
            variances, axes = variances[:count], axes[:count]
        if self.whiten:
            axes = axes / np.sqrt(np.where(variances > 0, variances, np.inf))[:, None]
        self.mean_, self.components_ = means[0], axes
        self.explained_variance_ = variances
        self.explained_variance_ratio_ = variances / (total or 1.0)

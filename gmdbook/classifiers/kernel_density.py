"""The kernel-density classifier (§4.3)."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.base import clone

from gmdbook.classifiers.base import log_priors, normalise_logs
from gmdbook.classifiers.reference_based import DensityClassifier, ReferenceClassifier
from gmdbook.densities.parzen import check_alpha, choose_alpha, pooled_variances, sample_references
from gmdbook.distances.base import Distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError
from gmdbook.estimator import with_parameters
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.training import TrainingSet
from gmdbook.search.reduction import ClassScores


@with_parameters
class KernelDensityClassifier(DensityClassifier):
    """Bayes' rule with a Gaussian on every training image (4.24).

    Parameters
    ----------
    distance : any distance; it stands in the Gaussian's exponent.
    alpha : the factor on the pooled variances (4.25), or "auto" to choose it by leave-one-out.
        The value in use is ``alpha_``.
    candidates : None sums over all references. A number sums only over that many for each image,
        shortlisted by cheaper distances.
    priors : "frequency" (4.3), "uniform" (4.2), or one number per class.
    covariance : "spherical" (one variance) or "diag" (one per pixel).
    pooling : "global" (4.7) or "class" (4.6).
    variance_floor : the least variance, as a share of the mean variance.
    variance_from : a `gmdbook.MixtureClassifier` with pooled variances. It is fitted here, and its
        variances and its projection replace the three settings above and `projection`.
    projection : `gmdbook.PCA` or `gmdbook.LDA`, fitted here. Tangents pass through it too.
    image_shape : (height, width[, channels]), for flat input.
    background : the value outside the images; by default that of their borders.

    Examples
    --------
    >>> model = KernelDensityClassifier(alpha=4).fit([[0], [2], [4], [6]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[3]]).round(3)
    array([[0.5, 0.5]])
    """

    distance: Distance = Euclidean()
    alpha: float | str = "auto"
    candidates: int | None = None
    _: dataclasses.KW_ONLY
    priors: Any = "frequency"
    covariance: str = "spherical"
    pooling: str = "global"
    variance_floor: float = 0.5
    variance_from: Any = None
    projection: Any = None
    image_shape: Shape | None = None
    background: Any = None

    def posteriors_from(self, scores: ClassScores) -> np.ndarray:
        """Bayes' rule (4.1)."""
        return np.exp(normalise_logs(scores.log_sum + self.log_priors_))

    def _fit(self, training: TrainingSet) -> None:
        alpha = check_alpha(self.alpha)
        self.log_priors_ = log_priors(self.priors, training)
        own = self.variance_from is None
        spaces, factors = (self._own_variances if own else self._mixture_variances)(training)
        references = sample_references(training, spaces, self.distance, self.candidates)
        references = references.reweighted(variance_factors=factors[training.labels])
        self.alpha_ = alpha or choose_alpha(references, training, self.log_priors_)
        factors = references.variance_factors * self.alpha_  # (4.25)
        self.references_ = references.reweighted(variance_factors=factors)

    def _own_variances(self, training: TrainingSet) -> tuple[tuple[Space, ...], np.ndarray]:
        """The whitened spaces, and each class's factor on the variances."""
        space = self._fit_space(training)
        settings = self.covariance, self.pooling, self.variance_floor
        variances = pooled_variances(training, space, *settings)
        factors = np.ones(len(training.classes))
        if self.covariance == "spherical":
            # Variances that differ only by a factor share one search.
            factors *= variances[:, 0] / variances.mean()
            variances = variances.mean(keepdims=True)
        return tuple(map(space.whitened, variances)), factors

    def _mixture_variances(self, training: TrainingSet) -> tuple[tuple[Space, ...], np.ndarray]:
        if not isinstance(self.variance_from, ReferenceClassifier) or self.projection is not None:
            raise GmdbookError(
                "variance_from must be a gb.MixtureClassifier, and any projection must be its own."
            )
        mixture = clone(self.variance_from).fit_checked(training).references_
        first = np.unique(mixture.labels, return_index=True)[1]
        indices, factors = mixture.space_indices[first], mixture.variance_factors[first]
        if (indices[mixture.labels] != mixture.space_indices).any() or (
            factors[mixture.labels] != mixture.variance_factors
        ).any():
            raise GmdbookError('variance_from needs pooling="global" or pooling="class".')
        spaces = tuple(mixture.spaces[n] for n in (indices if len(mixture.spaces) > 1 else [0]))
        return spaces, factors

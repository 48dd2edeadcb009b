"""The k-nearest-neighbour rule (1.16)."""

import dataclasses
from typing import Any

import numpy as np

from gmdbook.classifiers.base import log_priors
from gmdbook.classifiers.reference_based import ReferenceClassifier
from gmdbook.densities.parzen import pooled_variances, sample_references
from gmdbook.distances.base import Distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.errors import GmdbookError, check_count
from gmdbook.estimator import with_parameters
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.training import TrainingSet
from gmdbook.search.reduction import ClassScores


@with_parameters
class NeighborsClassifier(ReferenceClassifier):
    """A vote among the nearest training images. A tie goes to the class of the nearer one.

    Parameters
    ----------
    distance : any distance.
    n_neighbors : how many references vote.
    candidates : None searches exactly. A number measures only that many references for each
        image, shortlisted by cheaper distances, so it may miss the nearest.
    priors : "frequency" (each reference has one vote), "uniform", or one number per class.
    covariance : None for the plain distance, or "diag" to weight pixels by their pooled variances.
    variance_floor : the least variance of a pixel, as a share of the mean variance.
    projection : `gmdbook.PCA` or `gmdbook.LDA`, fitted here. Tangents pass through it too.
    image_shape : (height, width[, channels]), for flat input.
    background : the value outside the images; by default that of their borders.

    Examples
    --------
    >>> NeighborsClassifier().fit([[0, 0], [4, 4]], ["low", "high"]).predict([[1, 0]]).tolist()
    ['low']
    """

    distance: Distance = Euclidean()
    n_neighbors: int = 1
    candidates: int | None = None
    _: dataclasses.KW_ONLY
    priors: Any = "frequency"
    covariance: str | None = None
    variance_floor: float = 0.5
    projection: Any = None
    image_shape: Shape | None = None
    background: Any = None

    def posteriors_from(self, scores: ClassScores) -> np.ndarray | None:
        """Certainty of the nearest class, if one neighbour decides."""
        if self.n_neighbors > 1:
            return None
        return scores.distance.argmin(axis=1)[:, None] == np.arange(len(self.classes_))

    def _fit(self, training: TrainingSet) -> None:
        if check_count("n_neighbors", self.n_neighbors) > len(training.labels):
            raise GmdbookError(
                f"n_neighbors is {self.n_neighbors}, but X has {len(training.labels)} sample(s)."
            )
        self.log_priors_ = log_priors(self.priors, training)
        space = self._fit_space(training)
        if self.covariance is not None:
            floor = self.variance_floor
            space = space.whitened(
                pooled_variances(training, space, self.covariance, "global", floor)[0]
            )
        self.references_ = sample_references(training, (space,), self.distance, self.candidates)
        self.references_.searches[0][1].warm()

    def _log_scores(self, rows: np.ndarray, exclude: np.ndarray | None = None) -> np.ndarray:
        references = self.references_
        numbers = references.nearest(rows, self.n_neighbors, exclude)[1]
        labels = references.labels[numbers]
        # A class with a prior of zero still wins if no other class is among the neighbours.
        votes = np.exp(references.log_weights[numbers] + np.maximum(self.log_priors_, -500)[labels])
        votes *= (numbers >= 0) * (1 + 1e-9 * 0.5 ** np.arange(self.n_neighbors))
        totals = np.zeros((len(rows), references.n_classes))
        np.add.at(totals, (np.arange(len(rows))[:, None], labels), votes)
        with np.errstate(divide="ignore"):
            return np.log(totals)

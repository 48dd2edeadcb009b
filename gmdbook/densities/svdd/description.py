"""Support vector data description (P1)–(P4), as a detector of outliers and novelties."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from gmdbook.densities.false_alarms import alarm_threshold, check_false_alarms
from gmdbook.densities.svdd.gradient_system import GradientSystem
from gmdbook.densities.svdd.spheres import GaussianKernel, check_price, check_q
from gmdbook.distances.base import Distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.errors import check_number
from gmdbook.estimator import Estimator, all_or_nothing, with_parameters
from gmdbook.inputs.arrays import Shape, as_samples, even_sample
from gmdbook.inputs.chunks import map_chunks
from gmdbook.inputs.record import check_new
from gmdbook.inputs.training import TrainingSet, check_training
from gmdbook.search.blocked import Search
from gmdbook.search.duplicates import duplicate_groups

#: The rate of false alarms where the user sets neither it, nor q, nor C.
_USUAL_RATE = 0.05
#: A threshold is set on this many folds, or until about `_ENOUGH_ALARMS` images lie beyond it.
_FOLDS, _ENOUGH_ALARMS = 5, 20


@with_parameters
class SVDD(OutlierMixin, Estimator):
    """The smallest sphere around the training images in the feature space of exp(-q d).

    New images fall outside that sphere far more often than training images do. So by default the
    boundary is moved to where it turns away 5% of held-out images.

    With the Euclidean distance the sphere is that of ``OneClassSVM(gamma=q, nu=1 / (N * C))``.

    Parameters
    ----------
    distance : any distance. One that has a direction is averaged over both. The kernel may then be
        indefinite, and the solution is a local optimum.
    q : the kernel's sharpness, in inverse squared units of the input. "auto" is 2 over the mean
        distance between training images. A larger q hugs them more tightly.
    C : the price of leaving an image outside, at least 1/N. At most 1/C images are left outside,
        so ``C = 1 / (0.05 * N)`` rejects up to 5% of them, and from 1 on none.
    false_alarms : the share of new ordinary images that may be called outliers, or None for the
        sphere itself, as in the paper. "auto" is 0.05, but None if you set q or C.
    tol : the relative error allowed in the optimality conditions.
    image_shape : (height, width[, channels]), for flat input.
    background : the value outside the images; by default that of their borders.

    Attributes
    ----------
    q_, radius_ : the q in use, and R of (P4).
    support_, support_vectors_, dual_coef_ : the support vectors' positions in X, their rows
        (m, features) and their multipliers (m,), which sum to one.
    offset_ : the `score_samples` below which an image is an outlier.
    system_ : the `gmdbook.GradientSystem` (P6) on the support vectors.

    Examples
    --------
    >>> ring = [[np.cos(angle), np.sin(angle)] for angle in np.arange(12) * np.pi / 6]
    >>> SVDD(q=4).fit(ring).predict([[0.95, 0], [0, 0], [3, 0]])
    array([ 1, -1, -1])
    """

    distance: Distance = Euclidean()
    q: float | str = "auto"
    C: float = 1.0
    _: dataclasses.KW_ONLY
    false_alarms: float | str | None = "auto"
    tol: float = 1e-4
    image_shape: Shape | None = None
    background: Any = None

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Enclose `X`, (n, height, width[, channels]) or (n, features). A weight multiplies C.

        Images that share an entry of `groups` (n,) are held out together, as are copies.
        """
        q, tol = check_q(self.q), check_number("tol", self.tol, above=0, most=1)
        labels = np.zeros(len(as_samples(X)[0]), int)
        training = check_training(
            X, labels, sample_weight, self.image_shape, self.background, groups
        )
        price = check_price(self.C, training.weights.sum())
        space = Space.around(training.rows, training.image_shape, training.background)
        self.q_ = q or _usual_q(training, space, self.distance)
        kernel = GaussianKernel(self.distance, Search(self.distance, training.rows, space))
        beta, level, slack, centre_norm = kernel.enclose(self.q_, price, training.weights, tol)
        self.n_features_in_, self.image_shape_ = training.rows.shape[1], training.image_shape
        self.input_ = training.record()
        self.system_ = GradientSystem.of_wells(
            training, space, self.distance, 2 * beta, self.q_, 1 + centre_norm
        )
        self.support_, self.dual_coef_ = training.positions[beta > 0], beta[beta > 0]
        self.radius_ = math.sqrt(max(1 - 2 * level + centre_norm, 0))  # (P4)
        # Images on the sphere count as inside, whichever way the solver's tolerance moved them.
        self.offset_ = 2 * (level - slack)
        if (rate := self._rate(q, price)) is not None:
            scores = self._held_out_scores(training, space, rate)
            if len(scores) > 1:
                strangeness = -np.log(np.maximum(scores, np.finfo(float).tiny))
                self.offset_ = math.exp(-alarm_threshold(strangeness, rate))
        return self

    def _rate(self, q: float | None, price: float) -> float | None:
        if isinstance(self.false_alarms, str) and self.false_alarms == "auto":
            return _USUAL_RATE if q is None and price == 1 else None
        return None if self.false_alarms is None else check_false_alarms(self.false_alarms)

    def _held_out_scores(self, training: TrainingSet, space: Space, rate: float) -> np.ndarray:
        """`score_samples` of training images, each under a sphere that was fitted without it."""
        rows = training.rows[:]
        groups = duplicate_groups(
            rows.reshape(len(rows), *(training.image_shape or [-1])), training.groups
        )
        folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS
        scores: list[float] = []
        for fold in np.unique(folds) if groups.any() else ():
            weights = training.weights[folds != fold]
            kernel = GaussianKernel(
                self.distance, Search(self.distance, rows[folds != fold], space)
            )
            beta = kernel.enclose(self.q_, max(self.C, 1 / weights.sum()), weights, self.tol)[0]
            support = Search(self.distance, rows[folds != fold][beta > 0], space)
            kernel = GaussianKernel(self.distance, support)
            scores.extend(kernel.sums(rows[folds == fold], self.q_, 2 * beta[beta > 0]))
            if rate * len(scores) >= _ENOUGH_ALARMS:
                break
        return np.array(scores)

    @property
    def support_vectors_(self) -> np.ndarray:
        return self.system_.references.centres[:]

    def score_samples(self, X: Any) -> np.ndarray:
        """2 Σ βₙ κ(x, xₙ) for each image, (n,). The lower, the stranger the image."""
        check_is_fitted(self)
        samples = check_new(self, X)
        return map_chunks(_scores, self.system_, samples, "Scoring", convert=self.input_.rows)

    def decision_function(self, X: Any) -> np.ndarray:
        """The boundary's squared distance from the centre less each image's, (n,)."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """1 for each image inside the boundary or on it, and -1 for each outlier: (n,)."""
        return np.where(self.decision_function(X) >= 0, 1, -1)


def _scores(system: GradientSystem, rows: np.ndarray) -> np.ndarray:
    references = system.references
    kernel = GaussianKernel(references.distances[0], references.searches[0][1])
    return kernel.sums(rows, system.sharpness[0], np.exp(system.log_depths))


def _usual_q(training: TrainingSet, space: Space, distance: Distance) -> float:
    chosen = even_sample(len(training.weights), 256)
    rows, shares = training.rows[chosen], training.weights[chosen]
    distances = Search(distance, rows, space).distances(rows)
    mean = np.average(distances, weights=np.outer(shares, shares))
    return float(2 / mean) if mean > 0 else 1.0

"""One Gaussian mixture, without classes (§4.2.1)."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from gmdbook.compute.blas import serial_blas
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.densities.mixtures.components import Components, Stage
from gmdbook.densities.mixtures.em import MOST_TRIED, Plan, Trainer, best_limit, check_density_count
from gmdbook.densities.mixtures.fitted import FittedMixture
from gmdbook.densities.mixtures.recognition import MixtureDensity
from gmdbook.densities.mixtures.samples import to_points
from gmdbook.densities.mixtures.scoring import Shares
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError, check_choice
from gmdbook.estimator import all_or_nothing, with_parameters
from gmdbook.inputs.arrays import Shape, to_rows
from gmdbook.inputs.record import check_new
from gmdbook.inputs.training import TrainingSet, check_unlabelled, validation_split


@with_parameters
class GaussianMixture(DensityMixin, FittedMixture):
    """A mixture of Gaussians (4.4), fitted by EM.

    Parameters
    ----------
    n_densities : the most components, or "auto" for the power of two under which a validation
        fifth is most likely. There are fewer if too few can be split, or if some end up empty.
    covariance : "spherical", "diag", "full", or "n1" or "n2" for a matrix whose inverse links
        only a pixel's four or eight neighbours (7.33).
    pooled : whether all components share one covariance (4.6).
    init : "split" starts from one density and doubles (Linde-Buzo-Gray). "random" starts from
        random samples.
    max_iter, tol : EM stops after this many steps per stage, or when the mean log-likelihood
        changes by less.
    n_split : only a component that holds this many samples is split (4.13).
    maximum_approximation : whether each sample belongs to its best component alone (4.14).
    variance_floor : the least variance, as a share of that feature's variance in the data.
    means_init, weights_init, covariances_init : starting values, shaped like the fitted ones.
        With `means_init`, `init` and `n_densities` are not used.
    warm_start : whether a further `fit` carries on from the fitted mixture.
    random_state : the seed.
    image_shape : (height, width[, channels]), for flat input to "n1" and "n2".

    Attributes
    ----------
    weights_, means_ : (m,) and (m, features).
    covariances_ : variances (features,) or a matrix if pooled, and else one for each component.
        A spherical variance is one number.
    history_ : the mean log-likelihood before each EM step of the last stage.
    stage_sizes_ : the density counts that `with_settings` can return to.

    Examples
    --------
    >>> mixture = GaussianMixture(2).fit([[0], [1], [2], [10], [11], [12]])
    >>> np.sort(mixture.means_.ravel()).round(2), mixture.covariances_.round(2)
    (array([ 1., 11.]), array([0.67]))
    """

    n_densities: int | str = 8
    covariance: str = "diag"
    pooled: bool = True
    init: str = "split"
    max_iter: int = 100
    tol: float = 1e-3
    _: dataclasses.KW_ONLY
    n_split: float = 4.0
    maximum_approximation: bool = False
    variance_floor: float = 1e-8
    means_init: Any = None
    weights_init: Any = None
    covariances_init: Any = None
    warm_start: bool = False
    random_state: Any = 0
    image_shape: Shape | None = None

    @all_or_nothing
    @serial_blas()
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from `X`, (n, features) or (n, height, width[, channels])."""
        training = check_unlabelled(X, sample_weight, self.image_shape)
        check_choice("pooled", self.pooled, (True, False))
        plan = self._plan(pooling="global" if self.pooled else "none", floor_by_feature=True)
        limit = check_density_count(self.n_densities)
        if self._resumes(training, plan):
            trainer = Trainer(training, self.density_.components.space, plan)
            stages = [trainer.refine(self.density_.components, self.stages_[-1].limit)]
        else:
            space = Space.around(training.rows, training.image_shape, training.background)
            trainer = Trainer(training, space, plan)
            if self.means_init is not None:
                start = self._given_start(trainer)
                stages = [trainer.refine(start, len(start))]
            elif self.weights_init is not None or self.covariances_init is not None:
                raise GmdbookError("weights_init and covariances_init need means_init.")
            else:
                stages = list(trainer.stages(limit or self._validated_limit(training, space, plan)))
        self.n_features_in_, self.image_shape_ = training.rows.shape[1], training.image_shape
        self.input_ = training.record()
        self.covariance_shape_, self.stages_ = plan.covariance, stages
        self._settle()
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most probable component of each sample, (n,)."""
        return self._fitted().scorer.reduce_samples(self._check_like_training(X), False)[1][:, 0]

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """`fit`, then `predict`."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The responsibilities p(i|x) of (4.8): float32 (n, components)."""
        density, samples = self._fitted(), self._check_like_training(X)
        scorer, out = density.scorer, np.zeros((len(samples), len(density.components)), np.float32)

        def fill(part: slice) -> None:
            points = to_points(to_rows(samples[part], first=part.start), scorer.space)
            found = scorer.assign(points, hard=not density.summed, most=0)[1]
            if isinstance(found, Shares):
                out[part][found.samples(), found.chosen] = found.shares
            else:
                out[part] = found[:, : out.shape[1]]

        map_threads(fill, blocks(len(samples), scorer.height), "Scoring")
        return out

    def score_samples(self, X: Any) -> np.ndarray:
        """log p(x) of each sample, (n,)."""
        density, samples = self._fitted(), self._check_like_training(X)
        return density.scorer.reduce_samples(samples, density.summed)[0][:, 0]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of log p(x)."""
        return float(self.score_samples(X).mean())

    def _settle(self) -> None:
        summed = not self.maximum_approximation
        self.density_ = MixtureDensity(self.stages_[-1].components, summed=summed)

    def _component_chances(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weights_, np.arange(len(self.weights_))

    def _check_like_training(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.input_.conform(check_new(self, X))

    def _validated_limit(self, training: TrainingSet, space: Space, plan: Plan) -> int:
        kept, held = validation_split(training)
        if not len(held.labels):
            return 1

        def loss(stage: Stage) -> tuple[int, float]:
            scores = MixtureDensity(stage.components).log_densities(held.rows[:])[:, 0]
            return stage.limit, -float(np.average(scores, weights=held.weights))

        tried = map(loss, Trainer(kept, space, plan).trials(MOST_TRIED))
        limit, self.validation_losses_ = best_limit(tried, patience=2)
        return limit

    def _given_start(self, trainer: Trainer) -> Components:
        space = trainer.samples.space
        count, features = len(np.atleast_1d(self.means_init)), space.dimensions
        means = _check_start("means_init", self.means_init, (count, features))
        start = trainer.start(np.zeros(count, np.intp), (means - space.centre) * space.weights)
        if self.weights_init is not None:
            weights = _check_start("weights_init", self.weights_init, (count,))
            if weights.min() <= 0:
                raise GmdbookError("weights_init must be positive.")
            start = start.replace(weights=weights / weights.sum())
        if self.covariances_init is not None:
            shape = start.covariances.shape[: 1 if self.covariance == "spherical" else None]
            given = _check_start("covariances_init", self.covariances_init, shape[self.pooled :])
            given = given.reshape(len(start.covariances), *shape[1:] or [1]) / start.unit**2
            if (np.linalg.eigvalsh(given) if given.ndim == 3 else given).min() <= 0:
                raise GmdbookError("covariances_init must be positive definite.")
            start = start.replace(covariances=given * np.ones_like(start.covariances))
        return start


def _check_start(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, np.float64)
    if array.size != np.prod(shape) or not (array.size and np.isfinite(array).all()):
        raise GmdbookError(f"{name} must be finite, of shape {shape}; got shape {array.shape}.")
    return array.reshape(shape)

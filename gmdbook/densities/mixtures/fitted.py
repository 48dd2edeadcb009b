"""What `GaussianMixture` and `MixtureClassifier` share: their stages and parameters."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gmdbook.densities.mixtures.components import Stage
from gmdbook.densities.mixtures.covariances import count_parameters
from gmdbook.densities.mixtures.em import Plan, make_generator
from gmdbook.densities.mixtures.recognition import MixtureDensity
from gmdbook.errors import GmdbookError, check_count
from gmdbook.estimator import Estimator
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.training import TrainingSet

_TRAINING_SETTINGS = (
    "covariance",
    "variance_floor",
    "init",
    "max_iter",
    "tol",
    "n_split",
    "maximum_approximation",
    "random_state",
)


class FittedMixture(Estimator):
    """A subclass's fit sets ``stages_`` and ``covariance_shape_``, and then calls `_settle`."""

    stages_: list[Stage]
    density_: MixtureDensity
    covariance_shape_: str
    n_features_in_: int
    image_shape_: Shape | None
    warm_start: bool
    random_state: Any
    #: The parameters that need no new training.
    adjustable: ClassVar[tuple[str, ...]] = ("n_densities",)

    def with_settings(self, **settings: Any) -> Self:
        """A fitted copy with other settings of those in ``adjustable``, without training again.

        ``n_densities`` must be one of ``stage_sizes_``. The copy is what a new fit would give.
        """
        check_is_fitted(self)
        for name in settings:
            if name.partition("__")[0] not in self.adjustable:
                raise GmdbookError(
                    f"Changing {name} needs a new fit; with_settings takes {self.adjustable}."
                )
        other = copy.copy(self).set_params(**settings)
        if "n_densities" in settings:
            limit, sizes = check_count("n_densities", settings["n_densities"]), self.stage_sizes_
            if limit not in sizes:
                raise GmdbookError(f"n_densities must be one of the stages {sizes}; got {limit}.")
            other.stages_ = self.stages_[: sizes.index(limit) + 1]
        other._settle()
        return other

    @property
    def stage_sizes_(self) -> list[int]:
        """The limit on the densities (per class) at each stage that was kept."""
        return [stage.limit for stage in self.stages_]

    @property
    def weights_(self) -> np.ndarray:
        """The weight of each component within its mixture, (m,)."""
        return self.density_.components.weights

    @property
    def means_(self) -> np.ndarray:
        """The means in the input's units, (m, features), also behind a projection."""
        components = self.density_.components
        if components.space.matrix is None:
            return components.space.centre + components.as_inputs(components.means)
        return components.centres.astype(np.float64)

    @property
    def covariances_(self) -> np.ndarray:
        """The covariance, or one for each class or component, in the units of any projection."""
        components = self.density_.components
        covariances = components.covariances * components.unit**2
        if self.covariance_shape_ == "spherical":
            covariances = covariances[:, 0]
        return covariances[0] if components.pooling == "global" else covariances

    @property
    def history_(self) -> np.ndarray:
        """The mean log-likelihood of a training sample before each EM step of the last stage."""
        return self.stages_[-1].history

    @property
    def n_iter_(self) -> int:
        """The EM steps of the last stage."""
        return len(self.history_)

    @property
    def converged_(self) -> bool:
        """Whether the last stage ended by the tolerance."""
        return self.stages_[-1].converged

    @property
    def n_parameters_(self) -> int:
        """The number of free weights, means and covariances."""
        return count_parameters(self.density_.components, self.covariance_shape_)

    def score_samples(self, X: Any) -> np.ndarray:
        """log p(x) of each sample, (n,)."""
        raise NotImplementedError

    def aic(self, X: Any) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self.n_parameters_)

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        scores = self.score_samples(X)
        return float(-2 * scores.sum() + self.n_parameters_ * np.log(len(scores)))

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random samples shaped like the training ones, and the component or class of each."""
        components, generator = self._fitted().components, make_generator(self.random_state)
        chances, names = self._component_chances()
        chosen = generator.choice(len(chances), check_count("n_samples", n_samples), p=chances)
        drawn = components.draw(chosen, generator)
        return drawn.reshape(len(chosen), *self.image_shape_ or [-1]), names[chosen]

    def _settle(self) -> None:
        """Set ``density_`` from the last stage and the adjustable settings."""
        raise NotImplementedError

    def _component_chances(self) -> tuple[np.ndarray, np.ndarray]:
        """How likely each component is to be drawn, and what `sample` calls it."""
        raise NotImplementedError

    def _fitted(self) -> MixtureDensity:
        check_is_fitted(self)
        return self.density_

    def _plan(self, **own: Any) -> Plan:
        return Plan(**{name: getattr(self, name) for name in _TRAINING_SETTINGS}, **own)

    def _resumes(self, training: TrainingSet, plan: Plan) -> bool:
        """Whether this fit carries on from the last one."""
        if not (self.warm_start and hasattr(self, "stages_")):
            return False
        last = self.stages_[-1].components
        earlier = len(last.space.centre), len(last.sizes), self.covariance_shape_, last.pooling
        now = training.rows.shape[1], len(training.classes), plan.covariance, plan.pooling
        if earlier != now:
            raise GmdbookError(
                "warm_start needs the features, classes, covariance and pooling of the last fit: "
                f"they were {earlier}, and are now {now}."
            )
        return True

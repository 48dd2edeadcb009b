"""The Gaussian mixture classifier (chapters 4 and 7)."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logsumexp

from gmdbook.classifiers.base import log_priors
from gmdbook.classifiers.familiarity import limit_around, nearest_means
from gmdbook.classifiers.reference_based import DensityClassifier
from gmdbook.compute.blas import serial_blas
from gmdbook.densities.mixtures.components import Stage
from gmdbook.densities.mixtures.em import MOST_TRIED, Plan, Trainer, best_limit, check_density_count
from gmdbook.densities.mixtures.fitted import FittedMixture
from gmdbook.densities.mixtures.mmi import train_mmi
from gmdbook.densities.mixtures.moments import with_images
from gmdbook.densities.mixtures.recognition import MixtureDensity
from gmdbook.densities.mixtures.tangents import class_tangents, tangent_covariance
from gmdbook.densities.references import References
from gmdbook.distances.base import Distance, check_distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.tangent import Tangent
from gmdbook.errors import GmdbookError, check_choice, check_count, check_number
from gmdbook.estimator import with_parameters
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.training import TrainingSet, validation_split


@with_parameters
class MixtureClassifier(DensityClassifier, FittedMixture):
    """Bayes' rule with a Gaussian mixture for each class (4.1), (4.4).

    Parameters
    ----------
    n_densities : the most densities per class, or "auto" for the power of two that makes the fewest
        errors on a validation fifth. A class has fewer if too few can be split.
    covariance : "spherical", "diag", "full", or "n1" or "n2" for a matrix whose inverse links
        only a pixel's four or eight neighbours (7.33).
    pooling : one covariance in all ("global", 4.7), for each "class" (4.6), or "none".
    training : "ml", or "mmi" to follow it with discriminative training (4.15). That needs
        globally pooled variances.
    distance : what stands in the exponent at recognition.
    candidates : None sums over all densities. A number sums only over that many for each image,
        shortlisted by cheaper distances.
    priors : "frequency" (4.3), "uniform" (4.2), or one number per class.
    projection : `gmdbook.PCA` or `gmdbook.LDA`, fitted here. Tangents pass through it too.
    variance_floor : the least variance, as a share of the mean variance within the classes. A
        whole matrix has it added to its diagonal.
    alpha : a factor on the covariances at recognition (4.25). Above one it softens posteriors.
    tangent_variance : how much of the tangents' covariance is added at recognition (7.27), as a
        share of the mean variance within the classes.
    n_tangents, gamma : how many tangents are estimated for each class (7.30), and their γ (7.6).
        They work on any features, and replace `distance`.
    training_distance : what assigns samples to densities in (4.8); None is Mahalanobis.
    splitting : "likelihood" doubles every class's densities. "discriminative" splits those whose
        samples are classified worst, so that `n_densities` is a mean over the classes.
    mmi_iter, h : the number of MMI steps, and the factor of (4.21). A larger h takes smaller steps.
    step_constant : "global" is the thesis's one MMI step constant (4.21). "density" gives each
        density its own, so that one with a small weight does not slow the others.
    init, max_iter, tol, n_split, maximum_approximation, warm_start, random_state :
        as in `gmdbook.GaussianMixture`.
    image_shape : (height, width[, channels]), for flat input.
    background : the value outside the images; by default that of their borders.

    Attributes
    ----------
    weights_, means_, density_labels_ : each density's weight, mean (as an input) and class.
    covariances_ : one in all, for each class, or for each density.
    history_, mmi_history_ : the mean log-likelihood before each EM step of the last stage, and
        the mean log posterior (4.15) before the first MMI step and after each.
    stage_sizes_ : the density counts that `with_settings` can return to. MMI keeps only the last.

    Examples
    --------
    >>> X, y = [[0], [1], [10], [11], [4], [5], [6], [7]], ["outer"] * 4 + ["inner"] * 4
    >>> model = MixtureClassifier(n_densities=2).fit(X, y)
    >>> model.predict([[0], [5], [11]]).tolist()
    ['outer', 'inner', 'outer']
    >>> len(model.with_settings(n_densities=1).means_)
    2
    """

    #: The means as they were fitted, and how far from them an image may lie, if that is known.
    familiar_ = None
    adjustable = (
        "n_densities",
        "distance",
        "candidates",
        "alpha",
        "tangent_variance",
        "n_tangents",
        "gamma",
    )

    n_densities: int | str = 8
    covariance: str = "diag"
    pooling: str = "global"
    training: str = "ml"
    distance: Distance = Euclidean()
    _: dataclasses.KW_ONLY
    candidates: int | None = None
    priors: Any = "frequency"
    projection: Any = None
    variance_floor: float = 0.1
    alpha: float = 1.0
    tangent_variance: float = 0.0
    n_tangents: int = 0
    gamma: float = math.inf
    training_distance: Distance | None = None
    splitting: str = "likelihood"
    mmi_iter: int = 50
    h: float = 5.0
    step_constant: str = "global"
    init: str = "split"
    max_iter: int = 10
    tol: float = 1e-2
    n_split: float = 4.0
    maximum_approximation: bool = False
    warm_start: bool = False
    random_state: Any = 0
    image_shape: Shape | None = None
    background: Any = None

    @property
    def references_(self) -> References:  # type: ignore[override]
        """The densities as references."""
        return self.density_.references

    @property
    def density_labels_(self) -> np.ndarray:
        """The class of each density, (m,)."""
        return self.classes_[self.density_.components.labels]

    def score_samples(self, X: Any) -> np.ndarray:
        """log p(x) of each image, summed over the classes: (n,)."""
        return self._streamed(_log_evidence, X)

    def unfamiliar_rows(self, rows: np.ndarray) -> np.ndarray:
        """Whether each is farther from its nearest mean than the training images were."""
        if self.familiar_ is None:
            return np.zeros(len(rows), bool)
        components, limit = self.familiar_
        return nearest_means(components, rows, 1)[0][:, 0] > limit

    def _log_scores(self, rows: np.ndarray, exclude: np.ndarray | None = None) -> np.ndarray:
        if exclude is not None:
            raise GmdbookError("A mixture cannot leave out one image: use cross-validation.")
        return self.density_.log_densities(rows) + self.log_priors_  # (4.1)

    @serial_blas()
    def _fit(self, training: TrainingSet) -> None:
        plan = self._plan(pooling=self.pooling, distance=self.training_distance)
        limit = check_density_count(self.n_densities)
        self._check_settings()
        self.log_priors_ = log_priors(self.priors, training)
        if self._resumes(training, plan):
            last = self.stages_[-1]
            trainer = Trainer(training, last.components.space, plan)
            stages = [trainer.refine(last.components, last.limit)]
        else:
            limit = limit or self._validated_limit(training, plan)
            trainer = Trainer(training, self._fit_space(training), plan)
            check_distance(self.distance).bind(trainer.samples.space)
            stages = list(trainer.stages(limit, self._splitting_priors()))
        self._learn_tangents(trainer)
        if self.training == "mmi":
            per_density = self.step_constant == "density"
            settings = trainer.model, self.log_priors_, self.h, self.mmi_iter, per_density
            trained, self.mmi_history_ = train_mmi(
                trainer.samples, stages[-1].components, *settings
            )
            trained = with_images(trainer.samples, trained)
            stages = [dataclasses.replace(stages[-1], components=trained)]
        else:
            self.mmi_history_ = np.empty(0)
        self.covariance_shape_, self.stages_ = plan.covariance, stages
        self.familiar_ = stages[-1].components, limit_around(stages[-1].components, training)
        self._settle()

    def _check_settings(self) -> None:
        check_choice("training", self.training, ("ml", "mmi"))
        check_choice("splitting", self.splitting, ("likelihood", "discriminative"))
        check_choice("step_constant", self.step_constant, ("global", "density"))
        check_count("mmi_iter", self.mmi_iter, 0)
        check_number("h", self.h, least=1)
        check_number("alpha", self.alpha, above=0)
        check_number("tangent_variance", self.tangent_variance, least=0)
        check_distance(self.distance)
        if check_count("n_tangents", self.n_tangents, 0) and self.distance != Euclidean():
            raise GmdbookError("n_tangents estimates a distance of its own: leave distance unset.")
        global_variances = self.pooling == "global" and self.covariance in ("spherical", "diag")
        if self.training == "mmi" and not (global_variances and self.training_distance is None):
            raise GmdbookError(
                'training="mmi" re-estimates global variances (4.17): it needs pooling="global", '
                'covariance="diag" or "spherical", and no training_distance.'
            )

    def _splitting_priors(self) -> np.ndarray | None:
        return self.log_priors_ if self.splitting == "discriminative" else None

    def _learn_tangents(self, trainer: Trainer) -> None:
        self.tangent_covariance_ = self.tangents_ = None
        if self.tangent_variance:
            source = self.distance if isinstance(self.distance, Tangent) else Tangent()
            unit_sum = tangent_covariance(trainer.samples, source, trainer.model.full)
            if self.covariance == "spherical":
                unit_sum = np.full_like(unit_sum, unit_sum.mean())
            self.tangent_covariance_ = trainer.spread * unit_sum
        if self.n_tangents:
            self.tangents_ = class_tangents(trainer.samples, trainer.single(), self.n_tangents)

    def _settle(self) -> None:
        self._check_settings()
        components = self.stages_[-1].components
        distances: tuple[Distance, ...] = (self.distance,)
        covariances = components.covariances
        if self.tangent_variance:
            if self.tangent_covariance_ is None:
                raise GmdbookError("Fit with a tangent_variance above zero to adjust it later.")
            covariances = covariances + self.tangent_variance * self.tangent_covariance_  # (7.27)
        if self.n_tangents:
            if self.tangents_ is None or self.n_tangents > self.tangents_.shape[1]:
                raise GmdbookError("n_tangents can be lowered, but raising it needs a new fit.")
            kept = self.tangents_[:, : self.n_tangents]
            distances = tuple(Tangent(tangents=own, gamma=self.gamma) for own in kept)
        components = components.replace(covariances=self.alpha * covariances)
        check_distance(distances[0]).bind(components.whitened_space(0))
        if self.candidates is not None:
            check_count("candidates", self.candidates)
        summed = not self.maximum_approximation
        self.density_ = MixtureDensity(components, distances, self.candidates, summed)

    def _component_chances(self) -> tuple[np.ndarray, np.ndarray]:
        priors = np.exp(self.log_priors_)[self.density_.components.labels]
        return priors * self.weights_, self.density_labels_

    def _validated_limit(self, training: TrainingSet, plan: Plan) -> int:
        kept, held = validation_split(training)
        if not len(held.labels):
            return 1
        trainer = Trainer(kept, self._fit_space(kept), plan)
        self._learn_tangents(trainer)

        def errors(stages: Iterator[Stage]) -> Iterator[tuple[int, float]]:
            for stage in stages:
                self.stages_ = [stage]
                self._settle()
                wrong = self._log_scores(held.rows[:]).argmax(axis=1) != held.labels
                yield stage.limit, float(np.average(wrong, weights=held.weights))

        tried = errors(trainer.trials(MOST_TRIED, self._splitting_priors()))
        limit, self.validation_errors_ = best_limit(tried, patience=3)
        return limit


def _log_evidence(classifier: MixtureClassifier, rows: np.ndarray) -> np.ndarray:
    return logsumexp(classifier.log_joint(rows), axis=1)

"""Expectation-maximisation (§4.2.1), and the runs of splits that lead up to a mixture."""

import dataclasses
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from gmdbook.compute.progress import progress
from gmdbook.densities.mixtures.components import Components, Stage
from gmdbook.densities.mixtures.covariances import CovarianceModel
from gmdbook.densities.mixtures.mmi import doubts
from gmdbook.densities.mixtures.moments import best_components, expect, with_images
from gmdbook.densities.mixtures.samples import Samples, to_points
from gmdbook.densities.mixtures.splitting import most_urgent, split, split_offsets
from gmdbook.densities.parzen import class_variances, pool_globally
from gmdbook.distances.base import Distance, check_distance
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError, check_choice, check_count, check_number
from gmdbook.inputs.sampling import least_of_each
from gmdbook.inputs.training import TrainingSet

#: The most densities per class that "auto" tries.
MOST_TRIED = 4096
#: Discriminative splitting doubles the densities in this many rounds.
_ROUNDS = 3


@dataclasses.dataclass(frozen=True)
class Plan:
    """The checked settings of a training run. `gmdbook.MixtureClassifier` explains them."""

    covariance: str = "diag"
    pooling: str = "global"
    variance_floor: float = 0.1
    floor_by_feature: bool = False
    init: str = "split"
    max_iter: int = 10
    tol: float = 1e-3
    n_split: float = 4.0
    maximum_approximation: bool = False
    distance: Distance | None = None
    random_state: Any = 0

    def __post_init__(self) -> None:
        check_number("variance_floor", self.variance_floor, least=1e-12)
        check_choice("init", self.init, ("split", "random"))
        check_count("max_iter", self.max_iter, 0)
        check_number("tol", self.tol, least=0)
        check_number("n_split", self.n_split, least=0)
        check_choice("maximum_approximation", self.maximum_approximation, (False, True))
        if self.distance is not None and check_distance(self.distance) and self.pooling == "none":
            raise GmdbookError('training_distance needs pooling="global" or pooling="class".')


def make_generator(random_state: Any) -> np.random.Generator:
    """A generator from a seed, None, or one of NumPy's own."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(1 << 30)
    elif not isinstance(random_state, np.random.Generator | None):
        random_state = check_count("random_state", random_state, 0)
    return np.random.default_rng(random_state)


def check_density_count(n_densities: Any) -> int | None:
    """Return `n_densities`, or None for "auto"."""
    if isinstance(n_densities, Integral) or not np.array_equal(n_densities, "auto"):
        return check_count('n_densities, unless "auto",', n_densities)
    return None


class Trainer:
    """Fits a mixture to each class of `training` in `space`.

    A space without weights is scaled so that the data has about unit variance, whatever its units.
    """

    def __init__(self, training: TrainingSet, space: Space, plan: Plan) -> None:
        means, variances = class_variances(training, space)
        pooled, scale = pool_globally(training, means, variances)
        unit = 1.0
        if space.weights is None:
            unit = 2.0 ** round(np.log2(scale) / 2)
            space = space.whitened(unit**2)
        scales = np.where(pooled > 1e-18 * scale, pooled, scale) if plan.floor_by_feature else scale
        floor = plan.variance_floor * np.broadcast_to(scales, pooled.shape) / unit**2
        self.plan, self.model = plan, CovarianceModel(plan.covariance, plan.pooling, floor)
        self.model.check(space, len(means), len(means))
        self.samples = Samples(training, space)
        #: The mean variance within the classes, in the scaled space.
        self.spread = float(scale / unit**2)
        self._means = means / unit
        self._variances = (pooled[None] if plan.pooling == "global" else variances) / unit**2
        self._generator = make_generator(plan.random_state)

    def stages(self, limit: int, log_priors: np.ndarray | None = None) -> Iterator[Stage]:
        """Yield the mixtures with up to 1, 2, 4 ... `limit` densities per class.

        With `log_priors`, splitting is discriminative, and the limits are means over the classes.
        """
        n_classes = len(self._means)
        limits = [min(2**power, limit) for power in range((limit - 1).bit_length() + 1)]
        if self.plan.init == "random":
            yield self.refine(self.random_start(limit), limit)
            return
        stage = self.refine(self.start(np.arange(n_classes), self._means), 1)
        yield stage
        for step in progress(limits[1:], "Splitting", len(limits) - 1):
            totals = np.geomspace(len(stage.components), step * n_classes, _ROUNDS + 1)[1:].round()
            earlier = stage
            for total in [step * n_classes] if log_priors is None else totals.astype(int):
                if grown := self._grow(stage.components, total, log_priors):
                    stage = self.refine(grown, step)
            if stage is earlier:
                return
            yield stage

    def trials(self, limit: int, log_priors: np.ndarray | None = None) -> Iterator[Stage]:
        """Yield a mixture for each power of two up to `limit`, by whichever start is planned."""
        if self.plan.init == "split":
            yield from self.stages(limit, log_priors)
        else:
            for power in range(min(limit, len(self.samples)).bit_length()):
                yield from self.stages(2**power)

    def single(self) -> Components:
        """One density for each class."""
        start = self.start(np.arange(len(self._means)), self._means)
        return self.model.maximise(start, expect(self.samples, start, hard=True)[1])

    def start(self, labels: np.ndarray, means: np.ndarray) -> Components:
        """Equally weighted components at `means`, each as wide as its whole class."""
        self.model.check(self.samples.space, len(self._means), len(labels))
        variances = self._variances[labels] if self.plan.pooling == "none" else self._variances
        weights, covariances = 1 / np.bincount(labels)[labels], self.model.start(variances)
        return Components(
            self.samples.space, labels, weights, means, covariances, self.plan.pooling
        )

    def random_start(self, limit: int) -> Components:
        """Components on up to `limit` random samples of each class."""
        samples = self.samples
        # The least of these keys are a weighted draw without replacement.
        keys = self._generator.exponential(size=len(samples)) / samples.weights
        chosen = least_of_each(keys, samples.labels, limit)
        points = to_points(samples.training.rows[samples.order[chosen]], samples.space)
        means = points[:, : samples.space.dimensions].astype(np.float64)
        return self.start(samples.labels[chosen], means)

    def refine(self, components: Components, limit: int) -> Stage:
        """Take EM steps until the mean log-likelihood changes by less than the tolerance."""
        history: list[float] = []
        converged = False
        for _ in progress(range(self.plan.max_iter), "Training", self.plan.max_iter):
            likelihood, components = self.step(components, self.plan.maximum_approximation)
            # One density per class has no hidden assignments, so one step is exact.
            converged = len(components) == len(self._means) or bool(
                history and abs(likelihood - history[-1]) < self.plan.tol
            )
            history.append(likelihood)
            if converged:
                break
        return Stage(limit, with_images(self.samples, components), np.array(history), converged)

    def step(self, components: Components, hard: bool) -> tuple[float, Components]:
        """The mean log-likelihood under `components`, and what one EM step makes of them."""
        if self.plan.distance is not None:
            components = with_images(self.samples, components)
        likelihood, moments = expect(self.samples, components, hard, self.plan.distance)
        return likelihood, self.model.maximise(components, moments)

    def _grow(
        self, components: Components, total: int, log_priors: np.ndarray | None
    ) -> Components | None:
        """Split towards `total` components, or return None if none can be split."""
        samples, labels = self.samples, components.labels
        best = best_components(samples, components, self.plan.distance)
        offsets = split_offsets(samples, components, best, self._generator)
        counts = components.weights * np.bincount(samples.labels, samples.weights)[labels]
        spreads = (offsets**2).sum(axis=1)
        allowed = counts * samples.mean_weight >= self.plan.n_split * (1 - 1e-6)  # (4.13)
        allowed &= spreads > 1e-12 * (components.means**2).sum(axis=1)
        if log_priors is None:
            urgency, limit = allowed * counts * spreads, total // len(components.sizes)
            chosen = np.concatenate(
                [
                    span.start + most_urgent(urgency[span], limit - size)
                    for span, size in zip(components.spans, components.sizes, strict=True)
                ]
            )
        else:
            losses = samples.weights * (doubts(samples, components, log_priors) + 1e-9)
            urgency = allowed * np.bincount(best, losses, len(components))
            chosen = most_urgent(urgency, total - len(components))
        if not len(chosen):
            return None
        self.model.check(samples.space, len(components.sizes), len(components) + len(chosen))
        # The halves still have their parent's width, and a soft step would draw them together.
        return self.step(split(components, chosen, offsets), hard=True)[1]


def best_limit(scored: Iterator[tuple[int, float]], patience: int) -> tuple[int, dict[int, float]]:
    """The limit with the least loss, and every loss seen until `patience` in a row were worse."""
    losses: dict[int, float] = {}
    for limit, loss in scored:
        losses[limit] = loss
        best = min(losses, key=losses.__getitem__)
        if sum(later > best for later in losses) >= patience:
            break
    return best, losses

"""Linear discriminant analysis, with pseudoclasses (§1.1.3.2)."""

import functools
import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import expit

from gmdbook.compute.threads import map_threads
from gmdbook.densities.mixtures.em import Plan, Trainer
from gmdbook.densities.mixtures.moments import best_components
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.estimator import all_or_nothing, with_parameters
from gmdbook.features.projection import Projection
from gmdbook.features.scatter import Scatter, scatter_of
from gmdbook.inputs.arrays import even_sample
from gmdbook.inputs.training import TrainingSet, check_training, validation_split
from gmdbook.search.blocked import Search
from gmdbook.search.reduction import Kernels

#: What "auto" tries: from none, to so much that only the class means count.
_SHRINKAGES = (0.0, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0)
#: Caps on the held-out images and on their references' values, which keep the trials quick.
_MOST_HELD, _MOST_NUMBERS = 2000, 1 << 25


@with_parameters
class LDA(Projection):
    """Keep the directions in which classes lie far apart for their own spread (1.14), (1.15).

    Use it as a transformer, or as a classifier's ``projection=``, where tangents pass through it.

    Parameters
    ----------
    n_components : how many, or None for all: one less than the number of pseudoclasses.
    pseudoclasses : the clusters that each class is cut into. The thesis's "LDA-39" is
        ``LDA(39, pseudoclasses=4)`` on ten digits.
    shrinkage : what is added to each within-class variance, as a multiple of their mean. "auto"
        takes the value under which a validation fifth lies nearest its own classes.

    Attributes
    ----------
    components_ : (components, features), scaled to unit variance within the pseudoclasses,
        shrinkage included. A direction in which the means do not differ may be zero.
    eigenvalues_ : the variance between the pseudoclasses along each.
    shrinkage_ : the value in use.
    pseudoclass_means_, pseudoclass_labels_ : (pseudoclasses, features), and the class of each.

    Examples
    --------
    >>> X = [[0, -9], [0.1, 0], [0, 9], [1, -9], [1.1, 0], [1, 9]]
    >>> direction = LDA(shrinkage=0).fit(X, list("aaabbb")).components_[0]
    >>> bool(abs(direction[0]) > 100 * abs(direction[1]))
    True
    """

    n_components: int | None = None
    pseudoclasses: int = 1
    shrinkage: float | str = "auto"

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from `X`, (n, height, width[, channels]) or (n, features), with labels `y` (n,)."""
        return self.fit_checked(check_training(X, y, sample_weight))

    def _fit(self, training: TrainingSet) -> None:
        each = check_count("pseudoclasses", self.pseudoclasses)
        self._component_count(each * len(training.classes), training)
        clusters, owners = _pseudoclasses(training, each)
        count = self._component_count(len(owners), training)
        if isinstance(self.shrinkage, str) and self.shrinkage == "auto":
            scatter, self.shrinkage_ = _validated(training, clusters, count)
        else:
            self.shrinkage_ = check_number('shrinkage, unless "auto",', self.shrinkage, least=0)
            scatter = scatter_of(training, clusters)
        self.components_, self.eigenvalues_ = scatter.discriminants(self.shrinkage_, count)
        self.mean_, self.classes_ = scatter.mean, training.classes
        self.pseudoclass_means_, self.pseudoclass_labels_ = scatter.means, training.classes[owners]

    def _component_count(self, n_clusters: int, training: TrainingSet) -> int:
        features = training.rows.shape[1]
        most = min(n_clusters - 1, features)
        if most == 0:
            raise GmdbookError("LDA needs two classes or pseudoclasses, but y has one class.")
        if self.n_components is not None and check_count("n_components", self.n_components) > most:
            reason = (
                f"X has n_features={features}"
                if most == features
                else f"{len(training.classes)} classes make {n_clusters} pseudoclasses here, "
                "and LDA gives one less. Raise pseudoclasses for more"
            )
            raise GmdbookError(
                f"n_components={self.n_components} passes the limit of {most}: {reason}."
            )
        return self.n_components or most

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _pseudoclasses(training: TrainingSet, each: int) -> tuple[np.ndarray, np.ndarray]:
    """The cluster of each row, and the class of each cluster."""
    if each == 1:
        return training.labels, np.arange(len(training.classes))
    plan = Plan("spherical", n_split=2, maximum_approximation=True, max_iter=10, tol=1e-2)
    trainer = Trainer(training, Space.around(training.rows, None, 0.0), plan)
    *_, last = trainer.stages(each)
    best = np.empty(len(training.labels), np.intp)
    best[trainer.samples.order] = best_components(trainer.samples, last.components)
    used, clusters = np.unique(best, return_inverse=True)
    return clusters, last.components.labels[used]


def _validated(training: TrainingSet, clusters: np.ndarray, count: int) -> tuple[Scatter, float]:
    """The scatter, and the shrinkage under which a validation fifth has the fewest near misses."""
    whole, (kept, held) = scatter_of(training, clusters), validation_split(training)
    if not len(held.labels) or len(training.classes) == 1:
        return whole, 1.0
    kept_clusters = clusters[np.isin(training.groups, kept.groups)]
    scatter = scatter_of(kept, np.unique(kept_clusters, return_inverse=True)[1])
    held, references = held.subset(even_sample(len(held.labels), _MOST_HELD)), kept
    if np.prod(kept.rows.shape) > _MOST_NUMBERS:
        references = kept.subset(even_sample(len(kept.labels), _MOST_NUMBERS // kept.rows.shape[1]))

    def loss(shrinkage: float) -> float:
        components = scatter.discriminants(shrinkage, count)[0]
        space = Space(scatter.mean.astype(np.float32)).projected(components)
        return _near_misses(space, references, held)

    # A factorisation runs on one thread, so several go side by side if memory allows.
    tasks: list[Callable[[], Any]] = [whole.prepare]
    tasks += [functools.partial(loss, shrinkage) for shrinkage in _SHRINKAGES]
    large = min(kept.rows.shape) ** 2 > _MOST_NUMBERS / 2
    _, *losses = map_threads(operator.call, tasks, "Validating", serial=large)
    # Among near ties the least shrinkage leaves the features least correlated.
    return whole, _SHRINKAGES[int(np.argmax(np.array(losses) <= 1.05 * min(losses)))]


def _near_misses(space: Space, references: TrainingSet, held: TrainingSet) -> float:
    """The nearest neighbour's error on `held`, with close calls counted in part."""
    labels, n_classes = references.labels, len(held.classes)
    alike = Kernels(labels, np.zeros(len(labels)), np.ones(len(labels)))
    search = Search(Euclidean(), references.rows, space, labels=labels)
    distances = search.class_scores(held.rows[:], alike, n_classes).distance.clip(1e-12, 1e30)
    own = held.labels[:, None] == np.arange(n_classes)
    ratios = distances[own] / np.where(own, np.inf, distances).min(axis=1)
    return float(np.average(expit(8 * np.log(ratios)), weights=held.weights))

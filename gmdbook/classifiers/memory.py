"""Ciocoiu's associative memory as a classifier."""

import copy
import dataclasses
from typing import Any

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from gmdbook.classifiers.reference_based import ReferenceClassifier
from gmdbook.densities.parzen import usual_distance
from gmdbook.densities.svdd.attractors import LabelledEquilibria, sphere_indices, store_patterns
from gmdbook.densities.svdd.descent import need_gradient
from gmdbook.densities.svdd.gradient_system import check_stopping
from gmdbook.densities.svdd.spheres import check_price, check_q
from gmdbook.distances.base import Distance, check_distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.distances.subspace import SubspaceMetric
from gmdbook.errors import GmdbookError, check_choice, check_count
from gmdbook.estimator import with_parameters
from gmdbook.features.pca import PCA
from gmdbook.inputs.arrays import Shape, even_sample
from gmdbook.inputs.training import TrainingSet
from gmdbook.search.blocked import Search

#: q times the median distance to a neighbour. At the usual value most images keep their own well.
#: "auto" takes another only if it wins by two standard errors, and stops widening at a worse one.
_USUAL, _OTHERS = 16.0, (64, 8, 4, 2, 1, 1 / 4, 1 / 16)
#: The trials of q run on a memory of so many images, which keeps them cheaper than the fit.
_TRIAL_SAMPLES = 1000
#: The lead in log posterior that the settled class is given where another was ahead.
_LEAD = 1e-3
#: No class is impossible, also not one without support vectors.
_LEAST_LOG = -600.0


@with_parameters
class AssociativeMemoryClassifier(ReferenceClassifier):
    """Let an image run downhill on the energy (P6), and read the label where it comes to rest.

    With the Euclidean distance that is the vote of the training images that rest there too. With
    tangents it is the label of the strongest support vector. The probabilities are the classes'
    shares of the kernel sum at the start; if the run ends in another class, that one draws level
    with the leader, and wins.

    Parameters
    ----------
    distance : `gmdbook.Euclidean` or `gmdbook.Tangent`; without `dynamics`, any distance.
    n_components : how many principal components are kept; tangents are projected too. With None,
        or with no more features or samples than this, images are compared as they are.
    q : the kernel's sharpness, in inverse squared units of the input, or "auto" to choose it by
        leave-one-out.
    C : the price of leaving an image outside its sphere, at least 1/N. See `gmdbook.SVDD`.
    spheres : "global" for one around all images, "class" for one around each class, or None for
        a Gaussian pulse on every image (P5).
    dynamics : whether images move. If not, the class with the largest kernel sum wins.
    tol, max_iter : when a run ends. See `gmdbook.GradientSystem`.
    image_shape : (height, width[, channels]), for flat input.
    background : the value outside the images; by default that of their borders.

    Attributes
    ----------
    q_ : the q in use.
    support_ : the position in X of the image behind each well.
    system_ : the `gmdbook.GradientSystem`, for energies, gradients and equilibria.
    n_iter_ : the most steps that a training image took to its equilibrium; 0 if none was run.

    Examples
    --------
    >>> memory = AssociativeMemoryClassifier().fit([[0, 0], [4, 4]], ["low", "high"])
    >>> memory.predict([[3, 5]]).tolist(), memory.recall([[3, 5]]).round(2).tolist()
    (['high'], [[4.0, 4.0]])
    """

    distance: Distance = Euclidean()
    n_components: int | None = 40
    q: float | str = "auto"
    C: float = 1.0
    _: dataclasses.KW_ONLY
    spheres: str | None = "global"
    dynamics: bool = True
    tol: float | str = "auto"
    max_iter: int = 1000
    image_shape: Shape | None = None
    background: Any = None

    def recall(self, X: Any) -> np.ndarray:
        """Restore noisy, occluded or shifted images: float32, laid out like `X`.

        Each becomes the mean of the stored images, weighted by their shares where its run ends.
        Without `dynamics` the shares at its start are used.
        """
        self._check_like_training(X)
        return self.system_.recall(X) if self.dynamics_ else self.system_.blend(X)

    def trajectory(self, X: Any) -> xr.Dataset:
        """Every step of each image's run, as `gmdbook.GradientSystem.trajectory` gives it."""
        check_is_fitted(self)
        return self.system_.trajectory(X)

    def _fit(self, training: TrainingSet) -> None:
        q = check_q(self.q)
        check_distance(self.distance)
        check_choice("spheres", self.spheres, ("global", "class", None))
        check_choice("dynamics", self.dynamics, (True, False, np.True_, np.False_))
        check_stopping(self.tol, self.max_iter)
        if self.dynamics:
            need_gradient(self.distance)
        whose = " in the smallest class" if self.spheres == "class" else ""
        price = check_price(self.C, self._least_weight(training), whose) if self.spheres else 1.0
        space = self._principal_space(training)
        q = q or self._choose_q(training, space, price)
        self._store(training, space, q, price, warn=True)

    def _store(self, training: TrainingSet, space: Space, q: float, C: float, warn: bool) -> None:
        system = store_patterns(training, space, self.distance, q, C, self.spheres)
        self.q_, self.dynamics_ = q, bool(self.dynamics)
        self.system_ = system = system.stopping(self.tol, self.max_iter)
        self.references_, self.support_ = system.references, system.references.positions
        shares = np.bincount(system.references.labels, np.exp(system.log_depths))
        shares = np.pad(shares, (0, len(training.classes) - len(shares))) / shares.sum()
        with np.errstate(divide="ignore"):
            self.log_priors_ = np.log(shares)
        voted = self.dynamics_ and not system.has_valleys
        self.equilibria_ = LabelledEquilibria.of(system, training, warn) if voted else None
        self.n_iter_ = self.equilibria_.most_steps if self.equilibria_ else 0

    def _log_scores(self, rows: np.ndarray, exclude: np.ndarray | None = None) -> np.ndarray:
        scores = super()._log_scores(rows, exclude)
        scores -= np.maximum(scores.max(axis=1, keepdims=True), -1e300)
        scores = np.maximum(scores, _LEAST_LOG)
        if self.dynamics_:
            settled = np.arange(len(rows)), self._settled_labels(rows, exclude, warn=True)
            scores[settled] = np.where(scores.argmax(axis=1) == settled[1], 0, _LEAD)
        return scores

    def _settled_labels(
        self, rows: np.ndarray, exclude: np.ndarray | None, warn: bool
    ) -> np.ndarray:
        states, ending = self.system_.settle(rows, exclude, warn)
        if self.equilibria_ is None:
            return self.references_.labels[ending.strongest]
        return self.equilibria_.nearest_labels(states, exclude)

    def _least_weight(self, training: TrainingSet) -> float:
        """The total weight of the samples in the lightest sphere."""
        totals = np.bincount(sphere_indices(training, self.spheres), training.weights)
        return float(totals[totals > 0].min())

    def _principal_space(self, training: TrainingSet) -> Space:
        space = Space.around(training.rows, training.image_shape, training.background)
        count = self.n_components
        if count is None or check_count("n_components", count) >= min(training.rows.shape):
            return space
        metric = check_distance(self.distance).bind(space)
        if not isinstance(metric, SubspaceMetric):
            raise GmdbookError(f"{self.distance} compares single pixels: pass n_components=None.")
        if count <= (tangents := metric.n_observation + metric.n_reference):
            raise GmdbookError(
                f"n_components must be above the number of tangents, {tangents}, or every "
                f"distance is zero; got {count}."
            )
        return space.projected(PCA(count).fit_checked(training).components_)

    def _choose_q(self, training: TrainingSet, space: Space, C: float) -> float:
        """Try each q by leave-one-out in a small memory, and carry the best over to the whole."""
        originals = training.originals()
        few = training.subset(originals[even_sample(len(originals), _TRIAL_SAMPLES)])
        # The same share of the samples may stay outside.
        price = max(C * training.weights.sum() / few.weights.sum(), 1 / self._least_weight(few))
        spacing, trial, rows = _spacing(few, space, self.distance), copy.copy(self), few.rows[:]
        # A class's only group cannot be recognised without itself.
        weights = few.weights / few.weights.mean() * few.has_other_group()

        def mistakes(sharpness: float) -> np.ndarray:
            trial._store(few, space, sharpness / spacing, price, warn=False)
            if self.dynamics:
                return weights * (trial._settled_labels(rows, few.groups, False) != few.labels)
            return weights * (trial._log_scores(rows, few.groups).argmax(axis=1) != few.labels)

        best, fewest = _USUAL, mistakes(_USUAL)
        for sharpness in _OTHERS if fewest.any() else ():
            made = mistakes(sharpness)
            saved, chance = (fewest - made).sum(), np.linalg.norm(fewest - made)
            if saved > 2 * chance:
                best, fewest = sharpness, made
            elif saved < -chance and sharpness < _USUAL:
                break
        if len(few.labels) < len(training.labels):
            spacing = _spacing(training, space, self.distance)
        return best / spacing


def _spacing(training: TrainingSet, space: Space, distance: Distance) -> float:
    """The median distance from a sample to the nearest one that differs from it."""
    chosen = even_sample(len(training.labels), 256)
    search = Search(distance, training.rows, space, groups=training.groups)
    for count in (4, 256):
        found = search.nearest(training.rows[chosen], count, training.groups[chosen])[0]
        if usual := usual_distance(found):
            return usual
    return float(search.distances(training.rows[:1]).max()) or 1.0

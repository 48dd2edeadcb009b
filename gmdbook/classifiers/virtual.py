"""Virtual training data (§6.1) and the virtual test sample method (§6.2.2)."""

import copy
import dataclasses
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from gmdbook.classifiers.base import Classifier, check_probabilities, normalise_logs
from gmdbook.classifiers.explanation import with_decision
from gmdbook.classifiers.reference_based import DensityClassifier
from gmdbook.classifiers.wrapping import (
    RULES,
    as_input,
    combine,
    fit_member,
    member_log_posteriors,
    member_unfamiliar,
    soften,
)
from gmdbook.compute.budgets import EXPANDED_CHUNK_BYTES
from gmdbook.compute.progress import progress
from gmdbook.compute.threads import blocks
from gmdbook.errors import GmdbookError, check_choice, check_number
from gmdbook.estimator import with_parameters
from gmdbook.images.transformations import Shifts, Transformations, VirtualRows, variant_table
from gmdbook.inputs.arrays import Shape, need_pixels
from gmdbook.inputs.training import TrainingSet, validation_split

_ADJUSTABLE = "test", "weights", "temperature"


@with_parameters
class VirtualData(Classifier):
    """Train any classifier on transformed copies, and let it classify transformed copies.

    The defaults are the thesis's "9-9". Gmdbook's own classifiers make the training copies on
    demand, so those take no memory.

    Parameters
    ----------
    classifier : any scikit-learn classifier. Its fitted copy is ``classifier_``.
    train, test : `Shifts`, `Rotations`, `Scalings`, `Thickness`, a list of those, or None.
    rule : how the test copies' posteriors are combined: "sum" (6.5), "product" or "vote".
        "likelihood" is (6.4) with p(α | x) kept: each copy counts as much as the classifier finds
        it likely. That needs kernel densities or mixtures, and gains most without `train`.
    weights : p(α) of (6.4): None for uniform, one number per test copy (the unchanged image first),
        or "learn" to fit it on a validation fifth of the training data. It is kept as ``weights_``.
    temperature : above one, softens each copy's posteriors, or likelihoods, before they are joined.
    pad : whether the images get a margin that keeps shifted pixels in sight, as in the thesis,
        where 16×16 becomes 18×18.
    image_shape : (height, width[, channels]), for flat input.
    background : the grey value that is shifted in; by default that of the images' borders.

    Examples
    --------
    >>> import gmdbook as gb
    >>> bars = np.zeros((2, 5, 5))
    >>> bars[0, 2, 1:4] = bars[1, 1:4, 2] = 1
    >>> model = VirtualData(gb.NeighborsClassifier()).fit(bars, ["flat", "upright"])
    >>> model.predict(np.roll(bars, 1, axis=1)).tolist()
    ['flat', 'upright']
    """

    classifier: Any
    train: Transformations = Shifts(1)
    test: Transformations = Shifts(1)
    _: dataclasses.KW_ONLY
    rule: str = "sum"
    weights: Any = None
    temperature: float = 1.0
    pad: bool = False
    image_shape: Shape | None = None
    background: Any = None

    def with_settings(self, **settings: Any) -> Self:
        """A fitted copy with other ``test``, ``weights`` or ``temperature``, without a new fit.

        A name such as ``classifier__n_densities`` goes to the classifier's own ``with_settings``.
        The margin of `pad` stays as it was fitted.
        """
        check_is_fitted(self)
        own = {key: settings.pop(key) for key in _ADJUSTABLE if key in settings}
        inner = {key.removeprefix("classifier__"): value for key, value in settings.items()}
        if inner.keys() & settings.keys() or (
            inner and not hasattr(self.classifier_, "with_settings")
        ):
            raise GmdbookError(f"Changing {', '.join(settings)} needs a new fit.")
        other = copy.copy(self).set_params(**own)
        check_number("temperature", other.temperature, above=0)
        if inner:
            other.classifier = other.classifier_ = self.classifier_.with_settings(**inner)
        if own.keys() & {"test", "weights"}:
            other.test_variants_ = variant_table(other.test, "test")
            other.weights_ = check_probabilities(
                "weights", other.weights, len(other.test_variants_)
            )
        return other

    def copy_posteriors(self, X: Any) -> xr.DataArray:
        """p(k | x(α)) of (6.4) for each test copy, over (copy, sample, label)."""
        rows = self._to_rows(self._check_like_training(X))
        each = np.exp(normalise_logs(np.hstack(list(self._copy_scores(self.classifier_, rows)))))
        return xr.DataArray(each, {"label": self.classes_}, ("copy", "sample", "label"))

    def explain(self, image: Any, n_references: int = 1) -> xr.Dataset:
        """The classifier's explanation of the unchanged image, with the combined posteriors."""
        rows = self._check_one(image)
        if not hasattr(self.classifier_, "explain"):
            raise GmdbookError(f"{self.classifier_} has no references to explain a decision with.")
        copies = self._copies(rows, self.test_variants_)
        unchanged = as_input(self.classifier_, copies[:1], self.image_shape_ and copies.canvas)
        shown = self.classifier_.explain(unchanged, n_references)
        return with_decision(shown, self.log_posteriors(rows)[0])

    def log_posteriors(self, rows: np.ndarray, exclude: np.ndarray | None = None) -> np.ndarray:
        """As for any classifier; `exclude` (n,) hides from each row that sample's copies."""
        parts = self._copy_scores(self.classifier_, rows, exclude)
        rule = "sum" if self.rule == "likelihood" else self.rule
        scores = [combine(each, self.weights_, rule) for each in parts]
        return normalise_logs(np.concatenate(scores))

    def unfamiliar_rows(self, rows: np.ndarray) -> np.ndarray:
        """Whether the classifier finds each unchanged image unfamiliar."""
        copies = self._copies(rows, self.test_variants_[:1])
        return member_unfamiliar(self.classifier_, copies[:], self.image_shape_ and copies.canvas)

    def _members(self) -> list[Any]:
        return [self.classifier]

    def _fit(self, training: TrainingSet) -> None:
        check_choice("rule", self.rule, (*RULES, "likelihood"))
        if self.rule == "likelihood" and not isinstance(self.classifier, DensityClassifier):
            raise GmdbookError(
                'rule="likelihood" needs the densities of a gb.KernelDensityClassifier or a '
                f"gb.MixtureClassifier; got {self.classifier!r}."
            )
        check_number("temperature", self.temperature, above=0)
        variants = variant_table(self.train, "train")
        self.test_variants_ = variant_table(self.test, "test")
        reach = np.abs(np.vstack([variants, self.test_variants_])[:, :2]).max()
        self.margin_ = math.ceil(reach) if self.pad else 0
        if isinstance(self.weights, str):
            check_choice("weights, unless numbers or None,", self.weights, ("learn",))
            self.weights_ = self._learn_weights(training, variants)
        else:
            self.weights_ = check_probabilities("weights", self.weights, len(self.test_variants_))
        self.classifier_ = fit_member(self.classifier, self._multiplied(training, variants))

    def _copies(self, rows: np.ndarray, variants: np.ndarray) -> VirtualRows:
        shape = self.image_shape_ or (1, rows.shape[1])
        if len(variants) > 1:
            need_pixels(self.image_shape_, "VirtualData")
        return VirtualRows(rows.reshape(-1, *shape), variants, self.margin_, self.background_)

    def _multiplied(self, training: TrainingSet, variants: np.ndarray) -> TrainingSet:
        if len(self.test_variants_) > 1:
            need_pixels(training.image_shape, "VirtualData")
        copies = self._copies(training.rows[:], variants)
        repeated: dict[str, Any] = {
            name: np.tile(getattr(training, name), len(variants))
            for name in ("labels", "weights", "positions", "groups", "is_copy")
        }
        repeated["is_copy"][len(training.labels) :] = True
        shape = training.image_shape and copies.canvas
        if self.rule == "sum" and len(self.test_variants_) > 1:
            training = dataclasses.replace(training, test_variants=self.test_variants_)
        return dataclasses.replace(training, rows=copies, image_shape=shape, **repeated)

    def _copy_scores(
        self, member: Any, rows: np.ndarray, exclude: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """log p(k | x(α)) as (copies, rows, classes), for a block of `rows` at a time.

        Under the likelihood rule it is log p(k, α | x) for a uniform p(α) instead.
        """
        count = len(self.test_variants_)
        parts = blocks(len(rows), EXPANDED_CHUNK_BYTES // (self._bytes_per_image() * count))
        for part in progress(parts, "Classifying", len(parts)):
            copies = self._copies(rows[part], self.test_variants_)
            hidden = None if exclude is None else np.tile(exclude[part], count)
            if self.rule == "likelihood":
                joint = member.log_joint(copies[:], hidden) / self.temperature
                joint = joint.reshape(count, -1, joint.shape[1])
                yield joint - logsumexp(joint, axis=(0, 2), keepdims=True)
            else:
                canvas = self.image_shape_ and copies.canvas
                found = member_log_posteriors(member, copies[:], canvas, hidden)
                yield soften(found.reshape(count, -1, found.shape[1]), self.temperature)

    def _learn_weights(self, training: TrainingSet, variants: np.ndarray) -> np.ndarray:
        """The p(α) under which the copies give most weight to held-out labels, by EM."""
        count = len(self.test_variants_)
        weights = np.full(count, 1 / count)
        kept, held = validation_split(training)
        if not len(held.labels):
            return weights
        member = fit_member(self.classifier, self._multiplied(kept, variants))
        each = np.hstack(list(self._copy_scores(member, held.rows[:])))
        right = np.exp(each[:, np.arange(len(held.labels)), held.labels]) + 1e-9
        for _ in range(200):
            shares = weights[:, None] * right / (weights @ right)
            # One imagined sample for each copy keeps a small split from silencing it.
            weights = shares @ (held.weights / held.weights.mean()) + 1
            weights /= weights.sum()
        return weights

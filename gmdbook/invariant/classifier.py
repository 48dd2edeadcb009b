"""The classifier to use when you don't want to choose one."""

import dataclasses
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from gmdbook.classifiers.base import Classifier, normalise_logs
from gmdbook.classifiers.explanation import with_decision
from gmdbook.compute.ahead import compiling_ahead
from gmdbook.compute.blas import serial_blas
from gmdbook.errors import check_count, check_number
from gmdbook.estimator import all_or_nothing, with_parameters
from gmdbook.inputs.arrays import Shape, as_samples, need_pixels, refuse_lone_colour_image
from gmdbook.inputs.record import InputRecord, input_depth
from gmdbook.inputs.training import TrainingSet, check_training
from gmdbook.invariant import explanation, sizing
from gmdbook.invariant.augmentation import CHANGES
from gmdbook.invariant.ensemble import Ensemble
from gmdbook.invariant.file_sizes import SizeModel, own_sizes
from gmdbook.invariant.growth import joined_training
from gmdbook.invariant.held_out import HeldOut
from gmdbook.invariant.last_loops import call_last_loops
from gmdbook.invariant.reranking import MEMBERS
from gmdbook.invariant.targets import Targets
from gmdbook.invariant.view_selection import select_views

#: `partial_fit` chooses anew once there are this many times the images that it last chose on.
_GROWTH = 1.25


@with_parameters
class InvariantClassifier(Classifier):
    """A combination of classifiers (§6.2.1) that sets itself up by validation on the training data.

    It tries several views of the images: their shape, edges, texture and rings, and patches of
    their colours. Those that earn a weight get a Gaussian kernel fitted by ridge regression, with
    virtual copies by whatever keeps the class. An image that these are unsure of is reranked among
    its nearest references: by a kernel fitted to those alone, by their local tangents, by the
    distortion model, and by two-sided tangent distance. Probabilities are calibrated on held-out
    images. Duplicates, and the `groups` of `fit`, are always held out together.

    One image per class is enough. Images may have any size and channels, and a list may mix sizes.
    Flat input without `image_shape` is taken as plain features, and gains no invariance.

    Parameters
    ----------
    image_shape : (height, width[, channels]), for flat input.
    background : the value outside the images; by default that of their borders.
    views : further scikit-learn transformers that need no labels, as a list, or a dict by name.
        Each gets images (n, height, width[, channels]), or flat rows if it refuses those.
    pretrained : a network's name on the Hugging Face hub, such as "facebook/dinov2-small", or its
        folder. It is used if it earns a weight, and needs the extra ``gmdbook[pretrained]``.

    Attributes
    ----------
    image_shape_ : the shape to which images are brought first.
    working_shape_ : the shape at which the references are kept, as the chosen views need it.
    held_out_ : the answers for training images that were each held out with their group.

    Examples
    --------
    >>> import gmdbook as gb
    >>> X, y, X_test, y_test = gb.datasets.arrays("sample")
    >>> model = InvariantClassifier().fit(X[:100], y[:100])
    >>> model.score(X_test[:100], y_test[:100]) > 0.9
    True
    >>> noise = np.random.default_rng(0).random((1, 28, 28))
    >>> model.rejects(noise)
    array([ True])
    """

    image_shape: Shape | None = None
    background: Any = None
    views: Any = None
    pretrained: Any = None

    def training_set(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> TrainingSet:
        """The arguments of `fit`, checked, with the images brought to one moderate size."""
        return self._check_training(X, y, sample_weight, groups, None)

    @all_or_nothing
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Add images, of known or new classes and `groups`, to those learned so far.

        That is far quicker than `fit`. Views and thresholds are chosen anew, at the cost of a
        `fit`, whenever the images have grown by a quarter. `classes` is not needed.
        """
        if not hasattr(self, "ensemble_"):
            return self.fit(X, y, sample_weight, groups)
        if self.image_shape_ is None:
            self._check_like_training(X)
        added = self._kept(self._check_training(X, y, sample_weight, groups, self.input_))
        self.training_: TrainingSet = joined_training(self.training_, added)
        self.classes_ = self.training_.classes
        if len(self.training_.labels) > _GROWTH * self.n_selected_on_:
            return self.refit()
        with serial_blas():
            targets = Targets.of(self.training_)
            self.ensemble_: Ensemble = self.ensemble_.extended(_images(added), targets)
        self.log_priors_ = targets.log_priors()
        if self.size_model_ is not None and len(self.size_model_.means) < len(self.classes_):
            self.size_model_: SizeModel | None = None
        return self

    @all_or_nothing
    def refit(self) -> Self:
        """Derive the model again from the images, labels, weights and groups that it keeps."""
        self._fit(self.training_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each image, (n,)."""
        check_is_fitted(self)
        if self.size_model_ is None:
            return super().predict(X)
        return self.classes_[self.predict_log_proba(X).argmax(axis=1)]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Logarithms of the posterior probabilities, (n, classes)."""
        return self._with_sizes(super().predict_log_proba(X), X)

    def assess(self, X: Any) -> xr.Dataset:
        """The ``label``, its ``confidence`` and the `typicality` of each image, in one pass."""
        found = self._streamed(_scores_and_typicality, X)
        logs = self._with_sizes(normalise_logs(found[:, :-1] + self.log_priors_), X)
        answers = {
            "label": self.classes_[logs.argmax(axis=1)],
            "confidence": np.exp(logs.max(axis=1)),
            "typicality": found[:, -1],
        }
        return xr.Dataset({name: ("sample", values) for name, values in answers.items()})

    def typicality(self, X: Any) -> np.ndarray:
        """How much each image is like the training images, (n,), from 0 to 1.

        It is the share of training images that lie farther from the subspace of their nearest
        references than this one does. Images like them spread evenly; strangers get 0.
        """
        return self._streamed(_typicality, X)

    def rejects(self, X: Any, level: float = 0.01) -> np.ndarray:
        """Whether each image is unlike all references, (n,). A share `level` of the usual are."""
        return self.typicality(X) < check_number("level", level, least=0, most=1)

    def unfamiliar_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.rejects(rows)

    @serial_blas()
    def explain(self, image: Any, n_references: int = 1) -> xr.Dataset:
        """Show why one `image` (height, width[, channels]) gets its label.

        The result is that of `NeighborsClassifier.explain`, but references are ranked by their
        ``contribution`` to their class's log probability. It also holds:

        - ``lead`` (member): what each view or member adds to the log odds of the ``prediction``
          against the ``runner_up``. Together they are those log odds.
        - ``evidence`` (row, col): how much the winner's lead falls if that place is covered.
        - ``aligned_decided``: whether the winner would lose without the members that bend a
          reference, as ``aligned`` shows it.
        - ``typicality``, and each reference's ``distance`` in the chosen views, where 1 is the
          mean between two training images.
        """
        check_is_fitted(self)
        count, batch = (
            check_count("n_references", n_references),
            sizing.as_batch(image, self.image_shape_),
        )
        images = self._working(self._to_rows(self._check_like_training(batch), "image"))
        ensemble, references = self.ensemble_, _images(self.training_)
        features = ensemble.describe(images)
        members, parts = explanation.contributions(ensemble, images, features, references)
        sizes = own_sizes(batch, self.image_shape_)
        if self.size_model_ is not None and sizes is not None:
            members["file size"] = self.size_model_.scores(sizes)[0]
        if np.ptp(self.log_priors_) > 0:
            members["weights"] = self.log_priors_
        logs = self.predict_log_proba(batch)[0]
        winner, second = np.argsort(-logs, stable=True)[[0, min(1, len(logs) - 1)]]
        leads = {name: scores[winner] - scores[second] for name, scores in members.items()}
        point = ensemble.embedding.place(features)
        distances = ensemble.reranker.local_models.distances(point)[0]
        shown = explanation.shown_references(self.training_, images, parts, distances, count)
        shown = with_decision(shown, logs).assign(
            runner_up=self.classes_[second],
            lead=xr.DataArray(list(leads.values()), {"member": list(leads)}),
            aligned_decided=sum(leads.get(name, 0) for name in MEMBERS[3:]) > sum(leads.values()),
            typicality=ensemble.typicality_at(point)[0],
        )
        if self.image_shape_ is not None:
            coding = ensemble.augmentation.coding
            evidence = explanation.evidence_map(images[0], coding, self._scores_of)
            shown["evidence"] = ("row", "col"), evidence
        return shown

    def summary(self) -> xr.Dataset:
        """What validation chose.

        ``view_share`` (view) and ``member_share`` (member, for reranked images) each sum to 1.
        ``copies`` is how many rows stand for each training image, ``keeps_class`` (change) what
        those copies do, and ``mirror`` its first entry. Rotation, exposure and stain are tried only
        if exact turns and mirror images leave room for copies. ``network_share`` is the pretrained
        network's part in the images that it sees, at ``network_side`` pixels, and ``uses_size``
        says whether an image's own size counts. ``held_out_error`` is the error on the images that
        the choices were made on, so it is a little optimistic.
        """
        check_is_fitted(self)
        ensemble, weights = self.ensemble_, self.ensemble_.reranker.weights
        views, network = ensemble.selection.views, ensemble.network
        kept = [change in ensemble.augmentation.changes for change in CHANGES]
        return xr.Dataset(
            {
                "view_share": ("view", ensemble.selection.kernel.shares.copy()),
                "member_share": ("member", weights / (weights.sum() or 1)),
                "keeps_class": ("change", kept),
                "mirror": kept[0],
                "copies": ensemble.augmentation.rows,
                "network_share": network.weights[1] / network.weights.sum() if network else 0.0,
                "network_side": network.network.size_[0] if network else 0,
                "uses_size": self.size_model_ is not None,
                "held_out_error": self.held_out_.error,
            },
            {"view": [v.name for v in views], "member": list(MEMBERS), "change": list(CHANGES)},
        )

    def _fit(self, training: TrainingSet) -> None:
        colour = len(training.image_shape or ()) == 3
        with serial_blas(), compiling_ahead(call_last_loops, colour):
            self._select_and_fit(training)

    def _select_and_fit(self, training: TrainingSet) -> None:
        pixels, targets = training.image_shape is not None, Targets.of(training)
        if self.pretrained:
            need_pixels(training.image_shape, "A pretrained network")
        trial = select_views(_images(training), targets, pixels, self.background, self.views)
        small = (
            (*trial.selection.shape, *training.image_shape[2:]) if training.image_shape else None
        )
        self.working_shape_ = training.image_shape if self.pretrained else small
        self.training_ = self._kept(training)
        self.n_selected_on_: int = len(targets)
        settings = self.input_, self.background, self.pretrained
        self.ensemble_, held = Ensemble.fit(trial, _images(self.training_), targets, *settings)
        if self.ensemble_.network is None and self.working_shape_ != small:
            # Only a network needs the images whole.
            self.working_shape_ = small
            self.training_ = self._kept(training)
        self.log_priors_, self.size_model_ = targets.log_priors(), None
        scores, positions = held.scores + self.log_priors_, training.positions[held.numbers]
        if training.sizes is not None:
            sizes = training.sizes[positions]
            self.size_model_ = SizeModel.validated(sizes, targets.labels[held.numbers], scores)
            scores += 0 if self.size_model_ is None else self.size_model_.scores(sizes)
        self.held_out_ = HeldOut.of(scores, targets[held.numbers], positions, self.classes_)

    def _log_scores(self, rows: np.ndarray) -> np.ndarray:
        return self._scores_of(self._working(rows))

    def _scores_of(self, images: np.ndarray) -> np.ndarray:
        return self.ensemble_.scores(images, _images(self.training_)) + self.log_priors_

    def _with_sizes(self, logs: np.ndarray, X: Any) -> np.ndarray:
        if self.size_model_ is None or (sizes := own_sizes(X, self.image_shape_)) is None:
            return logs
        return normalise_logs(logs + self.size_model_.scores(sizes))

    def _check_training(
        self, X: Any, y: Any, weights: Any, groups: Any, record: InputRecord | None
    ) -> TrainingSet:
        """Without the `record` of an earlier fit, the images set the size and the coding."""
        shape = None if record is None else record.shape
        stacks = (
            None if record and shape is None else sizing.as_stacks(X, self.image_shape or shape)
        )
        images, sizes = X, None
        if stacks is not None:
            sizes, count = own_sizes(X, shape), sum(map(len, stacks))
            shape = shape or sizing.input_shape(
                sizing.usual_shape(stacks), count, bool(self.pretrained)
            )
            images = sizing.as_one_size(stacks, shape, record)
        training = check_training(images, y, weights, shape, self.background, groups)
        files = getattr(X, "coords", {}).get("file")
        return dataclasses.replace(
            training,
            names=None if files is None or files.ndim != 1 else np.asarray(files, str),
            bits=input_depth(X),
            sizes=sizes,
            group_names=None if groups is None else np.asarray(groups, object).astype(str),
        )

    def _check_like_training(self, X: Any) -> np.ndarray:
        """Images stay at their own sizes here, to be resized a chunk at a time."""
        check_is_fitted(self)
        if self.image_shape_ is None:
            return super()._check_like_training(X)
        if sizing.is_list_of_images(X):
            return np.fromiter(sizing.as_stacks(X, None) or (), object)
        samples = as_samples(X)[0]
        if samples.ndim > 2:
            refuse_lone_colour_image(samples, self.image_shape_)
            return samples
        if self.image_shape is None:
            return super()._check_like_training(X)
        return as_samples(samples, self.image_shape)[0].reshape(-1, *self.image_shape)

    def _to_rows(self, samples: np.ndarray, name: str = "X", first: int = 0) -> np.ndarray:
        if self.image_shape_ is None or samples.ndim == 2:
            return super()._to_rows(samples, name, first)
        stacks = samples if samples.ndim == 1 else [samples]
        images = sizing.as_one_size(stacks, self.image_shape_, self.input_, name, first)
        return images.reshape(len(images), -1)

    def _working(self, rows: np.ndarray) -> np.ndarray:
        """Checked rows as images at the working size. Plain features make images of one row."""
        if self.image_shape_ is None or self.working_shape_ is None:
            return rows[:, None]
        return sizing.at_size(rows.reshape(-1, *self.image_shape_), self.working_shape_)

    def _kept(self, training: TrainingSet) -> TrainingSet:
        """`training` at the working size."""
        images = _images(training)
        if self.working_shape_ is not None and self.working_shape_ != training.image_shape:
            images = sizing.at_size(images, self.working_shape_)
            if self.input_.bits == 8 and self.input_.coding in ((0, 1), (0, 255)):
                # Back on the levels of their files, they take a quarter of the room when saved.
                levels = np.float32(255 / self.input_.coding[1])
                images = np.rint(images * levels) / levels
        rows = images.reshape(len(images), -1)
        return dataclasses.replace(training, rows=rows, image_shape=self.working_shape_)


def _images(training: TrainingSet) -> np.ndarray:
    return training.rows[:].reshape(len(training.labels), *(training.image_shape or (1, -1)))


def _typicality(classifier: InvariantClassifier, rows: np.ndarray) -> np.ndarray:
    return classifier.ensemble_.typicality(classifier._working(rows))


def _scores_and_typicality(classifier: InvariantClassifier, rows: np.ndarray) -> np.ndarray:
    references = _images(classifier.training_)
    return classifier.ensemble_.scores(classifier._working(rows), references, with_typicality=True)

"""Checked, labelled samples: what every supervised estimator is fitted on."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.utils import column_or_1d

from gmdbook.errors import GmdbookError, check_number
from gmdbook.inputs.arrays import Rows, Shape, as_numbers, check_rows, estimate_background
from gmdbook.values import Record


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingSet(Record):
    """Samples with their labels and what is known about them.

    Attributes
    ----------
    rows : (n, features) float32. Virtual copies are made on demand, so read them in blocks.
    labels : (n,) positions in `classes`.
    classes : the user's labels, sorted.
    weights : (n,) float64, all positive.
    origins : (n,) each row's position in the user's X. Virtual copies share one, so leave-one-out
        and validation splits go by origin. The first row of an origin is the unchanged image.
    image_shape : (height, width), or None for features that are not pixels.
    background : the grey value outside the images.
    names : a file name for each origin, if the user's X had a ``file`` coordinate.
    test_variants : the virtual copies of an observation whose posteriors will be summed, or None.
    """

    rows: Rows
    labels: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    origins: np.ndarray
    image_shape: Shape | None
    background: float
    names: np.ndarray | None = None
    test_variants: np.ndarray | None = None

    def originals(self) -> np.ndarray:
        """The positions of the rows that are not virtual copies."""
        return np.unique(self.origins, return_index=True)[1]

    def subset(self, chosen: np.ndarray) -> Self:
        """The rows at `chosen` (positions or a mask), with the same classes."""
        positions = np.arange(len(self.labels))[chosen]
        fields = ("rows", "labels", "weights", "origins")
        return dataclasses.replace(self, **{key: getattr(self, key)[positions] for key in fields})


def validation_split(training: TrainingSet, share: float = 0.2) -> tuple[TrainingSet, TrainingSet]:
    """Split off `share` of each class, the same on each call.

    The second part holds unchanged images only, and their virtual copies are in neither part.
    Every class keeps at least one image in the first.
    """
    originals = np.random.default_rng(0).permutation(training.originals())
    by_class = originals[np.argsort(training.labels[originals], kind="stable")]
    labels = training.labels[by_class]
    ranks, sizes = np.arange(len(labels)) - np.searchsorted(labels, labels), np.bincount(labels)
    held = np.sort(by_class[ranks < np.minimum(np.ceil(share * sizes), sizes - 1)[labels]])
    kept = ~np.isin(training.origins, training.origins[held])
    return training.subset(kept), training.subset(held)


def check_labels(y: Any, count: int) -> np.ndarray:
    """Return `y` as `count` class labels of the user's own type."""
    if y is None:
        raise GmdbookError("Fitting requires y to be passed, but the target y is None.")
    labels = np.asarray(y)
    if not labels.ndim or labels.shape[1:] not in ((), (1,)):
        raise GmdbookError(f"y should be a 1d array, one label a sample; got shape {labels.shape}.")
    # NumPy turns a list's numbers and NaN into text if there is any text beside them.
    if labels.dtype.kind in "OT" or (labels.dtype.kind == "U" and isinstance(y, list | tuple)):
        items = np.asarray(y, object)
        kinds = {issubclass(kind, str) for kind in set(map(type, items.flat))}
        if len(kinds) > 1:
            raise GmdbookError("y mixes text with missing or other values: give text throughout.")
        if labels.dtype.kind == "T" or True not in kinds:
            labels = np.array(items.tolist())
    labels = column_or_1d(labels, warn=True)
    if len(labels) != count:
        raise GmdbookError(f"X has {count} samples, but y has {len(labels)} labels.")
    kind = labels.dtype.kind
    if np.ma.is_masked(y) or (kind in "fmM" and not np.isfinite(labels).all()):
        raise GmdbookError("y contains NaN, infinity or a gap: every sample needs a label.")
    if kind == "O" and count and not isinstance(labels[0], str):
        raise GmdbookError("Unknown label type: y must hold text or whole numbers, none missing.")
    if kind == "f" and (labels % 1).any():
        raise GmdbookError(
            "Unknown label type: y is continuous. If its values are classes, give them as text."
        )
    return labels


def check_same_kind(true: np.ndarray, answers: np.ndarray) -> None:
    """Refuse "3" beside 3, which would count every answer as wrong."""
    if isinstance(true[0], str) != isinstance(answers[0], str):
        examples = true[:1].tolist()[0], answers[:1].tolist()[0]
        raise GmdbookError(
            "The true labels are like {!r}, but the classifier's are like {!r}.".format(*examples)
        )


def check_weights(sample_weight: Any, count: int) -> np.ndarray:
    """Return `count` float64 weights: ones if there are none."""
    if sample_weight is None:
        return np.ones(count)
    weights = as_numbers("sample_weight", sample_weight)
    if weights.shape != (count,):
        raise GmdbookError(f"sample_weight must have shape ({count},); got {weights.shape}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise GmdbookError("sample_weight must be finite, not negative, and not all zero.")
    return weights


def find_background(rows: np.ndarray, image_shape: Shape | None, background: Any = None) -> float:
    """The user's `background`, or else the one on the images' borders."""
    if background is not None:
        return check_number("background", background)
    return 0.0 if image_shape is None else estimate_background(rows.reshape(-1, *image_shape))


def check_training(
    X: Any, y: Any, sample_weight: Any = None, image_shape: Any = None, background: Any = None
) -> TrainingSet:
    """Check what a user passes to ``fit``. The result is a copy, without samples of zero weight."""
    rows, shape = check_rows(X, image_shape)
    given = check_labels(y, len(rows))
    weights = check_weights(sample_weight, len(rows))
    kept = np.flatnonzero(weights)
    rows = rows[kept]
    classes, labels = np.unique(given[kept], return_inverse=True)
    files = getattr(X, "coords", {}).get("file")
    names = None if files is None or files.ndim != 1 else np.asarray(files, str)
    grey = find_background(rows, shape, background)
    return TrainingSet(rows, labels, classes, weights[kept], kept, shape, grey, names)

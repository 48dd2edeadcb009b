"""Checked, labelled samples: what every supervised estimator is fitted on."""

import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from gmdbook.errors import GmdbookError
from gmdbook.inputs.arrays import Rows, Shape, as_numbers, check_rows, even_sample
from gmdbook.inputs.background import Background, find_background
from gmdbook.inputs.record import InputRecord, input_depth
from gmdbook.inputs.sampling import deal_groups, ranks_in_class
from gmdbook.values import Record

#: So many independent images settle an error rate to one or two points.
_MANY_GROUPS = 500


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingSet(Record):
    """Samples with their labels and what is known about them.

    Attributes
    ----------
    rows : (n, features) float32. Virtual copies are made on demand, so read them in blocks.
    labels : (n,) positions in `classes`.
    classes : the user's labels, sorted.
    weights : (n,) float64, all positive.
    positions : (n,) the position of each row's image in the user's X.
    is_copy : (n,) whether a row is a virtual copy. Its parent is the unchanged row of its position.
    groups : (n,) numbers, from 0, of the sources that images share, such as patients. Validation
        leaves out whole groups. Without the user's, each image and its copies are one.
    image_shape : (height, width[, channels]), or None for features that are not pixels.
    background : the value outside the images.
    names : a file name for each position, if the user's X had a ``file`` coordinate.
    test_variants : the virtual copies of an observation whose posteriors will be summed, or None.
    bits : the depth of the files or integers that the user gave, as in `InputRecord`.
    sizes, group_names : for each position, the (height, width) that its image had at first and the
        user's name of its group, if the estimator keeps those.
    """

    rows: Rows
    labels: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    positions: np.ndarray
    is_copy: np.ndarray
    groups: np.ndarray
    image_shape: Shape | None
    background: Background
    names: np.ndarray | None = None
    test_variants: np.ndarray | None = None
    bits: int | None = None
    sizes: np.ndarray | None = None
    group_names: np.ndarray | None = None

    def record(self) -> InputRecord:
        """What a model that is fitted on these samples knows of its input."""
        return InputRecord.of(self.rows, self.image_shape, self.background, self.bits)

    def originals(self) -> np.ndarray:
        """The numbers of the rows that are not virtual copies."""
        return np.flatnonzero(~self.is_copy)

    def to_leave_out(self, most: int) -> np.ndarray:
        """Up to `most` unchanged rows on which to validate by leaving out each one's group."""
        rows = self.originals()
        # A group's images tell much the same, so among many groups one stands for each.
        firsts = np.sort(np.unique(self.groups[rows], return_index=True)[1])
        rows = rows[firsts] if len(firsts) >= _MANY_GROUPS else rows
        return rows[even_sample(len(rows), most)]

    def has_other_group(self) -> np.ndarray:
        """Whether each row's class is still known once its group is left out: (n,)."""
        return has_other_group(self.labels, self.groups)

    def subset(self, chosen: np.ndarray) -> Self:
        """The rows at `chosen` (numbers or a mask), with the same classes."""
        numbers = np.arange(len(self.labels))[chosen]
        fields = ("rows", "labels", "weights", "positions", "is_copy", "groups")
        return dataclasses.replace(self, **{key: getattr(self, key)[numbers] for key in fields})


def has_other_group(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether each sample's class occurs in more than one of `groups`: (n,)."""
    some_group = np.empty(labels.max() + 1, groups.dtype)
    some_group[labels] = groups
    return np.bincount(labels, groups != some_group[labels])[labels] > 0


def validation_split(training: TrainingSet, share: float = 0.2) -> tuple[TrainingSet, TrainingSet]:
    """Split off `share` of each class, in whole groups, the same on each call.

    The second part holds unchanged images only, and their virtual copies are in neither part.
    Every class keeps at least one image in the first.
    """
    originals = training.originals()
    labels, groups = training.labels[originals], training.groups[originals]
    sizes = np.bincount(labels)
    if np.bincount(groups).max() == 1:
        held = ranks_in_class(labels) < np.minimum(np.ceil(share * sizes), sizes - 1)[labels]
    else:
        held = deal_groups(labels, groups, np.array([1 - share, share])) == 1
        for label in np.flatnonzero(np.bincount(labels, held) == sizes):
            if (own := labels == label).any() and held[own].all():
                held &= groups != groups[own][0]
    kept = ~np.isin(training.groups, groups[held])
    return training.subset(kept), training.subset(originals[held])


def check_labels(y: Any, count: int) -> np.ndarray:
    """Return `y` as `count` class labels of the user's own type."""
    if y is None:
        raise GmdbookError("Fitting requires y to be passed, but the target y is None.")
    labels = np.asarray(y)
    if not labels.ndim or labels.shape[1:] not in ((), (1,)):
        raise GmdbookError(
            f"y should be a 1d array, one label per sample; got shape {labels.shape}."
        )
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


def check_groups(groups: Any, count: int) -> np.ndarray:
    """Number the user's `groups` of `count` samples from 0. Without any, each sample is one."""
    if groups is None:
        return np.arange(count)
    values = np.asarray(groups, object)
    if values.shape != (count,):
        raise GmdbookError(f"groups must have shape ({count},); got {values.shape}.")
    numbers = pd.factorize(values)[0]
    missing = (numbers < 0) | (groups.mask if np.ma.is_masked(groups) else False)
    if missing.any():
        raise GmdbookError(f"groups has no value for sample {int(missing.argmax())}.")
    return numbers


def check_training(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    image_shape: Any = None,
    background: Any = None,
    groups: Any = None,
) -> TrainingSet:
    """Check what a user passes to ``fit``. The result is a copy, without samples of zero weight."""
    rows, shape = check_rows(X, image_shape)
    given, numbers = check_labels(y, len(rows)), check_groups(groups, len(rows))
    weights = check_weights(sample_weight, len(rows))
    kept = np.flatnonzero(weights)
    rows = rows[kept]
    classes, labels = np.unique(given[kept], return_inverse=True)
    files = getattr(X, "coords", {}).get("file")
    names = None if files is None or files.ndim != 1 else np.asarray(files, str)
    # Leaving out the only group would leave nothing, so then images are left out one by one.
    sources = kept, np.zeros(len(kept), bool), numbers[kept] if np.ptp(numbers[kept]) else kept
    outside = find_background(rows, shape, background)
    return TrainingSet(
        rows, labels, classes, weights[kept], *sources, shape, outside, names, bits=input_depth(X)
    )


def check_unlabelled(X: Any, sample_weight: Any = None, image_shape: Any = None) -> TrainingSet:
    """`X` as one class, without samples of zero weight. It may share the memory of `X`."""
    rows, shape = check_rows(X, image_shape)
    count, outside = len(rows), find_background(rows, shape)
    weights, labels = check_weights(sample_weight, count), np.zeros(count, np.intp)
    sources = np.arange(count), np.zeros(count, bool), np.arange(count)
    training = TrainingSet(
        rows, labels, labels[:1], weights, *sources, shape, outside, bits=input_depth(X)
    )
    return training if weights.all() else training.subset(weights > 0)

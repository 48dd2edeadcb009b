"""An image's own size and proportions as evidence of its class.

Resizing hides them from every view. They can also betray only the camera, so they are trusted
little: they settle what the pixels leave open, and never overrule them where they are sure.
"""

import dataclasses
from typing import Any, Self

import numpy as np

from gmdbook.inputs.arrays import Shape
from gmdbook.invariant.sizing import is_list_of_images
from gmdbook.invariant.stacking import EVIDENCE, log_losses
from gmdbook.values import Record

#: Even sizes that are all alike are taken to vary by this share.
_LEAST_SPREAD = 0.03


def own_sizes(X: Any, working_shape: Shape | None = None) -> np.ndarray | None:
    """The (height, width) that each image of `X` had at first, (n, 2), with NaN if it is unknown.

    That is its file's, or else its own. An image of the `working_shape` may have been resized.
    """
    coords = getattr(X, "coords", {})
    if "file_height" in coords and "file_width" in coords:
        sides = [np.ravel(coords[name]) for name in ("file_height", "file_width")]
        return np.stack(sides, axis=1).astype(float)
    if is_list_of_images(X):
        sizes = np.array([np.shape(image)[:2] for image in X], float)
    elif np.ndim(X) > 2:
        sizes = np.tile(np.array(np.shape(X)[1:3], float), (len(X), 1))
    else:
        return None
    if working_shape is not None:
        sizes[(sizes == working_shape[:2]).all(axis=1)] = np.nan
    return sizes


@dataclasses.dataclass(frozen=True, eq=False)
class SizeModel(Record):
    """One Gaussian per class, with pooled variances (4.7), on log size and log proportions.

    `most` is the largest log odds that it can give. A size far from every class's gives none.
    """

    means: np.ndarray
    spreads: np.ndarray
    most: float = 2.5

    @classmethod
    def validated(cls, sizes: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> Self | None:
        """The model of `sizes` (n, 2), if it adds to the pixels' held-out `scores` (n, classes)."""
        known, n_classes = np.isfinite(sizes[:, 0]), scores.shape[1]
        sizes, labels, scores = sizes[known], labels[known], scores[known]
        counts, values = np.bincount(labels, minlength=n_classes), _logs(sizes)
        if not counts.all():
            return None
        # Crops all differ in size. A few fixed sizes come from cameras, and new files may have
        # any, so those count only where the pixels are hardly better than guessing.
        cropped = len(np.unique(sizes, axis=0)) > min(len(sizes) / 4, 4 * n_classes)
        guessing = np.mean(scores.argmax(axis=1) != labels) > (1 - counts.max() / len(labels)) / 2
        means = np.stack([np.bincount(labels, each) / counts for each in values.T], axis=1)
        model = cls(means, np.hypot((values - means[labels]).std(axis=0), _LEAST_SPREAD))
        gain = log_losses(scores, labels) - log_losses(scores + model.scores(sizes), labels)
        return model if (cropped or guessing) and gain.sum() > EVIDENCE * means.size else None

    def scores(self, sizes: np.ndarray) -> np.ndarray:
        """What `sizes` (n, 2) add to the log probabilities, (n, classes)."""
        squares = np.square((_logs(sizes)[:, None] - self.means) / self.spreads).sum(axis=2)
        return np.log1p(np.expm1(self.most) * np.exp(-np.nan_to_num(squares, nan=np.inf) / 2))


def _logs(sizes: np.ndarray) -> np.ndarray:
    return np.log(sizes) @ [[0.5, 0.5], [0.5, -0.5]]

"""The confidence above which a classifier's error stays within a target."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from gmdbook.errors import GmdbookError, check_number
from gmdbook.inputs.arrays import as_numbers
from gmdbook.inputs.training import check_groups

#: The guarantee holds for this share of the held-out sets that one might have drawn.
CERTAINTY = 0.95
#: The targets, in per cent, among which a refusal looks for one to suggest.
_USUAL_TARGETS = (0.1, 0.2, 0.5, 1, 2, 3, 5, 10, 15, 20, 30)


class Threshold(NamedTuple):
    """The least `confidence` to accept. Of `total` held-out images it `accepted` some."""

    confidence: float
    accepted: int
    errors: int
    total: int


def confidence_threshold(
    confidence: Any, correct: Any, target_error: float, groups: Any = None
) -> Threshold:
    """The confidence from which at most `target_error` per cent of the answers are wrong.

    `confidence` and `correct`, (n,) each, come from images that the classifier had not seen. The
    guarantee holds with 95% certainty for new images from the same source. Images in one of
    `groups` (n,) tend to fail together, and count for less by as much as they do. If the images
    cannot support the target, the error says so and names one that they can.

    Thresholds are tested in a fixed order, each with a one-sided Clopper-Pearson bound, until the
    first fails. Such a sequence needs no allowance for the number of tests.

    >>> confidence = np.linspace(1, 0.9, 400)
    >>> found = confidence_threshold(confidence, confidence > 0.92, target_error=2)
    >>> round(found.confidence, 2), found.accepted, found.errors
    (0.92, 322, 2)
    """
    target = check_number("target_error", target_error, above=0, most=100)
    scores, wrong = as_numbers("confidence", confidence), as_numbers("correct", correct) == 0
    if scores.ndim != 1 or scores.shape != wrong.shape or not np.isfinite(scores).all():
        raise GmdbookError("confidence and correct must each hold one number per held-out image.")
    if len(scores) < 2:
        raise GmdbookError("There are no held-out images to set a threshold by: label more.")
    worth = _worth(wrong, check_groups(groups, len(wrong)))
    if found := _lowest_threshold(scores, wrong, worth, target / 100):
        return found
    looser = (each for each in _USUAL_TARGETS if each > target)
    least = next((t for t in looser if _lowest_threshold(scores, wrong, worth, t / 100)), None)
    needed = int(np.ceil(np.log(1 - CERTAINTY) / np.log1p(-min(target / 100, 0.999)) / worth))
    raise GmdbookError(
        f"{len(scores):,} held-out images, of which {wrong.sum():,} are wrong, cannot support a "
        f"target error of {target:g}%: that takes at least {needed:,} confident ones without a "
        "mistake. Label more images" + (f", or ask for {least:g}%." if least else ".")
    )


def _worth(wrong: np.ndarray, groups: np.ndarray) -> float:
    """How many independent images each one is worth: at most 1, and at least one per group."""
    sizes, rate = np.bincount(groups), wrong.mean()
    least = len(wrong) / float(sizes @ sizes)
    if sizes.max() == 1 or len(sizes) == 1 or rate in (0, 1):
        return least
    # The variance of the error count by groups, against that for independent images.
    surplus = np.bincount(groups, wrong) - rate * sizes
    effect = surplus @ surplus * len(sizes) / (len(sizes) - 1) / (len(wrong) * rate * (1 - rate))
    # Few groups tell that variance only roughly.
    doubt = special.stdtrit(len(sizes) - 1, CERTAINTY) / special.ndtri(CERTAINTY)
    return max(least, 1 / (max(1.0, effect) * doubt**2))


def _lowest_threshold(
    scores: np.ndarray, wrong: np.ndarray, worth: float, target: float
) -> Threshold | None:
    order = np.argsort(-scores)
    scores = scores[order]
    # A threshold cannot part images of equal confidence.
    ends = np.flatnonzero(np.append(scores[1:] < scores[:-1], True))
    counts, errors = ends + 1, np.cumsum(wrong[order])[ends]

    def p_values(mistakes: np.ndarray) -> np.ndarray:
        """The chance of so few mistakes, if the true error were the target."""
        return special.betainc(worth * (counts - mistakes), worth * mistakes + 1, 1 - target)

    # The sequence starts where the confidences alone promise the best chance to pass. They are
    # taken at their word, plus one mistake, and the outcomes play no part.
    expected = np.minimum(np.cumsum(1 - scores.clip(0, 1))[ends] + 1, counts - 0.5)
    enough = p_values(np.zeros(len(counts))) <= 1 - CERTAINTY
    start = int(np.argmin(np.where(enough, p_values(expected), np.inf)))
    passed = (errors < counts) & (p_values(np.minimum(errors, counts - 0.5)) <= 1 - CERTAINTY)
    last = start + int(np.argmin(np.append(passed[start:], False))) - 1
    if last < start:
        return None
    return Threshold(float(scores[ends[last]]), int(counts[last]), int(errors[last]), len(scores))

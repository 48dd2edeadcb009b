"""What a result means, in plain words."""

import numpy as np
import xarray as xr

from gmdbook.evaluation.confidence import reject_curve
from gmdbook.evaluation.outcomes import by_class, by_group
from gmdbook.plots.pages import percent

#: Doubling the labels is called worth it if it removes this share of the errors.
_WORTH_DOUBLING = 0.1
#: A class or a group of fewer images may look bad by chance.
_ENOUGH_IMAGES = 10


def headline(result: xr.Dataset) -> str:
    """The answer to "how well does it work?"."""
    error, low, high = (result[name].item() for name in ("error", "low", "high"))
    guessing = 100 * (1 - np.unique(result.true, return_counts=True)[1].max() / result.total.item())
    span = f"{percent(error)} of such images wrong (between {percent(low)} and {percent(high)})"
    if high >= guessing > 0:
        return (
            f"Do not rely on this classifier yet. It gets about {span}, which is not clearly "
            f"better than always naming the commonest class ({percent(guessing)})."
        )
    if not error:
        return f"The classifier made no mistake. Of more such images, {percent(high)} may be wrong."
    return f"Expect the classifier to get about {span}."


def findings(result: xr.Dataset, n_suspects: int, n_copies: int, advice: str) -> list[str]:
    """What else a reader should know before using the classifier, a sentence each."""
    found = [_weakest_class(result), _coverage(result), *_groups(result)]
    if n_suspects:
        found.append(f"{counted(n_suspects, 'label')} may be wrong, and should be checked.")
    if n_copies:
        kept = "This was allowed for, so the error is not flattered."
        found.append(f"The folder holds {counted(n_copies, 'duplicate')}. {kept}")
    return [sentence for sentence in [*found, advice] if sentence]


def learning_advice(result: xr.Dataset, curve: xr.Dataset) -> str:
    """Whether more labels would help, by the slope of the learning `curve`."""
    factor, error = curve.doubling.item(), result.error.item()
    if not error:
        return "With no mistakes to remove, more labels would only narrow the interval."
    if np.isnan(factor):
        return "There are too few images or mistakes to tell whether more labels would help."
    if (reached := curve.error.values[-1]) < result.low.item() / 2:
        return (
            "Try another classifier before more labels: a quick InvariantClassifier gets only "
            f"{percent(reached)} wrong with those that there are."
        )
    if factor > 1 - _WORTH_DOUBLING:
        return "More labels of this kind would help little: check the labels and images first."
    return (
        f"More labels would help: with twice as many, the error should fall from {percent(error)} "
        f"to roughly {percent(error * factor)}."
    )


def counted(count: int, noun: str) -> str:
    """`count` with its `noun`, which takes an s unless there is one.

    >>> counted(1, "label"), counted(1200, "label")
    ('1 label', '1,200 labels')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _weakest_class(result: xr.Dataset) -> str:
    if not result.errors:
        return ""
    weakest = by_class(result).dropna("label", subset=["recall"]).sortby("recall").isel(label=0)
    label, images = weakest.label.item(), weakest.images.item()
    answers = result.predicted.values[result.true.values == label]
    names, counts = np.unique(answers[answers != label], return_counts=True)
    return (
        f"The weakest class is “{label}”: it is missed in {counts.sum():,} of "
        f"{counted(images, 'image')}, most often as “{names[counts.argmax()]}”."
    )


def _coverage(result: xr.Dataset) -> str:
    """The error after a fixed share is left out. The best share would be chosen by luck."""
    curve = reject_curve(result)
    curve = curve[(curve.rejected >= 20) & (curve.rejected <= 25)]
    if not len(curve) or not curve[0] < result.error:
        return ""
    return (
        f"If a person takes over the least sure {curve.rejected[0].item():.0f}% of the images, the "
        f"error on the rest is about {percent(curve[0].item())}."
    )


def _groups(result: xr.Dataset) -> list[str]:
    if "group" not in result.coords:
        return [
            "No groups were given. If several images come from one patient, slide or object, the "
            "error on new ones will be higher than this."
        ]
    found = []
    if shared := result.attrs.get("shared_groups"):
        found.append(
            f"The split puts {counted(shared, 'group')} on both sides, so the error on new groups "
            "may be higher. Cross-validation (--folds 5) keeps each group whole."
        )
    groups = by_group(result)
    groups = groups.isel(group=groups.total.values >= _ENOUGH_IMAGES)
    if groups.sizes["group"] > 1 and (worst := groups.isel(group=0)).error > result.high:
        found.append(
            f"The worst group is “{worst.group.item()}”, with {percent(worst.error.item())} of its "
            f"{worst.total.item():,} images wrong."
        )
    return found

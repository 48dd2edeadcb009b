"""Measuring a classifier on a folder, by its own split if it has one."""

from typing import Any

import numpy as np
import xarray as xr

from gmdbook.errors import GmdbookError
from gmdbook.evaluation.sources import Sources
from gmdbook.evaluation.validation import assess, fit_with_groups, k_fold


def evaluate_folder(classifier: Any, data: xr.Dataset, folds: int | None = None) -> xr.Dataset:
    """The `outcome` of `classifier` on `data` from `read_folder`, with its groups if it has any.

    Where `data` has a ``split``, and no `folds` are asked for, it is tested on the test images, or
    failing those on the validation images. Otherwise it is cross-validated, in five folds by
    default. ``attrs["method"]`` says in a sentence what was done.

    >>> import gmdbook as gb
    >>> data = gb.datasets.load("sample", 8).isel(sample=slice(3900, 4020))
    >>> evaluate_folder(gb.NeighborsClassifier(), data).method
    'The classifier learned from 100 images, and was tested on the 20 that the split marks as test.'
    """
    if not isinstance(data, xr.Dataset) or not {"image", "label"} <= set(data.variables):
        raise GmdbookError("data must have image and label, as read_folder gives them.")
    groups = data.group.values if "group" in data else None
    parts = set(data.split.values) if "split" in data else set()
    if folds is None and len(parts) > 1 and (tested := parts & {"test", "validation"}):
        return _by_split(classifier, data, groups, min(tested))
    result = k_fold(classifier, data.image, data.label.values, folds or 5, groups)
    method = (
        f"Each image was tested once, by cross-validation in {result.fits} folds"
        + ", which kept each group whole" * (groups is not None)
        + ". The folder's own split was not used" * (len(parts) > 1)
    )
    return result.assign_attrs(method=f"{method}.")


def _by_split(classifier: Any, data: xr.Dataset, groups: Any, part: str) -> xr.Dataset:
    """Test on `part`, after learning from all other images that are no copies of its own."""
    labels, held = data.label.values, data.split.values == part
    sources = Sources.of(data.image, len(held), groups, duplicates=True)
    first = sources.known.get("copy_of", np.arange(len(held)))
    leaked = ~held & np.isin(first, first[held])
    kept = np.flatnonzero(~held & ~leaked)
    if len(set(labels[kept])) < 2:
        raise GmdbookError(
            f"Apart from the {part} images and their copies, fewer than two classes are left to "
            "learn from. Give a number of folds, to cross-validate on all images."
        )
    units = None if sources.units is None else sources.units[kept]
    model = fit_with_groups(classifier, data.image[kept], labels[kept], units)
    result = assess(model, data.image[held], labels[held])
    method = (
        f"The classifier learned from {len(kept):,} images, and was tested on the {held.sum():,} "
        f"that the split marks as {part}."
    )
    if leaked.any():
        method += f" Copies of those were left out of the training images: {leaked.sum():,}."
    shared = 0 if groups is None else len(set(groups[held]) & set(groups[kept]))
    result = sources.describe(result.assign_coords(sample=np.flatnonzero(held)))
    return result.assign_attrs(method=method, fits=1, tested=part, shared_groups=shared)

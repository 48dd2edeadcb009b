"""Where images come from: their files, their groups, and which of them are copies."""

import dataclasses
from typing import Any, Self

import numpy as np
import xarray as xr

from gmdbook.errors import GmdbookError
from gmdbook.evaluation.outcomes import check_result, error_figures
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import as_array
from gmdbook.inputs.training import check_groups
from gmdbook.search.duplicates import first_copies, merge_groups

#: Images of mixed sizes are compared at this one.
_COMMON_SIDE = 32


@dataclasses.dataclass(frozen=True)
class Sources:
    """What is known of each image, (n,), by the name of its coordinate in a result.

    ``group`` is as given. ``copy_of`` is the position of an image's first copy. ``unit`` numbers
    the sets of images that these two tie together, and that a split must therefore not divide.
    """

    known: dict[str, np.ndarray]

    @classmethod
    def of(cls, X: Any, count: int, groups: Any, duplicates: bool) -> Self:
        """The sources of the `count` images in `X`, whose `duplicates` are looked for on demand."""
        known, files = {}, getattr(X, "coords", {}).get("file")
        if files is not None and files.ndim == 1:
            known["file"] = files.values
        if groups is not None:
            known["unit"] = check_groups(groups, count)
            known["group"] = np.array(groups)
        if duplicates and ((first := copies_among(X)) != np.arange(count)).any():
            if not first.any():
                raise GmdbookError("All images are copies of one, so none is left to test on.")
            known |= {"copy_of": first, "unit": merge_groups(first, known.get("unit"))}
        return cls(known)

    @property
    def units(self) -> np.ndarray | None:
        """The number of each image's unit, or None if all images are independent."""
        return self.known.get("unit")

    def describe(self, result: xr.Dataset) -> xr.Dataset:
        """`result` with the coordinates of its images, and with its interval by units."""
        tested = result["sample"].values
        coords = {name: ("sample", values[tested]) for name, values in self.known.items()}
        if self.units is not None:
            result = result.assign(error_figures(check_result(result), self.units[tested]))
        return result.assign_coords(coords)


def copies_among(X: Any) -> np.ndarray:
    """`first_copies` of whatever a classifier may take: also a list of mixed sizes, or text."""
    listed = isinstance(X, list | tuple) or (getattr(X, "dtype", None) == "O" and X.ndim == 1)
    if listed and len({np.shape(image) for image in X}) > 1:
        planes = [np.moveaxis(np.atleast_3d(as_array(image)), 2, 0) for image in X]
        small = [np.moveaxis(resize(each, _COMMON_SIDE), 0, 2) for each in planes]
        if len({each.shape for each in small}) > 1:
            small = [each.mean(axis=2) for each in small]
        images = np.stack(small)
    else:
        images = as_array(list(X) if listed else X)
    if images.dtype.kind not in "biuf" or not 2 <= images.ndim <= 4 or not images.size:
        return np.arange(len(images))
    # NaN fills the rows of narrow images. The classifier refuses it where it is a fault.
    finite = np.isfinite(images.min()) and np.isfinite(images.max())
    return first_copies(images if finite else np.nan_to_num(images, posinf=0, neginf=0))

"""The input of ``fit`` and ``evaluate``."""

from pathlib import Path

import xarray as xr

from gmdbook.errors import GmdbookError
from gmdbook.invariant.sizing import intake_shape
from gmdbook.io.folders import image_dataset, labelled_files, read_images, usual_shape


def read_examples(
    folder: Path, labels: Path | None, label_column: str | None, group_column: str | None = None
) -> xr.Dataset:
    """As `read_folder`, at the images' usual size or as much of it as is of use."""
    files, columns = labelled_files(folder, labels, label_column, group_column)
    if len(set(columns["label"])) < 2:
        raise GmdbookError(
            f"All images of {folder} have the label {columns['label'][0]!r}. Sort them into one "
            "subfolder a class, or give a table with --labels."
        )
    paths = [folder / file for file in files]
    shape = intake_shape(usual_shape(paths), len(files))
    return image_dataset(read_images(paths, shape), files, **columns)

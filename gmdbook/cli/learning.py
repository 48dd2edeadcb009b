"""Reading a labelled folder for ``fit`` and ``evaluate``."""

import math
from pathlib import Path

import xarray as xr

from gmdbook.errors import GmdbookError
from gmdbook.images.folders import image_dataset, labelled_files, read_images, usual_shape
from gmdbook.images.resizing import shrunk_shape

# InvariantClassifier uses no more of an image than this. Very large folders get less, to fit 1 GiB.
_IMAGE_PIXELS = 128 * 128
_FOLDER_PIXELS = 1 << 28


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
    shape = usual_shape(paths)
    pixels = min(_IMAGE_PIXELS, max(32 * 32, _FOLDER_PIXELS / len(files)))
    longest_side = int(math.sqrt(pixels * max(shape) / min(shape)))
    return image_dataset(read_images(paths, shrunk_shape(shape, longest_side)), files, **columns)

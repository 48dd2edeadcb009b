"""Reading folders of images, whole or in batches."""

import math
import os
import statistics
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gmdbook.compute.threads import blocks, checkpoint, map_threads
from gmdbook.errors import GmdbookError, check_path
from gmdbook.images.resizing import Size, check_size, resized_shape
from gmdbook.inputs.arrays import Shape, even_sample
from gmdbook.io.label_tables import read_label_table
from gmdbook.io.reading import PathLike, holds_image, read_checked, read_shape

if TYPE_CHECKING:
    import xarray as xr

#: The most pixels that are read into one array: 8 GiB of float32.
MOST_FOLDER_PIXELS = 1 << 31
#: Files of fewer pixels are read mostly in Python, where threads only get in each other's way.
_WORTH_THREADS = 50_000

# Formats that cannot be read are among these, so that they are an error and no silent drop.
_IMAGE_ENDINGS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".pgm", ".ppm", ".pbm", ".pnm"),
    *(".bmp", ".gif", ".webp", ".jp2", ".dcm", ".dicom", ".heic", ".heif", ".avif", ".jxl"),
    *(".tga", ".psd", ".dng", ".cr2", ".cr3", ".nef", ".arw"),
)
_CLUTTER = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "dicomdir", "__macosx", "__pycache__"),
    *("@eadir", "$recycle.bin", "system volume information", "lost+found"),
}
_SPLIT_FOLDERS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def read_folder(
    path: PathLike,
    size: Size | None = None,
    *,
    labels: PathLike | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
) -> "xr.Dataset":
    """Read the images in and below a folder, with their labels.

    Parameters
    ----------
    path : a folder with one subfolder a class. If its subfolders are train, test and the like,
        the classes are one level further down.
    size : the side of a square, or (height, width). By default the images keep their size, and
        mixed sizes are resized to the median one. With (height, None) each image keeps its
        proportions, and NaN fills the columns to its right.
    labels : a CSV table with a column of file names, to take the labels from instead.
    label_column : the heading of its labels, where that is not plain.
    group_column : the heading of a column to return as ``group``, such as the patient.

    Returns
    -------
    A Dataset with ``image`` (sample, row, col), float32 from 0 to 1; ``label`` as text; and the
    coordinate ``file``, the sorted paths inside the folder.

    >>> import tempfile
    >>> from PIL import Image
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Path(folder, "007").mkdir()
    ...     Image.new("L", (60, 40)).save(f"{folder}/007/night.png")
    ...     data = read_folder(folder, size=16)
    >>> data.image.shape, data.label.item(), data.file.item()
    ((1, 16, 16), '007', '007/night.png')
    """
    files, columns = labelled_files(path, labels, label_column, group_column)
    return image_dataset(read_images([Path(path, file) for file in files], size), files, **columns)


def labelled_files(
    folder: PathLike, labels: PathLike | None, label_column: str | None, group_column: str | None
) -> tuple[list[str], dict[str, list[str]]]:
    """The files that `read_folder` reads, and their ``label`` and ``group``."""
    files = find_images(folder)
    if labels is not None:
        files, columns = _table_columns(labels, files, label_column, group_column)
    elif label_column is not None or group_column is not None:
        raise GmdbookError("A label column or group column needs a table of labels.")
    else:
        columns = {"label": _folder_labels(folder, files)}
    spellings: dict[str, str] = {}
    for label in sorted(set(columns["label"])):
        # Single letters often are different classes in upper and lower case.
        if len(label) > 1 and (other := spellings.setdefault(label.casefold(), label)) != label:
            message = (
                f"The labels {other!r} and {label!r} differ only in case, but are two classes."
            )
            warnings.warn(message, stacklevel=3)
    return files, columns


def image_dataset(
    images: np.ndarray, files: Sequence[str] | None = None, **columns: Sequence | np.ndarray
) -> "xr.Dataset":
    """Name the axes of `images`, and put `columns` with one entry a sample beside them."""
    import xarray as xr

    variables = {name: ("sample", np.asarray(values)) for name, values in columns.items()}
    coords = {} if files is None else {"file": ("sample", np.asarray(files))}
    return xr.Dataset({"image": (("sample", "row", "col"), images), **variables}, coords)


def find_images(folder: PathLike) -> list[str]:
    """The sorted paths, relative to `folder`, of the images in and below it."""
    try:
        root = check_path("path", folder)
        files = sorted(_walk(root, "", {root.resolve()}))
    except OSError as error:
        raise GmdbookError(f"Cannot read the folder {error.filename}: {error.strerror}.") from error
    if not files:
        raise GmdbookError(f"There are no images in or below {folder}.")
    return files


def usual_shape(paths: Sequence[PathLike]) -> Shape:
    """The median height and width of the images, judged by the headers of up to 255."""
    shapes = [read_shape(paths[index]) for index in even_sample(len(paths), 255)]
    heights, widths = zip(*shapes, strict=True)
    return statistics.median_high(heights), statistics.median_high(widths)


def read_images(paths: Sequence[PathLike], size: Size | None = None) -> np.ndarray:
    """Read files into one float32 array (n, height, width). `size` is as in `read_folder`."""
    height, width = wanted = check_size(usual_shape(paths) if size is None else size)
    if width is None:
        width = max(resized_shape(read_shape(path), wanted)[1] for path in paths)
    if len(paths) * height * width > MOST_FOLDER_PIXELS:
        raise GmdbookError(
            f"{len(paths):,} images of {height}×{width} are past the limit of "
            f"{MOST_FOLDER_PIXELS:,} pixels in one array: give a smaller size, such as size=64."
        )
    images = np.empty((len(paths), height, width), np.float32)

    def read_block(part: slice) -> None:
        for image, path in zip(images[part], paths[part], strict=True):
            checkpoint()
            grey = read_checked(path, wanted)
            image[:, : grey.shape[1]] = grey
            if grey.shape[1] < width:
                image[:, grey.shape[1] :] = np.nan

    small = math.prod(read_shape(paths[0])) < _WORTH_THREADS
    map_threads(read_block, blocks(len(paths), min(64, len(paths) // 16)), "Reading", small)
    return images


def expand_folders(paths: PathLike | Iterable[PathLike]) -> list[str]:
    """`paths`, with each folder replaced by the images in and below it."""
    files = []
    for path in paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]:
        location = check_path("Each of paths", path)
        if location.is_dir():
            prefix = "" if location == Path() else f"{location.as_posix().rstrip('/')}/"
            files += [prefix + file for file in find_images(path)]
        elif location.exists():
            files.append(os.fspath(path))
        else:
            raise GmdbookError(f"Cannot read {path}: there is no such file or folder.")
    return files


def _walk(folder: Path, prefix: str, ancestors: set[Path]) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.lower()
            if name.startswith(".") or name in _CLUTTER:
                continue
            if entry.is_dir():
                # A link may lead back up.
                if (real := Path(entry).resolve()) not in ancestors:
                    yield from _walk(Path(entry), f"{prefix}{entry.name}/", ancestors | {real})
            elif name.endswith(_IMAGE_ENDINGS) or (entry.is_file() and holds_image(entry.path)):
                yield prefix + entry.name


def _folder_labels(folder: PathLike, files: list[str]) -> list[str]:
    chains = [file.split("/")[:-1] for file in files]
    if not any(chains):
        return [check_path("path", folder).resolve().name] * len(files)
    tops = {chain[0].lower() for chain in chains if chain}
    depth = int(tops <= _SPLIT_FOLDERS and any(len(chain) > 1 for chain in chains))
    for file, chain in zip(files, chains, strict=True):
        if len(chain) <= depth:
            raise GmdbookError(
                f"{Path(folder, file)} is in no class folder, so it has no label: move it, "
                "or give a table of labels."
            )
    return [chain[depth] for chain in chains]


def _table_columns(
    path: PathLike, files: list[str], label_column: str | None, group_column: str | None
) -> tuple[list[str], dict[str, list[str]]]:
    table = read_label_table(path, files)
    if unlisted := [file for file in files if file not in table.rows]:
        warnings.warn(
            f"{path} has no row for {len(unlisted)} of the {len(files)} images, such as "
            f"{unlisted[0]}. They are left out.",
            stacklevel=4,
        )
    labels = table.labels(group_column) if label_column is None else table.column(label_column)
    columns = {"label": labels}
    if group_column is not None:
        columns["group"] = table.column(group_column)
    listed = sorted(table.rows)
    return listed, {name: [entries[file] for file in listed] for name, entries in columns.items()}

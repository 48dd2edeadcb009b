"""Folders of good images, and the usual layout for testing on defects.

That layout is ``train/good``, ``test/good``, ``test/DEFECT`` and ``masks/DEFECT/STEM.png``. MVTec
AD calls the last ``ground_truth/DEFECT/STEM_mask.png``.
"""

import functools
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from gmdbook.errors import GmdbookError, check_path
from gmdbook.io.label_tables import by_file
from gmdbook.io.labels import table_of_groups
from gmdbook.io.layout import split_named
from gmdbook.io.listing import find_images
from gmdbook.io.reading import PathLike, read_file, read_image
from gmdbook.io.tables import read_table

GOOD = "good"
_GOOD_FOLDERS = {GOOD, "ok", "normal"}
_MASK_FOLDERS = {"mask", "masks", "ground_truth", "groundtruth"}


class ImageFiles(Sequence):
    """Images that are read when they are asked for, so a folder of large ones needs no memory."""

    def __init__(self, folder: PathLike, files: Sequence[str]) -> None:
        self._paths = [Path(folder, file) for file in files]

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, number: Any) -> Any:
        return read_image(self._paths[number])

    @functools.cached_property
    def coords(self) -> dict[str, list[int]]:
        """The files' depth, where a model looks for it in what `read_folder` returns."""
        return {"file_bits": [read_file(self._paths[0], None).bits]}


class InspectionFolder(NamedTuple):
    """The images of a folder, as paths inside it.

    Attributes
    ----------
    good : those to learn from.
    tested : the kind of each test image: "good", or the name of its defect's folder.
    masks : the mask of each test image that has one.
    others : those that lie beside a folder of good ones, and are neither learned nor tested.
    """

    path: Path
    good: list[str]
    tested: dict[str, str]
    masks: dict[str, str]
    others: list[str]

    def groups(self, column: str | None, table: PathLike | None = None) -> list[str] | None:
        """Each good image's entry under `column` in `table`, or else in a groups.csv nearby."""
        if column is None:
            return None
        if (table := table or table_of_groups(self.path)) is None:
            place = self.path.resolve()
            raise GmdbookError(f"A group column needs a table, such as a groups.csv in {place}.")
        read = read_table(table, self.path, find_images(self.path))
        listed = by_file(read, read.entries(read.column(column)))
        if missing := [file for file in self.good if file not in listed]:
            raise GmdbookError(f"{table} gives no group for {missing[0]}.")
        return [listed[file] for file in self.good]


def inspection_folder(path: PathLike) -> InspectionFolder:
    """Sort the images in and below `path` by what they are for. In a plain folder all are good."""
    folder = check_path("path", path)
    candidates, tested, masks = [], {}, {}
    for file in find_images(folder):
        *folders, name = file.split("/")
        stem = PurePosixPath(name).stem
        if _MASK_FOLDERS.intersection(each.lower() for each in folders):
            masks[folders[-1], stem.removesuffix("_mask")] = file
        elif folders and split_named(folders[0]) in ("test", "validation"):
            tested[file] = GOOD if _is_good(file) else folders[min(1, len(folders) - 1)]
        else:
            candidates.append(file)
    trained = [file for file in candidates if _is_training(file)] or candidates
    good = [file for file in trained if _is_good(file)] or trained
    if not good:
        raise GmdbookError(f"{folder} holds only test images and masks, and none to learn from.")
    keys = {file: (PurePosixPath(file).parent.name, PurePosixPath(file).stem) for file in tested}
    marked = {file: masks[key] for file, key in keys.items() if key in masks}
    return InspectionFolder(folder, good, tested, marked, sorted(set(candidates) - set(good)))


def trains_on_good_alone(folder: Path) -> bool:
    """Whether `folder` has a training part, in which the only class is the good one."""
    parts = [part for part in folder.glob("*/") if split_named(part.name) == "train"]
    classes = {each.name.lower() for part in parts for each in part.glob("[!.]*/") if each.is_dir()}
    return len(classes) == 1 and classes <= _GOOD_FOLDERS


def read_mask(path: PathLike) -> np.ndarray:
    """Which pixels a mask marks, whether it has them at 1 or at white."""
    values = read_image(path, grey=True)
    return values > values.max() / 2


def _is_good(file: str) -> bool:
    return bool(_GOOD_FOLDERS.intersection(file.lower().split("/")[:-1]))


def _is_training(file: str) -> bool:
    return "/" in file and split_named(file.split("/")[0]) == "train"

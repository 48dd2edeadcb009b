"""Scenes and their marks: a CSV table or workbook, COCO's JSON, or Pascal VOC's XML."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from gmdbook.compute.threads import map_threads
from gmdbook.errors import GmdbookError, check_path
from gmdbook.inputs.marks import BOX, POINT, UNNAMED, check_places
from gmdbook.io.annotations import Mark, coco_marks, voc_marks
from gmdbook.io.label_tables import by_file
from gmdbook.io.labels import tidy_labels
from gmdbook.io.listing import find_images
from gmdbook.io.reading import PathLike, read_file, read_header
from gmdbook.io.tables import LABEL_HEADINGS, Row, Table, read_table
from gmdbook.io.writing import save_table

HEADINGS = ("file", "label", *BOX)
#: Headings of (top, left, bottom, right), as many tools and scikit-image write them.
_CORNERS = (
    ("ymin", "xmin", "ymax", "xmax"),
    ("y1", "x1", "y2", "x2"),
    ("top", "left", "bottom", "right"),
    ("bbox0", "bbox1", "bbox2", "bbox3"),
)
#: Headings of (top, left, height, width): ours, ImageJ's, and those of COCO's boxes in a table.
_BOXES = (BOX, ("by", "bx", "height", "width"), ("bboxy", "bboxx", "bboxheight", "bboxwidth"))
_POINTS = (POINT, ("row", "column"), ("axis0", "axis1"), ("y", "x"))
_LABELS = (*LABEL_HEADINGS, "labelname", "classname", "name", "type")
#: 1,234 or 1.234 is a thousand and more to some, and just over one to others.
_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")


def read_scenes(
    folder: PathLike,
    marks: PathLike,
    label_column: str | None = None,
    group_column: str | None = None,
) -> tuple[list[xr.DataArray], list[xr.Dataset]]:
    """Read the marked scenes of `folder` and their marks, as `gmdbook.MarkedDetector` takes them.

    `marks` is a CSV table or .xlsx workbook with the columns file, label, top, left, height and
    width, or file, label, row and col, in pixels counted from 0; a COCO .json file; or a Pascal VOC
    .xml file or a folder of them. A row with a file and nothing else says that this scene shows no
    object. Images that `marks` does not name are left out. `label_column` and `group_column` are
    the headings of a table's labels, if they are unusual, and of its groups, such as slides.

    Returns
    -------
    The images as `read_image` gives them, and for each a table along ``object``. Both have the
    coordinate ``file``, and with `group_column` the tables have ``group``.
    """
    tables = read_marks(folder, marks, label_column, group_column)
    scenes = map_threads(lambda file: read_scene(folder, file), list(tables), "Reading")
    return scenes, list(tables.values())


def read_scene(folder: PathLike, file: str) -> xr.DataArray:
    """One image of `folder`, with its name and the depth of its file."""
    image, _, bits = read_file(check_path("folder", folder) / file, None)
    coords = {"file": file, "file_bits": bits}
    return xr.DataArray(image, coords, ("row", "col", "channel")[: image.ndim])


def read_marks(
    folder: PathLike,
    marks: PathLike,
    label_column: str | None = None,
    group_column: str | None = None,
) -> dict[str, xr.Dataset]:
    """The table of marks of each file in `folder` that `marks` names. See `read_scenes`."""
    root, path = check_path("folder", folder), check_path("marks", marks)
    files = find_images(root)
    groups: dict[str, str] = {}
    if path.is_dir() or path.suffix.lower() in (".xml", ".json"):
        if label_column is not None or group_column is not None:
            raise GmdbookError(f"{path} has no columns to choose labels or groups from.")
        found = list((coco_marks if path.suffix.lower() == ".json" else voc_marks)(path, files))
    else:
        table = read_table(path, root, files)
        found = list(_table_marks(table, label_column, group_column))
        if group_column is not None:
            groups = by_file(table, table.entries(table.column(group_column)))
    labels = tidy_labels([mark.label for mark in found])
    listed: dict[str, list[Mark]] = {}
    for mark, label in zip(found, labels, strict=True):
        listed.setdefault(mark.file, []).append(mark._replace(label=label))
    columns = POINT if any(len(mark.place) == 2 for mark in found) else BOX
    if unnamed := [file for file in files if file not in listed]:
        warnings.warn(
            f"{path} has no marks for {len(unnamed)} of the {len(files)} images, such as "
            f"{unnamed[0]}. They are left out.",
            stacklevel=3,
        )
    tables = {file: _scene_table(root, listed[file], columns) for file in sorted(listed)}
    return tables | {file: tables[file].assign_coords(group=name) for file, name in groups.items()}


def write_marks(path: PathLike, marks: Mapping[str, Sequence[tuple[str, Sequence[float]]]]) -> None:
    """Write each file's labels and boxes as a table for `read_marks`, whole or not at all."""
    rows: list[tuple[str, ...]] = []
    for file, boxes in marks.items():
        own = [(file, label, *map("{:.7g}".format, place)) for label, place in boxes]
        rows += own or [(file, *[""] * (len(HEADINGS) - 1))]
    save_table(path, HEADINGS, rows)


def _scene_table(root: Path, marks: list[Mark], columns: tuple[str, ...]) -> xr.Dataset:
    """The checked marks of one scene. One that is listed twice counts once."""
    file, shape = marks[0].file, read_header(root / marks[0].file)[:2]
    for mark in marks:
        if mark.shape not in (None, shape):
            raise GmdbookError(
                f"{mark.source} was made on an image of height and width {mark.shape}, but {file} "
                f"has {shape}. Use the images as they were marked: not resized, and not turned."
            )
    real = list({(mark.label, mark.place): mark for mark in marks if mark.place}.values())
    places = np.array([mark.place for mark in real], float).reshape(-1, len(columns))
    check_places(places, shape, lambda n: f"{real[n].source}: the mark in {file}")
    values = {"label": np.array([mark.label for mark in real], str)}
    values |= dict(zip(columns, places.T, strict=True))
    return xr.Dataset({name: ("object", each) for name, each in values.items()}, {"file": file})


def _table_marks(
    table: Table, label_column: str | None, group_column: str | None
) -> Iterator[Mark]:
    keys = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", text.casefold()) for text in table.headings]
    layout = next((each for each in (*_CORNERS, *_BOXES, *_POINTS) if set(each) <= set(keys)), None)
    if layout is None:
        raise GmdbookError(
            f"{table.path} needs the columns top, left, height and width for boxes, or row and col "
            f"for points; it has {table.listed()}."
        )
    if layout in _POINTS and ({"height", "width"} <= set(keys) or {"h", "w"} <= set(keys)):
        raise GmdbookError(
            f"{table.path} has sizes, but {layout[1]} and {layout[0]} could be a box's corner or "
            "its centre. Head a corner 'left' and 'top'; for centres, delete the sizes."
        )
    for key in (*layout, "label"):
        if keys.count(key) > 1:
            raise GmdbookError(f"{table.path} has {keys.count(key)} columns headed {key!r}.")
    columns = [keys.index(key) for key in layout]
    taken = columns if group_column is None else [*columns, table.column(group_column)]
    named = [table.column(label_column)] if label_column else _label_column(table, keys, taken)
    filled = [row for row in table.rows if any(row.cells[n] for n in [*columns, *named])]
    marks = Table(table.path, table.headings, table.file_column, filled)
    labels = marks.entries(named[0]) if named else [UNNAMED] * len(filled)
    places = _numbers(marks, columns)
    if layout in _CORNERS:
        places[:, 2:] -= places[:, :2]
    for row, label, place in zip(filled, labels, places.tolist(), strict=True):
        yield Mark(f"{table.path}, line {row.line}", row.file, label, tuple(place))
    yield from (Mark(f"{table.path}", file) for file in {row.file for row in table.rows})


def _label_column(table: Table, keys: list[str], taken: list[int]) -> list[int]:
    """The column of labels, or none if all marks are of one class."""
    free = [n for n in range(len(keys)) if n not in (table.file_column, *taken)]
    if headed := [n for key in _LABELS for n in free if keys[n] == key]:
        return headed[:1]
    words = [n for n in free if any(re.search(r"[^\W\deE]", row.cells[n]) for row in table.rows)]
    if words:
        raise GmdbookError(
            f"{table.path} has no column 'label', but {table.headings[words[0]]!r} holds words. "
            "Head it 'label', or pass --label-column. If all marks are of one class, delete it."
        )
    return []


def _numbers(table: Table, columns: list[int]) -> np.ndarray:
    """The pixels in `columns`, with a decimal point or comma: (rows, columns)."""
    cells = [cell for column in columns for cell in table.entries(column)]
    # A table with three decimals throughout, or with any other decimals, leaves no doubt.
    having = {mark: [cell for cell in cells if mark in cell] for mark in ".,"}
    doubtful = {
        cell
        for some in having.values()
        if len(some) < len(cells) and all(map(_THOUSANDS.fullmatch, some))
        for cell in some
    }

    def number(row: Row, column: int) -> float:
        cell = row.cells[column]
        where = f"{table.path}, line {row.line}: {table.headings[column]} is {cell!r}"
        if cell in doubtful:
            raise GmdbookError(
                f"{where}, which could be thousands. Save the numbers with no mark between "
                "thousands, or round them to two decimals."
            )
        try:
            return float(cell.replace(",", ".").replace("−", "-").removesuffix("px"))
        except ValueError:
            raise GmdbookError(f"{where}, which is no number of pixels.") from None

    return np.reshape([number(row, n) for row in table.rows for n in columns], (-1, len(columns)))

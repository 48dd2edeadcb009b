"""The marks of a folder while they are edited: their table, their history, and suggestions."""

import itertools
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from gmdbook.detection.marked.detector import MarkedDetector
from gmdbook.detection.objects import boxes_of, object_table
from gmdbook.detection.overlaps import best_overlaps
from gmdbook.errors import GmdbookError, check_path
from gmdbook.io.listing import find_images
from gmdbook.io.marks import HEADINGS, read_marks, read_scene, write_marks
from gmdbook.io.reading import PathLike

#: An object that overlaps a mark, or a refused suggestion, by this much is not suggested.
_KNOWN = 0.35
_MOST_UNDOS = 200


class Box(NamedTuple):
    """A mark or suggestion. Its `id` outlives edits, and its `place` is a box in pixels."""

    id: int
    label: str
    place: Sequence[float]
    confidence: float = 1.0


class MarkedFolder:
    """The boxes of the images in `folder`. Every change is written to `table` before it counts."""

    def __init__(self, folder: PathLike, table: PathLike, start: PathLike | None = None) -> None:
        self.folder = check_path("folder", folder).resolve()
        self.table = check_path("table", table).resolve()
        self.files = find_images(self.folder)
        self.ids = itertools.count(1)
        #: A file with no boxes is known to be empty. One that is missing has not been looked at.
        self.marks: dict[str, tuple[Box, ...]] = {}
        self.detector: MarkedDetector | None = None
        self._history: list[tuple[str, tuple[Box, ...] | None]] = []
        self._written = self._on_disk()
        lines = (self._written or b"").decode("utf-8-sig", "replace").splitlines()
        if self.table.suffix.lower() != ".csv" or lines[:1] not in ([], [",".join(HEADINGS)]):
            raise GmdbookError(
                f"The panel writes a .csv file of its own layout, so it leaves {table} alone. "
                "Name a new table, and pass existing marks as start=."
            )
        if (source := self.table if len(lines) > 1 else None if lines else start) is not None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* has no marks for ")
                tables = read_marks(self.folder, source)
            if any("top" not in each for each in tables.values()):
                raise GmdbookError(f"{source} holds points, and the panel edits boxes.")
            self.marks = {file: tuple(self._boxes(each)) for file, each in tables.items()}

    def change(self, file: str, boxes: Iterable[Box] | None) -> None:
        """Give `file` these `boxes`; with None, take it out of the table."""
        earlier = self.marks.get(file)
        self._store(file, None if boxes is None else tuple(boxes))
        self._history = [*self._history[-_MOST_UNDOS:], (file, earlier)]

    def undo(self) -> str | None:
        """Take back the last change, if there is one, and return its file."""
        if not self._history:
            return None
        self._store(*self._history[-1])
        return self._history.pop()[0]

    def suggest(self, file: str, refused: Sequence[Box]) -> list[Box]:
        """What else may be an object in `file`, at any confidence, learned from all marks."""
        if self.detector is None:
            scenes = [read_scene(self.folder, name) for name in self.marks]
            tables = list(map(as_table, self.marks.values()))
            self.detector = MarkedDetector(complete=False).fit(scenes, tables)
        found = self.detector.candidates(read_scene(self.folder, file))
        known = boxes_of(as_table([*self.marks.get(file, ()), *refused]))
        return self._boxes(found.isel(object=best_overlaps(boxes_of(found), known)[0] < _KNOWN))

    def _boxes(self, table: xr.Dataset) -> list[Box]:
        sure: Any = (
            table.confidence.values.tolist() if "confidence" in table else itertools.repeat(1)
        )
        return list(map(Box, self.ids, table.label.values.tolist(), boxes_of(table).tolist(), sure))

    def _store(self, file: str, boxes: tuple[Box, ...] | None) -> None:
        if self._on_disk() not in (self._written, None):
            raise GmdbookError(
                f"{self.table} was changed by something else, and is left as it is. Run the cell "
                "again to go on from there."
            )
        marks = {name: own for name, own in (self.marks | {file: boxes}).items() if own is not None}
        rows = {name: [(box.label, box.place) for box in marks[name]] for name in sorted(marks)}
        write_marks(self.table, rows)
        self.marks, self.detector, self._written = marks, None, self._on_disk()

    def _on_disk(self) -> bytes | None:
        return self.table.read_bytes() if self.table.is_file() else None


def as_table(boxes: Sequence[Box]) -> xr.Dataset:
    """`boxes` as a table along ``object``."""
    places = np.reshape([box.place for box in boxes], (-1, 4))
    return object_table(np.array([box.label for box in boxes], str), places)

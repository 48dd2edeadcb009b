"""The bench's table of labels on disk, which other benches and spreadsheets may change too."""

import contextlib
import dataclasses
import io
import json
from collections.abc import Iterator
from pathlib import Path

import filelock

from gmdbook.atomic import write_text
from gmdbook.errors import GmdbookError
from gmdbook.io.sheets import read_sheets
from gmdbook.io.writing import write_table

#: A bench holds the lock for milliseconds, so after this long something else is wrong.
_LOCK_SECONDS = 20


@dataclasses.dataclass
class Content:
    """A table, and the notes that belong to it.

    Attributes
    ----------
    rows : each file's cells, one per heading. Columns that the user added are kept.
    classes : those that were added, in their order, whether or not any image has them yet.
    skipped : files that the user does not want to label.
    checked : the label of each file that was doubted, and that the user confirmed.
    """

    headings: list[str] = dataclasses.field(default_factory=lambda: ["file", "label"])
    rows: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    classes: list[str] = dataclasses.field(default_factory=list)
    skipped: set[str] = dataclasses.field(default_factory=set)
    checked: dict[str, str] = dataclasses.field(default_factory=dict)

    def column(self, heading: str) -> int:
        return [text.casefold() for text in self.headings].index(heading)

    def labels(self) -> dict[str, str]:
        """The label of each file that has one."""
        at = self.column("label")
        return {file: cells[at] for file, cells in self.rows.items() if cells[at]}

    def set_label(self, file: str, label: str) -> None:
        """Give `file` a `label`. With none, its row goes, unless it holds something else."""
        cells = self.rows.setdefault(file, [""] * len(self.headings))
        cells[self.column("file")], cells[self.column("label")] = file, label
        if sum(map(bool, cells)) == 1:
            del self.rows[file]


class LabelFile:
    """The CSV at `path`. Until it exists, it counts as holding the labels `start`.

    Two hidden files lie beside it: the notes, and the lock by which benches take turns.
    """

    def __init__(self, path: Path, start: dict[str, str]) -> None:
        if path.suffix.lower() != ".csv":
            raise GmdbookError(
                f"labels must be a .csv file; give other tables, as {path}, as start=."
            )
        self.path, self._start = path.resolve(), start
        self._notes = self.path.with_name(f".{self.path.name}.notes")
        self._lock = filelock.FileLock(self._notes.with_suffix(".lock"), timeout=_LOCK_SECONDS)

    def read(self) -> Content:
        """What is on the disk now."""
        content = self._read_table() if self.path.exists() else Content()
        if not self.path.exists():
            for file, label in self._start.items():
                content.set_label(file, label)
        if self._notes.exists():
            try:
                notes = json.loads(self._notes.read_text("utf-8"))
                content.classes, content.checked = list(notes["classes"]), dict(notes["checked"])
                content.skipped = set(notes["skipped"])
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise GmdbookError(
                    f"{self._notes} is damaged: delete it. It has no labels."
                ) from error
        return content

    @contextlib.contextmanager
    def editing(self) -> Iterator[Content]:
        """Yield what is on the disk, and write it back whole. No other bench can come between."""
        try:
            self._lock.acquire()
        except OSError as error:
            cause = "another bench holds it" if isinstance(error, TimeoutError) else error.strerror
            raise GmdbookError(f"Cannot write {self.path}: {cause}.") from error
        try:
            content, table = self.read(), io.StringIO()
            yield content
            write_table(table, content.headings, content.rows.values())
            # With this mark, Excel takes accents for what they are.
            write_text(self.path, f"\ufeff{table.getvalue()}")
            notes = {name: getattr(content, name) for name in ("classes", "checked")}
            write_text(self._notes, json.dumps(notes | {"skipped": sorted(content.skipped)}))
        finally:
            self._lock.release()

    def _read_table(self) -> Content:
        """The table, under whichever separator a spreadsheet has saved it with."""
        readings = [lines for lines in read_sheets(self.path).values() if lines]
        if not readings:
            return Content()
        for reading in readings:
            named = [text.casefold() for text in reading[0].cells]
            if named.count("file") == named.count("label") == 1:
                break
        else:
            raise GmdbookError(
                f"{self.path} does not start with the headings 'file' and 'label', so the bench "
                "will not write to it. Give it as start=, and name a new file as labels=."
            )
        header, *lines = reading
        content = Content(header.cells)
        for number, cells in lines:
            cells = cells + [""] * (len(named) - len(cells))
            file = cells[named.index("file")]
            if any(cells[len(named) :]) or content.rows.setdefault(file, cells) != cells:
                raise GmdbookError(
                    f"{self.path}, line {number} has too many entries, or names {file!r} again."
                )
        return content

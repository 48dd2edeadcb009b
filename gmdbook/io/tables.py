"""Tables whose rows name image files, as people, spreadsheets, R and pandas write them."""

import dataclasses
import decimal
import posixpath
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gmdbook.errors import GmdbookError, check_path
from gmdbook.io.reading import PathLike
from gmdbook.io.sheets import MISSING, Line, is_workbook, read_sheets

LABEL_HEADINGS = ("label", "labels", "class", "category", "target")
#: How much a heading speaks for a column of files.
_FILE_HEADINGS = {
    "file": 2,
    **dict.fromkeys(("filename", "file name", "file_name", "path", "image", "image_id"), 1),
}
#: Headings that lose a tie. Data frames leave that of their row numbers empty.
_UNLIKELY_HEADINGS = ("", *LABEL_HEADINGS)
#: So many rows show which column names the files.
_TRIAL_ROWS = 200
#: A whole number as a column of real ones has it: 7.0, 7,00 or 7.0e+00.
_WHOLE_AS_REAL = re.compile(r"-?(0|[1-9]\d*)(\.0+|,00?)?|-?\d(\.\d+)?[eE]\+0\d")
_WHOLE_NUMBER = re.compile(r"0*(\d+)(\.0+)?")


class Row(NamedTuple):
    """A row: its `line` in the table, the `file` that it names, and one of `cells` per heading."""

    line: int
    file: str
    cells: list[str]


@dataclasses.dataclass(frozen=True)
class Table:
    """The rows of a table, in order. A file may have several. Without a header, headings are ''."""

    path: PathLike
    headings: list[str]
    file_column: int
    rows: list[Row]

    def find(self, heading: str) -> int | None:
        """The column with this heading, in any letter case, if there is one."""
        found = [n for n, text in enumerate(self.headings) if folded(text) == folded(heading)]
        if len(found) > 1:
            raise GmdbookError(f"{self.path} has {len(found)} columns headed {heading!r}.")
        return found[0] if found else None

    def column(self, heading: str) -> int:
        """The column with this heading, which must be there."""
        if (found := self.find(heading)) is None:
            raise GmdbookError(f"{self.path} has no column {heading!r}; it has {self.listed()}.")
        return found

    def listed(self) -> str:
        """The headings, for a message."""
        return ", ".join(repr(text) for text in self.headings if text) or "no headings"

    def entries(self, column: int) -> list[str]:
        """Each row's text in `column`. None may be missing. Whole numbers lose their .0."""
        for line, file, cells in self.rows:
            if MISSING.fullmatch(cells[column]):
                wanted = self.headings[column] or "label"
                raise GmdbookError(f"{self.path}, line {line}: {file} has no {wanted}.")
        texts = [row.cells[column] for row in self.rows]
        if all(map(_WHOLE_AS_REAL.fullmatch, texts)):
            numbers = [decimal.Decimal(text.replace(",", ".")) for text in texts]
            if all(number == int(number) for number in numbers):
                return [str(int(number)) for number in numbers]
        return texts


def read_table(path: PathLike, folder: PathLike, files: Sequence[str]) -> Table:
    """Read a CSV table or .xlsx workbook whose rows name some of `files`, paths inside `folder`.

    The separator or sheet, and the column of files, are those under which most files are named.
    Titles, empty rows and repeated headers are skipped, and so are rows for the images of a
    neighbouring folder. Any other row must name exactly one of `files`.
    """
    location, finder = check_path("The table", path), FileFinder(files)
    sheets = read_sheets(location)
    sheet, column = _file_column(location, sheets, finder)
    width = max(len(cells) for _, cells in sheets[sheet])
    lines = [Line(number, cells + [""] * (width - len(cells))) for number, cells in sheets[sheet]]
    lines = _without_neighbours(lines, column, location, check_path("path", folder))

    first = next(n for n, (_, cells) in enumerate(lines) if finder.find(cells[column]))
    while first > 0 and finder.resembles(lines[first - 1].cells, lines[first].cells, column):
        first -= 1
    # A title fills one cell. A header fills more, or leaves the first one empty.
    filled = [sum(map(bool, cells)) > 1 or not cells[0] for _, cells in lines[:first]]
    above = [n for n in range(first) if filled[n]]
    # Below a header that is plainly one, a row that names no file is a fault.
    if plain := [n for n in above if folded(lines[n].cells[column]) in (*_FILE_HEADINGS, "id")]:
        above, first = plain, plain[-1] + 1
    headings = lines[above[-1]].cells if above else [""] * width
    last_heading = max((n for n, text in enumerate(headings) if text), default=width)

    rows = []
    for number, cells in lines[first:]:
        if cells == headings:
            continue
        found = finder.find(cells[column])
        if len(found) != 1:
            fault = f"could be {' or '.join(found[:2])}" if found else "is no image of the folder"
            raise GmdbookError(f"{path}, line {number}: {cells[column]!r} {fault}.")
        if not is_workbook(location):
            _check_quotes(path, Row(number, found[0], cells), last_heading, sheet, finder)
        rows.append(Row(number, found[0], cells))
    return Table(path, headings, column, rows)


def folded(text: str) -> str:
    """`text` without the differences of letter case and Unicode form."""
    return unicodedata.normalize("NFC", text).casefold()


class FileFinder:
    """Finds the files that a cell may mean: by the end of their path, with or without ending."""

    def __init__(self, files: Sequence[str]) -> None:
        self.example, self.exact = files[0], set(files)
        self.endings = {posixpath.splitext(folded(file))[1] for file in files} - {""}
        self.folders: set[str] = set()
        self.by_path: dict[str, list[str]] = {}
        self.by_tail: dict[str, list[str]] = {}
        self.by_number: dict[str, list[str]] = {}
        for file in files:
            self.by_path.setdefault(folded(file), []).append(file)
            parts = folded(file).split("/")
            self.folders.update(parts[:-1])
            for start in range(len(parts)):
                tail = "/".join(parts[start:])
                for short in {tail, posixpath.splitext(tail)[0]}:
                    self.by_tail.setdefault(short, []).append(file)
            if number := _WHOLE_NUMBER.fullmatch(posixpath.splitext(parts[-1])[0]):
                self.by_number.setdefault(number[1], []).append(file)

    def find(self, cell: str) -> list[str]:
        # Spreadsheets and data frames turn the name 007 into 7 or 7.0.
        number = _WHOLE_NUMBER.fullmatch(cell)
        return self.spelled_out(cell) or (self.by_number.get(number[1], []) if number else [])

    def spelled_out(self, cell: str) -> list[str]:
        if cell in self.exact:
            return [cell]
        parts = re.split(r"[\\/]+", folded(cell))
        # The table may give paths from further up, or from another computer.
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
        for tail in tails:
            if found := self.by_path.get(tail):
                return found
        for part, tail in zip(parts, tails, strict=True):
            # A path through one of these folders means no file outside it.
            if (found := self.by_tail.get(tail)) or part in self.folders:
                return found or []
        return []

    def has_ending(self, cell: str) -> bool:
        return posixpath.splitext(folded(cell))[1] in self.endings

    def resembles(self, cells: list[str], named: list[str], column: int) -> bool:
        """Whether `cells` is a row for a missing file like the `named` one, and no header."""
        cell = cells[column]
        numbered = all(any(map(str.isdigit, text)) for text in (cell, named[column]))
        alike = list(map(bool, cells)) == list(map(bool, named))
        return alike and (self.has_ending(cell) or numbered)


def _check_quotes(
    path: PathLike, row: Row, last_heading: int, separator: str, finder: FileFinder
) -> None:
    """Refuse a row that a lacking quote has split, or has run together with the next ones."""
    for cell in row.cells:
        later = [part for line in cell.split("\n")[1:] for part in line.split(separator)]
        if any(finder.spelled_out(part.strip(' "')) for part in later):
            raise GmdbookError(f"{path}: a double quote is left open in the row of {row.file}.")
    if any(row.cells[last_heading + 1 :]):
        raise GmdbookError(
            f"{path}, line {row.line} has more entries than there are headings: "
            f"put an entry that contains {separator!r} in double quotes."
        )


def _without_neighbours(lines: list[Line], column: int, table: Path, folder: Path) -> list[Line]:
    """Drop the rows for test/ from a table that lies beside train/, when that is the folder."""
    home, inner = table.resolve().parent, folder.resolve()
    if inner == home or not inner.is_relative_to(home):
        return lines
    prefix = f"{inner.relative_to(home).as_posix()}/"
    paths = [posixpath.normpath(cells[column].replace("\\", "/")) for _, cells in lines]
    if not any(path.startswith(prefix) for path in paths):
        return lines
    others = {entry.name for entry in home.iterdir() if entry.is_dir()}
    return [
        line
        for line, path in zip(lines, paths, strict=True)
        if path.startswith(prefix) or "/" not in path or path.partition("/")[0] not in others
    ]


class _Reading(NamedTuple):
    """A column taken for that of the files, with what its first rows then name."""

    merit: tuple[bool, bool, int]
    n_named: int
    doubts: tuple[bool, bool]
    sheet: str
    column: int
    files: list[list[str]]


def _readings(sheet: str, lines: list[Line], finder: FileFinder) -> list[_Reading]:
    # The rows of this folder may come after many for another.
    start = next((n for n, line in enumerate(lines) if any(map(finder.find, line.cells))), 0)
    rows = [cells for _, cells in lines[: start + _TRIAL_ROWS]]
    readings = []
    for column in range(max(map(len, rows), default=0)):
        entries = [cells[column] if column < len(cells) else "" for cells in rows]
        files = list(map(finder.find, entries))
        if named := {cell for cell, found in zip(entries, files, strict=True) if found}:
            first = next(n for n, found in enumerate(files) if found)
            above = list(map(folded, entries[:first]))
            headed = max((_FILE_HEADINGS.get(cell, 0) for cell in above), default=0)
            unlikely = bool(above) and above[-1] in _UNLIKELY_HEADINGS
            doubts = unlikely, not all(map(finder.spelled_out, named))
            # Row numbers or labels can equal the names of files without their endings.
            merit = len(rows[first]) > 1, any(map(finder.has_ending, named)), headed
            readings.append(_Reading(merit, len(named), doubts, sheet, column, files))
    return readings


def _file_column(path: Path, sheets: dict[str, list[Line]], finder: FileFinder) -> tuple[str, int]:
    """The separator or sheet, and the column, that name the files."""
    readings: list[_Reading] = []
    for sheet, lines in sheets.items():
        if sheet != " " or not any(reading.merit[0] for reading in readings):
            readings += _readings(sheet, lines, finder)
    if not readings:
        raise GmdbookError(
            f"No column of {path} names images of the folder, such as {finder.example}."
        )
    merit, most = max(reading[:2] for reading in readings)
    rivals = [each for each in readings if each.merit == merit]
    close = [each for each in rivals if each.n_named >= 0.9 * most]
    best = min(close, key=lambda reading: (reading.doubts, -reading.n_named))
    for other in close:
        if (other.sheet, other.doubts) == (best.sheet, best.doubts) and other.files != best.files:
            raise GmdbookError(
                f"Columns {best.column + 1} and {other.column + 1} of {path} could both name the "
                "images: head the right one 'file'."
            )
    for other in rivals if is_workbook(path) else ():
        if other.sheet != best.sheet and (any(merit[1:]) or other in close):
            raise GmdbookError(
                f"The sheets {best.sheet!r} and {other.sheet!r} of {path} both name images: "
                "put all rows on one sheet, and hide or delete the other."
            )
    return best.sheet, best.column

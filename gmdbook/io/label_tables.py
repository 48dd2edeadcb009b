"""Labels from a CSV table, as people and spreadsheets write them."""

import csv
import dataclasses
import io
import posixpath
import unicodedata
from typing import NamedTuple

from gmdbook.errors import GmdbookError, check_path
from gmdbook.io.reading import PathLike

_SEPARATORS = ",;\t|"
_LABEL_HEADINGS = ("label", "labels", "class", "category", "target")
#: How much a heading speaks for a column of files.
_FILE_HEADINGS = {
    "file": 2,
    **dict.fromkeys(("filename", "file name", "file_name", "path", "image", "image_id"), 1),
}
#: Headings that lose a tie. Data frames leave that of their row numbers empty.
_UNLIKELY_HEADINGS = ("", *_LABEL_HEADINGS)
_ROWS_TO_JUDGE = 200

_Row = tuple[int, list[str]]


@dataclasses.dataclass(frozen=True)
class LabelTable:
    """The rows of a table by image file: the line number, and the cells as text."""

    path: PathLike
    headings: list[str]
    file_column: int
    rows: dict[str, _Row]

    def column(self, heading: str) -> dict[str, str]:
        """Each file's entry in the column with this heading."""
        if not (found := self._headed(heading)):
            raise GmdbookError(f"{self.path} has no column {heading!r}; it has {self._listed()}.")
        return self._entries(found[0])

    def labels(self, group_heading: str | None = None) -> dict[str, str]:
        """Each file's label, if it is clear which column, other than the groups', holds them."""
        taken = [self.file_column, *(self._headed(group_heading) if group_heading else ())]
        for heading in _LABEL_HEADINGS:
            if (found := self._headed(heading)) and found[0] not in taken:
                return self._entries(found[0])
        others = [
            index
            for index in range(len(self.headings))
            if index not in taken and any(cells[index] for _, cells in self.rows.values())
        ]
        if not others:
            raise GmdbookError(f"{self.path} names the files, but has no column of labels.")
        if len(others) > 1:
            # Data frames write their row numbers under an empty heading.
            others = [index for index in others if self.headings[index]]
        if len(others) > 1:
            others = [index for index in others if self._repeats_the_folders(index)]
        if len(others) != 1:
            raise GmdbookError(
                f"{self.path} has several columns that could hold the labels ({self._listed()}): "
                "head one of them 'label', or name it as the label column."
            )
        return self._entries(others[0])

    def _headed(self, heading: str) -> list[int]:
        found = [index for index, text in enumerate(self.headings) if _key(text) == _key(heading)]
        if len(found) > 1:
            raise GmdbookError(f"{self.path} has {len(found)} columns headed {heading!r}.")
        return found

    def _listed(self) -> str:
        return ", ".join(repr(text) for text in self.headings if text) or "no headings"

    def _repeats_the_folders(self, index: int) -> bool:
        return all(cells[index] in file.split("/")[:-1] for file, (_, cells) in self.rows.items())

    def _entries(self, index: int) -> dict[str, str]:
        for file, (line, cells) in self.rows.items():
            if not cells[index]:
                wanted = self.headings[index] or "label"
                raise GmdbookError(f"{self.path}, line {line}: {file} has no {wanted}.")
            if "\n" in cells[index]:
                raise GmdbookError(
                    f"{self.path}: a double quote is left open in the row of {file}."
                )
        # A no-break space or a doubled one must not make a class of its own.
        return {file: " ".join(cells[index].split()) for file, (_, cells) in self.rows.items()}


def read_label_table(path: PathLike, files: list[str]) -> LabelTable:
    """Read a table whose rows name some of `files`, which are paths inside one folder.

    The separator and the file column are those under which the most files are named.
    """
    try:
        text = check_path("labels", path).read_text("utf-8-sig")
        finder = _FileFinder(files)
        separator, column = _file_column(path, text, finder)
        rows = _split(text, separator)
    except OSError as error:
        raise GmdbookError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise GmdbookError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise GmdbookError(f"{path} is not a CSV table: {error}.") from error

    width = max((len(cells) for _, cells in rows), default=0)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    first = next((n for n, (_, cells) in enumerate(rows) if finder.find(cells[column])), None)
    if first is None:
        raise GmdbookError(f"No column of {path} names images of the folder, such as {files[0]}.")
    while first > 0 and finder.resembles(rows[first - 1][1], rows[first][1], column):
        first -= 1
    above = [cells for _, cells in rows[:first] if sum(map(bool, cells)) > 1]
    headings = above[-1] if above else [""] * width
    last_heading = max((n for n, text in enumerate(headings) if text), default=width)

    by_file: dict[str, _Row] = {}
    for line, cells in rows[first:]:
        if cells == headings:
            continue
        found = finder.find(cells[column])
        if len(found) != 1:
            fault = f"could be {' or '.join(found[:2])}" if found else "is no image of the folder"
            raise GmdbookError(f"{path}, line {line}: {cells[column]!r} {fault}.")
        if any(cells[last_heading + 1 :]):
            raise GmdbookError(
                f"{path}, line {line} has more entries than there are headings: "
                f"put an entry that contains {separator!r} in double quotes."
            )
        earlier_line, earlier = by_file.setdefault(found[0], (line, cells))
        if earlier != cells:
            raise GmdbookError(f"{path}: lines {earlier_line} and {line} differ on {found[0]}.")
    return LabelTable(path, headings, column, by_file)


def _key(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


class _FileFinder:
    """Finds the files that a cell may mean: by path, by name, or by name without its ending."""

    def __init__(self, files: list[str]) -> None:
        self.exact = set(files)
        self.endings = {posixpath.splitext(_key(file))[1] for file in files} - {""}
        self.by_path: dict[str, list[str]] = {}
        self.by_name: dict[str, list[str]] = {}
        for file in files:
            path = _key(file)
            self.by_path.setdefault(path, []).append(file)
            name = posixpath.basename(path)
            for short in {name, posixpath.splitext(name)[0], posixpath.splitext(path)[0]}:
                self.by_name.setdefault(short, []).append(file)

    def find(self, cell: str) -> list[str]:
        if cell in self.exact:
            return [cell]
        parts = _key(cell).replace("\\", "/").split("/")
        # The table may give paths from further up, or from another computer.
        for start in range(len(parts)):
            if found := self.by_path.get("/".join(parts[start:])):
                return found
        return self.by_name.get("/".join(parts), [])

    def has_ending(self, cell: str) -> bool:
        return posixpath.splitext(_key(cell))[1] in self.endings

    def resembles(self, cells: list[str], named: list[str], column: int) -> bool:
        """Whether `cells` is a row for a missing file like the `named` one, and no header."""
        cell = cells[column]
        numbered = all(any(map(str.isdigit, text)) for text in (cell, named[column]))
        alike = list(map(bool, cells)) == list(map(bool, named))
        return alike and (self.has_ending(cell) or numbered)


def _split(text: str, separator: str, most: int | None = None) -> list[_Row]:
    """The first `most` rows that hold something."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows: list[_Row] = []
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            rows.append((reader.line_num, stripped))
        if len(rows) == most:
            break
    return rows


class _Reading(NamedTuple):
    """A column taken for that of the files, with what its first rows then name."""

    merit: tuple[bool, int]
    n_named: int
    unlikely: bool
    separator: str
    column: int
    files: list[list[str]]


def _file_column(path: PathLike, text: str, finder: _FileFinder) -> tuple[str, int]:
    """The separator and the column that name the files."""
    readings = []
    for separator in _SEPARATORS:
        rows = [cells for _, cells in _split(text, separator, _ROWS_TO_JUDGE)]
        for column in range(max(map(len, rows), default=0)):
            entries = [cells[column] if column < len(cells) else "" for cells in rows]
            files = list(map(finder.find, entries))
            if named := {cell for cell, found in zip(entries, files, strict=True) if found}:
                first = next(n for n, found in enumerate(files) if found)
                above = list(map(_key, entries[:first]))
                headed = max((_FILE_HEADINGS.get(cell, 0) for cell in above), default=0)
                unlikely = bool(above) and above[-1] in _UNLIKELY_HEADINGS
                # Row numbers or labels can equal the names of files without their endings.
                merit = any(map(finder.has_ending, named)), headed
                readings.append(_Reading(merit, len(named), unlikely, separator, column, files))
    if not readings:
        return ",", 0
    merit, most = max(reading[:2] for reading in readings)
    close = [each for each in readings if each.merit == merit and each.n_named >= 0.9 * most]
    close = [each for each in close if not each.unlikely] or close
    best = max(close, key=lambda reading: reading.n_named)
    for other in close:
        if other.separator == best.separator and other.files != best.files:
            raise GmdbookError(
                f"Columns {best.column + 1} and {other.column + 1} of {path} could both name the "
                "images: head the right one 'file'."
            )
    return best.separator, best.column

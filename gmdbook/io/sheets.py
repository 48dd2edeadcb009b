"""The cells of a CSV file or an Excel workbook, as text."""

import csv
import io
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from gmdbook.errors import GmdbookError

#: A space comes last, because entries of the other kinds of table contain spaces.
SEPARATORS = ",;\t| "
#: R puts every heading, and all text, in quotes. A bare NA is then a missing value.
_WRITTEN_BY_R = re.compile(r'"[^"\n]*"([,;\t ]"[^"\n]*")*\n')
_BARE_NA = re.compile(r'("[^"]*")|(?<=[,;\t ])NA(?=[,;\t \n]|\Z)')
#: The mark that keeps a spreadsheet from running text as a formula.
_TEXT_MARK = re.compile(r"^'(?=\s*[=+\-@])")
#: What spreadsheets and data frames write where a value is missing or could not be computed.
MISSING = re.compile(r"nan|NaN|n/a|N/A|<NA>|#(N/A|NV|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)|")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


class Line(NamedTuple):
    """A row that holds something: its `number` in the file, from 1, and its stripped `cells`."""

    number: int
    cells: list[str]


def read_sheets(path: Path) -> dict[str, list[Line]]:
    """The ways to read a table: a workbook's sheets by name, or text under each separator."""
    try:
        if is_workbook(path):
            return _workbook_sheets(path)
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise GmdbookError(f"Cannot read {path}: save it as .xlsx or as 'CSV UTF-8'.")
        text = path.read_text("utf-8-sig")
        return {separator: _split(text, separator) for separator in SEPARATORS}
    except OSError as error:
        raise GmdbookError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise GmdbookError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise GmdbookError(f"{path} is not a CSV table: {error}.") from error


def is_workbook(path: Path) -> bool:
    """Whether `path` names an Excel workbook."""
    return path.suffix.lower() in (".xlsx", ".xlsm")


def _lines(rows: Any) -> list[Line]:
    lines = (Line(number, list(map(tidy_cell, cells))) for number, cells in rows)
    return [line for line in lines if any(line.cells)]


def tidy_cell(cell: str) -> str:
    """A cell's text, without what is invisible or only marks it as text."""
    text = (cell if cell.isascii() else cell.translate(_INVISIBLE)).strip()
    return _TEXT_MARK.sub("", text) if text.startswith("'") else text


def _split(text: str, separator: str) -> list[Line]:
    if separator != SEPARATORS[0] and separator not in text:
        return []
    if by_r := bool(_WRITTEN_BY_R.match(text)):
        text = _BARE_NA.sub(lambda match: match[1] or '""', text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines = _lines((reader.line_num, cells) for cells in reader)
    # R's write.table gives each row a name, and that column no heading.
    body = [line.cells for line in lines[1:]]
    if body and all(len(cells) == len(lines[0].cells) + 1 for cells in body):
        names = {cells[0] for cells in body}
        numbered = len(names) == len(body) > 1 and all(map(str.isdecimal, names))
        if (by_r or numbered) and any(cells[-1] for cells in body):
            lines[0].cells.insert(0, "")
    return lines


def _workbook_sheets(path: Path) -> dict[str, list[Line]]:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            book = openpyxl.load_workbook(file, data_only=True)
        except Exception as error:  # A damaged workbook raises all kinds of errors.
            raise GmdbookError(f"{path} is damaged, locked or not an Excel workbook.") from error
    return {sheet.title: _sheet_lines(sheet) for sheet in book if sheet.sheet_state == "visible"}


def _sheet_lines(sheet: Any) -> list[Line]:
    rows = [list(map(_shown, row)) for row in sheet.iter_rows()]
    # An entry that is merged over several rows holds for each of them.
    for merged in sheet.merged_cells.ranges:
        for cells in rows[merged.min_row : merged.max_row]:
            cells[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return _lines(enumerate(rows, 1))


def _shown(cell: Any) -> str:
    """A cell's text. The number 7 in the format 000 is 007."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value % 1 == 0:
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 1
        return f"{int(value):0{digits}}"
    return "" if value is None else str(value).removesuffix(" 00:00:00")

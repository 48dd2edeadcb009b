"""Writing tables in which users' text stays text."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from gmdbook.atomic import replacing
from gmdbook.io.sheets import MISSING, tidy_cell

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def write_table(file: TextIO, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write CSV in which no name is a formula to a spreadsheet."""
    plain = csv.writer(file, lineterminator="\n")
    quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    rest = iter(rows)
    # Work that fails at once leaves no table.
    first = list(itertools.islice(rest, 1))
    for row in itertools.chain([headings], first, rest):
        cells = [_as_text(cell) for cell in row]
        # Some spreadsheets split at these too, which could start a cell with a formula.
        (quoted if re.search("[;\t\r]", "".join(cells)) else plain).writerow(cells)


def save_table(path: Any, headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """`write_table` to the file at `path`, whole or not at all."""
    table = io.StringIO()
    write_table(table, headings, rows)
    with replacing(path) as file:
        file.write(table.getvalue().encode(errors="surrogateescape"))


def _as_text(cell: Any) -> str:
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def reads_back(text: str) -> bool:
    """Whether a table that holds `text` in a cell gives just that to `read_table`.

    >>> reads_back("=1+1"), reads_back("#N/A"), reads_back(" padded")
    (True, False, False)
    """
    broken = re.search("[\\x00-\\x1f\\ud800-\\udfff]", text)
    return not (broken or MISSING.fullmatch(text)) and tidy_cell(_as_text(text)) == text

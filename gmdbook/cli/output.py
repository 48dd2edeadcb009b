"""What the commands write: tables, remarks and files."""

import csv
import itertools
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from gmdbook.atomic import replacing
from gmdbook.errors import GmdbookError

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def remark(text: str) -> None:
    """Tell the user something, apart from the result on standard output."""
    # A file's name or a label can hold line breaks and terminal codes.
    line = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    print(line, file=sys.stderr)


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


def _as_text(cell: Any) -> str:
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def check_free(paths: Iterable[Path], overwrite: bool) -> None:
    """Refuse, before any work is done, to replace a file unasked."""
    for path in paths:
        if path.is_dir():
            raise GmdbookError(f"{path} is a folder: name a file.")
        if not overwrite and (path.exists() or path.is_symlink()):
            raise GmdbookError(f"{path} exists: name another place, or add --overwrite.")
        above = next(folder for folder in path.absolute().parents if folder.exists())
        if not above.is_dir():
            raise GmdbookError(f"Cannot write {path}: {above} is not a folder.")


def save_figure(figure: Any, path: Path) -> None:
    """Write a matplotlib figure as PNG."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        figure.savefig(file, format="png")

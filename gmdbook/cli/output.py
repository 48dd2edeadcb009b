"""What the commands write: tables, remarks and files."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gmdbook.atomic import replacing
from gmdbook.errors import GmdbookError
from gmdbook.io.writing import write_table as write_table


def remark(text: str) -> None:
    """Tell the user something, apart from the result on standard output."""
    # A file's name or a label can hold line breaks and terminal codes.
    line = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    print(line, file=sys.stderr)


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

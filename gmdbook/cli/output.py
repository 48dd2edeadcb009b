"""What the commands write: tables, remarks and files."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from gmdbook.atomic import replacing
from gmdbook.compute.progress import clear_bar
from gmdbook.errors import GmdbookError
from gmdbook.io.writing import write_table


def remark(text: str) -> None:
    """Tell the user something, apart from the result on standard output."""
    # A file's name or a label can hold line breaks and terminal codes.
    line = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    clear_bar()
    print(line, file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print CSV, each row as soon as it is there."""

    def clear_of_the_bar() -> Iterator[Sequence[Any]]:
        for row in rows:
            clear_bar()
            yield row

    write_table(sys.stdout, headings, clear_of_the_bar() if sys.stdout.isatty() else rows)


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


def as_png(figure: Any) -> bytes:
    """A matplotlib figure as the content of a file."""
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    return stream.getvalue()


def save_file(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, and its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)

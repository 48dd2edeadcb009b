"""Writing a file so that a kill or a full disk leaves the earlier one whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from typing import BinaryIO

from gmdbook.errors import GmdbookError, check_path


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place of `path` once it is wholly on the disk."""
    target = check_path("path", path).resolve()
    if target.exists() and not target.is_file():
        raise GmdbookError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    partial = target.with_name(f".gmdbook-{secrets.token_hex(6)}.part")
    try:
        with partial.open("x+b") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise GmdbookError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace the file at `path` with `text`, in UTF-8."""
    with replacing(path) as file:
        file.write(text.encode())

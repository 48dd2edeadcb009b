"""Copying images into one folder per class, without ever replacing a file."""

import contextlib
import filecmp
import hashlib
import re
import shutil
from collections import Counter
from pathlib import Path

from gmdbook.errors import GmdbookError

#: What some file system forbids or reads as a path, and what would hide a folder or pass for ours.
_UNSAFE = re.compile(
    r'[\x00-\x1f/\\:*?"<>|]|%(?=[0-9A-F]{2})|^[._]|[. ]$'
    r"|^(?=(?i:con|prn|aux|nul|com\d|lpt\d)(\.|$))."
)
#: Most file systems allow 255 bytes per name.
_LONGEST_NAME = 200


class Sorter:
    """Copies files to ``folder/label``. Others go to ``_unsure/label`` or ``_unfamiliar``."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder.resolve()
        self._places: dict[tuple[str, ...], Path] = {}
        self._taken: Counter[Path] = Counter()

    def copy(self, file: Path, label: str, status: str) -> Path:
        """Copy `file`, under a numbered name if its own is taken, unless a copy is there."""
        inner = () if status == "unfamiliar" else (folder_name(label),)
        wanted = self._place(inner if status == "ok" else (f"_{status}", *inner)) / file.name
        while True:
            self._taken[wanted] += 1
            number = self._taken[wanted]
            target = wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}")
            with contextlib.suppress(FileExistsError):
                _copy_to_new(file, target)
                return target
            if target.is_file() and filecmp.cmp(file, target, shallow=False):
                return target

    def _place(self, names: tuple[str, ...]) -> Path:
        if names not in self._places:
            place = self._folder.joinpath(*names)
            if not place.resolve().is_relative_to(self._folder):
                raise GmdbookError(f"{place} is a link that leads out of {self._folder}.")
            place.mkdir(parents=True, exist_ok=True)
            # Where letter case does not count, the classes a and A would share a folder.
            while any(map(place.samefile, self._alike(place))):
                (place := place.with_name(f"{place.name}~")).mkdir(exist_ok=True)
            self._places[names] = place
        return self._places[names]

    def _alike(self, place: Path) -> list[Path]:
        name = place.name.casefold()
        return [other for other in self._places.values() if other.name.casefold() == name]


def folder_name(label: str) -> str:
    """One harmless folder name for each label.

    >>> folder_name("Größe 3"), folder_name("../a")
    ('Größe 3', '%2E.%2Fa')
    """
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", label) or "%"
    if len(content := name.encode(errors="surrogateescape")) <= _LONGEST_NAME:
        return name
    start = content[: _LONGEST_NAME - 9].decode(errors="ignore")
    return f"{start}-{hashlib.sha256(content).hexdigest()[:8]}"


def _copy_to_new(source: Path, target: Path) -> None:
    with source.open("rb") as old:
        new = target.open("xb")
        try:
            with new:
                shutil.copyfileobj(old, new)
        except BaseException:
            # Half a copy would later pass for an image.
            target.unlink()
            raise
    with contextlib.suppress(OSError):
        shutil.copystat(source, target)

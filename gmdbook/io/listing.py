"""Finding the image files in folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from gmdbook.errors import GmdbookError, check_path
from gmdbook.io.reading import PathLike, holds_image

# Formats that cannot be read are among these, so that they are an error and no silent drop.
_IMAGE_ENDINGS = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".pgm", ".ppm", ".pbm", ".pnm"),
    *(".bmp", ".gif", ".webp", ".jp2", ".heic", ".heif", ".avif", ".jxl", ".tga", ".psd", ".exr"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
    *(".czi", ".nd2", ".lif", ".oib", ".oir", ".vsi", ".dm3", ".dm4", ".mrc", ".fits"),
    *(".nii", ".nii.gz", ".nrrd", ".mha"),
)
#: Files with these endings may also hold reports or other arrays.
_LIKELY_ENDINGS = (".dcm", ".dicom", ".npy")
_CLUTTER = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "dicomdir", "__macosx", "__pycache__"),
    *("@eadir", "$recycle.bin", "system volume information", "lost+found", "icon\r"),
}


def list_folder(folder: PathLike) -> tuple[list[str], list[str]]:
    """The sorted paths, relative to `folder`, of the images in and below it, and of other files."""
    try:
        root = check_path("path", folder)
        found = sorted(_walk(root, "", {root.resolve()}))
    except OSError as error:
        raise GmdbookError(f"Cannot read the folder {error.filename}: {error.strerror}.") from error
    images = [file for file, is_image in found if is_image]
    if not images:
        raise GmdbookError(f"There are no images in or below {folder}.")
    return images, [file for file, is_image in found if not is_image]


def find_images(folder: PathLike) -> list[str]:
    """The sorted paths, relative to `folder`, of the images in and below it."""
    return list_folder(folder)[0]


def expand_folders(paths: PathLike | Iterable[PathLike]) -> list[str]:
    """`paths`, with each folder replaced by the images in and below it."""
    files = []
    for path in paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]:
        location = check_path("Each of paths", path)
        if location.is_dir():
            prefix = "" if location == Path() else f"{location.as_posix().rstrip('/')}/"
            files += [prefix + file for file in find_images(path)]
        elif location.exists():
            files.append(os.fspath(path))
        else:
            raise GmdbookError(f"Cannot read {path}: there is no such file or folder.")
    return files


def _walk(folder: Path, prefix: str, ancestors: set[Path]) -> Iterator[tuple[str, bool]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.lower()
            if name.startswith(".") or name in _CLUTTER:
                continue
            if entry.is_dir():
                # A link may lead back up.
                if (real := Path(entry).resolve()) not in ancestors:
                    yield from _walk(Path(entry), f"{prefix}{entry.name}/", ancestors | {real})
            else:
                named, likely = name.endswith(_IMAGE_ENDINGS), name.endswith(_LIKELY_ENDINGS)
                yield prefix + entry.name, named or holds_image(entry.path, likely)

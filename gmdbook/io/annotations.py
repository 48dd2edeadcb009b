"""The boxes in COCO's JSON and Pascal VOC's XML files."""

import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from gmdbook.errors import GmdbookError
from gmdbook.io.tables import FileFinder

#: What a file of another layout raises, somewhere on the way to a number.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, RecursionError, SyntaxError)


class Mark(NamedTuple):
    """A box or point in a `file`. Without a `place`, it only says that the scene was looked at.

    `source` says where it was read, and `shape` is the scene's (height, width) as stated there.
    """

    source: str
    file: str
    label: str = ""
    place: tuple[float, ...] = ()
    shape: tuple[int, int] | None = None


def coco_marks(path: Path, files: Sequence[str]) -> Iterator[Mark]:
    """The marks of those `files` that a COCO file lists. Crowds, which box many, are skipped."""
    data, finder = _read(path), FileFinder(files)
    try:
        whole = json.loads(data)
        names = {each["id"]: str(each["name"]) for each in whole["categories"]}
        images = {
            each["id"]: (str(each["file_name"]), _stated(each.get("height"), each.get("width")))
            for each in whole["images"]
        }
        boxes = [
            (
                n,
                each["image_id"],
                images[each["image_id"]],
                names[each["category_id"]],
                (y, x, h, w),
            )
            for n, each in enumerate(whole["annotations"], 1)
            for x, y, w, h in ([] if each.get("iscrowd") else [map(float, each["bbox"])])
        ]
    except _MALFORMED as error:
        raise GmdbookError(
            f"{path} is not a COCO file with images, categories, and annotations that have a bbox "
            f"({type(error).__name__}: {error})."
        ) from error
    found = {key: _one_file(path, finder, name) for key, (name, _) in images.items()}
    _tell_of_missing(path, [images[key][0] for key in images if not found[key]], len(images))
    yield from (Mark(str(path), found[key], shape=images[key][1]) for key in images if found[key])
    for number, key, _, label, place in boxes:
        if found[key]:
            yield Mark(f"{path}, annotation {number}", found[key], label, place)


def voc_marks(path: Path, files: Sequence[str]) -> Iterator[Mark]:
    """The marks in one Pascal VOC file, or in those in and below a folder."""
    sources = [path]
    if path.is_dir():
        every = sorted(path.rglob("*.[xX][mM][lL]"))
        sources = [each for each in every if not each.name.startswith(".")]
    if not sources:
        raise GmdbookError(f"{path} holds no .xml files. Name the table of marks itself.")
    finder, missing = FileFinder(files), []
    for source in sources:
        name, shape, boxes = _voc_file(source)
        # The name inside goes stale when both files are renamed, so the file's own comes first.
        own = source.relative_to(path if path.is_dir() else path.parent).with_suffix("").as_posix()
        if not (file := _one_file(source, finder, own) or _one_file(source, finder, name)):
            missing.append(name or own)
            continue
        yield Mark(str(source), file, shape=shape)
        for number, (label, place) in enumerate(boxes, 1):
            yield Mark(f"{source}, object {number}", file, label, place)
    _tell_of_missing(path, missing, len(sources))


def _voc_file(path: Path) -> tuple[str, tuple[int, int] | None, list[tuple[str, tuple]]]:
    data, boxes = _read(path), []
    try:
        root: Any = ElementTree.fromstring(data)
        if root.tag != "annotation":
            raise ValueError(f"it starts with <{root.tag}>, not <annotation>")
        if root.find("image") is not None or root.find("annotation") is not None:
            raise ValueError("it lists several images")
        for each in root.findall("object"):
            ends = ("ymin", "xmin", "ymax", "xmax")
            top, left, bottom, right = (float(each.findtext(f"bndbox/{end}")) for end in ends)
            # VOC counts pixels from 1, and both ends belong to the box.
            place = top - 1, left - 1, bottom - top + 1, right - left + 1
            boxes.append((each.find("name").text.strip(), place))
        shape = _stated(root.findtext("size/height"), root.findtext("size/width"))
    except _MALFORMED as error:
        raise GmdbookError(
            f"{path} is not a Pascal VOC file whose objects have a name and a bndbox ({error})."
        ) from error
    return root.findtext("filename", "").strip(), shape, boxes


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise GmdbookError(f"Cannot read {path}: {error.strerror}.") from error


def _stated(height: Any, width: Any) -> tuple[int, int] | None:
    """A scene's shape. Tools write nothing, or 0, where they do not know it."""
    shape = int(float(height or 0)), int(float(width or 0))
    return shape if min(shape) > 0 else None


def _one_file(source: Path, finder: FileFinder, name: str) -> str:
    """The file that `name` means, or '' if there is none."""
    found = finder.find(name)
    if len(found) > 1:
        raise GmdbookError(f"{source}: {name!r} could be {found[0]} or {found[1]}.")
    return found[0] if found else ""


def _tell_of_missing(path: Path, missing: list[str], count: int) -> None:
    """One set of annotations often serves the training and the test folder."""
    if len(missing) == count:
        example = f" Its first is {missing[0]!r}." if missing else ""
        raise GmdbookError(f"{path} names no image of the folder.{example}")
    if missing:
        warnings.warn(
            f"{len(missing)} of the {count} images in {path} are not in the folder, such as "
            f"{missing[0]!r}. Their marks are left out.",
            stacklevel=2,
        )

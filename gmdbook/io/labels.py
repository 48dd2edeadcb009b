"""The labels, groups and split of a folder's images, from its structure or from a table."""

import posixpath
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from gmdbook.errors import GmdbookError, check_path
from gmdbook.io.label_tables import table_columns
from gmdbook.io.layout import folder_layout, folder_splits
from gmdbook.io.listing import list_folder
from gmdbook.io.reading import PathLike
from gmdbook.io.tables import read_table

_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.0+|,00?)")
#: Shorter labels, such as letters and genotypes, often differ in case alone.
_SHORTEST_WORD = 3
#: Warnings name the line that called `read_folder`.
_CALLER = 4


def labelled_files(
    folder: PathLike,
    labels: PathLike | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    class_level: int | None = None,
) -> tuple[list[str], dict[str, list[str]]]:
    """The files that `read_folder` reads, and their ``label`` and any ``group`` and ``split``."""
    files, others = list_folder(folder)
    table = table_of_groups(folder) if labels is None and group_column is not None else labels
    if table is None and (label_column is not None or group_column is not None):
        raise GmdbookError("A label column or group column needs a table of labels.")
    listed: dict[str, dict[str, str]] = {}
    if table is not None:
        listed = table_columns(read_table(table, folder, files), label_column, group_column)
    columns: dict[str, list[str]] = {}
    apart: set[str] = set()
    if "label" not in listed:
        unlabelled = GmdbookError(f"{table} names the files, but has no column of labels.")
        if table is not None and group_column is None:
            raise unlabelled
        name = check_path("path", folder).resolve().name
        columns, class_folders = folder_layout(str(folder), name, files, class_level)
        if table is not None and len(set(columns["label"])) < 2:
            raise unlabelled
        _refuse_lost_classes(folder, class_folders, others)
        apart = _siblings_in_case(class_folders)
    elif splits := folder_splits(files):
        columns["split"] = splits
    if table is not None:
        files, columns = _joined(table, files, columns, listed)
        # The images that the table left out may have hidden a split of the others.
        if "split" not in columns and "label" in listed and (splits := folder_splits(files)):
            columns["split"] = splits
    columns["label"] = tidy_labels(columns["label"], apart)
    if "group" in columns:
        columns["group"] = _one_spelling(_plain(columns["group"]), str.casefold)
    return files, columns


def tidy_labels(labels: Sequence[str], apart: Collection[str] = ()) -> list[str]:
    """Give each class one spelling. Labels in `apart` keep their letter case.

    Unicode form, kinds of space, 1 beside 1.0 and a word's capitals make no class of their own.

    >>> tidy_labels(["1", "1.0", "007", "7", "big  cat"])
    ['1', '1', '007', '7', 'big cat']
    """

    def word(label: str) -> str:
        usual = label in (label.lower(), label.upper(), label.capitalize(), label.title())
        long = sum(map(str.isalpha, label)) >= _SHORTEST_WORD
        return label.casefold() if usual and long and label not in apart else f"\0{label}"

    plain = _plain(labels)
    merged = _one_spelling(plain, word)
    spellings: dict[str, tuple[str, str]] = {}
    for label, kept in sorted(set(zip(plain, merged, strict=True))):
        other, other_kept = spellings.setdefault(label.casefold(), (label, kept))
        if len(label) > 1 and other != label:
            outcome = "and are one class" if kept == other_kept else "but are two classes"
            message = f"The labels {other!r} and {label!r} differ only in case, {outcome}."
            warnings.warn(message, stacklevel=_CALLER)
    return merged


def _plain(texts: Sequence[str]) -> list[str]:
    """`texts`, with one spelling for those that differ in form, spaces, a last stop or a .0."""
    plain = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]

    def key(text: str) -> str:
        bare = unicodedata.normalize("NFKC", text).removesuffix(".")
        return match[1] if (match := _WHOLE_WITH_POINT.fullmatch(bare)) else bare

    shortest: dict[str, str] = {}
    spellings = sorted(set(plain), key=lambda text: (len(text), text))
    chosen = {text: shortest.setdefault(key(text), text) for text in spellings}
    return [chosen[text] for text in plain]


def _one_spelling(texts: list[str], key: Callable[[str], str]) -> list[str]:
    """`texts`, each in the commonest spelling among those with its `key`."""
    commonest: dict[str, str] = {}
    chosen = {
        text: commonest.setdefault(key(text), text) for text, _ in Counter(texts).most_common()
    }
    return [chosen[text] for text in texts]


def _siblings_in_case(class_folders: set[str]) -> set[str]:
    """The names of folders that lie side by side and differ in case, which is no slip."""
    keys = {path: (posixpath.dirname(path), path.casefold()) for path in class_folders}
    counts = Counter(keys.values())
    return {posixpath.basename(path) for path, key in keys.items() if counts[key] > 1}


def table_of_groups(folder: PathLike) -> Path | None:
    """A groups.csv in the folder, or as far above it as from train/good."""
    place = check_path("path", folder).resolve()
    tables = (home / "groups.csv" for home in (place, *place.parents[:2]))
    return next((table for table in tables if table.is_file()), None)


def _refuse_lost_classes(folder: PathLike, class_folders: set[str], others: list[str]) -> None:
    """Refuse a folder that lies beside the classes, and holds files but no image."""
    parents = set(map(posixpath.dirname, class_folders))
    for file in others:
        parts = file.split("/")
        for level in range(len(parts) - 1):
            place = "/".join(parts[: level + 1])
            if "/".join(parts[:level]) in parents and place not in class_folders | parents:
                raise GmdbookError(
                    f"{Path(folder, place)} holds no image that can be read, only files such as "
                    f"{parts[-1]}. Save them as TIFF or PNG, or if it is no class, move it away."
                )


def _joined(
    table: PathLike,
    files: list[str],
    columns: dict[str, list[str]],
    listed: dict[str, dict[str, str]],
) -> tuple[list[str], dict[str, list[str]]]:
    """The files that the table lists, with the folders' `columns` and the `listed` ones."""
    known = {name: dict(zip(files, values, strict=True)) for name, values in columns.items()}
    rows = set(next(iter(listed.values())))
    labels, splits = listed.get("label", known.get("label", {})), known.get("split", {})
    if splits and all(labels[file] == _parent_name(file) for file in rows):
        # A table of the training images' groups leaves the test images their folders' labels.
        covered, classes = {splits[file] for file in rows}, {labels[file] for file in rows}
        rest = [file for file in files if splits[file] not in covered]
        if rest and all(_parent_name(file) in classes for file in rest):
            for file in rest:
                further = {"label": _parent_name(file), "group": file, "split": splits[file]}
                for name, entries in listed.items():
                    entries[file] = further[name]
            rows.update(rest)
    if unlisted := [file for file in files if file not in rows]:
        warnings.warn(
            f"{table} has no row for {len(unlisted)} of the {len(files)} images, such as "
            f"{unlisted[0]}. They are left out.",
            stacklevel=_CALLER,
        )
    kept = sorted(rows)
    return kept, {
        name: [values[file] for file in kept] for name, values in (known | listed).items()
    }


def _parent_name(file: str) -> str:
    return posixpath.basename(posixpath.dirname(file))

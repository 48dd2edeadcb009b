"""Which columns of a table hold the labels, the groups and the split."""

import re

from gmdbook.errors import GmdbookError
from gmdbook.io.layout import split_named
from gmdbook.io.tables import LABEL_HEADINGS, Row, Table

_BOX_HEADINGS = ("top", "left", "height", "width")
_POINT_HEADINGS = (("row", "col"), ("x", "y"))
_NUMBER = re.compile(r"-?\d+([.,]\d*)?")
_YES, _NO = {"1", "1.0", "1,0", "true", "x"}, {"0", "0.0", "0,0", "false", ""}
_ADVICE = "head the labels 'label', or pass label_column= (--label-column)"


def table_columns(
    table: Table, label_column: str | None, group_column: str | None
) -> dict[str, dict[str, str]]:
    """The ``label``, ``group`` and ``split`` of each listed file, as far as the table has them.

    Labels are lacking only if the table has no column left for them.
    """
    _refuse_marks(table, label_column)
    columns, taken = {}, {table.file_column}
    for name, heading in (("group", group_column), ("label", label_column)):
        if heading is not None:
            taken.add(index := table.column(heading))
            columns[name] = table.entries(index)
    free = [
        index
        for index in range(len(table.headings))
        if index not in taken and any(row.cells[index] for row in table.rows)
    ]
    if "label" not in columns and (headed := _headed_as_labels(table, taken)) is not None:
        columns["label"] = table.entries(headed)
        free = [index for index in free if index != headed]
    splits = [index for index in free if _holds_a_split(table, index)]
    if len(splits) == 1:
        columns["split"] = [str(split_named(cell)) for cell in table.entries(splits[0])]
    others = [index for index in free if index not in splits]
    if "label" not in columns and others:
        columns["label"] = _unnamed_labels(table, others)
    return {name: by_file(table, entries) for name, entries in columns.items()}


def _headed_as_labels(table: Table, taken: set[int]) -> int | None:
    found = [n for n in map(table.find, LABEL_HEADINGS) if n is not None and n not in taken]
    if len(found) > 1 and found[0] != table.find("label"):
        # A class's number beside its name is no rival.
        combinations = {tuple(row.cells[n] for n in found) for row in table.rows}
        if any(len({row.cells[n] for row in table.rows}) < len(combinations) for n in found):
            raise _several_columns(table)
    return found[0] if found else None


def _holds_a_split(table: Table, column: int) -> bool:
    return all(map(split_named, {row.cells[column] for row in table.rows}))


def _unnamed_labels(table: Table, columns: list[int]) -> list[str]:
    """The labels in the only column that is left, or in one column per class."""
    if len(columns) > 1:
        columns = [index for index in columns if not _holds_row_numbers(table, index)]
    if len(columns) == 1:
        _refuse_sources(table, columns[0])
        return table.entries(columns[0])
    cells = {row.cells[index].lower() for row in table.rows for index in columns}
    if not (columns and cells <= _YES | _NO and all(table.headings[n] for n in columns)):
        raise _several_columns(table)
    labels = []
    for line, file, entries in table.rows:
        marked = [table.headings[n] for n in columns if entries[n].lower() in _YES]
        if len(marked) != 1:
            raise GmdbookError(
                f"{table.path}, line {line}: {file} is marked in {len(marked)} of the columns "
                f"({table.listed()}). Mark one class per image, or {_ADVICE}."
            )
        labels += marked
    return labels


def _holds_row_numbers(table: Table, column: int) -> bool:
    """Data frames write them under no heading, which pandas reads back as 'Unnamed: 0'."""
    heading = table.headings[column]
    return any(table.headings) and column == 0 and heading in ("", "Unnamed: 0")


def _refuse_sources(table: Table, column: int) -> None:
    """Refuse a column that divides the class folders further, as patients or slides do."""
    pairs = {(row.cells[column], row.file.rpartition("/")[0]) for row in table.rows}
    values, folders = map(set, zip(*pairs, strict=True))
    heading = table.headings[column]
    if heading and "" not in folders and 1 < len(folders) < len(values) == len(pairs):
        raise GmdbookError(
            f"In {table.path}, {heading!r} divides each folder further, so it could hold classes "
            f"or sources such as patients. For classes, {_ADVICE}. For sources, pass "
            "group_column= (--group-column)."
        )


def _several_columns(table: Table) -> GmdbookError:
    return GmdbookError(
        f"{table.path} has several columns that could hold the labels ({table.listed()}): "
        f"{_ADVICE}."
    )


def _refuse_marks(table: Table, label_column: str | None) -> None:
    """Refuse a table that places objects in scenes: a file's rows differ in their coordinates."""
    headed = None not in map(table.find, _BOX_HEADINGS)
    # Two numbers must differ, or one if the headings are those of a point.
    least = 1 if any(None not in map(table.find, pair) for pair in _POINT_HEADINGS) else 2
    first: dict[str, Row] = {}
    for row in table.rows:
        pairs = zip(first.setdefault(row.file, row).cells, row.cells, strict=True)
        moved = sum(
            a != b and bool(_NUMBER.fullmatch(a) and _NUMBER.fullmatch(b)) for a, b in pairs
        )
        listed = any(cell.count(",") + cell.count(" ") >= 3 and "[" in cell for cell in row.cells)
        repeated = first[row.file].cells != row.cells
        if (headed and label_column is None) or (repeated and (moved >= least or listed)):
            raise GmdbookError(
                f"{table.path} holds boxes or points, as on line {row.line} for {row.file}, and "
                "not one label per image. To learn objects in scenes, give it to "
                "`gmdbook fit --marks`."
            )


def by_file(table: Table, entries: list[str]) -> dict[str, str]:
    """The one of `entries` that all rows of a file agree on, for each file."""
    first: dict[str, tuple[int, str]] = {}
    for row, entry in zip(table.rows, entries, strict=True):
        line, earlier = first.setdefault(row.file, (row.line, entry))
        if earlier != entry:
            raise GmdbookError(f"{table.path}: lines {line} and {row.line} differ on {row.file}.")
    return {file: entry for file, (_, entry) in first.items()}

"""Stored results as tables of text, which can be copied, and read on a small screen."""

import dataclasses
import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gmdbook.book.results import FLAGS, cell_names, misses, select, signs
from gmdbook.errors import check_choice
from gmdbook.experiments.declaration import ERROR


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class ResultTable:
    """A title, a `frame` of text, and the notes under it. A notebook shows it as a table."""

    title: str
    frame: pd.DataFrame
    notes: list[str]

    def __repr__(self) -> str:
        return "\n".join([self.title, self.frame.to_string(index=False), *self.notes])

    def _repr_html_(self) -> str:
        table = self.frame.to_html(index=False, border=0, justify="left")
        table = table.replace("<td>", '<td style="text-align: left">')
        table = re.sub(r"\bmiss\b", '<b style="color: #D55E00">miss</b>', table)
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in self.notes)
        return f"<div><p><b>{html.escape(self.title)}</b></p>{table}{notes}</div>"


def show_results(
    result: str | pd.DataFrame, across: str | Sequence[str] = (), **where: Any
) -> ResultTable:
    """A stored result, or cells from `book.results.select`, beside the published figures.

    `where` picks cells by their coordinates. Each cell gets a row, with its 95% interval, unless
    the coordinates `across` are to make the columns. Misses, stand-ins and `FLAGS` are marked.

    >>> list(show_results("table-9-3", across="copies").frame.columns)
    ['approach', '1-1', '1-9', '9-1', '9-9']
    """
    cells = select(result, **where) if isinstance(result, str) else result
    about, columns = cells.attrs, [across] if isinstance(across, str) else list(across)
    for column in columns:
        check_choice("across", column, about["dims"])
    rows = [dim for dim in about["dims"] if dim not in columns and cells[dim].nunique() > 1]
    numbers = {note: n for n, note in enumerate(filter(None, cells["note"].unique()), 1)}
    marks = _marks(cells, numbers)
    ours = [f"{value:.2f}" for value in cells["value"]]
    published = ["" if np.isnan(value) else str(value) for value in cells["published"]]
    frame = pd.DataFrame({dim: list(map(_named, cells[dim])) for dim in rows}, range(len(cells)))
    units = ", ".join("error in %" if unit == ERROR else unit for unit in cells["unit"].unique())
    if columns:
        frame["column"] = cell_names(cells, columns)
        # The note under the table says that all its cells are on a stand-in.
        marks = [mark.replace(" stand-in", "") for mark in marks]
        frame["text"] = [
            f"{value}{f' ({theirs})' * bool(theirs)}{mark}"
            for value, theirs, mark in zip(ours, published, marks, strict=True)
        ]
        frame = frame.pivot_table("text", rows, "column", "first", "", sort=False)
        frame = frame.reset_index().rename_axis(columns=None)
        units += "; published figures in brackets" * any(published)
    else:
        spans = zip(cells["low"], cells["high"], strict=True)
        intervals = ["" if np.isnan(low) else f"{low:.1f}–{high:.1f}" for low, high in spans]
        parts = {"ours": ours, "95% interval": intervals, "published": published, "": marks}
        frame = frame.assign(**{name: part for name, part in parts.items() if any(part)})
    notes = [
        f"{sign} {name.capitalize()}: {meaning}."
        for flag, (sign, name, meaning) in FLAGS.items()
        if cells[flag].any()
    ]
    notes += [f"[{number}] {note}" for note, number in numbers.items()]
    if about.get("stand_in_for"):
        corpora = ", ".join(about["corpora"])
        notes.insert(0, f"Stand-in: ours are on {corpora}, and not on {about['stand_in_for']}.")
    frame.columns = [name.replace("_", " ") for name in frame.columns]
    return ResultTable(f"{about['title']} ({units})", frame, notes)


def show_picks(picks: Mapping[str, tuple[str, Mapping[str, Any]]], title: str) -> ResultTable:
    """One row for each of `picks`, which maps a caption to a result's name and one cell of it."""
    cells = pd.concat([select(name, **where) for name, where in picks.values()], ignore_index=True)
    cells["system"] = list(picks)
    cells.attrs = {"title": title, "dims": ["system"]}
    return show_results(cells)


def _named(coordinate: Any) -> str:
    return coordinate if isinstance(coordinate, str) else f"{coordinate:g}"


def _marks(cells: pd.DataFrame, numbers: dict[str, int]) -> list[str]:
    return [
        " miss" * missed
        + " stand-in" * cell.stand_in
        + sign
        + (f" [{numbers[cell.note]}]" if cell.note else "")
        for cell, missed, sign in zip(cells.itertuples(), misses(cells), signs(cells), strict=True)
    ]

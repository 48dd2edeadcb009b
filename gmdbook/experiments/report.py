"""The stored results as a Markdown page."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from gmdbook.atomic import write_text
from gmdbook.experiments.results import checkout, result_names, result_table

_OPENING = """\
# Results

`gmdbook reproduce` measures these figures and writes this page. The files in `data/results/` also
hold each cell's settings, and `gb.experiments.load_result(NAME)` returns them as xarray.

Beside a published figure stands the published method. *Our extension* marks a row that departs from
it, and a *reconstruction* is a guess at a method that the source leaves open. The 95% interval is
Wilson's for a count of errors, and Student's for a mean over repeats. Seconds are wall time since
the previous cell of the same step, so a step's first cell includes loading and shared work.
"""
_FOLDED_ABOVE = 24


def write_report(folder: Path) -> None:
    """Write results.md for the results in `folder`: beside them, or in a source tree's docs."""
    root = checkout()
    in_tree = root is not None and folder.resolve() == (root / "data/results").resolve()
    tables = [result_table(name, folder) for name in result_names(folder)]
    index = "\n".join(
        f"| [{name}](#{name.replace('.', '')}) | {_escaped(title)} |"
        for name, title in ((table.attrs["name"], table.attrs["title"]) for table in tables)
    )
    parts = [_OPENING, f"| Recipe | Content |\n|---|---|\n{index}\n", *map(_section, tables)]
    write_text((root / "docs" if root and in_tree else folder) / "results.md", "\n".join(parts))


def markdown_table(table: pd.DataFrame) -> str:
    """A `result_table` in Markdown, with its notes below. Empty columns are left out."""
    notes = list(dict.fromkeys(note for note in table["note"] if note))
    units = set(table["unit"])
    rows = [
        {f"{dim} ": _escaped(cell[dim]) for dim in table.attrs["dims"]} | _row(cell, units, notes)
        for cell in table.to_dict("records")
    ]
    shown = [heading for heading in (rows[0] if rows else ()) if any(row[heading] for row in rows)]
    lines = [[heading.strip() for heading in shown], ["---"] * len(shown)]
    lines += [[row[heading] for heading in shown] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
    return text + "".join(f"\nNote {number}: {note}\n" for number, note in enumerate(notes, 1))


def _section(table: pd.DataFrame) -> str:
    about = table.attrs
    facts = [f"**{about['title'].rstrip('.')}.**", about["note"]]
    if about["corpora"]:
        facts.append(f"Measured on {', '.join(about['corpora'])}, threads: {about['threads']}.")
    if about["stand_in_for"]:
        facts.append(
            f"**This is a stand-in for {about['stand_in_for']}**, so the published figures are "
            "from other data."
        )
    body = markdown_table(table)
    if len(table) > _FOLDED_ABOVE:
        body = f"<details><summary>{len(table)} cells</summary>\n\n{body}\n</details>\n"
    return f"## {about['name']}\n\n{' '.join(filter(None, facts))}\n\n{body}"


def _row(cell: dict[Any, Any], units: set[str], notes: list[str]) -> dict[str, str]:
    def shown(pattern: str, *names: str) -> str:
        return "" if pd.isna(cell[names[0]]) else pattern.format(*(cell[name] for name in names))

    number = "{:.2f}" if cell["unit"].startswith("%") else "{:.4g}"
    remarks = ["reconstruction"] * cell["reconstruction"] + ["our extension"] * cell["extension"]
    remarks += [f"note {notes.index(cell['note']) + 1}"] if cell["note"] else []
    return {
        "ours" if len(units) > 1 else f"ours ({_escaped(cell['unit'])})": (
            shown(number, "value") + shown(f" ± {number}", "deviation")
        ),
        "unit": _escaped(cell["unit"]) if len(units) > 1 else "",
        "95% interval": shown(f"{number} to {number}", "low", "high"),
        "count": shown("{:,.0f} of {:,.0f}", "errors", "total"),
        "published": shown("{:g}", "published"),
        "seconds": shown("{:.2f}" if cell["seconds"] < 1 else "{:g}", "seconds"),
        "remarks": ", ".join(remarks),
    }


def _escaped(value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return re.sub(r"([\\|<*`\[])", r"\\\1", text)

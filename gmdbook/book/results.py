"""Stored results, drawn beside the published figures."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from gmdbook.errors import GmdbookError, check_choice
from gmdbook.experiments import result_table
from gmdbook.experiments.declaration import ERROR
from gmdbook.experiments.results import cells_of
from gmdbook.io.reading import PathLike
from gmdbook.plots.lettering import wrapped
from gmdbook.plots.style import BLUE, COLOURS, MARKERS, PURPLE, RED, axes_or_new, plain

_LEAST_CURVE_POINTS = 5
#: Longer names of cells are wrapped.
_NAME_INCHES = 5.2
#: The flags of a cell, each with its sign and what that means.
FLAGS = {
    "reconstruction": ("†", "a reconstruction", "the source leaves the method open"),
    "extension": ("‡", "our extension", "the method departs from the source's"),
}


def select(source: Any, stored_in: PathLike | None = None, **where: Any) -> pd.DataFrame:
    """The cells of a result whose coordinates have the given value, or a list's in turn.

    `source` and `stored_in` are as in `plot_results`.
    """
    table = result_table(source, stored_in) if isinstance(source, str) else cells_of(source)
    table["stand_in"], name = bool(table.attrs["stand_in_for"]), table.attrs["name"]
    for column, wanted in where.items():
        check_choice(f"A coordinate of {name}", column, [*table.attrs["dims"], "unit"])
        values = wanted if isinstance(wanted, list) else [wanted]
        table = pd.concat([table[table[column] == value] for value in values])
    if table.empty:
        raise GmdbookError(f"{name} has no cell with {where}.")
    return table


def stored(name: str, **where: Any) -> float:
    """The value of the one cell that `where` picks.

    >>> stored("sample", tangents="both") < stored("sample", tangents="none")
    True
    """
    table = select(name, **where)
    if len(table) > 1:
        raise GmdbookError(f"{len(table)} cells of {name} have {where}: give more coordinates.")
    return float(table["value"].item())


def misses(table: pd.DataFrame) -> pd.Series:
    """Which error rates fall short of one published for the same corpus.

    They do if they are over half a point higher, or if their whole interval is higher.
    """
    bar = np.fmax(table["low"], table["value"] - 0.5)
    # Published figures are rounded to a tenth.
    return (table["unit"] == ERROR) & (table["published"] + 0.05 < bar) & ~table["stand_in"]


def signs(table: pd.DataFrame) -> list[str]:
    """For each cell, the signs of its `FLAGS`, each after a space."""
    rows = table.to_dict("records")
    return ["".join(f" {sign}" for flag, (sign, *_) in FLAGS.items() if row[flag]) for row in rows]


def cell_names(table: pd.DataFrame, dims: list[str]) -> list[str]:
    """A short name for each cell, from those of `dims` that tell the cells apart."""
    telling = [dim for dim in dims if table[dim].nunique() > 1 or len(table) == 1]
    terse = {dim for dim in telling if table[dim].isin(["yes", "no", "none"]).any()}

    def part(dim: str, value: Any) -> str:
        if not isinstance(value, str):
            return f"{dim.replace('_', ' ')} = {value:g}"
        return f"{dim.replace('_', ' ')}: {value}" if dim in terse else value

    rows = table.to_dict("records")
    return [", ".join(filter(None, (part(dim, row[dim]) for dim in telling))) for row in rows]


def draw_cells(ax: Axes, table: pd.DataFrame, names: list[str]) -> None:
    """One line per cell: ours with its 95% interval, and the published figure."""
    places, missed = np.arange(len(table)), misses(table).to_numpy()
    elsewhere = table["stand_in"].to_numpy()
    ours = "ours, with 95% interval" if table["low"].notna().any() else "ours"
    kinds = [
        (~missed & ~elsewhere, BLUE, "o", ours),
        (elsewhere, PURPLE, "D", "ours, on a stand-in corpus"),
        (missed, RED, "s", "ours: a miss"),
    ]
    for chosen, colour, marker, label in kinds:
        if chosen.any():
            cells = table[chosen]
            ax.hlines(places[chosen], cells["low"], cells["high"], colour, lw=2, alpha=0.5)
            ax.plot(cells["value"], places[chosen], marker, color=colour, ms=5, label=label)
    if table["published"].notna().any():
        ax.plot(table["published"], places, "|", color="black", ms=11, mew=2, label="published")
    marked = [name + sign for name, sign in zip(names, signs(table), strict=True)]
    ax.set_yticks(places, [plain(wrapped(name, _NAME_INCHES)) for name in marked])
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel=_axis_name(table))
    ax.set_xlim(0, 1.05 * table[["value", "high", "published"]].max(axis=None) or 1)
    figures = ax.secondary_yaxis("right")
    figures.set_yticks(places, [_figures(row) for row in table.itertuples()], size=9)
    figures.tick_params(length=0)
    figures.spines[:].set_visible(False)
    ax.grid(alpha=0.25)


def add_key(fig: Figure, notes: str = "") -> None:
    """Explain the marks of `draw_cells` under the plot, after any `notes`."""
    look: dict[str, Any] = {"frameon": False, "fontsize": 9, "title_fontsize": 8}
    fig.legend(loc="outside lower center", ncols=4, title=plain(notes), **look)


def _figures(row: Any) -> str:
    ours = f"{row.value:.2f}" if row.unit == ERROR else f"{row.value:.3g}"
    return ours if np.isnan(row.published) else f"{ours}  ({row.published})"


def _axis_name(table: pd.DataFrame) -> str:
    units = ", ".join("error (%)" if unit == ERROR else unit for unit in table["unit"].unique())
    key = (f"{sign} {name}" for flag, (sign, name, _) in FLAGS.items() if table[flag].any())
    return "      ".join([units, *key])


def _draw_curves(ax: Axes, table: pd.DataFrame, x: str) -> None:
    curves = cell_names(table, [dim for dim in table.attrs["dims"] if dim != x])
    names = np.array([plain(name + sign) for name, sign in zip(curves, signs(table), strict=True)])
    for index, name in enumerate(dict.fromkeys(names)):
        cells, colour = table[names == name], COLOURS[index % len(COLOURS)]
        for level in cells[cells[x] == ""]["value"]:
            ax.axhline(level, color=colour, ls="--", label=name)
        cells = cells[cells[x] != ""].astype({x: float}).sort_values(x)
        if len(cells):
            marker = MARKERS[index % len(MARKERS)]
            ax.plot(
                cells[x], cells["value"], color=colour, marker=marker, ms=4, label=name or "ours"
            )
            ax.fill_between(cells[x], cells["low"], cells["high"], color=colour, alpha=0.1, lw=0)
            ax.plot(cells[x], cells["published"], "x:", color=colour, ms=6, lw=1)
    missed = table[misses(table) & (table[x] != "")]
    if len(missed):
        ax.plot(missed[x], missed["value"], "s", color=RED, mfc="none", ms=10, label="a miss")
    if table["published"].notna().any():
        ax.plot([], [], "x:", color="black", label="published")
    along = _numbers(table[x])
    if along.min() > 0 and along.max() > 20 * along.min():
        ax.set_xscale("log")
        ax.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
    ax.set(xlabel=x.replace("_", " "), ylabel=_axis_name(table))
    ax.grid(alpha=0.25)


def _numbers(column: pd.Series) -> np.ndarray:
    return np.unique([value for value in column if not isinstance(value, str)])


def plot_results(
    name: Any,
    x: str | None = None,
    *,
    stored_in: PathLike | None = None,
    ax: Axes | None = None,
    **where: Any,
) -> Figure:
    """Draw a result, beside any published figures.

    `name` is that of one that ``gmdbook reproduce`` stored, in any folder `stored_in`. Or it is a
    result of your own: from `reproduce`, `sweep` or `k_fold` and its like, or a dict of named ones.
    `where` picks cells by their coordinates, as in ``data="9-9"``. Cells are drawn as curves along
    the coordinate `x`: by default along one with many numbers, and with ``x=""`` one to a line.

    >>> fig = plot_results("table-9-2")
    """
    table = select(name, stored_in, **where)
    about = table.attrs
    if x is None:
        long = [dim for dim in about["dims"] if len(_numbers(table[dim])) >= _LEAST_CURVE_POINTS]
        x = long[0] if long and table["unit"].nunique() == 1 else ""
    marks = {note: f" [{n}]" for n, note in enumerate(filter(None, table["note"].unique()), 1)}
    notes = [
        line
        for note, mark in marks.items()
        for line in textwrap.wrap(f"{mark} {note}", 120, break_on_hyphens=False)
    ]
    fig, ax = axes_or_new(ax, (7.8, 3.4 if x else 1.45 + 0.23 * len(table) + 0.15 * len(notes)))
    if x:
        check_choice("x", x, about["dims"])
        _draw_curves(ax, table, x)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    else:
        cells = zip(cell_names(table, about["dims"]), table["note"], strict=True)
        draw_cells(ax, table, [cell + marks.get(note, "") for cell, note in cells])
        add_key(fig, "\n".join(notes))
    title = textwrap.fill(about["title"], 95)
    if about["stand_in_for"]:
        title += (
            f"\nStand-in: measured on {', '.join(about['corpora'])}, not on {about['stand_in_for']}"
        )
    fig.suptitle(plain(title), size=10)
    return fig

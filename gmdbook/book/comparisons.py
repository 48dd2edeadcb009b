"""Cells of several stored results, side by side (chapters 9 and 10)."""

import re
import textwrap
from collections.abc import Mapping
from typing import Any

import ipywidgets
import pandas as pd
from matplotlib.figure import Figure

from gmdbook.book.panel import Panel, choice, text
from gmdbook.book.results import add_key, cell_names, draw_cells, misses, select
from gmdbook.experiments import result_names
from gmdbook.experiments.declaration import ERROR
from gmdbook.experiments.recipes.invariant import PEERS, peer_result
from gmdbook.plots.style import BLUE, GREEN, GREY, ORANGE, RED, Picture, figure

_LINES = 18


def _corpus_of(cell: str, corpora: list[str]) -> str:
    """Which of a result's `corpora` a cell is on: the one in its name, or else the first."""
    letters = re.sub(r"\W", "", cell.lower())
    return next((name for name in corpora if re.sub(r"\W", "", name) in letters), corpora[0])


def error_cells() -> pd.DataFrame:
    """Every stored test error, with its ``result``, ``name``, ``corpus``, ``method``, ``miss``."""
    parts = []
    for result in result_names():
        table = select(result)
        if "part" in table:
            table = table[table["part"] == "test"]
        about = table.attrs
        names = [name or about["title"] for name in cell_names(table, about["dims"])]
        part = table.drop(columns=about["dims"]).assign(
            result=result,
            name=names,
            corpus=[_corpus_of(name, about["corpora"]) for name in names],
            method=about["note"],
        )
        parts.append(part.assign(miss=misses(part))[part["unit"] == ERROR])
    return pd.concat(parts, ignore_index=True)


def plot_picks(picks: Mapping[str, tuple[str, Mapping[str, Any]]], title: str = "") -> Figure:
    """The cells of `picks`, which maps a caption to a result's name and coordinates."""
    tables = [select(name, **where) for name, where in picks.values()]
    cells, names = pd.concat(tables), []
    for caption, table in zip(picks, tables, strict=True):
        several = [f"{caption}, {name}" for name in cell_names(table, table.attrs["dims"])]
        names += several if len(table) > 1 else [caption]
    fig, ax = figure(size=(7.8, 1.45 + 0.23 * len(cells)))
    draw_cells(ax, cells, names)
    add_key(fig)
    fig.suptitle(title, size=10)
    return fig


def plot_agreement() -> Figure:
    """Each error rate against the one published for the same corpus."""
    cells = error_cells().query("published >= 1 and not stand_in")
    fig, ax = figure(size=(5.2, 4.2))
    for missed, colour, marker, label in (
        (False, BLUE, "o", "close, or better"),
        (True, RED, "s", "a miss"),
    ):
        some = cells[cells["miss"] == missed]
        ax.plot(
            some["published"],
            some["value"],
            marker,
            color=colour,
            ms=4,
            label=f"{label} ({len(some)})",
        )
    ticks = [1, 2, 5, 10, 20, 50]
    ax.plot([0.7, 90], [0.7, 90], color=GREY, lw=1, zorder=0)
    ax.set(xscale="log", yscale="log", xlabel="published error (%)", ylabel="our error (%)")
    ax.set_xticks(ticks, map(str, ticks))
    ax.set_yticks(ticks, map(str, ticks))
    ax.minorticks_off()
    ax.legend()
    return fig


def peer_errors() -> pd.DataFrame:
    """The stored errors of `gmdbook.InvariantClassifier` and its peers: tasks × classifiers."""
    ours = select("invariant-classifier", measure="error").assign(peer="InvariantClassifier")
    names = {peer_result(peer, task) for peer in PEERS for task in ours["task"]}
    peers = [select(name, measure="error") for name in names]
    table = pd.concat([ours, *peers]).pivot(index="task", columns="peer", values="value")
    return table.loc[ours["task"], [*PEERS, "InvariantClassifier"]]


def plot_peers() -> Figure:
    """`peer_errors` as bars, each task on a scale of its own."""
    table = peer_errors()
    fig, axes = figure(2, 4, size=(8, 3.6))
    for ax, (task, errors) in zip(axes.flat, table.iterrows(), strict=False):
        bars = ax.bar(range(4), errors, color=[GREY, ORANGE, GREEN, BLUE], label=table.columns)
        ax.bar_label(bars, fmt="%.2f" if errors.max() < 10 else "%.1f", size=8)
        ax.set(title=task, xticks=[], xlim=(-0.6, 3.6), ylim=(0, 1.2 * errors.max()))
    for ax in axes[:, 0]:
        ax.set_ylabel("error (%)")
    axes[-1, -1].set_axis_off()
    axes[-1, -1].legend(
        *axes[0, 0].get_legend_handles_labels(), loc="center", title="left to right"
    )
    return fig


def results_panel() -> Panel:
    """Filter all stored error rates, and compare the lowest or the highest of those that remain."""
    cells = error_cells()
    fig = Picture(figsize=(8.2, 4.9), layout="none")
    kinds = {
        "all": "value >= 0",
        "those with a published figure": "published >= 0",
        "misses": "miss",
    }

    def compute(result: str, corpus: str, kind: str, words: str, order: str) -> pd.DataFrame:
        found = cells.query(kinds[kind])
        column, wanted = ("corpus", corpus) if result == "all" else ("result", result)
        found = found if wanted == "all" else found[found[column] == wanted]
        for word in words.lower().split():
            searched = (found["result"] + " " + found["name"]).str.lower()
            found = found[searched.str.contains(word, regex=False)]
        return found.sort_values("value", ascending=order == "lowest first", kind="stable")

    def draw(found: pd.DataFrame) -> None:
        fig.clear()
        shown = found.head(_LINES)
        fig.suptitle(f"{len(shown)} of {len(found)} matching error rates", size=10)
        if len(shown):
            ax = fig.place(4.3, 0.8, 2.9, 3.75)
            names = [f"{row.result}: {row.name}" for row in shown.itertuples()]
            draw_cells(ax, shown, [textwrap.shorten(name, 66, placeholder="…") for name in names])
            ax.tick_params(axis="y", labelsize=8)
            add_key(fig)

    def footer(found: pd.DataFrame) -> str:
        shown = found.head(_LINES)
        notes = [*shown["method"], *shown["note"]] if shown["result"].nunique() == 1 else []
        return "\n".join(dict.fromkeys(filter(None, notes)))

    controls = {
        "corpus": choice(["all", *sorted(set(cells["corpus"]))]),
        "result": choice(["all", *cells["result"].unique()]),
        "kind": choice(list(kinds), label="show"),
        "words": text("such as: kernel 9-9", examples=["kernel 9-9", "nothing (like) this"]),
        "order": choice(["lowest first", "highest first"]),
    }
    source, target = (controls["result"], "value"), (controls["corpus"], "disabled")
    ipywidgets.dlink(source, target, lambda result: result != "all")
    return Panel(fig, controls, compute, draw, footer)

"""Pictures and panels about splits, intervals and rejects (chapter 2)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.panel import Panel, choice, rescaled, slider
from gmdbook.plots.style import BLUE, GREY, ORANGE, RED, SKY, figure, plain
from gmdbook.plots.tiles import Tiles

_DRAWS = 40
_DOUBTFUL = 8
_TEST_SIZES = (30, 100, 300, 1000, 3000, 10_000)


def plot_folds(schemes: Mapping[str, Any]) -> Figure:
    """Named results of `gmdbook.evaluation.assign_folds`: a row per run, a column per image."""
    fig, axes = figure(len(schemes), 1, size=(8, 0.7 + 1.15 * len(schemes)), sharex=True)
    for ax, (name, folds) in zip(np.ravel(axes), schemes.items(), strict=True):
        runs = np.unique(folds)
        edges = np.arange(len(folds) + 1) - 0.5, np.arange(len(runs) + 1) + 0.5
        colours = ListedColormap([SKY, ORANGE])
        ax.pcolormesh(*edges, runs[:, None] == folds, cmap=colours, edgecolors="white", lw=0.5)
        ax.set(title=plain(name), ylabel="run", yticks=runs + 1, ylim=(len(runs) + 0.5, 0.5))
    fig.axes[-1].set_xlabel("image")
    keys = [Patch(color=SKY, label="trains"), Patch(color=ORANGE, label="is tested")]
    fig.legend(handles=keys, loc="outside right center", frameon=False)
    return fig


def interval_panel() -> Panel:
    """Test one classifier, whose true error is known, on forty test sets of one size."""
    fig, ax = figure(size=(8, 3))
    bars = LineCollection([], linewidths=2)
    ax.add_collection(bars)
    (dots,) = ax.plot(np.arange(_DRAWS) + 1, np.zeros(_DRAWS), "o", color="black", ms=3)
    truth = ax.axhline(0, color=GREY, ls="--")
    ax.set(xlim=(0, _DRAWS + 1), xlabel="test set", ylabel="measured error (%)")
    verdict = ax.text(0.5, 1.03, "", transform=ax.transAxes, ha="center")
    controls = {
        "size": choice({f"{size:,}": size for size in _TEST_SIZES}, 300, label="test images"),
        "error": slider(3.0, 0.5, 10, 0.5, "true error (%)"),
    }

    def compute(size: int, error: float) -> tuple[float, np.ndarray, np.ndarray]:
        counts = np.random.default_rng(size).binomial(size, error / 100, _DRAWS)
        intervals = [gb.evaluation.error_interval(count, size) for count in counts]
        return error, 100 * counts / size, np.array(intervals)

    def draw(result: tuple[float, np.ndarray, np.ndarray]) -> list[Artist] | None:
        error, rates, intervals = result
        covers = (intervals[:, 0] <= error) & (error <= intervals[:, 1])
        bars.set_segments([[(n, low), (n, high)] for n, (low, high) in enumerate(intervals, 1)])
        bars.set_color(np.where(covers, BLUE, RED).tolist())
        dots.set_ydata(rates)
        truth.set_ydata([error, error])
        verdict.set_text(
            f"measured: {rates.min():.1f}% to {rates.max():.1f}%; "
            f"{covers.sum()} of {_DRAWS} intervals hold the true error (dashed)"
        )
        # The scale changes in coarse steps, so that the intervals can be seen to shrink.
        moved = rescaled(ax, 0, 20 * np.ceil(intervals.max() / 20))
        return None if moved else [truth, bars, dots, verdict]

    return Panel(fig, controls, compute, draw)


def reject_panel(data: Corpus) -> Panel:
    """Raise the lead that the best class must have, and see which images are the next to go."""
    model = gb.KernelDensityClassifier().fit(data.X_train, data.y_train)
    result = gb.evaluation.assess(model, data.X_test, data.y_test)
    curve, order = gb.evaluation.reject_curve(result), np.argsort(result.margin.values)
    fig, (ax, below) = figure(2, 1, size=(8, 4.1), height_ratios=[2.2, 1])
    ax.plot(curve.rejected, curve, color=BLUE)
    ax.set(xlim=(-1, 60), xlabel="rejected (%)", ylabel="error among the rest (%)")
    ax.grid(alpha=0.25)
    (point,) = ax.plot([0], [0], "o", color=ORANGE, ms=8)
    verdict = ax.text(0.98, 0.9, "", transform=ax.transAxes, ha="right")
    tiles = Tiles(below, 1, _DOUBTFUL, data.shape, limits=(0, 1), row_labels=["next\nto go"])
    true, predicted = result.true.values, result.predicted.values
    ratios = choice([1, 1.2, 1.5, 2, 3, 5, 10, 30, 100], 1.2, slide=True)

    def draw(careful: xr.Dataset) -> list[Artist]:
        rejected, error = careful.rejected.item(), careful.error.item()
        point.set_data([rejected], [error])
        verdict.set_text(f"{rejected:.1f}% rejected; {error:.1f}% of the rest are wrong")
        shown = order[careful.accepted.values[order]][:_DOUBTFUL]
        captions = [f"{true[n]} as {predicted[n]}" for n in shown]
        colours = ["black" if true[n] == predicted[n] else RED for n in shown]
        return [point, verdict, *tiles.show(data.X_test[shown], captions, colours)]

    return Panel(fig, {"ratio": ratios}, lambda ratio: gb.evaluation.reject(result, ratio), draw)

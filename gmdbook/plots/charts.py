"""Curves, bars and the confusion matrix. Each takes `ax`, and returns the figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullFormatter

from gmdbook.plots.style import MARKERS, axes_or_new, plain

#: With more classes than these, a confusion matrix has no room for its counts, or its labels.
_MOST_COUNTED, _MOST_LABELLED = 20, 50


def plot_curves(
    x: Any,
    curves: Mapping[str, Any],
    xlabel: str,
    ylabel: str = "error (%)",
    *,
    log_x: bool = False,
    title: str = "",
    ax: Axes | None = None,
) -> Figure:
    """One named curve for each entry of `curves`. A single number is drawn as a level line.

    >>> fig = plot_curves([1, 2, 4], {"mixture": [18, 12, 9], "1-NN": 6.5}, "densities", log_x=True)
    """
    fig, ax = axes_or_new(ax)
    for index, (name, heights) in enumerate(curves.items()):
        if np.ndim(heights) == 0:
            ax.plot([np.min(x), np.max(x)], [heights, heights], "--", label=name)
        else:
            marker = MARKERS[index % len(MARKERS)]
            ax.plot(x, heights, marker=marker, ms=4, markevery=1 + len(x) // 25, label=name)
    if log_x:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        ax.xaxis.set_minor_formatter(NullFormatter())
        if len(x) <= 9:
            ax.set_xticks(x, [f"{value:.3g}" if value < 100 else f"{value:.0f}" for value in x])
            ax.minorticks_off()
    ax.set(xlabel=xlabel, ylabel=ylabel, title=title)
    ax.grid(alpha=0.25)
    if len(curves) > 1:
        ax.legend()
    return fig


def plot_bars(
    values: Mapping[Any, float],
    xlabel: str = "error (%)",
    *,
    title: str = "",
    fmt: str = "%.1f",
    ax: Axes | None = None,
) -> Figure:
    """One labelled bar for each entry of `values`, from the top down.

    >>> fig = plot_bars({"Euclidean": 5.6, "tangent": 3.0})
    """
    fig, ax = axes_or_new(ax, (6.5, 0.75 + 0.32 * len(values) + 0.25 * bool(title)))
    bars = ax.barh(range(len(values)), [float(value) for value in values.values()], height=0.65)
    ax.bar_label(bars, fmt=fmt, padding=3, size=9)
    ax.set_yticks(range(len(values)), [plain(name) for name in values])
    ax.set(xlabel=xlabel, title=title, ylim=(len(values) - 0.5, -0.5))
    ax.margins(x=0.1)
    return fig


class ConfusionMatrix:
    """Counts of true against predicted `classes` on `ax`. Names are cut to so many `letters`."""

    def __init__(self, ax: Axes, classes: Sequence[Any] | np.ndarray, letters: int = 16) -> None:
        self.ax, self.classes = ax, np.asarray(classes)
        count = len(self.classes)
        # The root keeps a few mistakes visible beside a full diagonal.
        self.image = ax.imshow(
            np.zeros((count, count)),
            cmap="Blues",
            norm=PowerNorm(0.5, 0, 1),
            interpolation="nearest",
            interpolation_stage="rgba",
        )
        self._counts = {
            (row, col): ax.text(col, row, "", ha="center", va="center", size=7.5)
            for row, col in (np.ndindex(count, count) if count <= _MOST_COUNTED else ())
        }
        if count <= _MOST_LABELLED:
            names = [plain(name, letters) for name in self.classes]
            size = 9 if count <= _MOST_COUNTED else 6
            upright = max(map(len, names)) <= 2
            ax.set_xticks(range(count), names, rotation=0 if upright else 90, size=size)
            ax.set_yticks(range(count), names, size=size)
        ax.set(xlabel="predicted class", ylabel="true class")

    def add_colorbar(self, **placing: Any) -> None:
        """Add the scale of counts. `placing` is passed to matplotlib's ``colorbar``."""
        ticks = MaxNLocator(5, integer=True)
        self.ax.figure.colorbar(self.image, label="images", ticks=ticks, **placing)

    def show(self, true: Any, predicted: Any) -> list[Artist]:
        """Count the pairs of labels. Return the artists that changed."""
        position = {label: index for index, label in enumerate(self.classes.tolist())}
        rows, cols = (
            [position[v] for v in np.asarray(each).tolist()] for each in (true, predicted)
        )
        counts = np.zeros((len(position), len(position)), int)
        np.add.at(counts, (rows, cols), 1)
        most = counts.sum(axis=1).max()
        self.image.set_data(counts)
        self.image.set_clim(0, most)
        for cell, text in self._counts.items():
            text.set_text(str(counts[cell] or ""))
            text.set_color("white" if counts[cell] > 0.35 * most else "black")
        return [self.image, *self._counts.values()]


def plot_confusion(true: Any, predicted: Any, *, title: str = "", ax: Axes | None = None) -> Figure:
    """How often each true label, (n,), was given each predicted label, (n,).

    >>> fig = plot_confusion(["cat", "dog", "dog"], ["cat", "cat", "dog"])
    """
    classes = np.union1d(true, predicted)
    side = min(9.0, 3.2 + 0.14 * len(classes))
    fig, ax = axes_or_new(ax, (side + 0.9, side))
    matrix = ConfusionMatrix(ax, classes)
    matrix.show(true, predicted)
    matrix.add_colorbar(ax=ax, shrink=0.8)
    ax.set_title(title)
    return fig

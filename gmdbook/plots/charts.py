"""Curves, bars and the confusion matrix. Each takes `ax`, and returns the figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullFormatter

from gmdbook.evaluation.outcomes import confusion_matrix
from gmdbook.plots.lettering import LINE_HEIGHT, ClassKey, text_width, wrapped
from gmdbook.plots.style import MARKERS, axes_or_new, figure, plain

#: Names are wrapped at this width, in inches.
_NAME_INCHES = 3.4
#: With more classes than these, a panel has no room for its counts, or a plot for its labels.
_MOST_COUNTED, _MOST_LABELLED = 20, 120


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
        name = plain(wrapped(name, _NAME_INCHES))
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
        # Named outright, since matplotlib would leave out a name that starts with an underscore.
        lines = ax.lines[-len(curves) :]
        ax.legend(lines, [str(line.get_label()) for line in lines])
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
    names = [wrapped(name, _NAME_INCHES) for name in values]
    height = len(names) * max(0.32, _tallest(names) + 0.05)
    fig, ax = axes_or_new(ax, (6.5, 0.75 + height + 0.25 * bool(title)))
    bars = ax.barh(range(len(values)), [float(value) for value in values.values()], height=0.65)
    ax.bar_label(bars, fmt=fmt, padding=3, size=9)
    ax.set_yticks(range(len(values)), map(plain, names))
    ax.set(xlabel=xlabel, title=title, ylim=(len(values) - 0.5, -0.5))
    ax.margins(x=0.1)
    return fig


def _tallest(names: list[str]) -> float:
    """The height in inches of the name with the most lines."""
    return max((name.count("\n") + 1 for name in names), default=1) * 9 * LINE_HEIGHT


class ConfusionMatrix:
    """Counts of true against predicted `classes` on `ax`.

    If a name has more `letters`, the classes are numbered, and ``key.legend`` names them.
    """

    def __init__(self, ax: Axes, classes: Sequence[Any] | np.ndarray, letters: int = 16) -> None:
        self.ax, self.classes = ax, np.asarray(classes)
        count, self.key = len(self.classes), ClassKey(self.classes, letters)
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
        fig: Any = ax.figure
        points = min(ax.get_position().size * fig.bbox.size / fig.dpi) * 72 / count
        size = float(np.clip(points / 1.2, 5, 9))
        # Numbers need not all be shown, since the ones between can be counted.
        step = int(np.ceil(1.1 * size / points)) if self.key.numbered else 1
        if self.key.numbered or count <= _MOST_LABELLED:
            names = [plain(self.key[name]) for name in self.classes[::step]]
            upright = max(text_width(name, size) for name in names) * 72 < points * step
            ax.set_xticks(range(0, count, step), names, rotation=0 if upright else 90, size=size)
            ax.set_yticks(range(0, count, step), names, size=size)
        ax.set(xlabel="predicted class", ylabel="true class")

    def add_colorbar(self, **placing: Any) -> None:
        """Add the scale of counts. `placing` is passed to matplotlib's ``colorbar``."""
        ticks = MaxNLocator(5, integer=True)
        self.ax.figure.colorbar(self.image, label="images", ticks=ticks, **placing)

    def show(self, true: Any, predicted: Any) -> list[Artist]:
        """Count the pairs of labels. Return the artists that changed."""
        counted = confusion_matrix(true, predicted)
        counts = counted.reindex(label=self.classes, predicted=self.classes, fill_value=0).values
        most = counts.sum(axis=1).max()
        self.image.set_data(counts)
        self.image.set_clim(0, most)
        for cell, text in self._counts.items():
            text.set_text(str(counts[cell] or ""))
            text.set_color(_ink(counts[cell], most))
        return [self.image, *self._counts.values()]


def plot_confusion(true: Any, predicted: Any, *, title: str = "", ax: Axes | None = None) -> Figure:
    """How often each true label, (n,), was given each predicted label, (n,).

    >>> fig = plot_confusion(["cat", "dog", "dog"], ["cat", "cat", "dog"])
    """
    classes = np.union1d(true, predicted)
    count, key = len(classes), ClassKey(classes, 12)
    names = [f"{name}  {key[name]}" if key.numbered else name for name in classes]
    names = [wrapped(name, _NAME_INCHES) for name in names] if count <= _MOST_LABELLED else []
    side = max(2.2 + 0.12 * min(count, 50), len(names) * (_tallest(names) + 0.04))
    beside = max(map(text_width, names), default=0.3)
    fig, ax = axes_or_new(ax, (side + beside + 1.5, side + 0.9 + (0 if key.numbered else beside)))
    matrix = ConfusionMatrix(ax, classes, 12)
    matrix.show(true, predicted)
    # Square cells would keep the layout from making room for the names.
    ax.set_aspect("auto")
    if names:
        ax.set_yticks(range(count), map(plain, names), size=9)
    if names and count > _MOST_COUNTED:
        counts = np.asarray(matrix.image.get_array())
        for row, col in np.argwhere(counts):
            colour = _ink(counts[row, col], counts.sum(axis=1).max())
            ax.text(col, row, counts[row, col], ha="center", va="center", size=6, color=colour)
    matrix.add_colorbar(ax=ax, shrink=min(0.8, 3 / side))
    ax.set_title(title)
    return fig


def _ink(count: Any, most: int) -> str:
    """The colour in which a count can be read on its cell."""
    return "white" if count > 0.35 * most else "black"


def plot_notice(words: str) -> Figure:
    """A sentence in place of a plot that has nothing to show."""
    fig, ax = figure(size=(4, 0.6))
    ax.set_axis_off()
    ax.text(0.5, 0.5, words, ha="center", va="center")
    return fig

"""Boxes and arrows."""

import itertools
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmdbook.plots.style import BLUE, GREY, figure


def draw_flow(ax: Axes, stages: Sequence[Sequence[str]]) -> None:
    """Columns of named boxes, each box joined to those of the next column."""
    frame = {"boxstyle": "round,pad=0.45", "facecolor": "#E3F1FA", "edgecolor": BLUE}
    columns = [
        [
            ax.text(x, (len(names) - 1) / 2 - y, name, ha="center", va="center", size=9, bbox=frame)
            for y, name in enumerate(names)
        ]
        for x, names in enumerate(stages)
    ]
    for before, after in itertools.pairwise(columns):
        for start, end in itertools.product(before, after):
            arrow = {"arrowstyle": "->", "color": GREY, "shrinkA": 5, "shrinkB": 5}
            ax.annotate("", (0, 0.5), (1, 0.5), xycoords=end, textcoords=start, arrowprops=arrow)
    half = max(map(len, stages)) / 2
    ax.set(xlim=(-0.45, len(stages) - 0.55), ylim=(-half, half))
    ax.set_axis_off()


def plot_flow(*stages: str | Sequence[str]) -> Figure:
    """`draw_flow` on a figure of its own. A stage is one name, or a list of names.

    >>> fig = plot_flow("image", ["classifier 1", "classifier 2"], "sum")
    """
    columns = [[stage] if isinstance(stage, str) else stage for stage in stages]
    fig, ax = figure(size=(8, 0.3 + 0.55 * max(map(len, columns))))
    draw_flow(ax, columns)
    return fig

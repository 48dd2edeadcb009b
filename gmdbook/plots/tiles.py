"""Grids of small images, drawn as one picture so that they redraw quickly."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmdbook.errors import GmdbookError
from gmdbook.plots.style import IMAGE_MAP, LABEL_FONTS, SIGNED_MAP, axes_or_new, plain

# The space between tiles, and above a tile for each line of its caption, in tile widths.
_GAP = 0.1
_LINE_INCHES = 0.18


class Tiles:
    """`rows` × `cols` places for images of one `shape` on `ax`, each with a caption above it.

    `signed` images get a diverging scale around zero. `colorbar` is the label of a colour bar.
    `limits` fixes the grey range, which otherwise follows the images. `lines` is the room for a
    caption. In a panel, return what `show` returns from ``draw``.

    >>> from gmdbook.plots.style import figure
    >>> tiles = Tiles(figure()[1], 1, 3, (8, 8))
    >>> changed = tiles.show(np.zeros((2, 8, 8)), ["before", "after"])
    """

    def __init__(
        self,
        ax: Axes,
        rows: int,
        cols: int,
        shape: Sequence[int],
        *,
        signed: bool = False,
        limits: tuple[float, float] | None = None,
        colorbar: str | None = None,
        row_labels: Sequence[object] = (),
        lines: int = 1,
    ) -> None:
        self.ax, self.rows, self.cols, self.shape = ax, rows, cols, (shape[0], shape[1])
        self._signed, self._limits = signed, limits
        height, width = self.shape
        fig: Any = ax.figure
        room = ax.get_position().size * fig.bbox.size / fig.dpi
        tile_inches = min(room[0] / cols, max(room[1] / rows, 0.5) * width / height)
        gap = max(1, round(_GAP * width))
        self._head = gap + round(lines * _LINE_INCHES / tile_inches * width)
        self._pitch = (height + self._head, width + gap)
        self._sheet = np.full((rows * self._pitch[0], cols * self._pitch[1] - gap), np.nan)
        self.image = ax.imshow(
            self._sheet,
            cmap=SIGNED_MAP if signed else IMAGE_MAP,
            interpolation="nearest",
            interpolation_stage="rgba",
        )
        self.image.set_clim(limits or (-1 if signed else 0, 1))
        self.captions = [
            ax.text(
                left + (width - 1) / 2,
                top - 0.5 - gap / 3,
                "",
                ha="center",
                va="bottom",
                size=9,
                family=LABEL_FONTS,
            )
            for top, left in map(self.corner, range(rows * cols))
        ]
        middles = [self.corner(row * cols)[0] + height / 2 for row in range(len(row_labels))]
        ax.set_yticks(middles, [plain(label) for label in row_labels])
        ax.set_xticks([])
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        if colorbar is not None:
            bar = fig.colorbar(self.image, ax=ax, shrink=0.8, pad=0.02, aspect=12)
            bar.set_label(colorbar, size=9)
            bar.ax.tick_params(labelsize=8)

    def corner(self, index: int) -> tuple[int, int]:
        """The (y, x) on the axes of the top left pixel of tile `index`, for drawing over it."""
        row, col = divmod(index, self.cols)
        return row * self._pitch[0] + self._head, col * self._pitch[1]

    def show(
        self, images: Any, captions: Sequence[object] = (), colours: Sequence[str] = ()
    ) -> list[Artist]:
        """Fill the places row by row; None leaves one empty. Return the artists that changed."""
        self._sheet[:] = np.nan
        for index, image in enumerate(images):
            if image is not None:
                top, left = self.corner(index)
                self._sheet[top : top + self.shape[0], left : left + self.shape[1]] = image
        self.image.set_data(self._sheet)
        values = self._sheet[np.isfinite(self._sheet)]
        if self._limits is None and values.size:
            reach = np.abs(values).max() or 1.0
            self.image.set_clim((-reach, reach) if self._signed else (values.min(), values.max()))
        for index, text in enumerate(self.captions):
            text.set_text(plain(captions[index]) if index < len(captions) else "")
            text.set_color(colours[index] if index < len(colours) else "black")
        return [self.image, *self.captions]


def plot_images(
    images: Any,
    captions: Sequence[object] = (),
    *,
    cols: int = 10,
    row_labels: Sequence[object] = (),
    title: str = "",
    signed: bool = False,
    limits: tuple[float, float] | None = None,
    colorbar: str | None = None,
    colours: Sequence[str] = (),
    ax: Axes | None = None,
) -> Figure:
    """Show `images`, (n, height, width) in rows of `cols`, or (rows, cols, height, width).

    `captions` stand above the images, row by row, and stay text whatever they hold. `signed`
    images get a diverging scale with a colour bar.

    >>> fig = plot_images(np.random.default_rng(0).random((2, 3, 8, 8)), row_labels=["a", "b"])
    """
    stack = np.asarray(images)
    if stack.ndim not in (3, 4) or not stack.size:
        raise GmdbookError(
            f"images must be (n, height, width) or rows of those; got {stack.shape}."
        )
    cols = stack.shape[1] if stack.ndim == 4 else min(cols, len(stack))
    stack = stack.reshape(-1, *stack.shape[-2:])
    rows = -(-len(stack) // cols)
    captions = np.asarray(captions).tolist()
    lines = max((str(caption).count("\n") + 1 for caption in captions), default=0)
    colorbar = "value" if signed and colorbar is None else colorbar
    margin = (
        0.2 + 0.9 * (colorbar is not None) + 0.075 * max(map(len, map(str, row_labels)), default=0)
    )
    tile = min(1.25, (8 - margin) / cols)
    tall = rows * (tile * stack.shape[1] / stack.shape[2] + lines * _LINE_INCHES)
    size = (max(cols * tile + margin, 0.085 * len(title)), tall + 0.2 + 0.3 * bool(title))
    fig, ax = axes_or_new(ax, size)
    options: dict[str, Any] = {"signed": signed, "limits": limits, "colorbar": colorbar}
    tiles = Tiles(ax, rows, cols, stack.shape[1:], row_labels=row_labels, lines=lines, **options)
    tiles.show(stack, captions, colours)
    ax.set_title(title)
    return fig

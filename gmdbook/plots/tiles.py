"""Grids of small images, drawn as one picture so that they redraw quickly."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmdbook.errors import GmdbookError
from gmdbook.inputs.arrays import in_order
from gmdbook.plots.colours import strongest_channel, to_rgb, value_range
from gmdbook.plots.lettering import fit_text, text_width, wrapped
from gmdbook.plots.style import IMAGE_MAP, LABEL_FONTS, SIGNED_MAP, axes_or_new, plain

#: The space between tiles in tile widths, and the height of a caption's line in inches.
_GAP, _LINE_INCHES = 0.1, 0.18
#: A last axis shorter than this, behind two that are not, holds channels and not pixels.
_LEAST_SIDE = 8
#: The widest that a row's label may be, in inches.
_LABEL_INCHES = 2.2


class Tiles:
    """`rows` × `cols` places for images of one `shape` on `ax`, each with a caption above it.

    `signed` images get a diverging scale around zero. `colorbar` is the label of a colour bar.
    `limits` fixes the range of values, which otherwise follows the images. Images with channels
    are drawn by `to_rgb`, or if `signed` by their strongest channel. `lines` is the room for a
    caption, which wraps and shrinks to fit. A panel's ``draw`` returns what `show` returns.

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
        self._size = rows * self._pitch[0], cols * self._pitch[1] - gap
        across = min(room[0] / self._size[1], max(room[1], 0.5) / self._size[0]) * self._pitch[1]
        self._caption_room = 0.96 * (across if cols > 1 else room[0]), lines
        self.image = ax.imshow(
            np.full(self._size, np.nan),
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
        ax.set_yticks(middles, [plain(wrapped(label, _LABEL_INCHES)) for label in row_labels])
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
        self,
        images: Any,
        captions: Sequence[object] = (),
        colours: Sequence[str] = (),
        limits: tuple[float, float] | None = None,
    ) -> list[Artist]:
        """Fill the places row by row; None leaves one empty. Return the artists that changed."""
        given = {n: np.asarray(image) for n, image in enumerate(images) if image is not None}
        limits = limits or self._limits or value_range(given.values())
        if self._signed and limits != self._limits:
            reach = max(np.abs(limits)) or 1.0
            limits = -reach, reach
        coloured = not self._signed and any(image.ndim == 3 for image in given.values())
        sheet = np.zeros((*self._size, 4)) if coloured else np.full(self._size, np.nan)
        for index, image in given.items():
            top, left = self.corner(index)
            place = sheet[top : top + self.shape[0], left : left + self.shape[1]]
            if coloured:
                place[:] = np.dstack(
                    [to_rgb(image, limits), np.isfinite(np.atleast_3d(image)[..., 0])]
                )
            else:
                place[:] = strongest_channel(image) if image.ndim == 3 else image
        self.image.set_data(sheet)
        self.image.set_clim(limits)
        for index, text in enumerate(self.captions):
            fit_text(text, captions[index] if index < len(captions) else "", *self._caption_room)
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
    channels: bool | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Show `images`, (n, height, width) in rows of `cols`, or (rows, cols, height, width).

    Either may have `channels` as a last axis, which need only be said if there are eight or more.
    `captions` stand above the images, row by row, and stay whole text whatever they hold. `signed`
    images get a diverging scale with a colour bar.

    >>> fig = plot_images(np.random.default_rng(0).random((2, 3, 8, 8)), row_labels=["a", "b"])
    """
    stack = np.asarray(in_order(images))
    if channels is None:
        short = stack.ndim == 4 and stack.shape[3] < _LEAST_SIDE <= min(stack.shape[1:3])
        channels = stack.ndim == 5 or short or "channel" in getattr(images, "dims", ())
    leading = stack.ndim - 2 - channels
    if leading not in (1, 2) or not stack.size:
        raise GmdbookError(
            f"images must be (n, height, width[, channels]) or rows of those; got {stack.shape}."
        )
    cols = stack.shape[1] if leading == 2 else min(cols, len(stack))
    stack = stack.reshape(-1, *stack.shape[leading:])
    rows = -(-len(stack) // cols)
    colorbar = "value" if signed and colorbar is None else colorbar
    beside = max((min(text_width(label), _LABEL_INCHES) for label in row_labels), default=0)
    margin = 0.2 + 0.9 * (colorbar is not None) + beside
    tile = min(1.25, (8 - margin) / cols)
    captions = [wrapped(caption, 0.9 * tile) for caption in np.asarray(captions).tolist()]
    lines = max((caption.count("\n") + 1 for caption in captions), default=0)
    title = wrapped(title, 7.8, 10)
    tall = rows * (tile * stack.shape[1] / stack.shape[2] + lines * _LINE_INCHES)
    heading = 0.3 + _LINE_INCHES * title.count("\n") if title else 0
    size = (max(cols * tile + margin, text_width(title, 10) + 0.2), tall + 0.2 + heading)
    own = ax is None
    fig, ax = axes_or_new(ax, size)
    if own:
        # Tiles plans its captions by the room, which the layout would give only when it draws.
        ax.set_position((0, 0, cols * tile / size[0], tall / size[1]))
        ax.set_in_layout(True)
    options: dict[str, Any] = {"signed": signed, "limits": limits, "colorbar": colorbar}
    tiles = Tiles(ax, rows, cols, stack.shape[1:], row_labels=row_labels, lines=lines, **options)
    tiles.show(stack, captions, colours)
    ax.set_title(title)
    return fig

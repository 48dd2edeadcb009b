"""The look of every plot. Nothing here touches pyplot or matplotlib's global settings."""

import io
import unicodedata
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

# Okabe and Ito's palette, whose colours stay apart under every common kind of colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW, BLACK, GREY = "#CC79A7", "#56B4E9", "#F0E442", "#000000", "#777777"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, BLACK, GREY)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

#: Colour maps for images, for values on both sides of zero, and for amounts.
IMAGE_MAP, SIGNED_MAP, AMOUNT_MAP = "gray", "RdBu_r", "viridis"

_EAST_ASIAN = {"Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"}
_EAST_ASIAN |= {"Microsoft YaHei", "Malgun Gothic", "PingFang SC", "Arial Unicode MS"}
#: The font families for users' labels: the usual one, then those installed for other scripts.
LABEL_FONTS = ["sans-serif", *sorted(_EAST_ASIAN.intersection(get_font_names()))]


class BookAxes(Axes):
    """Axes that keep the book's style, also after ``clear``."""

    def clear(self) -> None:
        super().clear()
        self.set_prop_cycle(color=COLOURS)
        self.spines[["top", "right"]].set_visible(False)
        self.tick_params(labelsize=9, labelfontfamily=LABEL_FONTS)

    def set_title(self, label: str, *args: Any, **kwargs: Any) -> Any:
        # A fixed height saves measuring every tick on each redraw.
        return super().set_title(
            label, *args, **{"fontsize": 10, "family": LABEL_FONTS, "y": 1.0, **kwargs}
        )

    def legend(self, *args: Any, **kwargs: Any) -> Any:
        return super().legend(*args, **{"fontsize": 9, "frameon": False, **kwargs})


class Picture(Figure):
    """A figure that a notebook shows when it is a cell's last value.

    It is an opaque card, so it reads the same in a light and a dark theme.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"dpi": 100, "layout": "constrained", **kwargs})
        FigureCanvasAgg(self)

    def add_subplot(self, *args: Any, **kwargs: Any) -> Any:
        if not kwargs.keys() & {"projection", "polar"}:
            kwargs.setdefault("axes_class", BookAxes)
        return super().add_subplot(*args, **kwargs)

    def place(self, left: float, bottom: float, width: float, height: float) -> Any:
        """Add axes at a fixed position, given in inches."""
        across, up = self.get_size_inches()
        box = (left / across, bottom / up, width / across, height / up)
        return self.add_axes(box, axes_class=BookAxes)

    def __repr__(self) -> str:
        # This stands in for the picture where it cannot be seen.
        words = [self.get_suptitle()]
        for ax in self.axes:
            words += [ax.get_title(), ax.get_xlabel(), ax.get_ylabel()]
        return (
            f"Picture: {'; '.join(dict.fromkeys(filter(None, words))) or 'described in the text'}"
        )

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png", bbox_inches="tight", metadata={"Software": None})
        return stream.getvalue()


def figure(
    rows: int = 1, cols: int = 1, size: tuple[float, float] = (8, 3), **options: Any
) -> tuple[Picture, Any]:
    """A figure of `size` inches and its axes, as ``pyplot.subplots`` gives them.

    >>> fig, (left, right) = figure(1, 2, width_ratios=[2, 1])
    >>> fig.canvas.get_width_height()
    (800, 300)
    """
    picture = Picture(figsize=size)
    return picture, picture.subplots(rows, cols, **options)


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6, 3.2)) -> tuple[Any, Axes]:
    """The figure of `ax` and `ax` itself, or a new pair."""
    return figure(size=size) if ax is None else (ax.figure, ax)


def plain(text: object) -> str:
    r"""A user's text as matplotlib shows it literally.

    >>> print(plain("costs $1 to $2"))
    costs \$1 to \$2
    """
    whole = unicodedata.normalize("NFC", str(text))
    shown = "".join(each if each.isprintable() or each == "\n" else "�" for each in whole)
    return shown.replace("$", r"\$")

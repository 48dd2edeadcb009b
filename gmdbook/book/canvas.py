"""The canvas that panels draw on: Agg, with quicker lettering.

Matplotlib lays out and rasterises each text anew on every redraw, which is most of a panel's time.
Here Pillow sets plain text in the same font, and the result is kept.
"""

import functools
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFont


@functools.lru_cache(64)
def _font(properties: FontProperties, dpi: float) -> ImageFont.FreeTypeFont:
    size = properties.get_size_in_points() * dpi / 72
    return ImageFont.truetype(str(findfont(properties)), size, layout_engine=ImageFont.Layout.BASIC)


@functools.lru_cache(4096)
def _lettering(text: str, font: ImageFont.FreeTypeFont) -> tuple[np.ndarray, int, int]:
    """The ink's coverage from its lowest row up, and its left and lower edge from the baseline."""
    left, top, right, bottom = map(int, font.getbbox(text, anchor="ls"))
    sheet = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(sheet).text((-left, -top), text, 255, font, "ls")
    return np.asarray(sheet)[::-1], left, bottom


def _is_plain(text: str) -> bool:
    """Whether `text` has no East Asian letters, which need matplotlib's search of several fonts."""
    return max(text, default="") < "\u2e80"


class _Renderer(RendererAgg):
    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        if ismath or not _is_plain(s):
            return super().get_text_width_height_descent(s, prop, ismath)
        ink, _, descent = _lettering(s, _font(prop.copy(), self.dpi))
        return ink.shape[1], ink.shape[0], descent

    def draw_text(  # type: ignore[override]
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, **options: Any
    ) -> None:
        if angle or options.get("ismath") or not _is_plain(s):
            super().draw_text(gc, x, y, s, prop, angle, **options)
            return
        ink, left, descent = _lettering(s, _font(prop.copy(), self.dpi))
        *colour, opacity = gc.get_rgb()
        stamp = np.empty((*ink.shape, 4), np.uint8)
        stamp[..., :3], stamp[..., 3] = np.multiply(colour, 255), ink * opacity
        if stamp.size:
            self.draw_image(gc, round(x) + left, round(self.height - y) - descent, stamp)


class QuickCanvas(FigureCanvasAgg):
    """An Agg canvas for a figure that is drawn again and again."""

    _made_for: tuple[float, ...] = ()

    def get_renderer(self) -> RendererAgg:
        wanted = (*self.get_width_height(physical=True), self.figure.dpi)
        if wanted != self._made_for:
            self.renderer, self._made_for = _Renderer(*wanted), wanted
        return self.renderer

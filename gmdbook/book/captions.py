"""Lettering a panel's changing texts with Pillow.

Matplotlib lays out and rasterises a text anew each time, which would be half of a panel's time.
"""

import functools
import re

from matplotlib.artist import Artist
from matplotlib.colors import to_hex
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.text import Text
from PIL import Image, ImageDraw, ImageFont

#: Formulas, and the scripts that need shaping or another font, are left to matplotlib.
_NOT_PLAIN = re.compile("[$\u0590-\u1dff\u2e80-\U0010ffff]")
#: How much of a text's width lies left of its anchor, or of its height below it.
_SHARES = {"left": 0, "bottom": 0, "baseline": 0, "center": 0.5, "right": 1, "top": 1}


def is_caption(artist: Artist) -> bool:
    """Whether `artist` is upright, plain text with nothing around it, which `letter` can draw."""
    return (
        type(artist) is Text
        and not (artist.get_rotation() or artist.get_bbox_patch() or artist.get_path_effects())
        and artist.get_verticalalignment() in _SHARES
        and not _NOT_PLAIN.search(artist.get_text())
    )


def letter(picture: Image.Image, text: Text, dpi: float) -> None:
    """Draw `text` on the `picture` of its figure."""
    if not (text.get_text() and text.get_visible()):
        return
    font = _font(text.get_fontweight(), float(text.get_fontsize()) * dpi / 72)
    (ascent, descent), lines = font.getmetrics(), text.get_text().split("\n")
    x, y = text.get_transform().transform(text.get_unitless_position())
    across, up = text.get_horizontalalignment(), text.get_verticalalignment()
    pitch = ascent + descent
    bottom = picture.height - y + _SHARES[up] * pitch * len(lines) + descent * (up == "baseline")
    for number, line in enumerate(lines, -len(lines)):
        words = [_ink(word, font) for word in re.findall(r"\S+|\s", line)]
        left = round(x - _SHARES[across] * sum(word.width for word in words))
        for word in words:
            picture.paste(to_hex(text.get_color()), (left, round(bottom) + number * pitch), word)
            left += word.width


@functools.cache
def _font(weight: str | int, pixels: float) -> ImageFont.FreeTypeFont:
    path = str(findfont(FontProperties(weight=weight)))
    return ImageFont.truetype(path, pixels, layout_engine=ImageFont.Layout.BASIC)


@functools.lru_cache(4096)
def _ink(word: str, font: ImageFont.FreeTypeFont) -> Image.Image:
    """Words are kept one by one, since most of a caption stays when its numbers change."""
    mask = Image.new("L", (round(font.getlength(word)), sum(font.getmetrics())))
    ImageDraw.Draw(mask).text((0, 0), word, 255, font)
    return mask

"""Fitting users' labels and file names into a picture without cutting them."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from matplotlib.font_manager import FontProperties, findfont
from matplotlib.text import Text
from PIL import ImageFont

from gmdbook.plots.style import plain

#: The height of a line of lettering, in inches per point of its size.
LINE_HEIGHT = 1.2 / 72
#: Smaller lettering cannot be read.
_SMALLEST = 5.0
#: A word with the marks after it, behind which a line may break.
_WORD = re.compile(r"[^ _/\\-]+[ _/\\-]*|[ _/\\-]+")


def text_width(text: object, size: float = 9) -> float:
    """The width in inches of the longest line of `text`, in letters of `size` points."""
    return max(sum(map(_letter_width, line)) for line in str(text).split("\n")) * size / 72


@functools.cache
def _letter_width(letter: str) -> float:
    """As a share of the font's size. East Asian letters come from other fonts, and are square."""
    return 1.0 if unicodedata.east_asian_width(letter) in "WF" else _font().getlength(letter) / 100


@functools.cache
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(findfont(FontProperties())), 100)


def wrapped(text: object, inches: float, size: float = 9) -> str:
    """All of `text`, in lines of at most so many `inches`. They break between words if they can.

    >>> print(wrapped("Tomato___Early_blight", 1))
    Tomato___
    Early_blight
    """
    lines = []
    for paragraph in unicodedata.normalize("NFC", str(text)).split("\n"):
        line = ""
        for word in _WORD.findall(paragraph):
            for piece in [word] if text_width(word.rstrip(), size) <= inches else word:
                if line and text_width((line + piece).rstrip(), size) > inches:
                    lines.append(line.rstrip())
                    line = ""
                line += piece
        lines.append(line)
    return "\n".join(lines)


def fit_text(artist: Text, text: object, inches: float, lines: int = 1, size: float = 9) -> None:
    """Give `artist` all of `text`, wrapped, and as small as the room of `lines` lines demands.

    The room is never less than the text's own lines. What does not fit even then overflows.
    """
    room = max(lines, str(text).count("\n") + 1) * size
    shown = wrapped(text, inches, size)
    while (shown.count("\n") + 1) * size > room and size > _SMALLEST:
        size -= 0.5
        shown = wrapped(text, inches, size)
    artist.set(text=plain(shown), fontsize=size)


class ClassKey:
    """Short names for `classes`: their own if all have at most `letters`, and else numbers.

    ``legend`` then says which number is which class, for a panel's footer. Otherwise it is empty.

    >>> key = ClassKey(["lymphocyte", "monocyte"], letters=4)
    >>> key["monocyte"], key.legend
    ('#2', '#1 lymphocyte · #2 monocyte')
    """

    def __init__(self, classes: Iterable[Any], letters: int) -> None:
        names = [str(name) for name in classes]
        self.numbered = any(len(name) > letters for name in names)
        self._short = {name: f"#{n}" for n, name in enumerate(names, 1)} if self.numbered else {}
        self.legend = " · ".join(f"{short} {name}" for name, short in self._short.items())

    def __getitem__(self, label: Any) -> str:
        return self._short.get(str(label), str(label))

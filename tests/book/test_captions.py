import numpy as np
import pytest
from PIL import Image

from gmdbook import book
from gmdbook.book.captions import is_caption, letter


def inked_box(picture):
    rows, cols = np.nonzero(np.asarray(picture)[..., 1] < 160)
    return np.array([rows.min(), rows.max(), cols.min(), cols.max()])


@pytest.mark.parametrize("words", ["μ moved: 7→9", "pomme rouge\nd = 0.25"])
@pytest.mark.parametrize(
    "look",
    [
        {"ha": "center", "va": "bottom", "size": 9},
        {"ha": "center", "va": "center", "weight": "bold"},
        {"ha": "right", "va": "baseline", "color": "red"},
        {"ha": "left", "va": "top"},
    ],
)
def test_a_caption_stands_where_matplotlib_would_put_it(words, look):
    fig, ax = book.figure(size=(3, 1.5))
    ax.set_axis_off()
    text = ax.text(0.5, 0.5, words, **look)
    fig.canvas.draw()
    picture = Image.new("RGB", (300, 150), "white")
    assert is_caption(text)
    letter(picture, text, fig.dpi)
    assert np.abs(inked_box(picture) - inked_box(fig.canvas.buffer_rgba())).max() <= 4


def test_what_needs_more_than_plain_letters_is_left_to_matplotlib():
    _, ax = book.figure()
    texts = [ax.text(0, 0, words) for words in ("$x_1$", "猫", "قط")]
    texts += [
        ax.text(0, 0, "a", rotation=90),
        ax.text(0, 0, "a", bbox={}),
        ax.annotate("a", (0, 0)),
    ]
    assert not any(map(is_caption, texts))

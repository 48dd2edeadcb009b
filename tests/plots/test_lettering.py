"""Long labels stay whole and apart, and colour stays colour."""

import itertools

import numpy as np
import pytest
import xarray as xr

import gmdbook as gb
from gmdbook import book
from gmdbook.plots.colours import shown_range, to_rgb
from gmdbook.plots.lettering import text_width, wrapped

NAMES = np.array(
    [
        "Tomato___Spider_mites Two-spotted_spider_mite",
        "éosinophile à noyau segmenté, lymphocyte",
        "éosinophile à noyau segmenté, monocyte",
        "W" * 30,
    ]
)


def drawn(fig):
    fig.canvas.draw()
    axes = [ax for ax in fig.axes if ax.get_visible()]
    texts = [text for ax in axes for text in (*ax.texts, *ax.get_yticklabels() * ax.axison)]
    return [text for text in texts if text.get_text() and text.get_visible()]


def squeezed(text):
    return "".join(text.split())


def plots(digits):
    files = np.char.add(NAMES, "/image 1.png")
    images = xr.DataArray(digits[0][:4], {"file": ("sample", files)}, ("sample", "row", "col"))
    model = gb.NeighborsClassifier().fit(images, NAMES)
    yield book.plot_images(images, NAMES)
    yield book.plot_images(images.values[:, None], row_labels=NAMES)
    yield book.plot_bars(dict.fromkeys(NAMES, 1))
    yield book.plot_confusion(NAMES, NAMES[::-1])
    yield book.plot_mistakes(images, NAMES, NAMES[::-1], files)
    yield book.plot_explanation(model.explain(images[0]))
    yield book.plot_neighbors(model, images[:2], NAMES[:2])


def check_whole_and_apart(fig, names):
    texts = drawn(fig)
    assert all(any(squeezed(name) in squeezed(t.get_text()) for t in texts) for name in names), fig
    boxes = [text.get_window_extent() for text in texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2)), fig
    assert all(fig.bbox.padded(1).contains(*corner) for box in boxes for corner in box.corners())


def test_long_labels_are_whole_inside_the_figure_and_apart(digits):
    for fig in plots(digits):
        check_whole_and_apart(fig, NAMES)


def test_an_explanation_shows_the_views_or_the_fit_whichever_decided(digits):
    shown = gb.NeighborsClassifier().fit(digits[0][:4], NAMES).explain(digits[0][1])
    leads = {f"view {n}": n - 2.0 for n in range(9)}
    shown = shown.assign(
        evidence=shown.image - 0.3,
        contribution=shown.distance,
        runner_up=NAMES[2],
        lead=xr.DataArray(list(leads.values()), {"member": list(leads)}),
    )
    by_views, by_fit = (
        book.plot_explanation(shown.assign(aligned_decided=decided)) for decided in (False, True)
    )
    check_whole_and_apart(by_views, NAMES)
    words = [text.get_text() for text in drawn(by_views)]
    assert sum(float(word) for word in words if word[0] in "+-") == sum(leads.values())
    assert ("view 8" in words, "residual" in words) == (True, False)
    words = [text.get_text() for text in drawn(by_fit)]
    assert ("view 8" in words, "residual" in words) == (False, True)


def test_a_confusion_matrix_names_each_of_43_classes():
    names = [f"end of the speed limit of {n} km/h für Lastwagen" for n in range(43)]
    check_whole_and_apart(book.plot_confusion(names, np.roll(names, 1)), names)


@pytest.mark.parametrize("text", [*NAMES, "淋巴细胞" * 9, "a\n\nb"])
def test_wrapping_loses_nothing_and_fits(text):
    assert squeezed(wrapped(text, 0.8)) == squeezed(text)
    assert text_width(wrapped(text, 0.8)) <= 0.8


@pytest.mark.parametrize("white", [1.0, 255])
def test_colour_is_drawn_as_colour(white):
    images = np.zeros((2, 8, 8, 3), type(white))
    images[0, ..., 0] = images[1, ..., 2] = white
    for fig in book.plot_images(images), book.plot_mistakes(images, [0, 1], [1, 0]):
        sheet = fig.axes[0].images[0].get_array()
        assert (sheet[-1, 0].tolist(), sheet[-1, -1].tolist()) == ([1, 0, 0, 1], [0, 0, 1, 1])


@pytest.mark.parametrize("count", [2, 4, 5, 9])
def test_each_channel_of_a_composite_has_its_own_colour_and_all_make_white(count):
    assert len(np.unique(to_rgb(np.eye(count)[None])[0], axis=0)) == count
    np.testing.assert_allclose(to_rgb(np.ones((1, 1, count)), (0, 1)), 1, rtol=1e-6)


def test_usual_codings_are_shown_unstretched():
    ranges = [shown_range([np.array(values)]) for values in ([0.3, 0.6], [40, 90], [7, 4000])]
    assert ranges == [(0, 1), (0, 255), (7, 4000)]

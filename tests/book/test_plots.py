"""The common plots, the explanations, the pad and the stored results."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gmdbook as gb
from gmdbook import book
from gmdbook.book.pad import Pad, render_strokes
from gmdbook.book.results import misses, select, stored
from gmdbook.plots.explanations import ExplanationView

# Matplotlib would take the first for a formula, and fail to parse it.
ODD_LABELS = np.array([r"$\nope{$", "<b>&", "_under\tscore"])


@pytest.fixture(scope="module")
def data():
    return book.load_corpus("sample", 16).subset(300, 50)


def texts(fig):
    fig.canvas.draw()
    return [text.get_text() for ax in fig.axes for text in ax.texts if text.get_text()]


def test_users_text_stays_text_in_every_plot(data):
    images = xr.DataArray(
        data.X_train[:3], {"file": ("sample", ODD_LABELS)}, ("sample", "row", "col")
    )
    model = gb.NeighborsClassifier().fit(images, ODD_LABELS)
    for fig in (
        book.plot_images(images, images.file),
        book.plot_bars(dict.fromkeys(ODD_LABELS, 1)),
        book.plot_confusion(ODD_LABELS, ODD_LABELS[::-1]),
        book.plot_mistakes(images, ODD_LABELS, ODD_LABELS[::-1], ODD_LABELS, [0.5] * 3),
        book.plot_explanation(model.explain(images[0])),
        book.plot_neighbors(model, images, ODD_LABELS),
    ):
        assert fig._repr_png_().startswith(b"\x89PNG")


def test_the_confusion_matrix_has_true_classes_in_rows():
    fig = book.plot_confusion(["a", "a", "b"], ["b", "b", "b"])
    assert fig.axes[0].images[0].get_array().tolist() == [[0, 2], [0, 1]]


def test_a_confusion_matrix_of_many_classes_leaves_out_its_counts():
    assert texts(book.plot_confusion(np.arange(200), np.arange(200))) == []


def test_the_sheet_shows_the_surest_mistakes_first(data):
    fig = book.plot_mistakes(
        data.X_test[:4], [1, 2, 3, 4], [1, 5, 6, 7], None, [1, 0.2, 0.9, 0.5], 2
    )
    assert texts(fig) == ["3 → 6\n90% sure", "4 → 7\n50% sure"]
    assert texts(book.plot_mistakes(data.X_test[:1], [1], [1])) == ["0 of 1 images are misread"]


def test_arrows_point_the_way_that_the_reference_moved(data):
    model = gb.NeighborsClassifier(gb.Tangent()).fit(data.X_train[:1], ["only"])
    explanation = model.explain(np.roll(data.X_train[0], 1, axis=1))
    view = ExplanationView(explanation)
    view.show(explanation)
    moving = view.arrows.U != 0
    assert view.arrows.U[moving].mean() == pytest.approx(1, abs=0.3)
    assert abs(view.arrows.V[moving].mean()) < 0.2


def test_an_explanation_of_plain_features_is_refused():
    model = gb.NeighborsClassifier().fit([[0, 0], [1, 1]], [0, 1])
    with pytest.raises(gb.GmdbookError, match="image_shape"):
        book.plot_explanation(model.explain([0, 1]))


@pytest.mark.parametrize("coded", [lambda x: x, lambda x: 255 - 255 * x])
def test_drawings_are_recognised_in_any_grey_coding(data, coded):
    model = gb.NeighborsClassifier(gb.Tangent("both")).fit(coded(data.X_train), data.y_train)
    drawn = [
        render_strokes(strokes, coded(data.X_train)) for strokes in (Pad().value, Pad.examples[0])
    ]
    assert model.predict(drawn).tolist() == [3, 7]


def test_a_miss_is_a_published_error_below_the_interval_or_half_a_point_lower():
    cells = {
        "value": 3.0,
        "low": [2.9, 2, 2.5, 2.5, np.nan],
        "published": [2.7, 2.3, 2.6, 4, np.nan],
        "unit": "% error",
    }
    assert misses(pd.DataFrame(cells | {"stand_in": False})).tolist() == [
        True,
        True,
        False,
        False,
        False,
    ]
    assert not misses(pd.DataFrame(cells | {"stand_in": True})).any()


@pytest.mark.parametrize("name", gb.experiments.result_names())
def test_every_stored_result_can_be_drawn(name):
    fig = book.plot_results(name)
    drawn = np.concatenate([line.get_xydata().ravel() for line in fig.axes[0].lines])
    assert np.isin(select(name)["value"], drawn).all()
    assert ("Stand-in" in fig.get_suptitle()) == bool(select(name).attrs["stand_in_for"])


def test_picking_cells_that_do_not_exist_is_refused():
    with pytest.raises(gb.GmdbookError, match="no cell"):
        book.plot_results("sample", tangents="neither")


def test_the_results_panel_filters_and_sorts():
    panel = book.comparisons.results_panel().set(corpus="sample")
    assert set(panel.result["result"]) == {"sample", "written-numbers"}
    assert len(panel.set(words="tangents").result) == 4
    assert panel.result["value"].is_monotonic_increasing
    assert "exact search" in panel.text.value
    assert panel.set(words="BOTH").result["value"].tolist() == [stored("sample", tangents="both")]


def test_memories_that_never_disagree_give_a_notice(data):
    memory = gb.AssociativeMemoryClassifier().fit(data.X_train, data.y_train)
    assert "no image" in texts(book.memory.plot_disagreements(memory, memory, data))[0]

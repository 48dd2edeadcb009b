import base64
import io
import threading
import time

import nbformat
import numpy as np
import pytest
from PIL import Image

from gmdbook import GmdbookError, book
from gmdbook.book import stills
from gmdbook.book.controls import with_readout


def line_panel(compute=lambda slope: slope, quick=True, **options):
    fig, ax = book.figure(size=(3, 2))
    (line,) = ax.plot([0.2, 0.8], [0.2, 0.8])
    ax.set(xlim=(0, 1), ylim=(0, 1))

    def draw(slope):
        line.set_ydata([0.2, 0.2 + slope / 20])
        return [line] if quick else None

    return book.Panel(fig, {"slope": book.slider(1, 0, 9)}, compute, draw, **options)


def move_in_browser(panel, slope):
    panel.controls["slope"].set_state({"value": slope})


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)))


def refuse_five(slope):
    if slope == 5:
        raise GmdbookError("<b>five</b> & more")
    return slope


def test_a_change_from_python_is_shown_at_once():
    panel = line_panel()
    before = panel.png
    panel.controls["slope"].value = 7
    assert panel.result == 7
    assert panel.png != before
    assert panel.status.value == ""


def test_repainting_the_changed_artists_equals_a_full_redraw():
    quick, full = line_panel(), line_panel(quick=False)
    for slope in (9, 3, 6):
        assert np.array_equal(pixels(quick.set(slope=slope).png), pixels(full.set(slope=slope).png))


def test_the_still_follows_the_panel_with_its_values_and_footer(monkeypatch):
    shown = []
    for name in ("display", "update_display"):
        monkeypatch.setattr(stills, name, lambda bundle, **_: shown.append(bundle))
    panel = line_panel(footer=lambda slope: f"<{slope}>")
    panel._ipython_display_()
    panel.set(slope=7)
    outputs = [nbformat.v4.new_output("display_data", bundle) for bundle in (shown[0], shown[-1])]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=outputs)])
    stills.freeze(notebook)
    picture, caption = (output.data for output in notebook.cells[0].outputs)
    assert base64.b64decode(picture["image/png"]) == panel.png
    assert "slope = 7" in caption["text/html"] and "&lt;7&gt;" in caption["text/html"]


def test_a_slider_over_a_list_has_a_readout_that_cannot_be_typed_in():
    slider, readout = with_readout(book.choice([1, 8], slide=True)).children
    slider.value = 8
    assert (slider.readout, readout.value) == (False, "8")


@pytest.mark.parametrize(("value", "shown"), [(None, "low"), (0.1, "low"), (0.9, "high")])
def test_a_slider_over_a_list_shows_the_value_that_it_starts_at(value, shown):
    control = book.choice({"low": 0.1, "high": 0.9}, value, slide=True)
    assert with_readout(control).children[1].value == shown


def test_an_error_from_python_is_raised_and_shown_as_text():
    panel = line_panel(refuse_five)
    with pytest.raises(GmdbookError, match="five"):
        panel.controls["slope"].value = 5
    assert "&lt;b&gt;five&lt;/b&gt; &amp; more" in panel.status.value
    assert panel.set(slope=2).status.value == ""


def test_an_error_after_a_move_in_the_browser_is_shown():
    panel = line_panel(refuse_five)
    move_in_browser(panel, 5)
    panel.wait()
    assert "five" in panel.status.value
    assert panel.result == 1


def test_a_panel_that_cannot_draw_its_first_picture_fails_its_cell():
    with pytest.raises(ZeroDivisionError):
        line_panel(lambda slope: slope / 0)


def test_slow_work_shows_busy_and_stale_updates_are_dropped():
    started, release, computed, drawn = threading.Event(), threading.Event(), [], []

    def compute(slope):
        computed.append(slope)
        if slope == 2:
            started.set()
            release.wait(10)
        return slope

    panel = line_panel(compute, footer=lambda slope: drawn.append(slope) or "")
    move_in_browser(panel, 2)
    assert started.wait(10)
    for slope in (3, 4, 5):
        move_in_browser(panel, slope)
    assert "Working" in panel.status.value
    time.sleep(0.35)
    release.set()
    panel.wait()
    assert (computed, drawn, panel.status.value) == ([1, 2, 5], [1, 5], "")


def test_the_footer_stays_text():
    assert "&lt;script&gt;" in line_panel(footer=lambda _: "<script>").text.value


def test_set_names_an_unknown_control():
    with pytest.raises(GmdbookError, match="'slope'"):
        line_panel().set(slant=2)


def test_a_sweep_visits_every_kind_of_control_and_restores_it():
    seen = []
    controls = {
        "whole": book.slider(1, 0, 4),
        "log": book.log_slider(1, 0.1, 100),
        "menu": book.choice({"one": 1, "two": 2}),
        "box": book.toggle(),
    }
    fig, _ = book.figure(size=(1, 1))
    panel = book.Panel(fig, controls, lambda **values: seen.append(values), lambda _: None)
    start = panel.values
    assert panel.sweep() == dict.fromkeys(controls, 1)
    assert panel.values == start
    visited = {name: {values[name] for values in seen} for name in controls}
    assert visited["whole"] == {0, 1, 2, 4}
    assert (min(visited["log"]), max(visited["log"])) == pytest.approx((0.1, 100))
    assert (visited["menu"], visited["box"]) == ({1, 2}, {False, True})

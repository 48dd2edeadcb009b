"""The marking panel, from Python and in a real JupyterLab."""

import shutil
import sys

import nbformat
import numpy as np
import pandas as pd
import pytest
from lab_server import running_lab
from marked_scenes import blobs
from PIL import Image
from playwright.sync_api import expect

import gmdbook as gb
from gmdbook.book.marking import Marker

SCENE, TRUTH = blobs(3, count=12, colour=False)
DISCS = TRUTH[TRUTH.label == "disc"].values[:, 1:].astype(float)
ODD = "=<b>$x$</b>, Größe"
IDLE = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
PATIENCE = {"timeout": 180_000}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scenes").mkdir()
    for name in "ab":
        Image.fromarray((255 * SCENE).astype(np.uint8)).save(tmp_path / "scenes" / f"{name}.png")
    return tmp_path / "scenes"


def test_every_change_is_saved_undone_and_taken_up_again(folder, tmp_path):
    table = tmp_path / "marks.csv"
    panel = Marker(folder, table, [ODD])
    panel.draw(-5, 10, 20, 20)
    panel.draw(40, 40, 9, 9)
    panel.remove(panel.marks[0].id)
    panel.file.value = "b.png"
    panel.declare_empty()
    _, (first, second) = gb.read_scenes(folder, table)
    assert (first.label, first.top, second.sizes["object"]) == (ODD, 40, 0)
    panel.undo()
    panel.undo()
    assert panel.file.value == "a.png"
    again = Marker(folder, table)
    assert [(box.label, box.place) for box in again.marks] == [
        (ODD, [0, 10, 15, 20]),
        (ODD, [40, 40, 9, 9]),
    ]
    assert "<b>" not in again.legend.value and list(again.store.marks) == ["a.png"]


def test_no_table_is_spoiled(folder, tmp_path, monkeypatch):
    table = tmp_path / "marks.csv"
    table.write_text("file,label,top,left,height,width,note\na.png,cell,1,1,9,9,mine\n")
    with pytest.raises(gb.GmdbookError, match="start="):
        Marker(folder, table)
    panel, rival = (Marker(folder, tmp_path / "new.csv", start=table) for _ in range(2))
    panel.draw(20, 20, 9, 9)
    saved = (tmp_path / "new.csv").read_text()
    assert saved.count("cell") == 2
    with pytest.raises(gb.GmdbookError, match="changed by something else"):
        rival.draw(50, 50, 9, 9)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(gb.GmdbookError, match="No space"):
        panel.draw(50, 50, 9, 9)
    assert (tmp_path / "new.csv").read_text() == saved and len(panel.marks) == 2


@pytest.mark.browser
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_mark_some_see_the_rest_found_and_correct_them(page, folder, tmp_path):
    def on_screen(row, col):
        frame = canvas.bounding_box()
        zoom = frame["width"] / SCENE.shape[1]
        return frame["x"] + col * zoom, frame["y"] + row * zoom

    def drag(start, stop):
        page.mouse.move(*on_screen(*start))
        page.mouse.down()
        page.mouse.move(*on_screen(*stop), steps=2)
        page.mouse.up()

    def saved(count):
        expect(canvas.locator(".mark")).to_have_count(count, **PATIENCE)
        return pd.read_csv(table).values[:, 2:].tolist()

    table = tmp_path / "marks.csv"
    code = (
        f"import gmdbook as gb\ngb.book.marking.Marker({str(folder)!r}, {str(table)!r}, ['cell'])"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    (tmp_path / "chapters").mkdir()
    nbformat.write(notebook, tmp_path / "chapters/mark.ipynb")
    panel, command = page.locator(".gmdbook-marker"), [sys.executable, "-m", "gmdbook"]
    canvas = panel.get_by_label("Scene to mark")
    with running_lab(command, tmp_path, "--LabApp.expose_app_in_browser=True") as lab:
        page.set_viewport_size({"width": 1300, "height": 1000})
        page.goto(lab.url("lab/tree/mark.ipynb"))
        page.wait_for_function(IDLE)
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})")
        expect(canvas).to_be_visible(**PATIENCE)
        panel.get_by_role("button", name="Find the rest").click()
        expect(panel.get_by_role("alert")).to_contain_text("at least 3", **PATIENCE)

        for box in DISCS[:4]:
            drag(box[:2], box[:2] + box[2:])
        assert saved(4) == DISCS[:4].tolist()
        panel.get_by_role("button", name="Find the rest").click()
        suggestions = canvas.locator(".suggestion")
        expect(suggestions.first).to_be_visible(**PATIENCE)
        count, middles = suggestions.count(), DISCS[:, :2] + DISCS[:, 2:] / 2
        assert count >= 4 and len(saved(4)) == 4

        page.mouse.click(*on_screen(*middles[4]), button="right")
        expect(suggestions).to_have_count(count - 1, **PATIENCE)
        page.mouse.click(*on_screen(*middles[5]))
        expect(canvas.locator(".handle")).to_have_count(4, **PATIENCE)
        top, left, height, width = saved(5)[4]
        drag((top, left), (top + 3, left + 2))
        panel.get_by_role("button", name="Accept all").click()
        assert saved(count + 3)[4] == [top + 3, left + 2, height - 3, width - 2]
        canvas.press("Delete")
        assert len(saved(count + 2)) == count + 2

"""The bench in a real JupyterLab, driven through chromium, and through a restart of its kernel."""

import sys

import nbformat
import pytest
from lab_server import running_lab
from playwright.sync_api import expect

from gmdbook.labelling.label_file import LabelFile

pytestmark = pytest.mark.browser

PATIENCE = 180_000
IDLE = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
RUN = "jupyterapp.commands.execute('notebook:run-all-cells').then(() => {})"
RESTART = "jupyterapp.shell.currentWidget.sessionContext.restartKernel()"
ODD = "<b>$4$</b> & Größe"


def test_mouse_and_keys_through_a_restart(page, truth, tmp_path):
    def saved():
        return LabelFile(tmp_path / "scans-labels.csv", {}).read().labels()

    def wait_for(count):
        expect(bench.get_by_role("status")).to_contain_text(f"{count} of 60", timeout=PATIENCE)

    def offered():
        return cards.locator("small").all_inner_texts()

    folder = str(tmp_path / "scans")
    code = f"import gmdbook as gb\ngb.LabellingBench({folder!r}, classes=['zero'], batch=9)"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    (tmp_path / "chapters").mkdir()
    nbformat.write(notebook, tmp_path / "chapters/bench.ipynb")
    names = {"zero": "zero", "one": "one", "four": ODD}
    bench = page.locator(".gmdbook-bench")
    cards = bench.get_by_role("option")
    command = [sys.executable, "-m", "gmdbook"]
    with running_lab(command, tmp_path, "--LabApp.expose_app_in_browser=True") as lab:
        page.goto(lab.url("lab/tree/bench.ipynb"))
        page.wait_for_function(IDLE)
        page.evaluate(RUN)
        wait_for(0)

        # By mouse, in batches: one class by its button, and two by typing their names.
        first, count = offered(), 0
        for digit, name in names.items():
            for n in (n for n, file in enumerate(first) if truth[file] == digit):
                cards.nth(n).click()
                count += 1
            if digit == "zero":
                bench.get_by_role("button", name="zero").click()
            else:
                bench.get_by_label("Class name").fill(name)
                page.keyboard.press("Enter")
            wait_for(count)
        assert saved() == {file: names[truth[file]] for file in first}
        expect(bench.get_by_role("button", name=ODD)).to_contain_text(ODD)
        expect(bench.get_by_role("status")).to_contain_text("Error")

        # By keys, singly. JupyterLab would take these for its own, and change the cell.
        second, suggested = offered(), cards.locator("b").all_inner_texts()
        for key in ("Enter", "ArrowRight", "2"):
            page.keyboard.press(key)
        wait_for(11)
        assert (f"{saved()[second[0]]}?", saved()[second[2]]) == (suggested[0], "one")
        page.keyboard.press("u")
        wait_for(10)
        assert second[2] not in saved()
        page.keyboard.press("c")
        wait_for(18)
        expect(page.locator(".jp-CodeCell:has(.gmdbook-bench)")).to_have_count(1)

        # A wrong label, which the other tab must offer after the restart.
        slip = offered()[-1]
        cards.last.click()
        page.keyboard.press("2" if truth[slip] == "zero" else "1")
        wait_for(19)
        before = saved()
        page.evaluate(RESTART)
        page.wait_for_function(IDLE)
        page.evaluate(RUN)
        expect(bench.get_by_role("button", name="Undo")).to_be_disabled(timeout=PATIENCE)
        wait_for(19)
        assert saved() == before
        assert not set(offered()) & before.keys()

        page.evaluate("jupyterapp.shell.collapseLeft()")
        page.set_viewport_size({"width": 390, "height": 800})
        bench.get_by_role("tab", name="Doubts").click()
        cards.filter(has_text=slip).click()
        bench.get_by_role("button", name="Take suggestion").click()
        expect(bench.get_by_role("button", name="Undo")).to_be_enabled(timeout=PATIENCE)
        assert saved() == before | {slip: names[truth[slip]]}
        assert bench.evaluate("bench => bench.scrollWidth <= bench.clientWidth")

"""The book in a real JupyterLab, started through start.py and driven through chromium."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import nbformat
import pytest
from lab_server import running_lab
from playwright.sync_api import expect

import gmdbook as gb

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH"),
    pytest.mark.skipif(os.name == "nt", reason="a shell script stands in for the installation"),
]

CHECKOUT = Path(__file__).parents[2]
PATIENCE = 120_000
KERNEL_IS_IDLE = """() =>
    window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"""
RUN_ALL = """async () => {
    const notebook = jupyterapp.shell.currentWidget.content;
    notebook.notebookConfig = {...notebook.notebookConfig, windowingMode: 'none'};
    await jupyterapp.commands.execute('notebook:run-all-cells');
}"""
SAVE_AND_STOP_KERNEL = """async () => {
    const notebook = jupyterapp.shell.currentWidget;
    await notebook.context.save();
    await notebook.sessionContext.shutdown();
}"""
LOAD = "from gmdbook import book\ndata = book.load_corpus('sample', 16).subset(300, 100)"
SLOW = """import time
from gmdbook.compute.progress import progress
for _ in progress(range(3), 'Waiting', 3):
    time.sleep(0.8)"""


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """start.py in a folder where it has run before, so that it installs nothing."""
    root = tmp_path_factory.mktemp("clone")
    python = root / ".venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    for name in ("start.py", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, root)
    shutil.copy(CHECKOUT / "pyproject.toml", root / ".venv" / "installed-dicom")
    return root


@pytest.fixture(scope="module")
def lab(clone, tmp_path_factory):
    # As on a reader's computer, the environment is not on the PATH.
    path = [folder for folder in os.get_exec_path() if folder != sysconfig.get_path("scripts")]
    command, elsewhere = [sys.executable, clone / "start.py"], tmp_path_factory.mktemp("elsewhere")
    option = "--LabApp.expose_app_in_browser=True"
    with running_lab(command, elsewhere, option, folder=None, PATH=os.pathsep.join(path)) as server:
        yield server


@pytest.fixture
def run(page, lab, clone):
    """Write a notebook among the reader's chapters, open it and run it."""

    def run(name, *sources):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, clone / "gmdbook-chapters" / f"{name}.ipynb")
        page.goto(lab.url(f"lab/workspaces/{name}/tree/{name}.ipynb"))
        page.wait_for_function(KERNEL_IS_IDLE)
        page.evaluate(RUN_ALL)

    return run


def expect_new_picture(panel, act):
    picture = panel.locator("img.widget-image")
    expect(picture).to_have_attribute("src", re.compile("^blob:"), timeout=PATIENCE)
    before = picture.get_attribute("src")
    act()
    expect(picture).not_to_have_attribute("src", before, timeout=PATIENCE)
    expect(panel.get_by_role("alert")).to_have_count(0)


def test_a_panel_follows_its_slider_and_shows_its_last_picture_after_a_restart(page, run):
    run("visit", LOAD + "\nbook.distortion.morphing_panel(data)")
    panel, still = page.locator(".gmdbook-panel"), page.locator(".gmdbook-still")
    expect_new_picture(panel, lambda: panel.locator(".noUi-handle").first.press("ArrowRight"))
    expect(still).to_contain_text("r = 1.25", timeout=PATIENCE)
    expect(still).to_be_hidden()

    page.evaluate(SAVE_AND_STOP_KERNEL)
    page.reload()
    page.wait_for_function(KERNEL_IS_IDLE)
    expect(still.locator("img")).to_be_visible(timeout=PATIENCE)
    expect(still).to_contain_text(re.compile(r"r = 1\.25.*Run the cell"))
    complaint = page.get_by_text("Error displaying widget")
    expect(complaint).to_be_attached(timeout=PATIENCE)
    expect(complaint).to_be_hidden()


def test_the_pad_starts_afresh_ignores_a_second_finger_and_answers_on_screen(page, run):
    run("pad", LOAD + "\nbook.pad.pad_panel(data)")
    panel = page.locator(".gmdbook-panel")
    pad = panel.get_by_label("Drawing pad")

    def draw_a_seven():
        pad.hover(position={"x": 45, "y": 35})
        page.mouse.down()
        pad.hover(position={"x": 135, "y": 35})
        for event in ("pointerdown", "pointermove", "pointerup"):
            pad.dispatch_event(event, {"pointerId": 99, "clientX": 0, "clientY": 600})
        pad.hover(position={"x": 80, "y": 155})
        page.mouse.up()

    expect_new_picture(panel, draw_a_seven)
    expect(panel.get_by_text("Recognised as 7")).to_be_in_viewport(timeout=PATIENCE)
    expect(panel.locator("img.widget-image")).to_be_in_viewport(ratio=0.9)
    expect_new_picture(panel, panel.get_by_role("button", name="Clear").click)
    expect(panel).to_contain_text("Nothing is drawn", timeout=PATIENCE)


def test_cells_and_terminals_find_the_command_and_advice_comes_alone(page, run, tmp_path):
    missing = "import gmdbook as gb\ngb.read_folder('no such scans')"
    run("command", "!gmdbook --version", SLOW, missing)
    version, progress, advice = (page.locator(".jp-Cell-outputArea").nth(n) for n in range(3))
    expect(version).to_contain_text(gb.__version__)
    expect(advice).to_contain_text("gmdbook-chapters/no such scans", timeout=PATIENCE)
    expect(advice).not_to_contain_text("Traceback")
    expect(progress).to_have_text("")
    expect(progress.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)

    answer = tmp_path / "version"
    page.evaluate("async () => { await jupyterapp.commands.execute('terminal:create-new') }")
    page.wait_for_function("jupyterapp.shell.currentWidget.content._isReady")
    page.locator(".xterm").click()
    page.keyboard.type(f"gmdbook --version > {answer} 2>&1; exit\n")
    expect(page.locator(".xterm")).to_have_count(0, timeout=PATIENCE)
    assert gb.__version__ in answer.read_text()


def test_start_py_keeps_the_chapters_beside_it_and_leaves_ctrl_c_to_the_server(lab, clone):
    assert (clone / "gmdbook-chapters" / "00_start_here.ipynb").exists()
    lab.process.send_signal(signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):
        lab.process.wait(1)
    assert lab.get("api/status")[0] == 200

"""The chapters in a real JupyterLab, driven through chromium."""

import re
import shutil
import sysconfig

import pytest
from lab_server import running_lab
from playwright.sync_api import expect, sync_playwright

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH"),
]

PATIENCE = 300_000
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
KERNEL_IS_IDLE = """() =>
    window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"""
RUN_ALL = """async () => {
    const notebook = jupyterapp.shell.currentWidget.content;
    notebook.notebookConfig = {...notebook.notebookConfig, windowingMode: 'none'};
    await jupyterapp.commands.execute('notebook:run-all-cells');
}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    command = [shutil.which("gmdbook", path=sysconfig.get_path("scripts"))]
    home = tmp_path_factory.mktemp("lab")
    with running_lab(command, home, "--LabApp.expose_app_in_browser=True") as server:
        yield server


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1300, "height": 1000})
        page.set_default_timeout(PATIENCE)
        yield page
        browser.close()


def run_chapter(page, lab, name):
    page.goto(lab.url(f"lab/workspaces/{name}/tree/{name}.ipynb"))
    page.wait_for_function(KERNEL_IS_IDLE)
    page.evaluate(RUN_ALL)
    assert page.locator("[data-mime-type='application/vnd.jupyter.error']").count() == 0
    assert page.locator(".jp-OutputArea-output", has_text="Traceback").count() == 0


def expect_new_picture(panel, act):
    picture = panel.locator("img.widget-image")
    expect(picture).to_have_attribute("src", re.compile("^blob:"), timeout=PATIENCE)
    before = picture.get_attribute("src")
    act()
    expect(picture).not_to_have_attribute("src", before, timeout=60_000)
    expect(panel.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize(
    ("chapter", "sliders"),
    [("04_baseline", ["densities", "alpha"]), ("05_invariant_distances", ["r", "delta"])],
)
def test_moving_a_slider_changes_the_picture(page, lab, chapter, sliders):
    run_chapter(page, lab, chapter)
    for name in sliders:
        label = page.locator(".widget-label", has_text=re.compile(f"^{name}$"))
        slider = page.locator(".widget-slider", has=label)
        panel = page.locator(".gmdbook-panel", has=slider).first
        handle = panel.locator(slider).locator(".noUi-handle")
        expect_new_picture(panel, lambda handle=handle: handle.press("ArrowRight"))


def test_a_drawn_digit_is_recognised(page, lab):
    run_chapter(page, lab, "00_start_here")
    panel = page.locator(".gmdbook-panel", has=page.get_by_label("Drawing pad"))
    pad = panel.get_by_label("Drawing pad")

    def draw_a_seven():
        pad.hover(position={"x": 45, "y": 35})
        page.mouse.down()
        pad.hover(position={"x": 135, "y": 35})
        pad.hover(position={"x": 80, "y": 155})
        page.mouse.up()

    expect_new_picture(panel, panel.get_by_role("button", name="Clear").click)
    expect_new_picture(panel, draw_a_seven)
    expect(panel).to_contain_text("Recognised as 7")

"""Every control of every panel."""

import re

import pytest

from gmdbook import book
from gmdbook.book.catalogue import find_panels
from gmdbook.book.lab import chapter_files

PANELS = find_panels()


@pytest.fixture(scope="module")
def data():
    return book.load_corpus("sample", 16).subset(300, 100)


@pytest.mark.parametrize("name", PANELS)
def test_every_control_changes_the_picture(name, data):
    panel = PANELS[name](data)
    counts = panel.sweep()
    assert panel.status.value == ""
    # The workbench's own tests cover the controls that are greyed out, or need a folder.
    exempt = {"folder", "corpus"} | {
        n for n, c in panel.controls.items() if getattr(c, "disabled", False)
    }
    assert [
        control for control, count in counts.items() if count < 2 and control not in exempt
    ] == []


def test_every_panel_is_in_a_chapter():
    text = "".join(path.read_text("utf-8") for path in chapter_files())
    assert set(re.findall(r"book\.(\w+\.\w+_panel)\(", text)) == set(PANELS)

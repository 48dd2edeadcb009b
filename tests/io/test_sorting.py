import pytest

import gmdbook as gb
from gmdbook.io.sorting import Sorter

LABELS = ["../up", "/root", "..", ".", "", "a/b", "a%2Fb", "a\\b", "CON", "_unsure", "é" * 300]


def test_every_label_gets_one_folder_of_its_own_inside(tmp_path):
    (file := tmp_path / "1.png").write_text("one")
    sorter = Sorter(tmp_path / "sorted")
    copies = [sorter.copy(file, label, "ok") for label in LABELS]
    assert {copy.resolve().parent.parent for copy in copies} == {tmp_path / "sorted"}
    assert len({copy.parent for copy in copies}) == len(LABELS)
    assert not any(copy.parent.name.startswith((".", "_")) for copy in copies)


def test_nothing_is_replaced_and_a_second_run_copies_nothing(tmp_path):
    files = [tmp_path / name / "1.png" for name in ("x", "y", "sorted/a")]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_text(file.parent.name)
    for _ in range(2):
        sorter = Sorter(tmp_path / "sorted")
        for file in files[:2]:
            sorter.copy(file, "a", "ok")
    found = {path.name: path.read_text() for path in (tmp_path / "sorted/a").iterdir()}
    assert found == {"1.png": "a", "1-2.png": "x", "1-3.png": "y"}
    assert all(file.exists() for file in files)


def test_a_link_does_not_lead_outside(tmp_path):
    (file := tmp_path / "1.png").write_text("one")
    sorter = Sorter(tmp_path / "sorted")
    (tmp_path / "sorted/a").symlink_to(tmp_path)
    with pytest.raises(gb.GmdbookError, match="leads out"):
        sorter.copy(file, "a", "ok")
    (tmp_path / "sorted/b").mkdir()
    (tmp_path / "sorted/b/1.png").symlink_to(tmp_path / "absent")
    assert sorter.copy(file, "b", "ok").name == "1-2.png"
    assert not (tmp_path / "absent").exists()

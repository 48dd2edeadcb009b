"""The bench without a browser: what it offers, and what it writes."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import gmdbook as gb
from gmdbook.labelling.label_file import LabelFile

pytestmark = pytest.mark.filterwarnings("ignore:.*has no row for")


@pytest.fixture
def folder(truth, tmp_path):
    return tmp_path / "scans"


def press(bench, action, value=None):
    bench._receive(bench, {"action": action, "value": value}, [])
    return bench._view


def saved(bench, folder):
    data = gb.read_folder(folder, labels=bench.path)
    return dict(zip(data.file.values.tolist(), data.label.values.tolist(), strict=True))


def test_from_no_labels_to_right_suggestions_without_touching_a_file(folder, truth):
    def files():
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}

    before, bench = files(), gb.LabellingBench(folder, batch=12)
    first = bench.offered
    assert (set(first.values()), {truth[file] for file in first}) == ({""}, set(truth.values()))
    assert not bench.path.exists()
    bench.label({file: truth[file] for file in first})
    assert not bench.offered.keys() & first.keys()
    assert sum(truth[file] == label for file, label in bench.offered.items()) >= 10
    assert bench.held_out.total == 12
    assert saved(bench, folder) == bench.labels == {file: truth[file] for file in first}
    bench.undo()
    assert (bench.labels, list(bench.offered)) == ({}, list(first))
    while bench.offered:
        bench.label({file: truth[file] for file in bench.offered})
    assert saved(bench, folder) == truth
    assert files() == before


def test_an_interrupted_change_is_kept_answered_and_can_be_undone(folder, truth, monkeypatch):
    def interrupted(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    bench = gb.LabellingBench(folder)
    given = {file: truth[file] for file in bench.offered}
    monkeypatch.setattr("gmdbook.labelling.session.Estimate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        press(bench, "label", given.items())
    assert saved(bench, folder) == given
    assert (bench._view["answers"], bench.held_out.total) == (1, 20)
    bench.undo()
    assert (bench.labels, list(bench.offered)) == ({}, list(given))


def test_of_many_images_the_least_sure_are_scored_again(folder, truth, monkeypatch):
    monkeypatch.setattr("gmdbook.labelling.estimate._MOST_SCORED", 20)
    monkeypatch.setattr("gmdbook.labelling.estimate.CANDIDATES", 8)
    bench = gb.LabellingBench(folder, batch=6)
    bench.label({file: truth[file] for file in bench.offered})
    before = bench._session.estimate.suggestions()
    least = set(sorted(before, key=lambda file: before[file][1])[:8])
    bench.label({file: truth[file] for file in list(bench.offered)[:1]})
    after = bench._session.estimate.suggestions().keys()
    assert len(after) == 20 and least - bench.labels.keys() < after and after - before.keys()
    assert len(bench.suggested) == len(truth) - 7


def test_suggestions_stay_while_a_batch_is_looked_at(folder, truth):
    bench = gb.LabellingBench(folder)
    bench.label({file: truth[file] for file in bench.offered})
    offered = bench.offered
    bench.label(dict.fromkeys(list(offered)[:8], "other"))
    assert bench.offered == dict(list(offered.items())[8:])


def test_a_restart_keeps_labels_classes_skips_and_confirmations(folder, truth):
    bench = gb.LabellingBench(folder)
    bench.label(
        dict(list(truth.items())[:58]) | {"00.png": "four" if truth["00.png"] != "four" else "one"}
    )
    assert next(iter(bench.doubted.items())) == ("00.png", truth["00.png"])
    press(bench, "add", "unused")
    press(bench, "skip", ["58.png"])
    bench.label({"00.png": bench.labels["00.png"]})
    again = gb.LabellingBench(folder)
    assert again.labels == bench.labels
    assert (list(again.offered), "00.png" in again.doubted) == (["59.png"], False)
    assert again._view["classes"] == bench._view["classes"]
    assert ["unused", 0] in again._view["classes"]


def test_two_benches_do_not_overwrite_each_other(folder):
    one, other = gb.LabellingBench(folder), gb.LabellingBench(folder)
    one.label({"00.png": "a", "01.png": "a"})
    other.label({"01.png": "b", "02.png": "b"})
    assert saved(one, folder) == {"00.png": "a", "01.png": "a", "02.png": "b"}
    assert "01.png" in other._view["notice"]
    other.label({"01.png": "b"})
    one.undo()
    assert saved(one, folder) == {"01.png": "b", "02.png": "b"}


def test_writers_at_the_same_moment_take_turns(tmp_path):
    def write(n):
        with LabelFile(tmp_path / "labels.csv", {}).editing() as content:
            content.set_label(f"{n}.png", "a")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(12)))
    assert len(LabelFile(tmp_path / "labels.csv", {}).read().labels()) == 12


def test_users_text_stays_text_and_comes_back(folder):
    names = ["=1+1", "-ve", 'a "b", c; d', "007", "NA", "Größe <b>", "@home", "it's", "label", "+1"]
    for n, name in enumerate(names):
        (folder / f"{n:02}.png").rename(folder / f"{name}.png")
    labels, bench = {f"{name}.png": name for name in names}, gb.LabellingBench(folder)
    bench.label(labels)
    assert saved(bench, folder) == gb.LabellingBench(folder).labels == labels
    assert "'=1+1.png,'=1+1" in bench.path.read_text("utf-8")
    for name in ("", "#N/A", "'=x"):
        assert "cannot name a class" in press(bench, "label", [["20.png", name]])["notice"]
    assert bench.labels == labels


def test_a_name_typed_in_other_capitals_means_the_same_class(folder):
    bench = gb.LabellingBench(folder, classes=["Burr cell"])
    bench.label({"00.png": " burr  CELL".lower(), "01.png": "BURR CELL"})
    assert bench._view["classes"] == [["Burr cell", 2]]


def test_a_table_from_a_spreadsheet_keeps_its_other_columns_and_rows(folder, tmp_path):
    (path := tmp_path / "own.csv").write_text(
        "Patient;File;Label\r\nP1;00.png;a\r\nP2;gone.png;b\r\n"
    )
    bench = gb.LabellingBench(folder, path)
    assert "gone.png" in bench._view["notice"]
    bench.label({"00.png": "b", "01.png": "a"})
    lines = path.read_text("utf-8-sig").splitlines()
    assert lines == ["Patient,File,Label", "P1,00.png,b", "P2,gone.png,b", ",01.png,a"]


@pytest.mark.parametrize(
    "text", ["My labels\nimage,class\n00,a\n01,b\n", "file,label\n00,a\n01,b\n"]
)
def test_another_kind_of_table_is_only_read(folder, tmp_path, text):
    (path := tmp_path / "own.csv").write_text(text)
    with pytest.raises(gb.GmdbookError, match="start="):
        gb.LabellingBench(folder, path)
    bench = gb.LabellingBench(folder, start=path)
    bench.label({"02.png": "a"})
    assert saved(bench, folder) == {"00.png": "a", "01.png": "b", "02.png": "a"}
    assert path.read_text() == text


def test_subfolders_give_the_first_labels_and_untidy_files_do_no_harm(folder):
    for n, name in enumerate(["a", "a", "b", "b", "Unlabeled"]):
        (folder / name).mkdir(exist_ok=True)
        (folder / f"{n:02}.png").rename(folder / f"{name}/{n}.png")
    (folder / "a/broken.png").write_bytes(b"\x89PNG")
    shutil.copy(folder / "a/0.png", folder / "copy.png")
    bench = gb.LabellingBench(folder, batch=100)
    assert bench.labels == {"a/0.png": "a", "a/1.png": "a", "b/2.png": "b", "b/3.png": "b"}
    assert ("Unlabeled/4.png" in bench.offered, "copy.png" in bench.offered) == (True, False)
    assert "broken.png" in bench._view["notice"]


def test_a_table_that_cannot_be_written_is_reported_and_nothing_seems_saved(folder):
    bench = gb.LabellingBench(folder)
    bench.path.mkdir()
    assert "Cannot" in press(bench, "label", [["00.png", "a"]])["notice"]
    assert (bench.labels, bench._view["canUndo"]) == ({}, False)

from pathlib import Path

import numpy as np
import pytest

from gmdbook import GmdbookError, book
from gmdbook.book.workbench import CLASSIFIERS, DISTANCES, workbench_panel


@pytest.fixture(scope="module")
def data():
    return book.load_corpus("sample").subset(120, 10)


@pytest.fixture(scope="module")
def panel(data, tmp_path_factory):
    labels = np.char.add("<$\\x", data.y_train.astype(str)) + "$"
    odd = book.Corpus("odd", data.X_train, np.char.replace(labels, "\\", "_"), data.X_test, labels)
    folder = odd.write_folder(tmp_path_factory.mktemp("it's <b>"))
    return workbench_panel(data).set(folder=f'"{folder}" ')


@pytest.mark.parametrize("classifier", CLASSIFIERS)
@pytest.mark.parametrize("distance", DISTANCES)
def test_the_copied_code_repeats_the_trial(panel, classifier, distance, capsys):
    trial = panel.set(classifier=classifier, distance=distance, r=1.5, delta=0.1).result[0]
    exec(trial.code, {})
    error = 100 * np.mean(trial.predicted != trial.data.y_test)
    assert float(capsys.readouterr().out) == pytest.approx(error)
    assert error < 50
    assert "<b>" not in panel.text.value


def test_the_density_count_matters_only_to_mixtures(panel):
    assert panel.set(classifier="kernel densities").controls["densities"].disabled
    one = panel.set(classifier="Gaussian mixtures", distance="Euclidean", densities=1).png
    assert not panel.controls["densities"].disabled
    assert panel.set(densities=2).png != one


def test_a_wrong_folder_is_named_and_the_panel_recovers(data):
    panel = workbench_panel(data)
    with pytest.raises(GmdbookError, match="neither a folder nor a corpus"):
        panel.set(folder="no such <folder>")
    assert "no such &lt;folder&gt;" in panel.status.value
    assert panel.set(folder="").status.value == ""


def test_a_folder_is_read_again_and_is_never_taken_for_a_corpus(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiles = book.load_corpus("photo-tiles").subset(120, 1)
    tiles.write_folder("sample")
    Path("sample/grass").rename("grass")
    panel = workbench_panel(data).set(folder="sample", distance="Euclidean")
    assert len(panel.result[0].data.classes) == 9
    Path("grass").rename("sample/grass")
    panel.controls["folder"]._handle_custom_msg({"event": "submit"}, [])
    panel.wait()
    trial, chosen, explanation = panel.result
    assert trial.data.classes.tolist() == tiles.classes.tolist()
    assert "#8 rocket on its launch pad" in panel.text.value
    assert Path(trial.data.about_test.file.values[chosen]).name in panel.text.value
    assert all(Path("sample", file).exists() for file in explanation.file.values.flat if file)
    assert panel.controls["mistake"].max == np.sum(trial.predicted != trial.data.y_test)
    with pytest.raises(GmdbookError, match="subfolder"):
        panel.set(folder="sample/grass")

import csv
import io
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gmdbook as gb
from gmdbook.cli import main
from gmdbook.experiments import Cell, Recipe
from gmdbook.io.writing import write_table

NAMES = {0: "007", 1: "=1+1", 4: "Größe"}


def write(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * image).round().astype(np.uint8)).save(path)


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    """Dark digits in the folders train and new, a scene, and the model of train."""
    shelf = tmp_path_factory.mktemp("shelf")
    X, y, _, _ = gb.datasets.arrays("sample")
    for n in np.flatnonzero(np.isin(y[:250], list(NAMES))):
        write(shelf / ("train" if n < 200 else "new") / NAMES[y[n]] / f"{n}.png", 1 - X[n])
    scene = np.zeros((70, 110))
    scene[10:38, 12:40], scene[35:63, 70:98] = X[y == 0][0], X[y == 4][0]
    write(shelf / "scene.png", 1 - scene)
    assert main(["fit", str(shelf / "train"), "-o", str(shelf / "model.nc")]) == 0
    return shelf


@pytest.fixture
def run(shelf, tmp_path, monkeypatch, capsys):
    """Run a command in a copy of the shelf. Return its output, or its one line of complaint."""
    shutil.copytree(shelf, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        capsys.readouterr()
        status = main(line.split())
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        assert not fails or (out == "" and err.count("\n") == 1)
        return err if fails else out

    return run


def test_predictions_are_csv_in_which_names_stay_text(run):
    rows = table(run("predict model.nc new"))
    assert list(rows[0]) == ["file", "label", "confidence", "status"]
    assert {row["label"] for row in rows} == {"007", "'=1+1", "Größe"}
    assert sum(Path(row["file"]).parent.name == row["label"].lstrip("'") for row in rows) >= 14
    assert all(1 / 3 <= float(row["confidence"]) <= 1 for row in rows)


def test_a_model_remembers_its_size_and_its_files(run):
    small = next(Path("new/Größe").iterdir())
    Image.open(small).resize((140, 140)).convert("RGB").save("large.JPG")
    assert table(run("predict model.nc large.JPG"))[0]["label"] == "Größe"
    shown = gb.load("model.nc").explain(gb.read_image(small))
    assert Path("train", shown.file.sel(label="Größe").item()).exists()


@pytest.mark.parametrize(("black", "white"), [(0, 255), (-1, 1)])
def test_files_are_brought_to_the_grey_of_a_model_from_python(run, black, white):
    data = gb.read_folder("train")
    model = gb.NeighborsClassifier().fit(black + (white - black) * data.image, data.label)
    predictions = gb.classify_files(model, "train")
    assert [row.label for row in predictions] == data.label.values.tolist()


def test_a_model_that_cannot_read_files_says_so(run):
    for model, message in [
        (gb.NeighborsClassifier().fit([[0], [1]], [0, 1]), "not fitted on images"),
        (gb.NeighborsClassifier(), "not a fitted classifier"),
    ]:
        gb.save(model, "other.nc")
        assert message in run("predict other.nc new", fails=True)


def test_a_model_is_replaced_only_on_request(run):
    earlier = Path("model.nc").read_bytes()
    assert "--overwrite" in run("fit new -o model.nc", fails=True)
    assert Path("model.nc").read_bytes() == earlier
    rows = (
        f"{path.name};{'odd' if n % 2 else 'even'}"
        for n, path in enumerate(Path("new").glob("*/*"))
    )
    Path("labels.csv").write_text("\n".join(rows))
    assert run("fit new -o model.nc --labels labels.csv --overwrite") == ""
    assert gb.load("model.nc").classes_.tolist() == ["even", "odd"]


def test_evaluate_finds_a_wrong_label(run):
    stray = min(Path("train/007").iterdir())
    stray.rename(Path("train/Größe", stray.name))
    summary = run("evaluate train --folds 2")
    rows = table(Path("train-evaluation/predictions.csv").read_text("utf-8"))
    wrong = [row["file"] for row in rows if row["true"] != row["predicted"]]
    assert f"Größe/{stray.name}" in wrong
    assert f"{100 * len(wrong) / 60:.2f}% error, 95% interval" in summary
    for name in ("confusion.png", "mistakes.png"):
        assert gb.read_image(Path("train-evaluation", name)).std() > 0.05
    assert "--overwrite" in run("evaluate train", fails=True)


def test_evaluate_keeps_groups_together_and_its_report_outside(run, monkeypatch):
    rows = (
        f"{path.name},{path.parent.name},{path.parent.name}" for path in Path("new").glob("*/*")
    )
    Path("labels.csv").write_text("\n".join(["file,label,writer", *rows]), "utf-8")
    monkeypatch.chdir("new")
    assert run("evaluate . --labels ../labels.csv --group-column writer").startswith("100.00%")
    assert Path("../new-evaluation/mistakes.png").exists()


def test_detect_lists_and_draws_the_objects(run):
    write(Path("blank/scene.png"), np.ones((60, 60)))
    rows = table(run("detect model.nc scene.png blank --sizes 22 36 --pictures found"))
    boxes = {row["label"]: (int(row["top"]), int(row["left"])) for row in rows}
    assert [row["file"] for row in rows] == ["scene.png"] * 2
    np.testing.assert_allclose([boxes["007"], boxes["Größe"]], [(10, 12), (35, 70)], atol=4)
    assert sorted(os.listdir("found")) == ["1-scene-found.png", "2-scene-found.png"]  # noqa: PTH208
    gb.save(gb.Detector(gb.load("model.nc"), (22, 36)), "detector.nc")
    assert table(run("detect detector.nc scene.png --max-objects 1")) == rows[:1]
    lines = [(row["line"], row["text"]) for row in table(run("detect model.nc scene.png --text"))]
    assert lines == [("1", "007"), ("2", "Größe")]


def test_detect_goes_on_past_scenes_that_it_cannot_read_or_search(run, capsys):
    Path("broken.png").write_text("no image")
    write(Path("tiny.png"), np.ones((5, 5)))
    for option in ("", "--counts", "--text"):
        expected = run(f"detect model.nc scene.png {option}")
        assert main(f"detect model.nc broken.png scene.png tiny.png {option}".split()) == 1
        out, err = capsys.readouterr()
        assert out == expected and "broken.png" in err and "tiny.png" in err


def test_ctrl_c_while_evaluate_draws_leaves_the_earlier_report(run, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    Path("out").mkdir()
    Path("out/report.html").write_text("earlier")
    monkeypatch.setattr("gmdbook.cli.reporting.plot_mistakes", interrupted)
    assert main(["evaluate", "new", "--folds", "2", "-o", "out", "--overwrite"]) == 130
    assert [path.read_text() for path in Path("out").iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent -o new.nc", "absent"),
        ("fit train/007 -o new.nc", "--labels"),
        ("fit train -o new", "is a folder"),
        ("fit train -o scene.png/new.nc", "not a folder"),
        ("fit train", "--output"),
        ("predict scene.png new", "not a gmdbook model"),
        ("predict model.nc absent.png", "absent.png"),
        ("evaluate train -o train/report", "inside"),
        ("evaluate train --folds 1", "--folds"),
        ("evaluate train --group-column patient", "needs a table"),
        ("detect model.nc scene.png --sizes 200 300", "scene.png"),
        ("detect model.nc scene.png --text --counts", "give one"),
        ("fetch nothing", "'usps'"),
        ("reproduce nothing", "must be one of"),
        ("nothing", "No such command"),
    ],
)
def test_a_mistake_gets_one_line(run, line, message):
    assert message in run(line, fails=True)


def test_reproduce_skips_only_recipes_that_were_not_named(run, monkeypatch):
    here, absent = Recipe("here", "Here", ("sample",)), Recipe("absent", "Absent", ("usps",))
    here.step()(lambda: Cell.of_counts(113, 2007))
    monkeypatch.setattr(gb.experiments, "find_recipes", lambda: {"here": here, "absent": absent})
    monkeypatch.setattr("gmdbook.datasets.sources.data_folders", lambda: [Path("empty")])
    assert "113 of 2,007" in run("reproduce -o results")
    assert gb.experiments.result_names("results") == ["here"]
    assert "gmdbook fetch usps" in run("reproduce absent -o results", fails=True)
    assert "Absent [usps]" in run("reproduce --list")


def test_lab_passes_options_on(run, monkeypatch):
    calls = []
    monkeypatch.setattr("gmdbook.book.lab.open_lab", lambda *arguments: calls.append(arguments))
    run("lab book --port 8899 --no-browser")
    run("lab --port 8899")
    assert calls == [(Path("book"), ["--port", "8899", "--no-browser"]), (None, ["--port", "8899"])]


def test_no_cell_can_start_a_formula():
    file = io.StringIO()
    write_table(file, ["name"], [["-1"], ["-1+1"], [" @a"], ["a;=1"], ["a\r=1"]])
    assert file.getvalue() == 'name\n-1\n\'-1+1\n\' @a\n"a;=1"\n"a\r=1"\n'


def test_help_loads_no_heavy_library():
    program = "import sys, gmdbook.cli; gmdbook.cli.main([]); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "evaluate" in out
    assert not {"numpy", "numba", "sklearn", "xarray", "matplotlib", "rich"} & set(out.split())


def test_a_real_process_writes_utf8_and_nothing_else(shelf):
    command = [sys.executable, "-m", "gmdbook", "predict", "model.nc", "new"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=shelf, env=ascii_only, capture_output=True, check=True)
    assert ",Größe," in done.stdout.decode()
    assert done.stderr == b""


def test_a_cluster_gives_the_local_output(run, monkeypatch, cluster):
    monkeypatch.setattr("gmdbook.classifiers.files._BATCH_FILES", 4)
    scheduler = cluster.cluster.scheduler

    def run_there(line):
        before = scheduler.n_tasks
        output = run(f"{line} --scheduler {scheduler.address}")
        assert scheduler.n_tasks > before
        return output

    assert run_there("predict model.nc new") == run("predict model.nc new")
    for line in ("evaluate new --overwrite", "detect model.nc scene.png scene.png"):
        assert run_there(line) == run(line)
    run_there("reproduce sample -o there"), run("reproduce sample -o here")
    here, there = (gb.experiments.load_result("sample", folder) for folder in ("here", "there"))
    assert there.value.equals(here.value)


def test_a_scheduler_that_does_not_answer_gets_one_line(run, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("gmdbook.compute.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert address in run(f"predict model.nc new --scheduler {address}", fails=True)


@pytest.mark.filterwarnings("always:Glyph")
def test_letters_that_no_font_has_get_one_remark(run, capsys):
    Path("train/007").rename("train/\U00018b00\U00018b01\U00018b02")
    assert main(["evaluate", "train", "--folds", "2"]) == 0
    assert capsys.readouterr().err.count("warning") == 1

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gmdbook as gb
from gmdbook.cli import main


@pytest.fixture(scope="module")
def place(tmp_path_factory, digits):
    """Zeros and ones in train and test, by six writers, and the model of train."""
    place, (X, y) = tmp_path_factory.mktemp("place"), digits[:2]
    rows = ["file,writer"]
    for count, n in enumerate(np.flatnonzero(y < 2)[:90]):
        file = f"{'train' if count < 80 else 'test'}/{'ab'[y[n]]}/{n}.png"
        (place / "data" / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * X[n]).astype(np.uint8)).save(place / "data" / file)
        rows += [f"{file},{count // 2}"] * (count < 80)
    (place / "data/groups.csv").write_text("\n".join(rows))
    assert main(["fit", str(place / "data/train"), "-o", str(place / "model.nc")]) == 0
    return place


@pytest.fixture
def run(place, tmp_path, monkeypatch, capsys):
    """Run a command, and return its status, its rows and its remarks."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        capsys.readouterr()
        status = main(line.replace("@", f"{place}/").split())
        out, err = capsys.readouterr()
        return status, list(csv.DictReader(io.StringIO(out))), err

    return run


def test_fit_leaves_out_the_test_part_and_says_what_it_learned(run, place):
    status, _, said = run("fit @data -o model.nc --group-column writer")
    assert status == 0
    assert "Leaving out the 10 images of the test part" in said
    assert f" {len(list(place.glob('data/train/b/*')))}  b\n" in said
    assert "80 images in 40 groups" in said
    assert len(set(gb.load("model.nc").held_out_.groups)) <= 40


def test_each_file_gets_its_status_and_its_folder(run):
    Path("new").mkdir()
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (30, 30, 3), "u1")).save("new/n.png")
    Path("new/cut.png").write_bytes(Path("new/n.png").read_bytes()[:90])
    for _ in range(2):
        status, rows, said = run("predict @model.nc . @data/test --sort-into sorted")
        assert (status, len(rows)) == (1, 12)
        assert "cut.png: it is damaged" in said
    assert list(rows[0].values()) == ["new/cut.png", "", "", "unreadable"]
    assert rows[1]["status"] == "unfamiliar"
    assert Path("sorted/_unfamiliar/n.png").read_bytes() == Path("new/n.png").read_bytes()
    trusted = [Path(row["file"]) for row in rows if row["status"] == "ok"]
    assert len(trusted) >= 8
    assert all(Path("sorted", *file.parts[-2:]).exists() for file in trusted)
    assert len(list(Path("sorted").rglob("*.png"))) == 11


def test_a_target_error_is_guaranteed_or_refused(run):
    status, rows, said = run("predict @model.nc @data/test --target-error 10")
    assert (status, len(rows)) == (0, 10)
    assert "With 95% certainty, at most 10%" in said
    status, rows, said = run("predict @model.nc @data/test --target-error 1")
    assert (status, rows) == (1, [])
    assert "cannot support a target error of 1%" in said


def test_a_model_without_held_out_results_takes_a_least_confidence(run, place):
    data = gb.read_folder(place / "data/train")
    gb.save(gb.KernelDensityClassifier(alpha=1000).fit(data.image, data.label), "kernels.nc")
    assert "no held-out results" in run("predict kernels.nc @data/test --target-error 5")[2]
    for options, status in [("", "unsure"), ("--min-confidence 0.5", "ok")]:
        rows = run(f"predict kernels.nc @data/test {options}")[1]
        assert {row["status"] for row in rows} == {status}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_gets_one_line():
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "gmdbook", "--version"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, env=buffered)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)

"""fit, predict and evaluate on good images alone."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from sklearn.metrics import roc_auc_score

import gmdbook as gb
from gmdbook.cli import main
from gmdbook.evaluation.anomalies import pixel_auc
from gmdbook.images.resizing import resize
from gmdbook.io.inspection import inspection_folder

DEFECT = "<b>=dent"


def write(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image.astype(np.uint8)).save(path)


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    """The usual layout, of a texture in several widths, and its model."""
    shelf, rng = tmp_path_factory.mktemp("shelf"), np.random.default_rng(0)
    for n, place in enumerate(["train/good"] * 14 + ["test/good"] * 3 + [f"test/{DEFECT}"] * 3):
        image = 128 + 60 * ndimage.gaussian_filter(rng.normal(size=(64, 62 + n % 5)), 1)
        if DEFECT in place:
            mask = np.zeros(image.shape)
            image[20:30, 40:50], mask[20:30, 40:50] = 30, 1
            write(shelf / "parts/ground_truth" / DEFECT / f"{n}_mask.png", mask)
        write(shelf / "parts" / place / f"{n}.png", image)
    rows = [f"train/good/{n}.png;part {n // 2}" for n in range(14)]
    (shelf / "parts/groups.csv").write_text("\n".join(["File;Part", *rows]))
    assert main(["fit", str(shelf / "parts"), "--only-good", "-o", str(shelf / "model.nc")]) == 0
    return shelf


@pytest.fixture
def run(shelf, tmp_path, monkeypatch, capsys):
    """Run a command in a copy of the shelf. Return its status, output and remarks."""
    shutil.copytree(shelf, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_predict_gives_scores_statuses_and_pictures(run):
    Path("parts/test/good/broken.png").write_text("no image")
    line = "predict model.nc parts/test --pictures parts/test/maps"
    status, out, err = run(f"{line} --sort-into sorted")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert status == 1 and "broken.png" in err
    assert [row["status"] for row in rows] == ["unfamiliar"] * 3 + ["ok"] * 3 + ["unreadable"]
    image = gb.read_image(rows[0]["file"])
    assert [float(rows[0]["score"])] == pytest.approx(
        -gb.load("model.nc").score_samples([image]), 0.02
    )
    picture = gb.read_image("parts/test/maps/17-anomaly.png")
    redness = picture[..., 0] - picture[..., 2]
    assert picture.shape[:2] == image.shape and redness[25, 45] > 0.2 > redness[55, 5]
    assert len(list(Path("sorted/anomalous").iterdir())) == 3
    assert "--overwrite" in run(line)[2]
    assert run(f"{line} --overwrite")[1] == out


def test_evaluate_knows_the_layout_and_writes_the_report(run):
    status, out, _ = run("evaluate parts --group-column part --false-alarms 2")
    assert status == 0 and "3 of 3 bad and 0 of 3 good" in out and "for 2% false" in out
    assert "1.000 for images and 0.9" in out
    page = Path("parts-evaluation/report.html").read_text()
    assert "&lt;b&gt;=dent" in page and "<b>=dent" not in page and page.count("<figure>") == 3
    assert len(Path("parts-evaluation/predictions.csv").read_text().splitlines()) == 7


def test_the_area_for_pixels_is_scikit_learns(shelf):
    parts, rng = inspection_folder(shelf / "parts"), np.random.default_rng(0)
    maps = rng.random((6, 16, 16)).astype(np.float32)
    maps[:, 5:7, 10:12] += 0.5
    truth, values = [], []
    for cells, file in zip(maps, parts.tested, strict=True):
        image = gb.read_image(parts.path / file)
        mask = gb.read_image(parts.path / parts.masks[file]) if file in parts.masks else 0 * image
        truth += list(mask.ravel() > 0)
        values += list(resize(cells, image.shape).ravel())
    assert pixel_auc(maps, parts) == pytest.approx(roc_auc_score(truth, values), abs=1e-4)


def test_only_good_training_images_are_learned(run):
    assert len(inspection_folder("parts").good) == 14
    assert inspection_folder("parts/train/good").groups("Part")[:2] == ["part 0", "part 0"]
    beside = inspection_folder("parts/test")
    assert len(beside.good) == len(beside.others) == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit parts/train/good -o new.nc", "--only-good"),
        ("fit parts --false-alarms 1 -o new.nc", "--only-good"),
        ("fit parts --only-good --false-alarms 80 -o new.nc", "at most 50"),
        ("fit parts --only-good --labels parts/groups.csv -o new.nc", "--group-column"),
        ("fit parts --only-good --group-column batch -o new.nc", "batch"),
        ("evaluate parts/train --only-good", "no test images"),
        ("evaluate parts --folds 3", "--folds"),
        ("predict model.nc parts/test --target-error 2", "--false-alarms"),
        ("detect model.nc parts/test/good", "AnomalyDetector"),
    ],
)
def test_mistakes_get_one_line(run, line, message):
    status, out, err = run(line)
    assert status == 1 and out == "" and message in err.splitlines()[-1]

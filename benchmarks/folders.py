"""Users' folders, from their files to labels"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time
from benchmarks.peers import NETWORK, probe_features, probe_regression
from gmdbook.datasets.sources import FOLDERS, locate
from gmdbook.experiments import Cell, Recipe, reproduce


def files_and_labels(folder):
    files = sorted(folder.glob("*/*"))
    return files, [file.parent.name for file in files]


def ours(name, pretrained=None):
    train, test = locate(name)[1]
    data = gb.read_folder(train)
    model = gb.InvariantClassifier(pretrained=pretrained).fit(data.image, data.label)
    return [each.label for each in gb.classify_files(model, files_and_labels(test)[0])], model


def probe(name):
    """The network's class token and mean patch token at 224 pixels, under a logistic regression."""

    def describe(files):
        batches = (files[start : start + 8] for start in range(0, len(files), 8))
        return np.concatenate([probe_features(map(Image.open, batch)) for batch in batches])

    (train, labels), (test, _) = map(files_and_labels, locate(name)[1])
    return probe_regression().fit(describe(train), labels).predict(describe(test))


def warm_up(pretrained=None):
    tiles = gb.book.photo_tiles().isel(sample=slice(None, None, 16))
    gb.InvariantClassifier(pretrained=pretrained).fit(tiles.image, tiles.label).assess(tiles.image)


@benchmark
def defaults():
    warm_up()
    for name in FOLDERS:
        yield Row(f"{name}: read, fit and predict", best_time(lambda n=name: ours(n), 2), 10)
    data = gb.read_folder(locate("leaves")[1][0])
    added = data.isel(sample=slice(None, None, 60)).image[:, ::-1], data.label.values[::60]
    model = gb.InvariantClassifier().fit(data.image, data.label)
    yield Row("partial_fit, 10 images to 600", best_time(lambda: model.partial_fit(*added), 1), 0.5)
    yield Row("predict one colour image", best_time(lambda: model.predict(added[0][:1]), 5))
    yield Row("explain one colour image", best_time(lambda: model.explain(added[0][0]), 2))


@benchmark
def first_fit():
    """The first command after installation, which compiles every loop that it needs."""
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.nc")
        command = [sys.executable, "-m", "gmdbook", "fit", locate("white-cells")[1][0], "-o", model]
        cold = {"env": os.environ | {"NUMBA_CACHE_DIR": folder}, "capture_output": True}
        seconds = best_time(lambda: subprocess.run(command, check=True, **cold), 1)
        size = {"megabytes": model.stat().st_size / 1e6, "target_megabytes": 15}
    yield Row("the first `gmdbook fit` ever, on white-cells, and its file", seconds, 40, **size)


@benchmark
def with_network():
    """The probe's run takes ten minutes, so its errors are stored on the way."""
    warm_up(NETWORK)
    times = {name: best_time(lambda n=name: ours(n, NETWORK), 1) for name in FOLDERS}
    peer = reproduce(recipe("probe")).seconds.to_series()
    for name, seconds in times.items():
        yield Row(f"{name}, with DINOv2-small", seconds, peers={"the probe": peer[name]}, lead=1)
    total = {"the probe": peer.sum()}
    yield Row("all six, with DINOv2-small", sum(times.values()), peers=total, lead=2)


def error(name, predicted, **about):
    return Cell.of_labels(files_and_labels(locate(name)[1][1])[1], predicted, **about)


def with_pretrained(folder):
    predicted, model = ours(folder, NETWORK)
    side = model.summary().network_side.item()
    return error(
        folder, predicted, settings=model, note=f"at {side} pixels" if side else "not used"
    )


def recipe(which):
    """``python -m benchmarks.folders network`` or ``probe`` measures and stores their errors."""
    title, step = {
        "network": ("InvariantClassifier with DINOv2-small", with_pretrained),
        "probe": ("A linear probe on DINOv2-small", lambda folder: error(folder, probe(folder))),
    }[which]
    note = f"The splits of users-folders. `python -m benchmarks.folders {which}` measures it."
    note += f" {probe.__doc__} Its C is cross-validated." if which == "probe" else ""
    made = Recipe(
        f"users-folders-{which}", f"{title}, on six kinds of folder", tuple(FOLDERS), note=note
    )
    made.step(folder=FOLDERS)(step)
    return made


if __name__ == "__main__":
    print(reproduce(recipe(sys.argv[1])).value.to_series())

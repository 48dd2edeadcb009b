"""Users' folders across sizes: through Python, the command line and the panels.

Every job starts from files. A command runs in a new process, so its time and memory include
Python and the libraries, as "one image" shows. The others' memory is what they add.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time, peak_megabytes
from benchmarks.width_images import write_classes, write_parts, write_scenes
from gmdbook.book.marking import Marker
from gmdbook.book.workbench import workbench_panel
from gmdbook.evaluation.anomalies import evaluate_anomalies
from gmdbook.io.inspection import ImageFiles, inspection_folder
from gmdbook.plots.anomalies import anomaly_report

CASES = ("one image, or the fewest", "usual", "10× the images")
#: The training images in each case.
CROPS, SCENES, PARTS = (12, 200, 2000), (1, 3, 30), (3, 30, 300)
COMMAND = (
    "import sys; from gmdbook.cli import main; status = main();"
    "from benchmarks.harness import peak_megabytes; print(peak_megabytes()); sys.exit(status)"
)


def across_sizes(jobs, write, counts):
    """Measure each (name, work) of ``jobs(folder, home)`` on a folder of each of `counts`.

    The work is a function, or the words of a command.
    """
    with tempfile.TemporaryDirectory() as place:
        # The first round is not counted: it imports libraries and loads compiled loops.
        for case, count in zip(("", *CASES), (counts[1] // 2 + 1, *counts), strict=True):
            folder = Path(place, f"case {case}", "images")
            write(folder, count)
            for name, work in jobs(folder, folder.parent, case == CASES[0]):
                if callable(work):
                    held = peak_megabytes(reset=True)
                    seconds, megabytes = best_time(work, 1), peak_megabytes() - held
                elif case:
                    seconds, megabytes = _command(work)
                if case:
                    yield Row(name, seconds, megabytes=megabytes, case=case)


def _command(words):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", COMMAND, *map(str, words)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return time.perf_counter() - start, float(done.stdout.split()[-1])


def _first(folder):
    return min(folder.rglob("*.jpg"))


def _classifying(folder, home, is_least):
    train, model, table = folder / "train", home / "model.nc", folder / "groups.csv"
    new = _first(folder / "test") if is_least else train

    def fit(**options):
        data = gb.read_folder(train, **options)
        fitted = gb.InvariantClassifier().fit(data.image, data.label, groups=data.get("group"))
        gb.save(fitted, model)

    yield "200 colour crops: fit by groups", lambda: fit(labels=table, group_column="place")
    yield "200 colour crops: fit", fit
    yield "… `gmdbook fit`", ["fit", train, "-o", home / "other.nc"]
    yield "200 colour crops: `classify_files`", lambda: list(gb.classify_files(gb.load(model), new))
    yield "… `gmdbook predict`", ["predict", model, new]
    yield (
        "200 colour crops: open the workbench",
        lambda: workbench_panel(gb.book.load_corpus(train, 16)),
    )


def _reporting(folder, home, _):
    yield "200 colour crops and 50 to test: `report`", lambda: gb.report(folder).save(home / "page")
    yield "… `gmdbook evaluate`", ["evaluate", folder, "-o", home / "report"]


def _labelling(folder, home, is_least):
    benches, files = [], sorted(folder.glob("train/*/*"), key=lambda file: int(file.stem))

    def label(names):
        benches[0].label({name: name.split("/")[0] for name in names})

    def start():
        benches.append(gb.LabellingBench(folder / "train", home / "labels.csv", start=None))

    yield "200 colour crops: open the labelling bench", start
    label(f"{file.parent.name}/{file.name}" for file in files[: max(2, len(files) // 4)])
    batch = list(itertools.islice(benches[0].offered, 1 if is_least else None))
    yield "… label a batch, with a quarter done", lambda: label(batch)


def _marking(folder, home, _):
    marks, model, markers = folder / "marks.csv", home / "model.nc", []

    def fit():
        gb.save(gb.MarkedDetector().fit(*gb.read_scenes(folder, marks)), model)

    def detect():
        gb.load(model).predict(map(gb.read_image, folder.glob("*.jpg")))

    yield "3 marked scenes: fit", fit
    yield "… `gmdbook fit --marks`", ["fit", folder, "--marks", marks, "-o", home / "other.nc"]
    yield "3 marked scenes: `predict`", detect
    yield "… `gmdbook detect`", ["detect", model, folder]
    table = home / "marks.csv"
    yield (
        "3 marked scenes: open the marker",
        lambda: markers.append(Marker(folder, table, (), marks)),
    )
    yield "… find the rest", markers[0].find
    yield "… draw a box", lambda: markers[0].draw(170, 10, 20, 20)


def _inspecting(folder, home, is_least):
    model, parts = home / "model.nc", inspection_folder(folder)
    tested = list(parts.tested)[: 1 if is_least else None]

    def fit():
        gb.save(gb.AnomalyDetector().fit(ImageFiles(folder, parts.good)), model)

    def evaluate():
        anomaly_report(evaluate_anomalies(gb.AnomalyDetector(), folder), folder, "Parts")

    yield "30 good parts: fit", fit
    yield "… `gmdbook fit --only-good`", ["fit", folder, "--only-good", "-o", home / "other.nc"]
    yield "30 parts: `predict`", lambda: gb.load(model).predict(ImageFiles(folder, tested))
    yield "… `gmdbook predict`, parts", ["predict", model, *(folder / file for file in tested)]
    yield "30 good parts and 30 to test: the report", evaluate
    yield "… `gmdbook evaluate`, parts", ["evaluate", folder, "-o", home / "report"]


@benchmark
def colour_and_groups():
    yield from across_sizes(_classifying, write_classes, CROPS)


@benchmark
def report():
    yield from across_sizes(_reporting, write_classes, CROPS)


@benchmark
def bench():
    yield from across_sizes(_labelling, write_classes, CROPS)


@benchmark
def marked_scenes():
    yield from across_sizes(_marking, write_scenes, SCENES)


@benchmark
def anomalies():
    yield from across_sizes(_inspecting, write_parts, PARTS)

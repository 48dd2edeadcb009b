"""From a model to a decision: duplicates, `evaluate` with its report, and the labelling bench"""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time
from gmdbook.cli import main
from gmdbook.datasets.sources import locate
from gmdbook.search.duplicates import duplicate_groups

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "immunohistochemistry", "retina", "rocket")


def write_crops(folder, count):
    """Write `count` colour crops of 64×64, one subfolder per photograph."""
    random, photographs = (
        np.random.default_rng(0),
        [getattr(skimage.data, n)() for n in PHOTOGRAPHS],
    )
    for n in range(count):
        photograph, place = (
            photographs[n % len(photographs)],
            folder / PHOTOGRAPHS[n % len(photographs)],
        )
        side = random.integers(48, 160)
        top, left = random.integers(np.array(photograph.shape[:2]) - side)
        crop = Image.fromarray(photograph[top : top + side, left : left + side])
        place.mkdir(parents=True, exist_ok=True)
        crop.resize((64, 64)).rotate(90 * random.integers(4)).save(place / f"{n}.jpg", quality=95)


def evaluate(folder, output):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert main(["evaluate", str(folder), "-o", str(output), "--overwrite"]) == 0


@benchmark
def duplicates():
    for corpus, target in (("white-cells", 0.2), ("usps", 0.5), ("mnist", 3)):
        X = gb.datasets.arrays(corpus)[0]
        seconds = best_time(lambda X=X: duplicate_groups(X), 2)
        yield Row(f"finding duplicates, {corpus}, {len(X):,} images", seconds, target)


@benchmark
def evaluation():
    with tempfile.TemporaryDirectory() as home:
        write_crops(Path(home, "few"), 30)
        evaluate(Path(home, "few"), Path(home, "report"))
        folder = locate("white-cells")[0] / "train"
        seconds = best_time(lambda: evaluate(folder, Path(home, "report")), 1)
    yield Row("gmdbook evaluate with its report, 600 white cells", seconds, 40)


@benchmark
def labelling():
    with tempfile.TemporaryDirectory() as home:
        write_crops(folder := Path(home, "crops"), 5600)
        benches = []
        seconds = best_time(lambda: benches.append(gb.LabellingBench(folder, start=None)), 1)
        yield Row("opening a labelling bench on 5,600 colour images of 64×64", seconds)

        def label(files):
            benches[0].label({file: file.split("/")[0] for file in files})

        label(f"{PHOTOGRAPHS[n % len(PHOTOGRAPHS)]}/{n}.jpg" for n in range(600))
        label(benches[0].offered)
        seconds = best_time(lambda: label(benches[0].offered), 3)
    yield Row("a batch on the bench, with 600 labelled and 5,000 unlabelled", seconds, 1)

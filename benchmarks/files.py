"""Readers, model files and commands"""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import gmdbook as gb
from benchmarks.harness import Row, benchmark, best_time, peak_megabytes
from gmdbook.images.resizing import resize

DEPENDENCIES = "import numpy, numba, scipy.linalg, sklearn.base, xarray, h5py, PIL.Image, typer"


def write_folder(folder, images, labels, ending="png"):
    paths = [Path(folder, str(label), f"{n}.{ending}") for n, label in enumerate(labels)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * image).round().astype(np.uint8)).save(path)
    return paths


def pillow_loop(paths, side):
    def read(path):
        with Image.open(path) as picture:
            return np.asarray(picture.convert("L").resize((side, side), Image.Resampling.BILINEAR))

    return np.stack([read(path) for path in paths]) / np.float32(255)


def run(*words):
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


@benchmark
def readers():
    X, y, _, _ = gb.datasets.arrays("sample")
    noise = np.random.default_rng(0).random((1500, 2000, 3), np.float32)
    photos = [0.9 * resize(image, (1500, 2000))[..., None] + 0.1 * noise for image in X[:16]]
    for work, images, ending, side in [
        ("4,000 PNGs of 28×28", X, "png", 28),
        ("1,000 PNGs of 128×128, to 32×32", resize(X[:1000], 128), "png", 32),
        ("16 colour JPEGs of 1500×2000, to 64×64", photos, "jpg", 64),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            paths = write_folder(folder, images, y[: len(images)], ending)
            ours = best_time(lambda side=side: gb.read_folder(folder, side))
            theirs = best_time(lambda paths=paths, side=side: pillow_loop(paths, side))
            yield Row(f"read_folder: {work}", ours, peers={"Pillow loop": theirs})


@benchmark
def resizing():
    rng = np.random.default_rng(0)
    for count, old, new in [(40_000, 28, 16), (2000, 128, 32), (1, 3000, 2000)]:
        images = rng.random((count, old, old), np.float32)

        def pillow(images=images, new=new):
            for image in images:
                np.asarray(Image.fromarray(image).resize((new, new), Image.Resampling.BILINEAR))

        ours = best_time(lambda images=images, new=new: resize(images, new))
        work = f"resize {count:,} of {old}×{old} to {new}×{new}"
        yield Row(work, ours, peers={"Pillow loop": best_time(pillow)})


@benchmark
def corpora():
    for name in filter(gb.datasets.available, ("sample", "usps", "mnist")):
        yield Row(f"load {name}", best_time(lambda name=name: gb.datasets.load(name)))


@benchmark
def model_files():
    X, y, _, _ = gb.datasets.arrays("sample")
    model = gb.NeighborsClassifier().fit(np.tile(X, (15, 1, 1)), np.tile(y, 15))
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "model.nc"), Path(folder, "model.pickle")
        saving = {"pickle, unchecked": best_time(lambda: theirs.write_bytes(pickle.dumps(model)))}
        yield Row("save 60,000 references", best_time(lambda: gb.save(model, ours)), peers=saving)
        loading = {"pickle, unchecked": best_time(lambda: pickle.loads(theirs.read_bytes()))}
        yield Row("load 60,000 references", best_time(lambda: gb.load(ours)), peers=loading)


@benchmark
def commands():
    X, y, _, _ = gb.datasets.arrays("sample")
    with tempfile.TemporaryDirectory() as folder:
        few, many, model = (Path(folder, name) for name in ("few", "many", "model.nc"))
        write_folder(few, X[:200], y[:200])
        one = write_folder(many, X[2000:], y[2000:])[0]

        def timed(*words, repeats=2):
            return best_time(lambda: run("-m", "gmdbook", *words), repeats)

        yield Row("gmdbook --help", timed("--help"))
        yield Row("gmdbook fit, 200 images", timed("fit", few, "-o", model, "--overwrite"))
        imports = {"importing its dependencies": best_time(lambda: run("-c", DEPENDENCIES), 5)}
        cold = timed("predict", model, one, repeats=5)
        yield Row("gmdbook predict, one image", cold, peers=imports, lead=1 / 1.5)
        yield Row("gmdbook predict, 2,000 images", timed("predict", model, many))
        report = ("-o", Path(folder, "report"), "--overwrite")
        yield Row("gmdbook evaluate, 200 images", timed("evaluate", few, *report))


@benchmark
def a_million_images():
    X, y, _, _ = gb.datasets.arrays("sample")
    grey = (255 * X).round().astype(np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "images").open("wb") as file:
            for _ in range(250):
                file.write(grey.astype(np.float32))
        images = np.memmap(Path(folder, "images"), np.float32, "r", shape=(1_000_000, 28, 28))
        for model in (gb.NeighborsClassifier(), gb.InvariantClassifier()):
            model.fit(grey[:1000], y[:1000]).predict(grey)
            before = peak_megabytes(reset=True)
            seconds = best_time(lambda model=model: model.predict(images), 1)
            work = f"`{model}` of 1,000 images predicts a million memory-mapped ones of 28×28"
            yield Row(work, seconds, megabytes=peak_megabytes() - before, target_megabytes=1000)

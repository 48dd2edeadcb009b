"""Readers, model files and commands"""

import functools
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import skimage.data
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


def pillow_loop(paths, side, mode, draft):
    """With `draft`, Pillow is at its best: a JPEG is decoded no larger than it must be."""

    def read(path):
        with Image.open(path) as picture:
            if draft:
                picture.draft(mode, (side, side))
            kept = picture if picture.mode == mode else picture.convert(mode)
            return np.asarray(kept.resize((side, side), Image.Resampling.BILINEAR, reducing_gap=3))

    return np.stack([read(path) for path in paths]) / np.float32(255)


def photograph(height, width, number=0):
    """A real photograph, enlarged and with a sensor's noise, from 0 to 1."""
    name = ("astronaut", "chelsea", "coffee", "immunohistochemistry")[number % 4]
    image = resize(getattr(skimage.data, name)(), (height, width), channels=True) / 255
    return 0.96 * image + 0.04 * np.random.default_rng(number).random(image.shape, np.float32)


def linked_folder(folder, images, count, ending):
    """`count` files, which are links to those of a few `images`, each of its own class."""
    few = write_folder(folder, images, range(len(images)), ending)
    further = [few[n % len(few)].with_stem(str(n)) for n in range(len(few), count)]
    for n, path in enumerate(further):
        path.hardlink_to(few[n % len(few)])
    return few + further


def run(*words):
    return subprocess.run(
        [sys.executable, *map(str, words)], check=True, capture_output=True
    ).stdout


@benchmark
def readers():
    X = gb.datasets.arrays("sample")[0][:4]
    small, large = ([photograph(*shape, n) for n in range(4)] for shape in [(96, 96), (750, 1000)])
    for work, images, count, ending, side in [
        ("2,000 grey PNGs of 28×28", X, 2000, "png", 28),
        ("500 grey PNGs of 128×128, to 32×32", resize(X, 128), 500, "png", 32),
        ("500 colour PNGs of 96×96, to 48×48", small, 500, "png", 48),
        ("500 colour JPEGs of 96×96, to 48×48", small, 500, "jpg", 48),
        ("500 colour JPEGs of 96×96, to 64×64", small, 500, "jpg", 64),
        ("12 colour PNGs of 750×1000, to 96×96", large, 12, "png", 96),
        ("48 colour JPEGs of 750×1000, to 96×96", large, 48, "jpg", 96),
        ("12 colour JPEGs of 3000×4000, to 96×96", [photograph(3000, 4000)], 12, "jpg", 96),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            paths = linked_folder(folder, images, count, ending)
            mode = "RGB" if images[0].ndim == 3 else "L"
            ours = best_time(functools.partial(gb.read_folder, folder, side), 3)
            loop = functools.partial(pillow_loop, paths, side, mode)
            peers = {"Pillow loop": best_time(functools.partial(loop, draft=False), 2)}
            if ending == "jpg":
                peers["with draft()"] = best_time(functools.partial(loop, draft=True), 3)
            yield Row(f"read_folder: {work}", ours, peers=peers, lead=1)


#: Three ways to fit a folder, each in a process of its own.
FITS = {
    "`gmdbook fit`": "from gmdbook.cli import main; assert not main(['fit', F, '-o', F + '.nc'])",
    "`fit` in Python": "d = gb.read_folder(F); gb.InvariantClassifier().fit(d.image, d.label)",
    "the workbench": "gb.book.workbench.workbench_panel(gb.book.load_corpus(F))",
}


def fitted_photographs(way, count=2000):
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place, "photographs")
        linked_folder(folder, [photograph(3000, 4000, n) for n in range(4)], count, "jpg")
        program = (
            f"import gmdbook as gb; F = {str(folder)!r}; {FITS[way]}\n"
            "from benchmarks.harness import peak_megabytes; print(peak_megabytes())"
        )
        start = time.perf_counter()
        peak = float(run("-c", program).split()[-1])
        work = f"{count:,} photographs of 12 megapixels, fitted by {way}"
        return Row(work, time.perf_counter() - start, megabytes=peak, target_megabytes=1500)


@benchmark
def photographs_by_command():
    yield fitted_photographs("`gmdbook fit`")


@benchmark
def photographs_in_python():
    yield fitted_photographs("`fit` in Python")


@benchmark
def photographs_on_the_workbench():
    yield fitted_photographs("the workbench")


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

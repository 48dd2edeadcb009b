"""One panel in which to try any classifier and distance on a corpus or a folder."""

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

import ipywidgets
import numpy as np
import xarray as xr
from matplotlib.artist import Artist

import gmdbook as gb
from gmdbook.book.corpora import Corpus, load_corpus
from gmdbook.book.panel import Panel, choice, log_slider, slider, text
from gmdbook.errors import check_path
from gmdbook.experiments import Cell
from gmdbook.io.listing import find_images
from gmdbook.plots.charts import ConfusionMatrix
from gmdbook.plots.explanations import ExplanationView
from gmdbook.plots.lettering import ClassKey
from gmdbook.plots.style import RED, Picture
from gmdbook.plots.tiles import Tiles

CLASSIFIERS = ("nearest neighbour", "kernel densities", "Gaussian mixtures")
DISTANCES = ("Euclidean", "tangent", "two-sided tangent", "distortion", "distortion with context")
_TRAINING, _VALIDATION, _CANDIDATES = 1000, 200, 20
_DENSITIES = (1, 2, 4, 8, 16, 32)
_SHEET = (3, 6)
#: Longer class names have no room above a mistake, and are numbered.
_LETTERS = 3


class Trial(NamedTuple):
    """A fitted model, what it made of the validation images, and the code that repeats it."""

    data: Corpus
    model: Any
    predicted: np.ndarray
    code: str


def make_model(
    classifier: str, distance: str, r: float, delta: float, alpha: float, densities: int
) -> Any:
    """The unfitted estimator that the controls describe."""
    measure = {
        "Euclidean": gb.Euclidean(),
        "tangent": gb.Tangent(),
        "two-sided tangent": gb.Tangent(side="both"),
        "distortion": gb.Distortion(r=r, delta=delta),
        "distortion with context": gb.Distortion(r=r, delta=delta, context=1, gradients=True),
    }[distance]
    candidates = None if distance in DISTANCES[:2] else _CANDIDATES
    if classifier == "nearest neighbour":
        return gb.NeighborsClassifier(measure, candidates=candidates)
    if classifier == "kernel densities":
        return gb.KernelDensityClassifier(measure, alpha, candidates)
    return gb.MixtureClassifier(densities, distance=measure, candidates=candidates)


def _code(source: str | Path, size: int, model: Any) -> str:
    built = re.sub(r"\b([A-Z]\w+\()", r"gb.\1", " ".join(repr(model).split()))
    return (
        "import gmdbook as gb\n\n"
        f"data = gb.book.load_corpus({str(source)!r}, size={size})\n"
        f"data = data.validation({_VALIDATION}).subset(train={_TRAINING})\n"
        f"model = {built}\n"
        "model.fit(data.named_images, data.y_train)\n"
        "print(data.error(model))"
    )


def _fingerprint(source: str | Path) -> int:
    """A number that changes when the images of a folder do."""
    if not isinstance(source, Path) or not source.is_dir():
        return 0
    states = ((file, (source / file).stat()) for file in find_images(source))
    return hash(tuple((file, state.st_size, state.st_mtime_ns) for file, state in states))


def _footer(result: tuple[Trial, int, xr.Dataset]) -> str:
    """The code of the trial, after comments that name the image shown and the numbered classes."""
    (data, _, _, code), chosen, _ = result
    notes = [ClassKey(np.union1d(data.y_train, data.y_test), _LETTERS).legend]
    if "file" in data.about_test.coords:
        notes.append(f"Explained above: {data.about_test.file.values[chosen]}")
    return "".join(f"# {' '.join(note.split())}\n" for note in notes if note) + code


class _View:
    """The confusion matrix and a sheet of mistakes, above one explanation."""

    def __init__(self) -> None:
        self.figure = Picture(figsize=(8.2, 7.4), layout="none")
        self._data: Corpus | None = None

    def _lay_out(self, data: Corpus, explanation: xr.Dataset) -> None:
        fig, self._data = self.figure, data
        fig.clear()
        self.headline = fig.text(0.5, 0.975, "", ha="center", va="center", weight="bold")
        self.matrix = ConfusionMatrix(
            fig.place(0.95, 4.7, 2.3, 2.3), np.union1d(data.y_train, data.y_test), _LETTERS
        )
        self.matrix.add_colorbar(cax=fig.place(3.33, 4.7, 0.08, 2.3))
        self.sheet = Tiles(fig.place(4.2, 4.3, 3.9, 2.75), *_SHEET, data.shape)
        self.explanation = ExplanationView(explanation, fig=fig)

    def show(self, result: tuple[Trial, int, xr.Dataset]) -> list[Artist]:
        (data, _, predicted, _), chosen, explanation = result
        if data is not self._data:
            self._lay_out(data, explanation)
        rate = Cell.of_labels(data.y_test, predicted)
        self.headline.set_text(
            f"{rate.value:.1f}% error: {rate.errors} of {rate.total} validation images "
            f"(95% interval {rate.low:.1f} to {rate.high:.1f})"
        )
        wrong = np.flatnonzero(predicted != data.y_test)
        page = np.prod(_SHEET)
        wrong = wrong[np.searchsorted(wrong, chosen) // page * page :][:page]
        key = self.matrix.key
        captions = [f"{key[data.y_test[i]]}→{key[predicted[i]]}" for i in wrong]
        colours = [RED if index == chosen else "black" for index in wrong]
        return [
            self.headline,
            *self.matrix.show(data.y_test, predicted),
            *self.sheet.show(data.X_test[wrong], captions, colours),
            *self.explanation.show(explanation, f"true class: {data.y_test[chosen]}"),
        ]


def workbench_panel(data: Corpus) -> Panel:
    """Choose the data, a classifier and a distance; see the error and the mistakes; copy the code.

    It starts on the corpus that `data` names. It trains on up to 1,000 training images and
    validates on up to 200 others, so the test set stays unseen however long you try.
    """
    present = [n for n in gb.datasets.names() if gb.datasets.available(n) and "scenes" not in n]
    controls = {
        "corpus": choice(dict.fromkeys([data.name, *present]).keys()),
        "folder": text("one subfolder per class", "or a folder"),
        "classifier": choice(CLASSIFIERS, "kernel densities"),
        "distance": choice(DISTANCES, "distortion with context"),
        "r": slider(1.0, 0, 3, 0.25),
        "delta": choice([0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2], slide=True),
        "alpha": log_slider(10, 0.1, 1000),
        "densities": choice(_DENSITIES, 8, slide=True),
        "size": choice([12, 16, 24, 32], 16, "image size"),
        "mistake": slider(1, 1, 2),
    }
    _enable_what_matters(controls)

    @functools.lru_cache(4)
    def load(source: str | Path, size: int, _contents: int) -> Corpus:
        return load_corpus(source, size).validation(_VALIDATION).subset(_TRAINING)

    @functools.lru_cache(4)
    def mixtures(source: str | Path, size: int, contents: int) -> Any:
        held = load(source, size, contents)
        return gb.MixtureClassifier(_DENSITIES[-1]).fit(held.named_images, held.y_train)

    @functools.lru_cache(8)
    def trial(source: str | Path, size: int, contents: int, **settings: Any) -> Trial:
        held, model = load(source, size, contents), make_model(**settings)
        code = _code(source, size, model)
        if isinstance(model, gb.MixtureClassifier):
            # One run of splitting holds every density count, and training ignores the distance.
            grown = mixtures(source, size, contents)
            count = min(model.n_densities, grown.stage_sizes_[-1])
            model = grown.with_settings(
                n_densities=count, distance=model.distance, candidates=model.candidates
            )
        else:
            model.fit(held.named_images, held.y_train)
        return Trial(held, model, model.predict(held.X_test), code)

    def compute(corpus: str, folder: str, size: int, mistake: int, **settings: Any) -> Any:
        # File managers copy a path in quotation marks.
        typed = folder.strip().strip("\"'")
        source = check_path("folder", typed).absolute() if typed else corpus
        done = trial(source, size, _fingerprint(source), **settings)
        wrong = np.flatnonzero(done.predicted != done.data.y_test)
        chosen = wrong[min(mistake, len(wrong)) - 1] if len(wrong) else 0
        return done, chosen, done.model.explain(done.data.X_test[chosen])

    def draw(result: tuple[Trial, int, xr.Dataset]) -> list[Artist]:
        count = int(np.sum(result[0].predicted != result[0].data.y_test))
        # A range that ended below the slider's place would move it, and start another update.
        controls["mistake"].max = max(count, controls["mistake"].value)
        return view.show(result)

    view = _View()
    return Panel(view.figure, controls, compute, draw, _footer)


def _enable_what_matters(controls: dict[str, Any]) -> None:
    """Grey out each control for as long as the other choices leave it without effect."""
    rules = [
        ("folder", "corpus", lambda folder: bool(folder.strip())),
        ("distance", "r", lambda distance: "distortion" not in distance),
        ("distance", "delta", lambda distance: "distortion" not in distance),
        ("classifier", "alpha", lambda classifier: classifier != "kernel densities"),
        ("classifier", "densities", lambda classifier: classifier != "Gaussian mixtures"),
    ]
    for cause, name, is_idle in rules:
        ipywidgets.dlink((controls[cause], "value"), (controls[name], "disabled"), is_idle)

"""Finding objects in scenes (§9.2), and on paper that is not black (chapter 11)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import gmdbook as gb
from gmdbook.experiments.declaration import Cell, Recipe

_THESIS: dict[str, Any] = {"rule": "thesis", "handicap": "global"}
_LOCAL_DECISIONS: dict[str, Any] = {"handicap": None, "rejectors": ()}
#: Our ranking of windows, by the misfit.
_ABLATIONS: dict[str, dict[str, Any]] = {
    "misfit, local handicap": {"handicap": "local"},
    "misfit, global handicap": {"handicap": "global"},
    "misfit, no rejectors": {"handicap": "local", "rejectors": ()},
    "misfit, local decisions": _LOCAL_DECISIONS,
}
_RULES: dict[str, dict[str, Any]] = {
    "thesis's rule": _THESIS,
    "thesis's rule, rescaled": _THESIS | {"rule": "rescaled"},
    "thesis's rule, posterior alone": _THESIS | {"rule": "posterior"},
    "thesis's rule, local decisions": _THESIS | _LOCAL_DECISIONS,
}
_PAPERS: dict[str, dict[str, Any]] = {
    "black": {},
    "grey": {"paper": 0.4},
    "noisy": {"noise": 0.15},
    "unevenly lit": {"shading": 0.5},
    "all three": {"paper": 0.3, "noise": 0.05, "shading": 0.4},
}
_DIGIT_SIZES = (16, 32)
_COIL_PUBLISHED: dict[str, Any] = {
    "published": 0.0,
    "note": "The thesis's scales run from the references' size to the scene's, which is wider.",
}

coil = Recipe(
    "section-9-2-1",
    "§9.2.1: one object in each of COIL-20's real scenes",
    corpora=("coil20", "coil20-scenes"),
    note="The 720 odd poses, at 24×24 and unit length, are sought in the 180 unprocessed scenes of "
    "even poses, at 40 scales from 64 to 320 pixels. That range was read off the odd poses' "
    "scenes. A scene is wrong if its most confident object is wrong, or if it has none. The "
    "thesis's rule is (8.2) with the handicap (8.6) and all rejectors. The misfit is our own "
    "ranking.",
)
single = Recipe(
    "section-9-2-2",
    "§9.2.2: one USPS digit in each scene",
    corpora=("usps",),
    note="Each test digit is enlarged to between 16 and 32 pixels and put into a 96×96 scene, "
    "which is searched at 10 scales. A scene is wrong if its first object is wrong, or if it has "
    "none. The thesis used the first 100 digits, and does not name its classifier. Its rule is "
    "(8.2) with the handicap (8.6) and all rejectors; rescaled, each distance is multiplied by the "
    "area of its scale's pixels. Ours is the detector's default, which groups strokes.",
)
ablation = Recipe(
    "section-9-2-2-ablation",
    "§9.2.2: what the rule, the handicap and the rejectors add",
    corpora=("usps",),
    note="The nearest neighbour in the first 100 scenes of section-9-2-2, as in the thesis. Local "
    "decisions have neither handicap nor rejectors. The posterior alone is (8.1), with the "
    "rejectors, and with its ties settled by distance plus handicap. The misfit is our own "
    "ranking.",
)
several = Recipe(
    "figure-9-10",
    "Figure 9.10: two to five USPS digits in each scene, by repeated detection",
    corpora=("usps",),
    note="570 scenes of 96×96 hold test digits of 16 to 32 pixels, at least 4 pixels apart, for "
    "the nearest neighbour, ranked by our misfit. A hit has the right label and an intersection "
    "over union of a half or "
    "more. Localisation is that ratio's mean over the hits. The thesis gives only pictures.",
)
overlapping = Recipe(
    "figure-9-11",
    "Figure 9.11: two overlapping USPS digits, by joint search and by repeated detection",
    corpora=("usps",),
    note="1,000 scenes of 32×32 hold two test digits whose boxes overlap by up to a third. Neither "
    "method is told how many there are. A scene is right if both are hit and nothing else is "
    "found. The thesis gives only pictures, for single densities.",
)
papers = Recipe(
    "scenes-paper",
    "Chapter 11: repeated detection on grey, noisy and unevenly lit paper",
    corpora=("usps",),
    note="F1 over 100 scenes like those of figure-9-10, with the background learned from each "
    "scene, and with the thesis's black background.",
)


def _first_labels(detector: Any, scenes: Any) -> np.ndarray:
    """The label of the most confident object in each scene, or -1."""
    found = (detector.detect(scene, max_objects=1).label.values for scene in scenes)
    return np.array([labels[0] if len(labels) else -1 for labels in found])


def _digit_scenes(X: np.ndarray, y: np.ndarray, count: int, **options: Any) -> tuple[Any, Any]:
    scenes = gb.detection.make_scenes(X, y, count, **{"sizes": _DIGIT_SIZES, **options})
    pictures, truths = zip(*scenes, strict=True)
    return pictures, truths


def _scores(finder: Any, scenes: Any, truths: Any) -> dict[str, float]:
    return gb.detection.score_detections([finder.detect(scene) for scene in scenes], truths)


@coil.step()
def _coil() -> Iterator[Cell]:
    X, y, _, _ = gb.datasets.arrays("coil20", 24)
    _, _, scenes, labels = gb.datasets.arrays("coil20-scenes")
    classifier = gb.NeighborsClassifier(gb.Cosine()).fit(X, y)
    for name, options in {"thesis's rule": _THESIS, **_ABLATIONS}.items():
        detector = gb.Detector(classifier, (64, 320), 40, **options)
        fields = _COIL_PUBLISHED if options is _THESIS else {"extension": True}
        found = _first_labels(detector, scenes)
        yield Cell.of_labels(labels, found, settings=detector, **fields).at(search=name)


@single.step(classifier=["nearest neighbour", "kernel densities, tangent distance"])
def _single(classifier: str) -> Iterator[Cell]:
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    baseline = classifier == "nearest neighbour"
    model = gb.NeighborsClassifier() if baseline else gb.KernelDensityClassifier(gb.Tangent())
    detector = gb.Detector(model.fit(X, y), _DIGIT_SIZES, 10)
    scenes = _digit_scenes(X_test, y_test, len(y_test))[0]
    answers = {
        "isolated": (model, model.predict(X_test)),
        "in scenes, ours": (detector, _first_labels(detector, scenes)),
    }
    for name in ("thesis's rule", "thesis's rule, rescaled") if baseline else ():
        ruled = detector.replace(**_RULES[name])
        answers[f"in scenes, {name}"] = ruled, _first_labels(ruled, scenes[:100])
    for place, (finder, found) in answers.items():
        for name, count in {"all 2,007": len(y_test), "first 100": 100}.items():
            extension = place.endswith(("ours", "rescaled"))
            as_printed = baseline and count == 100 and not extension
            fields = {"published": 6.0 if as_printed else None, "extension": extension}
            if count <= len(found):
                cell = Cell.of_labels(y_test[:count], found[:count], settings=finder, **fields)
                yield cell.at(digits=name, place=place)


@ablation.step(search=[*_RULES, *_ABLATIONS])
def _ablation(search: str) -> Cell:
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    options = (_RULES | _ABLATIONS)[search]
    detector = gb.Detector(gb.NeighborsClassifier().fit(X, y), _DIGIT_SIZES, 10, **options)
    found = _first_labels(detector, _digit_scenes(X_test, y_test, 100)[0])
    published = {"thesis's rule": 6.0, "thesis's rule, local decisions": 73.0}.get(search)
    extension = search in _ABLATIONS or search.endswith("rescaled")
    fields = {"published": published, "extension": extension, "settings": detector}
    return Cell.of_labels(y_test[:100], found, **fields)


@several.step()
def _several() -> Iterator[Cell]:
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    detector = gb.Detector(gb.NeighborsClassifier().fit(X, y), _DIGIT_SIZES, 10, handicap="local")
    scores = _scores(detector, *_digit_scenes(X_test, y_test, 570, n_objects=(2, 5)))
    for name in ("precision", "recall", "F1", "localisation"):
        yield Cell(scores[name.lower()], "share", settings=detector).at(score=name)


@overlapping.step(densities=[1, 8, 64])
def _overlapping(densities: int) -> Iterator[Cell]:
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    model = gb.MixtureClassifier(densities).fit(X, y)
    layout = {"shape": (32, 32), "n_objects": 2, "sizes": None, "overlap": 1 / 3}
    scenes, truths = _digit_scenes(X_test, y_test, 1000, **layout)
    finders = {
        "joint search": gb.detection.JointSearch(model),
        "repeated detection": gb.Detector(model, (16, 16), 1, handicap="local"),
    }
    for name, finder in finders.items():
        right = round(len(scenes) * _scores(finder, scenes, truths)["scenes_right"])
        yield Cell.of_counts(right, len(scenes), "% of scenes right", settings=finder).at(
            approach=name
        )


@papers.step(paper=list(_PAPERS))
def _papers(paper: str) -> Iterator[Cell]:
    X, y, X_test, y_test = gb.datasets.arrays("usps")
    learned = gb.Detector(gb.NeighborsClassifier().fit(X, y), _DIGIT_SIZES, 10)
    scenes, truths = _digit_scenes(X_test, y_test, 100, n_objects=(2, 5), **_PAPERS[paper])
    for name, detector in {"learned": learned, "black": learned.replace(background=None)}.items():
        yield Cell(_scores(detector, scenes, truths)["f1"], "F1", settings=detector).at(
            background=name
        )

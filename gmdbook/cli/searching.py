"""The work of ``detect``."""

import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.cli.output import as_png, save_file
from gmdbook.compute.workers import spread
from gmdbook.detection.detector import Detector
from gmdbook.detection.marked.detector import MarkedDetector
from gmdbook.detection.reading import read_lines
from gmdbook.errors import GmdbookError
from gmdbook.io.reading import read_for, read_image

HEADINGS = ("file", "label", "top", "left", "height", "width", "confidence")
COUNT_HEADINGS = ("file", "label", "count")
TEXT_HEADINGS = ("file", "line", "text")

Finder = Detector | MarkedDetector
Found = Iterator[tuple[str, xr.Dataset]]


def as_detector(model: Any, **options: Any) -> Finder:
    """A saved detector, or one for a saved classifier, with those `options` that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    if not isinstance(model, MarkedDetector):
        return (model if isinstance(model, Detector) else Detector(model)).replace(**given)
    if given.keys() - {"threshold"}:
        raise GmdbookError(
            "This model has learned its objects' sizes and surroundings from marks. Of the "
            "settings of the search, only --threshold applies to it."
        )
    return model.set_params(**given)


def picture_files(scenes: list[str], folder: Path) -> dict[str, Path]:
    """A file in `folder` for each scene's picture. Scenes of one name are numbered."""
    names = [Path(scene).stem for scene in scenes]
    if len({name.casefold() for name in names}) < len(names):
        names = [f"{number}-{name}" for number, name in enumerate(names, 1)]
    return {scene: folder / f"{name}-found.png" for scene, name in zip(scenes, names, strict=True)}


def search(
    detector: Finder,
    scenes: list[str],
    max_objects: int | None,
    pictures: dict[str, Path],
    failed: list[str],
) -> Found:
    """Yield each scene with its objects, and draw those that `pictures` has a file for.

    A scene that cannot be read or searched gets a warning instead, and is added to `failed`.
    """
    images = ((scene, _read_or_fault(detector, scene)) for scene in scenes)
    results = spread(_search, (detector, max_objects), images, len(scenes), "Detecting")
    for scene, found in zip(scenes, results, strict=True):
        if isinstance(found, str):
            failed.append(scene)
            if len(failed) == len(scenes):
                # An empty table would say that there are no objects.
                raise GmdbookError(found)
            warnings.warn(found, stacklevel=1)
            continue
        if scene in pictures:
            # Matplotlib takes longer to import than a scene takes to search.
            from gmdbook.plots.scenes import plot_detections

            name, classes = Path(scene).name, classes_of(detector)
            figure = plot_detections(read_image(scene), found, title=name, classes=classes)
            save_file(pictures[scene], as_png(figure))
        yield scene, found


def object_rows(results: Found) -> Iterator[tuple[Any, ...]]:
    """A row of `HEADINGS` for each object."""
    for scene, found in results:
        columns = (found[name].values.tolist() for name in HEADINGS[1:])
        for *cells, confidence in zip(*columns, strict=True):
            yield scene, *cells, f"{confidence:.4f}"


def count_rows(results: Found, classes: np.ndarray) -> Iterator[tuple[Any, ...]]:
    """A row of `COUNT_HEADINGS` for each scene and class, also where the count is 0."""
    for scene, found in results:
        counts = Counter(found.label.values.tolist())
        yield from ((scene, label, counts[label]) for label in classes.tolist())


def text_rows(results: Found) -> Iterator[tuple[Any, ...]]:
    """A row of `TEXT_HEADINGS` for each line of objects, counted from 1 at the top."""
    for scene, found in results:
        yield from ((scene, line, text) for line, text in enumerate(read_lines(found), 1))


def classes_of(detector: Finder) -> np.ndarray:
    """The labels that `detector` can give."""
    return (detector.classifier if isinstance(detector, Detector) else detector).classes_


def _read(detector: Finder, scene: str) -> np.ndarray:
    if isinstance(detector, MarkedDetector):
        return read_for(detector.input_, scene)
    record = (detector.locator or detector.classifier).input_
    if detector.background is None:
        return read_for(record, scene)
    # A background model brings any coding of grey to the classifier's by itself.
    return read_image(scene, grey=record.channels == 1)


def _read_or_fault(detector: Finder, scene: str) -> np.ndarray | str:
    try:
        return _read(detector, scene)
    except GmdbookError as error:
        return str(error)


def _search(
    task: tuple[Finder, int | None], scene: tuple[str, np.ndarray | str]
) -> xr.Dataset | str:
    (detector, max_objects), (file, image) = task, scene
    try:
        return image if isinstance(image, str) else detector.detect(image, max_objects)
    except GmdbookError as error:
        return f"Cannot search {file}: {error}"

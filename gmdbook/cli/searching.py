"""The work of ``detect``."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gmdbook import book
from gmdbook.classifiers.files import input_record
from gmdbook.cli.output import save_figure
from gmdbook.compute.workers import spread
from gmdbook.detection.detector import Detector
from gmdbook.errors import GmdbookError
from gmdbook.io.reading import read_for, read_image

HEADINGS = ("file", "label", "top", "left", "height", "width", "confidence")


def as_detector(model: Any, **options: Any) -> Detector:
    """A saved detector, or one for a saved classifier, with those `options` that are not None."""
    detector = model if isinstance(model, Detector) else Detector(model)
    return detector.replace(**{name: value for name, value in options.items() if value is not None})


def picture_files(scenes: list[str], folder: Path) -> dict[str, Path]:
    """A file in `folder` for each scene's picture. Scenes of one name are numbered."""
    names = [Path(scene).stem for scene in scenes]
    if len({name.casefold() for name in names}) < len(names):
        names = [f"{number}-{name}" for number, name in enumerate(names, 1)]
    return {scene: folder / f"{name}-found.png" for scene, name in zip(scenes, names, strict=True)}


def object_rows(
    detector: Detector, scenes: list[str], max_objects: int | None, pictures: dict[str, Path]
) -> Iterator[tuple[Any, ...]]:
    """Yield a row for each object, and draw the scenes that `pictures` has a file for."""
    # A background model brings any coding of grey to the classifier's by itself.
    plain = detector.background is None
    record = input_record(detector.classifier)
    grey = record.channels == 1
    images = (
        (scene, read_for(record, scene) if plain else read_image(scene, grey=grey))
        for scene in scenes
    )
    results = spread(_search, (detector, max_objects), images, len(scenes), "Detecting")
    for scene, found in zip(scenes, results, strict=True):
        if scene in pictures:
            figure = book.scenes.plot_detections(read_image(scene), found, title=Path(scene).name)
            save_figure(figure, pictures[scene])
        columns = (found[name].values.tolist() for name in HEADINGS[1:])
        for *cells, confidence in zip(*columns, strict=True):
            yield scene, *cells, f"{confidence:.4f}"


def _search(task: tuple[Detector, int | None], scene: tuple[str, np.ndarray]) -> xr.Dataset:
    (detector, max_objects), (file, image) = task, scene
    try:
        return detector.detect(image, max_objects)
    except GmdbookError as error:
        raise GmdbookError(f"Cannot search {file}: {error}") from error

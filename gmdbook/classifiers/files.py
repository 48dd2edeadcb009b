"""Classifying image files, a batch at a time."""

import copy
import functools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import xarray as xr
from sklearn.pipeline import Pipeline

from gmdbook.classifiers.status import classify_images, least_confidence
from gmdbook.classifiers.wrapping import steps_of
from gmdbook.compute.budgets import LARGE_BLOCK
from gmdbook.compute.workers import portions, spread
from gmdbook.errors import GmdbookError
from gmdbook.inputs.record import InputRecord
from gmdbook.io.folders import read_stack
from gmdbook.io.listing import expand_folders
from gmdbook.io.reading import PathLike

#: More files at a time are no faster, and would hold back the first rows.
_BATCH_FILES = 4096

#: From a model and images to a table with one row per image.
_Method = Callable[[Any, xr.DataArray], xr.Dataset]


class _Answer(NamedTuple):
    file: str
    label: Any
    confidence: float


class Prediction(_Answer):
    """A file's most probable label and its probability. It unpacks as (file, label, confidence).

    ``status`` is "ok", "unsure", "unfamiliar" or "unreadable". An unreadable file has the label
    None and the confidence NaN, and ``problem`` gives the cause.
    """

    status: str
    problem: str | None

    def __new__(
        cls, file: str, label: Any, confidence: float, status: str = "ok", problem: Any = None
    ) -> Self:
        made = super().__new__(cls, file, label, confidence)
        made.status, made.problem = status, problem
        return made

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, status={self.status!r})"


def classify_files(
    model: Any,
    paths: PathLike | Iterable[PathLike],
    *,
    target_error: float | None = None,
    min_confidence: float | None = None,
) -> Iterator[Prediction]:
    """Yield a `Prediction` for each image in `paths`, which are files or folders.

    Each image is brought to the size, channels and coding on which `model` was fitted. A file for
    which that fails gets the status "unreadable" and a warning, and the others go on. Only a few
    megabytes of images are in memory at a time, so a folder may be of any size. The other
    statuses, `target_error` and `min_confidence` are as in `classify_images`.

    >>> import tempfile
    >>> import numpy as np
    >>> from PIL import Image
    >>> import gmdbook as gb
    >>> shades = np.stack([np.zeros((4, 4)), np.full((4, 4), 255)])
    >>> model = gb.NeighborsClassifier().fit(shades, ["night", "day"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Image.new("L", (60, 40), 200).save(f"{folder}/sky.png")
    ...     [(each.label, each.status) for each in classify_files(model, folder)]
    [('day', 'ok')]
    """
    least = least_confidence(model, target_error, min_confidence)
    input_record(model)
    classify = functools.partial(classify_images, min_confidence=least)
    return _predictions(apply_to_files(classify, model, expand_folders(paths)))


def apply_to_files(
    method: _Method, model: Any, files: Sequence[str]
) -> Iterator[tuple[str, dict[str, Any] | str]]:
    """Yield each file with its entries in ``method(model, images)``, or why it is unreadable."""
    record, first = input_record(model), steps_of(model)[0]
    height, width = (shape := record.shape or (1, 1))[:2]
    size = (height, None if getattr(first, "takes_any_width", False) else width)
    parts = portions(len(files), min(_BATCH_FILES, LARGE_BLOCK // math.prod(shape)))
    batches = (_read_batch(files[part], size, record) for part in parts)
    results = spread(_apply_to_batch, (method, _settled(model)), batches, len(parts), "Classifying")
    for part, answers in zip(parts, results, strict=True):
        yield from zip(files[part], answers, strict=True)


def input_record(model: Any) -> InputRecord:
    """What a fitted model or Pipeline knows of the images that it takes."""
    record = getattr(steps_of(model)[0], "input_", None)
    if record is None or record.shape is None:
        raise GmdbookError("This model was not fitted on images of one size, so it reads no files.")
    return record


def _predictions(answers: Iterable[tuple[str, dict[str, Any] | str]]) -> Iterator[Prediction]:
    for file, answer in answers:
        if isinstance(answer, str):
            warnings.warn(answer, stacklevel=2)
            yield Prediction(file, None, math.nan, "unreadable", answer)
        else:
            yield Prediction(file, **answer)


def _read_batch(
    files: Sequence[str], size: tuple[int, int | None], record: InputRecord
) -> tuple[xr.DataArray, dict[int, str]]:
    stack = read_stack(files, size, record=record)
    images = stack.labelled(files)
    return images.drop_isel(sample=list(stack.faults)) if stack.faults else images, stack.faults


def _apply_to_batch(
    task: tuple[_Method, Any], batch: tuple[xr.DataArray, dict[int, str]]
) -> list[dict[str, Any] | str]:
    (method, model), (images, faults) = task, batch
    found = method(model, images) if len(images) else xr.Dataset()
    rows = zip(*(column.values.tolist() for column in found.values()), strict=True)
    entries = (dict(zip(map(str, found), row, strict=True)) for row in rows)
    return [faults.get(n) or next(entries) for n in range(len(images) + len(faults))]


def _settled(model: Any) -> Any:
    """`model`, for images that are in its coding already. It shares the fitted arrays."""
    first, settled = steps_of(model)[0], copy.copy(model)
    if isinstance(model, Pipeline):
        settled.steps = [
            (name, _settled(step) if steps_of(step)[0] is first else step)
            for name, step in model.steps
        ]
    else:
        settled.input_ = model.input_.settled()
    return settled

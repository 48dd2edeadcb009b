"""Classifying image files, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gmdbook.classifiers.wrapping import steps_of
from gmdbook.compute.workers import portions, spread
from gmdbook.errors import GmdbookError
from gmdbook.inputs.arrays import Shape, even_sample
from gmdbook.io.folders import expand_folders, read_images
from gmdbook.io.reading import PathLike, read_image

_BATCH_PIXELS = 1 << 22
_BATCH_FILES = 4096
#: Black and white in the usual ways to code grey, narrowest first.
_CODINGS = ((0, 1), (-1, 1), (0, 255), (0, 65535))


class Prediction(NamedTuple):
    """A file's most probable label, and that label's probability."""

    file: str
    label: Any
    confidence: float


def classify_files(model: Any, paths: PathLike | Iterable[PathLike]) -> Iterator[Prediction]:
    """Yield (file, label, confidence) for each image in `paths`, which are files or folders.

    The images are brought to the size and grey range on which `model` was fitted. Only a few
    megabytes of them are in memory at a time, so a folder may be of any size.

    >>> import tempfile
    >>> from PIL import Image
    >>> import gmdbook as gb
    >>> shades = np.stack([np.zeros((4, 4)), np.full((4, 4), 255)])
    >>> model = gb.NeighborsClassifier().fit(shades, ["night", "day"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Image.new("L", (60, 40), 200).save(f"{folder}/sky.png")
    ...     [prediction.label for prediction in classify_files(model, folder)]
    ['day']
    """
    shape, files = input_shape(model), expand_folders(paths)
    parts = portions(len(files), min(_BATCH_FILES, _BATCH_PIXELS // (shape[0] * shape[1])))
    size = (shape[0], None) if getattr(steps_of(model)[0], "takes_any_width", False) else shape
    black, white = model_grey(model, files)
    batches = (read_images(files[part], size) * (white - black) + black for part in parts)
    results = spread(_decide, model, batches, len(parts), "Classifying")
    return (
        Prediction(*fields)
        for part, (labels, confidences) in zip(parts, results, strict=True)
        for fields in zip(files[part], labels, confidences, strict=True)
    )


def input_shape(model: Any) -> Shape:
    """The (height, width) of the images that a fitted classifier or Pipeline takes."""
    if not hasattr(model, "classes_"):
        raise GmdbookError(f"This {type(model).__name__} is not a fitted classifier.")
    shape = getattr(steps_of(model)[0], "image_shape_", None)
    if shape is None:
        raise GmdbookError("This model was not fitted on images of one size, so it reads no files.")
    return shape


def model_grey(model: Any, files: Sequence[PathLike]) -> tuple[int, int]:
    """What black and white in `files` are, in the grey coding on which `model` was fitted."""
    low, high = steps_of(model)[0].grey_range_
    if high > 1.05 and low >= -0.05 * high and _hold_counts(files, high):
        return _CODINGS[-1]
    for black, white in _CODINGS:
        # Interpolation overshoots a little. Values that fill little of a coding are in another.
        slack = 0.05 * (white - black)
        if black - slack <= low and high <= white + slack and (white == 1 or high > 2 * slack):
            return black, white
    raise GmdbookError(
        f"This model was fitted on grey values from {low:g} to {high:g}, so it is not known how "
        "a file's grey maps to them. Fit it on 0 to 1, 0 to 255 or -1 to 1."
    )


def _hold_counts(files: Sequence[PathLike], highest: float) -> bool:
    """Whether `files` have 16 bits, and use about as few of them as a model's `highest` value."""
    images = (read_image(files[n]) for n in even_sample(len(files), 5))
    peaks = np.array([peak for image in images if (peak := image.max())])
    eight_bits = np.allclose(255 * peaks, np.rint(255 * peaks), rtol=0, atol=1e-3)
    return not eight_bits and highest / 8 <= 65535 * np.median(peaks) <= 8 * highest <= 8 * 65535


def _decide(model: Any, images: np.ndarray) -> tuple[list[Any], list[float]]:
    probabilities = model.predict_proba(images)
    labels = model.classes_[probabilities.argmax(axis=1)]
    return labels.tolist(), probabilities.max(axis=1).tolist()

"""Reading folders of images into one array."""

import contextlib
import math
import statistics
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmdbook.compute.threads import blocks, checkpoint, map_threads
from gmdbook.errors import GmdbookError
from gmdbook.images.channels import image_dims
from gmdbook.images.resizing import Size, check_size, resized_shape, shrunk_shape
from gmdbook.inputs.arrays import Shape, even_sample
from gmdbook.inputs.record import InputRecord
from gmdbook.io.labels import labelled_files
from gmdbook.io.reading import FileImage, PathLike, read_file, read_header

if TYPE_CHECKING:
    import xarray as xr

#: The most values that are read into one array: 8 GiB of float32.
MOST_FOLDER_PIXELS = 1 << 31
#: Without a size, a folder of more values than this, 512 MiB, is shrunk to a quarter of that.
#: Fitting a model takes several times the memory of its images.
_MOST_UNASKED = 1 << 27
#: However many images there are, they are not shrunk below this side.
_LEAST_SIDE = 64
#: Files of fewer pixels are read mostly in Python, where threads only get in each other's way.
_WORTH_THREADS = 50_000
#: Headers that are read to judge a folder's usual size.
_HEADERS = 255
#: A message lists this many unreadable files with their causes, and only names the others.
_CAUSES = 5


class FileStack(NamedTuple):
    """Files as one array. Those with `faults`, by their numbers, are left blank in it."""

    images: np.ndarray
    shapes: np.ndarray
    bits: np.ndarray
    faults: dict[int, str]

    def labelled(self, files: Sequence[str]) -> "xr.DataArray":
        """The images with named axes, and each one's file with its own size and depth."""
        facts = {"file_height": self.shapes[:, 0], "file_width": self.shapes[:, 1]}
        facts["file_bits"] = self.bits
        coords = {name: ("sample", values) for name, values in facts.items()}
        return image_dataset(self.images, files).image.assign_coords(coords)


def read_folder(
    path: PathLike,
    size: Size | None = None,
    grey: bool = False,
    *,
    labels: PathLike | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    class_level: int | None = None,
) -> "xr.Dataset":
    """Read the images in and below a folder, with their labels.

    Parameters
    ----------
    path : a folder with one subfolder per class. These may lie in folders for training and test.
    size : the side of a square, or (height, width). By default the images keep their size, mixed
        sizes are resized to the median one, and a folder that would take more than 512 MiB is
        shrunk. With (height, None) each image keeps its proportions, and NaN fills the columns to
        its right.
    grey : whether to turn colour into luma.
    labels : a CSV table or .xlsx workbook with a column of file names, to take the labels from.
    label_column : the heading of its labels, where that is not plain.
    group_column : the heading of a column to return as ``group``, such as the patient.
    class_level : which folders are the classes, where that is not plain: 1 for the outermost.

    Returns
    -------
    A Dataset with ``image`` (sample, row, col[, channel]), as `read_image` gives it, and ``label``
    as text. Where the folders or the table give them, it has ``group``, and ``split``: "train",
    "validation" or "test". The coordinate ``file`` holds the sorted paths inside the folder, and
    ``file_height``, ``file_width`` and ``file_bits`` each file's own size and depth.

    >>> import tempfile
    >>> from PIL import Image
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Path(folder, "007").mkdir()
    ...     Image.new("RGB", (60, 40), "navy").save(f"{folder}/007/night.png")
    ...     data = read_folder(folder, size=16)
    >>> data.image.shape, data.label.item(), data.file.item(), data.file_width.item()
    ((1, 16, 16, 3), '007', '007/night.png', 60)
    """
    files, columns = labelled_files(path, labels, label_column, group_column, class_level)
    return read_dataset(path, files, size, grey, **columns)


def read_dataset(
    folder: PathLike,
    files: Sequence[str],
    size: Size | None = None,
    grey: bool = False,
    **columns: Sequence[str],
) -> "xr.Dataset":
    """`files` inside `folder` as `read_folder` returns them, with `columns` beside them."""
    root = str(Path(folder))
    images = _whole_stack([f"{root}/{file}" for file in files], size, grey).labelled(files)
    variables = {name: ("sample", np.asarray(values)) for name, values in columns.items()}
    return images.to_dataset().assign(variables)


def image_dataset(
    images: np.ndarray, files: Sequence[str] | None = None, **columns: Sequence | np.ndarray
) -> "xr.Dataset":
    """Name the axes of `images`, and put `columns` with one entry per sample beside them."""
    import xarray as xr

    variables = {name: ("sample", np.asarray(values)) for name, values in columns.items()}
    coords = {} if files is None else {"file": ("sample", np.asarray(files))}
    dims = ("sample", *image_dims(images.shape[1:]))
    return xr.Dataset({"image": (dims, images), **variables}, coords)


def usual_shape(paths: Sequence[PathLike]) -> Shape:
    """The median height and width of the images, judged by some of their headers."""
    return _usual_header(paths, _HEADERS)[:2]


def affordable_shape(paths: Sequence[PathLike]) -> Shape:
    """The images' usual size, or as much of it as leaves memory for a model of them all."""
    return _affordable(_usual_header(paths, _HEADERS), len(paths), grey=False)


def read_stack(
    paths: Sequence[PathLike],
    size: Size,
    grey: bool = False,
    record: InputRecord | None = None,
) -> FileStack:
    """Read what can be read of `paths`, and bring it to a model's `record` if one is given."""
    height, width = wanted = check_size(size)
    if width is None:
        width = max((resized_shape(each[:2], wanted)[1] for each in _headers(paths)), default=1)
    *own_shape, channels = _usual_header(paths, 3)
    _check_total(len(paths), height, width, 1 if grey else channels)
    images = np.zeros((len(paths), height, width), np.float32)
    shapes, bits = np.zeros((len(paths), 2), np.int64), np.zeros(len(paths), np.int64)
    counts, faults, lock = np.zeros(len(paths), np.int64), {}, threading.Lock()

    def store(n: int, found: FileImage) -> None:
        nonlocal images
        image, shapes[n], bits[n] = found
        counts[n] = (*image.shape, 1)[2]
        with lock:
            # Only the pixels show whether a folder of RGB files has any colour.
            if image.ndim == 3 and images.ndim == 3:
                _check_total(len(paths), height, width, image.shape[2])
                earlier, images = images, np.zeros((*images.shape, image.shape[2]), np.float32)
                for done in np.flatnonzero(counts == 1):
                    images[done] = earlier[done, ..., None]
            if image.shape[2:] in ((), images.shape[3:]):
                images[n, :, : image.shape[1]] = image.reshape((*image.shape, 1)[: images.ndim - 1])
                if image.shape[1] < width:
                    images[n, :, image.shape[1] :] = np.nan

    def read_block(part: slice) -> None:
        for n in range(part.start, part.stop):
            checkpoint()
            try:
                found = read_file(paths[n], wanted, grey, record)
            except GmdbookError as error:
                faults[n] = str(error)
            else:
                store(n, found)

    small = math.prod(own_shape) < _WORTH_THREADS
    map_threads(read_block, blocks(len(paths), min(64, len(paths) // 16)), "Reading", small)
    _check_channels(paths, counts)
    return FileStack(images, shapes, bits, dict(sorted(faults.items())))


def _whole_stack(paths: Sequence[PathLike], size: Size | None, grey: bool) -> FileStack:
    """`read_stack` for files that must all be readable, and on one scale."""
    if size is None:
        header = _usual_header(paths, _HEADERS)
        if (size := _affordable(header, len(paths), grey)) != header[:2]:
            warnings.warn(
                f"{len(paths):,} images of {header[0]}×{header[1]} are read at {size[0]}×{size[1]}"
                ", to spare memory. Give size= for another size.",
                stacklevel=4,
            )
    stack = read_stack(paths, size, grey)
    if stack.faults:
        causes = list(stack.faults.values())
        others = ", ".join(str(paths[n]) for n in list(stack.faults)[_CAUSES:])
        count = f"{len(causes):,} files cannot be read. " * (len(causes) > 1)
        raise GmdbookError(count + " ".join(causes[:_CAUSES]) + f" Nor {others}." * bool(others))
    _check_scales(paths, stack)
    return stack


def _headers(paths: Sequence[PathLike]) -> list[tuple[int, int, int]]:
    """The headers that can be read. The other files are named when their pixels are wanted."""
    headers = []
    for path in paths:
        with contextlib.suppress(GmdbookError):
            headers.append(read_header(path))
    return headers


def _usual_header(paths: Sequence[PathLike], most: int) -> tuple[int, int, int]:
    headers = _headers([paths[n] for n in even_sample(len(paths), most)]) or [(1, 1, 1)]
    heights, widths, channels = zip(*headers, strict=True)
    return statistics.median_high(heights), statistics.median_high(widths), max(channels)


def _affordable(header: tuple[int, int, int], count: int, grey: bool) -> Shape:
    height, width, channels = header
    total = count * height * width * (1 if grey else channels)
    if total <= _MOST_UNASKED:
        return height, width
    side = max(height, width) * math.sqrt(_MOST_UNASKED / 4 / total)
    return shrunk_shape((height, width), max(_LEAST_SIDE, int(side)))


def _check_total(count: int, height: int, width: int, channels: int) -> None:
    if count * height * width * channels > MOST_FOLDER_PIXELS:
        raise GmdbookError(
            f"{count:,} images of {height}×{width} are past the limit of {MOST_FOLDER_PIXELS:,} "
            "values in one array: give a smaller size, such as size=64."
        )


def _check_channels(paths: Sequence[PathLike], counts: np.ndarray) -> None:
    """Grey goes with colour. Other numbers of channels cannot be matched to each other."""
    found = set(counts.tolist()) - {0}
    if len(found) > 1 and found != {1, 3}:
        few, many = (paths[counts.tolist().index(count)] for count in (min(found), max(found)))
        raise GmdbookError(
            f"{many} has {max(found)} channels, but {few} has {min(found)}: save all images with "
            "the same channels."
        )


def _check_scales(paths: Sequence[PathLike], stack: FileStack) -> None:
    """Refuse files of different depths whose values cannot be compared."""
    if len(depths := set(stack.bits.tolist())) < 2:
        return
    # The files of least depth have the surest white, so the others are held against them.
    surest = stack.bits == min(depths - {0})
    known = np.flatnonzero(surest)[even_sample(surest.sum(), 64)]
    record = InputRecord.of(stack.images[known], stack.images.shape[1:], bits=min(depths - {0}))
    rows = stack.images.reshape(len(paths), -1)
    all_lows, all_peaks = np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)
    for depth in depths - {stack.bits[known[0]]}:
        members = np.flatnonzero(stack.bits == depth)
        lows, peaks = all_lows[members], all_peaks[members]
        if depth == 0 and (outside := (lows < -0.5) | (peaks > 1.5)).any():
            n = outside.argmax()
            cause = f"holds measurements from {lows[n]:g} to {peaks[n]:g}"
        elif depth == 16 and record.hides_white(peaks.max()):
            n = peaks.argmax()
            cause = f"uses only {round(65535 * peaks[n]).bit_length()} of its 16 bits"
        else:
            continue
        raise GmdbookError(
            f"{paths[members[n]]} {cause}, but {paths[known[0]]} has {stack.bits[known[0]]}-bit "
            "levels from black to white, so their values cannot be compared. Save all images in "
            "one way."
        )

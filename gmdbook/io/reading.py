"""Reading one image file, whatever its format."""

import contextlib
import math
import os
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from gmdbook.errors import GmdbookError, check_path
from gmdbook.images.resizing import MOST_PIXELS, Size, check_size, resized_shape
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.record import InputRecord
from gmdbook.io.dicom import is_dicom, is_report, open_dicom
from gmdbook.io.pictures import JPEG_SIGNATURE, PNG_SIGNATURE, open_jpeg, open_picture, open_png
from gmdbook.io.pixels import Samples, Source, channels_last, depth_of, finished
from gmdbook.io.tiff import TIFF_SIGNATURES, open_tiff

PathLike = str | os.PathLike[str]

_NUMPY_SIGNATURE = b"\x93NUMPY"
_TOO_LARGE = f"it is past the limit of {MOST_PIXELS:,} pixels per image"
#: An image may have as many values as the largest one has in red, green, blue and opacity.
_MOST_VALUES = 4 * MOST_PIXELS


class FileImage(NamedTuple):
    """An `image` as `read_image` gives it, with the `shape` and `bits` that it has in its file.

    `bits` is 0 for measurements, which keep their own units.
    """

    image: np.ndarray
    shape: Shape
    bits: int


def read_image(path: PathLike, size: Size | None = None, grey: bool = False) -> np.ndarray:
    """Read an image file as float32 (height, width), or (height, width, channels).

    Reads PNG, JPEG, TIFF, PGM, BMP, GIF, WebP, JPEG 2000, AVIF and NumPy's .npy, and DICOM with
    the ``dicom`` extra. Values run from 0 (black) to 1 (white), except that real, signed and
    32-bit ones, such as degrees or Hounsfield units, stay as they are. Transparency shows white
    paper, and EXIF rotation and a DICOM window are applied. Of several frames, the first is read.

    `size` is the side of a square, (height, width), or (height, None) to keep the proportions.
    With `grey`, colour becomes luma, and other numbers of channels become their mean.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Image.new("RGB", (60, 40), "red").save(f"{folder}/brick.png")
    ...     image = read_image(f"{folder}/brick.png", size=(20, None))
    ...     luma = read_image(f"{folder}/brick.png", grey=True)
    >>> image.shape, image[0, 0].tolist(), luma.shape
    ((20, 30, 3), [1.0, 0.0, 0.0], (40, 60))
    """
    return read_file(path, None if size is None else check_size(size), grey).image


def read_for(record: InputRecord, path: PathLike) -> np.ndarray:
    """Read a file in the channels and coding of the model whose `record` this is."""
    return read_file(path, None, record=record).image


def read_file(
    path: PathLike,
    size: tuple[int, int | None] | None,
    grey: bool = False,
    record: InputRecord | None = None,
) -> FileImage:
    """`read_image` or `read_for` at a checked `size`, with what else is known of the file."""
    with _opened(path) as file:
        source = _source(file)
        shape = own = source.turned(source.shape)
        if size is not None:
            shape = resized_shape(own, size) if size[1] is None else (size[0], size[1])
        grey = grey or (record is not None and record.channels == 1 and source.channels == 3)
        samples = source.decode(source.turned(shape), grey)
        image, bits = finished(samples, source.orientation, shape, grey), _bits(samples)
    return FileImage(
        image if record is None else record.from_file(image, bits, str(path)), own, bits
    )


def read_header(path: PathLike) -> tuple[int, int, int]:
    """The height, the width and the most channels of the image in a file, without decoding it."""
    with _opened(path) as file:
        source = _source(file)
        height, width = source.turned(source.shape)
        return height, width, source.channels


def holds_image(path: PathLike, expected: bool = False) -> bool:
    """Whether a file holds an image, whatever it is called. If in doubt, it is as `expected`."""
    with contextlib.suppress(GmdbookError), _opened(path) as file:
        start = file.peek()
        if is_dicom(file):
            expected = True
            return not is_report(file)
        if start.startswith(_NUMPY_SIGNATURE):
            return _array_layout(file) is not None
        if start.startswith((PNG_SIGNATURE, *TIFF_SIGNATURES)):
            return True
        source = _source(file)
        # A note that begins with "P1 12 13" has the header of a picture in plain text.
        if start[:2] in (b"P1", b"P2", b"P3"):
            source.decode(source.shape, True)
        return True
    return expected


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[BufferedReader]:
    """Open `path`, and name it in whatever goes wrong."""
    # Making a Path takes a tenth of the time that a small file does.
    location = path if isinstance(path, str) and path[:1] != "~" else check_path("path", path)
    try:
        if not os.path.isfile(location):  # noqa: PTH113
            is_folder = Path(location).is_dir()
            raise GmdbookError("it is a folder" if is_folder else "there is no such file")
        with open(location, "rb") as file:  # noqa: PTH123
            yield file
    except UnidentifiedImageError as error:
        raise GmdbookError(
            f"Cannot read {path}: it is damaged, or is not a PNG, JPEG, TIFF, PGM, BMP, GIF, WebP, "
            "JPEG 2000, AVIF, NumPy or DICOM image."
        ) from error
    except Image.DecompressionBombError as error:
        raise GmdbookError(f"Cannot read {path}: {_TOO_LARGE}.") from error
    except Exception as error:  # Decoders raise all kinds of errors on damaged files.
        reason = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise GmdbookError(
            f"Cannot read {path}: {reason.rstrip('.') or 'it is damaged'}."
        ) from error


def _source(file: BufferedReader) -> Source:
    start = file.peek()
    if is_dicom(file):
        source = open_dicom(file)
    elif start.startswith(PNG_SIGNATURE):
        source = open_png(file)
    elif start.startswith(JPEG_SIGNATURE):
        source = open_jpeg(file)
    elif start.startswith(TIFF_SIGNATURES):
        source = open_tiff(file)
    elif start.startswith(_NUMPY_SIGNATURE):
        source = _open_array(file)
    else:
        source = open_picture(file)
    pixels = math.prod(source.shape)
    if pixels > MOST_PIXELS or pixels * source.channels > _MOST_VALUES:
        raise GmdbookError(_TOO_LARGE)
    if not pixels:
        raise GmdbookError("it has no pixels")
    return source


def _array_layout(file: BufferedReader) -> tuple[tuple[int, ...], tuple[int, int, int]] | None:
    """A .npy file's shape, and the order that puts its channels last, if it holds one image."""
    npy = np.lib.format
    plain = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if plain else npy.read_array_header_2_0)(file)
    order = (0, 1, 2) if len(shape) == 2 else channels_last(shape)
    return None if order is None or dtype.kind not in "buif" else ((*shape, 1)[:3], order)


def _open_array(file: BufferedReader) -> Source:
    if (layout := _array_layout(file)) is None:
        raise GmdbookError("it does not hold one image, (height, width) or with a few channels")
    shape, order = layout

    def decode(least: Shape, grey: bool) -> Samples:
        file.seek(0)
        values = np.load(file, allow_pickle=False).reshape(shape).transpose(order)
        return Samples(values, depth_of(values.dtype))

    return Source((shape[order[0]], shape[order[1]]), shape[order[2]], decode)


def _bits(samples: Samples) -> int:
    """The file's depth. Eight bits that were saved as 16 hold each byte twice, and count as 8."""
    if samples.bits == 16 and samples.values.dtype.kind == "u":
        values = samples.values
        if not (values[::8, ::8] % 257).any() and not (values % 257).any() and np.ptp(values):
            return 8
    return max(8, samples.bits) if samples.bits else 0

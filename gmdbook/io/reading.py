"""Reading one image file as grey values, the way a viewer shows it."""

import contextlib
import os
from collections.abc import Iterator
from io import BufferedReader
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from gmdbook.errors import GmdbookError, check_path
from gmdbook.images.resizing import MOST_PIXELS, Size, check_size, resize
from gmdbook.inputs.arrays import Shape
from gmdbook.io.deep_files import (
    TIFF_SIGNATURES,
    DeepFile,
    deep_file,
    deep_tiff,
    exif_orientation,
)

PathLike = str | os.PathLike[str]

# Pillow knows more, but some of them start other programs.
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SIDEWAYS = (5, 6, 7, 8)
_TOO_LARGE = f"it is past the limit of {MOST_PIXELS:,} pixels an image"


def read_image(path: PathLike, size: Size | None = None) -> np.ndarray:
    """Read an image file as float32 (height, width), from 0 (black) to 1 (white).

    Reads PNG, JPEG, TIFF, PGM, BMP, GIF, WebP and JPEG 2000, and DICOM with the ``dicom`` extra.
    Colour becomes luma, transparency shows white paper, and EXIF rotation and a DICOM window
    are applied. Of a file with several frames, the first is read.

    `size` is the side of a square, (height, width), or (height, None) to keep the proportions.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Image.new("RGB", (60, 40), "white").save(f"{folder}/paper.png")
    ...     image = read_image(f"{folder}/paper.png", size=(20, None))
    >>> image.shape, float(image.min())
    ((20, 30), 1.0)
    """
    return read_checked(path, None if size is None else check_size(size))


def read_checked(path: PathLike, size: tuple[int, int | None] | None) -> np.ndarray:
    """`read_image` for a `size` that `check_size` gave."""
    longest_side = None if size is None else max(size[0], size[1] or 1)
    with _opened(path) as file:
        grey = _dicom_grey(file) if _is_dicom(file) else _picture_grey(file, longest_side)
    if size is None or grey.shape == size:
        return grey
    return resize(grey, size).clip(0, 1)


def read_shape(path: PathLike) -> Shape:
    """The (height, width) of the image in a file, from its header alone."""
    with _opened(path) as file:
        if _is_dicom(file):
            return _dicom_header(file)[1]
        picture = _open_picture(file)
        if isinstance(picture, DeepFile):
            height, width = picture.shape
            return (width, height) if picture.orientation in _SIDEWAYS else (height, width)
        turned = picture.format != "TIFF" and exif_orientation(picture) in _SIDEWAYS
        return picture.size if turned else (picture.height, picture.width)


def holds_image(path: PathLike) -> bool:
    """Whether a file begins like an image, whatever it is called."""
    with _opened(path) as file, contextlib.suppress(OSError, ValueError):
        known = _is_dicom(file) or file.peek().startswith(TIFF_SIGNATURES)
        return known or bool(Image.open(file, formats=_FORMATS))
    return False


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[BufferedReader]:
    """Open `path`, and name it in whatever goes wrong."""
    location = check_path("path", path)
    try:
        if not location.is_file():
            raise GmdbookError("it is a folder" if location.is_dir() else "there is no such file")
        with location.open("rb") as file:
            yield file
    except UnidentifiedImageError as error:
        raise GmdbookError(
            f"Cannot read {path}: it is damaged, or is not a PNG, JPEG, TIFF, PGM, BMP, GIF, WebP, "
            "JPEG 2000 or DICOM image."
        ) from error
    except Image.DecompressionBombError as error:
        raise GmdbookError(f"Cannot read {path}: {_TOO_LARGE}.") from error
    except Exception as error:  # Decoders raise all kinds of errors on damaged files.
        reason = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise GmdbookError(f"Cannot read {path}: {reason.rstrip('.')}.") from error


def _check_pixels(height: int, width: int) -> Shape:
    if height * width > MOST_PIXELS:
        raise GmdbookError(_TOO_LARGE)
    return height, width


def _open_picture(file: BufferedReader) -> Image.Image | DeepFile:
    is_tiff = file.peek().startswith(TIFF_SIGNATURES)
    try:
        picture = Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if not is_tiff:
            raise
        _check_pixels(*(deep := deep_tiff(file)).shape)
        return deep
    _check_pixels(picture.height, picture.width)
    return deep_file(file, picture) or picture


def _picture_grey(file: BufferedReader, longest_side: int | None) -> np.ndarray:
    if file.peek().startswith(b"\x89PNG"):
        # Decoding skips the checksums of the pixel data, so it would turn some damage into pixels.
        Image.open(file, formats=["PNG"]).verify()
    picture = _open_picture(file)
    if isinstance(picture, DeepFile):
        return _deep_file_grey(picture)
    if longest_side is not None:
        # A JPEG can skip detail that the resizing would remove.
        picture.draft("L", (8 * longest_side, 8 * longest_side))
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith(("I", "F")):
        grey = _deep_grey(picture)
        key = picture.info.get("transparency")
        return grey if key is None else _on_paper(grey, np.asarray(picture) != key)
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        return _on_paper(_luma(picture), _unit(picture.getchannel("A")))
    return _luma(picture)


def _luma(picture: Image.Image) -> np.ndarray:
    if picture.mode != "L":
        picture = picture.getchannel("L") if picture.mode == "LAB" else picture.convert("L")
    return _unit(np.frombuffer(picture.tobytes(), np.uint8).reshape(picture.height, -1))


def _unit(values: Any, white: float = 255) -> np.ndarray:
    return np.divide(np.asarray(values), white, dtype=np.float32)


def _deep_grey(picture: Image.Image) -> np.ndarray:
    """Grey of more than eight bits."""
    tags = getattr(picture, "tag_v2", {})
    values = np.asarray(picture)
    if picture.mode == "I" and picture.format != "TIFF":
        values = values.astype(np.uint16)
    elif picture.mode == "I" and tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 1:
        values = values.view(np.uint32)
    grey = _shown(values, tags.get(ExifTags.Base.BitsPerSample, (16,))[0])
    white_is_zero = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    return 1 - grey if white_is_zero else grey


def _deep_file_grey(file: DeepFile) -> np.ndarray:
    values = file.decode()
    colour = _shown(values[..., : file.colours], file.bits)
    # Sums of the differences from green leave grey pixels exact.
    green = colour[..., file.colours // 2]
    grey = green + ((colour - green[..., None]) * _LUMA).sum(axis=2)
    grey = 1 - grey if file.white_is_zero else grey
    if file.alpha:
        opacity = _shown(values[..., file.colours], file.bits)
        grey = _on_paper(grey / np.maximum(opacity, 1e-9) if file.premultiplied else grey, opacity)
    picture = Image.fromarray(grey.clip(0, 1))
    picture.getexif()[ExifTags.Base.Orientation] = file.orientation
    return np.array(ImageOps.exif_transpose(picture))


def _shown(values: np.ndarray, bits: int) -> np.ndarray:
    """`values` from 0 to 1. Signed, 32-bit and real values have no white of their own."""
    if values.dtype.kind == "u" and bits <= 16:
        return _unit(values, 2**bits - 1)
    if values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1:
        return values.astype(np.float32)
    if values.dtype.kind == "c":
        raise GmdbookError("it holds complex numbers")
    return _stretched(values)


def _stretched(values: np.ndarray) -> np.ndarray:
    low, high = float(values.min()), float(values.max())
    if not np.isfinite(high - low):
        raise GmdbookError("it contains NaN or infinity")
    return ((values - np.float64(low)) / (high - low or 1)).astype(np.float32)


def _on_paper(grey: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    on_white = 1 - opacity * (1 - grey)
    # White ink would vanish on white paper, so it gets black.
    return opacity * grey if on_white.min() == 1 and opacity.max() > 0 else on_white


def _is_dicom(file: BufferedReader) -> bool:
    start = file.peek()[:132]
    # Old files have no preamble, and begin with a tag of group 2 or 8.
    bare = start[:2] in (b"\2\0", b"\10\0") and file.name.lower().endswith((".dcm", ".dicom"))
    return start[128:] == b"DICM" or bare


def _dicom_header(file: BufferedReader) -> tuple[Any, Shape]:
    try:
        import pydicom
    except ImportError as error:
        raise GmdbookError("DICOM needs an extra: pip install 'gmdbook[dicom]'") from error
    dataset = pydicom.dcmread(file, defer_size="1 MB", force=True)
    if "Rows" not in dataset:
        raise GmdbookError("this DICOM file holds no image")
    dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    return dataset, _check_pixels(dataset.Rows, dataset.Columns)


def _dicom_grey(file: BufferedReader) -> np.ndarray:
    dataset, _ = _dicom_header(file)
    from pydicom import pixels

    stored = pixels.pixel_array(dataset, index=0)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, dataset)[..., :3]
        return (_unit(colours, np.iinfo(colours.dtype).max) @ _LUMA).clip(0, 1)
    if stored.ndim == 3:
        return (_unit(stored, 2**dataset.BitsStored - 1) @ _LUMA).clip(0, 1)
    values = pixels.apply_modality_lut(stored, dataset)
    if dataset.get("VOILUTSequence"):
        white = 2 ** dataset.VOILUTSequence[0].LUTDescriptor[2] - 1
        grey = _unit(pixels.apply_voi(np.rint(values).astype(np.int64), dataset), white)
    elif dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
        with np.errstate(over="ignore"):
            black, white = pixels.apply_windowing(np.array([-np.inf, np.inf]), dataset)
            grey = _unit(pixels.apply_windowing(values, dataset) - black, white - black)
    else:
        grey = _unit(values) if values.dtype == np.uint8 else _stretched(values)
    grey = grey.clip(0, 1)
    return 1 - grey if dataset.PhotometricInterpretation == "MONOCHROME1" else grey

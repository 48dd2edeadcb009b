"""Opening the everyday formats: with Pillow, and with imagecodecs where Pillow would lose bits."""

import functools
import logging
import struct
from io import BufferedReader
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError, features

from gmdbook.inputs.arrays import Shape
from gmdbook.io.pixels import Samples, Source, depth_of

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# Pillow knows more, but some of them start other programs.
_FORMATS = ("JPEG", "PPM", "BMP", "GIF", "WEBP", "JPEG2000")
#: A JPEG is decoded at no less than this many times the wanted size. Grey is cheap enough for more.
_COLOUR_MARGIN, _GREY_MARGIN = 2, 8

# libpng remarks on harmless colour profiles in a great many files.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def open_png(file: BufferedReader) -> Source:
    """Unlike Pillow, libpng keeps 16 bits of colour, and refuses pixels whose checksum is wrong."""
    content = file.read()
    width, height, _, colour_type = struct.unpack_from(">IIBB", content, 16)
    orientation = 1
    if b"eXIf" in content[:65536] or b"eXIf" in content[-65536:]:
        orientation = Image.open(file, formats=["PNG"]).getexif().get(ExifTags.Base.Orientation, 1)

    def decode(least: Shape, grey: bool) -> Samples:
        try:
            return _coded(imagecodecs.png_decode(content))
        except imagecodecs.PngError as error:
            raise ValueError("it is damaged or truncated") from error

    return Source((height, width), 3 if colour_type & 2 else 1, decode, orientation)


def open_picture(file: BufferedReader) -> Source:
    """A JPEG, PGM, BMP, GIF, WebP, JPEG 2000 or AVIF file."""
    is_jpeg = file.peek().startswith(b"\xff\xd8\xff")
    try:
        picture = Image.open(file, formats=_formats())
    except UnidentifiedImageError:
        if not is_jpeg:
            raise
        return _deep_jpeg(file)

    def decode(least: Shape, grey: bool) -> Samples:
        margin = _GREY_MARGIN if grey else _COLOUR_MARGIN
        # A JPEG can skip detail that the resizing would remove.
        picture.draft("L" if grey else None, (margin * least[1], margin * least[0]))
        return _deep_colour(file, picture) or picture_samples(picture)

    exif = picture.getexif() if "exif" in picture.info else {}
    channels = 1 if picture.mode in ("1", "L", "LA", "I", "I;16", "F") else 3
    shape = picture.height, picture.width
    return Source(shape, channels, decode, exif.get(ExifTags.Base.Orientation, 1))


def picture_samples(picture: Image.Image) -> Samples:
    """The pixels of a Pillow image, as grey or RGB, with any opacity."""
    lossy = picture.format in ("JPEG", "MPO", "WEBP", "AVIF")
    if picture.mode.startswith(("I", "F")):
        return _coded(np.asarray(picture, np.float32 if picture.mode == "F" else np.uint16))
    mode = "L" if picture.mode in ("1", "L") else "RGB"
    mode = "RGBA" if picture.has_transparency_data else mode
    content = (picture if picture.mode == mode else picture.convert(mode)).tobytes()
    values = np.frombuffer(content, np.uint8).reshape(picture.height, picture.width, -1)
    return Samples(values, 8, mode == "RGBA", lossy=lossy)


@functools.cache
def _formats() -> tuple[str, ...]:
    has_avif = "avif" in features.modules and features.check_module("avif")
    return (*_FORMATS, "AVIF") if has_avif else _FORMATS


def _coded(values: np.ndarray, bits: int | None = None) -> Samples:
    """Grey or RGB from a codec. A further channel is opacity."""
    values = np.atleast_3d(values)
    return Samples(values, depth_of(values.dtype, bits), values.shape[2] in (2, 4))


def _deep_jpeg(file: BufferedReader) -> Source:
    """A JPEG of more than eight bits, which Pillow does not open."""
    file.seek(0)
    content, start = file.read(), 2
    # Step over the segments before the frame's header, whose marker is C0 to C3.
    while content[start + 1 : start + 2] not in (b"\xc0", b"\xc1", b"\xc2", b"\xc3", b""):
        start += 2 + int.from_bytes(content[start + 2 : start + 4])
    if start + 10 > len(content) or b"\xff\xd9" not in content[start:]:
        raise ValueError("it is damaged or truncated")
    bits, height, width, channels = struct.unpack_from(">BHHB", content, start + 4)
    return Source(
        (height, width), channels, lambda *_: _coded(imagecodecs.jpeg8_decode(content), bits)
    )


def _deep_colour(file: BufferedReader, picture: Any) -> Samples | None:
    """Colour of more than eight bits, which Pillow would cut to eight."""
    if picture.format == "JPEG2000" and picture.mode in ("RGB", "RGBA"):
        file.seek(0)
        content = file.read()
        # The header of the code stream gives the depth, less one, this far from its start.
        bits = 1 + content.partition(b"\xff\x4f\xff\x51")[2][38] % 128
        return _coded(imagecodecs.jpeg2k_decode(content), bits) if bits > 8 else None
    if picture.format == "PPM" and picture.mode == "RGB":
        decoder, _, start, arguments = picture.tile[0]
        if decoder == "ppm" and (white := arguments[-1]) > 255:
            file.seek(start)
            values = np.frombuffer(file.read(), ">u2", 3 * picture.height * picture.width)
            return Samples(values.reshape(picture.height, -1, 3) * np.float32(65535 / white), 16)
    return None

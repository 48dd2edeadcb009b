"""Opening the everyday formats: with Pillow, and with imagecodecs where Pillow would lose bits."""

import functools
import logging
import struct
from io import BufferedReader
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, features

from gmdbook.inputs.arrays import Shape
from gmdbook.io.pixels import Samples, Source, depth_of

PNG_SIGNATURE, JPEG_SIGNATURE = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
# Pillow knows more, but some of them start other programs.
_FORMATS = ("JPEG", "PPM", "BMP", "GIF", "WEBP", "JPEG2000")
#: Luma alone is cheap enough to decode at this many times the wanted size.
_GREY_MARGIN = 8
#: Up to these many pixels and bytes, a JPEG is decoded sooner whole than through Pillow.
_SMALL_JPEG, _JPEG_HEAD = 256 * 256, 1 << 17
_JPEG_END = b"\xff\xd9"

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


def open_jpeg(file: BufferedReader) -> Source:
    """A JPEG. Pillow opens none of over eight bits, and is slow to open a small, plain one."""
    head, start = file.read(_JPEG_HEAD), 2
    # Step over the segments before the frame's header, whose marker is C0 to C3.
    while (
        start + 10 <= len(head) and not 0xFFC0 <= int.from_bytes(head[start : start + 2]) < 0xFFC4
    ):
        start += 2 + int.from_bytes(head[start + 2 : start + 4])
    if start + 10 > len(head):
        return open_picture(file)
    bits, height, width, channels = struct.unpack_from(">BHHB", head, start + 4)
    plain = channels in (1, 3) and head.endswith(_JPEG_END) and b"Exif" not in head[:start]
    if bits == 8 and not (plain and height * width <= _SMALL_JPEG and len(head) < _JPEG_HEAD):
        return open_picture(file)

    def decode(least: Shape, grey: bool) -> Samples:
        file.seek(0)
        if bits == 8 and grey and channels > 1:
            return open_picture(file).decode(least, grey)
        if _JPEG_END not in (content := file.read())[start:]:
            raise ValueError("it is truncated")
        return _coded(imagecodecs.jpeg8_decode(content), bits)._replace(lossy=bits == 8)

    return Source((height, width), channels, decode)


def open_picture(file: BufferedReader) -> Source:
    """A JPEG, PGM, BMP, GIF, WebP, JPEG 2000 or AVIF file."""
    picture = Image.open(file, formats=_formats())

    def decode(least: Shape, grey: bool) -> Samples:
        # A JPEG can skip detail that the resizing would remove.
        if grey and least != shape:
            picture.draft("L", (_GREY_MARGIN * max(least),) * 2)
        elif 2 * least[0] <= shape[0] and picture.mode in ("L", "RGB"):
            drafted = picture.draft(None, size := (least[1], least[0]))
            if drafted:
                # Its last row and column may reach past the edge, which the box leaves out.
                small = picture.resize(size, Image.Resampling.BILINEAR, drafted[1])
                return picture_samples(small)._replace(lossy=True)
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

"""The files that Pillow would cut to eight bits, misread or refuse."""

import math
import struct
from collections.abc import Callable
from io import BufferedReader
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)
_PREMULTIPLIED, _ALPHA = 1, 2
_SIGNED = 2


class DeepFile(NamedTuple):
    """What the header says, and how to `decode` the pixels to (height, width, channels).

    The first `colours` channels are grey or red, green and blue. With `alpha` it is the next one.
    """

    shape: tuple[int, int]
    orientation: int
    decode: Callable[[], np.ndarray]
    bits: int
    colours: int
    alpha: bool
    premultiplied: bool = False
    white_is_zero: bool = False


def deep_file(file: BufferedReader, picture: Image.Image) -> DeepFile | None:
    """The way to read `file`, unless Pillow's `picture` of it is faithful."""
    reader = _READERS.get(picture.format or "")
    return reader(file, picture) if reader else None


def deep_tiff(file: BufferedReader) -> DeepFile:
    """The first page of a TIFF file in grey or RGB. Of several grey channels it is the first."""
    import tifffile

    file.seek(0)
    tiff = tifffile.TiffFile(file)
    if not tiff.pages:
        raise ValueError("it is damaged or truncated")
    page, layout = tiff.pages.first, tiff.tiff
    file.seek(page.offset)
    (n_tags,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    # tifffile would go on without the tags that it cannot read, and paint missing parts black.
    if len(page.tags) < n_tags or np.count_nonzero(page.databytecounts) < math.prod(page.chunked):
        raise ValueError("it is damaged, for parts of it are missing")
    if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) or page.imagedepth > 1:
        raise ValueError("this kind of TIFF cannot be read: save it as grey or RGB")
    shape, extra = (page.imagelength, page.imagewidth), (*page.extrasamples, 0)[0]

    def decode() -> np.ndarray:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        return np.moveaxis(planes, 0, 2).reshape(*shape, -1)

    return DeepFile(
        shape,
        page.tags.valueof("Orientation", 1),
        decode,
        page.bitspersample,
        colours=3 if page.photometric == _RGB else 1,
        alpha=extra in (_PREMULTIPLIED, _ALPHA),
        premultiplied=extra == _PREMULTIPLIED,
        white_is_zero=page.photometric == _WHITE_IS_ZERO,
    )


def exif_orientation(picture: Image.Image) -> int:
    """How a viewer turns or mirrors `picture`, from 1 to 8."""
    # For a PNG without EXIF in its header, asking would decode the pixels.
    return picture.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in picture.info else 1


def _tiff(file: BufferedReader, picture: Any) -> DeepFile | None:
    bits = picture.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))[0]
    cut = bits > 8 and picture.mode.startswith("RGB")
    signed = bits == 8 and picture.tag_v2.get(ExifTags.Base.SampleFormat, (1,))[0] == _SIGNED
    return deep_tiff(file) if cut or signed else None


def _png(file: BufferedReader, picture: Any) -> DeepFile | None:
    file.seek(24)
    bits, colour_type = file.read(2)
    if bits < 16 or not colour_type:
        return None
    return _by_codec(file, picture, bits, 3 if colour_type & 2 else 1)


def _jpeg_2000(file: BufferedReader, picture: Any) -> DeepFile | None:
    if picture.mode not in ("RGB", "RGBA"):
        return None
    file.seek(0)
    # The header of the code stream gives the depth, less one, this far from its start.
    bits = 1 + file.read().partition(b"\xff\x4f\xff\x51")[2][38] % 128
    return _by_codec(file, picture, bits, 3) if bits > 8 else None


def _by_codec(file: BufferedReader, picture: Any, bits: int, colours: int) -> DeepFile:
    def decode() -> np.ndarray:
        import imagecodecs

        file.seek(0)
        codec = imagecodecs.png_decode if picture.format == "PNG" else imagecodecs.jpeg2k_decode
        return codec(file.read())

    shape, alpha = (picture.height, picture.width), picture.has_transparency_data
    return DeepFile(shape, exif_orientation(picture), decode, bits, colours, alpha)


def _ppm(file: BufferedReader, picture: Any) -> DeepFile | None:
    decoder, _, start, arguments = picture.tile[0]
    if picture.mode != "RGB" or decoder != "ppm" or arguments[-1] < 256:
        return None
    shape = picture.height, picture.width

    def decode() -> np.ndarray:
        file.seek(start)
        values = np.frombuffer(file.read(), ">u2", 3 * shape[0] * shape[1]).reshape(*shape, 3)
        return (values / np.float32(arguments[-1])).clip(0, 1)

    return DeepFile(shape, 1, decode, 16, 3, False)


_READERS = {"TIFF": _tiff, "PNG": _png, "JPEG2000": _jpeg_2000, "PPM": _ppm}

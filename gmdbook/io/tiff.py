"""Opening TIFF files: of scanners, microscopes (ImageJ, OME), maps and NumPy programs."""

import logging
import math
import struct
from io import BufferedReader
from typing import Any

import numpy as np
from PIL import Image

from gmdbook.inputs.arrays import Shape
from gmdbook.io.pictures import picture_samples
from gmdbook.io.pixels import MOST_UNNAMED_CHANNELS, Samples, Source, channels_last, depth_of

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

#: Codes of the TIFF standard: how colour is stored, and what an extra sample means.
_WHITE_IS_ZERO, _PALETTE, _YCBCR = 0, 3, 6
_PREMULTIPLIED, _ALPHA = 1, 2
#: The fax codes and the first kind of JPEG, which not every version of imagecodecs has.
_OLD_COMPRESSIONS = (2, 3, 4, 6)
_JPEG = 7

# What tifffile remarks on is either harmless or refused here, with the file's name.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_tiff(file: BufferedReader) -> Source:
    """The largest image of a TIFF file with all its channels, at its first time and depth."""
    import tifffile

    tiff = tifffile.TiffFile(file)
    if not tiff.pages:
        raise ValueError("it is damaged or truncated")
    # The others are previews, labels of slides and the like.
    series = max(tiff.series, key=lambda each: each.keyframe.imagelength * each.keyframe.imagewidth)
    page = series.keyframe
    _check_whole(file, page)
    shape, orientation = (page.imagelength, page.imagewidth), page.tags.valueof("Orientation", 1)
    # Of an ImageJ stack that has lost its end, tifffile would give the first page alone.
    if (tiff.imagej_metadata or {}).get("images", 1) * math.prod(shape) > series.size:
        raise ValueError("it is damaged, for parts of it are missing")
    as_rgb = page.photometric == _YCBCR and page.compression == _JPEG and page.planarconfig == 1
    if page.compression in _OLD_COMPRESSIONS or not (page.photometric <= _PALETTE or as_rgb):
        picture = Image.open(file, formats=["TIFF"])
        picture.seek(page.index)
        # Pillow turns a TIFF by itself.
        return Source((picture.height, picture.width), 3, lambda *_: picture_samples(picture))
    if "Q" in series.axes and (order := channels_last(series.shape)):
        # An array that was saved as it was, with its channels first or last.
        height, width, channels = (series.shape[axis] for axis in order)
        array = lambda *_: _samples(series.asarray(maxworkers=1).transpose(order), page)  # noqa: E731
        return Source((height, width), channels, array, orientation)

    numbers = _channel_pages(series)
    channels = len(numbers) * page.samplesperpixel

    def decode(least: Shape, grey: bool) -> Samples:
        if len(series) < math.prod(series.shape) // page.size:
            stack = series.asarray(maxworkers=1).reshape(-1, *page.shaped)[numbers]
        else:
            stack = np.stack([_page_values(series[n]).reshape(page.shaped) for n in numbers])
        # The axes are page, plane, depth, row, column and sample.
        return _samples(stack[:, :, 0].transpose(2, 3, 0, 1, 4).reshape(*shape, -1), page)

    return Source(shape, 3 if page.photometric == _PALETTE else channels, decode, orientation)


def _check_whole(file: BufferedReader, page: Any) -> None:
    """tifffile would go on without the tags that it cannot read."""
    layout = page.parent.tiff
    file.seek(page.offset)
    (n_tags,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    if len(page.tags) < n_tags:
        raise ValueError("it is damaged, for parts of it are missing")


def _page_values(page: Any) -> np.ndarray:
    """tifffile would paint missing parts black."""
    if page is None or np.count_nonzero(page.databytecounts) < math.prod(page.keyframe.chunked):
        raise ValueError("it is damaged, for parts of it are missing")
    return page.asarray(maxworkers=1)


def _channel_pages(series: Any) -> list[int]:
    """The numbers of the pages that hold the channels of the first image."""
    page, axes, sizes = series.keyframe, series.axes, series.shape
    axis = axes.find("C")
    # A few deep grey pages without a name are channels. Scanners' documents have eight bits.
    unnamed = axes in ("IYX", "QYX") and sizes[0] <= MOST_UNNAMED_CHANNELS
    axis = 0 if unnamed and page.bitspersample > 8 else axis
    if axis < 0 or (step := math.prod(sizes[axis + 1 :]) // page.size) == 0:
        return [0]
    return [step * channel for channel in range(sizes[axis])]


def _samples(values: np.ndarray, page: Any) -> Samples:
    # ImageJ's colour maps only say how to show the measured values.
    if page.photometric == _PALETTE and values.shape[2] == 1 and not page.parent.is_imagej:
        colours = page.colormap.T
        # The standard asks for 16 bits per entry, but some programs write 8.
        colours = colours if colours.max() < 256 else colours >> 8
        return Samples(colours.astype(np.uint8)[values[..., 0].astype(np.intp)], 8)
    bits = depth_of(values.dtype, page.bitspersample)
    extra = page.extrasamples[0] if len(page.extrasamples) == 1 else 0
    alpha = extra in (_PREMULTIPLIED, _ALPHA) and values.shape[2] == page.samplesperpixel
    if alpha and (bits != 8 or page.parent.is_shaped or page.parent.is_ome):
        # Scientific programs call any fourth stain alpha. Real opacity is mostly all or nothing.
        last, white = values[..., -1], 2**bits - 1 or 1
        alpha = np.count_nonzero(last == white) > np.count_nonzero((last != 0) & (last != white))
    masked = values == page.nodata if "GDAL_NODATA" in page.tags else None
    inverted = page.photometric == _WHITE_IS_ZERO
    lossy = page.compression == _JPEG
    return Samples(values, bits, alpha, extra == _PREMULTIPLIED, inverted, lossy, masked)

"""Checking a PNG file, and the short way to the pixels of a plain one.

Pillow's decoder skips the checksums of the pixel data, so it would turn some damage into pixels.
Opening a small file with it also takes longer than decoding it.
"""

import struct
import zlib

from PIL import Image

SIGNATURE = b"\x89PNG\r\n\x1a\n"

# Bit depth, colour type, compression, filter and interlacing, as the header gives them.
_PLAIN_MODES = {bytes([8, 0, 0, 0, 0]): "L", bytes([8, 2, 0, 0, 0]): "RGB"}
_PLAIN_CHUNKS = {b"IHDR", b"IDAT", b"IEND", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"tIME", b"bKGD"}
_MOST_PLAIN_PIXELS = 1 << 22


def checked_picture(content: bytes) -> Image.Image | None:
    """Refuse a damaged PNG. Return the picture of a plain one, and None for any other."""
    view, start, kind = memoryview(content), len(SIGNATURE), b""
    kinds, pixel_data = set(), []
    while kind != b"IEND":
        end = start + 8 + int.from_bytes(view[start : start + 4])
        if end + 4 > len(content):
            raise ValueError("it is truncated")
        if zlib.crc32(view[start + 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise ValueError("it is damaged, for a checksum is wrong")
        kinds.add(kind := content[start + 4 : start + 8])
        if kind == b"IDAT":
            pixel_data.append(view[start + 8 : end])
        start = end + 4
    first, width, height, coding = struct.unpack_from(">4sII5s", content, 12)
    mode = _PLAIN_MODES.get(coding) if first == b"IHDR" and kinds <= _PLAIN_CHUNKS else None
    if mode is None or not 0 < width * height <= _MOST_PLAIN_PIXELS:
        return None
    return Image.frombytes(mode, (width, height), b"".join(pixel_data), "zip", mode)

"""The file formats of the digit corpora: IDX, and USPS in its text and LIBSVM forms."""

import bz2
import contextlib
import gzip
import io
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gmdbook.errors import GmdbookError

#: The largest file of these corpora, MNIST's training images, unpacks to 47 MB.
_MOST_BYTES = 64 << 20
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}


def read_idx(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """The unsigned bytes of an IDX file, which must have this `shape`."""
    header = struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)
    with _content(path) as content:
        if not content.startswith(header) or len(content) != len(header) + math.prod(shape):
            raise ValueError(f"it is not an IDX file with bytes of shape {shape}")
        return np.frombuffer(content, np.uint8, offset=len(header)).reshape(shape)


def read_usps(path: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` images (16, 16) of a USPS file, from 0 (background) to 1, and their digits."""
    with _content(path) as content:
        if not content.strip():
            raise ValueError("it is empty")
        if b":" in content:
            from sklearn.datasets import load_svmlight_file

            sparse, labels = load_svmlight_file(
                io.BytesIO(content), n_features=256, zero_based=False
            )
            values, digits = sparse[: count + 1].toarray(), labels - 1
        else:
            table = np.loadtxt(io.BytesIO(content), ndmin=2, comments=None)
            values, digits = table[:, 1:], table[:, 0]
        if values.shape != (count, 256):
            raise ValueError(f"it should have {count} lines of a label and 256 grey values")
        wrong = ~(np.isin(digits, range(10)) & (np.abs(values) <= 1).all(axis=1))
        if wrong.any():
            raise ValueError(f"line {wrong.argmax() + 1} is not a digit with values from -1 to 1")
        return ((values + 1) / 2).astype(np.float32).reshape(-1, 16, 16), digits.astype(np.int64)


@contextlib.contextmanager
def _content(path: Path) -> Iterator[bytes]:
    """Yield the unpacked bytes of a file, and name it in whatever goes wrong with them."""
    try:
        with _OPENERS.get(path.suffix, open)(path, "rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise ValueError("it is larger than any file of this corpus")
        yield content
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise GmdbookError(
            f"Cannot read {path}: {str(error).rstrip('.')}. Delete it, and fetch the corpus again."
        ) from error

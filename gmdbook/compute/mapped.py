"""Walking through an array that may be mapped from a file larger than memory."""

import mmap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np


def pieces(array: np.ndarray, parts: Iterable[slice]) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield (part, array[part]), and hand the mapped pages of earlier parts back to the system."""
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    # A copy-on-write map would lose its changes.
    mapped = isinstance(owner, np.memmap) and owner.mode in ("r", "r+", "w+")
    for part in parts:
        yield part, array[part]
        if mapped and isinstance(owner.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            owner.base.madvise(mmap.MADV_DONTNEED)

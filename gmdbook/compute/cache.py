"""Keeping compiled code on disk, so that a stale, damaged or full cache costs only compile time.

numba's own files have no checksum, and notice changes only in a function's own source file,
although its callees are compiled into it.
"""

import contextlib
import functools
import inspect
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from gmdbook.atomic import replacing
from gmdbook.compute.ahead import note_cache_miss
from gmdbook.errors import GmdbookError

#: The files of this package that say how code is made, and so may be part of any loop.
_IN_EVERY_LOOP = "dots", "jit", "pipeline", "products", "simd"


def cache_on_disk(dispatcher: Any) -> None:
    """Cache `dispatcher` in numba's folder. AttributeError if numba's private names have gone."""
    dispatcher.enable_caching()
    cache = dispatcher._cache
    del cache._cache_file
    cache._cache_file = _Files(Path(cache.cache_path), dispatcher.py_func)
    load, save = cache._load_overload, cache.save_overload

    def load_finished_code(signature: Any, context: Any) -> Any:
        # Numba would first import all that it knows how to compile, which takes 0.2 s.
        rtsys.initialize(context)
        if (code := load(signature, context)) is None:
            note_cache_miss()
        return code

    def save_if_there_is_room(*arguments: Any) -> None:
        with contextlib.suppress(OSError, GmdbookError):
            save(*arguments)

    cache.load_overload, cache.save_overload = load_finished_code, save_if_there_is_room


class _Files:
    """One file per signature of `function`: a checksum of the sources and the code, then the code.

    With no index, processes that compile at the same time cannot mix up their files.
    """

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder, self._name = folder, f"{function.__module__}.{function.__name__}"
        names = function.__globals__.values()
        # Compiled steps and intrinsics are numba's objects around a function of ours.
        steps = (each for each in names if type(each).__module__.startswith("numba."))
        callees = (getattr(each, "__wrapped__", function) for each in steps)
        ours = (each for each in callees if not each.__module__.startswith("numba."))
        files = {inspect.getfile(each) for each in (function, *ours)}
        files |= {str(Path(__file__).with_name(f"{n}.py")) for n in _IN_EVERY_LOOP}
        self._sources = sorted(map(_file_checksum, files))

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        return pickle.loads(content[4:]) if content[:4] == self._seal(key, content[4:]) else None

    def save(self, key: Any, code: Any) -> None:
        content = dumps(code)
        with replacing(self._path(key)) as file:
            file.write(self._seal(key, content) + content)

    def _path(self, key: Any) -> Path:
        which = zlib.crc32(repr((key, sys.version_info[:2])).encode())
        return self._folder / f"{self._name}.{which:08x}.nbc"

    def _seal(self, key: Any, content: bytes) -> bytes:
        made_from = repr((key, self._sources, numba.__version__)).encode()
        return zlib.crc32(content, zlib.crc32(made_from)).to_bytes(4)


@functools.cache
def _file_checksum(file: str) -> int:
    return zlib.crc32(Path(file).read_bytes())

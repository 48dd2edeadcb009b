"""Compiling in a second process. Numba compiles one loop at a time, while the other cores idle."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from gmdbook.compute.threads import thread_count

#: For each open `compiling_ahead`: its program, and the process once that has been started.
_open: dict[str, "subprocess.Popen[bytes] | None"] = {}


@contextlib.contextmanager
def compiling_ahead(function: Callable[..., object], *literals: object) -> Iterator[None]:
    """If a loop has to be compiled within, call ``function(*literals)`` in another process.

    It should call the loops that are needed last, which then wait in the cache. Only time depends
    on it: whatever it has not finished is compiled here.
    """
    module, name = function.__module__, function.__name__
    program = f"import {module}; {module}.{name}(*{literals!r})"
    _open.setdefault(program, None)
    try:
        yield
    finally:
        if process := _open.pop(program, None):
            process.kill()
            process.wait()


def note_cache_miss() -> None:
    """Start the processes that wait for a loop to be missing. Numba's lock is held here."""
    # Where Python is embedded or frozen, the executable is the application itself.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    for program, process in list(_open.items()):
        if process is None and is_python and thread_count() > 1:
            with contextlib.suppress(OSError):
                _open[program] = subprocess.Popen(
                    [sys.executable, "-P", "-c", program],
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )

"""The ``gmdbook`` command."""

import atexit
import functools
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

import typer

from gmdbook.cli.commands import app
from gmdbook.cli.output import remark
from gmdbook.errors import GmdbookError

# Recent typers carry their own click, and give this class no public name.
_UsageError = typer.BadParameter.__mro__[1]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status. A mistake gets one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    words = list(sys.argv[1:] if arguments is None else arguments)
    # This spares the search for garbage among the imported libraries' objects at exit.
    atexit.register(gc.freeze)
    with warnings.catch_warnings():
        warn_once = functools.cache(lambda text: _complain(f"warning: {text}"))
        warnings.showwarning = lambda message, *_, **__: warn_once(_reworded(str(message)))
        try:
            status = app(words or ["--help"], prog_name="gmdbook", standalone_mode=False) or 0
            sys.stdout.flush()
            return status
        except BrokenPipeError:
            pass  # The reader, such as `head`, has seen enough.
        except (GmdbookError, OSError) as error:
            _complain(str(error))
        except MemoryError:
            _complain("There is not enough memory. Use fewer or smaller images.")
        except Exception as error:
            if not isinstance(error, _UsageError):
                raise
            _complain(f"{error.format_message()} See --help.")  # type: ignore[attr-defined]
            return 2
    _drop_unwritten_output()
    return 1


# CPython keeps frames in blocks of 16 kB, and maps a new one each time a call passes a block's end.
# In a busy loop of an import, that costs half a second. A large frame brings one large block.
main.__code__ = main.__code__.replace(co_stacksize=1 << 15)


def _reworded(warning: str) -> str:
    # Matplotlib warns of every single letter.
    lacking = warning.startswith("Glyph ") and "missing from" in warning
    return "The pictures show boxes for letters that the font lacks." if lacking else warning


def _complain(message: str) -> None:
    remark(f"gmdbook: {message}")


def _drop_unwritten_output() -> None:
    """Keep Python from failing again, with a traceback, when it flushes the output at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

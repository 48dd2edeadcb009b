"""Progress bars: shown for long work in notebooks and terminals, and never in pipes."""

import sys
from collections.abc import Generator, Iterable
from contextvars import ContextVar
from typing import TypeVar

_Item = TypeVar("_Item")
_QUIET_SECONDS = 2.0

#: Whether a bar is already running, or the caller wants none. Only the outermost bar shows.
silenced: ContextVar[bool] = ContextVar("silenced", default=False)


def progress(items: Iterable[_Item], description: str, total: int) -> Generator[_Item, None, None]:
    """Yield `items`, with a bar on standard error once they have taken two seconds."""
    watched = hasattr(sys.stderr, "pub_thread") or (sys.stderr is not None and sys.stderr.isatty())
    if silenced.get() or total < 2 or not watched:
        yield from items
        return
    # The text bar leaves no widget state in a saved notebook.
    from tqdm import tqdm

    silenced.set(True)
    try:
        yield from tqdm(items, description, total, leave=False, delay=_QUIET_SECONDS)
    finally:
        silenced.set(False)

"""Progress bars: shown for long work in notebooks and terminals, and never in pipes."""

import sys
from collections.abc import Generator, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_QUIET_SECONDS = 2.0

#: Whether a bar is already running, or the caller wants none. Only the outermost bar shows.
silenced: ContextVar[bool] = ContextVar("silenced", default=False)


class _NotebookLine:
    """A line in a notebook for the bar to write to. Standard error would leave a pink band."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        bundle = {"text/plain": text.strip()} if text.strip() else {}
        if self._handle is not None:
            self._handle.update(bundle, raw=True)
        elif bundle:
            self._handle = display(bundle, raw=True, display_id=True)


def progress(items: Iterable[_Item], description: str, total: int) -> Generator[_Item, None, None]:
    """Yield `items`, with a bar once they have taken two seconds."""
    in_notebook = hasattr(sys.stderr, "pub_thread")
    watched = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    if silenced.get() or total < 2 or not watched:
        yield from items
        return
    # The text bar leaves no widget state in a saved notebook.
    from tqdm import tqdm

    place: Any = _NotebookLine() if in_notebook else sys.stderr
    silenced.set(True)
    try:
        yield from tqdm(items, description, total, leave=False, file=place, delay=_QUIET_SECONDS)
    finally:
        silenced.set(False)

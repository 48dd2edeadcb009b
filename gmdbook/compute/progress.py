"""Progress bars: shown for long work in notebooks and terminals, and never in pipes."""

import contextlib
import sys
from collections.abc import Generator, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_QUIET_SECONDS, _REDRAW_SECONDS = 2.0, 0.1

#: Whether the caller wants no bar.
silenced: ContextVar[bool] = ContextVar("silenced", default=False)
#: The bar of the outermost loop or task. There is never a second one.
_bar: ContextVar[Any] = ContextVar("bar", default=None)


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
    """Yield `items`, with a bar once they have taken two seconds.

    Inside another loop or a `task`, they are counted at the end of its line instead.
    """
    if total < 2 or not _wanted():
        yield from items
    elif (outer := _bar.get()) is not None:
        yield from _as_step(outer, items, description, total)
    else:
        with _new_bar(desc=description, total=total) as bar:
            for item in items:
                yield item
                bar.update()


@contextlib.contextmanager
def task(description: str) -> Iterator[None]:
    """Give several loops one line, which shows even if none of them takes long by itself."""
    if _wanted() and _bar.get() is None:
        with _new_bar(desc=description, bar_format="{desc} [{elapsed}{postfix}]"):
            yield
    else:
        yield


def clear_bar() -> None:
    """Make room for other text in a terminal. The bar comes back with its next step."""
    if (bar := _bar.get()) is not None:
        bar.clear()


def _in_notebook() -> bool:
    return hasattr(sys.stderr, "pub_thread")


def _wanted() -> bool:
    watched = _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
    return watched and not silenced.get()


@contextlib.contextmanager
def _new_bar(**options: Any) -> Iterator[Any]:
    # The text bar leaves no widget state in a saved notebook.
    from tqdm import tqdm

    place: Any = _NotebookLine() if _in_notebook() else sys.stderr
    # Steps redraw the bar without moving it, so its rate is the mean since the start.
    options |= {"miniters": 0, "smoothing": 0, "mininterval": _REDRAW_SECONDS}
    with tqdm(leave=False, file=place, delay=_QUIET_SECONDS, **options) as bar:
        _bar.set(bar)
        try:
            yield bar
        finally:
            _bar.set(None)


def _as_step(bar: Any, items: Iterable[_Item], description: str, total: int) -> Iterator[_Item]:
    """Yield `items` and count them on `bar`. Loops further inside only keep its clock going."""
    is_named = not bar.postfix

    def show(done: int) -> None:
        if is_named:
            bar.postfix = f"{description} {done}/{total}"
        bar.update(0)

    try:
        show(0)
        for done, item in enumerate(items, 1):
            yield item
            show(done)
    finally:
        if is_named:
            bar.postfix = None

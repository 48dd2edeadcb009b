"""Every panel of the book, so that tests and benchmarks miss none."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable

from gmdbook import book
from gmdbook.book.corpora import Corpus
from gmdbook.book.panel import Panel


def find_panels() -> dict[str, Callable[[Corpus], Panel]]:
    """The functions called ``*_panel`` in this package, each as a function of a corpus."""
    found = {}
    for module in pkgutil.iter_modules(book.__path__):
        members = vars(importlib.import_module(f"{book.__name__}.{module.name}"))
        for name, factory in members.items():
            if name.endswith("_panel") and not name.startswith("_"):
                found[f"{factory.__module__.rpartition('.')[2]}.{name}"] = _given_a_corpus(factory)
    return found


def _given_a_corpus(factory: Callable[..., Panel]) -> Callable[[Corpus], Panel]:
    parameters = inspect.signature(factory).parameters.values()
    needs_one = any(parameter.default is parameter.empty for parameter in parameters)
    return factory if needs_one else lambda _: factory()

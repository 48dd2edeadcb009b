"""Plots and live panels for the chapters. The numerics are in the other packages.

The common pieces are named here. Each topic is a module, as in ``book.tangents.alignment_panel``.
Everything is imported when it is first used.
"""

import importlib
import pkgutil
from typing import Any

_HOMES = {
    "book.corpora": ["Corpus", "corpus", "example_folder", "hold_out", "load_corpus"],
    "book.exercises": ["check_against_library", "check_answer"],
    "book.panel": ["Panel", "choice", "log_slider", "slider", "toggle"],
    "book.photographs": ["photo_tiles"],
    "book.tables": ["show_results"],
    "book.results": ["plot_results"],
    "plots.anomalies": ["plot_anomaly"],
    "plots.charts": ["plot_bars", "plot_confusion", "plot_curves"],
    "plots.explanations": ["plot_explanation", "plot_mistakes", "plot_neighbors"],
    "plots.style": ["figure"],
    "plots.tiles": ["Tiles", "plot_images"],
}
_TOPICS = [module.name for module in pkgutil.iter_modules(__path__)]
_NAMES = {name: home for home, names in _HOMES.items() for name in names}

__all__ = sorted([*_TOPICS, *_NAMES])


def __getattr__(name: str) -> Any:
    if name in _TOPICS:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _NAMES:
        return getattr(importlib.import_module(f"gmdbook.{_NAMES[name]}"), name)
    raise AttributeError(f"gmdbook.book has no {name!r}")


def __dir__() -> list[str]:
    return __all__

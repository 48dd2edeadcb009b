"""Plots and live panels for the chapters. The numerics are in the other packages.

The common pieces are named here. Each topic is a module, as in ``book.tangents.alignment_panel``.
Everything is imported when it is first used.
"""

import pkgutil

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submodules=[module.name for module in pkgutil.iter_modules(__path__)],
    submod_attrs={
        "corpora": ["Corpus", "corpus", "load_corpus"],
        "explanations": ["plot_explanation", "plot_mistakes", "plot_neighbors"],
        "panel": ["Panel", "choice", "log_slider", "slider", "toggle"],
        "plots": ["plot_bars", "plot_confusion", "plot_curves"],
        "results": ["plot_results"],
        "style": ["figure"],
        "tiles": ["Tiles", "plot_images"],
    },
)

"""The corpora of the book, as xarray Datasets.

>>> import gmdbook as gb
>>> X, y, X_test, y_test = gb.datasets.arrays("sample")
>>> X.shape, X_test.shape
((4000, 28, 28), (1000, 28, 28))
"""

from gmdbook.datasets.corpora import arrays, available, load, names
from gmdbook.datasets.marked import scenes
from gmdbook.datasets.sources import MissingCorpusError, fetch

__all__ = ["MissingCorpusError", "arrays", "available", "fetch", "load", "names", "scenes"]

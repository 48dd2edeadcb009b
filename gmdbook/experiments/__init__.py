"""The papers' tables as declared recipes, their runner, and the stored results.

A `Recipe` is one table or figure. Its steps are functions that measure `Cell`s. A step runs once
for each point of its grid, and that point becomes part of its cells' coordinates. Each such run is
saved when it ends, and may go to a joblib worker. Cells that share expensive work come from one
run: the step yields them one by one, each with further coordinates.

>>> import tempfile
>>> import gmdbook as gb
>>> from gmdbook.experiments import Cell, Recipe
>>> neighbours = Recipe("neighbours", "Nearest neighbours on few digits", corpora=("sample",))
>>> @neighbours.step(n_train=[100, 500])
... def vote(n_train):
...     X, y, X_test, y_test = gb.datasets.arrays("sample")
...     for k in (1, 3):
...         model = gb.NeighborsClassifier(n_neighbors=k).fit(X[:n_train], y[:n_train])
...         yield Cell.of_labels(y_test, model.predict(X_test), settings=model).at(k=k)
>>> with tempfile.TemporaryDirectory() as folder:
...     result = gb.experiments.reproduce(neighbours, folder)
>>> result.value.dims, int(result.total.sel(n_train=500, k=1))
(('n_train', 'k'), 1000)

`find_recipes` finds each Recipe at the top level of a module in ``experiments/recipes/``, and
``gmdbook reproduce`` runs them. `load_result` and `result_table` read what they measured, and
`load_predictions` the answers behind an error rate.
"""

from gmdbook.experiments.declaration import Cell, Recipe, find_recipes
from gmdbook.experiments.predictions import load_predictions
from gmdbook.experiments.results import load_result, result_names, result_table
from gmdbook.experiments.runner import reproduce

__all__ = [
    "Cell",
    "Recipe",
    "find_recipes",
    "load_predictions",
    "load_result",
    "reproduce",
    "result_names",
    "result_table",
]

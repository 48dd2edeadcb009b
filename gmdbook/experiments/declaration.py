"""Declaring an experiment: recipes, their steps, and the cells that these measure."""

import dataclasses
import importlib
import itertools
import pkgutil
import re
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

import numpy as np

from gmdbook.errors import GmdbookError, check_count
from gmdbook.experiments import recipes

ERROR = "% error"


@dataclasses.dataclass(frozen=True)
class Cell:
    """One measured figure.

    Attributes
    ----------
    value, unit : the figure and what it is. ``Cell(0.93, "F1")`` is a whole cell.
    low, high : its 95% interval.
    errors, total : the counts behind an error rate.
    deviation : the standard deviation over repeats.
    published : the source's figure, in the same unit.
    reconstruction : whether the source leaves the method open, so that this one is a guess at it.
    extension : whether the method is ours, in a table of the source's. It has no `published`.
    note : a known cause of a gap to the published figure, or another remark.
    settings : the estimator, or a dict or text. It is stored as text.
    answers : the ``true`` and the ``predicted`` labels behind an error rate.
    coords : where the cell stands in its table. Set them with `at`.
    """

    value: float
    unit: str = ERROR
    _: dataclasses.KW_ONLY
    low: float | None = None
    high: float | None = None
    errors: int | None = None
    total: int | None = None
    deviation: float | None = None
    published: float | None = None
    reconstruction: bool = False
    extension: bool = False
    note: str = ""
    settings: Any = ""
    answers: dict[str, list[Any]] | None = dataclasses.field(default=None, repr=False)
    coords: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.extension and self.published is not None:
            raise GmdbookError(
                "An extension has no published figure: that belongs to another cell."
            )

    @classmethod
    def of_counts(cls, errors: int, total: int, unit: str = ERROR, **fields: Any) -> Self:
        """The percentage of `errors` in `total`, with Wilson's interval."""
        from gmdbook.evaluation.outcomes import error_interval

        low, high = error_interval(errors, total)
        rate = 100 * errors / total
        return cls(rate, unit, low=low, high=high, errors=errors, total=total, **fields)

    @classmethod
    def of_labels(cls, true: Any, predicted: Any, **fields: Any) -> Self:
        """The error rate of `predicted` labels, which are kept for `load_predictions`."""
        true, predicted = np.asarray(true), np.asarray(predicted)
        if true.shape != predicted.shape:
            raise GmdbookError(f"true has shape {true.shape}, but predicted has {predicted.shape}.")
        answers = {"true": true.ravel().tolist(), "predicted": predicted.ravel().tolist()}
        return cls.of_counts(int((true != predicted).sum()), true.size, answers=answers, **fields)

    @classmethod
    def of_repeats(cls, values: Iterable[float], unit: str = ERROR, **fields: Any) -> Self:
        """The mean of `values` from repeated splits or draws, with Student's interval for it."""
        from scipy import stats

        repeats = np.fromiter(values, float)
        count = check_count("the number of values", len(repeats), 2)
        mean, deviation = repeats.mean(), repeats.std(ddof=1)
        margin = stats.t.ppf(0.975, count - 1) * deviation / np.sqrt(count)
        low = max(mean - margin, 0) if unit == ERROR else mean - margin
        return cls(mean, unit, low=low, high=mean + margin, deviation=deviation, **fields)

    def at(self, **coords: Any) -> Self:
        """This cell with further coordinates, which are text or numbers."""
        return dataclasses.replace(self, coords=self.coords | coords)


Step = Callable[..., Cell | Iterable[Cell]]
_Step = TypeVar("_Step", bound=Step)


@dataclasses.dataclass
class Recipe:
    """One table or figure, and how to measure it.

    Attributes
    ----------
    name : what ``gmdbook reproduce`` calls it, in lower case with hyphens: "table-9-2".
    title : one line, which names the source's table or figure.
    corpora : the corpora that its steps load.
    stand_in_for : the source's corpus, where this recipe has to use another.
    note : the method, in a few sentences.
    any_distance : whether its steps pass their models through `variants.adapted`, so that
        `reproduce` can put another distance in the Euclidean one's place.
    """

    name: str
    title: str
    corpora: tuple[str, ...] = ()
    stand_in_for: str = ""
    note: str = ""
    any_distance: bool = False
    runs: list[tuple[Step, dict[str, Any]]] = dataclasses.field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", self.name):
            raise GmdbookError(f"A recipe's name is like 'table-9-2'; got {self.name!r}.")

    def step(self, **grid: Iterable[Any]) -> Callable[[_Step], _Step]:
        """Add a function that returns or yields cells, to run at each point of `grid`."""

        def add(function: _Step) -> _Step:
            points = itertools.product(*grid.values())
            self.runs += [(function, dict(zip(grid, point, strict=True))) for point in points]
            return function

        return add


def find_recipes() -> dict[str, Recipe]:
    """The package's recipes by name."""
    found: dict[str, Recipe] = {}
    for module in pkgutil.iter_modules(recipes.__path__, f"{recipes.__name__}."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, Recipe) and found.setdefault(value.name, value) is not value:
                raise GmdbookError(f"Two recipes are called {value.name!r}.")
    return dict(sorted(found.items()))

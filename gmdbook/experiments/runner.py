"""Running a recipe, and carrying on after an interruption."""

import hashlib
import marshal
import numbers
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator

from gmdbook import datasets
from gmdbook.compute.threads import thread_count
from gmdbook.compute.workers import spread
from gmdbook.errors import GmdbookError, check_choice, check_path
from gmdbook.experiments.declaration import Cell, Recipe, Step, find_recipes
from gmdbook.experiments.predictions import write_predictions
from gmdbook.experiments.report import write_report
from gmdbook.experiments.results import (
    PACKAGE,
    VARIABLES,
    is_foreign,
    load_result,
    output_folder,
    read_cells,
    write_cells,
)
from gmdbook.experiments.variants import variant
from gmdbook.io.reading import PathLike


def reproduce(
    recipe: Recipe | str,
    folder: PathLike | None = None,
    *,
    corpus: Any = None,
    distance: Any = None,
) -> xr.Dataset:
    """Measure a recipe, store its result in `folder`, and return it as `load_result` does.

    `folder` is data/results by default. A page of all the results there is written too. An earlier
    result stays until the new one is whole. After an interruption the finished steps are not run
    again, unless the code has changed meanwhile.

    `corpus`, a name or a folder of images, takes the place of the recipe's own, and `distance` that
    of the Euclidean one. The result is then stored under a name of its own, ``attrs["name"]``.
    """
    if isinstance(recipe, str):
        known = find_recipes()
        check_choice("recipe", recipe, list(known))
        recipe = known[recipe]
    if corpus is not None or distance is not None:
        recipe = variant(recipe, corpus, distance)
    (name,) = reproduce_each([recipe], folder)
    return load_result(name, folder)


def reproduce_each(recipes: Sequence[Recipe], folder: PathLike | None = None) -> Iterator[str]:
    """Reproduce `recipes` as one run, and yield each one's name when its result is stored."""
    for corpus in {corpus for recipe in recipes for corpus in recipe.corpora}:
        if not datasets.available(corpus):
            datasets.load(corpus)  # Its error says how to get the corpus.
    folder = output_folder() if folder is None else check_path("folder", folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GmdbookError(f"Cannot write to {folder}: {error.strerror}.") from error
    for path in [folder / "results.md", *(folder / f"{recipe.name}.json" for recipe in recipes)]:
        if is_foreign(path):
            raise GmdbookError(f"gmdbook did not write {path}: move it, or name another folder.")
    journals = [folder / f".{recipe.name}.unfinished" for recipe in recipes]
    for recipe, journal in zip(recipes, journals, strict=True):
        cells = _carry_on(recipe, journal)
        about = {key: getattr(recipe, key) for key in ("title", "corpora", "stand_in_for", "note")}
        write_predictions(folder / f"{recipe.name}.json", cells)
        write_cells(folder / f"{recipe.name}.json", about | {"threads": thread_count()}, cells)
        write_report(folder)
        yield recipe.name
    for journal in journals:
        journal.unlink(missing_ok=True)


def _carry_on(recipe: Recipe, journal: Path) -> list[dict[str, Any]]:
    """All cells of `recipe`: those in the journal, then the rest, which are added to it."""
    code = _fingerprint(recipe)
    state, cells = read_cells(journal) if journal.exists() else ({}, [])
    finished, cells = (state["finished"], cells) if state.get("code") == code else (0, [])
    write_cells(journal, {"code": code, "finished": finished}, cells)
    runs = recipe.runs[finished:]
    for new_cells in spread(_measure, None, runs, len(runs), recipe.name):
        finished, cells = finished + 1, cells + new_cells
        _check_coordinates(cells)
        write_cells(journal, {"code": code, "finished": finished}, cells)
    return cells


def _fingerprint(recipe: Recipe) -> str:
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    for step, point in recipe.runs:
        digest.update(marshal.dumps(step.__code__, 2) + repr(point).encode())
    return digest.hexdigest()


def _measure(_: None, run: tuple[Step, dict[str, Any]]) -> list[dict[str, Any]]:
    """The cells of one run, each with the time since the one before."""
    step, point = run
    start = time.perf_counter()
    measured = step(**point)
    stored = []
    for cell in [measured] if isinstance(measured, Cell) else measured:
        seconds = time.perf_counter() - start
        coords = {name: _plain(tick) for name, tick in (point | cell.coords).items()}
        fields = {
            name: entry if name == "answers" else _plain(entry)
            for name, entry in vars(cell).items()
            if name != "coords" and entry is not None and entry is not False
        }
        fields = {name: entry for name, entry in fields.items() if entry != ""}
        stored.append({"coords": coords, **fields, "seconds": float(f"{seconds:.2g}")})
        start = time.perf_counter()
    return stored


def _plain(value: Any) -> Any:
    """`value` as a number of six digits or as one line of text."""
    if isinstance(value, np.generic | np.ndarray | xr.DataArray) and np.ndim(value) == 0:
        value = value.item()
    if isinstance(value, numbers.Real):
        return value if isinstance(value, int) else float(f"{value:.6g}")
    if isinstance(value, dict):
        return ", ".join(f"{key}={_plain(entry)}" for key, entry in value.items())
    text = value.__repr__(N_CHAR_MAX=5000) if isinstance(value, BaseEstimator) else str(value)
    return " ".join(text.split())


def _check_coordinates(cells: list[dict[str, Any]]) -> None:
    seen = set()
    for cell in cells:
        # xarray's sel() takes the last three as its own options, and would then select nothing.
        if taken := cell["coords"].keys() & {"coords", *VARIABLES, "method", "tolerance", "drop"}:
            raise GmdbookError(f"{taken.pop()!r} is taken, so it cannot name a coordinate.")
        place = frozenset(item for item in cell["coords"].items() if item[1] != "")
        if place in seen:
            raise GmdbookError(f"Two cells stand at {cell['coords']}: tell them apart with .at().")
        seen.add(place)

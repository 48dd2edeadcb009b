"""Stored results: one small JSON file per recipe, with one line per cell."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gmdbook.atomic import write_text
from gmdbook.errors import GmdbookError, check_path
from gmdbook.experiments.declaration import ERROR
from gmdbook.io.reading import PathLike

PACKAGE = Path(__file__).parents[1]

_BEGINNINGS = (b'{"about": ', b"# Results\n\n`gmdbook reproduce`")
_NUMBERS = ("value", "low", "high", "errors", "total", "deviation", "published", "seconds")
#: Each variable of a result, with what stands where a cell has none.
VARIABLES: dict[str, Any] = {
    **dict.fromkeys(_NUMBERS, np.nan),
    **dict.fromkeys(("unit", "note", "settings"), ""),
    **dict.fromkeys(("reconstruction", "extension"), False),
}


def checkout() -> Path | None:
    """The root of the source tree, unless the package is installed from a wheel."""
    root = PACKAGE.parent
    return root if (root / "data/results").is_dir() and not (PACKAGE / "bundled").exists() else None


def output_folder() -> Path:
    """Where results go: data/results in the source tree, or else below the current folder."""
    return (checkout() or Path.cwd()) / "data/results"


def result_files(folder: PathLike | None = None) -> dict[str, Path]:
    """The results in `folder`. By default: the package's, replaced by those measured here."""
    usual = [PACKAGE / "bundled/results", output_folder()]
    folders = usual if folder is None else [check_path("folder", folder)]
    paths = (path for each in folders for path in each.glob("[a-z0-9]*.json"))
    files = {path.stem: path for path in paths if not is_foreign(path)}
    return dict(sorted(files.items()))


def is_foreign(path: Path) -> bool:
    """Whether there is a file at `path` that is neither a result nor the page of results."""
    if not path.exists():
        return False
    with path.open("rb") as file:
        return not file.read(100).replace(b"\r", b"").startswith(_BEGINNINGS)


def result_names(folder: PathLike | None = None) -> list[str]:
    """The names of the stored results."""
    return list(result_files(folder))


def result_table(name: str, folder: PathLike | None = None) -> pd.DataFrame:
    """A stored result with one row per cell: first its coordinates, then the variables.

    ``attrs`` holds title, corpora, stand_in_for, note, threads, and the coordinates' names as dims.
    A cell that lacks a coordinate has "" there.
    """
    files = result_files(folder)
    if name not in files:
        raise GmdbookError(
            f"There is no stored result {name!r}; there are {', '.join(files) or 'none'}. "
            "`gmdbook reproduce NAME` measures one."
        )
    about, cells = read_cells(files[name])
    dims = list(dict.fromkeys(dim for cell in cells for dim in cell["coords"]))
    rows = [{dim: cell["coords"].get(dim, "") for dim in dims} | VARIABLES | cell for cell in cells]
    table = pd.DataFrame(rows, columns=[*dims, *VARIABLES]).astype(dict.fromkeys(_NUMBERS, float))
    table.attrs = {"name": name, **about, "dims": dims}
    return table


def load_result(name: str, folder: PathLike | None = None) -> xr.Dataset:
    """A stored result as a Dataset whose dimensions are the coordinates of its cells.

    The variables are value, unit, low, high, errors, total, deviation, published, reconstruction,
    extension, note, settings and seconds, as in `Cell`. The value is NaN where there is no cell.
    By default a result that ``gmdbook reproduce`` measured here goes before the package's own.
    """
    table = result_table(name, folder)
    about = dict(table.attrs)
    axes = {dim: pd.factorize(table[dim]) for dim in about.pop("dims")}
    shape = [len(ticks) for _, ticks in axes.values()]
    result = xr.Dataset(coords={dim: ticks.to_numpy() for dim, (_, ticks) in axes.items()})
    for variable, blank in VARIABLES.items():
        grid = np.full(shape, blank, object if isinstance(blank, str) else type(blank))
        for row, entry in enumerate(table[variable]):
            grid[tuple(codes[row] for codes, _ in axes.values())] = entry
        result[variable] = list(axes), grid
    return result.assign_attrs(about)


def cells_of(result: Any) -> pd.DataFrame:
    """As `result_table`, for what `load_result`, `sweep` or `k_fold` gave, or a dict of those."""
    if isinstance(result, Mapping) and not isinstance(result, xr.Dataset) and result:
        tables = [cells_of(each).assign(result=str(name)) for name, each in result.items()]
        dims = ["result", *dict.fromkeys(dim for each in tables for dim in each.attrs["dims"])]
        table = pd.concat(tables, ignore_index=True).fillna(dict.fromkeys(dims, ""))
        table.attrs = tables[0].attrs | {"title": "", "stand_in_for": "", "dims": dims}
        return table
    if not isinstance(result, xr.Dataset) or not {"value", "error"} & set(result):
        raise GmdbookError(
            "A result is a stored one's name, or comes from reproduce, sweep, k_fold or their like."
        )
    named = result if "value" in result else result.rename(error="value").assign(unit=ERROR)
    dims = list(map(str, named.value.dims))
    cells = named[[name for name in VARIABLES if name in named]].expand_dims("_cell")
    table = cells.to_dataframe(["_cell", *dims]).reset_index().dropna(subset="value")
    table = table.assign(**{name: blank for name, blank in VARIABLES.items() if name not in table})
    about = {"name": "The result", "title": "", "corpora": [], "stand_in_for": ""}
    table.attrs = {**about, **result.attrs, "dims": dims}
    return table


def read_cells(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """What `write_cells` wrote."""
    try:
        content = json.loads(path.read_text("utf-8"))
        return content["about"], content["cells"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GmdbookError(f"{path} is not a stored result: delete it, or move it.") from error


def write_cells(path: Path, about: dict[str, Any], cells: list[dict[str, Any]]) -> None:
    """Write JSON with one line per cell, so that a change to a figure is a change to one line."""
    first, *lines = (json.dumps(part, ensure_ascii=False) for part in (about, *cells))
    write_text(path, f'{{"about": {first},\n"cells": [\n' + ",\n".join(lines) + "\n]}\n")

"""The answers behind a recipe's error rates, kept beside its result for paired tests."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.atomic import replacing
from gmdbook.errors import GmdbookError, check_choice
from gmdbook.evaluation.outcomes import error_figures
from gmdbook.experiments.results import result_files, result_table
from gmdbook.io.reading import PathLike


def write_predictions(result: Path, cells: list[dict[str, Any]]) -> None:
    """Move the answers out of `cells`, into a file beside that of their `result`."""
    arrays: dict[str, Any] = {
        f"{number}-{name}": np.array(labels)
        for number, cell in enumerate(cells)
        for name, labels in cell.pop("answers", {}).items()
    }
    if arrays:
        with replacing(_beside(result)) as file:
            np.savez_compressed(file, **arrays)


def load_predictions(name: str, folder: PathLike | None = None, /, **where: Any) -> xr.Dataset:
    """``true`` and ``predicted`` over sample, for the cell of a stored result that `where` picks.

    `gmdbook.evaluation.compare` takes two of these. `folder` is as in `load_result`, and is given
    by position, since a coordinate may have that name.
    """
    table = result_table(name, folder)
    for dim, value in where.items():
        check_choice(f"A coordinate of {name}", dim, table.attrs["dims"])
        table = table[table[dim] == value]
    if len(table) != 1:
        raise GmdbookError(f"{len(table)} cells of {name} have {where}, but just one must.")
    try:
        with np.load(_beside(result_files(folder)[name])) as stored:
            true, predicted = (stored[f"{table.index[0]}-{key}"] for key in ("true", "predicted"))
    except (OSError, KeyError) as error:
        raise GmdbookError(
            f"This cell of {name} has no stored predictions. If it counts wrong labels, "
            f"`gmdbook reproduce {name}` stores them."
        ) from error
    figures = error_figures(true != predicted)
    if figures["errors"] != table["errors"].item():
        raise GmdbookError(f"The predictions of {name} are from another run: reproduce it again.")
    return xr.Dataset({"true": ("sample", true), "predicted": ("sample", predicted), **figures})


def _beside(result: Path) -> Path:
    return result.with_name(f"{result.stem}.predictions.npz")

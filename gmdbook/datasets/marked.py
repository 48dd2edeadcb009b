"""The corpora of marked scenes."""

from pathlib import Path

import xarray as xr

from gmdbook.datasets.corpora import loaded_for
from gmdbook.datasets.sources import MARKED, locate
from gmdbook.errors import check_choice
from gmdbook.io.marks import read_scenes


def scenes(name: str, part: str = "train") -> tuple[list[xr.DataArray], list[xr.Dataset]]:
    """The scenes of "smears" or "nuclei" and their boxes, as `gmdbook.read_scenes` gives them.

    `part` is "train" or "test".
    """
    source = loaded_for(name)
    if not isinstance(source, Path):
        check_choice("name", source, list(MARKED))
        source = locate(source)[0]
    return read_scenes(source / part, source / part / "boxes.csv")

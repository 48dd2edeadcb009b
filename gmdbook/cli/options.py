"""What several commands share: their arguments, and how they start."""

import contextlib
import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from gmdbook.errors import GmdbookError

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="Images, one subfolder per class.")]
Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `gmdbook fit` wrote.")]
Labels = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="A CSV or .xlsx table of files and labels.")
]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="HEADING", help="The table's column of labels.")
]
GroupColumn = Annotated[
    str | None,
    typer.Option(metavar="HEADING", help="The table's column of patients or other sources."),
]
ClassLevel = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Which folders are the classes: 1 for the outermost."),
]
Pretrained = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Also try a network, such as facebook/dinov2-small."),
]
OnlyGood = Annotated[
    bool, typer.Option("--only-good", help="Learn from good images alone, to flag the others.")
]
FalseAlarms = Annotated[
    float | None,
    typer.Option(metavar="PERCENT", help="The good images that may be flagged; 5 by default."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on the Dask cluster at this address.")
]


def cluster(address: str | None) -> contextlib.AbstractContextManager[None]:
    if address is None:
        return contextlib.nullcontext()
    try:
        from gmdbook.compute.cluster import connected
    except ImportError as error:
        raise GmdbookError("--scheduler needs an extra: pip install 'gmdbook[dask]'") from error
    return connected(address)


@contextlib.contextmanager
def starting_up() -> Iterator[None]:
    """Pause the garbage collector, which would go through each library again as the next loads."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

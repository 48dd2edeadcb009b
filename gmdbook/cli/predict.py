"""``gmdbook predict``."""

import contextlib
import gc
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import gmdbook as gb
from gmdbook.cli.options import Model, Scheduler, cluster
from gmdbook.cli.output import write_table


def predict(
    model: Model,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Images or folders.")],
    scheduler: Scheduler = None,
) -> None:
    """Classify images, and print CSV: file, label, confidence."""
    with cluster(scheduler):
        with starting_up():
            predictions = gb.classify_files(gb.load(model), paths)
            first = next(predictions)
        rows = (
            (*row[:2], f"{row.confidence:.4f}") for row in itertools.chain([first], predictions)
        )
        write_table(sys.stdout, ("file", "label", "confidence"), rows)


@contextlib.contextmanager
def starting_up() -> Iterator[None]:
    """Pause the garbage collector, which would go through each library again as the next loads."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

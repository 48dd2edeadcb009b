"""``gmdbook detect``."""

from pathlib import Path
from typing import Annotated

import typer

import gmdbook as gb
from gmdbook.cli.options import Model, Overwrite, Scheduler, cluster, starting_up
from gmdbook.cli.output import check_free, print_table


def detect(
    model: Model,
    scenes: Annotated[list[Path], typer.Argument(metavar="SCENE", help="Images or folders.")],
    pictures: Annotated[
        Path | None,
        typer.Option("--pictures", "-o", metavar="FOLDER", help="Draw the objects on each scene."),
    ] = None,
    counts: Annotated[
        bool, typer.Option("--counts", help="Print the count of each class in each scene instead.")
    ] = False,
    text: Annotated[
        bool, typer.Option("--text", help="Print the lines of text in each scene instead.")
    ] = False,
    sizes: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="MIN MAX", help="Heights that a training image would have there."),
    ] = None,
    scales: Annotated[int | None, typer.Option(metavar="N", help="How many sizes to try.")] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="0..1", help="The least confidence; by default the model's own."),
    ] = None,
    max_objects: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The most objects per scene.")
    ] = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> int:
    """Find objects in scenes, and print CSV with a row for each.

    A scene that cannot be read or searched gets no rows, and gives exit status 1.
    """
    with starting_up():
        from gmdbook.cli import searching
        from gmdbook.io.listing import expand_folders

    if counts and text:
        raise gb.GmdbookError("--counts and --text each replace the table of objects: give one.")
    files = expand_folders(scenes)
    targets = {} if pictures is None else searching.picture_files(files, pictures)
    check_free(targets.values(), overwrite)
    detector = searching.as_detector(
        gb.load(model), sizes=sizes, n_scales=scales, threshold=threshold
    )
    failed: list[str] = []
    with cluster(scheduler):
        found = searching.search(detector, files, max_objects, targets, failed)
        if counts:
            rows = searching.count_rows(found, searching.classes_of(detector))
            print_table(searching.COUNT_HEADINGS, rows)
        elif text:
            print_table(searching.TEXT_HEADINGS, searching.text_rows(found))
        else:
            print_table(searching.HEADINGS, searching.object_rows(found))
    return int(bool(failed))

"""``gmdbook evaluate``."""

from pathlib import Path
from typing import Annotated

import typer

import gmdbook as gb
from gmdbook.cli.options import Folder, LabelColumn, Labels, Overwrite, Scheduler, cluster
from gmdbook.cli.output import check_free, remark


def evaluate(
    folder: Folder,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="REPORT", help="Instead of FOLDER-evaluation."),
    ] = None,
    labels: Labels = None,
    label_column: LabelColumn = None,
    group_column: Annotated[
        str | None,
        typer.Option(metavar="HEADING", help="The table's column of patients or other sources."),
    ] = None,
    folds: Annotated[int, typer.Option(min=2, metavar="N", help="The number of folds.")] = 5,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Measure the error on a folder, by cross-validation.

    The folder REPORT gets a confusion plot, a sheet of the mistakes and every prediction.
    """
    from gmdbook.cli.examples import read_examples
    from gmdbook.cli.reporting import report_files, write_report

    files = report_files(folder, output)
    check_free(files, overwrite)
    with cluster(scheduler):
        data = read_examples(folder, labels, label_column, group_column)
        model, groups = gb.InvariantClassifier(), data.get("group")
        result = gb.evaluation.k_fold(model, data.image, data.label.values, folds, groups)
    print(
        f"{result.error.item():.2f}% error, 95% interval {result.low.item():.2f}% to "
        f"{result.high.item():.2f}%: {result.errors.item():,} of {result.total.item():,} images, "
        f"in {result.fits} folds"
    )
    write_report(data, result, *files)
    remark(f"The plots and predictions are in {files[0].parent}")

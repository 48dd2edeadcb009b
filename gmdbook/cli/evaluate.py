"""``gmdbook evaluate``."""

from pathlib import Path
from typing import Annotated

import typer

import gmdbook as gb
from gmdbook.cli.options import (
    ClassLevel,
    Folder,
    GroupColumn,
    LabelColumn,
    Labels,
    Overwrite,
    Pretrained,
    Scheduler,
    cluster,
)
from gmdbook.cli.output import check_free, remark


def evaluate(
    folder: Folder,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="REPORT", help="Instead of FOLDER-evaluation."),
    ] = None,
    labels: Labels = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    class_level: ClassLevel = None,
    pretrained: Pretrained = None,
    folds: Annotated[
        int | None,
        typer.Option(
            min=2, metavar="N", help="Cross-validate in N folds, also if there is a split."
        ),
    ] = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Measure the error on a folder, by its own split or else in five folds.

    The folder REPORT gets report.html, every prediction, the suspect labels and two plots.
    """
    from gmdbook.cli.examples import read_examples
    from gmdbook.cli.reporting import report_files, write_report

    files = report_files(folder, output)
    check_free(files, overwrite)
    with cluster(scheduler):
        data = read_examples(
            folder, labels, label_column, group_column, class_level, pretrained=bool(pretrained)
        )
        model = gb.InvariantClassifier(pretrained=pretrained)
        result = gb.evaluation.evaluate_folder(model, data, folds)
    how = f"in the {result.tested} split" if "tested" in result.attrs else f"in {result.fits} folds"
    print(
        f"{result.error.item():.2f}% error, 95% interval {result.low.item():.2f}% to "
        f"{result.high.item():.2f}%: {result.errors.item():,} of {result.total.item():,} images, "
        f"{how}",
        flush=True,
    )
    page = gb.report(data, result, f"Evaluation of {folder.resolve().name}")
    write_report(data, page, *files)
    for sentence in (result.method, *page.verdict[1:], f"The report is {files[0]}"):
        remark(sentence)

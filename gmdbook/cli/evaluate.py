"""``gmdbook evaluate``."""

from pathlib import Path
from typing import Annotated

import typer

import gmdbook as gb
from gmdbook.cli import options
from gmdbook.cli.output import check_free, remark
from gmdbook.errors import GmdbookError


def evaluate(
    folder: options.Folder,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="REPORT", help="Instead of FOLDER-evaluation."),
    ] = None,
    labels: options.Labels = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    class_level: options.ClassLevel = None,
    pretrained: options.Pretrained = None,
    folds: Annotated[
        int | None,
        typer.Option(
            min=2, metavar="N", help="Cross-validate in N folds, also if there is a split."
        ),
    ] = None,
    only_good: options.OnlyGood = False,
    false_alarms: options.FalseAlarms = None,
    overwrite: options.Overwrite = False,
    scheduler: options.Scheduler = None,
) -> None:
    """Measure the error on a folder, by its own split or else in five folds.

    The folder REPORT gets report.html, every prediction, the suspect labels and two plots. A
    folder of train/good, test/good and test/DEFECT tests an anomaly detector instead.
    """
    with options.starting_up():
        from gmdbook.cli.examples import read_examples
        from gmdbook.cli.reporting import report_files, write_report
        from gmdbook.io.inspection import trains_on_good_alone

    files = report_files(folder, output)
    if only_good or (labels is None and class_level is None and trains_on_good_alone(folder)):
        if any(each is not None for each in (label_column, class_level, folds)):
            raise GmdbookError("Good images alone take no labels or --folds.")
        from gmdbook.cli.only_good import detector, evaluate_only_good

        check_free(files[:2], overwrite)
        check = detector(false_alarms, pretrained)
        with options.cluster(scheduler):
            return evaluate_only_good(check, folder, files[:2], labels, group_column)
    if false_alarms is not None:
        raise GmdbookError("--false-alarms goes with --only-good.")
    check_free(files, overwrite)
    with options.cluster(scheduler):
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

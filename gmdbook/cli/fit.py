"""``gmdbook fit``."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import gmdbook as gb
from gmdbook.cli import options
from gmdbook.cli.output import check_free, remark
from gmdbook.errors import GmdbookError


def fit(
    folder: options.Folder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The new file.")],
    labels: options.Labels = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    class_level: options.ClassLevel = None,
    pretrained: options.Pretrained = None,
    marks: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Boxes or points in the images: CSV, COCO or VOC."),
    ] = None,
    size: Annotated[
        float | None, typer.Option(metavar="PIXELS", help="The objects' diameter, for points.")
    ] = None,
    complete: Annotated[
        bool | None, typer.Option("--complete/--incomplete", help="Whether all objects are marked.")
    ] = None,
    only_good: options.OnlyGood = False,
    false_alarms: options.FalseAlarms = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn from a folder of labelled images, and save the model.

    If the folders or the table set a test part aside, it is left out. With --marks the images are
    scenes, and the model is for `detect`. With --only-good it learns to flag unusual images.
    """
    check_free([output], overwrite)
    if only_good:
        if any(each is not None for each in (label_column, class_level, marks, size, complete)):
            raise GmdbookError("--only-good takes no labels or marks: leave out their options.")
        with options.starting_up():
            from gmdbook.cli.only_good import detector, fit_only_good

        check = detector(false_alarms, pretrained)
        return fit_only_good(check, folder, output, labels, group_column)
    if false_alarms is not None:
        raise GmdbookError("--false-alarms goes with --only-good.")
    if marks is not None:
        if labels is not None or class_level is not None:
            raise GmdbookError("--marks gives the labels: leave out --labels and --class-level.")
        with options.starting_up():
            from gmdbook.cli.marked import fit_marked

        settings = {"size": size, "complete": complete, "pretrained": pretrained}
        return fit_marked(folder, marks, output, label_column, group_column, **settings)
    if size is not None or complete is not None:
        raise GmdbookError("--size, --complete and --incomplete go with --marks.")
    with options.starting_up():
        from gmdbook.cli.examples import read_examples

        model = gb.InvariantClassifier(pretrained=pretrained)
    data = read_examples(
        folder,
        labels,
        label_column,
        group_column,
        class_level,
        pretrained=bool(pretrained),
        with_test=False,
    )
    for label, count in sorted(Counter(data.label.values.tolist()).items()):
        remark(f"{count:>7,}  {label}")
    groups = data.group.values if "group" in data else None
    model.fit(data.image, data.label.values, groups=groups)
    output.parent.mkdir(parents=True, exist_ok=True)
    gb.save(model, output)
    grouped = "" if groups is None else f" in {len(set(groups)):,} groups"
    remark(
        f"Learned {len(model.classes_)} classes from {len(data.label):,} images{grouped}: {output}"
    )

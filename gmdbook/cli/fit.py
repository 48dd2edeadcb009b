"""``gmdbook fit``."""

from pathlib import Path
from typing import Annotated

import typer

import gmdbook as gb
from gmdbook.cli.options import Folder, LabelColumn, Labels, Overwrite
from gmdbook.cli.output import check_free, remark


def fit(
    folder: Folder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The new file.")],
    labels: Labels = None,
    label_column: LabelColumn = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn from a folder of labelled images, and save the model."""
    check_free([output], overwrite)
    from gmdbook.cli.examples import read_examples

    data = read_examples(folder, labels, label_column)
    model = gb.InvariantClassifier().fit(data.image, data.label.values)
    output.parent.mkdir(parents=True, exist_ok=True)
    gb.save(model, output)
    remark(f"Learned {len(model.classes_)} classes from {len(data.label):,} images: {output}")

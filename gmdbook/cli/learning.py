"""The input of ``fit`` and ``evaluate``, and the latter's report."""

import io
from pathlib import Path

import xarray as xr

from gmdbook import book
from gmdbook.atomic import replacing
from gmdbook.cli.output import save_figure, write_table
from gmdbook.errors import GmdbookError
from gmdbook.invariant.sizing import intake_shape
from gmdbook.io.folders import image_dataset, labelled_files, read_images, usual_shape


def read_examples(
    folder: Path, labels: Path | None, label_column: str | None, group_column: str | None = None
) -> xr.Dataset:
    """As `read_folder`, at the images' usual size or as much of it as is of use."""
    files, columns = labelled_files(folder, labels, label_column, group_column)
    if len(set(columns["label"])) < 2:
        raise GmdbookError(
            f"All images of {folder} have the label {columns['label'][0]!r}. Sort them into one "
            "subfolder a class, or give a table with --labels."
        )
    paths = [folder / file for file in files]
    shape = intake_shape(usual_shape(paths), len(files))
    return image_dataset(read_images(paths, shape), files, **columns)


def report_files(folder: Path, output: Path | None) -> list[Path]:
    """Where the confusion plot, the sheet of mistakes and the predictions go."""
    images = folder.resolve()
    if output is None:
        place = images.parent if Path.cwd().is_relative_to(images) else Path()
        output = place / f"{images.name}-evaluation"
    if output.resolve().is_relative_to(images):
        raise GmdbookError(f"{output} is inside {folder}, where its plots would become examples.")
    return [output / name for name in ("confusion.png", "mistakes.png", "predictions.csv")]


def write_report(
    data: xr.Dataset, result: xr.Dataset, confusion: Path, mistakes: Path, predictions: Path
) -> None:
    """Write the cross-validated `result` on the images of `data` to three files."""
    true, predicted, files = result.true.values, result.predicted.values, data.file.values
    confidence = result.confidence.values
    save_figure(book.plot_confusion(true, predicted), confusion)
    save_figure(book.plot_mistakes(data.image.values, true, predicted, files, confidence), mistakes)
    table = io.StringIO()
    rows = zip(files, true, predicted, map("{:.4f}".format, confidence), strict=True)
    write_table(table, ("file", "true", "predicted", "confidence"), rows)
    with replacing(predictions) as file:
        file.write(table.getvalue().encode(errors="surrogateescape"))

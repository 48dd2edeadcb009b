"""The files that ``evaluate`` writes."""

import io
from pathlib import Path

import xarray as xr

from gmdbook import book
from gmdbook.atomic import replacing
from gmdbook.cli.output import save_figure, write_table
from gmdbook.errors import GmdbookError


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

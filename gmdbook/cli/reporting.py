"""The files that ``evaluate`` writes."""

from pathlib import Path

import xarray as xr

from gmdbook.cli.output import as_png, save_file
from gmdbook.errors import GmdbookError
from gmdbook.evaluation.suspects import suspect_labels
from gmdbook.io.writing import save_table
from gmdbook.plots.charts import plot_confusion
from gmdbook.plots.explanations import plot_mistakes
from gmdbook.plots.report import Report

_NAMES = ("report.html", "predictions.csv", "suspects.csv", "confusion.png", "mistakes.png")


def report_files(folder: Path, output: Path | None) -> list[Path]:
    """Where the report, the two tables and the two plots go."""
    images = folder.resolve()
    if output is None:
        place = images.parent if Path.cwd().is_relative_to(images) else Path()
        output = place / f"{images.name}-evaluation"
    if output.resolve().is_relative_to(images):
        raise GmdbookError(f"{output} is inside {folder}, where its plots would become examples.")
    return [output / name for name in _NAMES]


def write_report(data: xr.Dataset, report: Report, *paths: Path) -> None:
    """Write `report` on the images of `data`, and the result behind it, to the `report_files`."""
    page, predictions, suspects, confusion, mistakes = paths
    result = report.result
    true, predicted, files = result.true.values, result.predicted.values, result.file.values
    confidence = result.confidence.values
    images = data.image.values[result["sample"].values]
    # Drawing is slow and comes first, so that Ctrl-C does not leave new files among old ones.
    plots = {
        confusion: as_png(plot_confusion(true, predicted)),
        mistakes: as_png(plot_mistakes(images, true, predicted, files, confidence)),
    }
    for path, content in plots.items():
        save_file(path, content)
    report.save(page)
    rows = zip(files, true, predicted, map("{:.4f}".format, confidence), strict=True)
    save_table(predictions, ("file", "true", "predicted", "confidence"), rows)
    ranked = suspect_labels(result)
    ranked = ranked.isel(sample=ranked.suspect.values)
    columns = (ranked[name].values for name in ("file", "true", "suggested"))
    rows = zip(*columns, map("{:.4f}".format, ranked.doubt.values), strict=True)
    save_table(suspects, ("file", "true", "suggested", "doubt"), rows)

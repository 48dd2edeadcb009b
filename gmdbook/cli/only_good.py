"""What ``fit``, ``predict`` and ``evaluate`` do for an anomaly detector."""

import functools
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xarray as xr

import gmdbook as gb
from gmdbook.anomaly.detector import AnomalyDetector
from gmdbook.atomic import replacing
from gmdbook.classifiers.files import apply_to_files
from gmdbook.cli.output import check_free, print_table, remark
from gmdbook.errors import GmdbookError
from gmdbook.io.inspection import GOOD, ImageFiles, inspection_folder
from gmdbook.io.reading import read_for
from gmdbook.io.sorting import Sorter
from gmdbook.io.writing import save_table

HEADINGS = ("file", "label", "score", "status")


def detector(false_alarms: float | None, pretrained: str | None) -> AnomalyDetector:
    """The model for the options. `false_alarms` is in per cent."""
    if false_alarms is None:
        return AnomalyDetector(pretrained=pretrained)
    if not 0 < false_alarms <= 50:
        raise GmdbookError(f"--false-alarms must be above 0 and at most 50; got {false_alarms:g}.")
    return AnomalyDetector(false_alarms / 100, pretrained)


def fit_only_good(
    model: AnomalyDetector, folder: Path, output: Path, table: Path | None, column: str | None
) -> None:
    _check_table(table, column)
    parts = inspection_folder(folder)
    if parts.tested:
        remark(f"Leaving out the {len(parts.tested):,} images of the test part.")
    if parts.others:
        remark(f"Leaving out {len(parts.others):,} other images, such as {parts.others[0]}.")
    model.fit(ImageFiles(folder, parts.good), groups=parts.groups(column, table))
    for number in model.suspects_:
        remark(f"Leaving out {folder / parts.good[number]}: it is unlike the other good images.")
    output.parent.mkdir(parents=True, exist_ok=True)
    gb.save(model, output)
    remark(
        f"Learned from {len(parts.good) - len(model.suspects_):,} good images. A score above "
        f"{model.threshold_:.2f} is anomalous, for {100 * model.false_alarms:g}% false alarms: "
        f"{output}"
    )


def predict_anomalies(
    model: AnomalyDetector,
    files: list[str],
    sort_into: Path | None,
    pictures: Path | None,
    overwrite: bool,
) -> Counter[str]:
    """Print a row for each of `files`, and return how many have each status."""
    targets = []
    if pictures is not None:
        files = [file for file in files if not _is_picture(Path(file), pictures)]
        targets = _picture_files(files, pictures)
    check_free(targets, overwrite)
    sorter = None if sort_into is None else Sorter(sort_into)
    counts: Counter[str] = Counter()

    def rows() -> Iterator[tuple[str, ...]]:
        score_images = functools.partial(_scores, with_maps=pictures is not None)
        for number, (file, answer) in enumerate(apply_to_files(score_images, model, files)):
            if isinstance(answer, str):
                warnings.warn(answer, stacklevel=1)
                label, score, status = "", "", "unreadable"
            else:
                flagged, score = answer["score"] > model.threshold_, f"{answer['score']:.3f}"
                label, status = ("anomalous", "unfamiliar") if flagged else (GOOD, "ok")
                if sorter is not None:
                    sorter.copy(Path(file).expanduser(), label, "ok")
                if targets:
                    _save_picture(model, file, answer["anomaly"], targets[number])
            counts[status] += 1
            yield file, label, score, status

    print_table(HEADINGS, rows())
    return counts


def evaluate_only_good(
    model: AnomalyDetector, folder: Path, files: list[Path], table: Path | None, column: str | None
) -> None:
    """Test `model` on `folder`. `files` are where the page and the predictions go."""
    from gmdbook.evaluation.anomalies import evaluate_anomalies
    from gmdbook.plots.anomalies import anomaly_report, summary

    _check_table(table, column)
    result, (page, predictions) = evaluate_anomalies(model, folder, column, table), files
    print(*summary(result), sep="\n", flush=True)
    page.parent.mkdir(parents=True, exist_ok=True)
    anomaly_report(result, folder, f"Evaluation of {folder.resolve().name}").save(page)
    labels = ["anomalous" if flagged else GOOD for flagged in result.flagged.values]
    scores = map("{:.3f}".format, result.score.values)
    rows = zip(result.file.values, result.kind.values, labels, scores, strict=True)
    save_table(predictions, ("file", "true", "predicted", "score"), rows)
    remark(f"The report is {page}")


def _check_table(table: Path | None, column: str | None) -> None:
    # Otherwise images that the table calls bad would silently be learned as good.
    if table is not None and column is None:
        raise GmdbookError("Good images have no labels: a table only gives their --group-column.")


def _scores(model: AnomalyDetector, images: xr.DataArray, with_maps: bool) -> xr.Dataset:
    maps = xr.DataArray(model.anomaly_maps(images), dims=("sample", "row", "col"))
    return xr.Dataset(
        {"score": maps.max(("row", "col"))} | ({"anomaly": maps} if with_maps else {})
    )


def _is_picture(file: Path, folder: Path) -> bool:
    """Whether an earlier run drew `file` into `folder`, which may lie among the images."""
    named = re.search(r"-anomaly(-\d+)?\.png$", file.name)
    return named is not None and file.resolve().parent == folder.resolve()


def _picture_files(files: list[str], folder: Path) -> list[Path]:
    """A place in `folder` for each file's picture. Files of one name are numbered."""
    seen: Counter[str] = Counter()
    places = []
    for stem in (Path(file).stem for file in files):
        seen[stem.casefold()] += 1
        number = seen[stem.casefold()]
        places.append(folder / f"{stem}-anomaly{'' if number == 1 else f'-{number}'}.png")
    return places


def _save_picture(model: AnomalyDetector, file: str, anomaly: Any, path: Path) -> None:
    from PIL import Image

    from gmdbook.plots.anomalies import overlay

    record = model.input_
    picture = overlay(
        read_for(record, file), anomaly, model.threshold_, (record.black, record.white)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        Image.fromarray((255 * picture + 0.5).astype("uint8")).save(stream, "png", compress_level=1)

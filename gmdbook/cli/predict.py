"""``gmdbook predict``."""

import itertools
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import gmdbook as gb
from gmdbook.cli.options import Model, Overwrite, Scheduler, cluster, starting_up
from gmdbook.cli.output import print_table, remark
from gmdbook.errors import GmdbookError

HEADINGS = ("file", "label", "confidence", "status")


def predict(
    model: Model,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Images or folders.")],
    target_error: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="The error allowed among the images marked ok."),
    ] = None,
    min_confidence: Annotated[
        float | None,
        typer.Option(metavar="0..1", help="The least confidence that is ok; 0.9 by default."),
    ] = None,
    sort_into: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Copy the images into class folders.")
    ] = None,
    pictures: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Draw each image's anomaly map over it.")
    ] = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> int:
    """Classify images, and print CSV: file, label, confidence, status.

    The status is ok, unsure, unfamiliar or unreadable. An unreadable file gives exit status 1. A
    model from `fit --only-good` gives a score for the confidence: the higher, the stranger.
    """
    # Each unreadable file is named by a warning.
    warnings.filterwarnings("always", module="gmdbook")
    with cluster(scheduler):
        with starting_up():
            fitted, files = gb.load(model), _files(paths, sort_into)
            if hasattr(fitted, "detect"):
                raise GmdbookError(f"{model} finds objects in scenes: use `gmdbook detect`.")
        if hasattr(fitted, "anomaly_maps"):
            if target_error is not None or min_confidence is not None:
                raise GmdbookError(f"{model} has its threshold from `fit --false-alarms`.")
            from gmdbook.cli.only_good import predict_anomalies

            counts = predict_anomalies(fitted, files, sort_into, pictures, overwrite)
        elif pictures is not None:
            raise GmdbookError("--pictures needs a model from `gmdbook fit --only-good`.")
        else:
            counts = _classify(fitted, files, sort_into, target_error, min_confidence)
    if sys.stderr.isatty():
        remark(", ".join(f"{count:,} {status}" for status, count in counts.most_common()))
    return int(counts["unreadable"] > 0)


def _classify(
    model: Any,
    files: list[str],
    sort_into: Path | None,
    target_error: float | None,
    min_confidence: float | None,
) -> Counter[str]:
    """Print a row for each of `files`, and return how many have each status."""
    with starting_up():
        predictions = gb.classify_files(
            model, files, target_error=target_error, min_confidence=min_confidence
        )
        if target_error is not None:
            remark(_guarantee(model, target_error))
        first = next(predictions)
    counts: Counter[str] = Counter()
    rows = _rows(itertools.chain([first], predictions), counts, sort_into)
    print_table(HEADINGS, rows)
    return counts


def _files(paths: list[Path], sort_into: Path | None) -> list[str]:
    """The images in `paths`, apart from the copies that an earlier run has made."""
    from gmdbook.io.listing import expand_folders

    files = expand_folders(paths)
    if sort_into is not None and sort_into.exists():
        if not sort_into.is_dir():
            raise GmdbookError(f"Cannot sort into {sort_into}: it is not a folder.")
        copies = sort_into.resolve()
        if not any(path.resolve().is_relative_to(copies) for path in paths):
            files = [file for file in files if not Path(file).resolve().is_relative_to(copies)]
    if not files:
        raise GmdbookError(f"There are no images but the copies in {sort_into}.")
    return files


def _guarantee(model: Any, target_error: float) -> str:
    from gmdbook.classifiers.status import model_threshold
    from gmdbook.classifiers.thresholds import CERTAINTY

    found = model_threshold(model, target_error)
    return (
        f"A label is ok from confidence {found.confidence:.4f}, which {found.accepted:,} of "
        f"{found.total:,} held-out images reached, {found.errors:,} of them wrongly. With "
        f"{CERTAINTY:.0%} certainty, at most {target_error:g}% of such labels are wrong, for "
        "images from the same source as the training images."
    )


def _rows(
    predictions: Iterable[Any], counts: Counter[str], sort_into: Path | None
) -> Iterator[tuple[Any, ...]]:
    from gmdbook.io.sorting import Sorter

    sorter = None if sort_into is None else Sorter(sort_into)
    for each in predictions:
        counts[each.status] += 1
        if each.status == "unreadable":
            yield each.file, "", "", each.status
            continue
        if sorter is not None:
            sorter.copy(Path(each.file).expanduser(), str(each.label), each.status)
        yield each.file, each.label, f"{each.confidence:.4f}", each.status

"""The report on a classifier: one page that says how far it can be trusted."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.compute.progress import task
from gmdbook.errors import GmdbookError
from gmdbook.evaluation.confidence import reject_curve
from gmdbook.evaluation.folders import evaluate_folder
from gmdbook.evaluation.learning import learning_curve
from gmdbook.evaluation.outcomes import by_class, by_group, check_result, confusion_matrix, units_of
from gmdbook.evaluation.sources import copies_among
from gmdbook.evaluation.suspects import suspect_labels
from gmdbook.inputs.arrays import as_array, even_sample
from gmdbook.invariant.classifier import InvariantClassifier
from gmdbook.io.folders import read_folder
from gmdbook.plots.charts import plot_curves
from gmdbook.plots.colours import shown_range, thumbnail_uri
from gmdbook.plots.pages import Page, figure_uri, percent, render_body
from gmdbook.plots.style import figure
from gmdbook.plots.verdict import findings, headline, learning_advice

#: The most cards in a gallery, and rows in the table of groups: a reader looks at no more.
_MOST_SHOWN = 30
#: The most classes whose confusion matrix fits across a printed page.
_MOST_CLASSES = 64
#: A chart this small keeps its lettering readable on a phone.
_CHART_INCHES = (4.6, 2.7)

_Card = tuple[str, list[str], str]


@dataclasses.dataclass(frozen=True)
class Report(Page):
    """A `Page`, with the `result` that it describes and its `verdict` as plain sentences."""

    result: xr.Dataset = dataclasses.field(repr=False)
    verdict: list[str]


@task("Evaluating")
def report(data: Any, result: xr.Dataset | None = None, title: str | None = None) -> Report:
    """The report that ``gmdbook evaluate`` writes. A notebook shows it; ``.save(path)`` writes it.

    Parameters
    ----------
    data : a folder of labelled images, or a Dataset as `read_folder` gives it.
    result : an outcome on those images, from any classifier. By default `InvariantClassifier` is
        measured, by `gmdbook.evaluation.evaluate_folder`.

    Examples
    --------
    >>> import gmdbook as gb
    >>> data = gb.datasets.load("sample", 16).head(sample=60)
    >>> result = gb.evaluation.k_fold(gb.NeighborsClassifier(), data.image, data.label)
    >>> report(data, result).verdict[0]
    'Expect the classifier to get about ...% of such images wrong (between ...% and ...%).'
    """
    if isinstance(data, str | os.PathLike):
        title, data = title or f"Evaluation of {Path(data).resolve().name}", read_folder(data)
    if result is None:
        result = evaluate_folder(InvariantClassifier(), data)
    _check_match(data, result)
    images, labels = as_array(data.image), data.label.values
    first, cards = copies_among(images), _Cards(data, images)
    # Of the folder's own test images, nothing is learned even for the curve.
    learned = np.ones(len(labels), bool)
    learned[result["sample"].values] = "tested" not in result.attrs
    groups = data.group.values[learned] if "group" in data else None
    curve = _curve(images[learned], labels[learned], groups)
    advice = learning_advice(result, curve)

    ranked = suspect_labels(result)
    suspects = ranked.isel(sample=ranked.suspect.values)
    n_copies = len(first) - len(set(first)) if _allows_for(result, first) else 0
    verdict = [headline(result), *findings(result, suspects.sizes["sample"], n_copies, advice)]
    title = title or "Evaluation"
    body = render_body(
        "report.html",
        title=title,
        headline=verdict[0],
        findings=verdict[1:],
        advice=advice,
        allowed_for=bool(n_copies),
        **_figures(result),
        **_confusion(result),
        **_coverage(result),
        **_learning(curve),
        **cards.duplicates(first),
        **cards.wrong_answers(result, suspects),
    )
    return Report(title, body, result, verdict)


def _check_match(data: Any, result: xr.Dataset) -> None:
    check_result(result, "posterior", "margin")
    if not isinstance(data, xr.Dataset) or not {"image", "label"} <= set(data.variables):
        raise GmdbookError("data must be a folder, or have image and label as from read_folder.")
    tested, count = result["sample"].values, data.sizes["sample"]
    whole = "sample" in result.coords or len(tested) == count
    pairs = [("label", "true"), *[("file", "file")] * ("file" in data and "file" in result)]
    if not (whole and tested.max() < count) or not all(
        np.array_equal(data[ours].values[tested], result[theirs]) for ours, theirs in pairs
    ):
        raise GmdbookError("result is not of the images and labels in data.")


def _allows_for(result: xr.Dataset, first: np.ndarray) -> bool:
    """Whether the result was measured with the copies kept together."""
    return "copy_of" in result.coords and np.array_equal(result.copy_of, first[result["sample"]])


def _curve(images: np.ndarray, labels: np.ndarray, groups: np.ndarray | None) -> xr.Dataset:
    """The learning curve, or an empty one for images that cannot be split again."""
    try:
        return learning_curve(images, labels, groups)
    except GmdbookError:
        return xr.Dataset({"error": ("images", []), "doubling": np.nan}, {"images": []})


def _figures(result: xr.Dataset) -> dict[str, Any]:
    classes = by_class(result).to_dataframe().itertuples()
    groups = by_group(result).to_dataframe().itertuples() if "group" in result.coords else ()
    rows = [(row.Index, row.total, row.errors, percent(row.error)) for row in groups]
    return {
        **{name: result[name].item() for name in ("error", "low", "high", "errors", "total")},
        "units": len(set(units_of(result))),
        "method": result.attrs.get("method", ""),
        "classes": [(r.Index, r.images, percent(r.recall), percent(r.precision)) for r in classes],
        "groups": rows[:_MOST_SHOWN],
        "n_groups": len(rows),
    }


def _confusion(result: xr.Dataset) -> dict[str, Any]:
    matrix = confusion_matrix(result.true, result.predicted)
    names, counts = matrix.label.values, matrix.values
    pairs = [(row, col) for row, col in np.argwhere(counts > 1) if row != col]
    pairs.sort(key=lambda pair: -counts[pair])
    rows = list(zip(names, counts.tolist(), strict=True))
    return {
        "confusion": rows if len(names) <= _MOST_CLASSES else [],
        "confused": [(f"{names[a]} → {names[b]}", counts[a, b]) for a, b in pairs[:5]],
    }


def _coverage(result: xr.Dataset) -> dict[str, Any]:
    curve, total = reject_curve(result), result.total.item()
    answered, rows = 100 - curve.rejected.values, []
    for at in np.unique(
        np.searchsorted(-answered, [-100, -95, -90, -80, -50]).clip(max=len(curve) - 1)
    ):
        count = round(answered[at] * total / 100)
        wrong = round(curve.values[at] * count / 100)
        rows.append((percent(answered[at]), f"{count:,}", f"{wrong:,}", percent(curve.values[at])))
    fig, ax = figure(size=_CHART_INCHES)
    # The error of the last few images is mostly chance.
    shown = answered >= min(20, answered.max())
    ax.plot(answered[shown], curve.values[shown], marker="o", markevery=[0], clip_on=False)
    ax.set(xlabel="images answered, the surest first (%)", ylabel="error among them (%)")
    ax.set(xlim=(20, 100), ylim=(0, 1.1 * curve.values[shown].max() or 1))
    ax.grid(alpha=0.25)
    return {"coverage": rows, "coverage_chart": figure_uri(fig)}


def _learning(curve: xr.Dataset) -> dict[str, Any]:
    sizes, errors = curve.images.values, curve.error.values
    if len(sizes) < 2:
        return {"learning": []}
    fig, ax = figure(size=_CHART_INCHES)
    plot_curves(sizes, {"error": errors}, "labelled images", log_x=True, ax=ax)
    ax.set_ylim(0, 1.1 * errors.max() or 1)
    rows = [(f"{size:,}", percent(error)) for size, error in zip(sizes, errors, strict=True)]
    return {"learning": rows, "learning_chart": figure_uri(fig)}


class _Cards:
    """The galleries of the images of `data`, all on one scale from black to white."""

    def __init__(self, data: xr.Dataset, images: np.ndarray) -> None:
        self.images, self.labels = images, data.label.values
        numbered = [f"image {n}" for n in range(len(images))]
        self.files = data.file.values if "file" in data.coords else numbered
        self.limits = shown_range(images[even_sample(len(images), 200)])

    def card(self, position: int, *lines: str) -> _Card:
        picture = thumbnail_uri(self.images[position], self.limits)
        return picture, [str(self.labels[position]), *lines], str(self.files[position])

    def duplicates(self, first: np.ndarray) -> dict[str, Any]:
        """Sets of copies, those whose labels disagree first."""
        copied = np.flatnonzero(np.bincount(first)[first] > 1)
        torn = np.isin(first, first[self.labels != self.labels[first]])
        copied = copied[np.lexsort((first[copied], ~torn[copied]))]
        numbers = {leader: n for n, leader in enumerate(dict.fromkeys(first[copied]), 1)}
        cards = [
            self.card(n, f"set {numbers[first[n]]}" + ", whose labels differ" * bool(torn[n]))
            for n in copied[:_MOST_SHOWN]
        ]
        return {"duplicates": cards, "n_duplicated": len(copied)}

    def wrong_answers(self, result: xr.Dataset, suspects: xr.Dataset) -> dict[str, Any]:
        """The `suspects`, and then the other mistakes."""
        shown = suspects.head(sample=_MOST_SHOWN)
        doubted = zip(shown["sample"].values, shown.suggested.values, strict=True)
        tested = result["sample"].values
        wrong = np.flatnonzero(check_result(result) & ~np.isin(tested, shown["sample"]))
        sure, answers = result.confidence.values, result.predicted.values
        wrong = wrong[np.argsort(-sure[wrong], kind="stable")]
        return {
            "suspects": [self.card(n, f"rather {other}?") for n, other in doubted],
            "n_suspects": suspects.sizes["sample"],
            "mistakes": [
                self.card(tested[n], f"taken for {answers[n]}, {sure[n]:.0%} sure")
                for n in wrong[:_MOST_SHOWN]
            ],
            "n_mistakes": len(wrong),
        }

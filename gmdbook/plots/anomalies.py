"""Anomaly maps over their images, and the report on a test of an anomaly detector."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import to_rgb as colour_of
from matplotlib.figure import Figure
from scipy import ndimage

from gmdbook.evaluation.anomalies import image_auc
from gmdbook.evaluation.outcomes import error_interval
from gmdbook.images.resizing import resize, shrunk_shape
from gmdbook.io.inspection import GOOD
from gmdbook.io.reading import read_header, read_image
from gmdbook.plots.colours import shown_range, thumbnail_uri, to_rgb
from gmdbook.plots.pages import Page, figure_uri, percent, render_body
from gmdbook.plots.style import AMOUNT_MAP, BLACK, BLUE, RED, YELLOW, figure

#: The most pictures in one gallery of the report, and their longest side.
_GALLERY, _THUMBNAIL = 16, 256


def overlay(
    image: Any, anomaly: Any, threshold: float, limits: tuple[float, float] | None = None
) -> np.ndarray:
    """`image` in colour, from 0 to 1, with an `anomaly` map of any size over it.

    A red tint grows from half of `threshold`, and a yellow line encloses what lies above it.
    """
    picture = to_rgb(image, limits or shown_range([image]))
    values = resize(np.asarray(anomaly), (picture.shape[0], picture.shape[1]))
    # Interpolation lowers a peak, which must not take a flagged image's line away.
    above = (values > threshold) | ((values == values.max()) & (np.max(anomaly) > threshold))
    start, peak = threshold / 2, max(float(values.max()), threshold)
    tint = 0.5 * np.clip((values - start) / max(peak - start, 1e-6), 0, 1)[..., None]
    picture += tint * (np.array(colour_of(RED), np.float32) - picture)
    width = max(1, round(max(values.shape) / 200))
    picture[ndimage.binary_dilation(above, iterations=width) & ~above] = colour_of(YELLOW)
    return picture


def plot_anomaly(explanation: xr.Dataset) -> Figure:
    """What `AnomalyDetector.explain` returns: the image, its map, and the nearest good image."""
    image, anomaly = explanation.image.values, explanation.anomaly.values
    threshold, limits = explanation.threshold.item(), shown_range([explanation.reference.values])
    fig, axes = figure(1, 4, size=(9, 2.5))
    verdict = "anomalous" if explanation.anomalous else "usual"
    pictures = {
        "nearest good image": to_rgb(explanation.reference.values, limits),
        "image": to_rgb(image, limits),
        f"{verdict}: {explanation.score.item():.1f} against {threshold:.1f}": overlay(
            image, anomaly, threshold, limits
        ),
        "anomaly": anomaly,
    }
    for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
        shown = ax.imshow(
            picture, cmap=AMOUNT_MAP, vmin=0, vmax=max(anomaly.max(), 1.5 * threshold)
        )
        ax.set_title(title)
        ax.set_axis_off()
    fig.colorbar(shown, ax=axes[-1], shrink=0.85).ax.axhline(threshold, color=RED)
    return fig


def plot_scores(scores: np.ndarray, bad: np.ndarray, threshold: float) -> Figure:
    """Histograms of the scores of good and of `bad` images, with the threshold."""
    fig, ax = figure(size=(4.8, 3))
    bins = np.histogram_bin_edges(np.append(scores, threshold), 30)
    for name, own, colour in (("good", ~bad, BLUE), ("bad", bad, RED)):
        ax.hist(scores[own], bins, color=colour, alpha=0.6, label=name)
    ax.axvline(threshold, color=BLACK, linestyle="--", linewidth=1, label="threshold")
    ax.set(xlabel="highest anomaly in the image", ylabel="images")
    ax.locator_params(axis="y", integer=True)
    ax.legend()
    return fig


def summary(result: xr.Dataset) -> list[str]:
    """What a result of `evaluate_anomalies` shows, in sentences. The first is the headline."""
    bad, flagged = result.kind.values != GOOD, result.flagged.values
    shares = {"bad": flagged[bad], "good": flagged[~bad]}
    counts = [f"{own.sum():,} of {own.size:,} {kind}" for kind, own in shares.items() if own.size]
    sentences = [f"It flags {' and '.join(counts)} images."]
    for name, own in (("Defects found", flagged[bad]), ("False alarms", flagged[~bad])):
        if own.size:
            low, high = map(percent, error_interval(int(own.sum()), own.size))
            sentences.append(f"{name}: {percent(100 * own.mean())}, 95% interval {low} to {high}.")
    asked = percent(100 * result.attrs["false_alarms"])
    learned = result.attrs["learned"]
    sentences.append(f"The threshold was set for {asked} false alarms on {learned:,} good images.")
    areas = {"images": result.image_auc.item(), "pixels": result.pixel_auc.item()}
    if known := [f"{area:.3f} for {what}" for what, area in areas.items() if np.isfinite(area)]:
        sentences.append(f"The area under the ROC curve is {' and '.join(known)}.")
    return sentences


def anomaly_report(result: xr.Dataset, folder: Path, title: str) -> Page:
    """The page on a `result` of `evaluate_anomalies`, whose files are in `folder`."""
    kinds, scores, flagged = result.kind.values, result.score.values, result.flagged.values
    bad, threshold, order = kinds != GOOD, result.attrs["threshold"], np.argsort(-scores)

    def picture(file: str) -> np.ndarray:
        return read_image(folder / file, shrunk_shape(read_header(folder / file), _THUMBNAIL)[:2])

    def cards(wanted: np.ndarray) -> list[tuple[str, list[str], str]]:
        """Pictures from the whole range of the `wanted` images' scores, the highest first."""
        ranked = order[wanted[order]]
        found = []
        for n in ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), _GALLERY)).astype(int)]:
            file = str(result.file.values[n])
            marked = overlay(picture(file), result.anomaly.values[n], threshold)
            lines = [str(kinds[n]), f"score {scores[n]:.1f}"]
            found.append((thumbnail_uri(marked, (0, 1), _THUMBNAIL), lines, file))
        return found

    rows = []
    for kind in sorted(set(kinds), key=lambda kind: (kind != GOOD, kind)):
        own = kinds == kind
        area = image_auc(scores[own | ~bad], bad[own | ~bad])
        shown = f"{area:.3f}" if np.isfinite(area) else "–"
        rows.append([kind, own.sum(), percent(100 * flagged[own].mean()), shown])
    galleries = {
        "Missed defects": bad & ~flagged,
        "False alarms": ~bad & flagged,
        "Defects found": bad & flagged,
    }
    body = render_body(
        "anomalies.html",
        title=title,
        sentences=summary(result),
        rows=rows,
        chart=figure_uri(plot_scores(scores, bad, threshold)),
        galleries=[(name, own.sum(), cards(own)) for name, own in galleries.items() if own.any()],
        suspects=[(thumbnail_uri(picture(file)), [], file) for file in result.attrs["suspects"]],
    )
    return Page(title, body)

"""A pad on which the reader draws a digit, and sees it recognised and explained."""

from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.patches import Rectangle
from PIL import Image, ImageDraw

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.panel import Panel
from gmdbook.inputs.background import estimate_background
from gmdbook.plots.explanations import ExplanationView

Strokes = list[list[list[float]]]

#: Strokes are drawn this many times larger, then averaged down to soft edges.
_OVERSAMPLING = 8
_THREE = [[0.3, 0.25], [0.5, 0.15], [0.68, 0.25], [0.65, 0.4], [0.47, 0.48], [0.68, 0.56]]
_THREE += [[0.7, 0.73], [0.52, 0.85], [0.28, 0.77]]
_SEVEN = [[0.25, 0.2], [0.75, 0.2], [0.45, 0.85]]


class Pad(anywidget.AnyWidget):
    """A control whose value is a list of strokes, each a list of [x, y] points from 0 to 1."""

    _esm = Path(__file__).with_name("pad.js").read_text(encoding="utf-8")
    value: Any = traitlets.List([_THREE]).tag(sync=True)
    untouched = traitlets.Bool(True).tag(sync=True)
    description = traitlets.Unicode("drawing")
    #: What `Panel.sweep` draws.
    examples: tuple[Strokes, ...] = ([_SEVEN], [[[0.5, 0.5]]], [])


def render_strokes(strokes: Strokes, like: np.ndarray) -> np.ndarray:
    """Draw `strokes` with the size, place, pen and grey values of the images `like`.

    >>> like = np.zeros((1, 12, 12)); like[0, 2:10, 5:7] = 1
    >>> drawn = render_strokes([[[0.1, 0.1], [0.1, 0.3]]], like)
    >>> np.flatnonzero(drawn.max(axis=1) > 0.5).tolist()
    [2, 3, 4, 5, 6, 7, 8, 9]
    """
    if like.ndim == 4:
        return np.repeat(render_strokes(strokes, like.mean(axis=3))[..., None], like.shape[3], 2)
    background = estimate_background(like)
    contrast = like - background
    ink_value = contrast.flat[np.abs(contrast).argmax()] or 1.0
    ink = contrast / ink_value > 0.5
    if not strokes:
        return np.full(like.shape[1:], background, np.float32)
    extent = np.median(np.maximum(ink.any(axis=1).sum(axis=1), ink.any(axis=2).sum(axis=1)))
    # A stroke's outline is twice its length, so its width is twice its area over its outline.
    outline = (ink[:, 1:] != ink[:, :-1]).sum() + (ink[:, :, 1:] != ink[:, :, :-1]).sum()
    pen = max(1.0, 2.4 * ink.sum() / max(outline, 1))
    points = np.concatenate(strokes)
    middle = (points.max(axis=0) + points.min(axis=0)) / 2
    scale = max(extent - pen, 1) / (np.ptp(points, axis=0).max() or 1.0)
    size = np.array(like.shape[:0:-1])
    sheet = Image.new("F", tuple(_OVERSAMPLING * size))
    canvas = ImageDraw.Draw(sheet)
    for stroke in strokes:
        path = _OVERSAMPLING * ((np.array(stroke) - middle) * scale + size / 2)
        canvas.line(path.ravel().tolist(), 1.0, round(_OVERSAMPLING * pen))
        for point in path:
            canvas.circle(point.tolist(), _OVERSAMPLING * pen / 2, 1.0)
    return (background + ink_value * np.asarray(sheet.reduce(_OVERSAMPLING))).astype(np.float32)


def pad_panel(data: Corpus, classifier: Any = None) -> Panel:
    """Draw with the mouse or a finger. By default a tangent nearest neighbour judges it."""
    if classifier is None:
        classifier = gb.NeighborsClassifier(gb.Tangent()).fit(data.X_train, data.y_train)
    view = ExplanationView(classifier.explain(data.X_train[0]))
    blind = view.figure.add_artist(Rectangle((0, 0), 1, 1, color="white", zorder=9))

    def compute(drawing: Strokes) -> tuple[xr.Dataset | None, str]:
        if not drawing:
            return None, "Nothing is drawn yet."
        image = render_strokes(drawing, data.X_train[:100])
        explanation = classifier.explain(image)
        label = explanation.prediction.item()
        if hasattr(classifier, "rejects") and classifier.rejects(image[None])[0]:
            return explanation, f"Unlike anything that it knows. The nearest class is {label}."
        return explanation, f"Recognised as {label}"

    def draw(result: tuple[xr.Dataset | None, str]) -> list[Artist]:
        explanation = result[0]
        blind.set_visible(explanation is None)
        return [blind, *([] if explanation is None else view.show(explanation))]

    controls = {"drawing": Pad()}
    return Panel(view.figure, controls, compute, draw, lambda result: result[1], beside=True)

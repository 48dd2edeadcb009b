"""Pictures of why a classifier decided, and of where it went wrong."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from gmdbook.errors import GmdbookError, check_count
from gmdbook.plots.charts import plot_notice
from gmdbook.plots.colours import value_range
from gmdbook.plots.evidence import EvidenceView
from gmdbook.plots.lettering import LINE_HEIGHT, fit_text, wrapped
from gmdbook.plots.style import ORANGE, RED, Picture
from gmdbook.plots.tiles import Tiles, plot_images

#: The widths of a column and of its caption, and the height of three rows of images, in inches.
_COLUMN, _CAPTION, _ROWS = 1.15, 0.96, 3.45
#: More arrows than these would hide the image.
_ARROWS_PER_SIDE = 10


class ExplanationView:
    """An image beside `columns` references: each as stored, as fitted, and what is left over.

    An explanation with ``evidence`` also shows that. Unless fitting a reference is what decided,
    it shows each view's part in the decision in place of the fit.

    It suits explanations like `example`, and takes the lowest four inches of `fig` or of a new one.
    """

    def __init__(self, example: xr.Dataset, columns: int = 4, fig: Picture | None = None) -> None:
        if "row" not in example.dims:
            raise GmdbookError("Only images can be drawn: give the classifier an image_shape.")
        self.columns = columns = min(columns, int(example.distance.count()))
        shape, wide = example.image.shape[:2], _COLUMN * columns
        by_views = "evidence" in example
        contrast = float(np.nanmax(example.reference) - np.nanmin(example.reference)) or 1.0
        longest = [max(map(str, example[key].values.flat), key=len) for key in ("label", "file")]
        caption = wrapped("{}: 100%\nadds\n{}".format(*longest).strip(), _CAPTION)
        self._lines = 3 if fig else max(3, caption.count("\n") + 1)
        tall = _ROWS + 0.1 + self._lines * 9 * LINE_HEIGHT
        across = 3.4 + max(wide, 3 * _COLUMN * by_views)
        self.figure = fig or Picture(figsize=(across, tall), layout="none")
        box = (0.1, 1.85, 1.7, 1.35) if by_views else (0.1, 0.9, 1.7, 1.7)
        self.image = Tiles(self.figure.place(*box), 1, 1, shape, lines=0)
        self.evidence = None
        if by_views:
            map_ax = self.figure.place(0.1, 0.05, 1.7, 1.35)
            bars_ax = self.figure.place(3.7, 0.05, across - 3.9, 1.85)
            self.evidence = EvidenceView(map_ax, bars_ax, shape)
        axes = [self.figure.place(2.65, bottom, wide, 1.05) for bottom in (2.35, 1.2, 0.05)]

        def row(ax: Any, label: str, **look: Any) -> Tiles:
            return Tiles(ax, 1, columns, shape, row_labels=[label], lines=0, **look)

        self.references, self.aligned = (
            row(axes[0], "reference"),
            row(axes[1], "fitted to\nthe image"),
        )
        self.residuals = row(axes[2], "residual", signed=True, limits=(-contrast, contrast))
        bar = self.figure.colorbar(
            self.residuals.image, self.figure.place(2.7 + wide, 0.1, 0.1, 0.9)
        )
        bar.set_label("grey value" if example.image.ndim == 2 else "strongest channel", size=9)
        self._fit_axes = [*axes[1:], bar.ax]
        step = -(-max(shape) // _ARROWS_PER_SIDE)
        self._spots = np.s_[step // 2 :: step, step // 2 :: step]
        rows, cols = (index[self._spots] for index in np.indices(shape))
        tops, lefts = np.transpose([self.aligned.corner(place) for place in range(columns)])
        x, y = np.add.outer(lefts, cols).ravel(), np.add.outer(tops, rows).ravel()
        self.arrows = axes[1].quiver(
            x, y, 0 * x, 0 * y, color=ORANGE, angles="xy", scale_units="xy", scale=1, pivot="tip",
            units="dots", width=1.5, headwidth=3, headlength=3, headaxislength=2.7, minlength=0,
        )  # fmt: skip

    def show(self, explanation: xr.Dataset, remark: str = "") -> list[Artist]:
        """Draw the most probable classes' references. Return the artists that changed."""
        found = {name: array.values for name, array in explanation.variables.items()}
        distance, posterior = found["distance"], found["posterior"]
        # Classes that all show 0% are ranked by their distance.
        order = np.lexsort((distance[:, 0], -posterior * (posterior >= 0.005)))
        order = np.argsort(-posterior, kind="stable") if self.evidence else order
        places = [(k, rank) for k in order for rank in np.flatnonzero(np.isfinite(distance[k]))]
        chosen = tuple(np.transpose(places[: self.columns]))
        limits = value_range([found["image"], found["reference"][chosen]])
        changed = self.image.show([found["image"]], limits=limits)
        changed += self.references.show(found["reference"][chosen], limits=limits)
        changed += self.aligned.show(found["aligned"][chosen], limits=limits)
        decision = f"{remark}\ndecision: {found['prediction']}"
        fit_text(self.image.captions[0], decision.strip(), 1.7, lines=self._lines + 1)
        for text, (k, rank) in zip(self.references.captions, places, strict=False):
            figure = f"d = {distance[k, rank]:.3g}"
            if "contribution" in found:
                figure = f"adds {found['contribution'][k, rank]:.2f}"
            caption = f"{found['label'][k]}: {posterior[k]:.0%}\n{figure}"
            fit_text(text, f"{caption}\n{found['file'][k, rank]}".strip(), _CAPTION, self._lines)
        changed += self.residuals.show(found["residual"][chosen])
        self._point_arrows(found["displacement"][chosen], found["aligned"][chosen])
        if self.evidence is None:
            return [*changed, self.arrows]
        for ax in self._fit_axes:
            ax.set_visible(bool(found["aligned_decided"]))
        changed = [artist for artist in changed if artist.axes not in self._fit_axes]
        shown = self.evidence.show(explanation, bars=not found["aligned_decided"])
        return [*changed, *self._fit_axes, *shown]

    def _point_arrows(self, displacement: np.ndarray, aligned: np.ndarray) -> None:
        """Show how the reference moved, where there is an edge to see the movement by."""
        aligned = aligned.mean(axis=3) if aligned.ndim == 4 else aligned
        edges = (
            np.hypot(*np.gradient(aligned, axis=(1, 2))) if min(aligned.shape[1:]) > 1 else aligned
        )
        moves = np.where((edges > 0.1 * edges.max())[:, None], -displacement, 0)[:, :, *self._spots]
        down, right = np.zeros((2, self.columns, *moves.shape[2:]))
        down[: len(moves)], right[: len(moves)] = moves[:, 0], moves[:, 1]
        self.arrows.set_UVC(right.ravel(), down.ravel())


def plot_explanation(explanation: xr.Dataset, n_classes: int = 4) -> Figure:
    """Draw ``classifier.explain(image)`` for the `n_classes` most probable classes.

    A column holds a reference with its class, posterior, distance and file; the reference as the
    distance fitted it to the image, with arrows for the movement; and the image minus that fit.
    For `InvariantClassifier` the references are those that add most to their class. It also gets a
    map of the evidence, and each view's part in the decision, unless the fit is what decided.

    >>> import gmdbook as gb
    >>> bars = np.stack([np.eye(8), np.eye(8)[::-1]])
    >>> model = gb.NeighborsClassifier(gb.Tangent()).fit(bars, ["falling", "rising"])
    >>> fig = plot_explanation(model.explain(np.eye(8, k=1)))
    """
    columns = check_count("n_classes", n_classes) * explanation.sizes["rank"]
    view = ExplanationView(explanation, columns)
    view.show(explanation)
    return view.figure


def plot_neighbors(classifier: Any, images: Any, labels: Any, n_classes: int = 10) -> Figure:
    """Each image, then the nearest reference of each class by rising distance (Fig. 9.3)."""
    rows, captions, colours = [], [], []
    for image, label in zip(np.asarray(images), np.asarray(labels), strict=True):
        best = classifier.explain(image).isel(rank=0).sortby("distance").head(label=n_classes)
        rows.append([best.image.values, *best.reference.values])
        names = list(map(str, best.label.values))
        wrong = best.prediction.item() != label
        captions += [f"{'✗' if wrong else '✓'} {label}", *names]
        colours += [RED if wrong else "black"] + ["black"] * len(names)
    title = "An image, then the nearest reference of each class, nearest first"
    return plot_images(rows, captions, colours=colours, title=title)


def plot_mistakes(
    images: Any,
    true: Any,
    predicted: Any,
    files: Any = None,
    confidence: Any = None,
    most: int = 48,
) -> Figure:
    """A sheet of the `most` surest mistakes, each captioned "true → predicted".

    `images` is (n, height, width[, channels]); the other arguments have one entry per image.

    >>> fig = plot_mistakes(np.ones((2, 8, 8)), ["cat", "dog"], ["cat", "cat"])
    """
    true, predicted = np.asarray(true), np.asarray(predicted)
    wrong = np.flatnonzero(true != predicted)
    title = f"{len(wrong):,} of {len(true):,} images are misread"
    if not len(wrong):
        return plot_notice(title)
    if confidence is not None:
        wrong = wrong[np.argsort(-np.asarray(confidence)[wrong], kind="stable")]
    shown = wrong[:most]
    short = all(len(str(label)) <= 4 for label in (*true[shown], *predicted[shown]))
    captions = []
    for index in shown:
        parts = [str(true[index]), f"→ {predicted[index]}"]
        lines = [" ".join(parts)] if short else parts
        lines += [] if confidence is None else [f"{np.asarray(confidence)[index]:.0%} sure"]
        lines += [] if files is None else [str(np.asarray(files)[index])]
        captions.append("\n".join(lines))
    title += f"; {len(shown)} are shown" * (len(shown) < len(wrong)) + " (true → predicted)"
    cols = 10 if short and files is None else 6
    stack = np.stack([np.asarray(images[i]) for i in shown])
    return plot_images(stack, captions, cols=cols, title=title, channels=stack.ndim == 4)

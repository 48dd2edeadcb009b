"""Scenes with their objects boxed, in a colour for each class."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from gmdbook.detection.objects import boxes_of, scene_array, shared_areas
from gmdbook.plots import style
from gmdbook.plots.colours import shown_range, to_rgb
from gmdbook.plots.lettering import LINE_HEIGHT, ClassKey, text_width, wrapped
from gmdbook.plots.style import AMOUNT_MAP, IMAGE_MAP, LABEL_FONTS, axes_or_new, figure, plain

#: Light colours, which show under black letters and, with their dark edge, on any scene.
CLASS_COLOURS = (
    *(style.ORANGE, style.SKY, "#FF5FC8", "#2FD08F", style.YELLOW, "#FF6A45", "#A890FF"),
    *("#00E5E5", "#B5E050", "#FFC0B0", "#BBBBBB", "#4D8DFF"),
)
#: A label of up to so many letters is written at its box.
_TAG_LETTERS = 3
#: With more objects than this, tags would be a carpet, and slow to draw.
_MOST_TAGS = 400
#: The longer side of a new picture: at least, at most, and as far as 9-point letters serve.
_LEAST_INCHES, _MOST_INCHES, _SCREEN_INCHES = 4.5, 30, 9


def plot_detections(
    scene: Any,
    found: xr.Dataset,
    truth: xr.Dataset | None = None,
    ax: Axes | None = None,
    title: str = "",
    classes: Sequence[Any] | np.ndarray | None = None,
) -> Figure:
    """Draw the objects `found` on their `scene`, and the `truth`, if given, in dashed boxes.

    A legend gives each class's colour and count. Short labels are also written beside their boxes,
    where they cover no object. Pass a model's `classes` to keep its colours from scene to scene.
    A new figure grows with the scene, up to 3,000 pixels per side; ``.savefig(path)`` writes it.

    >>> from gmdbook.detection import make_scenes
    >>> scene, truth = next(make_scenes(np.eye(16)[None], ["stroke"], 1))
    >>> picture = plot_detections(scene, truth)
    """
    image, own = scene_array(scene), ax is None
    longest = max(image.shape[:2])
    inches = float(np.clip(longest / 90, _LEAST_INCHES, _MOST_INCHES))
    # A large picture is seen shrunk to a screen, so its lettering grows with it.
    zoom = max(1, inches / _SCREEN_INCHES) if own else 1
    height, width = np.multiply(image.shape[:2], inches / longest)
    width = max(width, 3 * zoom)
    names = _names(classes, found)
    counts = Counter(map(str, found.label.values.tolist()))
    key = ClassKey(names, _TAG_LETTERS)
    numbered = key.numbered and len(names) > len(CLASS_COLOURS)
    entries = {
        name: f"{key[name]} " * numbered + f"{name} ({counts[name]})"
        for name in names
        if counts[name]
    }
    size = 9 * zoom
    room = width if ax is None else _inches(ax)[0]
    lines, columns = _legend_layout(list(entries.values()), room, size)
    below = math.ceil(len(lines) / columns) * max([t.count("\n") + 1.5 for t in lines], default=0)
    fig, ax = axes_or_new(ax, (width + 0.3, height + 0.7 * zoom + below * size * LINE_HEIGHT))
    show_scene(ax, image)
    if truth is not None:
        dashes = PolyCollection(outlines(truth), facecolors="none", edgecolors="white")
        dashes.set(linestyle="--", linewidth=0.9 * zoom, path_effects=[_halo(0.9 * zoom)])
        ax.add_collection(dashes, autolim=False)
    tagged = len(names) > 1 and (numbered or not key.numbered)
    count = found.sizes["object"]
    Boxes(ax, count if tagged and count <= _MOST_TAGS else 0, names, zoom).show(found)
    ax.set_title(plain(wrapped(title, room, 10 * zoom)), pad=14 * zoom, fontsize=10 * zoom)
    if entries and (own or key.numbered):
        handles = [Patch(color=class_colour(names.index(name))) for name in entries]
        font = {"family": LABEL_FONTS, "size": size}
        place: dict[str, Any] = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "borderaxespad": 1.2 * tagged,
        }
        look: dict[str, Any] = {
            "ncols": columns,
            "handlelength": 1,
            "columnspacing": 1.2,
            "prop": font,
        }
        ax.legend(handles, list(map(plain, lines)), **place, **look)
    return fig


def plot_saliency(scene: Any, maps: xr.DataArray, title: str = "") -> Figure:
    """A `scene`, and beside it each scale of `maps` (scale, row, col), from 0 to 1."""
    image, count = scene_array(scene), maps.sizes["scale"] + 1
    columns = min(count, 4)
    rows = math.ceil(count / columns)
    height = float(np.clip(image.shape[0] / image.shape[1], 0.3, 2)) * 7.2 / columns + 0.3
    fig, grid = figure(rows, columns, (8, rows * height + 0.3 * bool(title)), squeeze=False)
    first, *others = grid.ravel()
    show_scene(first, image)
    for ax, level in zip(others, maps.transpose("scale", "row", "col"), strict=False):
        heat = show_scene(ax, level.values, cmap=AMOUNT_MAP, vmin=0, vmax=1)
        ax.set_title(f"{level.scale.item():.0f} pixels")
    for ax in others[count - 1 :]:
        ax.set_axis_off()
    fig.colorbar(heat, ax=grid, shrink=0.8).set_label(plain(maps.name or ""), size=9)
    fig.suptitle(plain(title), fontsize=10)
    return fig


def show_scene(ax: Axes, scene: np.ndarray, **options: Any) -> Any:
    """Show `scene` so that the axes count pixel edges, as boxes do. Return the image artist."""
    ax.set_axis_off()
    extent = (0, scene.shape[1], scene.shape[0], 0)
    # No picture has more pixels than this, and matplotlib copies a scene several times.
    step = max(1, max(scene.shape) // (100 * _MOST_INCHES))
    scene = np.asarray(scene)[::step, ::step]
    if scene.ndim == 3:
        scene = (255 * to_rgb(scene, shown_range([scene]))).astype(np.uint8)
    return ax.imshow(
        scene, **{"cmap": IMAGE_MAP, "extent": extent, "interpolation_stage": "data", **options}
    )


def outlines(objects: xr.Dataset) -> Any:
    """The corners (x, y) of each object's box: (n, 4, 2)."""
    boxes = boxes_of(objects)
    return boxes[:, None, 1::-1] + boxes[:, None, :1:-1] * np.array(
        [[0, 0], [1, 0], [1, 1], [0, 1]]
    )


def class_colour(number: int) -> str:
    """The colour of the class at this position."""
    return CLASS_COLOURS[number % len(CLASS_COLOURS)]


class Boxes:
    """Boxes on a scene in `ax`, which a panel can move. Up to `most` of them get a tag.

    Colours go by position in `classes`; without any, in the order in which labels first appear.
    """

    def __init__(self, ax: Axes, most: int, classes: Sequence[Any] = (), zoom: float = 1) -> None:
        self._ax, self._size = ax, 9 * zoom
        self._numbers = {str(name): n for n, name in enumerate(classes)}
        self._key = ClassKey(classes, _TAG_LETTERS)
        self._frames = PolyCollection([], facecolors="none", linewidths=1.4 * zoom)
        self._frames.set_path_effects([_halo(1.4 * zoom)])
        ax.add_collection(self._frames, autolim=False)
        look: dict[str, Any] = {
            "size": self._size,
            "family": LABEL_FONTS,
            "ha": "center",
            "va": "center_baseline",
        }
        paper = {"edgecolor": "none", "pad": 0.8 * zoom}
        self._tags = [ax.text(0, 0, "", bbox=paper, in_layout=False, **look) for _ in range(most)]

    def show(self, objects: xr.Dataset) -> list[Artist]:
        """Show these `objects`, and return the artists that changed."""
        labels, boxes = list(map(str, objects.label.values.tolist())), boxes_of(objects)
        numbers = [self._numbers.setdefault(label, len(self._numbers)) for label in labels]
        self._frames.set_verts(outlines(objects))
        self._frames.set_edgecolor(list(map(class_colour, numbers)))
        taken = boxes
        for n, tag in enumerate(self._tags):
            place = (
                self._free_place(self._key[labels[n]], boxes[n], taken) if n < len(boxes) else None
            )
            tag.set_text("" if place is None else plain(self._key[labels[n]]))
            if place is not None:
                taken = np.vstack([taken, place])
                tag.set_position((place[1] + place[3] / 2, place[0] + place[2] / 2))
                tag.set_backgroundcolor(class_colour(numbers[n]))
        return [self._frames, *self._tags]

    def _free_place(self, text: str, box: np.ndarray, taken: np.ndarray) -> np.ndarray | None:
        """The box of a tag above or below `box` that covers none of those `taken`."""
        spans = abs(np.diff(self._ax.get_xlim())[0]), abs(np.diff(self._ax.get_ylim())[0])
        pixels_per_inch = np.divide(spans, _inches(self._ax)).max()
        height = self._size * LINE_HEIGHT * pixels_per_inch
        width = (text_width(text, self._size) + self._size / 360) * pixels_per_inch
        lefts = box[1], box[1] + box[3] - width
        tops = box[0] - height, box[0] + box[2]
        places = np.array([(top, left, height, width) for top in tops for left in lefts])
        # The corner of a box is nearly always empty, so a tag may graze one.
        free = shared_areas(places, taken).sum(axis=1) < 0.25 * height * width
        return places[free.argmax()] if free.any() else None


def _names(classes: Any, found: xr.Dataset) -> list[str]:
    given = [] if classes is None else np.asarray(classes).tolist()
    return list(dict.fromkeys(map(str, [*given, *np.unique(found.label.values).tolist()])))


def _inches(ax: Axes) -> np.ndarray:
    """About the width and the height that `ax` will have once its figure is laid out."""
    fig: Any = ax.figure
    spec = ax.get_subplotspec()
    if spec is None:
        return ax.get_position(original=True).size * fig.get_size_inches()
    return fig.get_size_inches() / spec.get_geometry()[1::-1] * 0.92


def _legend_layout(entries: list[str], inches: float, size: float) -> tuple[list[str], int]:
    """The `entries`, wrapped to fit the width, and how many fit side by side."""
    swatch = 3 * size / 72
    lines = [wrapped(entry, inches - swatch, size) for entry in entries]
    widest = max((text_width(line, size) for line in lines), default=0) + swatch
    return lines, max(1, min(len(lines), int(inches / widest)))


def _halo(linewidth: float) -> Any:
    """A dark edge, which keeps a line visible on a scene of its own colour."""
    return withStroke(linewidth=1.7 * linewidth, foreground=(0, 0, 0, 0.55))

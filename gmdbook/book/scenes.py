"""Scenes with their objects boxed and named."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from gmdbook.detection.objects import boxes_of, check_scene
from gmdbook.plots.style import IMAGE_MAP, LABEL_FONTS, ORANGE, SKY, axes_or_new, plain


def plot_detections(
    scene: Any,
    found: xr.Dataset,
    truth: xr.Dataset | None = None,
    ax: Axes | None = None,
    title: str = "",
) -> Figure:
    """Draw the objects `found` on their `scene`, and the `truth`, if given, in dashed boxes.

    A new figure grows with the scene, up to 4,000 pixels a side; ``.savefig(path)`` writes it.

    >>> from gmdbook.detection import make_scenes
    >>> scene, truth = next(make_scenes(np.eye(16)[None], ["stroke"], 1))
    >>> picture = plot_detections(scene, truth)
    """
    grey = check_scene(scene)
    inches = np.array(grey.shape[::-1]) / max(grey.shape) * np.clip(max(grey.shape) / 50, 4.5, 40)
    fig, ax = axes_or_new(ax, (inches[0] + 0.3, inches[1] + 0.6))
    show_scene(ax, grey)
    if truth is not None:
        ax.add_collection(
            PolyCollection(outlines(truth), facecolors="none", edgecolors=SKY, linestyles="--"),
            autolim=False,
        )
    Boxes(ax, found.sizes["object"]).show(found)
    ax.set_title(plain(title), pad=14)
    return fig


def show_scene(ax: Axes, scene: np.ndarray, **options: Any) -> Any:
    """Show `scene` so that the axes count pixel edges, as boxes do. Return the image artist."""
    ax.set_axis_off()
    extent = (0, scene.shape[1], scene.shape[0], 0)
    return ax.imshow(
        scene, **{"cmap": IMAGE_MAP, "extent": extent, "interpolation_stage": "data", **options}
    )


def outlines(objects: xr.Dataset) -> Any:
    """The corners (x, y) of each object's box: (n, 4, 2)."""
    boxes = boxes_of(objects)
    return boxes[:, None, 1::-1] + boxes[:, None, :1:-1] * np.array(
        [[0, 0], [1, 0], [1, 1], [0, 1]]
    )


class Boxes:
    """Up to `most` boxes with their labels on `ax`, which a panel can move."""

    def __init__(self, ax: Axes, most: int) -> None:
        self._frames = PolyCollection([], facecolors="none", edgecolors=ORANGE, linewidths=1.3)
        ax.add_collection(self._frames, autolim=False)
        tag = {"facecolor": ORANGE, "edgecolor": "none", "pad": 1}
        self._names = [
            ax.text(0, 0, "", size=9, family=LABEL_FONTS, va="bottom", bbox=tag, in_layout=False)
            for _ in range(most)
        ]

    def show(self, objects: xr.Dataset) -> list[Artist]:
        """Show these `objects`, and return the artists that changed."""
        corners, labels = outlines(objects)[: len(self._names)], objects.label.values
        self._frames.set_verts(corners)
        for n, name in enumerate(self._names):
            name.set_text(plain(labels[n], 24) if n < len(corners) else "")
            name.set_position(corners[n, 0] if n < len(corners) else (0, 0))
        return [self._frames, *self._names]

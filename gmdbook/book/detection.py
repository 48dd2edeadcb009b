"""Plots and panels for chapter 8: saliency maps, the background model and the joint search."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.panel import Panel, choice, slider
from gmdbook.book.scenes import Boxes, plot_detections, show_scene
from gmdbook.detection.pyramid import REASONS
from gmdbook.images.resizing import resize
from gmdbook.plots.style import AMOUNT_MAP, BLUE, GREY, ORANGE, PURPLE, YELLOW, figure

#: The side of the thesis's digits.
_SIDE = 16
_REASON_COLOURS = (YELLOW, GREY, BLUE, PURPLE, ORANGE, "white")


class _Search(NamedTuple):
    """One state of the saliency panel. ``scores`` are those of `score_detections`."""

    heat: np.ndarray
    found: xr.Dataset
    scores: dict[str, float]


def trimmed(data: Corpus) -> Corpus:
    """The corpus like the thesis's digits: 16×16, without a margin that is nearly always blank."""
    spread = data.X_train.std(axis=0)
    profile = np.maximum(spread.max(axis=0), spread.max(axis=1)) if np.ptp(data.shape) == 0 else [1]
    used = np.flatnonzero(profile >= 0.75 * np.max(profile))
    margin = (len(profile) - 1 - used[-1] + used[0]) // 2
    inner = np.s_[:, margin : data.shape[0] - margin, margin : data.shape[1] - margin]
    train, test = (resize(images[inner], _SIDE) for images in (data.X_train, data.X_test))
    return Corpus(data.name, train, data.y_train, test, data.y_test)


def plot_scenes(
    scenes: Sequence[Any], found: Sequence[xr.Dataset], titles: Sequence[str] = (), cols: int = 4
) -> Figure:
    """A grid of `scenes`, each with the objects `found` in it."""
    rows, (height, width) = -(-len(scenes) // cols), np.shape(scenes[0])
    side = min(8 / cols, 2.6 * max(1, width / height))
    fig, axes = figure(
        rows, cols, (side * cols, rows * (side * height / width + 0.4)), squeeze=False
    )
    for n, ax in enumerate(axes.flat):
        ax.set_axis_off()
        if n < len(scenes):
            plot_detections(scenes[n], found[n], ax=ax, title=titles[n] if titles else "")
    return fig


def plot_stages(stages: dict[str, np.ndarray]) -> Figure:
    """Pages with dark ink side by side, each under its name."""
    height, width = next(iter(stages.values())).shape
    fig, axes = figure(1, len(stages), (8, 8 / len(stages) * height / width + 0.4), squeeze=False)
    for ax, (name, page) in zip(axes[0], stages.items(), strict=True):
        show_scene(ax, page, vmin=0, vmax=1)
        ax.set_title(name)
    return fig


def plot_maps(maps: xr.DataArray, name: str) -> Figure:
    """A map over (scale, row, col) from `Detector.saliency`, with values from 0 to 1."""
    fig, axes = figure(1, maps.sizes["scale"], (8, 8 / maps.sizes["scale"] + 0.2), squeeze=False)
    for ax, level in zip(axes[0], maps, strict=True):
        image = show_scene(ax, level.values, cmap=AMOUNT_MAP, vmin=0, vmax=1)
        ax.set_title(f"{level.scale.item():.0f} pixels")
    fig.colorbar(image, ax=axes, shrink=0.7, pad=0.02, aspect=12).set_label(name, size=9)
    return fig


def plot_verdicts(maps: xr.Dataset) -> Figure:
    """Which rejector dropped each window of `Detector.saliency`, scale by scale."""
    fig, axes = figure(1, maps.sizes["scale"], (8, 8 / maps.sizes["scale"] + 0.7), squeeze=False)
    palette = {"cmap": ListedColormap(_REASON_COLOURS), "vmin": 0, "vmax": len(REASONS)}
    for ax, level in zip(axes[0], maps.reason, strict=True):
        show_scene(ax, level.values, interpolation="nearest", **palette)
        ax.set_title(f"{level.scale.item():.0f} pixels")
    inside = maps.reason.values[maps.reason.values < REASONS.index("outside")]
    shares = np.bincount(inside, minlength=len(REASONS) - 1) / len(inside)
    keys = [
        Patch(color=colour, label=f"{reason}: {share:.1%}")
        for reason, colour, share in zip(REASONS, _REASON_COLOURS, shares, strict=False)
    ]
    fig.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    return fig


def saliency_panel(data: Corpus) -> Panel:
    """Explore the saliency maps of a scene by scale, class, threshold and handicap."""
    data = trimmed(data)
    model = gb.MixtureClassifier(16, alpha=4).fit(data.X_train, data.y_train)
    # The lesson is about places, so the scene has the clearest image of each of four classes.
    logs = model.predict_log_proba(data.X_test)
    leads = np.diff(np.sort(logs, axis=1)[:, -2:])[:, 0] * (
        model.predict(data.X_test) == data.y_test
    )
    chosen = [np.argmax(leads * (data.y_test == name)) for name in model.classes_[::-1][:4]]
    scenes = gb.detection.make_scenes(
        data.X_test[chosen], data.y_test[chosen], 1, (84, 112), len(chosen), (31, 32), gap=6
    )
    scene, truth = next(scenes)
    detector = gb.Detector(model, (16, 32), 5, threshold=0, rejectors=["energy"])
    handicaps = {"local": "local", "global": "global", "none": None}
    detectors = {name: detector.replace(handicap=kind) for name, kind in handicaps.items()}
    saliencies = {name: each.saliency(scene) for name, each in detectors.items()}
    scales = saliencies["local"].scale.values.tolist()
    objects = {
        name: [each.replace(sizes=(size, size)).detect(scene) for size in scales]
        for name, each in detectors.items()
    }

    fig, (left, right) = figure(1, 2, (8, 3.1))
    show_scene(left, scene)
    boxes = Boxes(left, 20)
    left.set_title("Objects found at this scale", pad=14)
    heat = show_scene(right, scene, cmap=AMOUNT_MAP, vmin=0, vmax=1, interpolation="nearest")
    right.set_title("Windows by their centre; rejected ones are dim", pad=14)
    fig.colorbar(heat, shrink=0.8).set_label("posterior × confidence (8.2)", size=9)

    def compute(scale: int, label: int, threshold: float, handicap: str) -> _Search:
        maps, found = saliencies[handicap], objects[handicap][scale]
        confidences = maps.confidence.values[scale]
        share = 1 if label < 0 else maps.posterior.values[scale, :, :, label]
        passed = confidences * share * np.where(confidences > threshold, 1, 0.3)
        found = found.isel(object=found.confidence.values > threshold)
        return _Search(passed, found, gb.detection.score_detections(found, truth))

    def draw(result: _Search) -> list[Artist]:
        heat.set_data(result.heat)
        return [heat, *boxes.show(result.found)]

    def footer(result: _Search) -> str:
        hits, found, true = (result.scores[name] for name in ("hits", "found", "true"))
        return (
            f"{hits} of {true} objects are hit, and {found - hits} boxes are false. "
            f"The truth, from left to right: {' '.join(map(str, truth.label.values))}"
        )

    classes = {"any": -1} | {f"class {name}": n for n, name in enumerate(model.classes_)}
    controls = {
        "scale": choice({f"{s:.0f} pixels": n for n, s in enumerate(scales)}, 4, slide=True),
        "label": choice(classes, label="class"),
        "threshold": slider(0.3, 0, 0.95, 0.05),
        "handicap": choice(list(handicaps)),
    }
    return Panel(fig, controls, compute, draw, footer)


def joint_panel(data: Corpus) -> Panel:
    """Slide two objects together, and compare repeated detection with the joint search."""
    data = trimmed(data)
    model = gb.MixtureClassifier(32).fit(data.X_train, data.y_train)
    blank = np.full((_SIDE + 10, 2 * _SIDE + 10), model.background_, np.float32)

    @functools.cache
    def finders(densities: int) -> tuple[Any, Any]:
        smaller = model.with_settings(n_densities=densities)
        # The scene has the training images' own background, so there is no paper to take off.
        repeated = gb.Detector(smaller, (_SIDE, _SIDE), 1, handicap="local", background=None)
        return repeated, gb.detection.JointSearch(smaller, overlap=0.55, background=None)

    fig, axes = figure(1, 3, (8, 2.2))
    pictures = [show_scene(ax, blank, vmin=0, vmax=1, interpolation="nearest") for ax in axes]
    boxes = [Boxes(ax, 4) for ax in axes[:2]]
    for ax, title in zip(
        axes, ("Repeated detection", "Joint search", "What it paints"), strict=True
    ):
        ax.set_title(title, pad=14)

    def compute(distance: int, drop: int, pair: int, densities: int) -> Any:
        scene, first = blank.copy(), (blank.shape[1] - _SIDE - distance) // 2
        corners = (5 - drop // 2, first), (5 - drop // 2 + drop, first + distance)
        for image, (top, left) in zip(data.X_test[2 * pair :], corners, strict=False):
            place = scene[top : top + _SIDE, left : left + _SIDE]
            place[:] = np.where(abs(image - blank[0, 0]) > abs(place - blank[0, 0]), image, place)
        repeated, joint = finders(densities)
        return scene, repeated.detect(scene), joint.explain(scene), data.y_test[2 * pair :][:2]

    def draw(result: Any) -> list[Artist]:
        scene, repeated, joint, _ = result
        for picture, image in zip(pictures, (scene, scene, joint.rendering.values), strict=True):
            picture.set_data(image)
        return [*pictures, *boxes[0].show(repeated), *boxes[1].show(joint)]

    controls = {
        "distance": slider(10, 6, 24, label="pixels apart"),
        "drop": slider(2, -8, 8, label="pixels lower"),
        "pair": slider(1, 0, min(20, len(data.y_test) // 2 - 1)),
        "densities": choice([1, 2, 4, 8, 16, 32], 32, slide=True),
    }
    return Panel(fig, controls, compute, draw, lambda r: f"The truth: {r[3][0]} {r[3][1]}")

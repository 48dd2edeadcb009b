"""Pictures and panels for the SVDD and its associative memory (chapter 12)."""

from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.panel import Panel, choice, log_slider, slider, toggle
from gmdbook.book.tangents import warp
from gmdbook.errors import check_choice
from gmdbook.inputs.background import estimate_background
from gmdbook.plots.charts import plot_notice
from gmdbook.plots.style import AMOUNT_MAP, BLUE, COLOURS, GREY, MARKERS, RED, figure
from gmdbook.plots.tiles import Tiles, plot_images

DAMAGES = ("noise", "occlusion", "shift")
_REACH = 2.2
_EXTENT = (-_REACH, _REACH, -_REACH, _REACH)
_SHOWN_STEPS = (0, 1, 2, 3)


class Landscape(NamedTuple):
    """A memory of points in the plane: its energy and labels on grids, and some runs."""

    sphere: gb.SVDD
    energy: np.ndarray
    basins: np.ndarray
    paths: np.ndarray
    equilibria: np.ndarray


def three_clusters(count: int = 30) -> tuple[np.ndarray, np.ndarray]:
    """`count` points around each corner of a triangle, (3 count, 2), and their labels.

    >>> three_clusters(5)[0].shape
    (15, 2)
    """
    corners = np.array([[-1.1, -0.8], [1.1, -0.8], [0.0, 1.1]])
    labels = np.arange(3 * count) % 3
    return corners[labels] + np.random.default_rng(4).normal(0, 0.28, (3 * count, 2)), labels


def _grid(side: int) -> np.ndarray:
    centres = (np.arange(side) + 0.5) * 2 * _REACH / side - _REACH
    return np.stack(np.meshgrid(centres, centres), axis=2).reshape(-1, 2)


def _draw_points(ax: Any, points: np.ndarray, labels: np.ndarray) -> list[Artist]:
    ax.set(xlim=_EXTENT[:2], ylim=_EXTENT[2:], xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
    look = {"ms": 4, "mec": "white", "mew": 0.4}
    return [
        ax.plot(*points[labels == k].T, MARKERS[k], color=COLOURS[k], **look)[0] for k in range(3)
    ]


def plot_landscape(sphere: gb.SVDD, points: np.ndarray, labels: np.ndarray) -> Figure:
    """The energy of a `sphere` around `three_clusters`, as a map and as a surface (Figure 1)."""
    x, y = _grid(80).T.reshape(2, 80, 80)
    energy = sphere.system_.energy(_grid(80)).reshape(80, 80)
    fig, (left, right) = figure(1, 2, size=(8, 3.6))
    fig.colorbar(left.contourf(x, y, energy, 14, cmap=AMOUNT_MAP), label="energy V", shrink=0.9)
    left.contour(x, y, energy, [sphere.radius_**2], colors="white", linewidths=1.2)
    _draw_points(left, points, labels)
    left.plot(*sphere.support_vectors_.T, "o", ms=8, mfc="none", mec="white")
    left.set_title("The sphere V = R², and its support vectors")
    right.remove()
    surface = fig.add_subplot(1, 2, 2, projection="3d", elev=24, azim=-75)
    surface.plot_surface(x, y, energy, cmap=AMOUNT_MAP, rcount=40, ccount=40)
    surface.set(xlabel="$x_1$", ylabel="$x_2$", zlabel="V", xticks=[-2, 0, 2], yticks=[-2, 0, 2])
    surface.set_box_aspect(None, zoom=0.88)
    return fig


def landscape_panel() -> Panel:
    """The energy, the sphere, the basins and some trajectories, as q and C change."""
    points, labels = three_clusters()
    angles = np.linspace(0, 2 * np.pi, 14, endpoint=False)
    starts = 2.05 * np.column_stack([np.cos(angles), np.sin(angles)])
    fig, (left, right) = figure(1, 2, size=(8, 3.9))
    look: dict[str, Any] = {"extent": _EXTENT, "origin": "lower", "interpolation": "nearest"}
    heights = left.imshow(np.zeros((2, 2)), cmap=AMOUNT_MAP, vmin=0, vmax=1, **look)
    fig.colorbar(heights, label="energy V", shrink=0.8, ticks=[0, 1]).set_ticklabels(
        ["low", "high"]
    )
    outline = left.add_collection(LineCollection([], colors="white", linewidths=1.2))
    basins = right.imshow(np.ones((2, 2, 3)), **look)
    paths = right.add_collection(LineCollection([], colors=GREY, linewidths=1))
    dots = _draw_points(left, points, labels) + _draw_points(right, points, labels)
    (support,) = left.plot([], [], "o", ms=8, mfc="none", mec="white")
    (outside,) = left.plot([], [], "x", ms=7, color=RED)
    (rests,) = right.plot([], [], "*", ms=9, color="black")
    titles = left.set_title(" "), right.set_title(" ")
    tints = 0.75 + 0.25 * np.array([to_rgb(colour) for colour in COLOURS[:3]])
    fine = _grid(100)

    def compute(q: float, C: float) -> Landscape:
        sphere = gb.SVDD(q=q, C=C).fit(points)
        memory: Any = gb.AssociativeMemoryClassifier(q=q, C=C, tol=1e-6).fit(points, labels)
        # A rough end is enough to tell which basin a place belongs to.
        rough = memory.system_.stopping(tol=1e-3)
        ends = memory.equilibria_.nearest_labels(rough.settle(np.float32(_grid(44)))[0])
        rests = memory.equilibria_.points[:, :2] + memory.references_.spaces[0].centre
        runs = rough.stopping(tol=1e-4).trajectory(starts).state.values
        energy = sphere.system_.energy(fine).reshape(100, 100)
        return Landscape(sphere, energy, ends.reshape(44, 44), runs, rests)

    def draw(result: Landscape) -> list[Artist]:
        sphere, energy = result.sphere, result.energy
        heights.set_data((energy - energy.min()) / np.ptp(energy))
        contours = contour_generator(fine[:100, 0], fine[::100, 1], energy)
        outline.set_segments(list(map(np.asarray, contours.lines(sphere.radius_**2))))
        rejected = sphere.predict(points) < 0
        support.set_data(*sphere.support_vectors_.T)
        outside.set_data(*points[rejected].T)
        basins.set_data(tints[result.basins])
        paths.set_segments(result.paths)
        rests.set_data(*result.equilibria.T)
        titles[0].set_text(f"{len(sphere.support_)} support vectors, {rejected.sum()} outside (×)")
        titles[1].set_text(f"Basins by label; equilibria (★): {len(result.equilibria)}")
        return [heights, outline, basins, paths, *dots, support, outside, rests, *titles]

    prices = {"1/N": 1 / len(points)} | {f"{C:g}": C for C in (0.015, 0.02, 0.05, 0.1, 0.2, 1.0)}
    controls = {"q": log_slider(10**0.1, 10**-0.7, 10**1.7), "C": choice(prices, 1.0, slide=True)}
    return Panel(fig, controls, compute, draw)


def damaged(images: np.ndarray, damage: str, amount: float = 0.3) -> np.ndarray:
    """`images` (n, height, width) with one of the `DAMAGES`, by an `amount` from 0 to 1.

    >>> damaged(np.eye(8)[None], "occlusion", 1).sum().item()
    4.0
    """
    check_choice("damage", damage, DAMAGES)
    height, width = images.shape[1:]
    if damage == "noise":
        noise = np.random.default_rng(0).normal(0, 0.7 * amount * np.ptp(images), images.shape)
        return images + noise
    if damage == "shift":
        return np.array([warp(image, horizontal=-amount * width / 8) for image in images])
    hidden = np.abs(np.arange(height) - (height - 1) / 2) < amount * height / 4
    return np.where(hidden[:, None], estimate_background(images), images)


def recall_panel(data: Corpus) -> Panel:
    """Damage an image, and watch each memory pull it back step by step (Figure 5)."""
    few = data.subset(600, 30)
    distances = {"Euclidean": gb.Euclidean(), "tangent": gb.Tangent()}
    fig, ax = figure(size=(8, 3.0))
    columns = len(_SHOWN_STEPS) + 3
    tiles = Tiles(ax, 2, columns, few.shape, limits=(0, 1), row_labels=list(distances), lines=2)

    def fitted(distance: Any, q: float | str = "auto") -> Any:
        return gb.AssociativeMemoryClassifier(distance, q=q).fit(few.X_train, few.y_train)

    narrow = [fitted(distance) for distance in distances.values()]
    wide = [fitted(model.distance, model.q_ / 4) for model in narrow]

    def compute(image: int, stored: bool, damage: str, amount: float, widened: bool) -> Any:
        images, labels = (few.X_train, few.y_train) if stored else (few.X_test, few.y_test)
        start = damaged(images[image][None], damage, amount)
        models = wide if widened else narrow
        runs = [(m.trajectory(start), m.recall(start)[0], m.predict(start)[0]) for m in models]
        return images[image], labels[image], runs

    def draw(result: Any) -> list[Artist]:
        original, truth, runs = result
        pictures, captions, colours = [], [], []
        for run, recalled, label in runs:
            last = run.steps.item()
            steps = [min(step, last) for step in _SHOWN_STEPS] + [last]
            states, depths = run.state.values[0], run.log_depth.values[0]
            pictures += [original, *states[steps], recalled]
            captions += [f"original\nclass {truth}"]
            captions += [
                f"{'at rest' if t == last else f'step {t}'}\n{depths[t]:.1f}" for t in steps
            ]
            captions += [f"recalled\nclass {label}"]
            colours += ["black"] * (columns - 1) + [BLUE if label == truth else RED]
        return tiles.show(pictures, captions, colours)

    controls = {
        "image": slider(3, 0, len(few.y_test) - 1),
        "stored": choice({"a stored image": True, "a new image": False}, label="start from"),
        "damage": choice(DAMAGES),
        "amount": slider(0.3, 0, 1, 0.1),
        "widened": toggle(False, "a quarter of q"),
    }
    return Panel(fig, controls, compute, draw)


def plot_disagreements(euclidean: Any, tangent: Any, data: Corpus, count: int = 8) -> Figure:
    """Test images that the `tangent` memory gets right and the `euclidean` one wrong (Figure 5)."""
    answers = euclidean.predict(data.X_test), tangent.predict(data.X_test)
    chosen = np.flatnonzero((answers[0] != data.y_test) & (answers[1] == data.y_test))[:count]
    if not len(chosen):
        return plot_notice("The tangent memory puts no image right.")
    images = data.X_test[chosen]
    rows = [images, euclidean.recall(images), tangent.recall(images)]
    captions = [label for labels in (data.y_test, *answers) for label in labels[chosen]]
    names = ["test image", "Euclidean", "tangent"]
    return plot_images(rows, captions, row_labels=names, limits=(0, 1))

"""Pictures that go with a sentence or two: margins, the corpora, and windows on parts of digits."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.svm import SVC

import gmdbook as gb
from gmdbook.book.corpora import Corpus, load_corpus
from gmdbook.datasets.sources import FOLDERS
from gmdbook.images.resizing import resize
from gmdbook.plots.style import BLUE, GREY, IMAGE_MAP, ORANGE, SKY, figure, plain
from gmdbook.plots.tiles import plot_images

_FRAME = 3


def plot_margin() -> Figure:
    """The border that keeps furthest from two classes, and its support vectors (Fig. 1.3)."""
    rng = np.random.default_rng(1)
    labels = np.arange(50) % 2
    points = rng.normal(0, 0.55, (50, 2)) + np.outer(labels - 0.5, [3, 1.6])
    machine = SVC(kernel="linear", C=1e6).fit(points, labels)
    fig, ax = figure(size=(6.2, 2.9))
    for label, colour, marker in (0, BLUE, "o"), (1, ORANGE, "s"):
        ax.scatter(
            *points[labels == label].T, 16, colour, marker=marker, label=f"class {label + 1}"
        )
    ax.scatter(
        *machine.support_vectors_.T, 130, "none", edgecolors="black", label="support vectors"
    )
    normal, offset = machine.coef_[0], machine.intercept_[0]
    for level, name in (0, "border"), (1, "margin"), (-1, ""):
        foot = normal * (level - offset) / (normal @ normal)
        look = {"color": GREY, "ls": "--"} if level else {"color": "black"}
        ax.axline(foot, slope=-normal[0] / normal[1], lw=1, label=name, **look)
    ax.set(xlabel="feature 1", ylabel="feature 2", aspect="equal")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return fig


def plot_corpora(count: int = 10, side: int = 48) -> Figure:
    """A row of images from each corpus that is on this computer (Figs. 2.1–2.5, 2.7 and 2.8)."""
    names = [name for name in gb.datasets.names() if gb.datasets.available(name)]
    names = [name for name in names if name not in ("mnist", "coil20-scenes", *FOLDERS)]
    rows = [load_corpus(name, side).X_train[:count] for name in names]
    return plot_images(rows, row_labels=names, title="The corpora on this computer")


def plot_parts(digits: Corpus, labels: tuple[int, ...] = (0, 9)) -> Figure:
    """Windows on a part of an enlarged digit that look like another digit (Figs. 8.3–8.5)."""
    height, width = digits.shape
    model = gb.NeighborsClassifier().fit(digits.X_train, digits.y_train)
    fig, axes = figure(1, 3 * len(labels), size=(8, 2), width_ratios=[1.7, 1, 1] * len(labels))
    for trio, label in zip(axes.reshape(-1, 3), digits.classes[list(labels)], strict=True):
        scene = np.pad(resize(digits.examples(label)[0], (2 * height, 2 * width)), height // 2)
        grid = np.lib.stride_tricks.sliding_window_view(scene, digits.shape)
        windows = grid.reshape(-1, height, width)
        distances, nearest = (found[:, 0] for found in model.kneighbors(windows))
        unexplained = (distances + 1) / ((windows**2).sum(axis=(1, 2)) + 1e-6)
        best = np.where(digits.y_train[nearest] == label, np.inf, unexplained).argmin()
        titles = f"a large {label}", "the window", f"matches a {digits.y_train[nearest[best]]}"
        pictures = scene, windows[best], digits.X_train[nearest[best]]
        for ax, picture, title in zip(trio, pictures, titles, strict=True):
            ax.imshow(picture, IMAGE_MAP, vmin=0, vmax=1)
            ax.set_title(plain(title))
            ax.set_axis_off()
        top, left = divmod(best, grid.shape[1])
        for reach, colour, line in (0, ORANGE, "-"), (_FRAME, SKY, "--"):
            corner, size = (
                (left - 0.5 - reach, top - 0.5 - reach),
                np.add((width, height), 2 * reach),
            )
            trio[0].add_patch(Rectangle(corner, *size, fill=False, color=colour, ls=line))
    return fig

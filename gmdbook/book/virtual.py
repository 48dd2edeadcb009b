"""Pictures and panels for virtual data and classifier combination (chapter 6)."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.diagrams import draw_flow
from gmdbook.book.panel import Panel, choice, log_slider, slider, toggle
from gmdbook.book.tangents import warp
from gmdbook.classifiers.base import normalise_logs
from gmdbook.classifiers.wrapping import RULES, combine
from gmdbook.plots.lettering import ClassKey
from gmdbook.plots.style import AMOUNT_MAP, BLUE, GREY, ORANGE, RED, figure, plain
from gmdbook.plots.tiles import Tiles, plot_images

#: `gmdbook.Shifts` lists the unchanged image first. This order puts it in the middle of a square.
_AS_A_SQUARE = [1, 2, 3, 4, 0, 5, 6, 7, 8]
#: The images are ordered at this kernel width, so it must be one of the slider's steps.
_FIRST_ALPHA = 10.0
_DIRECTIONS = ("as it is", "↖", "↑", "↗", "←", "→", "↙", "↓", "↘")


def plot_copies(image: np.ndarray) -> Figure:
    """The nine copies of ``Shifts(1)``, and how each differs from `image`."""
    copies = gb.Shifts(1)(image[None])[:, 0]
    fig, (above, below) = figure(2, 1, size=(8, 2.1), height_ratios=[1.25, 1])
    plot_images(copies, _DIRECTIONS, cols=9, row_labels=["copy"], ax=above)
    Tiles(below, 1, 9, image.shape, signed=True, row_labels=["change"], lines=0).show(
        copies - image
    )
    return fig


def plot_shift_fits(image: np.ndarray) -> Figure:
    """Shifted images, fitted by the tangents of one and of nine references (Fig. 6.1)."""
    shifts = range(-3, 4)
    moved = np.array([warp(image, horizontal=-shift) for shift in shifts])
    rows, captions = [moved], [f"shift {shift}" for shift in shifts]
    for references in (image[None], gb.Shifts(1)(image[None])[:, 0]):
        distances = gb.pairwise_distances(moved, references, gb.Tangent())
        nearest = references[distances.argmin(axis=1)]
        pairs = zip(moved, nearest, strict=True)
        rows.append(np.array([gb.align(x, mu, gb.Tangent()).aligned for x, mu in pairs]))
        captions += [f"d = {distance:.1f}" for distance in distances.min(axis=1)]
    labels = ["observation", "fit of the\noriginal", "fit of the best\nshifted copy"]
    return plot_images(rows, captions, row_labels=labels, limits=(image.min(), image.max()))


def plot_schemes() -> Figure:
    """Classifier combination beside the virtual test sample method (Fig. 6.2)."""
    fig, (left, right) = figure(1, 2, size=(8, 2.2), width_ratios=[3, 4])
    draw_flow(left, [["image"], ["classifier 1", "classifier 2", "classifier 3"], ["sum"]])
    draw_flow(right, [["image"], ["copy 1", "copy 2", "copy 3"], ["classifier"], ["sum"]])
    left.set_title("Combination: one image, many classifiers")
    right.set_title("Virtual test samples: many images, one classifier")
    return fig


def jittered(data: Corpus, radius: int = 1) -> Corpus:
    """`data` with each image moved at random by up to `radius` pixels along each axis."""
    rng = np.random.default_rng(0)

    def moved(images: np.ndarray) -> np.ndarray:
        copies = gb.Shifts(radius)(images)
        return copies[rng.integers(len(copies), size=len(images)), np.arange(len(images))]

    name = f"{data.name}, badly centred"
    return Corpus(name, moved(data.X_train), data.y_train, moved(data.X_test), data.y_test)


class Opinions(NamedTuple):
    """The nine copies of an image, each one's posteriors (9, classes), and their combination."""

    copies: np.ndarray
    each: np.ndarray
    joint: np.ndarray
    truth: int

    @property
    def outcome(self) -> str:
        """What the copies did to the decision on the image alone."""
        alone, together = self.each[0].argmax() == self.truth, self.joint.argmax() == self.truth
        return [["still wrong", "put right"], ["spoiled", "still right"]][int(alone)][int(together)]


def copies_panel(data: Corpus) -> Panel:
    """Shift a test image, and watch its nine copies being classified alone and together."""
    few = jittered(data.subset(500, 200))
    truths = np.searchsorted(few.classes, few.y_test)

    @functools.cache
    def references(shifted: bool) -> Any:
        model = gb.KernelDensityClassifier(alpha=1)
        virtual = gb.VirtualData(model, gb.Shifts(int(shifted)), None, pad=False)
        return virtual.fit(few.X_train, few.y_train).classifier_.references_

    def posteriors(images: np.ndarray, alpha: float, rule: str, shifted: bool) -> tuple[Any, ...]:
        copies, stored = gb.Shifts(1)(images), references(shifted)
        widened = stored.reweighted(variance_factors=alpha * stored.variance_factors)  # (4.25)
        scores = widened.class_scores(copies.reshape(9 * len(images), -1)).log_sum
        each = normalise_logs(scores).reshape(9, len(images), -1)
        return copies, np.exp(each), np.exp(normalise_logs(combine(each, np.full(9, 1 / 9), rule)))

    _, each, joint = posteriors(few.X_test, _FIRST_ALPHA, "sum", False)
    first, second = each[0].argmax(axis=1) == truths, joint.argmax(axis=1) == truths
    # The images that the copies put right come first, and then those that they spoil.
    doubtful = np.lexsort((first, first == second))[: max(2, np.sum(first != second))]

    fig, (left, right) = figure(1, 2, size=(8, 3.6), width_ratios=[1, 1.4])
    tiles, places = Tiles(left, 3, 3, few.shape, limits=(0, 1)), np.arange(len(few.classes))
    key = ClassKey(few.classes, 3)
    names = [key[label] for label in few.classes]
    alone = right.bar(places - 0.2, 0, 0.4, color=ORANGE, label="the image alone")
    together = right.bar(places + 0.2, 0, 0.4, color=BLUE, label="nine copies")
    right.set_xticks(places, map(plain, names))
    right.set(xlabel="class", ylabel="posterior", ylim=(0, 1.15), yticks=[0, 0.5, 1])
    right.legend(loc="upper center", ncols=2)
    verdict = right.set_title(" ")

    def compute(image: int, right: int, down: int, **settings: Any) -> Opinions:
        moved = warp(few.X_test[doubtful[image]], horizontal=-right, vertical=-down)
        copies, each, joint = posteriors(moved[None], **settings)
        return Opinions(copies[:, 0], each[:, 0], joint[0], truths[doubtful[image]])

    def draw(result: Opinions) -> list[Artist]:
        copies, each, joint, truth = result
        votes, sure = each.argmax(axis=1), each.max(axis=1)
        captions = [
            f"{_DIRECTIONS[m] if m else '•'} {names[votes[m]]}: {sure[m]:.0%}" for m in _AS_A_SQUARE
        ]
        colours = [GREY if votes[m] == truth else RED for m in _AS_A_SQUARE]
        for bar, height in zip([*alone, *together], [*each[0], *joint], strict=True):
            bar.set_height(height)
        decisions = f"alone {names[votes[0]]}, together {names[joint.argmax()]}"
        verdict.set_text(plain(f"true class {names[truth]}; {decisions}: {result.outcome}"))
        return [*tiles.show(copies[_AS_A_SQUARE], captions, colours), *alone, *together, verdict]

    controls = {
        "image": slider(0, 0, len(doubtful) - 1),
        "alpha": log_slider(_FIRST_ALPHA, 1, 1000),
        "right": slider(0, -3, 3, label="shift right"),
        "down": slider(0, -3, 3, label="shift down"),
        "rule": choice(RULES),
        "shifted": toggle(False, "shifted training copies"),
    }
    references(True)
    return Panel(fig, controls, compute, draw, lambda _: key.legend)


def plot_priors(priors: Mapping[str, np.ndarray]) -> Figure:
    """Each p(θ) over the nine copies of ``Shifts(1)``, laid out by shift."""
    squares = {name: prior[_AS_A_SQUARE].reshape(3, 3) for name, prior in priors.items()}
    return plot_move_tables(squares, "p(θ)")


def plot_move_tables(tables: Mapping[str, np.ndarray], quantity: str) -> Figure:
    """Square tables of a `quantity` over whole-pixel moves, with no move in the middle."""
    fig, axes = figure(1, len(tables), size=(1 + 2.6 * len(tables), 2.6), squeeze=False)
    most = max(table.max() for table in tables.values())
    for ax, (name, table) in zip(axes[0], tables.items(), strict=True):
        steps = np.arange(len(table)) - len(table) // 2
        shown = ax.pcolormesh(steps, steps, table, cmap=AMOUNT_MAP, vmin=0, vmax=most)
        ax.set(title=name, xlabel="pixels to the right", ylabel="pixels down", aspect="equal")
        ax.set(xticks=steps, yticks=steps)
        ax.invert_yaxis()
    fig.colorbar(shown, ax=axes, label=quantity)
    return fig

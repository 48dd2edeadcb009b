"""Pictures and panels for tangents as covariance (chapter 7)."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.mixtures import ellipses
from gmdbook.book.panel import Panel, choice
from gmdbook.book.tangents import PairFit, fit_pair, pair_captions
from gmdbook.densities.mixtures.neighbourhoods import NEIGHBOURHOODS, linked_pixels
from gmdbook.plots.style import BLUE, GREY, IMAGE_MAP, ORANGE, RED, figure
from gmdbook.plots.tiles import Tiles

_GAMMAS = {"0": 0, "0.25": 0.25, "0.5": 0.5, "1": 1, "2": 2, "4": 4, "8": 8, "∞": math.inf}


class Stretch(NamedTuple):
    """One pair of images fitted at `gamma`, and the test error at every γ of the slider."""

    gamma: float
    fit: PairFit
    errors: list[float]


def _most_helped(data: Corpus, model: Any) -> tuple[np.ndarray, np.ndarray]:
    """A test image and a mean of its class, between which the tangents explain most."""
    images, means = data.X_test[:100], model.means_.reshape(-1, *data.shape)
    left = gb.pairwise_distances(images, means, gb.Tangent()) / (
        gb.pairwise_distances(images, means) + 1e-9
    )
    left[data.y_test[:100, None] != model.density_labels_] = np.inf
    image, mean = np.unravel_index(left.argmin(), left.shape)
    return images[image], means[mean]


def gamma_panel(data: Corpus) -> Panel:
    """Stretch each Gaussian along its tangents, from Mahalanobis distance to tangent distance."""
    few = data.subset(2000, 500)
    model = gb.MixtureClassifier(4, variance_floor=0.5).fit(few.X_train, few.y_train)
    x, mean = _most_helped(few, model)
    fig, (sketch, middle, right) = figure(1, 3, size=(8, 3.1), width_ratios=[0.9, 1.15, 1.1])
    tangent = np.array([0.8, 0.6])
    sketch.axline((0, 0), tuple(tangent), color=GREY, ls="--", lw=1)
    sketch.plot(*ellipses(np.zeros((1, 2)), np.eye(2)[None]), color=ORANGE, label="Σ")
    (ring,) = sketch.plot([], [], color=BLUE, label="Σ′")
    sketch.set(xlim=(-10, 10), ylim=(-10, 10), xlabel="pixel 1", ylabel="pixel 2", aspect="equal")
    sketch.legend(loc="upper left")
    tiles, title = Tiles(middle, 2, 2, few.shape, limits=(0, 1)), middle.set_title(" ")
    (curve,) = right.plot([], [], "o-", ms=4, color=BLUE)
    (now,) = right.plot([], [], "o", color=RED)
    right.set_xticks(range(len(_GAMMAS)), list(_GAMMAS), size=8)

    @functools.cache
    def errors(side: str) -> list[float]:
        distances = (gb.Tangent(side, gamma=gamma) for gamma in _GAMMAS.values())
        return [few.error(model.with_settings(distance=distance)) for distance in distances]

    def compute(gamma: float, side: str) -> Stretch:
        return Stretch(gamma, fit_pair(x, mean, side, gamma), errors(side))

    def draw(result: Stretch) -> list[Artist]:
        gamma, fit, heights = result
        stretched = np.eye(2) + min(gamma, 200) ** 2 * np.outer(tangent, tangent)  # (7.10)
        ring.set_data(*ellipses(np.zeros((1, 2)), stretched[None]))
        place = list(_GAMMAS.values()).index(gamma)
        curve.set_data(range(len(heights)), heights)
        now.set_data([place], [heights[place]])
        title.set_text(f"residual {fit.tangent:.1f} of {fit.euclidean:.1f}")
        order, captions = (0, 3, 1, 2), pair_captions(fit.side)
        shown = tiles.show([fit.images[n] for n in order], [captions[n] for n in order])
        return [ring, *shown, title, curve, now]

    sides = ["reference", "observation", "both"]
    highest = max(max(errors(side)) for side in sides)
    right.set(xlim=(-0.5, len(_GAMMAS) - 0.5), ylim=(0, 1.1 * highest + 0.1))
    right.set(xlabel="γ", ylabel="test error (%)")
    controls = {"gamma": choice(_GAMMAS, 2, slide=True), "side": choice(sides)}
    return Panel(fig, controls, compute, draw)


def plot_neighbourhoods(side: int = 4) -> Figure:
    """N1 and N2, and where each lets the inverse covariance differ from zero (Fig. 7.1)."""
    fig, axes = figure(1, 4, size=(8, 2.3), width_ratios=[1, 1.6, 1, 1.6])
    for name, (near, bands) in zip(NEIGHBOURHOODS, axes.reshape(2, 2), strict=True):
        around, free = np.zeros((9, 9)), np.zeros((side**2, side**2))
        around[linked_pixels((3, 3), name)] = free[linked_pixels((side, side), name)] = 0.6
        around, free = around + 0.4 * np.eye(9), free + 0.4 * np.eye(side**2)
        near.imshow(around[4].reshape(3, 3), cmap=IMAGE_MAP, vmin=0, vmax=1)
        near.set(title=f"{name.upper()}: neighbours", xticks=[], yticks=[])
        bands.imshow(free, cmap=IMAGE_MAP, vmin=0, vmax=1)
        ticks = range(0, side**2, side)
        bands.set(title=f"Σ⁻¹ for {side}×{side} pixels", xticks=ticks, yticks=ticks)
        bands.set(xlabel="pixel", ylabel="pixel")
    return fig

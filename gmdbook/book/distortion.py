"""Pictures and panels for the image distortion model (chapter 5)."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.figure import Figure

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.panel import Panel, choice, slider
from gmdbook.plots.style import BLUE, GREY, ORANGE, figure, plain
from gmdbook.plots.tiles import Tiles, plot_images

_ROWS = ("another\nclass", "its own\nclass")
_MOST_ARROWS_A_SIDE = 14
#: A move of one pixel would be too short to see.
_ARROW_STRETCH = 2
_MATCHED = {
    "grey values": (0, False),
    "3×3 grey patches": (1, False),
    "3×3 gradient patches": (1, True),
}


def plot_search_places(radii: Sequence[float] = (0.5, 1, 1.5, 2)) -> Figure:
    """The places that one pixel tries, for whole and fractional r (Fig. 5.6)."""
    fig, axes = figure(1, len(radii), size=(8, 2.4), sharey=True)
    ticks = np.arange(-int(np.ceil(max(radii))), int(np.ceil(max(radii))) + 1)
    for ax, r in zip(axes, radii, strict=True):
        right, down = np.meshgrid(*[gb.Distortion(r).steps] * 2)
        whole = (right % 1 == 0) & (down % 1 == 0)
        ax.plot(right[whole], down[whole], "o", color=BLUE, ms=5, label="a pixel")
        ax.plot(right[~whole], down[~whole], "D", color=ORANGE, ms=4, label="interpolated")
        for edge in (*(ticks - 0.5), ticks[-1] + 0.5):
            ax.axhline(edge, color=GREY, lw=0.5, zorder=0)
            ax.axvline(edge, color=GREY, lw=0.5, zorder=0)
        ax.set(title=f"r = {r:g}", xlabel="columns", xticks=ticks, yticks=ticks, aspect="equal")
    axes[0].set_ylabel("rows")
    fig.legend(handles=axes[0].lines[:2], loc="outside right center", frameon=False, fontsize=9)
    return fig


def plot_matching(x: Sequence[float], mu: Sequence[float], r: float = 1) -> Figure:
    """Which pixel of the row `mu` each pixel of the row `x` chooses (Fig. 5.7)."""
    fit = gb.align([x], [mu], gb.Distortion(r))
    fig, ax = figure(size=(7, 2.1))
    for values, height in ((x, 2), (mu, 0)):
        extent = (-0.5, len(values) - 0.5, height - 0.4, height + 0.4)
        ax.imshow([values], "Greys", vmin=0, vmax=1.6 * max(*x, *mu), extent=extent)
        for col, value in enumerate(values):
            ax.text(col, height, f"{value:g}", ha="center", va="center")
    for col, move in enumerate(fit.displacement.sel(axis="right").values[0]):
        look = {"arrowstyle": "->", "color": ORANGE if move else GREY, "lw": 1.5}
        ax.annotate("", (col + move, 0.4), (col, 1.6), arrowprops=look)
    euclidean, left = np.sum(np.subtract(x, mu) ** 2), fit.distance.item()
    ax.set(ylim=(-0.5, 2.5), aspect="auto", xticks=[])
    ax.set_title(f"Euclidean distance {euclidean:g}; with r = {r:g} it is {left:g}")
    ax.set_yticks([0, 2], ["reference μ", "observation x"])
    ax.spines[:].set_visible(False)
    return fig


def _rivals(data: Corpus, image: int) -> np.ndarray:
    """For a test image, a typical reference of the nearest other class, and one of its own."""
    x, label = data.X_test[image], data.y_test[image]
    order = np.argsort(gb.pairwise_distances(x[None], data.X_train)[0])
    labels = data.y_train[order]
    pools = order[labels == labels[labels != label][0]], order[labels == label]
    return data.X_train[[pool[len(pool) // 4] for pool in pools]]


def plot_morphs(data: Corpus, name: str, values: Sequence[float], image: int = 3) -> Figure:
    """Two references morphed into a test image, as one setting grows (Figs. 5.8 and 5.9)."""
    x, rows, captions = data.X_test[image], [], []
    for mu in _rivals(data, image):
        fits = [gb.align(x, mu, gb.Distortion().replace(**{name: value})) for value in values]
        rows.append([mu, *(fit.aligned.values for fit in fits), x])
        settings = (f"{name.replace('delta', 'δ')} = {value:g}" for value in values)
        steps = (f"{s}\nd = {f.distance.item():.1f}" for s, f in zip(settings, fits, strict=True))
        captions += ["μ", *steps, "x"]
    return plot_images(rows, captions, row_labels=_ROWS, limits=(0, 1))


def morphing_panel(data: Corpus) -> Panel:
    """Morph a reference of the right class and one of a wrong class into a test image."""
    fig, (left, right) = figure(1, 2, size=(8, 4.1), width_ratios=[3.3, 1])
    images = Tiles(left, 2, 3, data.shape, limits=(0, 1), row_labels=_ROWS)
    residuals = Tiles(right, 2, 1, data.shape, signed=True, limits=(-1, 1), colorbar="grey value")
    step = -(-max(data.shape) // _MOST_ARROWS_A_SIDE)
    spots = np.s_[..., step // 2 :: step, step // 2 :: step]
    corners = np.transpose([images.corner(2), images.corner(5)])
    rows, cols = corners[:, :, None, None] + np.indices(data.shape)[spots][:, None]
    arrows = left.quiver(
        cols.ravel(), rows.ravel(), *np.zeros((2, rows.size)), color=ORANGE, angles="xy",
        scale_units="xy", scale=1 / _ARROW_STRETCH, pivot="tip", units="dots", width=1.6,
        headwidth=3.5, headlength=3.5, headaxislength=3, minlength=0,
    )  # fmt: skip
    controls = {
        "r": slider(1.0, 0, 4, 0.25),
        "delta": slider(0.0, 0, 1, 0.02),
        "threshold": slider(1.0, 0.02, 1, 0.02),
        "image": slider(3, 0, min(29, len(data.X_test) - 1)),
        "match": choice(list(_MATCHED)),
    }
    rivals = functools.cache(functools.partial(_rivals, data))

    def compute(
        r: float, delta: float, threshold: float, image: int, match: str
    ) -> list[xr.Dataset]:
        distance = gb.Distortion(r, delta, threshold, *_MATCHED[match])
        return [gb.align(data.X_test[image], mu, distance) for mu in rivals(image)]

    def draw(fits: list[xr.Dataset]) -> list[Artist]:
        shown = [fit[name].values for fit in fits for name in ("image", "reference", "aligned")]
        distances = (f"μ morphed: d = {fit.distance.item():.2f}" for fit in fits)
        captions = [text for d in distances for text in ("observation x", "reference μ", d)]
        down, across = -np.stack([fit.displacement.values for fit in fits], axis=1)[spots]
        arrows.set_UVC(across.ravel(), down.ravel())
        left_over = residuals.show([fit.residual.values for fit in fits], ["residual"] * 2)
        return [*images.show(shown, captions), arrows, *left_over]

    return Panel(fig, controls, compute, draw)


def plot_shift_curves(curves: Mapping[str, xr.DataArray]) -> Figure:
    """Named results of `gmdbook.evaluation.distance_against_shift`, side by side."""
    fig, axes = figure(1, len(curves), size=(8, 2.7), sharey=True)
    for ax, (name, curve) in zip(np.ravel(axes), curves.items(), strict=True):
        for to, marker in zip(curve.to.values, "os", strict=True):
            ax.plot(curve["shift"], curve.sel(to=to), marker=marker, ms=3, label=f"to {to}")
        ax.set(title=plain(name), xlabel="shift (pixels)")
        ax.grid(alpha=0.25)
    fig.axes[0].set_ylabel("mean squared distance")
    fig.legend(handles=fig.axes[0].lines, loc="outside lower center", ncols=2, frameon=False)
    return fig

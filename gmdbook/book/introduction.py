"""Pictures and panels for the first ideas: Bayes' rule, projections and invariance (chapter 1)."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from scipy import stats

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.diagrams import draw_flow
from gmdbook.book.mixtures import ellipses
from gmdbook.book.panel import Panel, slider
from gmdbook.book.tangents import warp
from gmdbook.plots.style import BLUE, GREEN, GREY, IMAGE_MAP, ORANGE, PURPLE, RED, figure, plain
from gmdbook.plots.tiles import Tiles


def plot_system() -> Figure:
    """The steps from a signal to a decision (Fig. 1.1)."""
    fig, ax = figure(size=(8, 1.5))
    scores = ["score of class 1", "score of class 2", "score of class K"]
    draw_flow(ax, [["image"], ["preprocessing"], ["features x"], scores, ["the largest"]])
    return fig


def bayes_panel() -> Panel:
    """Two classes and one feature: no threshold beats the one where the weighted curves cross."""
    x = np.linspace(-5, 7, 601)
    fig, ax = figure(size=(8, 2.9))
    lines = [
        ax.plot(x, 0 * x, color=colour, label=f"p({k}) p(x | {k})")[0]
        for k, colour in ((1, BLUE), (2, ORANGE))
    ]
    (wrong,) = ax.fill(x, 0 * x, color=RED, alpha=0.3, lw=0, label="errors")
    yours = ax.axvline(0, color="black", label="your threshold")
    best = ax.axvline(0, color=GREEN, ls="--", label="Bayes' rule")
    ax.set(xlabel="feature x", ylabel="density", xlim=(-5, 7), ylim=(0, 0.38))
    ax.legend(loc="upper right")
    title = ax.set_title(" ")

    def compute(threshold: float, prior: float, gap: float) -> Any:
        curves = prior * stats.norm.pdf(x), (1 - prior) * stats.norm.pdf(x, gap)
        cuts = np.array([threshold, gap / 2 + np.log(prior / (1 - prior)) / gap])  # (1.5)
        return curves, cuts, prior * stats.norm.sf(cuts) + (1 - prior) * stats.norm.cdf(cuts, gap)

    def draw(result: Any) -> list[Artist]:
        curves, cuts, errors = result
        for line, curve in zip(lines, curves, strict=True):
            line.set_ydata(curve)
        outline = np.where(x < cuts[0], curves[1], curves[0])
        wrong.set_xy(np.column_stack([[x[0], *x, x[-1]], [0, *outline, 0]]))
        yours.set_xdata([cuts[0]] * 2)
        best.set_xdata([cuts[1]] * 2)
        title.set_text(
            f"error: {errors[0]:.1%} with your threshold, {errors[1]:.1%} by Bayes' rule"
        )
        return [wrong, *lines, yours, best, title]

    controls = {
        "threshold": slider(0.0, -2, 4, 0.1),
        "prior": slider(0.5, 0.1, 0.9, 0.05, label="prior p(1)"),
        "gap": slider(2.0, 0.5, 4, 0.25, label="gap"),
    }
    return Panel(fig, controls, compute, draw)


def reconstruction_panel(data: Corpus) -> Panel:
    """Rebuild test images from their first few principal components."""
    few, most = data.X_test[:8], min(150, len(data.X_train), data.X_train[0].size)
    pca = gb.PCA(most).fit(data.X_train)
    features = pca.transform(few)
    fig, ax = figure(size=(8, 2.5))
    tiles = Tiles(ax, 2, 8, data.shape, limits=(0, 1), row_labels=["image", "rebuilt"], lines=0)
    title = ax.set_title(" ")

    def compute(components: int) -> Any:
        rebuilt = pca.mean_ + features[:, :components] @ pca.components_[:components]
        return rebuilt.reshape(few.shape), pca.explained_variance_ratio_[:components].sum()

    def draw(result: Any) -> list[Artist]:
        title.set_text(f"{result[1]:.0%} of the variance is kept")
        return [*tiles.show([*few, *result[0]]), title]

    return Panel(fig, {"components": slider(min(10, most), 1, most)}, compute, draw)


def plot_stripes() -> Figure:
    """Two striped classes, on which PCA and LDA choose differently (Fig. 1.2)."""
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    along, across = rng.uniform(-4, 4, 400), rng.normal(1.2 * y - 0.6, 0.15)
    X = np.column_stack([along, across]) @ [[0.8, 0.6], [-0.6, 0.8]]
    fig, (plane, *sides) = figure(1, 3, size=(8, 2.7))
    for k, colour in enumerate((BLUE, ORANGE)):
        plane.scatter(*X[y == k].T, s=5, color=colour)
    models = {"PCA": (gb.PCA(1), GREEN), "LDA": (gb.LDA(1, shrinkage=0), PURPLE)}
    for ax, (name, (model, ink)) in zip(sides, models.items(), strict=True):
        feature = model.fit_transform(X, y)[:, 0]
        tip = 3 * model.components_[0] / np.linalg.norm(model.components_[0])
        plane.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "-|>", "color": ink, "lw": 2})
        plane.text(
            *(1.15 * tip + ([0.9, -1.6] if name == "PCA" else [0, 0.3])),
            name,
            color=ink,
            ha="center",
            weight="bold",
        )
        bins = np.histogram_bin_edges(feature, 30)
        for k, colour in enumerate((BLUE, ORANGE)):
            ax.hist(feature[y == k], bins, color=colour, alpha=0.6)
        ax.set(title=f"after {name}", xlabel="the one feature kept", ylabel="samples")
    plane.set(aspect="equal", xlabel="feature 1", ylabel="feature 2", ylim=(-4, 4))
    return fig


def plot_plane(features: dict[str, np.ndarray], labels: np.ndarray) -> Figure:
    """The first two features of each named set, with a ring one deviation wide for each class."""
    fig, axes = figure(1, len(features), size=(8, 3.6), squeeze=False)
    for ax, (name, points) in zip(axes[0], features.items(), strict=True):
        for k, label in enumerate(np.unique(labels)):
            own, colour = points[labels == label, :2], colormaps["tab10"](k % 10)
            ax.scatter(*own.T, s=6, alpha=0.35, lw=0, color=colour)
            ring = ellipses(own.mean(axis=0)[None], np.cov(own.T)[None] / 4)
            ax.plot(*ring, color=colour, lw=2, label=plain(label))
        ax.set(title=plain(name), xlabel="first feature", ylabel="second feature")
    axes[0, -1].legend(loc="center left", bbox_to_anchor=(1, 0.5), title="class")
    return fig


def _compressed(amplitudes: np.ndarray) -> np.ndarray:
    """A logarithmic scale over three decades, without which a few peaks leave the rest black."""
    return np.log(np.abs(amplitudes) + 1e-3 * np.abs(amplitudes).max())


def plot_fourier_mellin(image: np.ndarray) -> Figure:
    """An image, shifted and turned, at each step towards Fourier-Mellin features (Fig. 1.4)."""
    framed = np.pad(image, max(image.shape) // 4, constant_values=image.min())
    images = np.array([framed, warp(framed, horizontal=-3, vertical=2)])
    images = np.concatenate([images, np.rot90(images[:1], axes=(1, 2))])
    mellin = gb.features.FourierMellin(window=False).fit(images)
    spectra, log_polar = mellin.stages(images)
    steps = {
        "image": images,
        "spectrum": _compressed(spectra),
        "log-polar (angle down)": _compressed(log_polar.mT),
        "second spectrum": _compressed(mellin.transform(images)).reshape(3, mellin.n_radial, -1).mT,
    }
    fig, axes = figure(3, 4, size=(7.5, 4.9))
    for column, (name, pictures) in zip(axes.T, steps.items(), strict=True):
        column[0].set_title(name)
        for ax, picture in zip(column, pictures, strict=True):
            ax.imshow(picture, cmap=IMAGE_MAP, aspect="auto" if "second" in name else "equal")
            ax.set(xticks=[], yticks=[])
    for ax, name in zip(axes[:, 0], ("original", "shifted", "turned by 90°"), strict=True):
        ax.set_ylabel(name, color=GREY)
    return fig

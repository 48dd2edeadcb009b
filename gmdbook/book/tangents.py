"""Pictures and panels for tangent distance (chapter 5)."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from scipy import ndimage

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.panel import Panel, choice, slider
from gmdbook.images.tangents import AFFINE, STANDARD, affine_fields
from gmdbook.inputs.background import estimate_background
from gmdbook.plots.style import BLUE, GREEN, GREY, ORANGE, RED, SIGNED_MAP, figure
from gmdbook.plots.tiles import Tiles, plot_images


def warp(image: np.ndarray, **theta: float) -> np.ndarray:
    """The real transformation t(x, θ) that the named affine tangents approximate (5.6).

    >>> warp(np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0.0]]), horizontal=1)[1]
    array([1., 0., 0.])
    """
    amounts = [theta.get(name, 0.0) for name in AFFINE]
    moves = np.tensordot(amounts, affine_fields(image.shape)[:, :, : image.size], 1)
    places = np.indices(image.shape) + moves.reshape(2, *image.shape)
    outside = estimate_background(image[None])
    return ndimage.map_coordinates(image, places, order=1, mode="grid-constant", cval=outside)


def _reaches(shape: tuple[int, ...]) -> dict[str, float]:
    """A coefficient for each tangent that moves a digit's ink by about one pixel."""
    turn = round(3.5 / max(shape), 2)
    return dict(zip(STANDARD, (1.0, 1.0, turn, turn, turn, turn, 2.0), strict=True))


def plot_manifolds() -> Figure:
    """Two curved manifolds, their tangent lines, and the distances between them (Fig. 5.2)."""
    fig, ax = figure(size=(7, 3.4))
    t = np.linspace(-2.6, 2.6, 200)
    x, mu = np.array([-1.0, 1.6]), np.array([1.3, -0.2])
    x_tangent, mu_tangent = np.array([1, -0.12]), np.array([1, 0.1])
    upper = x + np.outer(t, x_tangent) + np.outer(0.11 * t**2, [0, 1])
    lower = mu + np.outer(t - 0.7, mu_tangent) - np.outer(0.09 * (t - 0.7) ** 2, [0, 1])
    for curve, point, tangent, colour, name in (
        (upper, x, x_tangent, BLUE, "x"),
        (lower, mu, mu_tangent, ORANGE, r"\mu"),
    ):
        ax.plot(*curve.T, color=colour, lw=2.5)
        ax.axline(point, point + tangent, color=colour, ls="--", lw=1)
        ax.plot(*point, "o", color=colour, ms=8)
        ax.annotate(f"${name}$", point, (0, 8 if name == "x" else -16), textcoords="offset points")
        ax.annotate(f" $M_{name}$", curve[-1], color=colour, va="center")

    def join(start: np.ndarray, end: np.ndarray, colour: str, label: str) -> None:
        ax.plot(*np.transpose([start, end]), color=colour, lw=1.8, label=label)

    def foot(point: np.ndarray, origin: np.ndarray, tangent: np.ndarray) -> np.ndarray:
        return origin + tangent * ((point - origin) @ tangent) / (tangent @ tangent)

    gaps = np.linalg.norm(upper[:, None] - lower, axis=2)
    nearest = np.unravel_index(gaps.argmin(), gaps.shape)
    join(x, mu, GREY, "Euclidean distance")
    join(upper[nearest[0]], lower[nearest[1]], "black", "between the manifolds")
    join(x, foot(x, mu, mu_tangent), RED, "tangents of the reference")
    join(mu, foot(mu, x, x_tangent), GREEN, "tangents of the observation")
    ax.set(xlim=(-3.9, 4.2), ylim=(-1.6, 2.9), aspect="equal")
    ax.set_axis_off()
    fig.legend(loc="outside right center", frameon=False, fontsize=9)
    return fig


def plot_templates() -> Figure:
    """The weights of each horizontal derivative (Figs. 5.3 and 5.4), measured on a single dot."""
    dot = np.zeros((1, 5, 5))
    dot[0, 2, 2] = 1
    fig, axes = figure(1, 3, size=(8, 1.9))
    for ax, name in zip(axes, ("central", "sobel", "template"), strict=True):
        weights = gb.tangent_vectors(dot, ["horizontal"], name).values[0, 0, 1:4, ::-1]
        shown = ax.imshow(weights, SIGNED_MAP, vmin=-0.8, vmax=0.8, extent=(-2.5, 2.5, 1.5, -1.5))
        for (row, col), weight in np.ndenumerate(weights):
            ax.text(
                col - 2, row - 1, f"{weight:.2f}" * bool(weight), ha="center", va="center", size=8
            )
        ax.set(title=f'"{name}"', xlabel="column offset", xticks=range(-2, 3), yticks=range(-1, 2))
    axes[0].set_ylabel("row offset")
    fig.colorbar(shown, ax=axes, label="weight", aspect=8)
    return fig


def plot_tangents(images: np.ndarray) -> Figure:
    """Each image and its seven tangent vectors, each scaled to a peak of one (Fig. 5.5)."""
    vectors = np.concatenate([images[:, None], gb.tangent_vectors(images).values], axis=1)
    peaks = np.abs(vectors).max(axis=(2, 3), keepdims=True)
    scaled = vectors / np.where(peaks > 0, peaks, 1)
    return plot_images(scaled, ["image", *STANDARD], signed=True, colorbar="change of grey value")


def plot_approximations(image: np.ndarray) -> Figure:
    """A step backwards and a step forwards along each tangent of `image` (Fig. 5.1)."""
    vectors = gb.tangent_vectors(image[None]).values[0]
    steps = 1.5 * np.array(list(_reaches(image.shape).values()))[:, None, None] * vectors
    rows = [[image, *(image + sign * steps)] for sign in (-1, 1)]
    limits = (image.min(), image.max())
    return plot_images(rows, ["image", *STANDARD], row_labels=["θ < 0", "θ > 0"], limits=limits)


def coefficients_panel(data: Corpus) -> Panel:
    """Set the coefficients θ of (5.2) by hand, and compare with the real transformation."""
    fig, (left, right) = figure(1, 2, size=(8, 2.3), width_ratios=[3.2, 1])
    images = Tiles(left, 1, 3, data.shape, limits=(0, 1))
    gap = Tiles(right, 1, 1, data.shape, signed=True, limits=(-1, 1), colorbar="grey value")
    controls = {"image": slider(3, 0, min(29, len(data.X_train) - 1))}
    for name, reach in _reaches(data.shape).items():
        controls[name] = slider(reach * (name == "rotation"), -3 * reach, 3 * reach, reach / 5)

    def compute(image: int, **theta: float) -> list[np.ndarray]:
        x = data.X_train[image]
        vectors = gb.tangent_vectors(x[None]).values[0]
        linear = x + np.tensordot([theta[name] for name in STANDARD], vectors, 1)  # (5.2)
        return [x, linear, warp(x, **theta)]

    def draw(shown: list[np.ndarray]) -> list[Artist]:
        changed = images.show(shown, ["image x", "x + Tθ", "really transformed"])
        return changed + gap.show([shown[1] - shown[2]], ["their difference"])

    return Panel(fig, controls, compute, draw)


def alignment_panel(data: Corpus) -> Panel:
    """Move an image away from itself, and watch tangent distance fit the two together again."""
    fig, (left, right) = figure(1, 2, size=(8, 2.5), width_ratios=[3.2, 1])
    images = Tiles(left, 1, 3, data.shape, limits=(0, 1), lines=2)
    look: dict[str, Any] = {"signed": True, "limits": (-1, 1), "colorbar": "grey value", "lines": 2}
    residual = Tiles(right, 1, 1, data.shape, **look)
    last = min(29, len(data.X_train) - 1)
    controls = {
        "image": slider(3, 0, last),
        "reference": choice({"the same image": 0, "another of its class": 1, "another class": 2}),
        "shift": slider(1.0, -4, 4, 0.25, "shift (pixels)"),
        "turn": slider(0, -40, 40, 5, "turn (degrees)"),
        "side": choice(["reference", "observation", "both"], label="tangents of"),
    }

    def compute(image: int, reference: int, shift: float, turn: int, side: str) -> xr.Dataset:
        x, same = data.X_train[image], data.y_train == data.y_train[image]
        pool = data.X_train[~same if reference == 2 else same]
        nearest = np.argsort(gb.pairwise_distances(x[None], pool)[0])
        mu = pool[nearest[min(reference % 2, len(pool) - 1)]]
        return gb.align(warp(x, horizontal=-shift, rotation=np.radians(turn)), mu, gb.Tangent(side))

    def draw(fit: xr.Dataset) -> list[Artist]:
        x, mu, aligned = fit.image.values, fit.reference.values, fit.aligned.values
        captions = [
            "observation x",
            f"reference μ\nEuclidean: {((x - mu) ** 2).sum():.1f}",
            f"μ fitted to x\ntangent: {fit.distance.item():.1f}",
        ]
        return images.show([x, mu, aligned], captions) + residual.show([x - aligned], ["residual"])

    return Panel(fig, controls, compute, draw)

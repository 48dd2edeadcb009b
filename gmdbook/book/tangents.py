"""Pictures and panels for tangent distance (chapter 5)."""

from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from scipy import linalg, ndimage

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.panel import Panel, choice, slider
from gmdbook.images.tangents import STANDARD
from gmdbook.inputs.background import estimate_background
from gmdbook.plots.style import BLUE, GREEN, GREY, ORANGE, RED, SIGNED_MAP, figure
from gmdbook.plots.tiles import Tiles, plot_images

#: How each linear tangent moves the place (down, right) from which a pixel takes its value.
_MOTIONS = {
    "rotation": [[0, -1], [1, 0]],  # (5.9)
    "scaling": [[1, 0], [0, 1]],  # (5.10)
    "diagonal": [[0, 1], [1, 0]],  # (5.11)
    "axis": [[-1, 0], [0, 1]],  # (5.12)
}
#: Each slider's caption, reach and step, and the coefficient θ that one unit of it stands for.
_SLIDERS = {
    "horizontal": ("right (pixels)", 3.0, 0.25, -1.0),
    "vertical": ("down (pixels)", 3.0, 0.25, -1.0),
    "rotation": ("clockwise (°)", 30, 2, np.radians(1)),
    "scaling": ("larger (%)", 40, 2, -0.01),
    "diagonal": ("diagonal (%)", 40, 2, -0.01),
    "axis": ("wider (%)", 40, 2, -0.01),
    "thickness": ("thicker", 6.0, 0.5, 1.0),
}


def warp(image: np.ndarray, **theta: float) -> np.ndarray:
    """The real transformation t(x, θ) that the named affine tangents approximate (5.6).

    A positive `horizontal` or `vertical` moves the image left or up, in pixels. `rotation` turns
    it clockwise, in radians, and `scaling` shrinks it by the factor exp(θ).

    >>> warp(np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0.0]]), horizontal=1)[1]
    array([1., 0., 0.])
    """
    if image.ndim == 3:
        return np.dstack([warp(channel, **theta) for channel in np.moveaxis(image, 2, 0)])
    # The exponential repeats an infinitely small motion, so that a turn keeps the size.
    motion = sum(theta.get(name, 0.0) * np.array(matrix) for name, matrix in _MOTIONS.items())
    matrix, centre = linalg.expm(motion), (np.array(image.shape) - 1) / 2
    offset = centre - matrix @ centre + [theta.get("vertical", 0), theta.get("horizontal", 0)]
    outside = float(estimate_background(image[None]))
    return ndimage.affine_transform(
        image, matrix, offset, order=1, mode="grid-constant", cval=outside
    )


def moved_pair(
    x: np.ndarray, mu: np.ndarray, side: str, gamma: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """`x` and `mu`, after those on the given `side` have slid along their tangents to the other."""
    vectors = gb.tangent_vectors(np.array([x, mu])).values.reshape(2, len(STANDARD), -1)
    bases = np.linalg.qr(vectors.mT.astype(float))[0]
    bases *= np.array([side != "reference", side != "observation"])[:, None, None]
    both = np.hstack([-bases[0], bases[1]])
    # The small constant settles directions that the two sides share, or that one lacks.
    stiffness = (1e-6 + 1 / max(gamma, 1e-6) ** 2) * np.eye(both.shape[1])
    theta = np.linalg.solve(both.T @ both + stiffness, both.T @ (x - mu).ravel())  # (5.4)
    steps = (bases @ theta.reshape(2, -1, 1)).reshape(2, *x.shape)
    return x + steps[0], mu + steps[1]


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
        ax.annotate(rf" $\mathcal{{M}}_{name}$", curve[-1], color=colour, va="center")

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
    # The grey range is wider than the images', or the tangents' overshoots would be clipped away.
    images = Tiles(left, 1, 3, data.shape, limits=(-0.6, 1.6))
    gap = Tiles(right, 1, 1, data.shape, signed=True, limits=(-1, 1), colorbar="grey value")
    controls = {"image": slider(3, 0, min(29, len(data.X_train) - 1))}
    for name, (label, reach, step, _) in _SLIDERS.items():
        controls[name] = slider(10 if name == "rotation" else 0 * reach, -reach, reach, step, label)

    def compute(image: int, **amounts: float) -> list[np.ndarray]:
        x = data.X_train[image]
        theta = {name: amount * _SLIDERS[name][3] for name, amount in amounts.items()}
        vectors = gb.tangent_vectors(x[None]).values[0]
        linear = x + np.tensordot([theta[name] for name in STANDARD], vectors, 1)  # (5.2)
        return [x, linear, warp(x, **theta)]

    def draw(shown: list[np.ndarray]) -> list[Artist]:
        changed = images.show(shown, ["image x", "x + Tθ", "really transformed"])
        return changed + gap.show([shown[1] - shown[2]], ["their difference"])

    return Panel(fig, controls, compute, draw)


class PairFit(NamedTuple):
    """Two images, each after its tangents have moved it, and their distance before and after."""

    images: tuple[np.ndarray, ...]
    side: str
    euclidean: float
    tangent: float


def fit_pair(x: np.ndarray, mu: np.ndarray, side: str, gamma: float = np.inf) -> PairFit:
    """The images are x, the moved x, the moved μ and μ."""
    moved = moved_pair(x, mu, side, gamma)
    distances = (float(np.sum((a - b) ** 2)) for a, b in ((x, mu), moved))
    return PairFit((x, *moved, mu), side, *distances)


def pair_captions(side: str) -> list[str]:
    """Captions for the images of `fit_pair`."""
    x, mu = ("stays" if side == other else "moved" for other in ("reference", "observation"))
    return ["observation x", f"x {x}", f"μ {mu}", "reference μ"]


def alignment_panel(data: Corpus) -> Panel:
    """Move an image away from itself, and watch tangent distance fit the two together again."""
    fig, (left, right) = figure(1, 2, size=(8, 2.2), width_ratios=[4.2, 1])
    images = Tiles(left, 1, 4, data.shape, limits=(0, 1))
    residual = Tiles(right, 1, 1, data.shape, signed=True, limits=(-1, 1), colorbar="grey value")
    title = left.set_title(" ")
    controls = {
        "image": slider(3, 0, min(29, len(data.X_train) - 1)),
        "reference": choice({"the same image": 0, "another of its class": 1, "another class": 2}),
        "shift": slider(1.0, -4, 4, 0.25, "right (pixels)"),
        "turn": slider(0, -40, 40, 5, "clockwise (°)"),
        "side": choice(["reference", "observation", "both"], label="tangents of"),
    }

    def compute(image: int, reference: int, shift: float, turn: int, side: str) -> PairFit:
        x, same = data.X_train[image], data.y_train == data.y_train[image]
        pool = data.X_train[~same if reference == 2 else same]
        nearest = np.argsort(gb.pairwise_distances(x[None], pool)[0])
        mu = pool[nearest[min(reference % 2, len(pool) - 1)]]
        return fit_pair(warp(x, horizontal=-shift, rotation=np.radians(turn)), mu, side)

    def draw(fit: PairFit) -> list[Artist]:
        title.set_text(
            f"Euclidean distance {fit.euclidean:.1f}; tangent distance {fit.tangent:.1f}"
        )
        left_over = residual.show([fit.images[1] - fit.images[2]], ["residual"])
        return [title, *images.show(fit.images, pair_captions(fit.side)), *left_over]

    return Panel(fig, controls, compute, draw)

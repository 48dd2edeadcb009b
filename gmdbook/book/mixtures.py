"""Pictures and panels for mixtures, EM, MMI and kernel densities (chapter 4)."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba
from matplotlib.figure import Figure

import gmdbook as gb
from gmdbook.book.corpora import Corpus
from gmdbook.book.panel import Panel, choice, log_slider, rescaled, slider, toggle
from gmdbook.plots.style import BLUE, COLOURS, GREEN, GREY, ORANGE, RED, figure, plain
from gmdbook.plots.tiles import Tiles
from gmdbook.search.reduction import score_lists

_CIRCLE = np.array([np.cos(np.linspace(0, np.pi * 2, 49)), np.sin(np.linspace(0, np.pi * 2, 49))])
_COUNTS = (1, 2, 4, 8, 16, 32)
_MOST_STEPS = 20
#: One step of MMI moves the means too little to see.
_MMI_STRIDE = 10


def ellipses(means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The x and y of one broken line round each Gaussian in a plane, two deviations out."""
    rings = means[:, :, None] + 2 * np.linalg.cholesky(covariances) @ _CIRCLE
    return np.hstack([*np.pad(rings, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)])


def spiral() -> np.ndarray:
    """500 points along a curve in the plane, which no single Gaussian fits: (500, 2)."""
    rng = np.random.default_rng(0)
    turns = rng.uniform(0.3, 5, 500)
    curve = (1 + 0.5 * turns[:, None]) * np.column_stack([np.cos(turns), np.sin(turns)])
    return curve + rng.normal(0, 0.2, curve.shape)


def slanted_classes() -> tuple[np.ndarray, np.ndarray]:
    """Two long, slanted clouds side by side: 200 points in the plane, and their classes 0 and 1."""
    labels = np.arange(200) % 2
    cloud = np.random.default_rng(0).normal(size=(200, 2)) @ [[1.2, 1.0], [-0.25, 0.3]]
    return cloud + np.outer(labels - 0.5, [1.6, 0]), labels


def plot_mixtures(points: np.ndarray, mixtures: Mapping[str, Any]) -> Figure:
    """`points` (n, 2) under each named mixture, given as weights, means and covariances."""
    fig, axes = figure(1, len(mixtures), size=(8, 2.5), sharex=True, sharey=True)
    for ax, (name, (_, means, covariances)) in zip(np.ravel(axes), mixtures.items(), strict=True):
        ax.plot(*points.T, ".", ms=2, color=GREY)
        ax.plot(*ellipses(np.asarray(means), np.asarray(covariances)), color=BLUE)
        ax.plot(*np.transpose(means), "+", color=RED, ms=8)
        ax.set(title=name, xticks=[], yticks=[], aspect="equal")
    return fig


def plot_forces(points: np.ndarray, labels: np.ndarray, forces: np.ndarray, states: Any) -> Figure:
    """`points` (n, 2), as large as their `forces`, with the first and last border of two classes.

    `states` holds each step's means (class, 2) and shared variances (2,).
    """
    fig, ax = figure(size=(6.5, 3.6))
    for k, path in enumerate(np.swapaxes([means for means, _ in states], 0, 1)):
        own = labels == k
        sizes = 3 + 70 * np.abs(forces[own])
        ax.scatter(*points[own].T, sizes, COLOURS[k], alpha=0.6, lw=0, label=f"class {k}")
        ax.plot(*path.T, ".-", color="black", lw=1, ms=3)
        ax.plot(*path[0], "o", color="white", mec="black", label="mean at first" * (k == 1))
        ax.plot(*path[-1], "*", color="black", ms=11, label="mean at last" * (k == 1))
    for (means, variances), when, style in (states[0], "first", "--"), (states[-1], "last", "-"):
        middle, (a, b) = means.mean(axis=0), (means[1] - means[0]) / variances
        look: dict[str, Any] = {"color": GREY, "ls": style, "lw": 1}
        ax.axline(middle, slope=-a / b, label=f"border at {when}", **look)
    ax.set(xlabel="feature 1", ylabel="feature 2", aspect="equal")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return fig


class _Plane:
    """Three classes that are easily confused, in their two LDA features."""

    def __init__(self, data: Corpus, ax: Axes, slant: float = 0.0) -> None:
        means = np.array([data.X_train[data.y_train == k].mean(0).ravel() for k in data.classes])
        gaps = gb.pairwise_distances(means, means)
        alike = data.classes[np.argsort(gaps[np.sort(gaps)[:, :3].sum(axis=1).argmin()])[:3]]
        chosen = np.flatnonzero(np.isin(data.y_train, alike))[:450]
        self.y = data.y_train[chosen]
        lda = gb.LDA(2, pseudoclasses=2, shrinkage=10)
        # Mixing the features slants the clouds, which Gaussians with upright axes cannot follow.
        self.X = lda.fit_transform(data.X_train[chosen], self.y) @ [[1, slant], [0, 1 - slant]]
        (left, bottom), (right, top) = self.X.min(axis=0) - 0.3, self.X.max(axis=0) + 0.3
        grid = np.meshgrid(np.linspace(left, right, 90), np.linspace(bottom, top, 90))
        self.grid = np.stack(grid, axis=2).reshape(-1, 2).astype(np.float32)
        pale = ListedColormap([0.75 + 0.25 * np.array(to_rgba(colour)) for colour in COLOURS[:3]])
        options: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        self._regions = ax.imshow(
            np.zeros((90, 90)), pale, vmin=0, vmax=2, extent=(left, right, bottom, top), **options
        )
        self._dots = [
            ax.plot(*self.X[self.y == k].T, ".", ms=3, color=colour, label=plain(k))[0]
            for k, colour in zip(np.unique(self.y), COLOURS, strict=False)
        ]
        ax.set(xlabel="feature 1", ylabel="feature 2", autoscale_on=False)
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, markerscale=3)

    def show(self, decisions: np.ndarray) -> list[Artist]:
        """Colour the plane by the class position at each point of ``grid``."""
        self._regions.set_data(decisions.reshape(90, 90))
        return [self._regions, *self._dots]


def em_panel() -> Panel:
    """Step through EM on points in a plane."""
    X = spiral()
    fig, (left, right) = figure(1, 2, size=(8, 3.3))
    left.plot(*X.T, ".", ms=3, color=GREY)
    (rings,), (centres,) = left.plot([], [], color=BLUE), left.plot([], [], "+", color=RED, ms=9)
    left.set(xlim=(-5, 4), ylim=(-4.5, 3.5), xlabel="feature 1", ylabel="feature 2")
    (curve,), (now,) = right.plot([], [], color=BLUE), right.plot([], [], "o", color=RED)
    right.set(xlim=(0, _MOST_STEPS), xticks=range(0, _MOST_STEPS + 1, 5))
    # The range holds every setting, so that the axes are never painted again.
    right.set(ylim=(-5.4, -2.1), xlabel="EM step", ylabel="mean log-likelihood")

    def compute(step: int, densities: int, covariance: str, hard: bool) -> Any:
        model = gb.GaussianMixture(densities, covariance, False, "random", step, 0, warm_start=True)
        model.set_params(maximum_approximation=hard, variance_floor=1e-3)
        means, matrices, earlier = model.fit(X).means_, model.covariances_, model.history_
        if covariance != "full":
            matrices = matrices.reshape(len(matrices), 1, -1) * np.eye(2)
        later = model.set_params(max_iter=_MOST_STEPS + 1 - step).fit(X).history_
        # A single density is fitted after one step, and EM stops there.
        rest = [model.score(X)] * (_MOST_STEPS + 1)
        return step, means, matrices, [*earlier, *later, *rest][: _MOST_STEPS + 1]

    def draw(result: Any) -> list[Artist]:
        step, means, matrices, likelihoods = result
        rings.set_data(*ellipses(means, matrices))
        centres.set_data(*means.T)
        curve.set_data(range(len(likelihoods)), likelihoods)
        now.set_data([step], [likelihoods[step]])
        return [rings, centres, curve, now]

    controls = {
        "step": slider(12, 0, _MOST_STEPS, label="EM step"),
        "densities": slider(4, 1, 8),
        "covariance": choice(["full", "diag", "spherical"]),
        "hard": toggle(False, "maximum approximation"),
    }
    return Panel(fig, controls, compute, draw)


def densities_panel(data: Corpus) -> Panel:
    """The means of one class, and the errors of all, as the densities double."""
    fig, (left, right) = figure(1, 2, size=(8, 3.1), width_ratios=[1.5, 1])
    tiles = Tiles(left, 4, 8, data.shape, limits=(0, 1), lines=0)
    title = left.set_title(" ")
    curves = [
        right.plot([], [], "o-", ms=4, color=colour, label=name)[0]
        for name, colour in (("training", ORANGE), ("test", BLUE))
    ]
    now = right.axvline(1, color=GREY, ls=":")
    right.set_xscale("log")
    right.minorticks_off()
    right.set_xticks(_COUNTS, map(str, _COUNTS))
    right.set(xlim=(0.8, 40), xlabel="densities per class", ylabel="error (%)")
    right.legend(loc="lower left")

    @functools.cache
    def run(pooling: str) -> tuple[list[Any], np.ndarray]:
        model = gb.MixtureClassifier(_COUNTS[-1], pooling=pooling, variance_floor=0.5)
        sizes = model.fit(data.X_train, data.y_train).stage_sizes_
        stages = [model.with_settings(n_densities=min(count, sizes[-1])) for count in _COUNTS]
        seen = data.X_train[:500], data.y_train[:500]
        errors = [(100 - 100 * stage.score(*seen), data.error(stage)) for stage in stages]
        return stages, np.transpose(errors)

    def compute(densities: int, pooling: str, label: Any) -> Any:
        stages, errors = run(pooling)
        stage = stages[_COUNTS.index(densities)]
        means = stage.means_[stage.density_labels_ == label]
        return densities, means.reshape(-1, *data.shape), errors

    def draw(result: Any) -> list[Artist] | None:
        densities, means, errors = result
        for curve, heights in zip(curves, errors, strict=True):
            curve.set_data(_COUNTS, heights)
        now.set_xdata([densities] * 2)
        title.set_text(f"{len(means)} means; test error {errors[1, _COUNTS.index(densities)]:.1f}%")
        changed = [*tiles.show(means), title, *curves, now]
        return None if rescaled(right, 0, 1.15 * errors.max() + 1) else changed

    labels = data.classes.tolist()
    controls = {
        "densities": choice(_COUNTS, 32, slide=True),
        "pooling": choice(["global", "class", "none"]),
        "label": choice(labels, labels[min(2, len(labels) - 1)], "class"),
    }
    return Panel(fig, controls, compute, draw)


def mmi_panel(data: Corpus) -> Panel:
    """Watch MMI move the means, and with them the borders between three classes."""
    fig, (left, right) = figure(1, 2, size=(8, 3.4))
    plane = _Plane(data, left, slant=0.4)
    (trails,) = left.plot([], [], color="black", lw=1)
    (centres,) = left.plot([], [], "o", color="white", mec="black")
    (curve,), (now,) = right.plot([], [], color=BLUE), right.plot([], [], "o", color=RED)
    steps = range(0, _MMI_STRIDE * _MOST_STEPS + 1, _MMI_STRIDE)
    right.set_xlim(-1, steps[-1] + 1)
    right.set(xlabel="MMI step", ylabel="mean log posterior")
    title = right.set_title(" ")

    @functools.cache
    def run(densities: int, h: float) -> list[Any]:
        model = gb.MixtureClassifier(densities, training="mmi", mmi_iter=0, h=h, warm_start=True)
        states = [model.fit(plane.X, plane.y).with_settings()]
        model.set_params(max_iter=0, mmi_iter=_MMI_STRIDE)
        return states + [model.fit(plane.X, plane.y).with_settings() for _ in range(_MOST_STEPS)]

    def compute(step: int, densities: int, h: float) -> Any:
        states, step = run(densities, h), steps.index(step)
        decisions = states[step].predict_log_proba(plane.grid).argmax(axis=1)
        paths = np.array([state.means_ for state in states[: step + 1]])
        criteria = [state.mmi_history_[-1] for state in states]
        return step, decisions, paths, criteria, 1 - states[step].score(plane.X, plane.y)

    def draw(result: Any) -> list[Artist] | None:
        step, decisions, paths, criteria, error = result
        broken = np.pad(paths, ((0, 1), (0, 0), (0, 0)), constant_values=np.nan)
        trails.set_data(*broken.transpose(2, 1, 0).reshape(2, -1))
        centres.set_data(*paths[-1].T)
        curve.set_data(steps, criteria)
        now.set_data([steps[step]], [criteria[step]])
        title.set_text(f"training error {error:.1%}")
        changed = [*plane.show(decisions), trails, centres, curve, now, title]
        return None if rescaled(right, min(criteria) - 0.01, max(criteria) + 0.01) else changed

    controls = {
        "step": slider(steps[-1], 0, steps[-1], _MMI_STRIDE, "MMI step"),
        "densities": choice((1, 2, 4)),
        "h": choice((1.1, 5.0, 20.0), 5.0),
    }
    return Panel(fig, controls, compute, draw)


def alpha_panel(data: Corpus) -> Panel:
    """Widen the kernels, from the nearest neighbour to one blur for each class."""
    fig, (left, right) = figure(1, 2, size=(8, 3.4))
    plane = _Plane(data, left)
    model = gb.KernelDensityClassifier(alpha=1).fit(plane.X, plane.y)
    references, alphas = model.references_, np.geomspace(1e-4, 10, 16)
    lists = references.nearest(plane.X, len(references) - 1, references.groups)

    def widened(alpha: float) -> Any:
        return references.reweighted(variance_factors=alpha * references.variance_factors)  # (4.25)

    def decide(scores: Any) -> np.ndarray:
        return (scores.log_sum + model.log_priors_).argmax(axis=1)

    def errors(alpha: float) -> list[float]:
        kernels = widened(alpha)
        left_out = score_lists(*lists, kernels.kernels, references.n_classes)
        found = [decide(kernels.class_scores(plane.X)), decide(left_out)]
        return [100 * np.mean(decisions != references.labels) for decisions in found]

    seen, unseen = np.transpose([errors(alpha) for alpha in alphas])
    right.semilogx(alphas, seen, color=ORANGE, label="training")
    right.semilogx(alphas, unseen, color=GREEN, label="each left out in turn")
    right.set(xlabel="α", ylabel="error (%)")
    right.legend(loc="lower right")
    now, title = right.axvline(1, color=GREY, ls=":"), right.set_title(" ")

    def compute(alpha: float) -> Any:
        return alpha, decide(widened(alpha).class_scores(plane.grid)), errors(alpha)

    def draw(result: Any) -> list[Artist]:
        now.set_xdata([result[0]] * 2)
        title.set_text("training {:.1f}%; left out {:.1f}%".format(*result[2]))
        return [*plane.show(result[1]), now, title]

    return Panel(fig, {"alpha": log_slider(0.01, 1e-4, 10)}, compute, draw)

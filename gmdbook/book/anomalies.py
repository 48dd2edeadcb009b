"""The chapter on anomalies: trays of coins to inspect, and the detector's radius and threshold."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from scipy import ndimage

import gmdbook as gb
from gmdbook.book.panel import Panel, choice, slider
from gmdbook.images.resizing import resize
from gmdbook.plots.anomalies import overlay
from gmdbook.plots.style import BLACK, BLUE, RED, figure

DEFECTS = ("scratch", "stain", "missing", "extra")
_SIDE, _COIN = 96, 22
#: The top left corners of a tray's coins. The middle of the tray stays empty.
_SLOTS = [(row, col) for row in (7, 37, 67) for col in (7, 37, 67) if (row, col) != (37, 37)]


def trays(count: int, defect: str | None = None, seed: int = 0) -> np.ndarray:
    """Trays of eight coins, (count, 96, 96) from 0 to 1, with one of `DEFECTS` or none.

    The coin is from scikit-image's photograph. Each lies up to two pixels off, and exposure and
    noise differ from picture to picture.
    """
    from skimage.data import coins

    rng, (rows, cols) = np.random.default_rng(seed), np.indices((_COIN, _COIN)) - (_COIN - 1) / 2
    face = resize(coins()[97:155, 16:74], _COIN) / 255
    cover = np.clip(0.42 * _COIN - np.hypot(rows, cols), 0, 1)
    pictures = np.full((count, _SIDE, _SIDE), 0.25)
    for picture in pictures:
        slots = [_SLOTS[n] for n in rng.permutation(len(_SLOTS))]
        slots = {"missing": slots[1:], "extra": [*slots, (37, 37)]}.get(defect or "", slots)
        for number, (row, col) in enumerate(slots):
            coin = face.copy()
            if number == 0 and defect == "scratch":
                coin[np.abs(rows - rng.uniform(-1, 1) * cols) < 0.7] *= 0.55
            if number == 0 and defect == "stain":
                coin *= 1 - 0.55 * np.exp(-((rows - 2) ** 2 + (cols + 2) ** 2) / 12)
            layer = np.pad((coin - 0.25) * cover, 3)
            layer = ndimage.shift(layer, rng.uniform(-2, 2, 2), order=1)
            picture[row - 3 : row + _COIN + 3, col - 3 : col + _COIN + 3] += layer
    pictures *= rng.uniform(0.85, 1.15, (count, 1, 1))
    return np.clip(pictures + rng.normal(0, 0.01, pictures.shape), 0, 1).astype(np.float32)


class Inspection(NamedTuple):
    """The anomaly maps of new trays, by defect or "good", and the threshold that is tried."""

    maps: dict[str, np.ndarray]
    threshold: float

    def flagged(self, kind: str) -> float:
        """The share of this kind's trays that lie above the threshold."""
        return float(np.mean(self.maps[kind].max(axis=(1, 2)) > self.threshold))


def inspection_panel() -> Panel:
    """A good tray and each defect under a live radius and threshold, over all trays' scores."""
    good, new = trays(32), {"good": trays(16, seed=1)}
    new |= {kind: trays(4, kind, seed) for seed, kind in enumerate(DEFECTS, 2)}
    fig, _ = figure(size=(8, 4.2))
    fig.clear()
    grid = fig.add_gridspec(2, len(new), height_ratios=[1.1, 1])
    views = {kind: fig.add_subplot(grid[0, n]) for n, kind in enumerate(new)}
    pictures = {kind: ax.imshow(np.zeros((_SIDE, _SIDE, 3))) for kind, ax in views.items()}
    titles = {kind: ax.set_title(" \n ") for kind, ax in views.items()}
    for ax in views.values():
        ax.set_axis_off()
    chart = fig.add_subplot(grid[1, :])
    chart.set(xlim=(0.8, 80), ylim=(len(new) - 0.5, -0.5), xscale="log")
    chart.set_xticks([1, 2, 5, 10, 20, 50], ["≤ 1", "2", "5", "10", "20", "50"])
    chart.set_yticks(range(len(new)), list(new))
    chart.set_xlabel("highest anomaly in the picture")
    dots = {
        k: chart.plot([], [], "o", color=BLUE if k == "good" else RED, alpha=0.6)[0] for k in new
    }
    line = chart.axvline(1, color=BLACK, linestyle="--", linewidth=1)

    def maps_at(r: float) -> dict[str, np.ndarray]:
        check = gb.AnomalyDetector(radius=r).fit(good)
        return {kind: check.anomaly_maps(images) for kind, images in new.items()}

    def draw(result: Inspection) -> list[Artist]:
        for row, (kind, own) in enumerate(result.maps.items()):
            pictures[kind].set_data(overlay(new[kind][0], own[0], result.threshold, (0, 1)))
            titles[kind].set_text(f"{kind}\n{result.flagged(kind):.0%} flagged")
            dots[kind].set_data(own.max(axis=(1, 2)).clip(1, 75), np.full(len(own), row))
        line.set_xdata([result.threshold] * 2)
        return [*pictures.values(), *titles.values(), *dots.values(), line]

    radii = {"1/12": 1 / 12, "1/6": 1 / 6, "1/3": 1 / 3, "anywhere": math.inf}
    # A fit is too slow to wait for on a slider.
    maps = {r: maps_at(r) for r in radii.values()}
    controls: dict[str, Any] = {
        "r": choice(radii, 1 / 12, slide=True),
        "threshold": slider(4.0, 1, 20, 0.25),
    }
    return Panel(fig, controls, lambda r, threshold: Inspection(maps[r], threshold), draw)

"""Painting references onto a scene by the maximum, and the cost (8.9) of what is painted."""

from typing import Any

import numpy as np

from gmdbook.compute.jit import compiled, inlined
from gmdbook.compute.products import COLUMNS, multiply, pack
from gmdbook.compute.simd import LANES, aligned_empty, load, maximum, splat, store
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.detection.windows import cut, energy_table, window_energies

#: Objects as (place, reference), sorted. Places count down each column, so labels read rightwards.
Hypothesis = tuple[tuple[int, int], ...]

#: Pixel comparisons in one block of work: a few milliseconds.
_BLOCK_COST = 1 << 27


class PackedTemplates:
    """The references as ink (m, height, width, planes). Using one costs its entry in `costs`."""

    def __init__(self, ink: np.ndarray, labels: np.ndarray, costs: np.ndarray, variance: float):
        self.labels, self.costs, self.variance = labels, costs.astype(np.float32), variance
        # The maximum never shows ink below zero.
        self.images = np.maximum(ink, np.float32(0))
        self.energies = np.square(self.images).sum(axis=(1, 2, 3))
        # _add_painted reads four panels at a time.
        whole_blocks = (0, -len(ink) % COLUMNS), (0, 0)
        self.panels = pack(np.pad(self.images.reshape(len(ink), -1), whole_blocks))


class Canvas:
    """A scene of ink (height, width, planes), and the places where a reference lies inside it."""

    def __init__(self, ink: np.ndarray, packed: PackedTemplates, overlap: float) -> None:
        self.ink, self.packed = np.ascontiguousarray(ink), packed
        self.window = packed.images.shape[1], packed.images.shape[2]
        self._most_shared = overlap * self.window[0] * self.window[1] + 1e-9
        n_rows, n_cols = np.subtract(ink.shape[:2], self.window) + 1
        self.cols, self.rows = np.divmod(np.arange(n_rows * n_cols), n_rows)

    def classes(self, objects: Hypothesis) -> tuple[int, ...]:
        """The class of each object."""
        return tuple(int(self.packed.labels[reference]) for _, reference in objects)

    def boxes(self, objects: Hypothesis) -> np.ndarray:
        """The box of each object: (n, 4)."""
        boxes = [(self.rows[place], self.cols[place], *self.window) for place, _ in objects]
        return np.reshape(boxes, (-1, 4))

    def paint(self, objects: Hypothesis) -> np.ndarray:
        """The scene that `objects` predict: at each pixel the strongest ink, or the background."""
        painted = np.zeros_like(self.ink)
        for place, reference in objects:
            region = painted[self._region(place)]
            np.maximum(region, self.packed.images[reference], out=region)
        return painted

    def cost(self, objects: Hypothesis) -> float:
        """The negative logarithm of the product in (8.9), up to a constant, without the prior."""
        squares = np.square(self.ink - self.paint(objects)).sum(dtype=np.float64)
        costs = sum(float(self.packed.costs[reference]) for _, reference in objects)
        return float(squares) / (2 * self.packed.variance) + costs

    def misfits(self, objects: Hypothesis) -> np.ndarray:
        """The share of the energy in each object's box that stays unexplained: (n,)."""
        left, energy = np.square(self.ink - self.paint(objects)), np.square(self.ink)
        regions = [self._region(place) for place, _ in objects]
        return np.array(
            [left[r].sum() / max(energy[r].sum(), left[r].sum(), 1e-9) for r in regions]
        )

    def shared(self, objects: Hypothesis) -> np.ndarray:
        """The most pixels that the box at each place shares with one of `objects`: (places,)."""
        most = np.zeros(len(self.rows), np.int64)
        for place, _ in objects:
            down = np.maximum(self.window[0] - np.abs(self.rows - self.rows[place]), 0)
            across = np.maximum(self.window[1] - np.abs(self.cols - self.cols[place]), 0)
            np.maximum(most, down * across, out=most)
        return most

    def allows(self, shared: np.ndarray) -> np.ndarray:
        """Whether boxes that share so many pixels may both be there."""
        return shared <= self._most_shared

    def lowest_changes(self, painted: np.ndarray) -> np.ndarray:
        """For each place, a bound below `changes`: ink can only be added to what is `painted`."""
        missing = np.linalg.norm(np.maximum(self.ink - painted, np.float32(0)), axis=2)
        energy = window_energies(energy_table(missing), *self.window, 0)[0].T.ravel()
        return self.packed.costs.min() - energy / np.float32(2 * self.packed.variance)

    def changes(self, painted: np.ndarray, places: np.ndarray) -> np.ndarray:
        """How the cost changes if one reference is added at one place: (places, references)."""
        packed, (height, width, planes) = self.packed, self.packed.images.shape[1:]
        # A pixel's planes lie side by side, so they are cut like a wider window.
        where = (height, planes * width), self.rows[places], planes * self.cols[places]
        wanted, there = (
            cut(image.reshape(len(image), -1), *where).reshape(-1, packed.images[0].size)
            for image in (self.ink, painted)
        )
        out = aligned_empty((len(places), len(packed.panels) * LANES))

        def fill(part: slice) -> None:
            # Where nothing is painted yet, (x - μ)² - x² is μ² - 2xμ, which is a matrix product.
            multiply(-2 * wanted[part] * (there[part] == 0), packed.panels, out[part])
            windows, pixels = np.nonzero(there[part])
            starts = np.searchsorted(windows, np.arange(part.stop - part.start + 1))
            _add_painted(wanted[part], there[part], starts, pixels.copy(), packed.panels, out[part])

        map_threads(fill, blocks(len(places), _BLOCK_COST // packed.panels.size), "Painting")
        changes = out[:, : len(packed.costs)]
        changes += packed.energies
        changes *= np.float32(0.5 / packed.variance)
        changes += packed.costs
        return changes

    def _region(self, place: int) -> tuple[slice, slice]:
        top, left = self.rows[place], self.cols[place]
        return slice(top, top + self.window[0]), slice(left, left + self.window[1])


@compiled
def _add_painted(
    wanted: np.ndarray,
    there: np.ndarray,
    starts: np.ndarray,
    pixels: np.ndarray,
    panels: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Σ (x - max(r, μ))² - (x - r)² - μ² for each window x, painted as r, and reference μ.

    The sum for window n runs over its painted ``pixels[starts[n] : starts[n + 1]]``.
    """
    step = panels.shape[1] * LANES
    for panel in range(0, len(panels), COLUMNS // LANES):
        for n in range(len(wanted)):
            a = b = c = d = splat(0.0)
            before = np.float32(0)
            for listed in range(starts[n], starts[n + 1]):
                at = pixels[listed]
                x, r, first = wanted[n, at], there[n, at], panel * step + at * LANES
                a = _with_miss(a, load(panels, first), r, x)
                b = _with_miss(b, load(panels, first + step), r, x)
                c = _with_miss(c, load(panels, first + 2 * step), r, x)
                d = _with_miss(d, load(panels, first + 3 * step), r, x)
                before += (x - r) ** 2
            for k, total in enumerate((a, b, c, d)):
                target = n * out.shape[1] + (panel + k) * LANES
                store(out, target, load(out, target) + total - before)


@inlined
def _with_miss(total: Any, reference: Any, painted: float, wanted: float) -> Any:
    miss = maximum(reference, painted) - wanted
    return total + miss * miss - reference * reference

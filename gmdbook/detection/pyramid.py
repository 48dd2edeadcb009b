"""The sliding window over several scales (§8.1), with its handicap (8.6) and rejectors (§8.2)."""

import dataclasses
import functools
import math

import numpy as np

from gmdbook.detection.templates import Templates
from gmdbook.detection.tuning import WindowTuning
from gmdbook.detection.windows import energy_table, entropies, window_energies
from gmdbook.errors import GmdbookError
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import Shape

REJECTORS = ("energy", "handicap", "entropy")
#: Why a window was rejected. The position in this list is the code in a saliency map.
REASONS = ("kept", *REJECTORS, "confidence", "outside")
#: The d_norm at which (8.3) falls to the thesis's threshold of 0.3.
_D_NORM_AT_THRESHOLD = math.sqrt(-math.log(0.3) / math.pi)
#: How many windows are cut out at once.
BATCH = 4096
#: A level's tables take about 20 bytes per pixel.
_MOST_LEVEL_PIXELS = 25_000_000


def confidence(misfits: np.ndarray, tolerance: float) -> np.ndarray:
    """The probability (8.3) of a valid object, with σ² = 1 / 2π. It is 0.3 at the `tolerance`."""
    return np.exp(-math.pi * np.square(misfits * _D_NORM_AT_THRESHOLD / tolerance))


def scene_confidence(distances: np.ndarray, worst: float | None = None) -> np.ndarray:
    """(8.3) for `distances` over the scene's `worst` (8.4), which is by default among them."""
    worst = distances.max(initial=0) if worst is None else worst
    return np.exp(-math.pi * np.square(distances / (worst or 1)))


def misfit(unexplained: np.ndarray, energy: np.ndarray, handicap: np.ndarray) -> np.ndarray:
    """Distance plus handicap, as a share of the energy at stake, so that all scales compete fairly.

    It runs from 0 for a perfect match to 1 for a window that explains nothing.
    """
    return 1 - (1 - unexplained) * energy / np.maximum(energy + handicap, np.float32(1e-30))


@dataclasses.dataclass(frozen=True)
class Level:
    """The scene, scaled so that objects of one size fill the window, with a margin.

    ``energy`` and ``handicap`` hold a value for each window, at its top left pixel.
    ``pitch`` is the height and width of one of its pixels in the scene.
    """

    ink: np.ndarray
    pitch: np.ndarray
    energy: np.ndarray
    handicap: np.ndarray


@dataclasses.dataclass(frozen=True)
class Scanner:
    """Slides the window of `templates` over a scene at each of `heights`."""

    templates: Templates
    heights: np.ndarray
    handicap: str | None
    rejectors: tuple[str, ...]
    tuning: WindowTuning

    @functools.cached_property
    def margin(self) -> int:
        """The reach of the local handicap, in pixels of the window."""
        return max(1, round(self.tuning.margin * math.sqrt(math.prod(self.templates.shape))))

    def window(self, height: float) -> Shape:
        """The shape in the scene of a window of this height."""
        rows, cols = self.templates.shape
        return round(height), max(1, round(height * cols / rows))

    def fitting(self, shape: tuple[int, ...]) -> list[float]:
        """The heights whose windows fit into a scene of `shape`."""
        return [h for h in self.heights.tolist() if np.less_equal(self.window(h), shape).all()]

    def level(self, ink: np.ndarray, height: float) -> Level:
        """The level of the scene `ink` for objects of this height."""
        window, margin = self.templates.shape, self.margin
        rows, cols = (
            max(least, round(side * window[0] / height))
            for side, least in zip(ink.shape, window, strict=True)
        )
        if rows * cols > _MOST_LEVEL_PIXELS:
            raise GmdbookError(
                f"A scale of this search would have {rows * cols:,} pixels at once, past the limit "
                f"of {_MOST_LEVEL_PIXELS:,}. Narrow sizes, or cut the scene into parts."
            )
        scaled = np.zeros((rows + 2 * margin, cols + 2 * margin), np.float32)
        scaled[margin:-margin, margin:-margin] = resize(ink, (rows, cols))
        if not self.templates.plain:
            scaled = np.pad(scaled[margin:-margin, margin:-margin], margin, "edge")
        reach = {None: 0, "local": margin, "global": max(scaled.shape)}[self.handicap]
        energy, handicap = window_energies(energy_table(scaled), *window, reach)
        return Level(scaled, np.divide(ink.shape, (rows, cols)), energy, handicap)

    def boxes(self, level: Level, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Where windows of a level lie in the scene: (n, 4)."""
        boxes, (down, across) = np.empty((len(rows), 4)), level.pitch
        boxes[:, 0], boxes[:, 1] = (rows - self.margin) * down, (cols - self.margin) * across
        boxes[:, 2:] = level.pitch * self.templates.shape
        return boxes

    def first_reasons(self, level: Level) -> np.ndarray:
        """For every window, the code of the rejector that needs only sums to drop it, or 0."""
        reasons = np.zeros(level.energy.shape, np.int8)
        if "handicap" in self.rejectors:
            partial = level.handicap > self.tuning.most_handicap * level.energy
            reasons = partial * np.int8(REASONS.index("handicap"))
        if "energy" in self.rejectors:
            faint = level.energy < self.templates.least_energy
            reasons = reasons * ~faint + faint * np.int8(REASONS.index("energy"))
        return reasons

    def fail_entropy(self, windows: np.ndarray) -> np.ndarray:
        """Which of `windows` (n, height, width) the entropy rejector drops."""
        if "entropy" not in self.rejectors:
            return np.zeros(len(windows), bool)
        found = entropies(windows, self.templates.tuning.entropy_bins)
        low, high = self.templates.entropy_range
        return (found < low) | (found > high)

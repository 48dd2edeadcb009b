"""What the second stage sees of a box: views of its crop, brought to one size and contrast."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gmdbook.compute.jit import as_float32
from gmdbook.detection.marked.boxes import enlarged
from gmdbook.detection.marked.octaves import Octaves
from gmdbook.detection.marked.symmetries import turned_crops
from gmdbook.detection.windows import resample
from gmdbook.features.base import unit_rows
from gmdbook.features.patches import PatchPatterns
from gmdbook.images.orientation_maps import FAINT, from_lanes, orientation_maps
from gmdbook.images.warping import centred_grid
from gmdbook.inputs.arrays import Shape
from gmdbook.values import Record

#: Each view's share of the distance between two crops.
SHARES = {
    "edges": 1.0,
    "pixels": 0.4,
    "colours": 0.6,
    "shape": 0.4,
    "colour edges": 0.3,
    "patches": 1.5,
    "tokens": 1.0,
}
#: How much the log size of virtual copies varies.
_SIZE_VARIATION = 0.2


@dataclasses.dataclass(frozen=True, eq=False)
class CropViews(Record):
    """Describes boxes by crops of `side` pixels that show `context` times their height and width.

    The first colour's edges and all pixels are pooled on `grid` cells, other edges on half as
    many. A crop with less contrast than `faint` under the bell exp(-radius² / `bell`), and an edge
    below `faint_edge`, are not amplified further. Colours are averaged over `rings` with these
    outer radii, where the box has 1, and over the rest. `gains` weigh the pixels, and the rings'
    steps and variances. A step above 1 / `steep` counts by its ratio. A box at the border has the
    feature `cut`, which falls by `nearness` per side of distance from there.
    """

    side: int = 24
    context: float = 1.4
    grid: int = 8
    faint: float = 0.03
    faint_edge: float = FAINT
    directions: int = 8
    rings: tuple[float, ...] = (0.4, 0.75, 1.05)
    bell: float = 1.5
    gains: tuple[float, float, float] = (0.7, 0.7, 0.25)
    steep: float = 4
    cut: float = 0.7
    nearness: float = 5
    patterns: PatchPatterns | None = None

    def with_patterns(self, scenes: Sequence[Octaves], boxes: Sequence[np.ndarray]) -> Self:
        """These views and one more: patches of colour, learned from the crops of some `boxes`."""
        crops = np.concatenate(list(map(self._crops, scenes, boxes)))
        patterns = PatchPatterns(48, cell=self.side // 8, floor=1e-3).fit(np.moveaxis(crops, 1, 3))
        return dataclasses.replace(self, patterns=patterns)

    def describe(
        self, scene: Octaves, boxes: np.ndarray, symmetries: np.ndarray, rng: Any = None
    ) -> dict[str, np.ndarray]:
        """Float32 rows (n, d) for each view of `boxes`, each seen through one of `symmetries`.

        With a generator `rng`, their colours are varied at random.
        """
        crops = turned_crops(self._crops(scene, boxes, rng), symmetries)
        (count, colours), views = crops.shape[:2], {}
        if self.patterns is not None:
            views["patches"] = unit_rows(self.patterns.apply(np.moveaxis(crops, 1, 3)))
        rings, bell, pooling = self._weights
        flat = crops.reshape(count * colours, -1)
        means = (flat @ rings).reshape(count, colours, -1)
        flat -= flat @ bell
        squares = flat * flat
        variances = (squares @ rings).reshape(count, colours, -1)
        flat /= np.sqrt(squares @ bell + np.float32(self.faint**2))
        # What the normalisation took away is a view of its own. Logarithms weigh ratios.
        steps = np.arcsinh(self.steep * (means[..., :-1] - means[..., -1:]))
        tones = [np.arcsinh(means), self.gains[1] * steps, self.gains[2] * np.log(variances + 1e-3)]
        views |= {
            "edges": unit_rows(self._edges(crops[:, 0], self.grid)),
            "pixels": np.tanh(self.gains[0] * flat @ pooling).reshape(count, -1),
            "colours": np.concatenate(tones, axis=2).reshape(count, -1),
            "shape": self._shapes(boxes, symmetries, scene.shape),
        }
        if rng is not None:
            # A crop looks the same at any size, so a larger or smaller copy differs in one number.
            views["shape"][:, 0] += rng.normal(0, _SIZE_VARIATION, count)
        if colours > 1:
            others = crops[:, 1:].reshape(-1, self.side, self.side)
            views["colour edges"] = self._edges(others, self.grid // 2).reshape(count, -1)
        if scene.tokens is not None:
            views["tokens"] = _tokens(scene.tokens, boxes / np.tile(scene.shape, 2), symmetries)
        return views

    def _crops(self, scene: Octaves, boxes: np.ndarray, rng: Any = None) -> np.ndarray:
        return scene.cut(enlarged(boxes, self.context), (self.side, self.side), rng)

    def _edges(self, planes: np.ndarray, grid: int) -> np.ndarray:
        layout = as_float32(planes), (grid, grid), self.directions
        maps = orientation_maps(*layout, "root", plain=False, faint=self.faint_edge)
        return from_lanes(maps, len(planes))

    def _shapes(self, boxes: np.ndarray, symmetries: np.ndarray, shape: Shape) -> np.ndarray:
        """Each box's size, its proportions, and whether the scene's border cuts it."""
        sides, logs = boxes[:, 2:], np.log(boxes[:, 2:])
        proportions = (logs[:, 0] - logs[:, 1]) * np.where(symmetries & 4, -1, 1)
        gaps = np.minimum(boxes[:, :2], shape - boxes[:, :2] - sides) / sides
        cut = (self.cut - self.nearness * gaps.min(axis=1)).clip(0, self.cut)
        return np.column_stack([logs.mean(axis=1), proportions, cut]).astype(np.float32)

    @functools.cached_property
    def _weights(self) -> tuple[np.ndarray, ...]:
        """Averages of a crop's pixels: over rings, under a bell on the box, and over each cell."""
        radii = np.hypot(*centred_grid((self.side, self.side))).reshape(-1, 1)
        radii *= 2 * self.context / self.side
        rings = np.searchsorted(self.rings, radii) == np.arange(len(self.rings) + 1)
        along = np.repeat(np.eye(self.grid), self.side // self.grid, axis=0)
        sums = rings, np.exp(-(radii**2) / self.bell), np.kron(along, along)
        return tuple((each / each.sum(axis=0)).astype(np.float32) for each in sums)


def _tokens(tokens: np.ndarray, shares: np.ndarray, symmetries: np.ndarray) -> np.ndarray:
    """The network's features on 3×3 cells of boxes, given as `shares` of the scene's sides."""
    boxes = shares * np.tile(tokens.shape[1:], 2)
    cells = np.stack([resample(plane, boxes, (3, 3)) for plane in tokens], axis=1)
    return turned_crops(cells, symmetries).reshape(len(boxes), -1)

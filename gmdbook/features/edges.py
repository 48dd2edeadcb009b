"""A feature map of edges and colours whose edges do not depend on the local contrast."""

import math

import numpy as np
from scipy.ndimage import uniform_filter

from gmdbook.compute.jit import as_float32
from gmdbook.compute.simd import LANES
from gmdbook.estimator import with_parameters
from gmdbook.features.maps import FeatureMap
from gmdbook.images.orientation_maps import from_lanes, orientation_maps


@with_parameters
class EdgeMap(FeatureMap):
    """For each square of `cell` pixels: each channel's gradient orientations, and its mean.

    The orientations are divided by their length over the 3×3 cells around (2.1), so a dim object
    beside a bright one looks the same. Images must have values of order 1, and sides that are
    multiples of `cell`. Edges with less energy than `faint` are noise, and are not amplified.

    >>> EdgeMap(cell=3).apply(np.zeros((1, 12, 18, 3), np.float32)).shape
    (1, 4, 6, 31)
    """

    cell: int = 3
    n_directions: int = 8
    faint: float = 0.05

    def apply(self, images: np.ndarray) -> np.ndarray:
        planes = images[:, None] if images.ndim == 3 else np.moveaxis(images, 3, 1)
        count, channels, height, width = planes.shape
        rows, cols = height // self.cell, width // self.cell
        edges = self._orientations(planes.reshape(-1, height, width))
        edges = edges.reshape(count, channels, rows, cols, self.n_directions)
        energy = np.einsum("ncijk,ncijk->nij", edges, edges)
        length = np.sqrt(uniform_filter(energy, (1, 3, 3), mode="nearest") + np.float32(self.faint))
        middle = slice(self.cell // 2, None, self.cell)
        colours = np.moveaxis(planes[:, :, middle, middle], 1, 3)
        maps = np.empty((count, rows, cols, (self.n_directions + 2) * channels + 1), np.float32)
        for channel in range(channels):
            part = maps[..., self.n_directions * channel : self.n_directions * (channel + 1)]
            np.divide(edges[:, channel], length[..., None], out=part)
        # Each sign has a feature of its own, so that a linear filter can prefer middling colours.
        rest = maps[..., self.n_directions * channels :]
        rest[..., :channels] = np.sqrt(np.maximum(colours, 0)) / 3
        rest[..., channels:-1] = np.sqrt(np.maximum(-colours, 0)) / 3
        rest[..., -1] = np.log(length) / 3
        return maps

    def _orientations(self, planes: np.ndarray) -> np.ndarray:
        """(n, rows, columns, directions). The loop takes 16 planes at once, so few are cut up."""
        count, height, width = planes.shape
        cell, rows, cols = self.cell, height // self.cell, width // self.cell
        bands = max(1, min(LANES // count, rows // 4))
        step, halo = math.ceil(rows / bands), 2 * (bands > 1)
        if halo:
            lines = np.arange(-halo * cell, (step + halo) * cell)
            lines = (lines + step * cell * np.arange(bands)[:, None]).clip(0, height - 1)
            planes = planes[:, lines].reshape(count * bands, -1, width)
        grid = step + 2 * halo, cols
        lanes = orientation_maps(as_float32(planes), grid, self.n_directions, "linear", False)
        maps = from_lanes(lanes, len(planes)).reshape(count, bands, *grid, self.n_directions)
        return maps[:, :, halo : halo + step].reshape(count, -1, cols, self.n_directions)[:, :rows]

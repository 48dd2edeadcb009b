"""Oriented energies: how strongly edges, lines and spots of each direction show in each cell."""

import numpy as np

from gmdbook.compute.jit import compiled, inner
from gmdbook.compute.simd import LANES, load, maximum, minimum, splat, sqrt, store
from gmdbook.errors import check_count, check_number
from gmdbook.estimator import with_parameters
from gmdbook.features.maps import FeatureMap
from gmdbook.images.resizing import resize

#: Filters see a cell as this many pixels on each side, whatever its size in the image.
CELL = 4
#: Shares of the image's mean under which grey, colour and contrast are taken for noise.
_FLOORS = 0.2, 0.3, 0.002
#: Log colour varies far less than log contrast, and would otherwise hardly count in a distance.
_COLOUR_WEIGHT = 6.0
#: Binomial weights over neighbouring cells. Fewer would let a texture's grain through.
_POOLING = np.array([1, 6, 15, 20, 15, 6, 1], np.float32) / 64


@with_parameters
class OrientedEnergies(FeatureMap):
    """Log contrast of edges in 6 directions, lines in 8 and spots of 2 sizes, and log colour.

    The filters are first and second derivatives of Gaussians, applied to the logarithm of
    brightness, so exposure and soft shadows do not change them. Their positive and negative
    responses are pooled apart, which tells a dark crack from a bright scratch.

    Parameters
    ----------
    cell : the side of a cell in pixels, at least 4. The filters grow with it.
    black : the value of no light.

    The map is (n, height / cell, width / cell, 32 + channels).

    >>> image = np.random.default_rng(0).uniform(50, 100, (1, 32, 48))
    >>> energies = OrientedEnergies(cell=8).fit(image)
    >>> energies.apply(image).shape
    (1, 4, 6, 33)
    >>> bool(np.allclose(energies.apply(image), energies.apply(2 * image), atol=1e-3))
    True
    """

    cell: int = CELL
    black: float = 0.0

    def _fit(self, images: np.ndarray) -> None:
        check_count("cell", self.cell, CELL)
        check_number("black", self.black)
        self.filters_, self.floors_, self.pooling_ = filter_bank(), _FLOORS, _POOLING
        self.colour_weight_ = _COLOUR_WEIGHT

    def apply(self, images: np.ndarray) -> np.ndarray:
        images = images.reshape(*images.shape[:3], -1)
        channels = images.shape[3]
        rows, cols = (max(1, round(side / self.cell)) for side in images.shape[1:3])
        grey_floor, colour_floor, contrast_floor = self.floors_
        maps = np.empty((len(images), rows, cols, 2 * LANES + channels), np.float32)
        energies, spare = np.empty((2, rows, cols, 2 * LANES), np.float32)
        for image, out in zip(images, maps, strict=True):
            light = resize(image, (CELL * rows, CELL * cols), channels=True)
            light -= np.float32(self.black)
            np.maximum(light, 0, out=light)
            light /= light.mean() or 1
            total = sum(light[..., channel] for channel in range(channels))
            grey = np.log(total / np.float32(channels) + np.float32(grey_floor))
            _filter(np.pad(grey, len(self.filters_) // 2, "edge").ravel(), self.filters_, energies)
            _pool(energies, self.pooling_, np.float32(contrast_floor), spare)
            out[..., : 2 * LANES] = np.log(energies, out=spare)
            colours = resize(light, (rows, cols), channels=True)
            out[..., 2 * LANES :] = self.colour_weight_ * np.log(colours + colour_floor)
        return maps


@with_parameters
class LogColours(FeatureMap):
    """The last features of `OrientedEnergies` alone: each cell's log colour, whatever the exposure.

    The map is (n, height / cell, width / cell, channels). No light is at 0.

    >>> image = np.ones((1, 16, 16, 3))
    >>> LogColours(cell=8).fit(image).apply(image).shape
    (1, 2, 2, 3)
    """

    cell: int = 2 * CELL

    def _fit(self, images: np.ndarray) -> None:
        check_count("cell", self.cell)
        self.floor_, self.weight_ = _FLOORS[1], _COLOUR_WEIGHT

    def apply(self, images: np.ndarray) -> np.ndarray:
        rows, cols = (max(1, round(side / self.cell)) for side in images.shape[1:3])
        light = resize(images.reshape(*images.shape[:3], -1), (rows, cols), channels=True).clip(0)
        exposures = np.array([each.mean() or 1 for each in light], np.float32)
        return self.weight_ * np.log(light / exposures[:, None, None, None] + self.floor_)


def filter_bank() -> np.ndarray:
    """The 16 filters, (11, 11, 16). Each answers a perfect match of contrast 1 with 1.

    They are narrow and long, so that a faint crack adds up along its length.
    """
    y, x = np.mgrid[-5:6, -5:6]

    def turned(angle: float, length: float) -> tuple[np.ndarray, np.ndarray]:
        across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        return across, np.exp(-((across / 0.7) ** 2 + (along / length) ** 2) / 2)

    def peak(squares: np.ndarray, bell: np.ndarray) -> np.ndarray:
        return bell * (np.average(squares, weights=bell) - squares)

    edges = [np.multiply(*turned(angle, 2)) for angle in np.arange(6) * np.pi / 6]
    lines = [peak(u * u, bell) for u, bell in (turned(a, 3) for a in np.arange(8) * np.pi / 8)]
    spots = [peak(x * x + y * y, np.exp(-(x * x + y * y) / (2 * s * s))) for s in (0.6, 1.3)]
    filters = np.stack(edges + lines + spots, axis=-1)
    return (2 * filters / np.abs(filters).sum(axis=(0, 1))).astype(np.float32)


@compiled
def _filter(pixels: np.ndarray, filters: np.ndarray, out: np.ndarray) -> None:
    """Write each cell's mean squared positive and negative responses to `out` (rows, cols, 32).

    `pixels` is the padded image, flat. A lane is a filter, and a cell's row is done at once.
    """
    rows, cols, taps = out.shape[0], out.shape[1], len(filters)
    stride, one = CELL * cols + taps - 1, np.uint64(1)
    for row in range(rows):
        for col in range(cols):
            above = below = splat(0.0)
            for y in range(CELL * row, CELL * (row + 1)):
                a = b = c = d = splat(0.0)
                for i in range(taps):
                    # Unsigned indices spare numba's test for negative ones.
                    at = np.uint64((y + i) * stride + CELL * col)
                    for j in range(taps):
                        weights = load(filters, (i * taps + j) * LANES)
                        a = a + weights * pixels[at]
                        at += one
                        b = b + weights * pixels[at]
                        c = c + weights * pixels[at + one]
                        d = d + weights * pixels[at + one + one]
                for response in (a, b, c, d):
                    high, low = maximum(response, 0.0), minimum(response, 0.0)
                    above, below = above + high * high, below + low * low
            start = (row * cols + col) * 2 * LANES
            store(out, start, above * (1 / CELL**2))
            store(out, start + LANES, below * (1 / CELL**2))


@compiled
def _pool(energies: np.ndarray, weights: np.ndarray, floor: float, spare: np.ndarray) -> None:
    """Replace `energies` by the root of their weighted mean over nearby cells, plus `floor`."""
    rows, cols, depth = energies.shape
    _smooth(energies, weights, 1, rows, cols * depth, spare)
    _smooth(spare, weights, rows, cols, depth, energies)
    for at in range(0, energies.size, LANES):
        store(energies, at, sqrt(load(energies, at)) + floor)


@inner
def _smooth(
    values: np.ndarray, weights: np.ndarray, count: int, length: int, step: int, out: np.ndarray
) -> None:
    """Smooth `values`, read as (count, length, step), along the middle. The ends repeat."""
    for line in range(0, count * length, length):
        for place in range(length):
            for at in range(0, step, LANES):
                total = splat(0.0)
                for tap in range(len(weights)):
                    near = min(max(place + tap - len(weights) // 2, 0), length - 1)
                    total = total + load(values, (line + near) * step + at) * weights[tap]
                store(out, (line + place) * step + at, total)

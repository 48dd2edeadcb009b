"""Estimating a scene's background: its grey, its noise, and which way ink departs from it.

The background, on a page the bare paper, is a morphological opening: what is left when everything
narrower than a square is taken off. That follows the edge of a shadow, and leaves glare in the
background, where a smooth surface would take both for ink.
"""

import math

import numpy as np
from scipy import ndimage

from gmdbook.detection.tuning import BackgroundTuning
from gmdbook.images.resizing import resize

#: The median of the absolute value of Gaussian noise, in standard deviations.
_MEDIAN_DEVIATION = 0.6745
#: The share of white noise's standard deviation that `smoothed` leaves: 1 / 2√π.
_SMOOTHING = 0.282


def plane_background(
    scene: np.ndarray, widest: float, tuning: BackgroundTuning, sign: float = 0
) -> tuple[np.ndarray, float, float]:
    """The background of a checked grey `scene` in which no square of side `widest` is all ink.

    Also the ink's `sign`, -1 if it is dark, and the standard deviation of the `smoothed` paper.
    """
    smooth, widest = smoothed(scene), max(widest, tuning.smallest_square)
    sign = sign or _ink_sign(smooth, widest, tuning)
    if max(scene.shape) < 2 * tuning.smallest_square:
        # One object may fill this scene, and leave only single pixels bare.
        level, spread = _bare_level(sign * scene.ravel(), 0)
        return np.full_like(scene, sign * level), sign, _SMOOTHING * spread
    smooth *= np.float32(sign)
    # Smoothing has moved the edge of a shadow by two pixels, which must not stand out as a stroke.
    grey = _opened(smooth, _square_side(smooth[::2, ::2], widest, tuning), growth=2)
    # An odd step does not keep to the same columns.
    sample = np.s_[:: max(1, scene.size // tuning.sample) | 1]
    under = grey.ravel()[sample]
    # The opening runs along the noise's troughs, and the bare pixels tell how far.
    offset, noise = _bare_level(smooth.ravel()[sample] - under, 0)
    grain, specks = _white_noise(scene, tuning.sample)
    raw_offset, spread = _bare_level(sign * scene.ravel()[sample] - under, grain)
    # Smoothing spreads dense writing over all the paper, where single pixels still show it bare.
    if noise > max(spread, 1.5 * _SMOOTHING * specks):
        offset, noise = raw_offset, max(spread, _SMOOTHING * specks)
    grey += np.float32(offset)
    grey *= np.float32(sign)
    # Float32 keeps seven digits.
    return grey, sign, max(noise, 1e-6 * float(np.abs(under).max()))


def median_background(scene: np.ndarray, widest: float) -> np.ndarray:
    """A rough background for dark and light ink alike: medians over twice `widest`."""
    # Nine cells span the window. Smaller ones than 12 pixels would only cost time.
    side = max(12, round(widest / 4))
    first = np.minimum(side, scene.shape) // 2
    border = np.median(np.concatenate([scene[[0, -1]], scene[:, [0, -1]]], axis=None))
    cells = scene[first[0] :: side, first[1] :: side]
    # An object may fill most of a small scene, whose border then has the last word.
    mode = "mirror" if max(cells.shape) > 9 else "constant"
    return resize(ndimage.median_filter(cells, 9, mode=mode, cval=border), scene.shape)


def smoothed(image: np.ndarray, width: float = 1.0) -> np.ndarray:
    """`image` under a Gaussian of this `width` in pixels."""
    return ndimage.gaussian_filter(image, width, truncate=2.5)


def nearby_peaks(image: np.ndarray, side: int, cells: int) -> np.ndarray:
    """For each square of `side` pixels, the highest value in the `cells` × `cells` around it."""
    for axis in (1, 0):
        image = np.maximum.reduceat(image, np.arange(0, image.shape[axis], side), axis)
    return ndimage.maximum_filter(image, cells)


def _ink_sign(smooth: np.ndarray, widest: float, tuning: BackgroundTuning) -> float:
    """1 if the grey values around most edges are skewed towards light, and else -1.

    Ink is the minority around its own edges, and writing has far longer ones than glare or holes.
    The edge of a shadow has as much on one side as on the other, and does not count.
    """
    step = math.ceil(math.sqrt(smooth.size / (4 * tuning.sample)))
    here = smooth[:-1:step, :-1:step]
    slopes = np.hypot(smooth[1::step, :-1:step] - here, smooth[:-1:step, 1::step] - here)
    if not slopes.any():
        return -1.0
    # Noise seldom reaches three times its median slope, and dense writing may never.
    weights = np.cumsum(
        slopes * (slopes >= min(3 * np.median(slopes), slopes.max() / 2)), dtype=float
    )
    drawn = np.searchsorted(weights, weights[-1] * (np.arange(tuning.edges) + 0.5) / tuning.edges)
    rows, cols = step * np.array(np.unravel_index(drawn, slopes.shape))[..., None, None]
    vote = 0.0
    # Grids of 9×9 pixels look at ever wider strokes. The wide ones see more that is not their own.
    for spacing in 2 ** np.arange(1, max(2, math.ceil(math.log2(widest / 2)))):
        offsets = spacing * np.arange(-4, 5)
        at = np.ravel_multi_index((rows + offsets[:, None], cols + offsets), smooth.shape, "clip")
        around = smooth.ravel()[at].reshape(tuning.edges, -1)
        skews = (around.mean(axis=1) - np.median(around, axis=1)) / (around.std(axis=1) + 1e-30)
        vote += skews.sum() / spacing
    return 1.0 if vote > 0 else -1.0


def _square_side(halved: np.ndarray, widest: float, tuning: BackgroundTuning) -> float:
    """The least side that takes off all sharp ink. A larger square would leave shadows out too."""
    coarse = _opened(halved, widest / 2)
    side, limit = tuning.smallest_square, tuning.sharp * (halved - coarse).max()
    while tuning.square_margin * side < widest:
        # An edge that the largest square leaves too is a shadow's.
        edges = _rises(_opened(halved, side / 2), limit, tuning.edge // 2)
        if not (edges & ~_rises(coarse, limit / 2, tuning.edge // 2)).any():
            return tuning.square_margin * side
        side *= 2
    return widest


def _rises(image: np.ndarray, limit: float, step: int) -> np.ndarray:
    """Where `image` changes by more than `limit` within `step` pixels."""
    here = image[:-step, :-step]
    return np.maximum(abs(image[step:, :-step] - here), abs(image[:-step, step:] - here)) > limit


def _opened(image: np.ndarray, side: float, growth: int = 0) -> np.ndarray:
    """`image` without all that is light and narrower than `side`. The rest grows by `growth`."""
    # With this margin a slope runs on to the border.
    reach = max(1, min(round(side / 2), max(image.shape)))
    padded = np.pad(image, reach, "edge")
    ndimage.minimum_filter(padded, 2 * reach + 1, output=padded, mode="nearest")
    ndimage.maximum_filter(padded, 2 * (reach + growth) + 1, output=padded, mode="nearest")
    return padded[reach:-reach, reach:-reach]


def _bare_level(values: np.ndarray, least_spread: float) -> tuple[float, float]:
    """The median and the standard deviation of the lowest mode of `values`, which is bare paper."""
    # A Gaussian's 5% and 25% points lie one deviation apart, and ink seldom covers three quarters.
    low, level = np.quantile(values, [0.05, 0.25])
    spread = max(level - low, least_spread)
    for _ in range(6):
        bare = values[np.abs(values - level) <= 2.5 * spread]
        if not len(bare):
            break
        # A Gaussian that is cut at 2.5 deviations keeps 0.955 of its width.
        level, spread = np.median(bare), max(bare.std() / 0.955, least_spread)
    return float(level), float(spread)


def _white_noise(scene: np.ndarray, sample: int) -> tuple[float, float]:
    """The standard deviation of white noise, from the 2×2 checker pattern, which strokes lack.

    The first estimate is by the median, and the second by the mean square, which sees specks too.
    """
    step = max(1, scene.size // sample)
    checks = np.diff(scene[1::step] - scene[:-1:step], axis=1) / 2
    if not checks.size:
        return 0.0, 0.0
    return float(np.median(np.abs(checks))) / _MEDIAN_DEVIATION, float(checks.std(dtype=float))

"""Taking the lines of ruled and squared paper out of a scene's ink, and mending what they cross."""

import numpy as np
from scipy import ndimage

from gmdbook.detection.pieces import TOUCHING
from gmdbook.detection.tuning import BackgroundTuning


def erase_rulings(ink: np.ndarray, least: float, longest: float, tuning: BackgroundTuning) -> None:
    """Erase from `ink` the lines stronger than `least` and longer than the `longest` object."""
    for view in ink, ink.T:
        length = min(max(longest, tuning.shortest_ruling), tuning.across * view.shape[1])
        if length > tuning.straight and (slope := _ruling_slope(view > least, tuning)) is not None:
            # Moving each column by whole pixels levels the lines, and is undone exactly.
            drops = np.rint(slope * np.arange(view.shape[1])).astype(int)
            level = np.zeros((len(view) + np.ptp(drops), view.shape[1]), np.float32)
            runs = [
                (np.s_[drops.max() - drop :], np.flatnonzero(drops == drop))
                for drop in np.unique(drops)
            ]
            for rows, cols in runs:
                level[rows][: len(view), cols[0] : cols[-1] + 1] = view[:, cols[0] : cols[-1] + 1]
            _erase_level_lines(level, least, length, tuning, jagged=slope != 0)
            for rows, cols in runs:
                view[:, cols[0] : cols[-1] + 1] = level[rows][: len(view), cols[0] : cols[-1] + 1]


def _ruling_slope(inked: np.ndarray, tuning: BackgroundTuning) -> float | None:
    """The slope at which most straight probes lie wholly on ink, or None if none does."""
    reach = min(tuning.probe, inked.shape[1] * 3 // 4)
    spots = np.flatnonzero(inked[:, :-reach])
    rows, cols = np.divmod(spots[:: len(spots) // tuning.probes | 1], inked.shape[1] - reach)
    # A solid object is no line.
    offsets = np.multiply.outer(tuning.beside, [[-1], [1]])
    thin = (~inked[(rows + offsets).clip(0, len(inked) - 1), cols]).all(axis=1).any(axis=0)
    rows, cols = rows[thin], cols[thin]
    drops = range(-tuning.most_drop, tuning.most_drop + 1)
    tried = np.array(sorted(drops, key=abs)) / tuning.probe
    slopes, probes = np.indices((len(tried), len(rows))).reshape(2, -1)
    for along in range(reach, 0, -4):
        down = rows[probes] + np.rint(tried * along).astype(int)[slopes]
        on_ink = inked[down.clip(0, len(inked) - 1), cols[probes] + along]
        slopes, probes = slopes[on_ink], probes[on_ink]
        if not len(probes):
            return None
    return float(tried[np.bincount(slopes).argmax()])


def _erase_level_lines(
    ink: np.ndarray, least: float, length: float, tuning: BackgroundTuning, jagged: bool
) -> None:
    on_line = ndimage.maximum_filter1d(ink > least, 3, axis=0)
    on_line = ndimage.grey_opening(on_line, (1, tuning.straight), mode="constant")
    numbers = ndimage.label(on_line, TOUCHING)[0]
    boxes, (steady, unsteady) = ndimage.find_objects(numbers), tuning.wavering
    if any(cols.stop - cols.start >= length for _, cols in boxes):
        # The paper is ruled, so shorter lines are those that a shadow breaks or a border cuts.
        length = min(length, tuning.shortest_ruling)
    for number, (rows, cols) in enumerate(boxes, 1):
        if (extent := cols.stop - cols.start) < length:
            continue
        # The tolerance of a pixel has made each line two pixels thicker.
        thickness = int(np.median((numbers[rows, cols] == number).sum(axis=0)))
        if extent < tuning.slender * (thickness - 2):
            continue
        around = np.s_[max(rows.start - thickness, 0) : rows.stop + thickness, cols]
        line, strip = numbers[around] == number, ink[around]
        # Where it is much thicker, a stroke runs along it.
        line &= ~ndimage.grey_opening(line, (thickness + 3, 1), mode="constant")
        # A line that was moved by whole pixels hops between two rows.
        own = ndimage.maximum_filter1d(strip, 5 if jagged else 1, axis=0)
        for row in np.flatnonzero(line.any(axis=1)):
            own[row] = ndimage.median_filter(own[row], 2 * tuning.straight + 1)
        own *= line
        # A thin line's strength wavers as it passes between pixels, as far upwards as downwards.
        low, usual = np.quantile((strip * line).max(axis=0), [0.1, 0.5])
        wavering = min(steady + 2 * (usual - low) / max(usual, least), unsteady)
        margin = np.maximum(wavering * ndimage.maximum_filter1d(own, 5, axis=0), 3 * least)
        # A stroke is clearly darker than the line, or goes on at both sides, up to 45° aslant.
        erased = line & (strip < own + margin)
        rest = ndimage.maximum_filter1d(np.where(erased, 0, strip), thickness - 2 | 1, axis=1)
        bridged = ndimage.grey_closing(rest, (thickness + 2 | 1, 1))
        strip[erased] = np.minimum(strip, bridged)[erased]

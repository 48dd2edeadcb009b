"""Choosing how far a place may look for its match, on defects painted into held-out images."""

import dataclasses
import math

import numpy as np
from scipy.special import expit

from gmdbook.anomaly.painting import KINDS, paint_defect
from gmdbook.anomaly.references import sample_of_groups
from gmdbook.anomaly.scales import energies, held_out_peaks
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.features.energies import CELL
from gmdbook.images.resizing import resize

#: Shares of the image's side: for aligned parts, for loosely placed ones, and for textures.
RADII = (1 / 12, 1 / 3, math.inf)
#: Defects that each radius is tried on, and the most images that the trial learns from.
_TRIALS, _MOST_IMAGES = 64, 128
#: The side at which the trial runs: 32 cells.
_SIDE = 128
#: So many images of that side are described at a time, and stay in the cache.
_BATCH = 8
#: A wider radius cannot see what is merely out of place, so it must win by this much.
_MARGIN = 0.01


def choose_radius(pictures: np.ndarray, groups: np.ndarray) -> float:
    """The one of `RADII` that best tells painted copies of good `pictures` from the pictures."""
    merits = radius_merits(pictures, groups)
    return RADII[int(np.argmax(merits - _MARGIN * np.arange(len(RADII))))]


def radius_merits(pictures: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each of `RADII`, about the share of (painted, good) pairs that it puts in order."""
    chosen = sample_of_groups(groups, _MOST_IMAGES)
    groups = np.unique(groups[chosen], return_inverse=True)[1]
    factor = min(1, _SIDE / math.sqrt(math.prod(pictures.shape[1:3])))
    height, width = (CELL * max(1, round(side * factor / CELL)) for side in pictures.shape[1:3])
    images = resize(pictures[chosen], (height, width), pictures.ndim == 4)

    rng, description = np.random.default_rng(0), dataclasses.replace(energies(0), smoothing=1.0)
    sources = np.resize(rng.permutation(len(images)), _TRIALS)
    kinds = np.resize(KINDS, _TRIALS).tolist()
    painted = [paint_defect(images[n], k, rng)[0] for n, k in zip(sources, kinds, strict=True)]
    both, count = np.concatenate([images, painted]), len(images)
    batches = [both[part] for part in blocks(len(both), _BATCH)]
    maps = np.concatenate(map_threads(description.maps, batches, "Choosing the radius"))
    description = description.allowing_for(maps)
    owners, good = np.r_[groups, groups[sources]], np.arange(len(maps)) < count

    def merit(radius: float) -> float:
        peaks = held_out_peaks(maps, owners, good, description, radius)
        # A soft step, half a standard deviation wide, is steadier than counting.
        return float(expit(2 * (peaks[count:, None] - peaks[:count])).mean())

    return np.array([merit(radius) for radius in RADII])

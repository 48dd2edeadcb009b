"""How a distance behaves as an image moves (Figures 9.6–9.9)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr
from scipy import ndimage

from gmdbook.distances.base import Distance
from gmdbook.errors import GmdbookError, check_number
from gmdbook.inputs.arrays import need_pixels
from gmdbook.inputs.training import check_training
from gmdbook.search.pairwise import pairwise_distances


def distance_against_shift(
    X: Any, y: Any, distance: Distance, shifts: Iterable[float] = range(7), background: Any = None
) -> xr.DataArray:
    """Shift images (n, height, width) to the right, and measure them against the unshifted ones.

    The result is the mean distance over (to, shift): to "itself", and to the nearest image of
    "another class". Where the curves cross, the distance stops recognising a shifted image.

    >>> from gmdbook import Distortion
    >>> dots = np.zeros((2, 5, 9))
    >>> dots[0, 0, 2] = dots[1, 4, 2] = 1
    >>> distance_against_shift(dots, [0, 1], Distortion(r=1), [0, 1, 2]).sel(to="itself").values
    array([0., 0., 1.])
    """
    training = check_training(X, y, None, None, background)
    if len(training.classes) < 2:
        raise GmdbookError("y must hold two or more classes.")
    images = training.rows[:].reshape(-1, *need_pixels(training.image_shape, "A shift"))
    strangers, grey = training.labels[:, None] != training.labels, training.background
    steps = [check_number("Each of shifts", shift) for shift in shifts]
    means = np.empty((2, len(steps)))
    for column, shift in enumerate(steps):
        moved = ndimage.shift(images, (0, 0, shift), order=1, mode="grid-constant", cval=grey)
        found = pairwise_distances(moved, images, distance, background=grey)
        nearest = np.where(strangers, found, np.inf).min(axis=1)
        means[:, column] = found.diagonal().mean(), nearest.mean()
    return xr.DataArray(means, {"to": ["itself", "another class"], "shift": steps}, name="distance")

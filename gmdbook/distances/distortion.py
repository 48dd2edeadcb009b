"""The image distortion model (§5.2), and its form with gradients and a local context."""

import dataclasses
import math
from typing import Any

import numpy as np

from gmdbook.distances.base import Distance, Metric, need_plain_pixels
from gmdbook.distances.distortion_metric import DistortedTangentMetric, DistortionMetric
from gmdbook.distances.space import Space
from gmdbook.distances.tangent import Tangent
from gmdbook.errors import GmdbookError, check_choice, check_count, check_number
from gmdbook.inputs.arrays import need_pixels

MOST_R = 16
MOST_CONTEXT = 8


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Distortion(Distance):
    """The squared distance that remains when each pixel finds its best match nearby (5.16)–(5.19).

    On grey values alone it can erase thin strokes. For digits, faces and most other images use
    ``Distortion(r=2, context=1, gradients=True)`` (Keysers, Deselaers, Gollan and Ney, 2007).

    Parameters
    ----------
    r : how far a pixel may move along each axis, from 0 to 16. A fractional r adds ±r to the whole
        steps, by bilinear interpolation. Zero gives the Euclidean distance.
    delta : the cost of a move, for each squared pixel of its length (5.18).
    threshold : the most that one pixel's squared difference may add (5.19). Like `delta` it is in
        squared units of what is compared, before any variance weight.
    context : a pixel moves with this many neighbours on each side, from 0 to 8; 1 is a 3×3 patch.
        A pixel's cost is shared among the patches that hold it, so the units stay the same.
    gradients : compare the two Sobel derivatives, in grey values a pixel, and not the grey values.
    tangent : a `Tangent`, or its side, that registers the reference first (§5.2.2).
    direction : "forward" (the observation's pixels search the reference), "reverse", or their
        "sum", which is symmetric. `gmdbook.align` always shows the forward match.
    normalize : stretch each image's grey values over 0 to 1, and divide gradients by the root of
        their length. Exposure and contrast then do not matter, and the distance has no unit.
    costs : a further cost for each move (5.17), over (down, right) in the order of `steps`, as
        `gmdbook.learn_distortion_costs` finds it.

    Examples
    --------
    >>> dot, moved = np.zeros((2, 1, 5, 5))
    >>> dot[0, 2, 2] = moved[0, 2, 3] = 1
    >>> [Distortion(r, delta)(moved, dot).item() for r, delta in [(0, 0), (1, 0), (1, 0.25)]]
    [2.0, 0.0, 0.5]
    """

    r: float = 1.0
    delta: float = 0.0
    threshold: float | None = None
    context: int = 0
    gradients: bool = False
    tangent: Any = None
    direction: str = "forward"
    normalize: bool = False
    costs: Any = None

    def __post_init__(self) -> None:
        check_number("r", self.r, least=0, most=MOST_R)
        check_number("delta", self.delta, least=0)
        if self.threshold is not None:
            check_number("threshold", self.threshold, above=0)
        check_count("context", self.context, 0, MOST_CONTEXT)
        for name in ("gradients", "normalize"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise GmdbookError(f"{name} must be True or False; got {getattr(self, name)!r}.")
        check_choice("direction", self.direction, ("forward", "reverse", "sum"))
        if not (self.tangent is None or isinstance(self.tangent, Tangent)):
            sides = ("reference", "observation", "both")
            check_choice("tangent, unless None or a gb.Tangent,", self.tangent, sides)
            object.__setattr__(self, "tangent", Tangent(self.tangent))
        if self.costs is not None:
            object.__setattr__(self, "costs", self._checked_costs())

    @property
    def steps(self) -> np.ndarray:
        """The moves along one axis, rising from -r to r."""
        whole = math.floor(self.r)
        return np.union1d(np.arange(-whole, whole + 1), [-float(self.r), float(self.r)])

    def bind(self, space: Space) -> Metric:
        need_plain_pixels(space, self)
        need_pixels(space.image_shape, self)
        kind = DistortionMetric if self.tangent is None else DistortedTangentMetric
        return kind(space, self)

    def _checked_costs(self) -> np.ndarray:
        side, given = len(self.steps), np.asarray(self.costs)
        numbers = given.dtype.kind in "iuf" and (np.isfinite(given) & (given >= 0)).all()
        if given.shape != (side, side) or not numbers:
            raise GmdbookError(
                f"With r={self.r:g}, costs must be {side} × {side} finite numbers, none negative."
            )
        costs = given.astype(np.float64)
        costs.flags.writeable = False
        return costs

"""The space in which a distance is measured: pixels, weighted or projected."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from gmdbook.compute.jit import as_float32, compiled
from gmdbook.compute.products import pack, product
from gmdbook.compute.simd import LANES, aligned_empty, load, padded, store
from gmdbook.errors import GmdbookError
from gmdbook.images.channels import n_channels
from gmdbook.inputs.arrays import Rows, Shape, as_numbers, check_rows, even_sample
from gmdbook.inputs.background import Background, find_background
from gmdbook.values import Record

#: Squares of smaller differences vanish in float32.
_SMALLEST_SPREAD = 1e-15


@dataclasses.dataclass(frozen=True, eq=False)
class Space(Record):
    """The map ``x → weights · (matrix @ (x - centre))``, with what is known about the pixels.

    Attributes
    ----------
    centre : (features,). It changes no distance, but keeps float32 products accurate.
    matrix : (dimensions, features), or None if there is no projection and no full covariance.
    weights : (dimensions,) inverse standard deviations, or None.
    log_gain : -½ log det Σ of the covariance that the map whitens.
    """

    centre: np.ndarray
    image_shape: Shape | None = None
    background: Background = 0.0
    matrix: np.ndarray | None = None
    weights: np.ndarray | None = None
    log_gain: float = 0.0

    @classmethod
    def around(cls, rows: Rows, image_shape: Shape | None, background: Background) -> Self:
        """The plain space of `rows`, in their own units."""
        sample = rows[even_sample(len(rows), 64)]
        if np.ptp(sample[0]) < _SMALLEST_SPREAD and 0 < np.ptp(sample) < _SMALLEST_SPREAD:
            raise GmdbookError(f"X varies by less than {_SMALLEST_SPREAD:g}: scale it up.")
        # With no finer digits than the largest values have, it comes off those without rounding.
        # The spacing of zero is subnormal, which other libraries may have the processor flush.
        step = np.spacing(np.abs(sample).max(axis=0, initial=1e-30))
        centre = np.rint(sample.sum(axis=0, dtype=np.float64) / len(sample) / step) * step
        return cls(centre.astype(np.float32), image_shape, background)

    @property
    def dimensions(self) -> int:
        """The length of a mapped vector."""
        return len(self.centre if self.matrix is None else self.matrix)

    @property
    def channels(self) -> int:
        """How many of a row's values belong to each pixel."""
        return n_channels(self.image_shape)

    def projected(self, components: np.ndarray) -> Self:
        """This space followed by `components` (new dimensions, dimensions)."""
        matrix = np.asarray(components, np.float64) * (1 if self.weights is None else self.weights)
        matrix = matrix if self.matrix is None else matrix @ self.matrix
        return dataclasses.replace(self, matrix=matrix.astype(np.float32), weights=None)

    def whitened(self, variances: Any) -> Self:
        """The space of the Mahalanobis distance (1.20) for one variance, or one per dimension."""
        weights = np.broadcast_to(np.asarray(variances, np.float64) ** -0.5, self.dimensions)
        gain = self.log_gain + float(np.log(weights).sum())
        weights = weights * (1 if self.weights is None else self.weights)
        return dataclasses.replace(self, weights=weights.astype(np.float32), log_gain=gain)

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Map `rows` (n, features) to (n, dimensions), on the calling thread."""
        return self.directions(rows - self.centre)[:, : self.dimensions]

    def directions(self, vectors: np.ndarray) -> np.ndarray:
        """Map differences or tangents (n, ≥ features) to (n, dimensions padded with zeros).

        Float32 `vectors` that are already padded may be overwritten.
        """
        source = as_float32(vectors)
        out = source
        if self.matrix is not None:
            source = product(source, self._panels)
        if self.matrix is not None or source.shape[1] != padded(self.dimensions):
            out = aligned_empty((len(source), padded(self.dimensions)))
        elif self.weights is None:
            return out
        _weigh(source, self._factors, out)
        return out

    @functools.cached_property
    def _panels(self) -> np.ndarray:
        assert self.matrix is not None
        return pack(self.matrix)

    @functools.cached_property
    def _factors(self) -> np.ndarray:
        ones = np.ones(self.dimensions, np.float32)
        return ones if self.weights is None else ones * self.weights


def check_pair(
    X: Any, references: Any, variances: Any = None, image_shape: Any = None, background: Any = None
) -> tuple[np.ndarray, np.ndarray, Space]:
    """The user's images and references as checked rows, and the space to compare them in."""
    rows, shape = check_rows(X, image_shape)
    stored, stored_shape = check_rows(references, image_shape, "references")
    if rows.shape[1] != stored.shape[1] or (shape and stored_shape and shape != stored_shape):
        raise GmdbookError(
            f"X holds images of shape {shape or rows.shape[1:]}, but references holds "
            f"{stored_shape or stored.shape[1:]}."
        )
    shape = shape or stored_shape
    space = Space.around(stored, shape, find_background(stored, shape, background))
    if variances is not None:
        values = as_numbers("variances", variances).ravel()
        if len(values) not in (1, rows.shape[1]) or not (np.isfinite(values) & (values > 0)).all():
            raise GmdbookError(f"variances must be 1 or {rows.shape[1]} finite positive numbers.")
        space = space.whitened(values)
    return rows, stored, space


@compiled
def _weigh(vectors: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    whole = len(factors) // LANES * LANES
    for n in range(len(vectors)):
        source, target = n * vectors.shape[1], n * out.shape[1]
        for at in range(0, whole, LANES):
            store(out, target + at, load(vectors, source + at) * load(factors, at))
        for at in range(whole, out.shape[1]):
            out[n, at] = vectors[n, at] * factors[at] if at < len(factors) else 0

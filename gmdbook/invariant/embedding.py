"""All views together on their principal axes, where neighbours are quick to find."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from gmdbook.compute.matrices import squared_lengths
from gmdbook.compute.products import pack, product
from gmdbook.distances.principal_axes import principal_axes
from gmdbook.inputs.arrays import even_sample
from gmdbook.invariant.byte_rows import ByteRows
from gmdbook.values import Record

# More axes, or more rows to find them from, did not lower the validation error on digits.
_DIMENSIONS = 320
_AXES_ROWS = 1280


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding(Record):
    """The views' `shares` of a distance, and orthonormal `axes` (dimensions, all features)."""

    shares: np.ndarray
    axes: ByteRows

    @classmethod
    def fit(cls, shares: np.ndarray, features: Sequence[np.ndarray]) -> Self:
        """Find the axes by one step of subspace iteration from a sample of the rows themselves."""
        chosen = even_sample(len(features[0]), _AXES_ROWS)
        rows = joined(shares, [part[chosen] for part in features])
        if rows.shape[1] <= _DIMENSIONS:
            return cls(shares, ByteRows.of(np.eye(rows.shape[1])))
        start = rows[even_sample(len(rows), _DIMENSIONS)]
        return cls(shares, ByteRows.of(principal_axes(rows, len(start), 1, start)))

    def place(self, features: Sequence[np.ndarray]) -> np.ndarray:
        """Points (n, dimensions + 1). The last coordinate is the length that the axes miss."""
        rows = joined(self.shares, features)
        along = product(rows, self._panels)[:, : len(self.axes)]
        left = np.maximum(squared_lengths(rows) - squared_lengths(along), 0)
        return np.column_stack([along, np.sqrt(left)])

    @cached_property
    def _panels(self) -> np.ndarray:
        return pack(self.axes.values())


def joined(shares: np.ndarray, features: Sequence[np.ndarray]) -> np.ndarray:
    """The views' `features` side by side, so that each has its share of a squared distance."""
    parts = zip(np.sqrt(shares).astype(np.float32), features, strict=True)
    return np.concatenate([factor * part for factor, part in parts], axis=1)

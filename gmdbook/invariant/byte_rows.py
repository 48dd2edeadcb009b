"""Features in one byte each, since they make up most of a model's file."""

import dataclasses
from typing import Self

import numpy as np

from gmdbook.values import Record

_LARGEST_CODE = np.iinfo(np.int8).max


@dataclasses.dataclass(frozen=True, eq=False)
class ByteRows(Record):
    """Rows as int8 `codes` (n, d), each in units of its own float32 step, `steps` (n, 1).

    Rounding moves a row by about 1% of its length, far less than a ridge smooths over.
    """

    codes: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, earlier: Self | None = None) -> Self:
        """`rows` (n, d) rounded, after any `earlier` ones."""
        steps = np.abs(rows).max(axis=1, keepdims=True).astype(np.float32) / _LARGEST_CODE
        codes = np.rint(rows / np.where(steps > 0, steps, 1)).astype(np.int8)
        if earlier is None:
            return cls(codes, steps)
        return cls(np.concatenate([earlier.codes, codes]), np.concatenate([earlier.steps, steps]))

    def __len__(self) -> int:
        return len(self.codes)

    def values(self) -> np.ndarray:
        """The rows in float32."""
        return self.codes * self.steps

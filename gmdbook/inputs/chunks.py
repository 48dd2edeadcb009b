"""Applying a model to any number of samples, a chunk at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gmdbook.compute.budgets import CHUNK_BYTES
from gmdbook.compute.mapped import pieces
from gmdbook.compute.workers import portions, spread
from gmdbook.inputs.arrays import to_rows

#: Larger chunks are no faster, and would leave the progress bar standing.
_CHUNK_SAMPLES = 8192


def map_chunks(
    function: Callable[[Any, np.ndarray], np.ndarray],
    model: Any,
    samples: np.ndarray,
    description: str,
    bytes_per_sample: int = 0,
    convert: Callable[..., np.ndarray] = to_rows,
) -> np.ndarray:
    """Join ``function(model, rows)`` over chunks of `samples`, which are never converted whole.

    ``convert(chunk, first=its start)`` checks a chunk and makes its rows. `bytes_per_sample` is
    what `function` needs, if that is more than a row. Chunks go to joblib's workers, if any.
    """
    size = CHUNK_BYTES // max(bytes_per_sample, 4 * np.size(samples[0]))
    parts = portions(len(samples), min(_CHUNK_SAMPLES, size))
    chunks = (convert(piece, first=part.start) for part, piece in pieces(samples, parts))
    return np.concatenate(list(spread(function, model, chunks, len(parts), description)))

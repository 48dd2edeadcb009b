"""The eight flips and quarter turns of a crop, as virtual copies (§6.1).

A symmetry is a number from 0 to 7. Its bits say: flip the rows, flip the columns, then transpose.
"""

import numpy as np


def turned_crops(crops: np.ndarray, symmetries: np.ndarray) -> np.ndarray:
    """Apply one of `symmetries` (n,) to each of the square `crops` (n, ..., side, side)."""
    result = crops.copy() if symmetries.any() else crops
    for symmetry in np.unique(symmetries[symmetries > 0]):
        chosen = symmetries == symmetry
        part = crops[chosen][..., :: -1 if symmetry & 1 else 1, :: -1 if symmetry & 2 else 1]
        result[chosen] = part.swapaxes(-1, -2) if symmetry & 4 else part
    return result


def turned_moves(moves: np.ndarray, symmetries: np.ndarray) -> np.ndarray:
    """What `moves` (n, 4) of boxes become in the turned crops."""
    flipped = moves * _signs(symmetries)
    return np.where(symmetries[:, None] & 4, flipped[:, [1, 0, 3, 2]], flipped)


def unturned_moves(moves: np.ndarray, symmetries: np.ndarray) -> np.ndarray:
    """The inverse of `turned_moves`."""
    return np.where(symmetries[:, None] & 4, moves[:, [1, 0, 3, 2]], moves) * _signs(symmetries)


def _signs(symmetries: np.ndarray) -> np.ndarray:
    return np.where(symmetries[:, None] & np.array([1, 2, 0, 0]), -1, 1)

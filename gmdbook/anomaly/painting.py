"""Painting defects into good images, so that settings can be tried without any bad ones."""

import numpy as np

from gmdbook.errors import check_choice

KINDS = ("crack", "stain", "misplaced", "missing")


def paint_defect(
    image: np.ndarray, kind: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A float32 copy of `image` (height, width[, channels]) with a random defect, and its mask.

    A "crack" is a thin dark line, a "stain" a patch of another shade, "misplaced" a patch taken
    from elsewhere in the image, and "missing" a patch that has lost its detail. Black must be 0.

    >>> good = np.random.default_rng(0).random((64, 64))
    >>> bad, mask = paint_defect(good, "crack", np.random.default_rng(1))
    >>> bool((bad[mask] < good[mask]).all())
    True
    """
    check_choice("kind", kind, KINDS)
    planes = np.atleast_3d(image).astype(np.float32)
    sides, side = np.array(planes.shape[:2]), np.sqrt(planes[..., 0].size)
    rows, cols = np.arange(sides[0])[:, None], np.arange(sides[1])
    (row, col), angle = rng.uniform(0.15, 0.85, 2) * sides, rng.uniform(0, np.pi)
    along = (rows - row) * np.sin(angle) + (cols - col) * np.cos(angle)
    across = (rows - row) * np.cos(angle) - (cols - col) * np.sin(angle)
    if kind == "crack":
        length, width = side * rng.uniform(0.08, 0.2), max(0.7, side / 250)
        across = across + 0.15 * length * np.sin(along / length * rng.uniform(1, 4))
        inside = np.minimum(width - np.abs(across), length - np.abs(along))
    else:
        length, width = side * rng.uniform(0.03, 0.08, 2)
        inside = (1 - np.hypot(along / length, across / width)) * min(length, width)
    # `inside` counts pixels from the defect's edge, which is one pixel soft.
    share = np.clip(inside + 0.5, 0, 1).astype(np.float32)[..., None]
    mask = share[..., 0] > 0.25
    other: np.ndarray
    if kind == "misplaced":
        other = np.roll(planes, (sides * rng.uniform(0.2, 0.8, 2)).astype(int), axis=(0, 1))
    elif kind == "missing":
        other = (share * planes).sum(axis=(0, 1)) / max(share.sum(), 1e-9)
    else:
        other = planes * np.asarray(rng.uniform(0.55, 0.85, planes.shape[2]), np.float32)
    return (planes + share * (other - planes)).reshape(np.shape(image)), mask

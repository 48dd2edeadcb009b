"""Small scenes of discs and rings that may touch, with their marks."""

import numpy as np
import pandas as pd

INKS = {"disc": (0.6, 0.1, 0.1), "ring": (0.1, 0.2, 0.6)}


def blobs(seed, shape=(96, 128), count=9, colour=True):
    """A noisy scene from 0 to 1, and a table of its boxes. A third of the objects are rings."""
    rng = np.random.default_rng(seed)
    scene, rows = rng.normal(0.2, 0.02, (*shape, 3)), []
    grid = np.indices(shape) + 0.5
    while len(rows) < count:
        radius = rng.integers(6, 10)
        centre = rng.integers(radius, np.subtract(shape, radius))
        if any(np.hypot(*(centre - other)) < radius + r - 1 for other, r, _ in rows):
            continue
        label, distance = "disc" if len(rows) % 3 else "ring", np.hypot(*(grid.T - centre).T)
        inside = (distance < radius) & ((distance > radius / 2) | (label == "disc"))
        scene[inside] = 0.2 + rng.uniform(0.6, 1) * np.array(INKS[label])
        rows.append((centre, radius, label))
    table = [(label, *(centre - r), 2 * r, 2 * r) for centre, r, label in rows]
    marks = pd.DataFrame(table, columns=["label", "top", "left", "height", "width"])
    scene = scene.clip(0, 1).astype(np.float32)
    return scene if colour else scene.max(axis=2), marks


def as_objects(marks):
    return marks.rename_axis("object").to_xarray().drop_vars("object")

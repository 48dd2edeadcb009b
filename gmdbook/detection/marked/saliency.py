"""Saliency maps (§8.1) of a detector that has learned from marks."""

import numpy as np
import xarray as xr

from gmdbook.compute.threads import map_threads
from gmdbook.detection.marked.learning import Stages
from gmdbook.detection.marked.octaves import Octaves
from gmdbook.detection.marked.scan import Tile
from gmdbook.detection.saliency import map_dataset, map_grid


def saliency_maps(
    stages: Stages, scene: Octaves, classes: np.ndarray, threshold: float, step: int | None
) -> xr.Dataset:
    """The maps of `MarkedDetector.saliency`. Each place shows the window that is nearest to it."""
    scan = stages.scan
    pitches = scan.sizes / scan.span
    spacing = step or max(1, pitches[0])
    places = map_grid(scene.shape, spacing, len(pitches) * (8 * len(classes) + 5))
    shape = (len(pitches), *map(len, places))
    response, posterior = np.zeros((2, *shape, len(classes)), np.float32)
    confidence = np.zeros(shape, np.float32)
    nearest = [(axis / pitches[:, None]).astype(np.intp) for axis in places]

    def fill(tile: Tile) -> None:
        level, *parts = tile
        responses, cells = scan.respond(scene, tile)
        inner = np.moveaxis(responses[:, 1:-1, 1:-1], 0, 2)
        rows, cols = np.nonzero((inner > scan.floors).any(axis=2))
        best = inner[rows, cols]
        boxes = scan.suggest(scene, tile, cells, best.argmax(axis=1), rows, cols)[1]
        boxes = stages.rescorer.predict(scene, boxes)[1]
        found = stages.cascade.score(stages.rescorer, scene, boxes, best.max(axis=1))
        sure, named = np.zeros(inner.shape[:2]), np.zeros(inner.shape)
        sure[rows, cols], named[rows, cols] = stages.calibration.confidence(found), found.posteriors
        spans, lookups = [], []
        for windows, part in zip(nearest, parts, strict=True):
            spans.append(slice(*np.searchsorted(windows[level], [part.start, part.stop])))
            lookups.append(windows[level, spans[-1]] - part.start)
        for whole, table in ((response, inner.clip(0)), (posterior, named), (confidence, sure)):
            whole[level, spans[0], spans[1]] = table[np.ix_(*lookups)]

    map_threads(fill, scan.tiles(scene), "Scanning")
    corners = [(windows + 0.5 - scan.span / 2) * pitches[:, None] for windows in nearest]
    maps = {"response": response, "posterior": posterior, "confidence": confidence}
    maps["rejected"] = confidence <= threshold
    return map_dataset(maps, scan.sizes, places, classes, corners, (scan.sizes, scan.sizes))

"""The search by a sliding window and its misfit, one tile of the scene at a time."""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from gmdbook.compute.threads import blocks, map_threads
from gmdbook.compute.workers import spread
from gmdbook.detection.objects import Found
from gmdbook.detection.peaks import cut_windows, find_peaks, suppress, unrejected
from gmdbook.detection.pyramid import BATCH, Scanner, confidence, scene_confidence
from gmdbook.detection.refinement import patch_around, refine
from gmdbook.detection.saliency import WindowClassifier
from gmdbook.detection.templates import Ink
from gmdbook.detection.windows import box_energies, energy_table
from gmdbook.images.resizing import resize

#: Each is tried in 27 places, and all those crops stay in the cache.
_OBJECTS_AT_ONCE = 64


@dataclasses.dataclass(frozen=True)
class WindowSearch:
    """Repeated detection (§8.3.1). With `own_gains` each object gets its reference's energy."""

    scanner: Scanner
    scorer: WindowClassifier
    normalisation: str
    own_gains: bool

    def search(self, ink: Ink, threshold: float) -> Found:
        """The objects in `ink` whose confidence exceeds `threshold`."""
        tiles = self.tiles(ink.strength.shape)
        pieces = ((ink.part(outer), outer, core) for outer, core in tiles)
        parts = spread(WindowSearch._search_tile, self, pieces, len(tiles), "Detecting")
        boxes, misfits, posteriors, worst = map(np.concatenate, zip(*parts, strict=True))
        if self.normalisation == "references":
            confidences = confidence(misfits, self.scanner.templates.tolerance)
        else:
            confidences = scene_confidence(misfits, worst.max(initial=0))
        order = np.argsort(-confidences, kind="stable")[: np.count_nonzero(confidences > threshold)]
        # Refined boxes, and those of neighbouring tiles, may have come to show the same object.
        table, share = energy_table(ink.strength), self.scanner.tuning.shared
        kept = suppress(table, boxes, box_energies(table, boxes), share, order)
        return Found(boxes[kept], confidences[kept], posteriors[kept])

    def tiles(self, shape: tuple[int, ...]) -> list[tuple[Any, Any]]:
        """Slices of each tile with its surroundings, and of the part that it answers for."""
        scanner = self.scanner
        halo = max(scanner.window(scanner.fitting(shape)[-1]))
        side = round(scanner.tuning.tile * scanner.heights[0] / scanner.templates.shape[0])
        side = max(shape) if scanner.handicap == "global" else max(side, 8 * halo)
        cores = itertools.product(*(blocks(n, math.ceil(n / math.ceil(n / side))) for n in shape))
        return [
            (tuple(slice(max(0, part.start - halo), part.stop + halo) for part in core), core)
            for core in cores
        ]

    def _search_tile(self, tile: tuple[Ink, Any, Any]) -> tuple[np.ndarray, ...]:
        """A tile's boxes, misfits and posteriors; or for (8.4) distances, and the worst one."""
        (ink, outer, core), scanner, templates = tile, self.scanner, self.scanner.templates
        table, shape = energy_table(ink.strength), self.scorer.classifier.image_shape_
        origin = np.array([outer[0].start, outer[1].start, 0, 0])
        peaks = find_peaks(scanner, ink.strength, table)
        # A tile's pixel grid is its own, so an object on a seam is kept by both sides.
        centres, slack = peaks[:, :2] + peaks[:, 2:] / 2 + origin[:2], peaks[:, 2:] / 4
        start, stop = [part.start for part in core], [part.stop for part in core]
        peaks = peaks[((centres + slack >= start) & (centres - slack <= stop)).all(axis=1)]

        def examine(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            patches = [patch_around(scanner, ink.strength, box) for box in peaks[part]]
            boxes, misfits = refine(scanner, patches, peaks[part], table[-1, -1])
            pairs = zip(patches, boxes, strict=True)
            return boxes, misfits, np.concatenate([p.crops(b[None], shape[:2]) for p, b in pairs])

        parts = map_threads(examine, blocks(len(peaks), _OBJECTS_AT_ONCE), "Refining")
        if not parts:
            classes = len(self.scorer.classifier.classes_)
            return np.empty((0, 4)), np.empty(0), np.empty((0, classes)), np.empty(0)
        boxes, misfits, crops = map(np.concatenate, zip(*parts, strict=True))
        gains = templates.gains(resize(crops, templates.shape)) if self.own_gains else np.float32(1)
        if ink.colours is None:
            crops *= gains
        else:
            # Where a patch has lost a neighbour's ink, the colours lose it too.
            crops = ink.crops(boxes, shape) * (gains * (crops != 0))[..., None]
        posteriors = self.scorer.posteriors(crops)
        if self.normalisation == "references":
            return boxes + origin, misfits, posteriors, np.empty(0)
        distances = self.scorer.distances(crops).min(axis=1)
        return boxes + origin, distances, posteriors, np.array([self._worst_distance(ink)])

    def _worst_distance(self, ink: Ink) -> float:
        """The denominator of (8.4), among the windows that no rejector drops."""
        inks, windows = unrejected(self.scanner, ink.strength)
        worst = 0.0
        for part in blocks(len(windows.scale), BATCH):
            pixels = cut_windows(self.scanner, inks, windows, np.arange(part.start, part.stop))
            kept = ~self.scanner.fail_entropy(pixels)
            if kept.any():
                crops = self.scorer.at_own_size(ink, pixels[kept], windows.box[part][kept])
                worst = max(worst, float(self.scorer.distances(crops).min(axis=1).max()))
        return worst

"""The search by a sliding window and its misfit, one tile of the scene at a time."""

import dataclasses
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from gmdbook.compute.threads import blocks, map_threads
from gmdbook.compute.workers import spread
from gmdbook.detection.objects import Found
from gmdbook.detection.peaks import cut_windows, find_peaks, suppress, survivors
from gmdbook.detection.pyramid import BATCH, D_NORM_AT_THRESHOLD, Scanner, confidence
from gmdbook.detection.refinement import patch_around, refine
from gmdbook.detection.saliency import WindowClassifier
from gmdbook.detection.templates import Ink
from gmdbook.detection.windows import box_energies, energy_table
from gmdbook.images.resizing import resize

_OBJECTS_AT_ONCE = 64


class _InTile(NamedTuple):
    """Objects of one tile. ``d_norm`` still lacks its divisor, which is at least ``worst``."""

    box: np.ndarray
    d_norm: np.ndarray
    posteriors: np.ndarray
    worst: np.ndarray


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
        found = _InTile(*map(np.concatenate, zip(*parts, strict=True)))
        confidences = confidence(found.d_norm / (found.worst.max() or 1))
        order = np.argsort(-confidences, kind="stable")[: np.count_nonzero(confidences > threshold)]
        # Refined boxes, and those of neighbouring tiles, may have come to show the same object.
        table, share = energy_table(ink.strength), self.scanner.tuning.shared
        kept = suppress(table, found.box, box_energies(table, found.box), share, order)
        return Found(found.box[kept], confidences[kept], found.posteriors[kept])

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

    def _search_tile(self, tile: tuple[Ink, Any, Any]) -> _InTile:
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
            return _InTile(np.empty((0, 4)), np.empty(0), np.empty((0, classes)), np.zeros(1))
        boxes, misfits, crops = map(np.concatenate, zip(*parts, strict=True))
        gains = templates.gains(resize(crops, templates.shape)) if self.own_gains else np.float32(1)
        if ink.colours is None:
            crops *= gains
        else:
            # Where a patch has lost a neighbour's ink, the colours lose it too.
            crops = ink.crops(boxes, shape) * (gains * (crops != 0))[..., None]
        posteriors = self.scorer.posteriors(crops)
        if self.normalisation == "references":
            worst = templates.tolerance / D_NORM_AT_THRESHOLD
            return _InTile(boxes + origin, misfits, posteriors, np.array([worst]))
        distances = self.scorer.distances(crops).min(axis=1)
        return _InTile(boxes + origin, distances, posteriors, np.array([self._worst_distance(ink)]))

    def _worst_distance(self, ink: Ink) -> float:
        """The denominator of (8.4), among the windows that no rejector drops."""
        inks, windows = survivors(self.scanner, ink.strength)
        worst = 0.0
        for part in blocks(len(windows.scale), BATCH):
            pixels = cut_windows(self.scanner, inks, windows, np.arange(part.start, part.stop))
            kept = ~self.scanner.fail_entropy(pixels)
            if kept.any():
                crops = self.scorer.at_own_size(ink, pixels[kept], windows.box[part][kept])
                worst = max(worst, float(self.scorer.distances(crops).min(axis=1).max()))
        return worst

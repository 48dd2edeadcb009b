"""Saliency maps (§8.1): what the classifier and the rejectors say about every window."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.classifiers.neighbors import NeighborsClassifier
from gmdbook.compute.budgets import BLOCK
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.detection.pyramid import REASONS, Level, Scanner, confidence, misfit, scene_confidence
from gmdbook.detection.templates import Ink, Templates, squared_sines, strength_of
from gmdbook.detection.windows import cut
from gmdbook.distances.euclidean import Cosine
from gmdbook.errors import GmdbookError
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import Shape
from gmdbook.search.reduction import ClassScores, Kernels

#: Larger maps would fill a laptop's memory.
_MOST_BYTES = 2 << 30
_MAP = ("scale", "row", "col")
#: What the maps hold, other than zero, where a window would leave the scene.
_OUTSIDE = {"distance": np.inf, "misfit": 1, "reason": REASONS.index("outside")}


@dataclasses.dataclass(frozen=True)
class WindowClassifier:
    """Asks the classifier about crops of ink, which have the shape of its own images.

    If there is a `namer`, that gives the posteriors instead.
    """

    classifier: Any
    templates: Templates
    namer: Any = None

    def at_own_size(self, ink: Ink, windows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """The crops for `windows`, which lie at `boxes` in the scene `ink`."""
        shape = self.classifier.image_shape_
        return windows if windows.shape[1:] == tuple(shape) else ink.crops(boxes, shape)

    def posteriors(self, crops: np.ndarray) -> np.ndarray:
        """p(k | x): (n, classes)."""
        rows = self.templates.coded(crops).reshape(len(crops), -1)
        if self.namer is None:
            return np.exp(self.classifier.log_posteriors(rows))
        flat = getattr(self.namer, "n_features_in_", 0) == rows.shape[1]
        return self.namer.predict_proba(rows if flat else rows.reshape(crops.shape))

    def distances(self, crops: np.ndarray) -> np.ndarray:
        """The distance to each class's best reference: (n, classes)."""
        return self._scores(crops).distance

    def assess(self, crops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`posteriors` and `distances`, from one search if that gives both."""
        scores = self._scores(crops)
        posteriors = self.classifier.posteriors_from(scores) if self.namer is None else None
        return self.posteriors(crops) if posteriors is None else posteriors, scores.distance

    def unexplained(self, windows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """`Templates.unexplained`, which may already follow from the windows' `distances`."""
        if self._measures_angles:
            return squared_sines(distances.min(axis=1))
        return self.templates.unexplained(windows)

    @functools.cached_property
    def energy_weight(self) -> float | None:
        """What a unit of the window's energy adds to a distance, on average over the pixels.

        It is None where windows are brought to unit length (2.1), which takes their energy off.
        """
        references = self.templates.source.references
        if references is None or isinstance(references.distances[0], Cosine):
            return None
        space = references.spaces[0]
        weights = np.ones(space.dimensions) if space.weights is None else np.square(space.weights)
        if space.matrix is not None:
            weights = weights * np.square(space.matrix).sum(axis=1)
        return self.templates.contrast**2 * float(weights.sum()) / self.templates.images[0].size

    def decide(self, maps: xr.Dataset, normalisation: str, threshold: float) -> xr.Dataset:
        """Add the confidence (8.3) and the reject decision (8.5) to `maps`."""
        reason = maps.reason.values
        kept, confidences = reason == 0, np.zeros(reason.shape, np.float32)
        if normalisation == "references":
            confidences[kept] = confidence(maps.misfit.values[kept], self.templates.tolerance)
        else:
            distances = maps.distance.values[kept].min(axis=1)
            confidences[kept] = scene_confidence(distances)
        reason[kept & (confidences <= threshold)] = REASONS.index("confidence")
        return maps.assign(confidence=(_MAP, confidences), rejected=(_MAP, reason > 0))

    @functools.cached_property
    def _measures_angles(self) -> bool:
        """Whether the classifier's own search is the templates' search."""
        references, templates = self.templates.source.references, self.templates
        return (
            isinstance(self.classifier, NeighborsClassifier)
            and references is not None
            and references.distances == (Cosine(),)
            and references.spaces[0].matrix is references.spaces[0].weights is None
            and references.centres.shape == (len(templates.labels), templates.images[0].size)
            and references.candidates is None
            and templates.plain
        )

    def _scores(self, crops: np.ndarray) -> ClassScores:
        templates, (references, margin, inner) = self.templates, self.templates.source
        if references is None:
            # A classifier with no single distance is stood in for by the angle to its images.
            count = len(templates.labels)
            kernels = Kernels(templates.labels.astype(np.intp), np.zeros(count), np.ones(count))
            grey = strength_of(crops, templates.plain) if crops.ndim == 4 else crops
            rows = templates.patterns(resize(grey, templates.shape))
            return templates.search.class_scores(rows, kernels, len(inner.classes_))
        if margin:
            crops = np.pad(crops, [(0, 0), (margin,) * 2, (margin,) * 2, (0, 0)][: crops.ndim])
        rows = templates.coded(crops).reshape(len(crops), -1)
        return references.class_scores(rows)


def saliency_maps(
    scanner: Scanner, scorer: WindowClassifier, ink: Ink, step: int | None
) -> xr.Dataset:
    """The maps of `Detector.saliency`, still without the confidence."""
    heights, window = scanner.fitting(ink.strength.shape), scanner.templates.shape
    classes, spacing = scorer.classifier.classes_, step or max(1, heights[0] / window[0])
    centres = map_grid(ink.strength.shape, spacing, len(heights) * (8 * len(classes) + 18))
    shape = (len(heights), *map(len, centres))
    maps = {
        name: np.zeros((*shape, len(classes)), np.float32) for name in ("posterior", "distance")
    }
    maps |= {name: np.zeros(shape, np.float32) for name in ("energy", "handicap", "misfit")}
    maps["reason"] = np.zeros(shape, np.int8)
    edges = [np.empty((len(heights), len(axis))) for axis in centres]
    sides = np.empty((2, len(heights)))

    def fill(scale: int) -> None:
        level = scanner.level(ink.strength, heights[scale])
        sides[:, scale] = level.pitch * window
        places, lookups, spans = [], [], []
        for axis, pitch in enumerate(level.pitch):
            nearest = np.floor(centres[axis] / pitch - window[axis] / 2 + 0.5).astype(np.intp)
            inside = (nearest >= 0) & (nearest < level.energy.shape[axis] - 2 * scanner.margin)
            edges[axis][scale] = nearest * pitch
            used, lookup = np.unique(nearest[inside], return_inverse=True)
            places.append(used + scanner.margin)
            lookups.append(lookup)
            spans.append(slice(inside.argmax(), inside.argmax() + len(lookup)))
        rows, cols = (grid.ravel() for grid in np.meshgrid(*places, indexing="ij"))
        tables = score_windows(scanner, scorer, ink, level, rows, cols)
        for name in "energy", "handicap":
            tables[name] *= np.float32(scanner.templates.contrast**2)
        for name, outside in _OUTSIDE.items():
            maps[name][scale] = outside
        entries = np.add.outer(lookups[0] * len(places[1]), lookups[1])
        for name, table in tables.items():
            maps[name][scale, spans[0], spans[1]] = table.take(entries, axis=0)

    map_threads(fill, range(len(heights)), "Scanning")
    found = map_dataset(maps, heights, centres, classes, edges, sides)
    return found.assign_attrs(reasons=list(REASONS))


def map_grid(shape: Shape, spacing: float, place_bytes: int) -> list[np.ndarray]:
    """The rows and columns of maps of a scene of `shape`, unless they would be too large."""
    centres = [np.arange(0, side, spacing, dtype=float) for side in shape]
    if (size := math.prod(map(len, centres)) * place_bytes) > _MOST_BYTES:
        raise GmdbookError(
            f"These maps would take {size / 2**30:.1f} GB, past the limit of 2 GB. Pass "
            f"step={math.ceil(spacing * math.sqrt(size / _MOST_BYTES)) + 1}, or use detect()."
        )
    return centres


def map_dataset(
    maps: dict[str, np.ndarray], scales: Any, centres: Any, classes: Any, corners: Any, sides: Any
) -> xr.Dataset:
    """`maps` with their coordinates. The windows' `corners` and `sides` are given for each axis."""
    coords = {"scale": scales, "row": centres[0], "col": centres[1], "label": classes}
    coords |= {"top": (("scale", "row"), corners[0]), "left": (("scale", "col"), corners[1])}
    coords |= {"height": ("scale", sides[0]), "width": ("scale", sides[1])}
    variables = {name: ((*_MAP, "label")[: found.ndim], found) for name, found in maps.items()}
    return xr.Dataset(variables, coords)


def score_windows(
    scanner: Scanner,
    scorer: WindowClassifier,
    ink: Ink,
    level: Level,
    rows: np.ndarray,
    cols: np.ndarray,
    with_misfit: bool = True,
) -> dict[str, np.ndarray]:
    """A table for each map, with an entry for each of the windows at (`rows`, `cols`)."""
    templates, shape = scanner.templates, (len(rows), len(scorer.classifier.classes_))
    posterior, distance = np.zeros(shape, np.float32), np.full(shape, np.inf, np.float32)
    energy, handicap = level.energy[rows, cols], level.handicap[rows, cols]
    reason = scanner.first_reasons(level)[rows, cols]
    unexplained = np.ones(len(reason), np.float32)
    # Blank windows are all alike, so the first answers for the others.
    blank = np.flatnonzero((reason == 0) & (energy == 0))
    todo = np.append(np.flatnonzero((reason == 0) & (energy > 0)), blank[:1])
    for part in blocks(len(todo), BLOCK // math.prod(scorer.classifier.image_shape_)):
        at = todo[part]
        windows = cut(level.ink, templates.shape, rows[at], cols[at])
        if (failed := scanner.fail_entropy(windows)).any():
            reason[at[failed]] = REASONS.index("entropy")
            at, windows = at[~failed], windows[~failed]
        if len(at):
            crops = scorer.at_own_size(ink, windows, scanner.boxes(level, rows[at], cols[at]))
            posterior[at], distance[at] = scorer.assess(crops)
            if with_misfit:
                unexplained[at] = scorer.unexplained(windows, distance[at])
    for table in (posterior, distance, reason):
        table[blank] = table[blank[:1]]
    tables = {"posterior": posterior, "distance": distance, "energy": energy, "handicap": handicap}
    return tables | {"misfit": misfit(unexplained, energy, handicap), "reason": reason}

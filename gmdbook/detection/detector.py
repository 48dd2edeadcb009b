"""The sliding-window detector (§8.1–8.3.1)."""

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from gmdbook.compute.threads import blocks, map_threads
from gmdbook.compute.workers import spread
from gmdbook.detection.background import Background, as_ink, check_background
from gmdbook.detection.objects import check_scene, object_table
from gmdbook.detection.peaks import cut_windows, find_peaks, suppress, survivors
from gmdbook.detection.pyramid import BATCH, D_NORM_AT_THRESHOLD, REJECTORS, Scanner, confidence
from gmdbook.detection.refinement import patch_around, refine
from gmdbook.detection.saliency import WindowClassifier, saliency_maps
from gmdbook.detection.templates import Templates, find_source
from gmdbook.detection.windows import box_energies, energy_table
from gmdbook.errors import GmdbookError, check_choice, check_count, check_number
from gmdbook.images.resizing import resize, shrunk_shape
from gmdbook.values import Value

#: The side of a tile, in pixels of the finest level.
_TILE = 640
_SCALE_STEP = 1.08
_OBJECTS_AT_ONCE = 64


class _Found(NamedTuple):
    """Objects of one tile. ``d_norm`` still lacks its divisor, which is at least ``worst``."""

    box: np.ndarray
    d_norm: np.ndarray
    posteriors: np.ndarray
    worst: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Detector(Value):
    """Finds the objects of a fitted classifier anywhere in a scene, at several sizes.

    *Where* an object is, and whether it is one, is judged by its misfit: the share of the ink in
    and around a window that the best reference leaves unexplained. *What* it is, the classifier
    decides, with its own distance.

    Parameters
    ----------
    classifier : fitted, and keeping references: nearest neighbours, kernel densities, a mixture,
        the memory or `gmdbook.InvariantClassifier`, also inside `VirtualData` or `Combination`.
    sizes : the least and greatest height, in scene pixels, that a training image would have there.
        By default from half the training images' height (16 at least) to four times it.
    n_scales : how many sizes are tried, in equal ratios. By default they lie 8% apart.
    threshold : the confidence (8.3) that an object must exceed (8.5).
    normalisation : what (8.4) divides by. With "references", the misfit is scaled so that nearly
        every reference, left out, would pass a threshold of 0.3. With "scene", as in the thesis,
        the classifier's distance is divided by that of the scene's worst window.
    handicap : "local" (Fig. 8.5), "global" (8.6; for scenes of one object) or None. "auto" is
        "local" if the training images have a plain background, and otherwise None.
    rejectors : any of "energy", "handicap" and "entropy" (§8.2).
    background : a `gmdbook.detection.Background`, which brings a scene to the training images'
        coding of grey. None takes the scene as it is.

    Examples
    --------
    >>> import gmdbook as gb
    >>> X, y, X_test, y_test = gb.datasets.arrays("sample")
    >>> scene = np.zeros((80, 120))
    >>> scene[30:58, 70:98] = X_test[0]
    >>> found = Detector(gb.NeighborsClassifier().fit(X, y), sizes=(24, 48)).detect(1 - scene)
    >>> found.label.values.tolist() == [y_test[0]], abs(found.left.item() - 70) <= 3
    (True, True)
    """

    classifier: Any
    sizes: tuple[float, float] | None = None
    n_scales: int | None = None
    _: dataclasses.KW_ONLY
    threshold: float = 0.3
    normalisation: str = "references"
    handicap: str | None = "auto"
    rejectors: Sequence[str] = REJECTORS
    background: Background | None = Background()  # noqa: RUF009 (it is immutable)

    def __post_init__(self) -> None:
        find_source(self.classifier)
        # A later fit of the classifier must not change half of this detector.
        object.__setattr__(self, "classifier", copy.copy(self.classifier))
        if self.sizes is not None:
            if np.shape(self.sizes) != (2,):
                raise GmdbookError(f"sizes must be (smallest, largest); got {self.sizes!r}.")
            smallest = check_number("sizes[0]", self.sizes[0], least=4)
            check_number("sizes[1]", self.sizes[1], least=smallest, most=100_000)
        if self.n_scales is not None:
            check_count("n_scales", self.n_scales, 1, 200)
        check_number("threshold", self.threshold, least=0, most=1)
        check_choice("normalisation", self.normalisation, ("references", "scene"))
        check_choice("handicap", self.handicap, ("auto", "local", "global", None))
        rejectors = tuple(np.ravel(self.rejectors or ()).tolist())
        for name in rejectors:
            check_choice("Each of rejectors", name, REJECTORS)
        object.__setattr__(self, "rejectors", rejectors)
        check_background(self.background)

    def detect(self, scene: Any, max_objects: int | None = None) -> xr.Dataset:
        """Find the objects in a grey `scene` (height, width), the most confident first.

        Returns
        -------
        Along ``object``: ``label``; ``top``, ``left``, ``height`` and ``width`` in whole pixels;
        the ``confidence`` that it is an object (8.3), and the ``posterior`` of its label.
        """
        if max_objects is not None:
            check_count("max_objects", max_objects, 0)
        ink = self._ink(scene)
        tiles = self._tiles(ink.shape)
        pieces = ((ink[outer], outer, core) for outer, core in tiles)
        parts = spread(Detector._search_tile, self, pieces, len(tiles), "Detecting")
        found = _Found(*map(np.concatenate, zip(*parts, strict=True)))
        confidences = confidence(found.d_norm / (found.worst.max() or 1))
        order = np.argsort(-confidences, kind="stable")[
            : np.count_nonzero(confidences > self.threshold)
        ]
        # Refined boxes, and those of neighbouring tiles, may have come to show the same object.
        table = energy_table(ink)
        kept = suppress(table, found.box, box_energies(table, found.box), order)[:max_objects]
        start, stop = found.box[kept, :2], found.box[kept, :2] + found.box[kept, 2:]
        start, stop = start.clip(0, ink.shape), stop.clip(0, ink.shape)
        return object_table(
            self.classifier.classes_[found.posteriors[kept].argmax(axis=1)],
            np.hstack([start, stop - start]),
            confidence=confidences[kept],
            posterior=found.posteriors[kept].max(axis=1),
        )

    def saliency(self, scene: Any, step: int | None = None) -> xr.Dataset:
        """Score every window of a grey `scene` (height, width).

        ``scale`` is the window's height, and ``row`` and ``col`` are its centre, in scene pixels.
        They lie `step` apart; by default as far as the finest scale's windows, and 1 at least.

        Returns
        -------
        Over (scale, row, col, label): the classifier's ``posterior``, and the ``distance`` to each
        class's best reference. Over (scale, row, col): ``energy`` and ``handicap``, in squared
        grey values of the scaled scene; ``misfit``; ``confidence`` (8.3); ``rejected``; and its
        ``reason``, a position in ``attrs["reasons"]``. A window that a rejector dropped has
        posterior and confidence 0, misfit 1 and infinite distances. So has one that leaves the
        scene. The coordinates ``top``, ``left``, ``height`` and ``width`` give each window's box.
        """
        if step is not None:
            check_count("step", step)
        maps = saliency_maps(self._scanner, self._scorer, self._ink(scene), step)
        return self._scorer.decide(maps, self.normalisation, self.threshold)

    def clean(self, scene: Any) -> np.ndarray:
        """The `scene` as the classifier sees it, after the background model: (height, width)."""
        return self._scanner.templates.grey(self._ink(scene))

    @functools.cached_property
    def _scanner(self) -> Scanner:
        shape = self.classifier.image_shape_
        smallest, largest = self.sizes or (max(min(shape[0], 16), shape[0] / 2), 4 * shape[0])
        count = self.n_scales or 1 + round(math.log(largest / smallest, _SCALE_STEP))
        heights = np.unique(np.geomspace(smallest, largest, count).round(9))
        # Finding an object takes less detail than naming it, and no more than the scene has.
        longest = int(np.clip(smallest * max(shape) / shape[0], 16, 32))
        templates = Templates.of(self.classifier, shrunk_shape(shape, longest))
        handicap = self.handicap
        if handicap == "auto":
            handicap = "local" if templates.plain else None
        return Scanner(templates, heights, handicap, tuple(self.rejectors))

    @functools.cached_property
    def _scorer(self) -> WindowClassifier:
        return WindowClassifier(self.classifier, self._scanner.templates)

    def _ink(self, scene: Any) -> np.ndarray:
        scanner = self._scanner
        grey = check_scene(scene, scanner.window(scanner.heights[0]))
        largest = max(scanner.window(scanner.fitting(grey.shape)[-1]))
        return as_ink(grey, self.background, scanner.templates, (scanner.heights[0], largest))

    def _tiles(self, shape: tuple[int, ...]) -> list[tuple[Any, Any]]:
        """Slices of each tile with its surroundings, and of the part that it answers for."""
        scanner = self._scanner
        halo = max(scanner.window(scanner.fitting(shape)[-1]))
        side = max(round(_TILE * scanner.heights[0] / scanner.templates.shape[0]), 8 * halo)
        if scanner.handicap == "global":
            side = max(shape)
        cores = itertools.product(*(blocks(n, math.ceil(n / math.ceil(n / side))) for n in shape))
        return [
            (tuple(slice(max(0, part.start - halo), part.stop + halo) for part in core), core)
            for core in cores
        ]

    def _search_tile(self, tile: tuple[np.ndarray, Any, Any]) -> _Found:
        ink, (outer, core) = np.ascontiguousarray(tile[0]), tile[1:]
        scanner, table = self._scanner, energy_table(ink)
        origin = np.array([outer[0].start, outer[1].start, 0, 0])
        peaks = find_peaks(scanner, ink, table)
        # A tile's pixel grid is its own, so an object on a seam is kept by both sides.
        centres, slack = peaks[:, :2] + peaks[:, 2:] / 2 + origin[:2], peaks[:, 2:] / 4
        start, stop = [part.start for part in core], [part.stop for part in core]
        peaks = peaks[((centres + slack >= start) & (centres - slack <= stop)).all(axis=1)]

        def examine(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            patches = [patch_around(scanner, ink, box) for box in peaks[part]]
            boxes, misfits = refine(scanner, patches, peaks[part], table[-1, -1])
            shape = self.classifier.image_shape_
            crops = [
                patch.crops(box[None], shape) for patch, box in zip(patches, boxes, strict=True)
            ]
            return boxes + origin, misfits, np.concatenate(crops)

        parts = map_threads(examine, blocks(len(peaks), _OBJECTS_AT_ONCE), "Refining")
        if not parts:
            classes = len(self.classifier.classes_)
            return _Found(np.empty((0, 4)), np.empty(0), np.empty((0, classes)), np.zeros(1))
        boxes, misfits, crops = map(np.concatenate, zip(*parts, strict=True))
        if self.background is not None and not scanner.templates.contrast_matters:
            crops *= scanner.templates.gains(resize(crops, scanner.templates.shape))
        posteriors = self._scorer.posteriors(crops)
        if self.normalisation == "references":
            worst = scanner.templates.tolerance / D_NORM_AT_THRESHOLD
            return _Found(boxes, misfits, posteriors, np.array([worst]))
        distances = self._scorer.distances(crops).min(axis=1)
        return _Found(boxes, distances, posteriors, np.array([self._worst_distance(ink)]))

    def _worst_distance(self, ink: np.ndarray) -> float:
        """The denominator of (8.4), among the windows that no rejector drops."""
        inks, windows = survivors(self._scanner, ink)
        worst = 0.0
        for part in blocks(len(windows.scale), BATCH):
            pixels = cut_windows(self._scanner, inks, windows, np.arange(part.start, part.stop))
            kept = ~self._scanner.fail_entropy(pixels)
            if kept.any():
                crops = self._scorer.at_own_size(ink, pixels[kept], windows.box[part][kept])
                worst = max(worst, float(self._scorer.distances(crops).min(axis=1).max()))
        return worst

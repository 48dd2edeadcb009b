"""The detector (§8.1–8.3.1): its settings, and which search they call for."""

import copy
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.detection.background import Background, as_ink, check_background
from gmdbook.detection.objects import SIDES, Found, check_scene, object_table, whole_boxes
from gmdbook.detection.pyramid import REJECTORS, Scanner
from gmdbook.detection.saliency import WindowClassifier, saliency_maps
from gmdbook.detection.segmentation import StrokeSearch
from gmdbook.detection.shapes import Shapes
from gmdbook.detection.sliding import WindowSearch
from gmdbook.detection.templates import Ink, Templates, find_source
from gmdbook.detection.thesis_rule import THESIS_RULES, search_by_rule
from gmdbook.detection.tuning import DetectorTuning
from gmdbook.errors import GmdbookError, check_choice, check_count, check_number
from gmdbook.images.resizing import shrunk_shape
from gmdbook.values import Value


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Detector(Value):
    """Finds the objects of a fitted classifier anywhere in a scene, at several sizes.

    *Where* an object is, and whether it is one, depends on its misfit: the share of its ink that
    the best reference leaves unexplained. *What* it is, the classifier decides, with its own
    distance. Writing and other flat shapes on a plain background are found by sharing out the
    scene's strokes, so they may stand close or touch. All else is found by a sliding window.

    Parameters
    ----------
    classifier : fitted, and keeping references: nearest neighbours, kernel densities, a mixture,
        the memory or `gmdbook.InvariantClassifier`, also inside `VirtualData` or `Combination`.
        With a `locator`, anything that has ``predict_proba``, such as a Pipeline.
    sizes : the least and greatest height, in scene pixels, that a training image would have there.
        By default 16 to 400 for strokes, and for windows half to four times the training height.
    n_scales : how many sizes a window tries, in equal ratios. By default they lie 8% apart.
    locator : a classifier of the same images and classes, whose references find the objects.
    threshold : the confidence (8.3) that an object must exceed (8.5).
    normalisation : what (8.4) divides by. With "references", the misfit is scaled so that nearly
        every reference, left out, would pass a threshold of 0.3. With "scene", as in the thesis,
        the classifier's distance is divided by that of the scene's worst window.
    handicap : which ink outside a window counts against it. "strokes" is that of its own object
        alone; "local" a frame around it (Fig. 8.5); "global" all (8.6; for scenes of one object);
        None none. "auto" takes the first of "strokes", "local" and None that suits the references.
    rejectors : any of "energy", "handicap" and "entropy" (§8.2), for windows.
    rule : how windows are ranked. "misfit" is ours. The thesis has "posterior" (8.1) and "thesis",
        which is (8.2) with the handicap added to the distance in (8.4). "rescaled" is that with
        each distance measured in the scene's pixels, so that coarse scales have no advantage.
    background : a `gmdbook.detection.Background`, which brings a scene to the training images'
        coding of grey. None takes the scene as it is.
    tuning : the searches' tuned values, which are saved with the detector.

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
    locator: Any = None
    threshold: float = 0.3
    normalisation: str = "references"
    handicap: str | None = "auto"
    rejectors: Sequence[str] = REJECTORS
    rule: str = "misfit"
    background: Background | None = Background()  # noqa: RUF009 (it is immutable)
    tuning: DetectorTuning = DetectorTuning()  # noqa: RUF009

    def __post_init__(self) -> None:
        find_source(self._finder)
        # A later fit must not change half of this detector. A Pipeline fits its steps in place.
        if self.locator is None:
            object.__setattr__(self, "classifier", copy.copy(self.classifier))
        else:
            _check_namer(self.classifier, self.locator)
            object.__setattr__(self, "classifier", copy.deepcopy(self.classifier))
            object.__setattr__(self, "locator", copy.copy(self.locator))
        if self.sizes is not None:
            if np.shape(self.sizes) != (2,):
                raise GmdbookError(f"sizes must be (smallest, largest); got {self.sizes!r}.")
            smallest = check_number("sizes[0]", self.sizes[0], least=4)
            check_number("sizes[1]", self.sizes[1], least=smallest, most=100_000)
        if self.n_scales is not None:
            check_count("n_scales", self.n_scales, 1, 200)
        check_number("threshold", self.threshold, least=0, most=1)
        check_choice("normalisation", self.normalisation, ("references", "scene"))
        check_choice("handicap", self.handicap, ("auto", "strokes", "local", "global", None))
        check_choice("rule", self.rule, ("misfit", *THESIS_RULES))
        if self.handicap == "strokes" and not self._allows_strokes():
            raise GmdbookError(
                'handicap="strokes" needs training images on a plain background, rule="misfit" '
                'and normalisation="references".'
            )
        rejectors = tuple(np.ravel(self.rejectors or ()).tolist())
        for name in rejectors:
            check_choice("Each of rejectors", name, REJECTORS)
        object.__setattr__(self, "rejectors", rejectors)
        check_background(self.background)

    def detect(self, scene: Any, max_objects: int | None = None) -> xr.Dataset:
        """Find the objects in a `scene` (height, width[, channels]), the most confident first.

        Returns
        -------
        Along ``object``: ``label``; ``top``, ``left``, ``height`` and ``width`` in whole pixels;
        the ``confidence`` that it is an object (8.3), and the ``posterior`` of its label. The box
        is a training image's frame. The coordinates ``ink_top``, ``ink_left``, ``ink_height`` and
        ``ink_width`` box the strokes alone, if objects were found by their strokes.
        """
        if max_objects is not None:
            check_count("max_objects", max_objects, 0)
        ink = self._ink(scene)
        found = self._search(ink)
        kept = np.flatnonzero(found.confidences > self.threshold)[:max_objects]
        boxes, posteriors, shape = found.boxes[kept], found.posteriors[kept], ink.strength.shape
        start, stop = boxes[:, :2].clip(0, shape), (boxes[:, :2] + boxes[:, 2:]).clip(0, shape)
        table = object_table(
            self.classifier.classes_[posteriors.argmax(axis=1)],
            np.hstack([start, stop - start]),
            confidence=found.confidences[kept],
            posterior=posteriors.max(axis=1),
        )
        if found.extents is None:
            return table
        extents = zip(SIDES, whole_boxes(found.extents[kept]).T, strict=True)
        return table.assign_coords({f"ink_{side}": ("object", values) for side, values in extents})

    def saliency(self, scene: Any, step: int | None = None) -> xr.Dataset:
        """Score every window of a `scene` (height, width[, channels]).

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
        scene = check_scene(scene, self._scanner.window(self._scanner.heights[0]))
        maps = saliency_maps(self._scanner, self._scorer, self._ink(scene), step)
        return self._scorer.decide(maps, self.normalisation, self.threshold)

    def clean(self, scene: Any) -> np.ndarray:
        """The `scene` as the classifier sees it, with its channels, after the background model."""
        return self._templates.coded(self._ink(scene).values)

    def _search(self, ink: Ink) -> Found:
        if self._strokes is not None:
            return self._strokes.search(ink)
        if self.rule != "misfit":
            return search_by_rule(self._scanner, self._scorer, ink, self.rule, self.threshold)
        own_gains = self.background is not None and not self._templates.contrast_matters
        windows = WindowSearch(self._scanner, self._scorer, self.normalisation, own_gains)
        return windows.search(ink, self.threshold)

    def _ink(self, scene: Any) -> Ink:
        smallest, largest = self._heights if self._strokes is None else self._strokes.sizes
        checked = check_scene(scene, self._scanner.window(smallest))
        longest = min(max(self._scanner.window(largest)), max(checked.shape[:2]))
        evened = self._strokes is None
        return as_ink(checked, self.background, self._templates, (smallest, longest), evened)

    def _allows_strokes(self) -> bool:
        ours = self.rule == "misfit" and self.normalisation == "references"
        return ours and self._templates.plain

    @property
    def _finder(self) -> Any:
        """The classifier whose references are looked for: the `locator`, if there is one."""
        return self.classifier if self.locator is None else self.locator

    @property
    def _heights(self) -> tuple[float, float]:
        """The least and greatest height of a sliding window."""
        height, windows = self._finder.image_shape_[0], self.tuning.windows
        least, most = (share * height for share in windows.sizes)
        return self.sizes or (max(min(height, windows.sides[0]), least), most)

    @functools.cached_property
    def _templates(self) -> Templates:
        shape = self._finder.image_shape_[:2]
        # The window needs no more detail than the scene has.
        longest = int(np.clip(self._heights[0] * max(shape) / shape[0], *self.tuning.windows.sides))
        return Templates(self._finder, shrunk_shape(shape, longest), self.tuning.templates)

    @functools.cached_property
    def _scanner(self) -> Scanner:
        (smallest, largest), tuning = self._heights, self.tuning.windows
        count = self.n_scales or 1 + round(math.log(largest / smallest, tuning.scale_step))
        heights = np.unique(np.geomspace(smallest, largest, count).round(9))
        handicap = self.handicap
        if handicap in ("auto", "strokes"):
            handicap = "local" if self._templates.plain else None
        return Scanner(self._templates, heights, handicap, tuple(self.rejectors), tuning)

    @functools.cached_property
    def _scorer(self) -> WindowClassifier:
        namer = None if self.locator is None else self.classifier
        return WindowClassifier(self._finder, self._templates, namer)

    @functools.cached_property
    def _strokes(self) -> StrokeSearch | None:
        """The search by strokes, if the settings and the references call for it."""
        suits = self.handicap == "auto" and self.background is not None and self._allows_strokes()
        if not (self.handicap == "strokes" or (suits and self._templates.flat)):
            return None
        height, (least, most) = self._finder.image_shape_[0], self.tuning.strokes.sizes
        sizes = self.sizes or (min(height, least), max(self._heights[1], most))
        return StrokeSearch(Shapes(self._finder, self.tuning), self._scorer, sizes)


def _check_namer(classifier: Any, locator: Any) -> None:
    if not (hasattr(classifier, "classes_") and hasattr(classifier, "predict_proba")):
        raise GmdbookError(f"classifier must be fitted and have predict_proba; got {classifier!r}.")
    if not np.array_equal(classifier.classes_, locator.classes_):
        raise GmdbookError("classifier and locator have different classes: fit both on one y.")
    # scikit-learn counts the rows of images as their features.
    shape = locator.image_shape_
    if getattr(classifier, "n_features_in_", shape[0]) not in (shape[0], math.prod(shape)):
        raise GmdbookError(f"classifier was not fitted on images of {shape}, as the locator was.")

"""The detector that learns from boxes or points in a few scenes."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from gmdbook.compute.blas import serial_blas
from gmdbook.compute.threads import map_threads
from gmdbook.compute.workers import spread
from gmdbook.detection.marked.boxes import around, clipped, sizes
from gmdbook.detection.marked.checks import Marks, check_marks, paired, record_scenes
from gmdbook.detection.marked.examples import Marked, deal_folds
from gmdbook.detection.marked.learning import learn
from gmdbook.detection.marked.octaves import Colours, Octaves
from gmdbook.detection.marked.pasting import cut_scenes, pasted_scenes
from gmdbook.detection.marked.points import sizes_at_points
from gmdbook.detection.marked.saliency import saliency_maps
from gmdbook.detection.marked.tokens import Tokens
from gmdbook.detection.marked.validation import validate
from gmdbook.detection.objects import object_table, scene_array
from gmdbook.detection.scoring import mean_average_precision
from gmdbook.errors import GmdbookError, check_choice, check_count, check_number
from gmdbook.estimator import Estimator, all_or_nothing, with_parameters
from gmdbook.inputs.record import input_depth
from gmdbook.inputs.training import check_groups

#: The overlap that makes a hit in validation. The box around a point is only a guess.
_BOX_OVERLAP, _POINT_OVERLAP = 0.5, 0.25


@with_parameters
class MarkedDetector(Estimator):
    """Learns from a few marked scenes to find, name and count objects, which may touch.

    A linear filter per class scans a feature map at the marks' sizes (§8.1). Gaussian kernels then
    score each candidate's crop, and move its box. Whatever is not marked is the background.

    Parameters
    ----------
    threshold : the confidence that an object must exceed. By default it is validated on scenes
        that are left out. Changing it needs no new fit.
    size : the objects' diameter in pixels, for marks that are points. By default each object's is
        estimated from the scene.
    complete : whether every object is marked. If False, unmarked objects that look like marked
        ones are learned as objects. None does so for a class of which under 60% seem marked.
    pretrained : a network that also describes the candidates: a name on the Hugging Face hub, or a
        folder. It needs ``gmdbook[pretrained]``.
    random_state : the seed of the virtual copies.

    Attributes
    ----------
    classes_, threshold_ : the labels, and the validated threshold.
    validation_ : a table along ``label``, from scenes that were left out.

    Examples
    --------
    >>> from skimage.data import coins
    >>> points = {"row": [54, 51, 125, 196, 260, 265], "col": [47, 215, 102, 274, 46, 245]}
    >>> detector = MarkedDetector(size=48).fit(coins(), points)
    >>> detector.detect(coins()).sizes["object"]
    24
    """

    threshold: float | None = None
    size: float | None = None
    complete: bool | None = None
    pretrained: Any = None
    random_state: int = 0

    @all_or_nothing
    @serial_blas()
    def fit(self, scenes: Any, marks: Any, groups: Any = None) -> Self:
        """Learn from `scenes`, each (height, width[, channels]) of any size, and their `marks`.

        `marks` has a table for each scene: a Dataset, DataFrame or dict with ``top``, ``left``,
        ``height`` and ``width``, or with ``row`` and ``col``, in pixels; and with ``label`` if
        there are several classes. An empty one says that its scene shows background alone. Scenes
        of one of `groups`, such as a slide, are left out together.
        """
        self._threshold(0.0)
        check_choice("complete", self.complete, (None, True, False))
        rng = np.random.default_rng(check_count("random_state", self.random_state, 0))
        given, tables = paired(scenes, marks)
        images = [
            np.atleast_3d(scene_array(scene, f"scenes[{n}]")) for n, scene in enumerate(given)
        ]
        checked = check_marks(tables, [image.shape for image in images])
        numbers = check_groups(groups, len(images))
        self.input_ = record_scenes(images, input_depth(given))
        images = [self.input_.in_channels(image[None])[0] for image in images]

        self.classes_, self.colours_ = checked.classes, Colours.of(images)
        marked = self._marked(images, checked, numbers, rng)
        overlap = _BOX_OVERLAP if checked.places[0].shape[1] == 4 else _POINT_OVERLAP
        outcome = learn(marked, overlap, self.complete, rng)
        self.stages_ = outcome.stages
        self.threshold_, self.figures_ = validate(outcome, marked[: len(images)])
        return self

    @property
    def validation_(self) -> xr.Dataset:
        """What was learned of each class, and how well it was found in scenes that were left out.

        Along ``label``: the number of ``marks``, their median ``height`` and ``width``, and the
        unmarked look-alikes ``added`` to them. Against all of these: the ``average_precision``,
        ``precision``, ``recall``, and a scene's median ``counting_error``, as shares.
        """
        check_is_fitted(self)
        columns = {name: ("label", values) for name, values in self.figures_.items()}
        return xr.Dataset(columns, {"label": self.classes_})

    def detect(self, scene: Any, max_objects: int | None = None) -> xr.Dataset:
        """Find the objects in `scene` (height, width[, channels]), the most confident first.

        Returns
        -------
        Along ``object``: ``label``; ``top``, ``left``, ``height`` and ``width`` in whole pixels;
        the ``confidence`` that it would have been marked, and the ``posterior`` of its label.
        """
        if max_objects is not None:
            check_count("max_objects", max_objects, 0)
        found, threshold = self.candidates(scene), self._threshold(self.threshold_)
        count = int((found.confidence > threshold).sum())
        return found.isel(object=slice(count if max_objects is None else min(count, max_objects)))

    def predict(self, scenes: Iterable[Any]) -> list[xr.Dataset]:
        """`detect` in each of `scenes`."""
        images = _several(scenes)
        return list(spread(MarkedDetector.detect, self, images, len(images), "Detecting"))

    def count(self, scenes: Iterable[Any]) -> xr.DataArray:
        """How many objects of each class are in each of `scenes`: (scene, label)."""
        labels = [found.label.values[:, None] for found in self.predict(scenes)]
        counts = np.reshape(
            [(each == self.classes_).sum(axis=0) for each in labels], (len(labels), -1)
        )
        return xr.DataArray(counts, {"label": self.classes_}, ("scene", "label"), "count")

    def score(self, scenes: Any, marks: Any) -> float:
        """The mean average precision at an overlap of 0.5, against the boxes `marks`."""
        check_is_fitted(self)
        given, tables = paired(scenes, marks)
        shapes = [scene_array(scene, f"scenes[{n}]").shape for n, scene in enumerate(given)]
        places, labels, classes = check_marks(tables, shapes, least=1)
        if places[0].shape[1] == 2:
            raise GmdbookError("Overlaps need boxes, and these marks are points. Compare counts.")
        truth = [
            object_table(classes[own], boxes) for own, boxes in zip(labels, places, strict=True)
        ]
        found = spread(MarkedDetector.candidates, self, given, len(given), "Detecting")
        return mean_average_precision(found, truth)

    @serial_blas()
    def saliency(self, scene: Any, step: int | None = None) -> xr.Dataset:
        """Score every window of `scene` (height, width[, channels]).

        ``scale`` is the window's side, and ``row`` and ``col`` are its centre, in scene pixels.
        They lie `step` apart; by default as far as the finest scale's windows.

        Returns
        -------
        Over (scale, row, col, label): the filters' ``response``, near 1 on an object, and the
        ``posterior``. Over (scale, row, col): the ``confidence`` of the box that the window leads
        to, and whether it is ``rejected``. A window that the filters drop has posterior and
        confidence 0. The coordinates ``top``, ``left``, ``height`` and ``width`` give its box.
        """
        if step is not None:
            check_count("step", step)
        check_is_fitted(self)
        threshold = self._threshold(self.threshold_)
        return saliency_maps(self.stages_, self._octaves(scene), self.classes_, threshold, step)

    @serial_blas()
    def candidates(self, scene: Any) -> xr.Dataset:
        """As `detect`, but everything that may be an object, whatever the threshold."""
        check_is_fitted(self)
        found = self.stages_.objects(self._octaves(scene))
        confidence = self.stages_.calibration.confidence(found)
        order = np.argsort(-confidence, kind="stable")
        found = found.only(order)
        columns = {"confidence": confidence[order], "posterior": found.posteriors.max(axis=1)}
        return object_table(self.classes_[found.labels], found.boxes, **columns)

    def _octaves(self, scene: Any) -> Octaves:
        image = np.atleast_3d(self.input_.conform(scene_array(scene)[None], "scene", -1)[0])
        return Octaves(image, self.colours_, self.tokens_.planes(image) if self.tokens_ else None)

    def _marked(
        self, images: list[np.ndarray], marks: Marks, groups: np.ndarray, rng: np.random.Generator
    ) -> list[Marked]:
        """The scenes to learn from: `images`, and then virtual ones. It also fits `tokens_`."""
        octaves = map_threads(lambda image: Octaves(image, self.colours_), images, "Reading")
        boxes = self._boxes(marks, octaves)
        marked = list(map(Marked, octaves, boxes, marks.labels, deal_folds(boxes, groups)))
        tokens = None
        if self.pretrained is not None:
            usual = float(np.median(sizes(np.vstack(boxes))))
            tokens = Tokens.of(self.pretrained, images, usual, self.input_)
            for each, image in zip(octaves, images, strict=True):
                each.tokens = tokens.planes(image)
        self.tokens_ = tokens
        # Where folds are strips of a scene, a pasted copy would give its original away.
        if not any(each.folds.cuts for each in marked):
            real = images, boxes, marks.labels, rng
            for n, image, places, labels in chain(pasted_scenes(*real), cut_scenes(*real)):
                scene = Octaves(image, self.colours_, tokens.planes(image) if tokens else None)
                marked.append(Marked(scene, places, labels, marked[n].folds, virtual=True))
        return marked

    def _boxes(self, marks: Marks, scenes: list[Octaves]) -> list[np.ndarray]:
        """The marks as boxes inside their scenes."""
        places = marks.places
        if places[0].shape[1] == 2:
            # A point names a pixel, whose centre lies half a pixel further.
            places = [points + 0.5 for points in places]
            if self.size is None:
                sides = sizes_at_points(scenes, places, marks.labels)
            else:
                sides = [np.full(len(p), check_number("size", self.size, least=2)) for p in places]
            places = [around(p, side[:, None]) for p, side in zip(places, sides, strict=True)]
        elif self.size is not None:
            raise GmdbookError("size is for marks that are points. Boxes have their own sizes.")
        return [clipped(boxes, scene.shape) for boxes, scene in zip(places, scenes, strict=True)]

    def _threshold(self, validated: float) -> float:
        if self.threshold is None:
            return validated
        return check_number("threshold", self.threshold, least=0, most=1)


def _several(scenes: Any) -> list[Any]:
    images = list(scenes)
    # The rows of one colour image would pass for very narrow grey scenes.
    if images and (np.ndim(images[0]) < 2 or np.shape(images[0])[1] <= 4):
        raise GmdbookError("scenes must be a list of images. For one, pass [scene] or use detect.")
    return images

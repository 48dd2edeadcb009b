"""The joint search (§8.3.2): the set of objects that best explains every pixel of a scene."""

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from gmdbook.detection.background import Background, as_ink, check_background
from gmdbook.detection.beam import Beam
from gmdbook.detection.composition import Canvas, Hypothesis, PackedTemplates
from gmdbook.detection.objects import check_scene, object_table
from gmdbook.detection.pyramid import confidence
from gmdbook.detection.templates import Ink, Templates, find_source
from gmdbook.detection.tuning import JointTuning
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.images.channels import image_dims
from gmdbook.images.resizing import resized_shape
from gmdbook.values import Value

#: The most pixels in a scene. Larger ones are for `Detector`.
MOST_JOINT_PIXELS = 256 * 256
#: (8.10) is improper without a limit on the number of objects.
MOST_OBJECTS = 32


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class JointSearch(Value):
    """Finds objects of one size that may touch or overlap, by the decision rule (8.9).

    A hypothesis places references on the scene, and paints them by the maximum. Its cost is the
    squared difference from the scene over 2σ², less the logarithms of the references' weights and
    of the prior, plus a penalty for each object. Objects and background share the one variance.

    Parameters
    ----------
    classifier : fitted, as for `Detector`. Its references are the models: single densities, a
        mixture's means, or training images. Its distance plays no part.
    size : the height of the objects in the scene; by default that of the training images.
    overlap : the largest share of a box that another may cover.
    prior : p(k₁…k_M) for a tuple of labels read from left to right: a function, or a dict in which
        a missing tuple is impossible. None is uniform (8.10).
    penalty : the cost of each object. By default an object must explain a quarter of the energy of
        a faint reference.
    variance : σ², in squared grey values of the training images; by default from the references.
    beam : how many hypotheses are kept for each number of objects. None prunes nothing, which is
        exact, and feasible only for tiny cases.
    refine : whether each object of the best hypotheses is chosen again, given the others.
    background, tuning : as for `Detector`.

    Examples
    --------
    >>> import gmdbook as gb
    >>> shapes = np.zeros((2, 7, 7))
    >>> shapes[0, 3, 1:6] = shapes[1, 1:6, 3] = 1
    >>> search = JointSearch(gb.NeighborsClassifier().fit(shapes, ["-", "|"]), overlap=0.6)
    >>> scene = np.zeros((9, 14))
    >>> scene[4, 2:7] = scene[2:7, 7] = 1
    >>> search.detect(scene).label.values.tolist()
    ['-', '|']
    """

    classifier: Any
    size: int | None = None
    _: dataclasses.KW_ONLY
    overlap: float = 1 / 3
    prior: Callable[[tuple[Any, ...]], float] | Mapping[tuple[Any, ...], float] | None = None
    penalty: float | None = None
    variance: float | None = None
    beam: int | None = 24
    refine: bool = True
    background: Background | None = Background()  # noqa: RUF009 (it is immutable)
    tuning: JointTuning = JointTuning()  # noqa: RUF009

    def __post_init__(self) -> None:
        find_source(self.classifier)
        object.__setattr__(self, "classifier", copy.copy(self.classifier))
        if self.size is not None:
            check_count("size", self.size, 2, 256)
        check_number("overlap", self.overlap, least=0, most=0.99)
        if self.penalty is not None:
            check_number("penalty", self.penalty, least=0)
        if self.variance is not None:
            check_number("variance", self.variance, above=0)
        if self.beam is not None:
            check_count("beam", self.beam)
        if isinstance(self.prior, Mapping):
            known = set(self.classifier.classes_.tolist())
            for labels in self.prior:
                if not (isinstance(labels, tuple) and known.issuperset(labels)):
                    raise GmdbookError(f"prior's key {labels!r} is not a tuple of known labels.")
        elif not (self.prior is None or callable(self.prior)):
            raise GmdbookError(f"prior must be a function, a dict or None; got {self.prior!r}.")
        check_background(self.background)

    def detect(self, scene: Any, max_objects: int | None = None) -> xr.Dataset:
        """Explain a `scene` (height, width[, channels]) by up to `max_objects` objects, or by none.

        Returns
        -------
        Along ``object``, from left to right: ``label``, ``top``, ``left``, ``height``, ``width``,
        and ``confidence``: (8.3) for what stays unexplained in the box. ``attrs["cost"]`` is the
        hypothesis's cost.
        """
        return self._table(*self._search(scene, max_objects))

    def explain(self, scene: Any, max_objects: int | None = None) -> xr.Dataset:
        """As `detect`, with the best hypothesis painted as ``rendering`` (row, col[, channel])."""
        canvas, best, cost = self._search(scene, max_objects)
        ink = canvas.paint(best)
        grey = self._templates.colours is None
        ink = ink[..., 0] if grey else np.subtract(*np.split(ink, 2, axis=2))
        rendering = image_dims(ink.shape), self._templates.coded(ink)
        return self._table(canvas, best, cost).assign(rendering=rendering)

    @functools.cached_property
    def _templates(self) -> Templates:
        shape = self.classifier.image_shape_[:2]
        window = resized_shape(shape, (self.size or shape[0], None))
        templates = Templates(self.classifier, window, self.tuning.templates)
        if not templates.plain:
            raise GmdbookError(
                "The joint search paints objects onto a background, so the training images must "
                "lie on a plain one. Use gb.Detector."
            )
        return templates

    @functools.cached_property
    def _packed(self) -> PackedTemplates:
        templates = self._templates
        images = _planes(Ink(templates.images, templates.colours))
        energies = (images**2).sum(axis=(1, 2, 3))
        # Neighbouring pixels err together, so a pixel's own variance would drown the priors.
        variance = self.tuning.variance * float(energies.mean())
        if self.variance is not None:
            variance = self.variance / templates.contrast**2
        penalty = self.penalty
        if penalty is None:
            penalty = self.tuning.penalty * float(np.quantile(energies, 0.02)) / (2 * variance)
        # Each class's weights are taken from its largest, so that one penalty suits any mixture.
        heaviest = np.full(len(self.classifier.classes_), -np.inf)
        np.maximum.at(heaviest, templates.labels, templates.log_weights)
        costs = penalty + heaviest[templates.labels] - templates.log_weights
        return PackedTemplates(images, templates.labels, costs, variance)

    def _search(self, scene: Any, max_objects: int | None) -> tuple[Canvas, Hypothesis, float]:
        most = MOST_OBJECTS if max_objects is None else check_count("max_objects", max_objects, 0)
        shape = self._templates.shape
        scene = check_scene(scene, shape, MOST_JOINT_PIXELS)
        ink = as_ink(scene, self.background, self._templates, (shape[0], max(shape)))
        canvas = Canvas(_planes(ink), self._packed, self.overlap)
        prior = None if self.prior is None else functools.cache(self._prior_cost)
        longest = max(map(len, self.prior), default=0) if isinstance(self.prior, Mapping) else most
        beam = Beam(canvas, prior, self.beam, self.refine, self.tuning)
        best, cost = beam.search(min(most, longest))
        if cost == math.inf:
            raise GmdbookError(
                "No hypothesis that the prior allows fits into this scene. Give the empty tuple "
                "a probability, or raise max_objects or beam."
            )
        return canvas, best, cost

    def _table(self, canvas: Canvas, best: Hypothesis, cost: float) -> xr.Dataset:
        labels = self.classifier.classes_[list(canvas.classes(best))]
        confidences = confidence(canvas.misfits(best), self._templates.tolerance)
        table = object_table(labels, canvas.boxes(best), confidence=confidences)
        return table.assign_attrs(cost=cost)

    def _prior_cost(self, classes: tuple[int, ...]) -> float:
        assert self.prior is not None
        labels = tuple(self.classifier.classes_[list(classes)].tolist())
        given = self.prior.get(labels, 0) if isinstance(self.prior, Mapping) else self.prior(labels)
        probability = check_number(f"The prior of {labels}", np.float64(given), least=0)
        return -math.log(probability) if probability else math.inf


def _planes(ink: Ink) -> np.ndarray:
    """`ink` as planes on a last axis, which can be painted by the maximum.

    Each channel of a colour has one plane for what is lighter than the paper, and one for darker.
    """
    if ink.colours is None:
        return ink.strength[..., None]
    return np.maximum(np.concatenate([ink.colours, -ink.colours], axis=-1), np.float32(0))

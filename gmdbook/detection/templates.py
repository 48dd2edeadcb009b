"""A fitted classifier's references as pictures of ink, and what they say a valid object is like.

*Ink* is grey measured from the background, and scaled so that a typical reference peaks at one.
Objects are located by that one number per pixel. In colour it is the root mean square of the
channels' departures, and those are kept beside it for the classifier.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from gmdbook.classifiers.combination import Combination
from gmdbook.classifiers.virtual import VirtualData
from gmdbook.densities.references import References
from gmdbook.detection.tuning import TemplateTuning
from gmdbook.detection.windows import entropies, resample
from gmdbook.distances.euclidean import Cosine
from gmdbook.distances.space import Space
from gmdbook.errors import GmdbookError
from gmdbook.images.channels import to_planes
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import Shape, even_sample, need_pixels
from gmdbook.inputs.background import is_plain
from gmdbook.inputs.sampling import stratified_sample
from gmdbook.search.blocked import Search


class Ink(NamedTuple):
    """A scene as ``strength`` (height, width), and for references in colour as ``colours`` too."""

    strength: np.ndarray
    colours: np.ndarray | None

    @property
    def values(self) -> np.ndarray:
        """The ink with the references' channels."""
        return self.strength if self.colours is None else self.colours

    def part(self, region: Any) -> "Ink":
        """A contiguous copy of the rows and columns in `region`."""
        strength = np.ascontiguousarray(self.strength[region])
        return Ink(strength, None if self.colours is None else self.colours[region])

    def crops(self, boxes: np.ndarray, shape: Shape) -> np.ndarray:
        """The `boxes` (n, 4) of `values`, at `shape`: (n, height, width[, channels])."""
        planes = [resample(plane, boxes, shape[:2]) for plane in to_planes(self.values[None])[0]]
        return planes[0] if self.colours is None else np.stack(planes, axis=3)


class Source(NamedTuple):
    """The references inside a classifier. They lie on a canvas with `margin` around the image."""

    references: References | None
    margin: int
    classifier: Any


def find_source(classifier: Any) -> Source:
    """Look through wrappers for the first classifier that keeps references or images."""
    if not hasattr(classifier, "classes_"):
        raise GmdbookError(f"classifier must be a fitted classifier; got {classifier!r}.")
    if (source := _source_within(classifier, 0)) is None:
        raise GmdbookError(
            f"{type(classifier).__name__} keeps no reference images to look for. Use a classifier "
            "such as gb.NeighborsClassifier, gb.MixtureClassifier or gb.InvariantClassifier, or "
            "add one: gb.Detector(model, locator=gb.NeighborsClassifier().fit(X, y))."
        )
    need_pixels(classifier.image_shape_, "Detection")
    return source


def _source_within(classifier: Any, margin: int) -> Source | None:
    if isinstance(classifier, VirtualData):
        return _source_within(classifier.classifier_, margin + classifier.margin_)
    if isinstance(classifier, Combination):
        sources = (_source_within(member, margin) for member in classifier.classifiers_)
        return next(filter(None, sources), None)
    if getattr(classifier, "takes_any_width", False):
        return None
    if hasattr(classifier, "references_") or hasattr(classifier, "training_"):
        return Source(getattr(classifier, "references_", None), margin, classifier)
    return None


class Templates:
    """The references of a fitted `classifier` as ink, resized to the window's `shape`.

    Attributes
    ----------
    images : (m, height, width) ink. Virtual copies are left out.
    colours : (m, height, width, channels) the same in each channel; None for grey references.
    labels, log_weights : (m,) class positions, and the weight of each within its class.
    background, contrast : grey is ``background + contrast * ink``.
    plain : whether the objects lie on an even background, and if grey, on one side of it.
    peaks : the ink that faint and that strong references peak at.
    extent : the least and the most ink of any pixel.
    detail : the height in pixels at which the references are kept, and those were measured.
    source, record : where the classifier keeps them, and what it knows of its input.
    """

    def __init__(self, classifier: Any, shape: Shape, tuning: TemplateTuning) -> None:
        self.record, self.background = classifier.input_, classifier.background_
        self.source, self.tuning, self.shape = find_source(classifier), tuning, tuple(shape)
        references, margin, inner = self.source
        if references is None:
            kept = inner.training_
            rows, stored, log_weights = kept.rows, kept.image_shape, np.zeros(len(kept.labels))
        else:
            kept = references
            rows, stored, log_weights = kept.centres, inner.image_shape_, kept.log_weights
        originals = np.unique(kept.positions, return_index=True)[1]
        chosen = np.union1d(originals, np.flatnonzero(kept.positions < 0))
        chosen = chosen[stratified_sample(kept.labels[chosen], tuning.most, equal=True)]
        self.labels, self.log_weights = kept.labels[chosen], log_weights[chosen]
        ink = rows[chosen].reshape(-1, *stored) - np.float32(classifier.background_)
        top, left = np.rint(margin * np.divide(stored[:2], inner.image_shape_[:2])).astype(int)
        ink = ink[:, top : stored[0] - top, left : stored[1] - left]

        sample = ink[even_sample(len(ink), tuning.sample)].astype(np.float64)
        energy, light = (sample**2).sum(), (sample.clip(0) ** 2).sum()
        if not energy:
            raise GmdbookError("The classifier's references are blank: there is nothing to find.")
        colours = ink if ink.ndim == 4 else None
        one_sided = colours is not None or max(light, energy - light) > tuning.one_sided * energy
        self.plain = is_plain(sample, tuning.plain_border) and bool(one_sided)
        if colours is not None:
            ink, light = strength_of(colours, self.plain), energy
        peaks = np.abs(ink).max(axis=(1, 2))
        typical = float(np.median(peaks[peaks > 0]))
        self.contrast = typical if 2 * light > energy else -typical
        self.peaks = (np.quantile(peaks, tuning.peaks) / typical).tolist()
        self.extent = sorted([float(ink.min() / self.contrast), float(ink.max() / self.contrast)])
        self.detail, scale = ink.shape[1], np.float32(self.contrast)
        self.images = resize(ink, shape) / scale
        self.colours = None if colours is None else resize(colours, shape, channels=True) / scale

    def __getstate__(self) -> dict[str, Any]:
        """A worker builds its own searches, which are larger than the images."""
        return {name: value for name, value in vars(self).items() if not isinstance(value, Search)}

    @functools.cached_property
    def contrast_matters(self) -> bool:
        """Whether contrast may tell classes apart: both peaks and lengths (2.1) vary."""
        energies = np.square(self.images).sum(axis=(1, 2))
        (faint, strong), (peak, energy) = self.peaks, self.tuning.varied
        varied = faint < peak * strong and energies.min() < energy * energies.max()
        return bool(varied or not self.plain)

    @functools.cached_property
    def signs(self) -> list[float]:
        """For each channel: 1 if objects are lighter than the background, -1 if darker, or 0."""
        assert self.colours is not None
        sample = self.colours[even_sample(len(self.colours), self.tuning.sample)]
        light, energy = (np.square(each).sum(axis=(0, 1, 2)) for each in (sample.clip(0), sample))
        one_sided = np.maximum(light, energy - light) > self.tuning.one_sided * energy
        return (np.sign(2 * light - energy) * one_sided).tolist()

    @functools.cached_property
    def thickness(self) -> float:
        """The side of a square that no object's ink can fill, in longer sides of the window."""
        share, bolder = self.tuning.body
        inked = np.pad(self._above(share), 1)
        in_plane = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))
        depth = ndimage.distance_transform_cdt(inked, in_plane).max()
        return min(1.0, bolder * 2 * float(depth) / max(self.shape))

    @functools.cached_property
    def flat(self) -> bool:
        """Whether the objects are writing or silhouettes, which hang together by their strong ink.

        Photographed objects have shaded parts: pixels that are weak, and not just at an edge.
        """
        inked, strong = map(self._above, self.tuning.shading)
        shaded = inked & ~ndimage.maximum_filter(strong, (1, 3, 3))
        return bool(shaded.sum() < self.tuning.most_shading * inked.sum())

    def _above(self, share: float) -> np.ndarray:
        """Which pixels of a sample of the templates pass this `share` of their peak."""
        sample = self.images[even_sample(len(self.images), self.tuning.sample)]
        return sample > share * sample.max(axis=(1, 2), keepdims=True)

    def gains(self, windows: np.ndarray) -> np.ndarray:
        """The factor that gives each of `windows` the energy of its best template: (n, 1, 1)."""
        best = self.images[self.search.nearest(self.patterns(windows), 1)[1][:, 0]]
        wanted, given = (np.square(e).sum(axis=(1, 2), keepdims=True) for e in (best, windows))
        return np.sqrt(wanted / np.maximum(given, np.float32(1e-9)))

    def ink(self, scene: np.ndarray) -> Ink:
        """A `scene` in the classifier's coding, as ink."""
        ink = (scene - np.float32(self.background)) / np.float32(self.contrast)
        if self.colours is None:
            return Ink(ink, None)
        return Ink(strength_of(ink, self.plain), ink)

    def coded(self, ink: np.ndarray) -> np.ndarray:
        """`ink`, with its channels if the references have any, in the classifier's coding."""
        if self.contrast == 1 and not np.any(self.background):
            return ink
        return ink * np.float32(self.contrast) + np.float32(self.background)

    def unexplained(self, windows: np.ndarray, quick: bool = False) -> np.ndarray:
        """The share of each window's energy that the best template, at its best contrast, leaves.

        It is sin² of the angle (1.23). `quick` tries only a sample of the templates.
        """
        search, rows = self._quick_search if quick else self.search, self.patterns(windows)
        if self.plain:
            return squared_sines(search.nearest(rows, 1)[0][:, 0])
        # Here ink cannot tell a flat window, and a faint pattern would match by chance.
        shares = np.ones(len(rows), np.float32)
        strong = np.einsum("nd,nd->n", rows, rows) > self.least_energy / 2
        shares[strong] = squared_sines(search.nearest(rows[strong], 1)[0][:, 0])
        return shares

    def patterns(self, windows: np.ndarray) -> np.ndarray:
        """`windows` (n, ...) as rows. With no plain background, each loses its mean and slope."""
        rows = windows.reshape(len(windows), self.images[0].size)
        if self.plain:
            return rows
        parts = np.einsum("nd,kd->nk", rows, self._planes)
        return rows - np.einsum("nk,kd->nd", parts, self._planes)

    @functools.cached_property
    def _planes(self) -> np.ndarray:
        """An orthonormal basis (3, pixels) of even grey and its two slopes."""
        planes = np.vstack([np.ones(self.images[0].size), np.indices(self.shape).reshape(2, -1)])
        return np.ascontiguousarray(np.linalg.qr(planes.T)[0].T, np.float32)

    @functools.cached_property
    def search(self) -> Search:
        """The search by angle among all templates."""
        return angle_search(self.patterns(self.images), self.labels)

    @functools.cached_property
    def _quick_search(self) -> Search:
        if len(self.labels) <= 2 * self.tuning.quick:
            return self.search
        chosen = stratified_sample(self.labels, self.tuning.quick, equal=True)
        return angle_search(self.patterns(self.images[chosen]), self.labels[chosen])

    @functools.cached_property
    def tolerance(self) -> float:
        """The most misfit that a valid object has, judged by leaving each template out in turn."""
        if len(self.labels) == 1:
            return sum(self.tuning.tolerances) / 2
        chosen = even_sample(len(self.labels), self.tuning.left_out)
        nearest = self.search.nearest(self.patterns(self.images[chosen]), 1, chosen)[0]
        high = np.quantile(squared_sines(nearest), self.tuning.quantile)
        return float(np.clip(high + self.tuning.allowance, *self.tuning.tolerances))

    @functools.cached_property
    def least_energy(self) -> float:
        """The energy below which a window is rejected (§8.2)."""
        energies = (self.patterns(self._blurred()) ** 2).sum(axis=1)
        least = float(np.min(energies, where=energies > 0, initial=energies.max()))
        return self.tuning.least_energy * least

    @functools.cached_property
    def entropy_range(self) -> tuple[float, float]:
        """The templates' entropies in bits, with a margin (§8.2), blurred or two-tone too."""
        two_tone = self.images > 0.5 * self.images.max(axis=(1, 2), keepdims=True)
        variants = self.images, self._blurred(), two_tone.astype(np.float32)
        found = np.concatenate([entropies(images, self.tuning.entropy_bins) for images in variants])
        lower, upper = self.tuning.entropy_margins
        return lower * float(found.min()), upper * float(found.max())

    def _blurred(self) -> np.ndarray:
        """The templates as they look after being resampled into a scene and out again."""
        return ndimage.gaussian_filter(self.images, self.tuning.blur, truncate=2, axes=(1, 2))


def strength_of(colours: np.ndarray, plain: bool = True) -> np.ndarray:
    """The root mean square of `colours` (..., channels); with no `plain` background, the mean."""
    if not plain:
        return colours.mean(axis=-1)
    return np.sqrt(np.einsum("...c,...c->...", colours, colours) / np.float32(colours.shape[-1]))


def angle_search(rows: np.ndarray, labels: np.ndarray | None = None) -> Search:
    """The search by `Cosine` among `rows`."""
    return Search(Cosine(), rows, Space(np.zeros(rows.shape[1], np.float32)), labels=labels)


def squared_sines(chords: np.ndarray) -> np.ndarray:
    """sin² of the angles whose `Cosine` distances are `chords`; one from a right angle on."""
    return 1 - np.maximum(1 - chords / 2, 0) ** 2

"""The estimator."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from gmdbook.anomaly.learning import GoodImages, batches
from gmdbook.anomaly.radius import choose_radius
from gmdbook.anomaly.references import FOLDS
from gmdbook.anomaly.scales import Blend, describe
from gmdbook.anomaly.screening import suspects
from gmdbook.anomaly.working_size import (
    as_images,
    black_and_white,
    check_new_images,
    conformed,
    record_of,
    shrunk,
    working_images,
)
from gmdbook.compute.blas import serial_blas
from gmdbook.compute.workers import map_blocks
from gmdbook.densities.false_alarms import alarm_threshold, check_false_alarms, out_of_reach
from gmdbook.errors import GmdbookError, check_number
from gmdbook.estimator import Estimator, all_or_nothing, with_parameters
from gmdbook.images.channels import image_dims
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import as_array, even_sample
from gmdbook.inputs.training import check_groups
from gmdbook.search.duplicates import duplicate_groups

#: One is held out, and two show how good images differ.
FEWEST_IMAGES = 3
#: A model keeps this much of its good images, for `explain` to show.
_PICTURE_BYTES = 8 << 20
#: The side at which images are searched for copies and for the nearest good one.
_GLANCE_SIDE = 64


@with_parameters
class AnomalyDetector(OutlierMixin, Estimator):
    """Learns from good images alone, flags those unlike them, and shows where.

    Each place of an image is matched against places of good images near it, at several scales, as
    in the distortion model (§5.2). What no match explains is compared with what is usual at that
    place. An image is as strange as its strangest place.

    Parameters
    ----------
    false_alarms : the share of new good images that may be flagged.
    pretrained : a network's name on the Hugging Face hub or its folder, such as
        "facebook/dinov2-small", as one more scale. It needs ``gmdbook[pretrained]``.
    radius : how far a match may lie, as a share of the image's side; ``math.inf`` for anywhere.
        "auto" tries 1/12, 1/3 and anywhere on defects that it paints into held-out images.
    size : the side, or (height, width), to which images are stretched. By default it is the good
        images' median size, so that nothing small is lost, and at least 128. Time grows with the
        area.

    Attributes
    ----------
    threshold_ : the anomaly above which an image is flagged. ``offset_`` is its negative.
    radius_ : the radius in use.
    held_out_ : (n,), the highest anomaly of each good image while it was held out.
    suspects_ : the positions in X of images so unlike the rest that they were left out.
    input_ : the working size, channels and coding.

    Examples
    --------
    >>> from skimage.data import gravel
    >>> tiles = gravel().reshape(8, 64, 8, 64).swapaxes(1, 2).reshape(64, 64, 64)
    >>> check = AnomalyDetector().fit(tiles[2:30])
    >>> tiles[1, 20:44, 20:44] = 90
    >>> check.predict(tiles[:2])
    array([ 1, -1])
    >>> check.explain(tiles[1]).anomaly.dims
    ('row', 'col')
    """

    false_alarms: float = 0.05
    pretrained: Any = None
    _: dataclasses.KW_ONLY
    radius: float | str = "auto"
    size: Any = None

    @all_or_nothing
    @serial_blas()
    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn from good images `X`: (n, height, width[, channels]), or a list of any sizes.

        `groups` (n,) names each image's source, such as the part that it shows. Images of one
        source are held out together, as are copies. `y` is ignored.
        """
        rate, radius = check_false_alarms(self.false_alarms), _check_radius(self.radius)
        images = as_images(X)
        sources = check_groups(groups, len(images))
        if len(images) < FEWEST_IMAGES or sources.max() == 0:
            raise GmdbookError(
                f"AnomalyDetector needs at least {FEWEST_IMAGES} good images, from at least 2 "
                f"groups, to hold some out; got {len(images)} from {sources.max() + 1}."
            )
        self.input_ = record_of(X, images, self.size)
        shape = self.input_.shape or ()
        good = GoodImages(images, self.input_, describe(shape, self.pretrained), sources)
        sources = _with_copies(sources, good)
        everyone = good.dealt(sources, np.ones(len(images), bool))
        self.radius_ = radius or choose_radius(good.pictures, everyone[good.pooled])
        self.blend_ = Blend(np.array([each.weight for each in good.descriptions]))

        used = ~good.screened(everyone, self.radius_, rate)
        self.scales_, peaks = good.learn(good.dealt(sources, used), self.radius_, self.blend_)
        # The first look misses small defects. They show now, and are worth learning again for.
        fewer = used.copy()
        fewer[used] = ~suspects(peaks[used], rate)
        if (fewer != used).any() and len(set(sources[good.pooled][fewer[good.pooled]])) > 1:
            used = fewer
            self.scales_, peaks = good.learn(good.dealt(sources, used), self.radius_, self.blend_)
        # Slight defects may be left, and must not drag the threshold up to themselves.
        self.threshold_ = min(alarm_threshold(peaks[used], rate), out_of_reach(peaks[used], rate))
        self.suspects_, self.held_out_ = np.flatnonzero(~used), peaks
        for number in self.suspects_:
            peaks[number] = self._peaks(working_images(images, [number], self.input_))[0]

        trusted = np.flatnonzero(used[good.pooled])
        shown = trusted[even_sample(len(trusted), max(4, _PICTURE_BYTES // good.pictures[0].size))]
        self.pictures_, self.picture_positions_ = good.pictures[shown], good.pooled[shown]
        self.n_features_in_ = math.prod(shape)
        return self

    @property
    def offset_(self) -> float:
        return -self.threshold_

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus each image's highest anomaly, (n,): the higher, the more usual."""
        return -self._in_batches(AnomalyDetector._peaks, X).astype(float)

    def decision_function(self, X: Any) -> np.ndarray:
        """The threshold less each image's highest anomaly, (n,): negative if it is flagged."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """1 for each usual image and -1 for each anomalous one: (n,)."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def anomaly_maps(self, X: Any) -> np.ndarray:
        """The anomaly of each cell of each image: (n, rows, columns), on the finest grid."""
        return self._in_batches(AnomalyDetector._maps, X)

    def explain(self, image: Any) -> xr.Dataset:
        """Where one `image`, (height, width[, channels]), is unlike the good ones.

        Returns
        -------
        A Dataset with ``anomaly`` (row, col) at the image's size: about the number of standard
        deviations by which each place is stranger than usual. Beside it are the ``image`` and
        ``reference``, the nearest of the good images that the model keeps, whose place in the
        training set is ``position``. ``score`` is the highest anomaly, and ``anomalous`` says
        whether it is above ``threshold``.
        """
        check_is_fitted(self)
        if (array := as_array(image, "image")).ndim not in (2, 3):
            raise GmdbookError(f"image must be (height, width[, channels]); got {array.shape}.")
        cells = self.anomaly_maps([array])[0]
        own = conformed([array], 0, self.input_)
        nearest = self._nearest_picture(working_images([array], [0], self.input_))
        size, dims = (own.shape[0], own.shape[1]), image_dims(own.shape)
        black, white = black_and_white(self.input_)
        reference = resize(self.pictures_[nearest], size, own.ndim == 3) / 255
        return xr.Dataset(
            {
                "anomaly": (dims[:2], _enlarged(cells, size)),
                "image": (dims, own.copy()),
                "reference": (dims, black + (white - black) * reference),
                "position": self.picture_positions_[nearest],
                "score": float(cells.max()),
                "threshold": self.threshold_,
                "anomalous": float(cells.max()) > self.threshold_,
            }
        )

    @serial_blas()
    def _in_batches(self, method: Callable[[Any, np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        """Join what `method` gives for each batch of working images."""
        check_is_fitted(self)
        images = check_new_images(X, self.input_)

        def read(part: slice) -> np.ndarray:
            return working_images(images, range(part.start, part.stop), self.input_)

        parts = batches(len(images), self.input_)
        return np.concatenate(map_blocks(method, self, read, parts, "Checking"))

    @serial_blas()
    def _maps(self, working: np.ndarray) -> np.ndarray:
        return self.blend_([scale.deviations(working) for scale in self.scales_])

    def _peaks(self, working: np.ndarray) -> np.ndarray:
        return self._maps(working).max(axis=(1, 2))

    def _nearest_picture(self, working: np.ndarray) -> int:
        """The kept picture at the smallest angle from a working image, whatever its exposure."""
        image, rows = (
            resize(each, 32, each.ndim == 4).reshape(len(each), -1)
            for each in (working, self.pictures_)
        )
        return int((rows @ image[0] / (np.linalg.norm(rows, axis=1) + 1e-9)).argmax())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


def _check_radius(radius: Any) -> float | None:
    if isinstance(radius, str) and radius == "auto":
        return None
    if isinstance(radius, float) and radius == math.inf:
        return radius
    return check_number('radius, unless "auto" or math.inf,', radius, above=0)


def _with_copies(sources: np.ndarray, good: GoodImages) -> np.ndarray:
    """`sources`, joined wherever they share a copy, unless too few would be left to hold out."""
    own = sources[good.pooled]
    merged = duplicate_groups(shrunk(good.pictures, _GLANCE_SIDE), own)
    if merged.max() + 1 < FOLDS:
        return sources
    renamed = merged.max() + 1 + np.arange(sources.max() + 1)
    renamed[own] = merged
    return np.unique(renamed[sources], return_inverse=True)[1]


def _enlarged(cells: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`cells` at `size`. Interpolation lowers the peak, so the pixel under it gets it back."""
    pixels = resize(cells, size)
    peak = (np.array(np.unravel_index(cells.argmax(), cells.shape)) + 0.5) * size / cells.shape
    pixels[int(peak[0]), int(peak[1])] = cells.max()
    return pixels

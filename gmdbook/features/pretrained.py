"""A pretrained network as a feature map. torch is imported only once one is fitted or applied."""

import collections
import functools
import hashlib
import importlib.util
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gmdbook.compute.threads import blocks, map_threads, thread_count
from gmdbook.errors import GmdbookError, check_count, check_number, check_path
from gmdbook.estimator import with_parameters
from gmdbook.features.maps import FeatureMap
from gmdbook.features.network_files import find_network, weights_digest
from gmdbook.inputs.arrays import check_shape

if TYPE_CHECKING:
    from gmdbook.features.networks import Network

#: Attention takes time with the square of the area, and is then at about a minute per image.
LONGEST_SIDE = 2048
#: Pixels per batch. On a CPU, larger batches leave the cache and gain nothing.
_CPU_BATCH, _GPU_BATCH = 4 * 224 * 224, 64 * 224 * 224
#: Summaries kept in memory: 130 MB for DINOv2-small.
_MOST_SUMMARIES = 1 << 14
#: The window on the centre of an image, in halves of its side.
_CENTRE = 0.4

_summaries: collections.OrderedDict[bytes, tuple[np.ndarray, ...]] = collections.OrderedDict()
_lock, _loading = threading.Lock(), threading.Lock()


@with_parameters
class PretrainedFeatures(FeatureMap):
    """What a frozen network sees at each place of an image. It needs ``gmdbook[pretrained]``.

    Parameters
    ----------
    network : a name on the Hugging Face hub, or a folder with config.json and model.safetensors.
    size : the side, or (height, width), to which images are stretched. It is rounded to whole
        patches. Time grows with the area.
    layers : those whose outputs make the map, counted from 1; later ones are not run. The default
        is a transformer's layers at one, two and three thirds of its depth, or a convolutional
        network's two stages before the last. "middle" is four of a transformer's layers, from one
        third to five sixths of its depth, which place small things best.
    value_range : the values of (black, white). The default is the range of the training images.

    Grey is shown to the network as grey. Two channels become red and green, and more than three
    are averaged into three bands of neighbours.

    Attributes
    ----------
    source_, revision_, digest_ : the network's name or full path, its revision on the hub, and
        the SHA-256 of its weights. A saved model holds these, not the weights, and refuses others.
    size_, layers_, value_range_ : the settings in use.

    >>> tokens = PretrainedFeatures(size=112).prepare(0, 255)  # doctest: +SKIP
    >>> tokens.apply(np.zeros((2, 50, 60, 3))).shape  # doctest: +SKIP
    (2, 8, 8, 1152)
    """

    network: Any = "facebook/dinov2-small"
    size: Any = 224
    layers: Any = None
    value_range: Any = None

    def _fit(self, images: np.ndarray) -> None:
        low, high = float(images.min()), float(images.max())
        self.prepare(low, high if high > low else low + 1)

    def prepare(self, black: float, white: float) -> Self:
        """Fit without images. `value_range`, if it is set, overrides `black` and `white`."""
        ends = (black, white) if self.value_range is None else self.value_range
        if np.shape(ends) != (2,) or ends[0] == ends[1]:
            raise GmdbookError(f"value_range must be two values, (black, white); got {ends!r}.")
        value_range = tuple(check_number("value_range", end) for end in ends)
        given = check_shape("size", self.size) if np.ndim(self.size) else (self.size, self.size)
        sides = tuple(check_count("size", side, most=LONGEST_SIDE) for side in given)

        check_path("pretrained", self.network)
        _need_extra()
        folder, revision = find_network(str(self.network))
        source, digest = str(self.network if revision else folder), weights_digest(folder)
        network = _loaded(folder, digest, source)
        self.layers_, self.centre_ = _chosen_layers(self.layers, network), _CENTRE
        self.source_, self.revision_, self.digest_ = source, revision, digest
        self.size_ = tuple(network.step * max(1, round(side / network.step)) for side in sides)
        self.value_range_, self.mean_, self.spread_ = value_range, network.mean, network.spread
        return self

    def apply(self, images: Any) -> np.ndarray:
        """Describe `images`, an array or a list of any sizes, as (n, rows, columns, features)."""
        network = self._network()
        maps = [
            network.maps(self._pixels(images[part], network), self.layers_)
            for part in self._batches(len(images), network)
        ]
        return maps[0] if len(maps) == 1 else np.concatenate(maps)

    def summary(self, images: Sequence[np.ndarray] | np.ndarray) -> list[np.ndarray]:
        """Descriptions (n, features) of whole `images`, of any sizes, computed on all threads.

        They are a transformer's class token, and then means of the last layer's map and of an
        earlier one's: over the whole image, and then over its centre. The process remembers them by
        the images' content, so other folds, clones and fits do not run the network again.
        """
        network = self._network()
        coding = self.value_range_, self.mean_, self.spread_
        settings = repr((self.digest_, self.size_, self.centre_, coding))
        keys = [_key(settings, image) for image in images]
        with _lock:
            known = {key: _summaries[key] for key in keys if key in _summaries}
            for key in known:
                _summaries.move_to_end(key)
        new = list({key: n for n, key in enumerate(keys) if key not in known}.values())

        def compute(part: slice) -> None:
            pixels = self._pixels([images[n] for n in new[part]], network)
            found = network.summaries(pixels, self.centre_)
            with _lock:
                for n, *rows in zip(new[part], *found, strict=True):
                    known[keys[n]] = _summaries[keys[n]] = tuple(row.copy() for row in rows)
                while len(_summaries) > _MOST_SUMMARIES:
                    _summaries.popitem(last=False)

        batches = self._batches(len(new), network)
        map_threads(compute, batches, "Running the network", serial=not network.on_cpu)
        return [np.array(rows) for rows in zip(*(known[key] for key in keys), strict=True)]

    def check_weights(self) -> None:
        """Refuse to go on if the network is missing, or has other weights than at the fit."""
        self._network()

    def _network(self) -> "Network":
        """The shared network. It is no attribute, so that it is never pickled or saved."""
        _need_extra()
        folder, _ = find_network(self.source_, self.revision_)
        if weights_digest(folder) != self.digest_:
            raise GmdbookError(
                f"The pretrained network {self.source_!r} has other weights than those that this "
                "model was fitted with. Put those back, or fit again."
            )
        return _loaded(folder, self.digest_, self.source_)

    def _batches(self, count: int, network: "Network") -> list[slice]:
        area = self.size_[0] * self.size_[1]
        if not network.on_cpu:
            return blocks(count, _GPU_BATCH // area)
        return blocks(count, min(_CPU_BATCH // area, -(-count // thread_count())))

    def _pixels(self, images: Any, network: "Network") -> np.ndarray:
        """`images` as the network takes them: (n, height, width, 3), standardised."""
        black, white = self.value_range_
        height, width = self.size_
        pixels = np.empty((len(images), height, width, 3), np.float32)
        for n, image in enumerate(images):
            shares = (np.asarray(image, np.float32) - black) / (white - black)
            pixels[n] = network.resized(_three_channels(shares.clip(0, 1)), (height, width))
        return (pixels - self.mean_) / self.spread_


def _three_channels(image: np.ndarray) -> np.ndarray:
    planes = np.atleast_3d(image)
    if planes.shape[2] == 3:
        return np.ascontiguousarray(planes)
    if planes.shape[2] < 3:
        bands = [planes[..., :1], planes[..., -1:], planes]
    else:
        bands = np.array_split(planes, 3, axis=2)
    return np.stack([band.mean(axis=2) for band in bands], axis=2)


def _key(settings: str, image: np.ndarray) -> bytes:
    values = np.ascontiguousarray(image, np.float32)
    digest = hashlib.sha256(f"{settings}{values.shape}".encode())
    digest.update(values.data)
    return digest.digest()


def _chosen_layers(layers: Any, network: "Network") -> tuple[int, ...]:
    depth = network.depth
    if layers is None or (isinstance(layers, str) and layers == "middle"):
        sixths = (2, 4, 6) if layers is None else (2, 3, 4, 5)
        spread = [depth * sixth // 6 for sixth in sixths]
        usual = spread if network.is_transformer else [depth - 2, depth - 1]
        return tuple(sorted({max(1, layer) for layer in usual}))
    if np.size(layers) == 0:
        raise GmdbookError("layers must name at least one layer.")
    return tuple(check_count("layers", layer, most=depth) for layer in np.ravel(layers).tolist())


@functools.cache
def _need_extra() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise GmdbookError("A pretrained network needs an extra: pip install 'gmdbook[pretrained]'")


def _loaded(folder: Path, digest: str, name: str) -> "Network":
    with _loading:
        return _load(folder, digest, name)


@functools.lru_cache(maxsize=2)
def _load(folder: Path, digest: str, name: str) -> "Network":
    from gmdbook.features.networks import Network

    return Network(folder, name)

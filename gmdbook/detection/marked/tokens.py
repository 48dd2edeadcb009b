"""A pretrained network's feature map of a whole scene, which the second stage reads at boxes."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gmdbook.compute.threads import map_threads
from gmdbook.features.pretrained import PretrainedFeatures
from gmdbook.inputs.arrays import even_sample
from gmdbook.inputs.record import InputRecord
from gmdbook.values import Record

#: A usual object is shown to the network this large: three of a transformer's patches.
_OBJECT_PIXELS = 42
#: Time grows with the square of the enlargement, which adds no detail.
_MOST_ENLARGEMENT = 1.5
_FEATURES, _LEARNING_SCENES, _LEARNING_TOKENS = 32, 4, 4096


@dataclasses.dataclass(frozen=True, eq=False)
class Tokens(Record):
    """Runs `network` on tiles of `side` scene pixels, and keeps ``(token - mean) @ axes``."""

    network: PretrainedFeatures
    side: int
    mean: np.ndarray
    axes: np.ndarray

    @classmethod
    def of(cls, name: Any, scenes: Sequence[np.ndarray], size: float, record: InputRecord) -> Self:
        """Learn from `scenes`, whose objects have about `size`, and their `record`."""
        network = PretrainedFeatures(name).prepare(record.black, record.white)
        side = round(network.size_[0] / min(_OBJECT_PIXELS / size, _MOST_ENLARGEMENT))
        chosen = np.arange(len(scenes))[even_sample(len(scenes), _LEARNING_SCENES)]
        maps = [_scene_map(network, side, scenes[n], lambda tokens: tokens, 4) for n in chosen]
        rows = np.concatenate([each.reshape(-1, each.shape[2]) for each in maps])
        rows = rows[even_sample(len(rows), _LEARNING_TOKENS)]
        mean = rows.mean(axis=0)
        axes = np.linalg.eigh((rows - mean).T @ (rows - mean))[1][:, : -_FEATURES - 1 : -1]
        return cls(network, side, mean, np.ascontiguousarray(axes))

    def planes(self, scene: np.ndarray) -> np.ndarray:
        """(features, rows, columns), whose cells tile `scene` (height, width, channels)."""
        cells = _scene_map(self.network, self.side, scene, lambda t: (t - self.mean) @ self.axes)
        return np.ascontiguousarray(np.moveaxis(cells, 2, 0))


def _scene_map(
    network: PretrainedFeatures, side: int, scene: np.ndarray, reduce: Any, most: float = math.inf
) -> np.ndarray:
    """The `reduce`d tokens (rows, columns, features) of up to `most` tiles along each side."""
    counts = [int(min(most, math.ceil(length / side))) for length in scene.shape[:2]]

    def describe(place: tuple[int, ...]) -> np.ndarray:
        tile = scene[place[0] * side :, place[1] * side :][:side, :side]
        lacking = [(0, side - tile.shape[0]), (0, side - tile.shape[1]), (0, 0)]
        tokens = network.apply([np.pad(tile, lacking, "symmetric")])[0]
        rows, cols = np.ceil(np.multiply(tokens.shape[:2], tile.shape[:2]) / side - 0.5).clip(1)
        return reduce(tokens[: int(rows), : int(cols)])

    tiles = map_threads(describe, list(itertools.product(*map(range, counts))), "Describing")
    return np.vstack([np.hstack(tiles[n : n + counts[1]]) for n in range(0, len(tiles), counts[1])])

"""The scales at which images are compared with good ones, and the map that they make together."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import ndimage

from gmdbook.anomaly.matching import ZoneReferences
from gmdbook.anomaly.references import FOLDS, Pool, learn_references
from gmdbook.compute.matrices import dots
from gmdbook.compute.simd import LANES
from gmdbook.compute.threads import map_threads
from gmdbook.features.energies import CELL, LogColours, OrientedEnergies
from gmdbook.features.pretrained import PretrainedFeatures
from gmdbook.images.resizing import resize
from gmdbook.inputs.arrays import Shape, even_sample
from gmdbook.values import Record

#: Past three, a scale needs this many cells along a side. Coarser ones only blur the map.
_FEWEST_OCTAVES, _FEWEST_CELLS = 3, 10
#: The side of a square as large as a network's input.
_NETWORK_SIDE = 280
#: Random directions that a network's features are cut to. Principal ones would drop the unusual.
_NETWORK_FEATURES = 192
#: So many images settle the mean variance of the features.
_VARIANCE_SAMPLE = 32


@dataclasses.dataclass(frozen=True, eq=False)
class Description(Record):
    """A feature map, and how it is matched. The numbers were chosen on simulated defects.

    Attributes
    ----------
    features : a fitted `FeatureMap` for images from 0 (black) to 1 (white).
    axes : (fewer, features), or None to keep all.
    allowance : the share of an image's mean features that is taken off, as its lighting or finish.
        The rest still shows a part that is wrong all over. `allowing_for` sets it.
    evenness, least_zone : see `learn_references`.
    smoothing : the Gaussian's width, in cells, over which residuals add up.
    weight : its share of the anomaly map.
    most_cells : a larger map keeps only the highest residual of each few cells.
    """

    features: Any
    axes: np.ndarray | None = None
    allowance: float = 0.0
    evenness: float = 0.02
    least_zone: int = 2
    smoothing: float = 1.0
    weight: float = 1.0
    most_cells: int = 256 * 256

    def maps(self, images: np.ndarray) -> np.ndarray:
        """`images` (n, height, width[, channels]) as (n, rows, columns, features)."""
        maps = self.features.apply(images)
        if self.axes is not None:
            rows = dots(maps.reshape(-1, maps.shape[3]), self.axes)
            maps = np.ascontiguousarray(rows).reshape(*maps.shape[:3], -1)
        if self.allowance:
            maps -= self.allowance * _image_means(maps)
        return maps

    def allowing_for(self, maps: np.ndarray) -> Self:
        """This description with the allowance that good `maps` call for. It is taken off them.

        It grows with the share of their variation that is common to all of an image's cells. Where
        that is small it would gain nothing, and a large defect would move every other cell.
        """
        means, some = _image_means(maps), maps[even_sample(len(maps), _VARIANCE_SAMPLE)]
        common = means.var(axis=0).sum() / (some.var(axis=0).mean(axis=(0, 1)).sum() + 1e-12)
        allowance = float(np.clip(3 * (common - 0.1), 0, 0.8))
        maps -= allowance * means
        return dataclasses.replace(self, allowance=allowance)

    def misfits(self, maps: np.ndarray, references: ZoneReferences) -> np.ndarray:
        """The smoothed log residuals of `maps`: (n, rows, columns), or coarser for large ones."""
        logs = blurred(np.log1p(references.residuals(maps)), self.smoothing)
        step = math.ceil(math.sqrt(logs[0].size / self.most_cells))
        for axis in (1, 2) if step > 1 else ():
            length = logs.shape[axis]
            starts = np.linspace(0, length, -(-length // step), endpoint=False).astype(int)
            logs = np.maximum.reduceat(logs, starts, axis)
        return logs


@dataclasses.dataclass(frozen=True, eq=False)
class Usual(Record):
    """The `mean` and `spread` (rows, columns) of held-out good images' misfits at each place."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, misfits: np.ndarray) -> Self:
        """Estimate them from `misfits` (n, rows, columns)."""
        return cls._of_sums(len(misfits), *_sums(misfits))

    @classmethod
    def held_out(cls, misfits: np.ndarray, groups: np.ndarray) -> dict[int, Self]:
        """For each of 16 sets of groups, by its number, the estimate from all the others."""
        total, sets = _sums(misfits), groups % LANES
        return {
            int(own): cls._of_sums(int((sets != own).sum()), *(total - _sums(misfits[sets == own])))
            for own in np.unique(sets)
        }

    @classmethod
    def _of_sums(cls, count: int, total: np.ndarray, squares: np.ndarray) -> Self:
        # Fine grids and few images need more help from the places nearby.
        width = max(0.7, math.sqrt(total.size / min(count, 100)) / 9)
        mean = blurred(total / count, width)
        variance = blurred((squares - 2 * mean * total) / count + mean * mean, width)
        # No place is trusted to be much steadier than the whole, least of all on few images.
        variance += (0.1 + 4 / count) * variance.mean() + 1e-4
        return cls(mean.astype(np.float32), np.sqrt(variance).astype(np.float32))

    def deviations(self, misfits: np.ndarray) -> np.ndarray:
        """By how many standard deviations `misfits` exceed the usual ones."""
        return (misfits - self.mean) / self.spread


def held_out_deviations(misfits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The deviations of good images' `misfits`, each judged without its own group."""
    deviations = np.empty_like(misfits)
    for own, usual in Usual.held_out(misfits, groups).items():
        deviations[groups % LANES == own] = usual.deviations(misfits[groups % LANES == own])
    return deviations


def held_out_peaks(
    maps: np.ndarray, groups: np.ndarray, good: np.ndarray, description: Description, radius: float
) -> np.ndarray:
    """The highest deviation in each of `maps`, as judged by the `good` ones of other `groups`."""
    # The groups of the good maps are counted first, without gaps.
    late = ~np.isin(groups, groups[good])
    groups = np.unique(groups + late * (groups.max() + 1), return_inverse=True)[1]
    pool = Pool(maps, maps.shape[1:3], np.where(good, groups, -1))
    *held_out, _ = learn_references(pool, radius, description.evenness, description.least_zone)
    misfits, peaks = np.empty(maps.shape[:3], np.float32), np.empty(len(maps))
    folds = np.minimum(groups % FOLDS, len(held_out) - 1)

    def match(fold: int) -> None:
        misfits[folds == fold] = description.misfits(maps[folds == fold], held_out[fold])

    map_threads(match, range(len(held_out)), "Matching")
    usual = Usual.held_out(misfits[good], groups[good])
    for number in np.unique(groups % LANES):
        own = groups % LANES == number
        peaks[own] = usual.get(number, usual[0]).deviations(misfits[own]).max(axis=(1, 2))
    return peaks


@dataclasses.dataclass(frozen=True, eq=False)
class Scale(Record):
    """All that is known of good images under one description."""

    description: Description
    references: ZoneReferences
    usual: Usual

    def deviations(self, images: np.ndarray) -> np.ndarray:
        """How unusual each place of `images` is, in standard deviations: (n, rows, columns)."""
        maps = self.description.maps(images)
        return self.usual.deviations(self.description.misfits(maps, self.references))


@dataclasses.dataclass(frozen=True, eq=False)
class Blend(Record):
    """How the scales' deviations become one anomaly map.

    Attributes
    ----------
    weights : one per scale.
    softness : deviations well under it are averaged, and of larger ones the largest wins.
    surroundings : the share of a place's anomaly that comes from the region around it. It fills
        the inside of a large defect, whose rim alone may look odd.
    regions : along the image's side.
    """

    weights: np.ndarray
    softness: float = 3.0
    surroundings: float = 0.3
    regions: int = 6

    def __call__(self, deviations: Sequence[np.ndarray]) -> np.ndarray:
        """The anomaly maps, (n, rows, columns) on the finest grid of `deviations`."""
        rows, cols = max((each.shape[1:] for each in deviations), key=math.prod)
        stack = np.stack([resize(each, (rows, cols)) for each in deviations]) / self.softness
        shares = (self.weights / self.weights.sum()).astype(np.float32)[:, None, None, None]
        top = stack.max(axis=0)
        own = self.softness * (top + np.log((shares * np.exp(stack - top)).sum(axis=0)))
        region = math.sqrt(rows * cols) / self.regions
        around = resize(own, (math.ceil(rows / region), math.ceil(cols / region)))
        return own + self.surroundings * (resize(around, (rows, cols)) - own)


def energies(octave: int) -> Description:
    """Oriented energies in cells of 4 pixels, doubled `octave` times.

    Coarse scales blur a defect's outline, so they are smoothed less and count less.
    """
    features = OrientedEnergies(CELL << octave).fit(np.zeros((1, CELL, CELL)))
    return Description(features, smoothing=1.8 / (1 + octave), weight=1 / (1 + octave))


def describe(shape: Shape, pretrained: Any) -> list[Description]:
    """The descriptions for images of `shape`: energies, fine to coarse; colour; any network."""
    side = math.sqrt(shape[0] * shape[1])
    octaves = max(_FEWEST_OCTAVES, 1 + int(math.log2(side / (CELL * _FEWEST_CELLS))))
    descriptions = [energies(octave) for octave in range(octaves)]
    if len(shape) == 3:
        # Among 32 energies, a change of colour alone would be lost in their noise.
        colours = LogColours().fit(np.zeros((1, CELL, CELL)))
        descriptions.append(Description(colours, evenness=0.002, weight=0.5))
    if pretrained is None:
        return descriptions
    size = [min(math.ceil(each * _NETWORK_SIDE / side), 4 * _NETWORK_SIDE) for each in shape[:2]]
    network = PretrainedFeatures(pretrained, size, "middle").prepare(0, 1)
    depth = network.apply(np.zeros((1, 1, 1))).shape[3]
    random = np.random.default_rng(0).standard_normal((_NETWORK_FEATURES, depth), np.float32)
    axes = random / np.float32(math.sqrt(depth)) if depth > len(random) else None
    # A network's cells are large and already see their surroundings. It gets half of the map.
    weight = sum(each.weight for each in descriptions)
    last = Description(network, axes, evenness=0.3, least_zone=4, smoothing=0.6, weight=weight)
    return [*descriptions, last]


def _image_means(maps: np.ndarray) -> np.ndarray:
    # Two short sums round less than one long one.
    return maps.mean(axis=1).mean(axis=1)[:, None, None]


def _sums(misfits: np.ndarray) -> np.ndarray:
    return np.stack([misfits.sum(axis=0, dtype=float), np.square(misfits).sum(axis=0, dtype=float)])


def blurred(maps: np.ndarray, width: float) -> np.ndarray:
    """`maps` (..., rows, columns) under a Gaussian of `width` cells."""
    return ndimage.gaussian_filter(maps, width, mode="nearest", truncate=3, axes=(-2, -1))

"""Learning the scales from good images, and scoring each of those as if it were new."""

import math
from typing import Any

import numpy as np

from gmdbook.anomaly.references import FOLDS, Pool, learn_references, sample_of_groups
from gmdbook.anomaly.scales import Blend, Description, Scale, Usual, held_out_deviations
from gmdbook.anomaly.screening import screened
from gmdbook.anomaly.working_size import shrunk, working_images
from gmdbook.compute.budgets import KEPT_BYTES, SMALL_BLOCK
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.inputs.record import InputRecord

#: Of a map with more cells, the pool keeps evenly spread rows and columns.
_POOLED_CELLS = 5000
#: The first look for bad images is at a map of no more cells.
_SCREENED_CELLS = 2000
#: The pool holds at least this many images, whatever they weigh.
_FEWEST_POOLED = 64
#: The longest side of the pictures that are kept of the pooled images.
PICTURE_SIDE = 256


def batches(count: int, record: InputRecord) -> list[slice]:
    """`count` images in batches that are worth reading all references for: eight of 256×256."""
    return blocks(count, min(8, 2 * SMALL_BLOCK // math.prod((record.shape or ())[:2])))


class GoodImages:
    """The good images, with as many of their feature maps in memory as the budget allows.

    Attributes
    ----------
    pooled : the rising numbers of the images from which references are drawn.
    pictures : those images as bytes, no larger than `PICTURE_SIDE`.
    """

    def __init__(
        self, images: Any, record: InputRecord, descriptions: list[Description], groups: np.ndarray
    ) -> None:
        self._images, self._record, self.descriptions = images, record, descriptions
        first = working_images(images, [0], record)
        shapes = [each.maps(first).shape[1:] for each in descriptions]
        self._grids = [(rows, cols) for rows, cols, _ in shapes]
        self._steps = [math.ceil(math.sqrt(math.prod(g) / _POOLED_CELLS)) for g in self._grids]
        shapes = [
            (max(1, rows // step), max(1, cols // step), depth)
            for (rows, cols, depth), step in zip(shapes, self._steps, strict=True)
        ]
        affordable = KEPT_BYTES // (4 * sum(map(math.prod, shapes)))
        self.pooled = sample_of_groups(groups, max(_FEWEST_POOLED, affordable))
        count = len(self.pooled)
        self._maps = [np.empty((count, *shape), np.float32) for shape in shapes]
        self.pictures = np.empty((count, *shrunk(first, PICTURE_SIDE).shape[1:]), np.uint8)
        map_threads(self._fill, batches(count, record), "Describing")
        pairs = zip(descriptions, self._maps, strict=True)
        self.descriptions = [each.allowing_for(maps) for each, maps in pairs]

    def _fill(self, part: slice) -> None:
        images = working_images(self._images, self.pooled[part], self._record)
        self.pictures[part] = 255 * shrunk(images, PICTURE_SIDE).clip(0, 1) + 0.5
        for description, kept, step in zip(self.descriptions, self._maps, self._steps, strict=True):
            for number, whole in enumerate(description.maps(images), part.start):
                # Each image gives other rows and columns, so that together they leave none out.
                rng = np.random.default_rng(number)
                rows, cols = (
                    ((np.arange(few) + rng.random()) * (many / few)).astype(int)
                    for few, many in zip(kept.shape[1:3], whole.shape[:2], strict=True)
                )
                kept[number] = whole[rows[:, None], cols] if step > 1 else whole

    def pool(self, scale: int, groups: np.ndarray) -> Pool:
        """The pool of one scale. Images whose entry in `groups` is -1 are left out."""
        return Pool(self._maps[scale], self._grids[scale], groups[self.pooled])

    def maps(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Each scale's whole maps of some images."""
        places = np.searchsorted(self.pooled, numbers).clip(max=len(self.pooled) - 1)
        known = (self.pooled[places] == numbers).all()
        at_hand = [known and step == 1 for step in self._steps]
        images = None if all(at_hand) else working_images(self._images, numbers, self._record)
        return [
            kept[places] if whole or images is None else description.maps(images)
            for description, kept, whole in zip(self.descriptions, self._maps, at_hand, strict=True)
        ]

    def screened(self, groups: np.ndarray, radius: float, rate: float) -> np.ndarray:
        """Which images seem to be bad at a glance, which is the finest scale of a modest size."""
        cells = [math.prod(grid) for grid in self._grids]
        scale = next((n for n, count in enumerate(cells) if count <= _SCREENED_CELLS), -1)
        bad = np.zeros(len(groups), bool)
        bad[self.pooled] = screened(
            self.pool(scale, groups), self.descriptions[scale], radius, rate
        )
        return bad

    def dealt(self, groups: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Number the `used` images' groups from 0, and give the others -1.

        Pooled groups come first, so that every lane and fold has some to draw on.
        """
        order = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
        outside = ~np.isin(groups, groups[self.pooled][used[self.pooled]])
        dealt = np.full(len(groups), -1)
        dealt[used] = np.unique((order + outside * len(groups))[used], return_inverse=True)[1]
        return dealt

    def learn(
        self, groups: np.ndarray, radius: float, blend: Blend
    ) -> tuple[list[Scale], np.ndarray]:
        """The scales, and each image's highest anomaly when held out, or NaN if it is left out."""
        references = [
            learn_references(self.pool(n, groups), radius, each.evenness, each.least_zone)
            for n, each in enumerate(self.descriptions)
        ]
        is_pooled = np.isin(np.arange(len(groups)), self.pooled)
        # A batch holds one fold, and either pooled images or others.
        kinds = np.where(groups < 0, -1, groups % FOLDS + FOLDS * is_pooled)
        alike = (np.flatnonzero(kinds == kind) for kind in range(2 * FOLDS))
        parts = [each[part] for each in alike for part in batches(len(each), self._record)]

        def match(numbers: np.ndarray) -> list[np.ndarray]:
            # A fold with no pooled group has no references of its own, and any will do.
            fold = min(groups[numbers[0]] % FOLDS, len(references[0]) - 2)
            scales = zip(self.descriptions, self.maps(numbers), references, strict=True)
            return [each.misfits(maps, own[fold]) for each, maps, own in scales]

        found, order = map_threads(match, parts, "Matching"), np.concatenate(parts)
        misfits = [np.concatenate(each) for each in zip(*found, strict=True)]
        deviations = [held_out_deviations(each, groups[order]) for each in misfits]
        peaks = np.full(len(groups), np.nan)
        for part in batches(len(order), self._record):
            maps = blend([each[part] for each in deviations])
            peaks[order[part]] = maps.max(axis=(1, 2))
        scales = zip(self.descriptions, references, misfits, strict=True)
        return [Scale(each, own[-1], Usual.of(seen)) for each, own, seen in scales], peaks

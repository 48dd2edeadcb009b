"""Sharing a scene's ink out among objects: the regions of (8.8), made of whole pieces of ink.

A window sees only the pieces of its own object, so neighbours add nothing to its handicap. Of all
ways to group the pieces, the one that explains the most ink wins, as in (8.9).
"""

import dataclasses

import numpy as np
from scipy import spatial, special

from gmdbook.compute.budgets import LARGE_BLOCK
from gmdbook.compute.threads import blocks
from gmdbook.compute.workers import spread
from gmdbook.detection.grouping import Limits, best_partition
from gmdbook.detection.objects import Found
from gmdbook.detection.pieces import Pieces
from gmdbook.detection.pyramid import D_NORM_AT_THRESHOLD, confidence
from gmdbook.detection.saliency import WindowClassifier
from gmdbook.detection.shapes import Groups, Shapes, strengths
from gmdbook.detection.slicing import Slices
from gmdbook.detection.templates import Ink
from gmdbook.images.channels import to_planes
from gmdbook.inputs.arrays import even_sample

# These were chosen on pages of training digits, of type and of distorted Omniglot characters.

#: Ink that is weaker than this share of the page's writing shows through from the back.
_FAINT = 0.45
#: The side of a speck in pixels, and a number of specks that no short word has.
_DOT, _MANY_DOTS = 3, 8
#: Sizes and proportions may pass those asked for, and those of the references, by this factor.
_SLACK = 1.25
#: A stroke may break at this many places more than any reference, by this share of its size.
_BREAKS, _BREAK_WIDTH = 2, 0.2
#: Any object may come in two strokes of about equal ink, as many people write a 4.
_TWO_STROKES = 0.55
#: The boldest writing covers less than this share of its box.
_SOLID = 0.75
#: Ink in no object costs this many tolerances. Above one, a poor object is dropped, and not cut up.
_UNEXPLAINED = 1.3
#: The misfit added for each cut, and for cutting through ink as long as the object. Parts of
#: characters resemble a 1 or a 7 better than whole characters resemble anything.
_PER_CUT, _PER_CUT_INK = 0.045, 0.1
#: The misfit added for ink in more separate strokes than the reference has.
_PER_LOOSE_INK = 0.15
#: The misfit added per squared log ratio to the neighbours' height, and its limit in tolerances.
_PER_ODD_SIZE, _MOST_FOR_SIZE = 0.5, 0.8
#: References whose misfits lie this close to the best share in placing the frame.
_TIE = 0.02


@dataclasses.dataclass(frozen=True)
class StrokeSearch:
    """Finds the `shapes` at `sizes`, the least and greatest height of their frames."""

    shapes: Shapes
    scorer: WindowClassifier
    sizes: tuple[float, float]

    def search(self, ink: Ink) -> Found:
        """The objects that best explain `ink`, the most confident first."""
        shapes, classes = self.shapes, len(self.scorer.classifier.classes_)
        nothing = Found(np.empty((0, 4)), np.empty(0), np.empty((0, classes)), np.empty((0, 4)))
        slices = self._slices(Pieces.of_scene(ink.strength), ink.strength.shape)
        if slices is None:
            return nothing
        limits = Limits(
            round(np.quantile(shapes.strokes, 0.998)) + _BREAKS,
            shapes.widest_gap + _BREAK_WIDTH,
            _SLACK * shapes.widest,
            _SLACK * self.sizes[1] / shapes.frames[:, 2].min(),
        )
        members = slices.groups(limits)
        # Most groups are blocks of several characters, in which no stroke is the main one.
        loose = slices.loose_shares(members, np.ones((len(members), 1), int))[:, 0]
        members = members[loose <= max(shapes.loosest + _BREAK_WIDTH, _TWO_STROKES)]
        groups = Groups.of(slices.pieces, members)
        misfits, references, pens = shapes.match(slices.pieces, groups)
        frames = shapes.frames[references] * groups.sides.max(axis=1)[:, None, None]
        cuts = slices.open_cuts(members)
        cuts = _PER_CUT * (cuts > 0) + _PER_CUT_INK * cuts / groups.sides.max(axis=1, keepdims=True)
        loose = slices.loose_shares(members, shapes.strokes[references])
        misfits = misfits + cuts.sum(axis=1, keepdims=True) + _PER_LOOSE_INK * loose
        chosen, costs = self._choose(groups, misfits, frames[..., 2])
        if not len(chosen):
            return nothing
        groups, best = groups.take(chosen), (chosen, costs.argmin(axis=1))
        boxes = np.einsum("nk,nkd->nd", special.softmax(-costs / _TIE, axis=1), frames[chosen])
        boxes *= boxes[:, 2:3].clip(*self.sizes) / boxes[:, 2:3]
        boxes[:, :2] += groups.centres
        posteriors = self._posteriors(
            ink, slices.pieces, groups, boxes, pens[chosen], references[best]
        )
        confidences = confidence(misfits[best] * D_NORM_AT_THRESHOLD / shapes.tolerance)
        extents = np.hstack([groups.edges[:, :2], groups.sides])
        order = np.argsort(-confidences, kind="stable")
        return Found(boxes[order], confidences[order], posteriors[order], extents[order])

    def _slices(self, pieces: Pieces, shape: tuple[int, ...]) -> Slices | None:
        """`pieces` without what shows through, and with those cut up that may hold several."""
        if not len(pieces):
            return None
        shapes, singles = self.shapes, Groups.of(pieces)
        matches, _, pens = shapes.match(pieces, singles)
        misfits, longer = matches[:, 0], singles.sides.max(axis=1)
        large = _SLACK * longer * shapes.frames[:, 2].max() >= self.sizes[0]
        good = np.flatnonzero(large & (misfits < shapes.tolerance))
        # Writing has fewer dots than strokes. Where there are more, they are dust.
        dots = longer <= _DOT
        kept = ~dots if dots.sum() > max(len(dots) / 2, _MANY_DOTS) else np.ones(len(dots), bool)
        # A sliver along the border is the edge of the sheet.
        kept &= (singles.edges[:, 2:] > _DOT).all(axis=1)
        kept &= (singles.edges[:, :2] < np.subtract(shape, _DOT)).all(axis=1)
        good = good[kept[good]]
        if len(good):
            if not self.scorer.templates.contrast_matters:
                kept &= pieces.peaks() > _FAINT * np.quantile(pieces.peaks()[good], 0.9)
                good = good[kept[good]]
            # The dot of an i is a blot too, but one that the same pen has made.
            kept &= (misfits < 1) | (longer < 2.5 * np.quantile((pens * longer)[good], 0.9))
            # A blank page has nothing stronger, but what shows through it is mirrored.
            some = good[even_sample(len(good), 200)]
            mirrored = shapes.match(pieces, singles.take(some), mirrored=True)[0][:, 0]
            if _better(mirrored, misfits[some]):
                return None
        height, width = singles.sides.T
        high = _SLACK * height * shapes.frames[:, 2].max() >= self.sizes[0]
        high &= height * shapes.frames[:, 2].min() <= _SLACK * self.sizes[1]
        # Two characters side by side are at least half as wide as high.
        doubtful = high & (width > 0.5 * height) & (misfits > shapes.doubtful) & (misfits < 1)
        # A bar is no row of dots, nor a slab one of bars. A long word's pen is too fine to measure.
        solid = singles.moments[:, 0] > _SOLID * pieces.peaks() * height * width
        stout = (pens * longer > _SLACK * shapes.blot * height) & (width < 3 * height)
        doubtful &= ~solid & ~stout
        return Slices.of(pieces, singles.edges, kept, doubtful) if kept.any() else None

    def _choose(
        self, groups: Groups, misfits: np.ndarray, heights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best `groups`, and the costs (n, k) of their matches, whose frames have `heights`."""
        tolerance, masses = self.shapes.tolerance, groups.moments[:, 0]
        allowed = (heights > self.sizes[0] / _SLACK) & (heights < _SLACK * self.sizes[1])
        costs = np.where(allowed, misfits, 2)
        worth = _UNEXPLAINED * tolerance
        chosen = best_partition(groups.members, masses * (worth - costs.min(axis=1)))
        if len(chosen):
            # A second choice favours each line's height, to tell o from O and parts from wholes.
            own = heights[chosen, costs[chosen].argmin(axis=1)]
            usual = _usual_heights(groups.centres, groups.centres[chosen], own)
            odd = np.nan_to_num(np.log(heights / usual[:, None])) ** 2
            costs = costs + np.minimum(_PER_ODD_SIZE * odd, _MOST_FOR_SIZE * tolerance)
            chosen = best_partition(groups.members, masses * (worth - costs.min(axis=1)))
        return chosen, costs[chosen]

    def _posteriors(
        self,
        ink: Ink,
        pieces: Pieces,
        groups: Groups,
        boxes: np.ndarray,
        pens: np.ndarray,
        references: np.ndarray,
    ) -> np.ndarray:
        """What the classifier makes of each of `groups`, alone in its box: (n, classes)."""
        shapes, templates = self.shapes, self.scorer.templates
        shape = self.scorer.classifier.image_shape_
        channels = [] if ink.colours is None else to_planes(ink.colours[None])[0]
        planes = [pieces.showing(channel) for channel in channels]

        def crops(part: slice) -> np.ndarray:
            # Where contrast tells classes apart, a thin stroke is not made bolder.
            widths = np.maximum(pens[part], shapes.pen[0] * templates.contrast_matters)
            layout = groups.take(part), boxes[part], widths, shape[:2]
            plain = bold = shapes.crops(pieces, *layout)
            if not templates.contrast_matters:
                gains = shapes.strengths[references[part]] / strengths(plain)
                bold = np.minimum(plain * gains[:, None, None], templates.extent[1])
            if not planes:
                return bold
            colours = np.stack([shapes.crops(plane, *layout) for plane in planes], axis=3)
            return colours * (bold / np.maximum(plain, np.float32(1e-20)))[..., None]

        parts = blocks(len(boxes), LARGE_BLOCK // np.prod(shape))
        found = spread(
            WindowClassifier.posteriors, self.scorer, map(crops, parts), len(parts), "Naming"
        )
        return np.concatenate(list(found))


def _better(misfits: np.ndarray, others: np.ndarray) -> bool:
    """Whether `misfits` are lower than `others` by a fifth, and by three standard errors."""
    gains = others - misfits
    beyond_chance = len(gains) > 4 and gains.mean() > 3 * gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(beyond_chance and misfits.sum() < 0.8 * others.sum())


def _usual_heights(places: np.ndarray, centres: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """At each of `places`: the median height of the objects beside it in a line, or NaN if none."""
    # Three neighbours at each side outvote a mistake, and follow writing that grows or shrinks.
    count = min(7, len(centres))
    near = spatial.KDTree(centres).query(places, range(1, count + 1))[1]
    near = np.take_along_axis(near, np.argsort(heights[near], axis=1), axis=1)
    down, across = np.moveaxis(np.abs(centres[near] - places[:, None]), 2, 0) / heights[near]
    weights = np.cumsum(heights[near] * ((down < 0.5) & (across < 3)), axis=1)
    middle = (weights >= weights[:, -1:] / 2).argmax(axis=1)
    return np.where(weights[:, -1] > 0, heights[near[np.arange(len(near)), middle]], np.nan)

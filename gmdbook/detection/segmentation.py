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
from gmdbook.detection.pyramid import confidence
from gmdbook.detection.saliency import WindowClassifier
from gmdbook.detection.shapes import Groups, Shapes, strengths
from gmdbook.detection.slicing import Slices
from gmdbook.detection.templates import Ink
from gmdbook.detection.tuning import StrokeTuning
from gmdbook.images.channels import to_planes
from gmdbook.inputs.arrays import even_sample


@dataclasses.dataclass(frozen=True)
class StrokeSearch:
    """Finds the `shapes` at `sizes`, the least and greatest height of their frames."""

    shapes: Shapes
    scorer: WindowClassifier
    sizes: tuple[float, float]

    def search(self, ink: Ink) -> Found:
        """The objects that best explain `ink`, the most confident first."""
        shapes, tuning = self.shapes, self.shapes.tuning
        classes = len(self.scorer.classifier.classes_)
        nothing = Found(np.empty((0, 4)), np.empty(0), np.empty((0, classes)), np.empty((0, 4)))
        slices = self._slices(Pieces.of_scene(ink.strength, tuning), ink.strength.shape)
        if slices is None:
            return nothing
        limits = Limits(
            round(np.quantile(shapes.strokes, tuning.most_strokes)) + tuning.breaks,
            shapes.widest_gap + tuning.break_width,
            tuning.slack * shapes.widest,
            tuning.slack * self.sizes[1] / shapes.frames[:, 2].min(),
            tuning,
        )
        members = slices.groups(limits)
        # Most groups are blocks of several characters, in which no stroke is the main one.
        loose = slices.loose_shares(members, np.ones((len(members), 1), int))[:, 0]
        members = members[loose <= max(shapes.loosest + tuning.break_width, tuning.two_strokes)]
        groups = Groups.of(slices.pieces, members)
        misfits, references, pens = shapes.match(slices.pieces, groups)
        longer, cuts = groups.sides.max(axis=1, keepdims=True), slices.open_cuts(members)
        frames = shapes.frames[references] * longer[..., None]
        cuts = tuning.per_cut * (cuts > 0) + tuning.per_cut_ink * cuts / longer
        loose = slices.loose_shares(members, shapes.strokes[references])
        misfits = misfits + cuts.sum(axis=1, keepdims=True) + tuning.per_loose_ink * loose
        chosen, costs = self._choose(groups, misfits, frames[..., 2])
        if not len(chosen):
            return nothing
        groups, best = groups.take(chosen), (chosen, costs.argmin(axis=1))
        shares = special.softmax(-costs / tuning.tie, axis=1)
        boxes = np.einsum("nk,nkd->nd", shares, frames[chosen])
        boxes *= boxes[:, 2:3].clip(*self.sizes) / boxes[:, 2:3]
        boxes[:, :2] += groups.centres
        posteriors = self._posteriors(
            ink, slices.pieces, groups, boxes, pens[chosen], references[best]
        )
        confidences = confidence(misfits[best], shapes.tolerance)
        extents = np.hstack([groups.edges[:, :2], groups.sides])
        order = np.argsort(-confidences, kind="stable")
        return Found(boxes[order], confidences[order], posteriors[order], extents[order])

    def _slices(self, pieces: Pieces, shape: tuple[int, ...]) -> Slices | None:
        """`pieces` without what shows through, and with those cut up that may hold several."""
        if not len(pieces):
            return None
        shapes, tuning, singles = self.shapes, self.shapes.tuning, Groups.of(pieces)
        matches, _, pens = shapes.match(pieces, singles)
        misfits, longer, peaks = matches[:, 0], singles.sides.max(axis=1), pieces.peaks()
        large = tuning.slack * longer * shapes.frames[:, 2].max() >= self.sizes[0]
        good = np.flatnonzero(large & (misfits < shapes.tolerance))
        # Writing has fewer dots than strokes. Where there are more, they are dust.
        dots = longer <= tuning.speck
        kept = ~(dots & (dots.sum() > max(len(dots) / 2, tuning.many_specks)))
        # A sliver along the border is the edge of the sheet.
        kept &= (singles.edges[:, 2:] > tuning.speck).all(axis=1)
        kept &= (singles.edges[:, :2] < np.subtract(shape, tuning.speck)).all(axis=1)
        good = good[kept[good]]
        if len(good):
            if not self.scorer.templates.contrast_matters:
                kept &= peaks > tuning.show_through * np.quantile(peaks[good], tuning.writing)
                good = good[kept[good]]
            dot = tuning.largest_dot * np.quantile((pens * longer)[good], tuning.writing)
            kept &= (misfits < 1) | (longer < dot)
            # A blank page has nothing stronger, but what shows through it is mirrored.
            some = good[even_sample(len(good), 200)]
            mirrored = shapes.match(pieces, singles.take(some), mirrored=True)[0][:, 0]
            if _better(mirrored, misfits[some], tuning.mirrored):
                return None
        height, width = singles.sides.T
        high = tuning.slack * height * shapes.frames[:, 2].max() >= self.sizes[0]
        high &= height * shapes.frames[:, 2].min() <= tuning.slack * self.sizes[1]
        wide = width > tuning.widths[0] * height
        doubtful = high & wide & (misfits > shapes.doubtful) & (misfits < 1)
        # A bar is no row of dots, nor a slab one of bars. A long word's pen is too fine to measure.
        solid = singles.moments[:, 0] > tuning.solid * peaks * height * width
        stout = pens * longer > tuning.slack * shapes.blot * height
        doubtful &= ~solid & ~(stout & (width < tuning.widths[1] * height))
        return Slices.of(pieces, singles.edges, kept, doubtful) if kept.any() else None

    def _choose(
        self, groups: Groups, misfits: np.ndarray, heights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best `groups`, and the costs (n, k) of their matches, whose frames have `heights`."""
        tuning, tolerance, masses = self.shapes.tuning, self.shapes.tolerance, groups.moments[:, 0]
        least, most = self.sizes[0] / tuning.slack, tuning.slack * self.sizes[1]
        costs = np.where((heights > least) & (heights < most), misfits, 2)
        worth = tuning.unexplained * tolerance
        chosen = best_partition(groups.members, masses * (worth - costs.min(axis=1)))
        if len(chosen):
            # A second choice favours each line's height, to tell o from O and parts from wholes.
            own = heights[chosen, costs[chosen].argmin(axis=1)]
            usual = _usual_heights(groups.centres, groups.centres[chosen], own, tuning)
            odd = np.nan_to_num(np.log(heights / usual[:, None])) ** 2
            costs = costs + np.minimum(tuning.per_odd_size * odd, tuning.most_for_size * tolerance)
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


def _better(misfits: np.ndarray, others: np.ndarray, share: float) -> bool:
    """Whether `misfits` are below this `share` of `others`, and lower by three standard errors."""
    gains = others - misfits
    beyond_chance = len(gains) > 4 and gains.mean() > 3 * gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(beyond_chance and misfits.sum() < share * others.sum())


def _usual_heights(
    places: np.ndarray, centres: np.ndarray, heights: np.ndarray, tuning: StrokeTuning
) -> np.ndarray:
    """At each of `places`: the median height of the objects beside it in a line, or NaN if none."""
    count = min(tuning.neighbours, len(centres))
    near = spatial.KDTree(centres).query(places, range(1, count + 1))[1]
    near = np.take_along_axis(near, np.argsort(heights[near], axis=1), axis=1)
    in_line = np.abs(centres[near] - places[:, None]) / heights[near][..., None] < tuning.line
    weights = np.cumsum(heights[near] * in_line.all(axis=2), axis=1)
    middle = (weights >= weights[:, -1:] / 2).argmax(axis=1)
    return np.where(weights[:, -1] > 0, heights[near[np.arange(len(near)), middle]], np.nan)

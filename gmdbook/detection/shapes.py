"""Matching a group of pieces with the references, whatever its place, size and pen.

Both are drawn into one square, which their ink fills, and are compared by their gradient
orientations. The references that match best also say where a training image's frame would lie
around that ink. So one comparison stands for the sliding window's search over places and scales.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import ndimage

from gmdbook.compute.threads import blocks, map_threads
from gmdbook.detection.pieces import TOUCHING, Pieces
from gmdbook.detection.templates import Templates, angle_search, squared_sines
from gmdbook.detection.tuning import DetectorTuning, StrokeTuning
from gmdbook.images.orientation_maps import from_lanes, orientation_maps
from gmdbook.images.resizing import shrunk_shape
from gmdbook.inputs.arrays import Shape, even_sample

#: Their squares take about a megabyte, and stay in the cache.
_GROUPS_AT_ONCE = 512


class Groups(NamedTuple):
    """``members`` (n, k) of `pieces`, with the ``edges`` (n, 4) and ``moments`` (n, 3) of each."""

    members: np.ndarray
    edges: np.ndarray
    moments: np.ndarray

    @classmethod
    def of(cls, pieces: Pieces, members: np.ndarray | None = None) -> Self:
        """The groups of these `members`; by default each piece alone."""
        members = np.arange(len(pieces))[:, None] if members is None else members
        edges = np.vstack([pieces.edges(), [np.inf, np.inf, -np.inf, -np.inf]])[members]
        moments = np.vstack([pieces.moments(), np.zeros(3)])[members].sum(axis=1)
        return cls(members, np.hstack([edges[..., :2].min(1), edges[..., 2:].max(1)]), moments)

    def take(self, chosen: np.ndarray | slice) -> Self:
        """Some of the groups."""
        return type(self)(*(field[chosen] for field in self))

    @property
    def sides(self) -> np.ndarray:
        """The height and width of each group's ink: (n, 2)."""
        return self.edges[:, 2:] - self.edges[:, :2]

    @property
    def centres(self) -> np.ndarray:
        """The centres of mass: (n, 2)."""
        return self.moments[:, 1:] / self.moments[:, :1]


class Shapes:
    """The references of a fitted `classifier` as shapes, and the limits of what they look like.

    They must lie on a plain background. Lengths are in longer sides of a shape's ink.
    """

    def __init__(self, classifier: Any, tunings: DetectorTuning) -> None:
        self.tuning = tuning = tunings.strokes
        shape = shrunk_shape(classifier.image_shape_[:2], 2 * tuning.side)
        fewer = tunings.templates.replace(most=tuning.most_shapes)
        templates = Templates(classifier, shape, fewer)
        images = templates.images[templates.images.max(axis=(1, 2)) > 0]
        pieces = Pieces.of_images(images, tuning)
        groups = Groups.of(pieces)
        parts = blocks(len(images), _GROUPS_AT_ONCE)
        squares = np.concatenate([_squares(pieces, groups.take(part)) for part in parts])
        rows, longer = _features(squares, tuning), groups.sides.max(axis=1)
        self.search, self.strengths = angle_search(rows), strengths(images)
        frames = np.hstack([-groups.centres, np.broadcast_to(templates.shape, (len(rows), 2))])
        #: (m, 4) each one's frame, as a box around its centre of mass.
        self.frames = frames / longer[:, None]
        #: The greatest ratio of width to height.
        self.widest = float(np.max(groups.sides[:, 1] / groups.sides[:, 0]))
        #: The width of thin, usual and the thickest strokes, and that from which a mark is a blot.
        self.pen = np.quantile(_pen_widths(squares), tuning.pens) / tuning.filled
        self.blot = max(self.pen[2], tuning.least_blot)
        counts, gaps, loose = np.array([_separate_strokes(each, tuning) for each in images]).T
        #: (m,) how many separate strokes each one has.
        self.strokes = counts.astype(int)
        #: How far those lie apart at most, and the greatest share of ink off the main stroke.
        self.widest_gap, self.loosest = np.quantile([gaps / longer, loose], tuning.loosest, axis=1)
        sample = even_sample(len(rows), tuning.left_out)
        left_out = squared_sines(self.search.nearest(rows[sample], 1, sample)[0][:, 0])
        misfits = np.quantile(left_out, tuning.quantiles) + np.array([0, tuning.allowance])
        #: The misfit from which a stroke may be two objects, and the most that one object has.
        self.doubtful, self.tolerance = np.minimum(misfits, tuning.caps).tolist()

    def match(
        self, pieces: Pieces, groups: Groups, mirrored: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rising misfits of each group with its best references, and their numbers: (n, k).

        A misfit is sin² of the angle between orientations. Third come the pens' widths (n,).
        """
        tuning, count = self.tuning, min(self.tuning.matches, len(self.frames))

        def measure(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            some = groups.take(part)
            squares = _squares(pieces, some)
            pens = _pen_widths(squares) / tuning.filled
            thin = np.flatnonzero(pens < self.pen[0])
            blur = np.full(len(thin), self.pen[1] * tuning.filled)
            squares[thin] = _squares(pieces, some.take(thin), blur)
            if mirrored:
                squares = np.ascontiguousarray(squares[..., ::-1])
            chords, numbers = self.search.nearest(_features(squares, tuning), count)
            # An outline alone does not tell a punched hole from a 0.
            blots = pens - tuning.pixel_blur / some.sides.max(axis=1) > self.blot
            return np.where(blots[:, None], 1, squared_sines(chords)), numbers, pens

        parts = map_threads(measure, blocks(len(groups.members), _GROUPS_AT_ONCE), "Matching")
        misfits, numbers, pens = map(np.concatenate, zip(*parts, strict=True))
        return misfits, numbers, pens

    def crops(
        self, pieces: Pieces, groups: Groups, boxes: np.ndarray, pens: np.ndarray, shape: Shape
    ) -> np.ndarray:
        """The `groups` in their `boxes`, at `shape`. Thin `pens` are widened to the usual one."""
        usual = self.pen[1] * groups.sides.max(axis=1) * shape[0] / boxes[:, 2]
        blur = np.where(pens < self.pen[0], np.maximum(usual, 1), 1)
        return pieces.paint(groups.members, boxes, shape, blur)


def strengths(images: np.ndarray) -> np.ndarray:
    """The ink of the strokes in each of `images`: a mean that weighs each pixel by its energy."""
    energies = np.square(images)
    return np.einsum("nij,nij->n", energies, images) / np.maximum(energies.sum(axis=(1, 2)), 1e-20)


def _squares(pieces: Pieces, groups: Groups, blur: np.ndarray | None = None) -> np.ndarray:
    """Each group in a square that it fills, with strokes of strength one: (n, side, side)."""
    side = pieces.tuning.side
    sides = groups.sides.max(axis=1, keepdims=True) * side / pieces.tuning.filled
    corners = (groups.edges[:, :2] + groups.edges[:, 2:] - sides) / 2
    squares = pieces.paint(groups.members, np.hstack([corners, sides, sides]), (side, side), blur)
    squares /= strengths(squares)[:, None, None]
    return np.minimum(squares, 1, out=squares)


def _features(squares: np.ndarray, tuning: StrokeTuning) -> np.ndarray:
    maps = orientation_maps(squares, (tuning.cells,) * 2, tuning.directions, "linear", plain=True)
    return from_lanes(maps, len(squares))


def _pen_widths(squares: np.ndarray) -> np.ndarray:
    """The mean width of the strokes in pixels: their area over half the length of their edges."""
    down, across = np.diff(squares, axis=1)[:, :, 1:], np.diff(squares, axis=2)[:, 1:]
    return 2 * squares.sum(axis=(1, 2)) / np.sqrt(down * down + across * across).sum(axis=(1, 2))


def _separate_strokes(image: np.ndarray, tuning: StrokeTuning) -> tuple[int, int, float]:
    """The number of strokes, the widest blank band between them, and the share off the largest."""
    strokes = image > tuning.stroke * image.max()
    steps = (np.diff(np.flatnonzero(strokes.any(axis=axis))).max(initial=1) for axis in (0, 1))
    areas = np.bincount(ndimage.label(strokes, TOUCHING)[0][strokes])
    return len(areas) - 1, max(steps) - 1, 1 - areas.max() / areas.sum()

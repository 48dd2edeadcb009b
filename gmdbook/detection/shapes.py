"""Matching a group of pieces with the references, whatever its place, size and pen.

Both are drawn into one square, which their ink fills, and are compared by their gradient
orientations. The references that match best also say where a training image's frame would lie
around that ink. So one comparison stands for the sliding window's search over places and scales.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import ndimage

from gmdbook.compute.threads import blocks, map_threads
from gmdbook.detection.pieces import STROKE, TOUCHING, Pieces
from gmdbook.detection.templates import Templates, squared_sines
from gmdbook.distances.euclidean import Cosine
from gmdbook.distances.space import Space
from gmdbook.images.orientation_maps import from_lanes, orientation_maps
from gmdbook.images.resizing import shrunk_shape
from gmdbook.inputs.arrays import Shape, even_sample
from gmdbook.search.blocked import Search

#: The square's side, and the part of it that the ink fills. The margin holds the outer edges.
_SIDE, _FILLED = 24, 20
_GRID, _DIRECTIONS = (6, 6), 8
#: How many references are kept for each group: enough for "o", "O" and "0" to compete by size.
_MATCHES = 5
#: More references part the ink no better. The classifier names it by all of its own.
_MOST_SHAPES = 3000
_GROUPS_AT_ONCE = 512
_CALIBRATION_SAMPLE = 600
#: What a page adds to the misfit of a reference that is left out: another hand, pen and size.
_ALLOWANCE = 0.12
#: With one image per class, leaving it out measures the gap between classes, so both are limited.
_MOST_DOUBTFUL, _MOST_TOLERANCE = 0.12, 0.45
#: As a stroke, a disc is half as wide as it is long, a half disc 0.3, and bold type 0.22.
_LEAST_BLOT = 0.26
#: Sampling widens a stroke by about this many of the scene's pixels.
_PIXEL_BLUR = 0.7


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


@dataclasses.dataclass(frozen=True)
class Shapes:
    """The references as shapes, and the limits of what they look like.

    Attributes
    ----------
    search : among their gradient orientations.
    frames : (m, 4) each one's frame as a box around its centre of mass, in longer sides of its ink.
    strengths : (m,) as by `strengths`.
    pen : the width of thin, usual and the thickest strokes, in longer sides of the ink.
    widest : the greatest ratio of the ink's width to its height.
    strokes : (m,) how many separate strokes each one has.
    widest_gap : how far those lie apart, in longer sides.
    loosest : the greatest share of one's ink that lies outside its main stroke.
    doubtful, tolerance : the misfit from which a stroke may be two objects, and the most of one.
    """

    search: Search
    frames: np.ndarray
    strengths: np.ndarray
    pen: tuple[float, float, float]
    widest: float
    strokes: np.ndarray
    widest_gap: float
    loosest: float
    doubtful: float
    tolerance: float

    @classmethod
    def of(cls, classifier: Any) -> Self:
        """The shapes of a fitted `classifier`, whose references lie on a plain background."""
        shape = shrunk_shape(classifier.image_shape_[:2], 2 * _SIDE)
        templates = Templates.of(classifier, shape, _MOST_SHAPES)
        images = templates.images[templates.images.max(axis=(1, 2)) > 0]
        pieces = Pieces.of_images(images)
        groups = Groups.of(pieces)
        squares = np.concatenate(
            [_squares(pieces, groups.take(part)) for part in blocks(len(images), _GROUPS_AT_ONCE)]
        )
        rows = _features(squares)
        search = Search(Cosine(), rows, Space(np.zeros(rows.shape[1], np.float32)))
        frames = np.hstack([-groups.centres, np.broadcast_to(templates.shape, (len(rows), 2))])
        sample = even_sample(len(rows), _CALIBRATION_SAMPLE)
        left_out = squared_sines(search.nearest(rows[sample], 1, sample)[0][:, 0])
        usual, high = np.quantile(left_out, [0.85, 0.98])
        thin, pen, thick = np.quantile(_pen_widths(squares), [0.05, 0.5, 0.998]) / _FILLED
        counts, gaps, loose = np.array([_separate_strokes(image) for image in images]).T
        longer = groups.sides.max(axis=1)
        return cls(
            search,
            frames / longer[:, None],
            strengths(images),
            (thin, pen, thick),
            float(np.max(groups.sides[:, 1] / groups.sides[:, 0])),
            counts.astype(int),
            float(np.quantile(gaps / longer, 0.995)),
            float(np.quantile(loose, 0.995)),
            float(min(usual, _MOST_DOUBTFUL)),
            float(min(high + _ALLOWANCE, _MOST_TOLERANCE)),
        )

    @property
    def blot(self) -> float:
        """The pen's width, in longer sides of the ink, from which a mark is a solid blot."""
        return max(self.pen[2], _LEAST_BLOT)

    def match(
        self, pieces: Pieces, groups: Groups, mirrored: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rising misfits of each group with its best references, and their numbers: (n, k).

        A misfit is sin² of the angle between orientations. Third come the pens' widths (n,).
        """
        count = min(_MATCHES, len(self.frames))

        def measure(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            some = groups.take(part)
            squares = _squares(pieces, some)
            pens = _pen_widths(squares) / _FILLED
            thin = np.flatnonzero(pens < self.pen[0])
            blur = np.full(len(thin), self.pen[1] * _FILLED)
            squares[thin] = _squares(pieces, some.take(thin), blur)
            if mirrored:
                squares = np.ascontiguousarray(squares[..., ::-1])
            chords, numbers = self.search.nearest(_features(squares), count)
            # An outline alone does not tell a punched hole from a 0.
            blots = pens - _PIXEL_BLUR / some.sides.max(axis=1) > self.blot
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
    sides = groups.sides.max(axis=1, keepdims=True) * _SIDE / _FILLED
    corners = (groups.edges[:, :2] + groups.edges[:, 2:] - sides) / 2
    squares = pieces.paint(groups.members, np.hstack([corners, sides, sides]), (_SIDE, _SIDE), blur)
    squares /= strengths(squares)[:, None, None]
    return np.minimum(squares, 1, out=squares)


def _features(squares: np.ndarray) -> np.ndarray:
    maps = orientation_maps(squares, _GRID, _DIRECTIONS, "linear", plain=True)
    return from_lanes(maps, len(squares))


def _pen_widths(squares: np.ndarray) -> np.ndarray:
    """The mean width of the strokes in pixels: their area over half the length of their edges."""
    down, across = np.diff(squares, axis=1)[:, :, 1:], np.diff(squares, axis=2)[:, 1:]
    return 2 * squares.sum(axis=(1, 2)) / np.sqrt(down * down + across * across).sum(axis=(1, 2))


def _separate_strokes(image: np.ndarray) -> tuple[int, int, float]:
    """The number of strokes, the widest blank band between them, and the share off the largest."""
    strokes = image > STROKE * image.max()
    steps = (np.diff(np.flatnonzero(strokes.any(axis=axis))).max(initial=1) for axis in (0, 1))
    areas = np.bincount(ndimage.label(strokes, TOUCHING)[0][strokes])
    return len(areas) - 1, max(steps) - 1, 1 - areas.max() / areas.sum()

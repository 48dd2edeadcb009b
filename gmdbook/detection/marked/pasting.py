"""Virtual scenes (§6.1), in which the objects of rare classes also lie in other surroundings."""

from collections.abc import Iterator, Sequence

import numpy as np

from gmdbook.detection.marked.boxes import clipped
from gmdbook.detection.objects import shared_areas

#: A class is rare if another has this many times its marks.
_RARE = 3
#: Places tried for each of its marks, and for the whole class.
_TRIES, _MOST_TRIES = 8, 400
#: A copy may lie on another object with this share of its box, and hide this share of that one's.
_ON_OTHERS, _HIDDEN = 0.6, 0.25
#: About so many marks of a rare class are cut by a border, and lose a share in this range.
_CUTS, _LOST = 25, (0.2, 0.6)

#: The number of the scene that it is made from, its image, and its marks' boxes and labels.
Virtual = tuple[int, np.ndarray, np.ndarray, np.ndarray]


def pasted_scenes(
    images: Sequence[np.ndarray],
    boxes: Sequence[np.ndarray],
    labels: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> Iterator[Virtual]:
    """For each scene with rare objects, a copy with more of them.

    Twenty platelets on plain ground do not show what one looks like beside a cell. Objects stay in
    their own scene, so that leaving the scene out leaves them out too.
    """
    tries = np.minimum(_TRIES, _per_rare_mark(labels, _MOST_TRIES)).astype(int)
    for number, (image, own, names) in enumerate(zip(images, boxes, labels, strict=True)):
        scene, every, sources = image, own, list(range(len(own)))
        for source in np.repeat(sources, tries[names]).astype(int):
            start, stop = own[source, :2].astype(int), np.ceil(own[source, :2] + own[source, 2:])
            patch = image[start[0] : int(stop[0]), start[1] : int(stop[1])]
            corner = rng.integers(np.subtract(image.shape[:2], patch.shape[:2]) + 1)
            box = own[source] + [*(corner - start), 0, 0]
            room = np.minimum(_ON_OTHERS * box[2:].prod(), _HIDDEN * every[:, 2:].prod(axis=1))
            if (shared_areas(box[None], every)[0] <= room).all():
                scene = scene.astype(np.float32) if scene is image else scene
                scene[corner[0] :, corner[1] :][: len(patch), : patch.shape[1]] += _lifted(patch)
                every, sources = np.vstack([every, box]), [*sources, source]
        if scene is not image:
            yield number, scene, every, names[sources]


def cut_scenes(
    images: Sequence[np.ndarray],
    boxes: Sequence[np.ndarray],
    labels: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> Iterator[Virtual]:
    """Small parts of the scenes, each with a border that runs through a rare object."""
    chances = _per_rare_mark(labels, _CUTS)
    for number, (image, own, names) in enumerate(zip(images, boxes, labels, strict=True)):
        for source in np.flatnonzero(rng.random(len(own)) < chances[names]):
            box, (side, axis), lost = own[source], rng.integers(2, size=2), rng.uniform(*_LOST)
            ends = np.stack([box[:2] - box[2:] / 3, box[:2] + box[2:] * 4 / 3])
            ends[side, axis] = box[axis] + box[2 + axis] * (1 - lost if side else lost)
            start, stop = np.clip([np.floor(ends[0]), np.ceil(ends[1])], 0, image.shape[:2])
            part = image[int(start[0]) : int(stop[0]), int(start[1]) : int(stop[1])]
            shown = shared_areas(own, np.array([[*start, *(stop - start)]]))[:, 0]
            # Of the other objects, those that are mostly inside keep their marks.
            kept = (shown > own[:, 2:].prod(axis=1) / 2) | (np.arange(len(own)) == source)
            yield number, part, clipped(own[kept] - [*start, 0, 0], part.shape[:2]), names[kept]


def _per_rare_mark(labels: Sequence[np.ndarray], total: int) -> np.ndarray:
    """For each class, a mark's share of `total`; or 0 if the class is not rare."""
    counts = np.bincount(np.concatenate(labels))
    return np.where(_RARE * counts <= counts.max(), total / counts, 0)


def _lifted(patch: np.ndarray) -> np.ndarray:
    """What an object adds to the ground in the corners of its box, fading out towards them."""
    radii = np.hypot(*np.ix_(*(np.linspace(-1, 1, side) for side in patch.shape[:2])))
    ground = np.median(patch[radii > 1.05], axis=0)
    return ((1 - radii) / 0.3).clip(0, 1)[..., None] * (patch - ground)

"""Finding images that are copies: exact, shifted, turned, mirrored, resized or compressed again.

The magnitudes of an image's lowest frequencies do not change with a shift, and only swap places
when it is mirrored or turned by a quarter. So one search among them lists the likely copies. A pair
counts if it stands out there from the other neighbours, and if its fine detail also agrees.
"""

import functools
from typing import Any

import numpy as np
import pandas as pd
from scipy import fft
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gmdbook.compute.budgets import SMALL_BLOCK
from gmdbook.compute.products import pack, product
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.images.resizing import resize
from gmdbook.inputs.training import check_groups
from gmdbook.search.blocked import Search

#: Thumbnails of this side keep what resizing and compression leave intact.
_SIDE = 32
#: Smaller images have too little detail to tell a changed copy from a similar image.
_LEAST_SIDE = 12
#: The frequencies in a signature, two vectors' worth. Turns and mirror images swap those in a set.
_PAIRS = [((a, 0), (0, a)) for a in range(1, 6)] + [((a, a), (-a, a)) for a in range(1, 4)]
_FOURS = [((a, b), (-a, b), (b, a), (-b, a)) for a, b in ((1, 2), (1, 3), (2, 3), (1, 4))]
#: The most changed copies of one image, itself included. More images that are all alike, such as
#: plain shapes or the frames of a film, are a kind of image, and chaining them would hide a class.
MOST_COPIES = 12
#: One search takes this many images, so that the time grows linearly with their number.
_SEARCHED_TOGETHER = 1500
#: Detail is compared up to this many cycles per side, at shifts of up to an eighth of the side.
_CYCLES = 8
_SHIFTS = np.arange(-12, 13) / 96
#: Another pose is compared in detail only if it leaves this share of the squared difference.
_POSE_GAIN = 0.1
#: Only pairs before such a gap are compared in detail, which spares nine tenths of the work.
_MOST_GAP = 0.7
#: Nearly all copies planted in twelve corpora stay below these two, and hardly any other pairs.
_MOST_MISMATCH, _MOST_DOUBT = 0.1, 0.03
#: A rival counts as no more unlike than this. Among few images, it may be of another class.
_UNLIKE = 0.06
#: Smaller squared distances of signatures are rounding, and smaller mismatches the shifts' steps.
_ROUNDING, _LEAST_MISMATCH = 1e-10, 1e-3


def duplicate_groups(images: np.ndarray, groups: Any = None) -> np.ndarray:
    """One group number per image, (n,), counted from 0, such that copies share a group.

    Parameters
    ----------
    images : checked images (n, height, width[, channels]), in any coding. Among flat rows
        (n, features) only exact copies are found. A blank image is nobody's copy.
    groups : (n,) known sources, such as patients. Two that share a copy become one. Where that
        would put most images into one group, the copies move to the group of the first instead.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((4, 16, 16))
    >>> images[2] = np.roll(images[0], 1, axis=1)
    >>> duplicate_groups(images), duplicate_groups(images, ["a", "b", "b", "c"])
    (array([0, 1, 0, 2]), array([0, 1, 0, 2]))
    """
    given = None if groups is None else check_groups(groups, len(images))
    return merge_groups(first_copies(images), given)


def merge_groups(first: np.ndarray, given: np.ndarray | None) -> np.ndarray:
    """`duplicate_groups`, from the result of `first_copies` and numbered groups."""
    if given is not None:
        count = given.max() + 1
        links = coo_array((np.ones(len(first)), (given, given[first])), shape=(count, count))
        joined = connected_components(links, directed=False)[1][given]
        too_large = np.bincount(joined)[joined] > len(first) / 2
        first = np.where(too_large, given[first], count + joined)
    return pd.factorize(first)[0]


def first_copies(images: np.ndarray) -> np.ndarray:
    """For each image, the position of its first copy, which is its own if it has no earlier one."""
    if images.ndim == 2 or min(images.shape[1:3]) < _LEAST_SIDE:
        return _first_equal(images, np.arange(len(images)))
    signatures = _signatures(images)
    repeated = pd.Series(signatures[0].sum(axis=1, dtype=np.float64)).duplicated(keep=False)
    first = _first_equal(images, np.flatnonzero(repeated))
    distinct = np.flatnonzero((first == np.arange(len(first))) & signatures[0].any(axis=1))
    pairs = pd.concat([_likely_pairs(each, distinct) for each in signatures])
    pairs = pairs.sort_values("gap", kind="stable").drop_duplicates(["i", "j"])
    i, j, doubts = pairs.i.to_numpy(), pairs.j.to_numpy(), _doubts(images, pairs)
    copies = np.argsort(doubts, kind="stable")[: np.count_nonzero(doubts < 1)]
    sets = DisjointSet(np.union1d(i[copies], j[copies]).tolist())
    for pair in copies:
        one, other = int(i[pair]), int(j[pair])
        if sets.subset_size(one) + sets.subset_size(other) <= MOST_COPIES:
            sets.merge(one, other)
    leaders = np.arange(len(first))
    for members in sets.subsets():
        leaders[list(members)] = min(members)
    return leaders[first]


def _doubts(images: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    """Below 1 for copies: pairs that agree, and far better than either does with its rival."""
    mismatches = _mismatches(images, pairs.i.to_numpy(), pairs.j.to_numpy())
    close = mismatches < _MOST_MISMATCH
    sides = pairs[close][["i", "j"]].to_numpy().ravel()
    rivals = pairs[close][["rival_i", "rival_j"]].to_numpy().ravel()
    usual = np.where(rivals < 0, 1, _mismatches(images, sides, rivals)).reshape(-1, 2).min(axis=1)
    doubts = np.full(len(pairs), np.inf)
    doubts[close] = pairs.gap[close] * mismatches[close] / usual.clip(max=_UNLIKE) / _MOST_DOUBT
    return doubts


def _first_equal(images: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The position of the first image with the very same values, looking only at the `chosen`."""
    first, seen = np.arange(len(images)), dict[int, int]()
    for position in chosen:
        image = images[position]
        earlier = seen.setdefault(hash(image.tobytes()), position)
        if earlier != position and np.array_equal(image, images[earlier]):
            corner = image[0, 0] if image.ndim > 1 else image[0]
            first[position] = earlier if (image != corner).any() else position
    return first


def _thumbnails(images: np.ndarray) -> np.ndarray:
    """Small grey images, less their first pixel, so that a blank one is exactly zero."""
    if images.ndim == 4:
        first, *others = np.moveaxis(images, 3, 0)
        images = sum(others, first.astype(np.float32))
    small = resize(images, (min(images.shape[1], _SIDE), min(images.shape[2], _SIDE)))
    small -= small[:, :1, :1].copy()
    return small


def _signatures(images: np.ndarray) -> np.ndarray:
    """The Fourier magnitudes of the lowest frequencies, at most 1: (2, n, frequencies).

    The first are of the whole image, and suit an object on a plain background. The second are
    seen through a window, and suit a photograph, where a shift changes what is at the borders.
    They are also sorted within each set, which makes them the same in every pose.
    """
    waves = _waves(_thumbnails(images[:1]).shape[1:])

    def measure(part: slice) -> np.ndarray:
        small = _thumbnails(images[part])
        found = np.abs(product(small.reshape(len(small), -1), waves).view(np.complex64))
        *_, pairs, fours = np.hsplit(found, 4)
        pairs.reshape(len(small), -1, 2).sort()
        fours.reshape(len(small), -1, 4).sort()
        return found

    parts = blocks(len(images), SMALL_BLOCK // images[0].size)
    signatures = np.concatenate(map_threads(measure, parts, "Looking for copies"))
    return np.stack(np.hsplit(signatures / (signatures.max() or 1), 2))


@functools.lru_cache(maxsize=8)
def _waves(shape: tuple[int, int]) -> np.ndarray:
    """Packed cosines and sines in turn. Higher frequencies are weaker, so they weigh more."""
    down, across = np.concatenate([*_PAIRS, *_FOURS]).T[:, :, None]
    rows, cols = np.indices(shape).reshape(2, -1)
    angles = 2 * np.pi * (down * rows / shape[0] + across * cols / shape[1])
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=1) * np.hypot(down, across)[:, None]
    waves, window = waves.reshape(-1, len(rows)), _windows(shape, np.zeros((1, 2))).ravel()
    level = (waves * window).sum(axis=1, keepdims=True) / window.sum()
    return pack(np.concatenate([waves, (waves - level) * window]))


def _windows(shape: tuple[int, ...], shifts: np.ndarray) -> np.ndarray:
    """Weights (n, height, width) that fade towards the edges of what each shift (n, 2) keeps."""
    fades = []
    for side, shift in zip(shape, shifts.T[:, :, None], strict=True):
        places = ((np.arange(side) + 0.5) / side - np.maximum(shift, 0)) / (1 - np.abs(shift))
        fades.append((4 * np.maximum(places * (1 - places), 0)).astype(np.float32))
    return fades[0][:, :, None] * fades[1][:, None]


def _half_plane(cycles: int) -> np.ndarray:
    """One of each opposite pair of frequencies up to `cycles`, (2, count), the lowest first."""
    down, across = np.mgrid[-cycles : cycles + 1, : cycles + 1].reshape(2, -1)
    radii = np.hypot(down, across)
    kept = np.flatnonzero(((across > 0) | (down > 0)) & (radii <= cycles))
    return np.stack([down, across])[:, kept[np.argsort(radii[kept], kind="stable")]]


def _neighbourhoods(signatures: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
    """Halve `members` until few are left. The halves overlap, lest a cut part two copies."""
    if len(members) <= _SEARCHED_TOGETHER:
        return [members] if len(members) > 1 else []
    points = signatures[members]
    sample = points[:: len(points) // 256]
    sample, direction = sample - sample.mean(axis=0), np.ones(points.shape[1], np.float32)
    for _ in range(3):  # Power iteration, towards the direction of the widest spread.
        direction = np.einsum("n,nd->d", np.einsum("nd,d->n", sample, direction), sample)
        direction /= np.abs(direction).max() or 1
    ordered = members[np.argsort(np.einsum("nd,d->n", points, direction))]
    half = int(0.53 * len(members))
    halves = ordered[:half], ordered[-half:]
    return [part for each in halves for part in _neighbourhoods(signatures, each)]


def _likely_pairs(signatures: np.ndarray, members: np.ndarray) -> pd.DataFrame:
    """Pairs i < j that stand out among each other's neighbours, with their gap and rivals.

    A gap is the ratio of one neighbour's squared distance to that of the next, the rival. Copies
    lie before a small ratio, whereas merely similar images shade into each other.
    """

    def search(part: np.ndarray) -> tuple[np.ndarray, ...]:
        points, count = signatures[part], min(MOST_COPIES, len(part) - 1)
        found = Search(Euclidean(), points, Space(points.mean(axis=0)))
        distances, numbers = found.nearest(points, count, np.arange(len(part)))
        # Behind the last of very few images stands a blank one, as rival -1.
        behind = np.c_[distances[:, 1:], (points**2).sum(axis=1) * (count < MOST_COPIES)]
        ratios = (distances + _ROUNDING) / (behind + _ROUNDING)
        gaps = np.minimum.accumulate(ratios[:, ::-1], axis=1)[:, ::-1]
        rows, ranks = np.nonzero(gaps < _MOST_GAP)
        last = (ratios[rows] == gaps[rows, ranks, None]).argmax(axis=1)
        named = np.c_[part[numbers], np.full(len(part), -1)]
        return part[rows], named[rows, ranks], named[rows, last + 1], gaps[rows, ranks]

    found = map_threads(search, _neighbourhoods(signatures, members), "Looking for copies")
    columns = map(np.concatenate, zip(*found, [members[:0]] * 4, strict=True))
    seen = pd.DataFrame(dict(zip(["i", "j", "rival", "gap"], columns, strict=True)))
    back = seen.rename(columns={"i": "j", "j": "i"})
    both = seen[seen.i < seen.j].merge(back, on=["i", "j"], suffixes=("_i", "_j"))
    return both.assign(gap=np.maximum(both.gap_i, both.gap_j))


def _mismatches(images: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """One less the correlation of each pair's gradients where it fits best; 1 if colours differ."""
    shape = _thumbnails(images[:1]).shape[1:]
    cycles = min(_CYCLES, (min(shape) - 1) // 2)
    (down, across), (shifts, waves) = _half_plane(cycles), _shift_waves(cycles)

    def detail(small: np.ndarray, shift: np.ndarray) -> np.ndarray:
        windows = _windows(shape, shift)
        level = np.einsum("nij,nij->n", small, windows) / windows.sum(axis=(1, 2))
        spectra = fft.rfft2((small - level[:, None, None]) * windows)[:, down, across]
        spectra = np.ascontiguousarray(spectra * np.hypot(down, across), np.complex64)
        lengths = np.linalg.norm(spectra, axis=1, keepdims=True)
        return spectra / np.where(lengths, lengths, 1)

    def best_correlations(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        shift = np.zeros((len(a), 2))
        for _ in range(2):  # The second time, the windows cover the same part of the scene.
            crossed = (detail(a, -shift) * detail(b, shift).conj()).view(np.float32)
            correlations = product(crossed, waves)[:, : len(shifts)]
            shift = shifts[correlations.argmax(axis=1)]
        return correlations.max(axis=1)

    def measure(part: slice) -> np.ndarray:
        one, other = images[i[part]], images[j[part]]
        a, b = _thumbnails(one), _thumbnails(other)
        best, (numbers, posed) = best_correlations(a, b), _better_poses(a, b)
        if len(numbers):
            best[numbers] = np.maximum(best[numbers], best_correlations(a[numbers], posed))
        return np.where(_same_colours(one, other), np.maximum(1 - best, _LEAST_MISMATCH), 1)

    parts = blocks(len(i), SMALL_BLOCK // images[0].size)
    return np.concatenate([np.zeros(0), *map_threads(measure, parts, "Comparing copies")])


def _better_poses(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the thumbnails `b` fit `a` far better when mirrored or turned, and those, posed."""
    a, b = (each - each.mean(axis=(1, 2), keepdims=True) for each in (a, b))
    sides = b, resize(b.swapaxes(1, 2), b.shape[1:])
    poses = np.stack([np.flip(side, axes) for side in sides for axes in ((), 1, 2, (1, 2))])
    squares = np.einsum("nij,nij->n", a, a) + np.einsum("nij,nij->n", b, b)
    distances = squares - 2 * np.einsum("pnij,nij->pn", poses, a)
    numbers = np.flatnonzero(distances.min(axis=0) < _POSE_GAIN * distances[0])
    return numbers, poses[distances.argmin(axis=0)[numbers], numbers]


@functools.cache
def _shift_waves(cycles: int) -> tuple[np.ndarray, np.ndarray]:
    """The shifts (m, 2), and packed waves that turn a cross spectrum into their correlations."""
    shifts = np.stack(np.meshgrid(_SHIFTS, _SHIFTS), axis=-1).reshape(-1, 2)
    angles = 2 * np.pi * np.einsum("ma,af->mf", shifts, _half_plane(cycles))
    return shifts, pack(np.stack([np.cos(angles), np.sin(angles)], -1).reshape(len(shifts), -1))


def _same_colours(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether the channels' means differ by little, beside the contrast within the images."""
    step = max(1, min(one.shape[1:3]) // 16)
    inner = np.s_[:, 2 * step : -2 * step : step, 2 * step : -2 * step : step]
    a, b = (np.moveaxis(each[inner], (1, 2), (-2, -1)) for each in (one, other))
    a, b = (np.ascontiguousarray(each, np.float32) for each in (a, b))
    change = np.abs(a.mean(axis=(-2, -1)) - b.mean(axis=(-2, -1))).reshape(len(a), -1)
    return change.max(axis=1) <= 0.4 * one[:, ::step, ::step].reshape(len(a), -1).std(axis=1)

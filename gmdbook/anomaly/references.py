"""Choosing each zone's references and metric from the cells of good images."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gmdbook.anomaly.matching import ABSENT, ZoneReferences
from gmdbook.compute.simd import LANES, aligned_zeros, padded
from gmdbook.compute.threads import map_threads
from gmdbook.inputs.sampling import ranks_in_class

#: Good images are dealt into this many folds, and each is scored by references from the others.
FOLDS = 4
#: A zone's side is this share of the radius. The rest is the margin from which it also draws.
_ZONE = 0.75
#: More zones along a side would make a model large, and a search no sharper.
_MOST_ZONES = 32
#: Cells that each lane offers a zone, per reference that it keeps.
_OFFERED = 8
#: Shares of the whole image's covariance, and of its mean variance, that join a zone's own.
_SHRINKAGE, _RIDGE = 0.005, 1e-4
#: Up to this share more joins it, where few images say little about a small zone.
_CAUTION = 0.1
#: The variance of every feature in images that are all the same.
_LEAST_VARIANCE = 1e-5
#: Two bad images with the same defect still leave a third of its residual.
_NEIGHBOURS = 3


class Pool(NamedTuple):
    """Cells of good images, from which references are drawn.

    Attributes
    ----------
    maps : (n, rows, columns, features); of a large grid, only evenly spread rows and columns.
    grid : the (rows, columns) of a whole map.
    groups : (n,), counted from 0 without gaps, or -1 for an image that is not to be used.
    """

    maps: np.ndarray
    grid: tuple[int, int]
    groups: np.ndarray


def sample_of_groups(groups: np.ndarray, most: int) -> np.ndarray:
    """The rising numbers of up to `most` images. The groups take turns, so each gets its say."""
    turns = np.random.default_rng(0).random(len(groups)) + ranks_in_class(groups)
    return np.sort(turns.argsort()[:most])


def learn_references(
    pool: Pool, radius: float, evenness: float, least_zone: int
) -> list[ZoneReferences]:
    """References without each fold in turn, and last those from all images.

    `radius` is a share of the image's side. `evenness`, from 0 to 1, moves each zone's metric from
    Mahalanobis's towards the Euclidean one. A zone is at least `least_zone` cells wide.
    """
    _, rows, cols, depth = pool.maps.shape
    side = math.sqrt(math.prod(pool.grid))
    width = max(_ZONE * min(radius, max(pool.grid)) * side, side / _MOST_ZONES, least_zone)
    edges = [_edges(length, round(length / width)) for length in pool.grid]
    margin = width * (1 - _ZONE) / _ZONE
    spans = [_spans(each, margin, length) for each, length in zip(edges, (rows, cols), strict=True)]
    zones = [(down, across) for down in spans[0] for across in spans[1]]
    # Fewer zones each hold more references: 128 for each of 64 or more, and 1,024 for a single one.
    kept = max(8, round(64 / math.sqrt(len(zones))))

    n_groups = pool.groups.max() + 1
    lane_groups = np.arange(LANES) % n_groups
    members = [
        np.flatnonzero((pool.groups % LANES == group) & (pool.groups >= 0)) for group in lane_groups
    ]
    # Each row says which lanes one set of references may use.
    used = lane_groups % FOLDS != np.array([*range(min(FOLDS, n_groups)), -1])[:, None]
    whole = _draw(pool.maps, members, (0, rows), (0, cols), 256, np.random.default_rng(0))
    overall = _moments(whole, used)[1]
    plain = np.einsum("sii->s", overall)[:, None, None] / depth * np.eye(depth)

    means = np.empty((len(used), len(zones), depth), np.float32)
    whiteners = aligned_zeros(len(used), len(zones), padded(depth) // LANES, depth, LANES)
    panels = aligned_zeros(len(used), len(zones), kept, depth + 1, LANES)

    def learn(zone: int) -> None:
        (top, bottom), (left, right) = zones[zone]
        rng = np.random.default_rng(zone + 1)
        cells = _draw(pool.maps, members, *zones[zone], _OFFERED * kept, rng)
        means[:, zone], own = _moments(cells, used)
        # Neighbouring cells are much alike, so a zone's evidence grows only with its side.
        evidence = len(pool.maps) * math.sqrt((bottom - top) * (right - left))
        shrinkage = _SHRINKAGE + _CAUTION * depth / (depth + evidence)
        covariances = (1 - evenness) * (own + shrinkage * overall) + (evenness + _RIDGE) * plain
        matrices = np.stack(
            [_whitener(each + _LEAST_VARIANCE * np.eye(depth)) for each in covariances]
        )
        # Rare cells are kept far more often than common ones: false alarms arise where they lack.
        rarity = np.square((cells - means[-1, zone]) @ matrices[-1]).sum(axis=2)
        turns = rng.exponential(size=rarity.shape) / (rarity * rarity + 1e-9)
        chosen = cells[np.arange(LANES), turns.argsort(axis=1)[:, :kept].T].reshape(-1, depth)
        white = ((chosen - means[:, zone, None]) @ matrices).reshape(-1, kept, LANES, depth)
        panels[:, zone, :, :depth] = white.swapaxes(2, 3)
        panels[:, zone, :, depth] = np.where(used[:, None], -np.square(white).sum(3) / 2, ABSENT)
        for panel, first in enumerate(range(0, depth, LANES)):
            strip = matrices[..., first : first + LANES]
            whiteners[:, zone, panel, :, : strip.shape[2]] = strip

    map_threads(learn, range(len(zones)), "Choosing references")
    return [
        ZoneReferences(edges[0], edges[1], *arrays, _NEIGHBOURS)
        for arrays in zip(means, whiteners, panels, strict=True)
    ]


def _edges(length: int, count: int) -> np.ndarray:
    return np.linspace(0, length, min(max(count, 1), length) + 1).round().astype(np.int64)


def _spans(edges: np.ndarray, margin: float, pooled: int) -> list[tuple[int, int]]:
    """The rows (or columns) of the pool that lie within `margin` of each zone."""
    ends = np.stack([edges[:-1] - margin, edges[1:] + margin], axis=1) * pooled / edges[-1]
    starts = ends[:, 0].round().clip(0, pooled - 1).astype(int)
    return list(zip(starts, ends[:, 1].round().clip(starts + 1, pooled).astype(int), strict=True))


def _draw(
    maps: np.ndarray,
    members: list[np.ndarray],
    rows: tuple[int, int],
    cols: tuple[int, int],
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Random cells (16, count, features) between `rows` and `cols` of each lane's `members`."""
    turns = np.arange(count) + rng.integers(len(maps))
    images = np.stack([own[turns % len(own)] for own in members])
    return maps[images, rng.integers(*rows, images.shape), rng.integers(*cols, images.shape)]


def _moments(cells: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and covariance of the lanes of `cells` that each row of `used` marks."""
    _, count, depth = cells.shape
    shares = (used / used.sum(axis=1, keepdims=True)).astype(np.float32)
    lane_means = np.full(count, 1 / count, np.float32) @ cells
    centre = lane_means.mean(axis=0)
    centred, offsets = cells - centre, shares @ (lane_means - centre)
    scatters = (centred.swapaxes(1, 2) @ centred).reshape(LANES, -1)
    second = (shares / count @ scatters).reshape(-1, depth, depth)
    return centre + offsets, second - offsets[:, :, None] * offsets[:, None]


def _whitener(covariance: np.ndarray) -> np.ndarray:
    """W with Wᵀ Σ W = I: the inverse of Σ's upper Cholesky factor."""
    return lapack.dtrtri(lapack.dpotrf(covariance)[0])[0].astype(np.float32)

"""Reading images between their pixels: on polar grids, and through a map for each image."""

import numpy as np

from gmdbook.compute.jit import as_float32, compiled
from gmdbook.images.channels import from_planes, to_planes
from gmdbook.inputs.arrays import Shape
from gmdbook.inputs.background import Background


def centred_grid(shape: Shape) -> np.ndarray:
    """The row and the column of each pixel, counted from the centre: (2, height, width)."""
    return np.indices(shape) - (np.reshape(shape, (2, 1, 1)) - 1) / 2


def affine_grid(shape: Shape) -> np.ndarray:
    """`centred_grid` and a layer of ones, on which maps (2, 3) can also shift."""
    return np.concatenate([centred_grid(shape), np.ones((1, *shape))])


def polar_grid(radii: np.ndarray, n_angles: int, turn: float = 2 * np.pi) -> np.ndarray:
    """Points on circles about the centre, laid out as `centred_grid`: (2, radii, angles)."""
    angles = np.arange(n_angles) * turn / n_angles
    return radii[:, None] * np.stack([np.sin(angles), np.cos(angles)])[:, None]


def polar_images(images: np.ndarray, n_radii: int, n_angles: int) -> np.ndarray:
    """The inscribed circle of each image, unrolled: (n, radii, angles[, channels])."""
    radii = (np.arange(n_radii) + 0.5) / n_radii * (min(images.shape[1:3]) - 1) / 2
    return warp(images, polar_grid(radii, n_angles))


def warp(
    images: np.ndarray,
    grid: np.ndarray,
    maps: np.ndarray | None = None,
    outside: Background | None = None,
) -> np.ndarray:
    """Interpolate `images` (n, height, width[, channels]) bilinearly: (n, rows, cols[, channels]).

    Image i is read at the points ``maps[i] @ grid``, counted from its centre, for `maps`
    (n, 2, terms) and `grid` (terms, rows, cols). Without maps the grid holds the points. Around an
    image lies the value `outside`; with None it repeats its edge.
    """
    maps = np.broadcast_to(np.eye(2), (len(images), 2, 2)) if maps is None else maps
    planes = to_planes(images)
    frame = np.full(planes.shape[1], 0 if outside is None else outside)
    arrays = planes, grid.reshape(len(grid), -1), maps, frame
    result = np.empty((*planes.shape[:2], grid[0].size), np.float32)
    _interpolate(*map(as_float32, arrays), outside is None, result)
    return from_planes(result.reshape(*planes.shape[:2], *grid.shape[1:]))


@compiled
def _interpolate(
    planes: np.ndarray,
    grid: np.ndarray,
    maps: np.ndarray,
    outside: np.ndarray,
    repeat_edge: bool,
    result: np.ndarray,
) -> None:
    count, channels, height, width = planes.shape
    size, step = grid.shape[1], width + 3
    frames = np.empty((channels, (height + 3) * step), np.float32)
    for channel in range(channels):
        frames[channel] = outside[channel]
    points = np.empty((2, size), np.float32)
    corners = np.empty(size, np.uint32)
    for n in range(count):
        for axis in range(2):
            along, last = points[axis], np.float32(planes.shape[axis + 2] + 1)
            for point in range(size):
                along[point] = last / 2
            for term in range(len(grid)):
                factor = maps[n, axis, term]
                for point in range(size):
                    along[point] += factor * grid[term, point]
            for point in range(size):
                along[point] = min(along[point], last) if along[point] > 0 else np.float32(0)
        for point in range(size):
            top, left = np.int32(points[0, point]), np.int32(points[1, point])
            corners[point] = top * step + left
            points[0, point] -= np.float32(top)
            points[1, point] -= np.float32(left)
        for channel in range(channels):
            plane, framed, out = planes[n, channel], frames[channel], result[n, channel]
            for row in range(1 - int(repeat_edge), height + 1 + int(repeat_edge)):
                source, target = plane[min(max(row - 1, 0), height - 1)], framed[row * step :]
                for col in range(width):
                    target[col + 1] = source[col]
                if repeat_edge:
                    target[0], target[width + 1] = source[0], source[width - 1]
            # Unsigned indices spare numba's test for negative ones.
            right, down = np.uint64(1), np.uint64(step)
            for point in range(size):
                at, across = corners[point], points[1, point]
                upper = framed[at] + across * (framed[at + right] - framed[at])
                lower = framed[at + down] + across * (framed[at + down + right] - framed[at + down])
                out[point] = upper + points[0, point] * (lower - upper)

"""Reading images between their pixels: on polar grids, and through a map for each image."""

import numpy as np

from gmdbook.compute.jit import as_float32, compiled
from gmdbook.inputs.arrays import Shape


def centred_grid(shape: Shape) -> np.ndarray:
    """The row and the column of each pixel, counted from the centre: (2, height, width)."""
    return np.indices(shape) - (np.reshape(shape, (2, 1, 1)) - 1) / 2


def polar_grid(radii: np.ndarray, n_angles: int, turn: float = 2 * np.pi) -> np.ndarray:
    """Points on circles about the centre, laid out as `centred_grid`: (2, radii, angles)."""
    angles = np.arange(n_angles) * turn / n_angles
    return radii[:, None] * np.stack([np.sin(angles), np.cos(angles)])[:, None]


def polar_images(images: np.ndarray, n_radii: int, n_angles: int) -> np.ndarray:
    """The inscribed circle of each image, unrolled: (n, radii, angles)."""
    radii = (np.arange(n_radii) + 0.5) / n_radii * (min(images.shape[1:]) - 1) / 2
    return sample(images, polar_grid(radii, n_angles))


def sample(
    images: np.ndarray, grid: np.ndarray, maps: np.ndarray | None = None, plain: bool = False
) -> np.ndarray:
    """Interpolate `images` (n, height, width) bilinearly. The result is (n, rows, cols).

    Image i is read at the points ``maps[i] @ grid``, counted from its centre, for `maps`
    (n, 2, terms) and `grid` (terms, rows, cols). Without maps the grid holds the points. Outside,
    a `plain` image is zero, and any other repeats its edge.
    """
    maps = np.broadcast_to(np.eye(2), (len(images), 2, 2)) if maps is None else maps
    arrays = images, grid.reshape(len(grid), -1), maps
    result = np.empty((len(images), grid[0].size), np.float32)
    _interpolate(*map(as_float32, arrays), plain, result)
    return result.reshape(len(images), *grid.shape[1:])


@compiled
def _interpolate(
    images: np.ndarray, grid: np.ndarray, maps: np.ndarray, plain: bool, result: np.ndarray
) -> None:
    count, height, width = images.shape
    size, step = grid.shape[1], width + 3
    framed = np.zeros((height + 3) * step, np.float32)
    points = np.empty((2, size), np.float32)
    corners = np.empty(size, np.uint32)
    for n in range(count):
        for row in range(int(plain), height + 2 - int(plain)):
            source, target = images[n, min(max(row - 1, 0), height - 1)], framed[row * step :]
            for col in range(width):
                target[col + 1] = source[col]
            if not plain:
                target[0], target[width + 1] = source[0], source[width - 1]
        for axis in range(2):
            along, last = points[axis], np.float32(images.shape[axis + 1] + 1)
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
        # Unsigned indices spare numba's test for negative ones.
        right, down = np.uint64(1), np.uint64(step)
        for point in range(size):
            at, across = corners[point], points[1, point]
            upper = framed[at] + across * (framed[at + right] - framed[at])
            lower = framed[at + down] + across * (framed[at + down + right] - framed[at + down])
            result[n, point] = upper + points[0, point] * (lower - upper)

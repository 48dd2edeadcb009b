"""Slow, literal versions of the features and of the fitted kernels. Nothing here is gmdbook's."""

from math import cos, exp, factorial, hypot, pi, sin, sqrt

import numpy as np


def gaussian_windows(length, cells, circular=False):
    """(cells, length): Gaussians half a cell wide, cut off at three deviations."""
    width = max(length / cells, 1)
    windows = np.zeros((cells, length))
    for cell, pixel in np.ndindex(cells, length):
        gap = abs(pixel - ((cell + 0.5) * length / cells - 0.5))
        gap = min(gap, length - gap) if circular else gap
        windows[cell, pixel] = exp(-2 * (gap / width) ** 2) * (gap < 1.499 * width)
    if circular and cells == 1:
        windows[:] = 1
    return windows / windows.sum(axis=1, keepdims=True)


def pooled_roots(maps, grid, circular=False):
    down = gaussian_windows(maps.shape[0], grid[0])
    across = gaussian_windows(maps.shape[1], grid[1], circular)
    return np.sqrt(np.einsum("ir,jc,rck->ijk", down, across, maps))


def pooled_orientations(image, grid, n_directions, root, plain, circular=False):
    framed = np.pad(image.astype(float), 1, "constant" if plain else "edge")
    if circular:
        framed[:, 0], framed[:, -1] = framed[:, -2], framed[:, 1]
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    maps = np.zeros((*image.shape, n_directions))
    for row, col, k in np.ndindex(maps.shape):
        patch = framed[row : row + 3, col : col + 3]
        across, down = (patch * sobel).sum(), (patch * sobel.T).sum()
        length, step = hypot(across, down), 2 * pi / n_directions
        share = max(0, cos(np.arctan2(down, across) - k * step) - cos(step))
        maps[row, col, k] = share * (length / sqrt(length + 0.15) if root else length)
    return pooled_roots(maps, grid, circular)


def pooled_patterns(maps, filters, grid):
    framed = np.pad(maps, ((1, 1), (1, 1), (0, 0)))
    responses = np.zeros((*maps.shape[:2], len(filters)))
    for row, col in np.ndindex(maps.shape[:2]):
        patch = framed[row : row + 3, col : col + 3].ravel()
        responses[row, col] = np.maximum(filters @ np.append(patch, np.linalg.norm(patch)), 0) ** 2
    features = pooled_roots(responses, grid).ravel()
    return features / np.linalg.norm(features)


def zernike_magnitude(image, n, m):
    height, width = image.shape
    unit, total = min(height, width) / 2, 0
    for row, col in np.ndindex(height, width):
        y, x = (row - (height - 1) / 2) / unit, (col - (width - 1) / 2) / unit
        if hypot(x, y) <= 1:
            radial = sum(
                (-1) ** s
                * factorial(n - s)
                / (factorial(s) * factorial((n + m) // 2 - s) * factorial((n - m) // 2 - s))
                * hypot(x, y) ** (n - 2 * s)
                for s in range((n - m) // 2 + 1)
            )
            angle = m * np.arctan2(y, x)
            total += image[row, col] * radial * complex(cos(angle), -sin(angle))
    return abs(total) * (n + 1) / pi / unit**2


def ridge_scores(queries, references, targets, sharpness, ridges):
    """Kernel ridge regression by its definition."""

    def kernel(left, right):
        return np.exp(-sharpness * ((left[:, None] - right[None]).astype(float) ** 2).sum(axis=2))

    system = kernel(references, references) + np.diag(ridges)
    return kernel(queries, references) @ np.linalg.solve(system, targets)


def ridged_hull_distance(query, references, ridge):
    """min |query − Σ aᵢ referenceᵢ|² + Σ ridgeᵢ aᵢ² over Σ aᵢ = 1, by Lagrange's method."""
    count = len(references)
    system = np.ones((count + 1, count + 1))
    system[:count, :count], system[count, count] = references @ references.T + np.diag(ridge), 0
    mix = np.linalg.solve(system, np.append(references @ query, 1))[:count]
    return ((query - mix @ references) ** 2).sum() + (ridge * mix**2).sum()

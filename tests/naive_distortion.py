"""Literal versions of the image distortion model, one pixel at a time."""

import itertools
import math

import numpy as np


def distortion_steps(r):
    return sorted({*range(-math.floor(r), math.floor(r) + 1), -r, r})


def clamped_bilinear(image, row, col):
    row, col = min(max(row, 0), image.shape[0] - 1), min(max(col, 0), image.shape[1] - 1)
    top, left = math.floor(row), math.floor(col)
    bottom, right = math.ceil(row), math.ceil(col)
    upper = image[top, left] + (col - left) * (image[top, right] - image[top, left])
    lower = image[bottom, left] + (col - left) * (image[bottom, right] - image[bottom, left])
    return upper + (row - top) * (lower - upper)


def distortion_channels(image, gradients, normalize, background):
    """What is compared at each pixel: (height, width, channels)."""
    image = np.asarray(image, float)
    if normalize:
        low, spread = image.min(), np.ptp(image)
        image = (image - low) / spread if spread else np.full_like(image, 0.5)
        background = np.clip((background - low) / spread, 0, 1) if spread else 0.5
    if not gradients:
        return image[..., None]
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8
    framed = np.pad(image, 1, constant_values=background)
    slopes = np.zeros((*image.shape, 2))
    for i, j in np.ndindex(image.shape):
        patch = framed[i : i + 3, j : j + 3]
        slopes[i, j] = (patch * sobel).sum(), (patch * sobel.T).sum()
        if normalize:
            slopes[i, j] /= math.sqrt(math.hypot(*slopes[i, j]) + 0.01)
    return slopes


def clipped_window_distortion(x, mu, r, delta=0.0):
    """(5.18) for a whole r, with the window cut off at the border."""
    return sum(
        min(
            (x[i, j] - mu[k, m]) ** 2 + delta * ((i - k) ** 2 + (j - m) ** 2)
            for k, m in np.ndindex(mu.shape)
            if abs(i - k) <= r and abs(j - m) <= r
        )
        for i, j in np.ndindex(x.shape)
    )


def distortion_distance(
    x,
    mu,
    r=1.0,
    delta=0.0,
    threshold=None,
    context=0,
    gradients=False,
    direction="forward",
    normalize=False,
    costs=None,
    variances=1.0,
    background=0.0,
):
    """(5.17)-(5.19), with patches in place of pixels."""
    x, mu = (distortion_channels(image, gradients, normalize, background) for image in (x, mu))
    pixels = list(np.ndindex(x.shape[:2]))
    variances = np.broadcast_to(variances, x.shape[:2])
    patch = {
        p: [q for q in pixels if max(abs(p[0] - q[0]), abs(p[1] - q[1])) <= context] for p in pixels
    }

    def search(seeker, sought):
        best = dict.fromkeys(pixels, math.inf)
        for (a, down), (b, right) in itertools.product(enumerate(distortion_steps(r)), repeat=2):
            price = delta * (down**2 + right**2) + (0 if costs is None else costs[a][b])
            share = {}
            for i, j in pixels:
                gap = ((seeker[i, j] - clamped_bilinear(sought, i + down, j + right)) ** 2).sum()
                cost = (min(gap, threshold or math.inf) + price) / variances[i, j]
                share[i, j] = cost / len(patch[i, j])
            for p in pixels:
                best[p] = min(best[p], sum(share[q] for q in patch[p]))
        return sum(best.values())

    forward = search(x, mu) if direction != "reverse" else 0
    return forward + (search(mu, x) if direction != "forward" else 0)


def tangent_registered(x, mu, tangents, variances=1.0):
    """μ + Tθ for the θ that brings it nearest to x; `tangents` is (L, height, width)."""
    weights = np.broadcast_to(variances, x.shape).ravel() ** -0.5
    basis = tangents.reshape(len(tangents), -1).T.astype(float)
    theta = np.linalg.lstsq(basis * weights[:, None], (x - mu).ravel() * weights, rcond=None)[0]
    return mu + (basis @ theta).reshape(mu.shape)


def sliding_distance(x, mu, background, column_cost, **settings):
    """§9.1.3: the best horizontal offset, the background for the rest, and a size penalty."""
    spare, found = x.shape[1] - mu.shape[1], []
    for offset in range(abs(spare) + 1):
        if spare >= 0:
            window = x[:, offset : offset + mu.shape[1]]
            rest = np.hstack([x[:, :offset], x[:, offset + mu.shape[1] :]])
        else:
            window, rest = np.full(mu.shape, float(background)), x[:, :0]
            window[:, offset : offset + x.shape[1]] = x
        handicap = np.minimum((rest - background) ** 2, settings.get("threshold", math.inf)).sum()
        found.append(distortion_distance(window, mu, **settings) + handicap)
    return min(found) + column_cost * abs(spare)

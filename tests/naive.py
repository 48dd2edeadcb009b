"""Slow, literal versions of the equations, in float64. Nothing here imports gmdbook."""

import numpy as np
from scipy import ndimage, optimize
from scipy.special import logsumexp

# Tangent distance and kernel densities

TEMPLATES = {
    "template": np.array(
        [[0, -0.15, 0, 0.15, 0], [-0.08, -0.62, 0, 0.62, 0.08], [0, -0.15, 0, 0.15, 0]]
    )
    / 2.16,
    "sobel": np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8,
    "central": np.array([[-1, 0, 1]]) / 2,
}
SEVEN = ("horizontal", "vertical", "rotation", "scaling", "diagonal", "axis", "thickness")


def tangent_vectors(image, names=SEVEN, derivative="template", background=0.0):
    """(5.7)-(5.15); i is the column and j the row, both counted from the centre."""
    image = np.asarray(image, float)
    x1 = ndimage.correlate(image, TEMPLATES[derivative], mode="constant", cval=background)
    x2 = ndimage.correlate(image, TEMPLATES[derivative].T, mode="constant", cval=background)
    j, i = np.indices(image.shape) - (np.array(image.shape)[:, None, None] - 1) / 2
    vectors = {
        "horizontal": x1,
        "vertical": x2,
        "rotation": j * x1 - i * x2,
        "scaling": i * x1 + j * x2,
        "diagonal": j * x1 + i * x2,
        "axis": i * x1 - j * x2,
        "thickness": x1**2 + x2**2,
        "brightness": np.ones_like(image),
        "contrast": image - background,
    }
    return np.array([vectors[name] for name in names])


def subspace_distance(x, mu, vectors, variances=1.0):
    """The least weighted squared length of x - mu plus any combination of `vectors`."""
    weights = np.ravel(variances) ** -0.5
    difference = (np.ravel(x).astype(float) - np.ravel(mu)) * weights
    span = (np.reshape(vectors, (-1, len(difference))) * weights).T
    span = span / np.maximum(np.linalg.norm(span, axis=0), 1e-300)
    residual = difference - span @ np.linalg.lstsq(span, difference, rcond=1e-9)[0]
    return residual @ residual


def tangent_distance(x, mu, side="reference", variances=1.0, **options):
    """(5.3) and (5.4)."""
    owners = {"reference": [mu], "observation": [x], "both": [x, mu]}[side]
    vectors = np.concatenate([tangent_vectors(image, **options) for image in owners])
    return subspace_distance(x, mu, vectors, variances)


def euclidean_distance(x, mu, variances=1.0, threshold=np.inf):
    """(1.21) and (5.19)."""
    return (np.minimum((np.asarray(x, float) - mu) ** 2, threshold) / variances).sum()


def cosine_distance(x, mu):
    """(1.23) and (1.25)."""
    x, mu = np.ravel(x).astype(float), np.ravel(mu).astype(float)
    return 2 * (1 - x @ mu / np.sqrt(x @ x * (mu @ mu)))


def all_pairs(distance, X, references, **options):
    return np.array([[distance(x, mu, **options) for mu in references] for x in X])


def shifted(image, down, right, background=0.0):
    return ndimage.shift(
        np.asarray(image, float), (down, right), order=1, mode="grid-constant", cval=background
    )


def shift_manifold_distance(x, mu, r):
    """(5.1) for shifts: a grid, and then a local search."""

    def distance(shift):
        return euclidean_distance(x, shifted(mu, *shift))

    steps = np.linspace(-r, r, 20 * r + 1)
    start = min(((down, right) for down in steps for right in steps), key=distance)
    return optimize.minimize(distance, start, method="Nelder-Mead", bounds=[(-r, r)] * 2).fun


def within_class_variances(X, y):
    """(4.6): one row for each class."""
    flat = np.asarray(X, float).reshape(len(X), -1)
    return np.array([flat[y == label].var(axis=0) for label in np.unique(y)])


def kernel_log_posteriors(distance, X, y, observations, variances, priors):
    """(4.1) with (4.24); `variances` has a row for each class, with alpha in it."""
    scores = np.empty((len(observations), len(priors)))
    for k, label in enumerate(np.unique(y)):
        variance = variances[k].reshape(X.shape[1:])
        exponents = -0.5 * all_pairs(distance, observations, X[y == label], variances=variance)
        density = logsumexp(exponents, axis=1) - np.log(2 * np.pi * variance).sum() / 2
        scores[:, k] = np.log(priors[k]) + density - np.log((y == label).sum())
    return scores - logsumexp(scores, axis=1, keepdims=True)

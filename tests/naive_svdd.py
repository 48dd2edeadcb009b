"""Ciocoiu's equations, written literally."""

import numpy as np


def plane_distance(x, pattern, tangents):
    """(P8): the squared distance from x to the plane through `pattern` along `tangents` (L, D)."""
    difference = np.asarray(x, float) - pattern
    if len(tangents):
        basis = np.asarray(tangents, float).T
        difference = difference - basis @ np.linalg.lstsq(basis, difference, rcond=None)[0]
    return difference @ difference


def pulse_energy(distances, sigmas, weights):
    """(P5), from one image's distances to the patterns."""
    terms = zip(distances, sigmas, weights, strict=True)
    return sum(weight * (1 - np.exp(-d / (2 * sigma**2))) for d, sigma, weight in terms)


def sphere_energy(distances, between, beta, q):
    """(P6), from one image's `distances` to the support vectors and those `between` them."""
    count = len(beta)
    energy = 1 - 2 * sum(beta[i] * np.exp(-q * distances[i]) for i in range(count))
    for i in range(count):
        for j in range(count):
            energy += beta[i] * beta[j] * np.exp(-q * between[i][j])
    return energy


def sphere_violation(kernel, beta, limits):
    """How far the KKT conditions are from holding, as a share of the level of the sphere."""
    sums = np.asarray(kernel, float) @ beta
    return (sums[beta > 0].max() - sums[beta < limits].min()) / sums[beta > 0].max()

"""Literal versions of the equations of chapters 4 and 7."""

import numpy as np


def log_gaussian(X, mean, covariance):
    """(4.5), for variances or a whole matrix."""
    covariance = np.diag(covariance) if np.ndim(covariance) == 1 else covariance
    offsets = np.asarray(X, float) - mean
    distances = np.einsum("nd,dn->n", offsets, np.linalg.solve(covariance, offsets.T))
    return -0.5 * (distances + np.linalg.slogdet(2 * np.pi * covariance)[1])


def weighted_log_gaussians(X, weights, means, covariances):
    """The logarithm of each term of (4.4): (samples, components)."""
    terms = zip(weights, means, covariances, strict=True)
    return np.stack([np.log(c) + log_gaussian(X, mu, sigma) for c, mu, sigma in terms], axis=1)


def em_step(X, weights, means, covariances, hard=False):
    """(4.8)–(4.12), or (4.14): each component's count, mean and whole covariance."""
    terms = weighted_log_gaussians(X, weights, means, covariances)
    odds = np.exp(terms - terms.max(axis=1, keepdims=True))
    odds = odds == 1 if hard else odds
    shares = odds / odds.sum(axis=1, keepdims=True)
    counts = shares.sum(axis=0)
    means = shares.T @ X / counts[:, None]
    return counts, means, np.array([np.cov(X.T, aweights=own, bias=True) for own in shares.T])


def mmi_step(X, y, labels, weights, means, variances, floor, h):
    """The criterion (4.15) under uniform priors, and the step (4.16)–(4.23) as printed."""
    n_classes = labels.max() + 1
    terms = weighted_log_gaussians(X, weights, means, [variances] * len(means))
    g1, gx, gxx, criterion = np.zeros(len(means)), np.zeros(means.shape), 0, 0
    for x, truth, row in zip(X, y, terms, strict=True):
        best = [np.where(labels == k, row, -np.inf).argmax() for k in range(n_classes)]
        posteriors = np.exp(row[best] - np.logaddexp.reduce(row[best]))
        criterion += np.log(posteriors[truth])
        for k, i in enumerate(best):
            share = (k == truth) - posteriors[k]
            g1[i], gx[i], gxx = g1[i] + share, gx[i] + share * x, gxx + share * x * x
    beta = np.array([1 / (np.abs(g1[labels == k]).max() + 1) for k in labels])
    top = -gxx + floor * g1.sum() + ((2 * gx - g1[:, None] * means) * means).sum(axis=0)
    top += (beta[:, None] * (gx - g1[:, None] * means) ** 2).sum(axis=0)
    least = (top / (n_classes * (variances - floor))).max()
    D = h * max(least, ((1 / beta - g1) / weights).max())
    mass = g1 + D * weights
    new_means = (gx + D * weights[:, None] * means) / mass[:, None]
    new_variances = variances + weights @ means**2 / n_classes
    new_variances -= mass @ new_means**2 / (n_classes * D)
    return criterion, mass / (np.bincount(labels, g1)[labels] + D), new_means, new_variances


def scatter_matrices(X, y):
    """S_w and S_b of (1.14) and (1.15), over the number of samples."""
    within, between = 0, 0
    for k in np.unique(y):
        own = X[y == k]
        within = within + (own - own.mean(axis=0)).T @ (own - own.mean(axis=0))
        between = between + len(own) * np.outer(*[own.mean(axis=0) - X.mean(axis=0)] * 2)
    return within / len(X), between / len(X)


def widened_covariance(covariance, tangents, gamma):
    """(7.10), with `tangents` (L, D) first made orthonormal as (7.3) assumes."""
    root = np.linalg.cholesky(covariance)
    basis = root @ np.linalg.qr(np.linalg.solve(root, tangents.T))[0]
    return covariance + gamma**2 * basis @ basis.T

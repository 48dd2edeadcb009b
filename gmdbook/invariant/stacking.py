"""Weights for a product rule (6.1) whose result is a calibrated probability."""

import numpy as np
from scipy.optimize import minimize

from gmdbook.classifiers.base import normalise_logs

# How far a weight is expected to stray from its share of the total.
_SPREAD = 4.0


def expected_total(n_classes: int) -> float:
    """The sum of weights that usually calibrates scores between 0 and 1."""
    return 2.5 + 3.7 * float(np.log(n_classes))


def stack(scores: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """Weigh the members' held-out `scores` (members, n, classes), and return the loss as well.

    The weights are not negative, and maximise the likelihood of `labels` (n,) under a softmax of
    the weighted sum. With few labels they stay near the proportions `shares` (members,).
    """
    _, count, n_classes = scores.shape
    shares, total = shares / shares.sum(), expected_total(n_classes)
    # Laplace's rule: even a run without errors leaves room for one.
    doubt = 1 / (count + 2)
    targets = np.full((count, n_classes), doubt / n_classes)
    targets[np.arange(count), labels] += 1 - doubt
    scores = scores.astype(np.float64)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = normalise_logs(np.einsum("m,mnk->nk", weights, scores))
        strays = (weights - weights.sum() * shares) / _SPREAD
        excess = 2 * (weights.sum() / total - 1)
        value = (strays @ strays + excess**2) / 2 - (targets * logs).sum()
        slope = np.einsum("mnk,nk->m", scores, np.exp(logs) - targets)
        return value, slope + (strays - strays @ shares) / _SPREAD + 2 * excess / total

    bounds = [(0, None)] * len(shares)
    best = minimize(loss, total * shares, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-7)
    return best.x, float(best.fun)

"""Weights for a product rule (6.1) whose result is a calibrated probability."""

import numpy as np
from scipy.optimize import minimize

from gmdbook.classifiers.base import normalise_logs

#: How far a weight is expected to stray from its share of the total, which is about 10. A few
#: dozen labels then outweigh the shares.
_SPREAD = 4.0
#: A choice other than the usual one must raise the labels' log likelihood by this much, as in
#: Akaike's criterion for one more parameter.
EVIDENCE = 1.0


def expected_total(n_classes: int) -> float:
    """The sum of weights that usually calibrates scores between 0 and 1.

    The winner must outweigh all rivals together, so the sum grows with the logarithm of their
    number. The two numbers are a line through the sums that validation found on digits and faces.
    """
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
        logs = normalise_logs(weighted(weights, scores))
        strays = (weights - weights.sum() * shares) / _SPREAD
        # The sum is expected within half of its usual value.
        excess = 2 * (weights.sum() / total - 1)
        value = (strays @ strays + excess**2) / 2 - (targets * logs).sum()
        slope = np.einsum("mnk,nk->m", scores, np.exp(logs) - targets)
        return value, slope + (strays - strays @ shares) / _SPREAD + 2 * excess / total

    bounds = [(0, None)] * len(shares)
    best = minimize(loss, total * shares, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-7)
    return best.x, float(best.fun)


def weighted(weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The sum of `scores` (members, n, classes) under `weights` (members,)."""
    return np.einsum("m,mnk->nk", weights, scores)


def log_losses(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """−log p(label) for each row of `scores` (n, classes)."""
    return -normalise_logs(scores)[np.arange(len(labels)), labels]


def doubtful(scores: np.ndarray, doubt: float) -> np.ndarray:
    """The numbers of the `scores` (n, classes) that leave their winner more than this `doubt`."""
    return np.flatnonzero(normalise_logs(scores).max(axis=1) < np.log1p(-doubt))

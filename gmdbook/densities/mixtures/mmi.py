"""Maximum mutual information training by extended Baum-Welch (§4.2.3)."""

from collections.abc import Iterator

import numpy as np

from gmdbook.compute.budgets import PARTIAL_SUMS_BYTES, SMALL_BLOCK
from gmdbook.compute.progress import progress
from gmdbook.compute.threads import WORTH_THREADS, blocks, map_threads
from gmdbook.densities.mixtures.components import Components
from gmdbook.densities.mixtures.covariances import CovarianceModel
from gmdbook.densities.mixtures.moments import Moments, Sums
from gmdbook.densities.mixtures.samples import Samples, within
from gmdbook.densities.mixtures.scoring import Scorer, Shares, make_scorer

_MOST_DOUBLINGS = 20


def train_mmi(
    samples: Samples,
    components: Components,
    model: CovarianceModel,
    log_priors: np.ndarray,
    h: float,
    n_steps: int,
    per_density: bool,
) -> tuple[Components, np.ndarray]:
    """Improve components with global variances. Also return F / N of (4.15) along the way.

    The step constant of (4.21) does not always raise F, so it is doubled until it does.
    `per_density` leaves out that equation's maximum over the densities, through which the one with
    the least weight slows all others.
    """
    criterion, moments = discriminative_moments(samples, components, log_priors)
    history = [criterion]
    for _ in progress(range(n_steps), "Training by MMI", n_steps):
        least = least_step_constants(components, moments, model, 1 / samples.mean_weight)
        constants = h * (least if per_density else np.full_like(least, least.max()))  # (4.21)
        for doublings in range(_MOST_DOUBLINGS):
            tried = reestimate(components, moments, model, constants * 2**doublings)
            criterion, tried_moments = discriminative_moments(samples, tried, log_priors)
            if criterion >= history[-1]:
                break
        else:
            break
        components, moments = tried, tried_moments
        history.append(criterion)
    return components, np.array(history)


def discriminative_moments(
    samples: Samples, components: Components, log_priors: np.ndarray
) -> tuple[float, Sums]:
    """F / N of (4.15), and the averages Γ of (4.19), taken about each mean."""
    scorer = make_scorer(components)
    firsts = np.array([span.start for span in components.spans])

    def gather(piece: slice) -> tuple[float, Moments]:
        criterion, moments = 0.0, Moments(components.means, 1)
        height = SMALL_BLOCK // len(firsts)
        for span in (part for block in samples.spans(piece) for part in within(block, height)):
            points, weights = samples.points(span), samples.weights[span]
            labels = samples.labels[span]
            own, posteriors, best = _posteriors(scorer, points, log_priors, labels)
            criterion += (own * weights).sum()
            posteriors[np.arange(len(labels)), labels] -= 1
            posteriors[np.abs(posteriors) < 1e-9] = 0
            moments.add(points, weights, Shares.of_table(best + firsts, -posteriors))  # (4.19)
        moments.flush()
        return criterion, moments

    # Each piece holds sums for the components of all classes, so there are few, across classes.
    room = PARTIAL_SUMS_BYTES // (4 * components.means.nbytes)
    pairs = np.clip(min(len(samples) // 4096, room), 1, 8)
    pieces = blocks(len(samples), -(-len(samples) // (2 * int(pairs))))
    small = scorer.cost * len(samples) < WORTH_THREADS
    gains, (total, *others) = zip(*map_threads(gather, pieces, "Training", small), strict=True)
    total.merge(others)
    return sum(gains) / samples.weights.sum(), total.sums


def doubts(samples: Samples, components: Components, log_priors: np.ndarray) -> np.ndarray:
    """1 - p(k|x) of each sample's own class, in the order of `samples`."""
    scorer, found = make_scorer(components), np.empty(len(samples))

    def fill(label: int, spans: Iterator[slice]) -> None:
        for span in spans:
            found[span] = -np.expm1(_posteriors(scorer, samples.points(span), log_priors, label)[0])

    samples.by_class(fill, scorer.cost)
    return found


def least_step_constants(
    components: Components, moments: Sums, model: CovarianceModel, one_sample: float
) -> np.ndarray:
    """Each density's least step constant that keeps its weight and the variances positive."""
    starts = [span.start for span in components.spans]
    bounds = np.maximum.reduceat(np.abs(moments.counts), starts)[components.labels] + one_sample
    for_weights = (bounds - moments.counts) / components.weights  # (4.21), (4.23)
    variances = components.covariances[0]
    # A variance at the floor would divide by zero. It is held there instead.
    free = variances > 2 * model.floor
    shrinkage = (moments.first**2 / bounds[:, None]).sum(axis=0) - moments.second[0]
    for_variances = shrinkage[free] / (len(starts) * (variances - model.floor)[free])  # (4.22)
    return np.maximum(for_weights, for_variances.max(initial=0))


def reestimate(
    components: Components, moments: Sums, model: CovarianceModel, constants: np.ndarray
) -> Components:
    """One extended Baum-Welch step, written in offsets from the means so that nothing cancels."""
    labels, inertia = components.labels, constants * components.weights
    counts = moments.counts + inertia
    steps = moments.first / counts[:, None]
    change = moments.second - (steps * moments.first).sum(axis=0)
    variances = components.covariances + change / inertia.sum()  # (4.17)
    # Dividing by its constant leaves a weight as it is where Γ is zero, also if constants differ.
    weights = counts / constants
    return components.replace(
        means=components.means + steps,  # (4.16)
        covariances=model.constrain(variances, components.space),
        weights=weights / np.bincount(labels, weights)[labels],  # (4.18)
    )


def _posteriors(
    scorer: Scorer, points: np.ndarray, log_priors: np.ndarray, labels: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """log p(label|x), every p(k|x), and each class's best component, from the maxima."""
    scores, best = scorer.reduce(points, summed=False)
    # Classes along the first axis make these reductions long and quick.
    scores = np.ascontiguousarray(scores.T) + np.maximum(log_priors, -1e3)[:, None]
    scores -= scores.max(axis=0)
    odds = np.exp(np.maximum(scores, -60))
    totals = odds.sum(axis=0)
    return scores[labels, np.arange(len(points))] - np.log(totals), (odds / totals).T, best

"""The E-step: each component's share of the samples, and their moments about its mean."""

from collections.abc import Iterator

import numpy as np

from gmdbook.compute.products import pack, product
from gmdbook.compute.threads import blocks, checkpoint
from gmdbook.densities.mixtures import kernels
from gmdbook.densities.mixtures.components import Components
from gmdbook.densities.mixtures.samples import Samples, as_vectors, within
from gmdbook.densities.mixtures.scoring import Shares, make_scorer
from gmdbook.distances.base import Distance

_SUMS_BYTES = 128 << 20
_OFFSETS_BYTES = 1 << 20


class Moments:
    """Float64 sums over samples, each weighted by its share in a component.

    Attributes
    ----------
    counts : (m,) the sums of the shares.
    first : (m, dimensions) those of x - μ.
    second : (groups, dimensions) those of its squares, or (groups, dimensions, dimensions) of its
        outer products. There is a group for each component, one for all, or none.
    """

    def __init__(self, means: np.ndarray, groups: int, full: bool = False) -> None:
        count, dimensions = means.shape
        self.counts, self.first = np.zeros(count), np.zeros((count, dimensions))
        self.second = np.zeros((groups, *[dimensions] * (1 + full)))
        self._means = as_vectors(means)
        self._first = as_vectors(self.first)
        self._second = as_vectors(np.zeros((0 if full else groups, dimensions)))

    def add(self, points: np.ndarray, weights: np.ndarray, shares: Shares) -> None:
        """Add some samples. They show after `flush`, which should come every thousand or two."""
        weights = weights.astype(np.float32)
        sums = self.counts, self._first, self._second
        kernels.add_moments(points, weights, *shares, self._means, *sums)
        if self.second.ndim == 3:
            self._add_outer_products(points, weights, shares)

    def flush(self) -> None:
        """Move the float32 sums of the latest samples to the float64 ones."""
        self.first += self._first[:, : self.first.shape[1]]
        if self.second.ndim == 2:
            self.second += self._second[:, : self.first.shape[1]]
        self._first[:] = self._second[:] = 0

    def _add_outer_products(self, points: np.ndarray, weights: np.ndarray, shares: Shares) -> None:
        samples, chosen, dimensions = shares.samples(), shares.chosen, self.first.shape[1]
        roots = np.sqrt(shares.shares * weights[samples])[:, None]
        groups = [np.arange(len(chosen))]
        if len(self.second) > 1:
            stops = np.cumsum(np.bincount(chosen, minlength=len(self.second)))
            groups = np.split(np.argsort(chosen, kind="stable"), stops[:-1])
        for total, members in zip(self.second, groups, strict=True):
            for part in blocks(len(members), max(256, _OFFSETS_BYTES // points[0].nbytes)):
                at = members[part]
                offsets = (points[samples[at]] - self._means[chosen[at]]) * roots[at]
                by_feature = np.ascontiguousarray(offsets.T[:dimensions])
                total += product(by_feature, pack(by_feature))[:, :dimensions]


def expect(
    samples: Samples, components: Components, hard: bool, distance: Distance | None = None
) -> tuple[float, Moments]:
    """The mean log-likelihood of a sample under its own class, and the moments for the M-step.

    The second moments are one for each component if nothing is pooled, and else for each class.
    """
    full, pooled = components.covariances.ndim == 3, components.pooling != "none"
    scorers = [make_scorer(components, span, distance) for span in components.spans]

    def gather(label: int, spans: Iterator[slice]) -> tuple[float, Moments]:
        means, scorer = components.means[components.spans[label]], scorers[label]
        likelihood, moments = 0.0, Moments(means, 1 if pooled else len(means), full)
        for span in spans:
            points, weights = samples.points(span), samples.weights[span]
            scored = samples.rows(span) if scorer.reads_rows else points
            for part in blocks(len(points), scorer.height):
                checkpoint()
                scores, shares = scorer.assign(scored[part], hard)
                moments.add(points[part], weights[part], shares)
                likelihood += (scores * weights[part]).sum()
            moments.flush()
        return likelihood, moments

    total = Moments(components.means, len(scorers) if pooled else len(components), full)
    likelihood, pieces = 0.0, int(np.clip(_SUMS_BYTES // total.second.nbytes, 2, 16))
    for label, (gain, moments) in samples.by_class(gather, scorers[0].cost, pieces):
        span = components.spans[label]
        likelihood += gain
        total.counts[span] += moments.counts
        total.first[span] += moments.first
        total.second[slice(label, label + 1) if pooled else span] += moments.second
    return likelihood / samples.weights.sum(), total


def best_components(
    samples: Samples, components: Components, distance: Distance | None = None
) -> np.ndarray:
    """The best component of each sample's own class (4.14), in the order of `samples`."""
    scorers = [make_scorer(components, span, distance) for span in components.spans]
    best = np.empty(len(samples), np.intp)

    def fill(label: int, spans: Iterator[slice]) -> None:
        read = samples.rows if scorers[label].reads_rows else samples.points
        for span in spans:
            places = scorers[label].reduce(read(span), summed=False)[1][:, 0]
            best[span] = places + components.spans[label].start

    samples.by_class(fill, scorers[0].cost)
    return best


def with_images(samples: Samples, components: Components) -> Components:
    """`components` with the mean input of each, if they lie behind a projection."""
    if components.space.matrix is None:
        return components
    features = len(components.space.centre)

    def gather(label: int, spans: Iterator[slice]) -> Moments:
        scorer = make_scorer(components, components.spans[label])
        moments = Moments(np.zeros((components.sizes[label], features)), 0)
        for span in spans:
            for part in within(span, scorer.height):
                shares = scorer.assign(samples.points(part), hard=False)[1]
                rows = as_vectors(samples.rows(part) - components.space.centre)
                moments.add(rows, samples.weights[part], shares)
            moments.flush()
        return moments

    counts, sums = np.full(len(components), 1e-30), np.zeros((len(components), features))
    for label, moments in samples.by_class(gather, 32 * features):
        counts[components.spans[label]] += moments.counts
        sums[components.spans[label]] += moments.first
    return components.replace(images=(sums / counts[:, None]).astype(np.float32))

"""The E-step: each component's share of the samples, and their moments about its mean."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gmdbook.compute.budgets import PARTIAL_SUMS_BYTES
from gmdbook.compute.products import add_outer_products, mirrored
from gmdbook.compute.simd import aligned_zeros, padded
from gmdbook.compute.threads import blocks, checkpoint
from gmdbook.densities.mixtures import loops
from gmdbook.densities.mixtures.components import Components
from gmdbook.densities.mixtures.samples import Samples, as_vectors, within
from gmdbook.densities.mixtures.scoring import Shares, class_scorers, make_scorer
from gmdbook.distances.base import Distance

#: Float32 sums are flushed once they hold this many samples.
_MOST_PENDING = 1024
_OUTER_SAMPLES = 512
_DENSE = 0.12
#: Raw moments lose about two digits at this many standard deviations from the origin.
_FAR = 12


class Sums(NamedTuple):
    """Float64 sums over samples, each weighted by its share in a component.

    Attributes
    ----------
    counts : (m,) the sums of the shares.
    first : (m, dimensions) those of x - μ.
    second : (groups, dimensions) those of its squares, or (groups, dimensions, dimensions) of its
        outer products. There is a group for each component, one for all, or none.
    """

    counts: np.ndarray
    first: np.ndarray
    second: np.ndarray


class Moments:
    """Gathers `Sums` about `means`, with that many `groups` of second moments.

    Where many responsibilities matter, a product is quicker than a list. Its raw moments would
    cancel for components that are `far` from the origin for their width, so those are listed.
    """

    def __init__(
        self, means: np.ndarray, groups: int, full: bool = False, far: np.ndarray | None = None
    ) -> None:
        count, dimensions = means.shape
        self.counts, self.first = np.zeros(count), np.zeros((count, dimensions))
        self.second = np.zeros((groups, *[dimensions] * (1 + full)))
        self._means = as_vectors(means)
        self._raw: list[np.ndarray] = []
        self._pending = 0
        self._far = np.ones(count, bool) if far is None or full else far
        self._first = aligned_zeros(count, padded(dimensions))
        self._second = aligned_zeros(0 if full else groups, padded(dimensions))

    @property
    def sums(self) -> Sums:
        """What has been flushed and merged."""
        second = mirrored(self.second) if self.second.ndim == 3 else self.second
        return Sums(self.counts, self.first, second)

    def add(self, points: np.ndarray, weights: np.ndarray, shares: Shares) -> None:
        """Add some samples. They are sure to show only after `flush`."""
        weights = weights.astype(np.float32)
        sums = self.counts, self._first, self._second
        loops.add_moments(points, weights, *shares, self._means, *sums)
        if self.second.ndim == 3:
            self._add_outer_products(points, weights, shares)
        self._pending += len(points)
        if self._pending >= _MOST_PENDING:
            self.flush()

    def add_tile(
        self, points: np.ndarray, weights: np.ndarray, tile: np.ndarray, count: int
    ) -> None:
        """`add` for a tile of responsibilities, of which `count` are not zero."""
        far = self._far
        if count > _DENSE * tile.size and not far.all():
            dimensions = self.first.shape[1]
            sums = loops.raw_moments(points, weights.astype(np.float32), tile, dimensions)
            self._raw = [_total([*self._raw, sums])] if self._raw else [sums]
            if not far.any():
                return
            tile *= np.pad(far, (0, tile.shape[1] - len(far))).astype(np.float32)
        self.add(points, weights, Shares.of_tile(tile, count))

    def flush(self) -> None:
        """Move the float32 sums of the latest samples to the float64 ones."""
        self.first += self._first[:, : self.first.shape[1]]
        if self.second.ndim == 2:
            self.second += self._second[:, : self.first.shape[1]]
        self._first[:] = self._second[:] = self._pending = 0

    def merge(self, others: "Sequence[Moments]") -> None:
        """Add the flushed sums of `others`, and bring all raw moments about the means."""
        for other in others:
            self.counts += other.counts
            self.first += other.first
            self.second += other.second
            self._raw += other._raw
        if self._raw:
            raw = _total(self._raw)[:, : len(self.counts)]
            means = self._means[:, : self.first.shape[1]].astype(np.float64)
            counts, first, second = np.split((raw * ~self._far).T, [1, 1 + means.shape[1]], axis=1)
            second = second - means * (2 * first - counts * means)
            self.counts += counts[:, 0]
            self.first += first - counts * means
            self.second += second if len(self.second) > 1 else second.sum(axis=0)
            self._raw = []

    def _add_outer_products(self, points: np.ndarray, weights: np.ndarray, shares: Shares) -> None:
        samples, chosen, dimensions = shares.samples(), shares.chosen, self.first.shape[1]
        roots = np.sqrt(shares.shares * weights[samples])[:, None]
        groups = [np.arange(len(chosen))]
        if len(self.second) > 1:
            stops = np.cumsum(np.bincount(chosen, minlength=len(self.second)))
            groups = np.split(np.argsort(chosen, kind="stable"), stops[:-1])
        for total, members in zip(self.second, groups, strict=True):
            for part in blocks(len(members), _OUTER_SAMPLES):
                at = members[part]
                offsets = (points[samples[at]] - self._means[chosen[at]]) * roots[at]
                checkpoint()
                add_outer_products(offsets[:, :dimensions], total)


def _total(arrays: list[np.ndarray]) -> np.ndarray:
    """The float64 sum, which may overwrite the first array."""
    total = arrays[0].astype(np.float64, copy=False)
    for array in arrays[1:]:
        total += array
    return total


def expect(
    samples: Samples, components: Components, hard: bool, distance: Distance | None = None
) -> tuple[float, Sums]:
    """The mean log-likelihood of a sample under its own class, and the moments for the M-step.

    The second moments are one for each component if nothing is pooled, and else for each class.
    """
    full, pooled = components.covariances.ndim == 3, components.pooling != "none"
    scorers = class_scorers(components, distance)
    variances = components.covariances
    variances = np.einsum("gdd->gd", variances) if full else variances
    far = (components.means**2 > _FAR**2 * variances[components.owners]).any(axis=1)

    def gather(label: int, spans: Iterator[slice]) -> tuple[float, Moments]:
        own, scorer = components.spans[label], scorers(label)
        means = components.means[own]
        likelihood, moments = 0.0, Moments(means, 1 if pooled else len(means), full, far[own])
        for span in spans:
            points, weights = samples.points(span), samples.weights[span]
            scored = samples.rows(span) if scorer.reads_rows else points
            for part in blocks(len(points), scorer.height):
                checkpoint()
                scores, tile, count = scorer.assign(scored[part], hard)
                moments.add_tile(points[part], weights[part], tile, count)
                likelihood += (scores * weights[part]).sum()
        moments.flush()
        return likelihood, moments

    sums_bytes = components.covariances[0].nbytes * (
        len(components.spans) if pooled else len(components)
    )
    pieces = int(np.clip(PARTIAL_SUMS_BYTES // sums_bytes, 2, 16))
    gathered = samples.by_class(gather, scorers(0).cost, pieces, joined=True)
    by_class = []
    for _, own_pieces in itertools.groupby(gathered, operator.itemgetter(0)):
        first, *others = (moments for _, (_, moments) in own_pieces)
        first.merge(others)
        by_class.append(first)
    likelihood = sum(gain for _, (gain, _) in gathered) / samples.weights.sum()
    sums = (np.concatenate(each) for each in zip(*(m.sums for m in by_class), strict=True))
    return likelihood, Sums(*sums)


def best_components(
    samples: Samples, components: Components, distance: Distance | None = None
) -> np.ndarray:
    """The best component of each sample's own class (4.14), in the order of `samples`."""
    scorers = class_scorers(components, distance)
    best = np.empty(len(samples), np.intp)

    def fill(label: int, spans: Iterator[slice]) -> None:
        scorer = scorers(label)
        read = samples.rows if scorer.reads_rows else samples.points
        for span in spans:
            places = scorer.reduce(read(span), summed=False)[1][:, 0]
            best[span] = places + components.spans[label].start

    samples.by_class(fill, scorers(0).cost)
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
                shares = Shares.of_tile(*scorer.assign(samples.points(part), hard=False)[1:])
                rows = as_vectors(samples.rows(part) - components.space.centre)
                moments.add(rows, samples.weights[part], shares)
        moments.flush()
        return moments

    counts, sums = np.full(len(components), 1e-30), np.zeros((len(components), features))
    for label, moments in samples.by_class(gather, 32 * features):
        counts[components.spans[label]] += moments.counts
        sums[components.spans[label]] += moments.first
    return components.replace(images=(sums / counts[:, None]).astype(np.float32))

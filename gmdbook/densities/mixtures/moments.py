"""The E-step: each component's share of the samples, and their moments about its mean."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gmdbook.compute.budgets import PARTIAL_SUMS_BYTES
from gmdbook.compute.products import add_outer_products, mirrored
from gmdbook.compute.simd import aligned_zeros
from gmdbook.compute.threads import blocks, checkpoint
from gmdbook.densities.mixtures import moment_loops
from gmdbook.densities.mixtures.components import Components
from gmdbook.densities.mixtures.samples import Samples, as_vectors, within
from gmdbook.densities.mixtures.scoring import Shares, class_scorers, make_scorer
from gmdbook.distances.base import Distance

#: Float32 sums are flushed once they hold this many samples.
_MOST_PENDING = 1024
#: Samples whose outer products are summed between two chances to notice Ctrl-C.
_OUTER_SAMPLES = 512
#: If a larger share of the responsibilities is not zero, a product is quicker than a list.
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
    Many gatherers of one step can share `vectors`, which is ``as_vectors(means)``.
    """

    def __init__(
        self,
        means: np.ndarray,
        groups: int,
        full: bool = False,
        far: np.ndarray | None = None,
        vectors: np.ndarray | None = None,
    ) -> None:
        count, self._dimensions = means.shape
        self._means = as_vectors(means) if vectors is None else vectors
        self._far = np.ones(count, bool) if far is None or full else far
        #: The share of responsibilities above which `add` wants them as a tile.
        self.most_listed = 1.0 if self._far.all() else _DENSE
        self._counts = np.zeros(count)
        # The first moments, then the second. Most gatherers see too few samples to need float64.
        self._latest = aligned_zeros(count + (0 if full else groups), self._means.shape[1])
        self._earlier: np.ndarray | None = None
        self._raw: np.ndarray | None = None
        self._outer = np.zeros((groups, self._dimensions, self._dimensions)) if full else None
        self._pending = 0

    @property
    def sums(self) -> Sums:
        """All that has been added and merged, about the means."""
        total = _added(self._latest.astype(np.float64), self._earlier)[:, : self._dimensions]
        counts, first, second = self._counts, total[: len(self._counts)], total[len(self._counts) :]
        if self._raw is not None:
            means = self._means[:, : self._dimensions].astype(np.float64)
            raw = (self._raw[:, : len(counts)] * ~self._far).T
            ones, plain, squares = np.split(raw, [1, 1 + self._dimensions], axis=1)
            squares = squares - means * (2 * plain - ones * means)
            counts = counts + ones[:, 0]
            first += plain - ones * means
            second += squares if len(second) > 1 else squares.sum(axis=0)
        return Sums(counts, first, second if self._outer is None else mirrored(self._outer))

    def add(self, points: np.ndarray, weights: np.ndarray, shares: Shares | np.ndarray) -> None:
        """Add some samples, with their responsibilities as a list or as a tile."""
        weights = weights.astype(np.float32, copy=False)
        if not isinstance(shares, Shares):
            raw = moment_loops.raw_moments(points, weights, shares, self._dimensions)
            self._raw = _added(self._raw, raw)
            if not self._far.any():
                return
            shares = Shares.of_columns(shares, np.flatnonzero(self._far))
        if self._pending >= _MOST_PENDING:
            self.flush()
        count = len(self._counts)
        sums = self._counts, self._latest[:count], self._latest[count:]
        moment_loops.add_moments(points, weights, *shares, self._means, *sums)
        if self._outer is not None:
            self._add_outer_products(points, weights, shares, self._outer)
        self._pending += len(points)

    def flush(self) -> None:
        """Move the float32 sums of the latest samples to the float64 ones."""
        self._earlier = _added(self._latest.astype(np.float64), self._earlier)
        self._latest[:] = self._pending = 0

    def merge(self, others: "Sequence[Moments]") -> None:
        """Add the sums of `others`, which are of no use afterwards."""
        for other in others:
            self._counts += other._counts
            self._earlier = _added(self._earlier, other._earlier)
            if other._pending:
                self._earlier = _added(self._earlier, other._latest)
            self._raw, self._outer = (
                _added(self._raw, other._raw),
                _added(self._outer, other._outer),
            )

    def _add_outer_products(
        self, points: np.ndarray, weights: np.ndarray, shares: Shares, totals: np.ndarray
    ) -> None:
        samples, chosen, dimensions = shares.samples(), shares.chosen, self._dimensions
        roots = np.sqrt(shares.shares * weights[samples])[:, None]
        groups = [np.arange(len(chosen))]
        if len(totals) > 1:
            stops = np.cumsum(np.bincount(chosen, minlength=len(totals)))
            groups = np.split(np.argsort(chosen, kind="stable"), stops[:-1])
        for total, members in zip(totals, groups, strict=True):
            for part in blocks(len(members), _OUTER_SAMPLES):
                at = members[part]
                offsets = (points[samples[at]] - self._means[chosen[at]]) * roots[at]
                checkpoint()
                add_outer_products(offsets[:, :dimensions], total)


def _added(total: Any, more: np.ndarray | None) -> Any:
    """The sum of two arrays, in float64 and in place if it can be. None counts as zero."""
    if total is None or more is None:
        return more if total is None else total
    total = total.astype(np.float64, copy=False)
    total += more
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
    # NumPy's small steps are done here once: in `gather` the threads would queue for the GIL.
    vectors, weights = as_vectors(components.means), samples.weights.astype(np.float32)
    scores = np.empty(len(samples))

    def gather(label: int, spans: Iterator[slice]) -> Moments:
        own, scorer = components.spans[label], scorers(label)
        means = components.means[own]
        moments = Moments(means, 1 if pooled else len(means), full, far[own], vectors[own])
        for span in spans:
            points = samples.points(span)
            scored = samples.rows(span) if scorer.reads_rows else points
            for part in blocks(len(points), scorer.height):
                checkpoint()
                found, shares = scorer.assign(scored[part], hard, moments.most_listed)
                scores[span][part] = found
                moments.add(points[part], weights[span][part], shares)
        return moments

    sums_bytes = components.covariances[0].nbytes * (
        len(components.spans) if pooled else len(components)
    )
    pieces = int(np.clip(PARTIAL_SUMS_BYTES // sums_bytes, 2, 16))
    gathered = samples.by_class(gather, scorers(0).cost, pieces, joined=True)
    by_class = []
    for _, own_pieces in itertools.groupby(gathered, operator.itemgetter(0)):
        first, *others = (moments for _, moments in own_pieces)
        first.merge(others)
        by_class.append(first)
    likelihood = float(np.average(scores, weights=samples.weights)) + components.space.log_gain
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
                shares = scorer.assign(samples.points(part), hard=False)[1]
                rows = as_vectors(samples.rows(part) - components.space.centre)
                moments.add(rows, samples.weights[part], shares)
        return moments

    counts, sums = np.full(len(components), 1e-30), np.zeros((len(components), features))
    for label, moments in samples.by_class(gather, 32 * features):
        found = moments.sums
        counts[components.spans[label]] += found.counts
        sums[components.spans[label]] += found.first
    return components.replace(images=(sums / counts[:, None]).astype(np.float32))

"""What the labels so far say: suggestions, the error, doubts, and what to label next."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from gmdbook.compute.blas import serial_blas
from gmdbook.evaluation.choice import CANDIDATES, most_instructive
from gmdbook.evaluation.outcomes import outcome
from gmdbook.evaluation.suspects import suspect_labels
from gmdbook.labelling.collection import Collection

#: Of more unlabelled images, only a part is scored each time, so that an answer stays quick.
_MOST_SCORED = 1200


class Estimate:
    """The quick classifier for `labels`, by file, on the `images`. It never offers `skipped` files.

    It scores the unlabelled files that are `wanted`, and a new sample of the others.

    Attributes
    ----------
    held_out : the `outcome` of leave-one-out on the labelled images, if it can be measured.
    expected_error : in per cent on the unlabelled images, by the classifier's confidence; or NaN.
    """

    @serial_blas()
    def __init__(
        self,
        images: Collection,
        labels: dict[str, str],
        skipped: set[str],
        wanted: Iterable[str] = (),
    ) -> None:
        self._images, first = images, images.first
        labelled = self._positions(labels)
        # One image stands for its copies, or leave-one-out would recognise it by them.
        leaders = np.unique(first[labelled], return_index=True)[1]
        self._known, given = labelled[leaders], np.array(list(labels.values()), str)[leaders]
        self._classes, numbers = np.unique(given, return_inverse=True)
        closed = np.append(labelled, self._positions(skipped))
        pool = np.setdiff1d(first, first[closed])
        # The copies of other images come last, when nothing else is left to label.
        pool = pool if len(pool) else np.setdiff1d(np.arange(len(first)), closed)
        chosen = np.intersect1d(pool, self._positions(wanted))
        others = np.random.default_rng(len(labels)).permutation(np.setdiff1d(pool, chosen))
        sample = others[: max(0, _MOST_SCORED - len(chosen))]
        self._pool = np.union1d(sample, chosen)
        self._logs: np.ndarray | None = None
        self.held_out: xr.Dataset | None = None
        self.expected_error = np.nan
        if len(self._classes) < 2:
            return
        left_out, self._logs = images.described.log_posteriors(
            self._known, numbers, len(self._classes), self._pool
        )
        # A class's only image cannot be recognised without itself.
        tested = np.bincount(numbers)[numbers] > 1
        if tested.any():
            files = ("sample", [images.files[n] for n in self._known[tested]])
            result = outcome(given[tested], left_out[tested], self._classes)
            self.held_out = result.assign_coords(file=files)
        if tested.any() and len(self._pool):
            # The sample stands for all the others.
            weights = np.where(np.isin(self._pool, chosen), 1, len(others) / max(1, len(sample)))
            sure = np.average(np.exp(self._logs.max(axis=1)), weights=weights)
            self.expected_error = 100 * float(1 - sure)

    def least_sure(self) -> list[str]:
        """The unlabelled files that the next estimate should score again."""
        order = [] if self._logs is None else self._logs.max(axis=1).argsort(kind="stable")
        return [self._images.files[self._pool[n]] for n in order[:CANDIDATES]]

    def suggestions(self) -> dict[str, tuple[str, float]]:
        """The likeliest label of the unlabelled files that were scored, with its probability."""
        if self._logs is None:
            return {}
        best = zip(
            self._classes[self._logs.argmax(axis=1)].tolist(),
            np.exp(self._logs.max(axis=1)).tolist(),
            strict=True,
        )
        return dict(zip((self._images.files[n] for n in self._pool), best, strict=True))

    def next_files(self, count: int, apart_from: set[str]) -> list[str]:
        """The `count` unlabelled files that would teach most, if possible `apart_from` these."""
        fresh = ~np.isin(self._pool, self._positions(apart_from))
        fresh |= not fresh.any()
        if not fresh.any():
            return []
        logs = None if self._logs is None else self._logs[fresh]
        picks = most_instructive(
            self._images.described, self._known, self._pool[fresh], logs, count
        )
        return [self._images.files[n] for n in picks]

    def doubts(self) -> list[tuple[str, str, float]]:
        """Labelled files that look like another class: with it and the doubt, the worst first."""
        if self.held_out is None:
            return []
        ranked = suspect_labels(self.held_out)
        wrong = (self.held_out.true != self.held_out.predicted).values[ranked["sample"].values]
        columns = (ranked[name].values[wrong].tolist() for name in ("file", "suggested", "doubt"))
        return list(zip(*columns, strict=True))

    def _positions(self, files: Iterable[str]) -> np.ndarray:
        return np.array([self._images.positions[file] for file in files], int)

"""The search behind (8.9): insert one object at a time, keep the best few, and refine those."""

import dataclasses
import heapq
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from gmdbook.compute.threads import blocks
from gmdbook.detection.composition import Canvas, Hypothesis
from gmdbook.detection.tuning import JointTuning
from gmdbook.errors import GmdbookError

#: More hypotheses would take gigabytes.
_MOST_UNPRUNED = 1_000_000
#: The bound is checked again after so many places.
_PLACES_AT_ONCE = 256


@dataclasses.dataclass
class Beam:
    """One search of a `canvas`. `prior` gives the cost of a sequence of classes, or is None."""

    canvas: Canvas
    prior: Callable[[tuple[int, ...]], float] | None
    width: int | None
    refine: bool
    tuning: JointTuning

    def __post_init__(self) -> None:
        count = len(self.canvas.rows)
        # The best change and reference at each place that touches no object, once known.
        self._alone = np.full(count, np.nan), np.zeros(count, np.intp)
        self._options: dict[tuple[Hypothesis, int], list[tuple[float, int, int]]] = {}

    def search(self, most: int) -> tuple[Hypothesis, float]:
        """The best hypothesis found with up to `most` objects, and its cost."""
        layer: dict[Hypothesis, float] = {(): self.canvas.cost(())}
        best: tuple[float, Hypothesis] = (self._total(()), ())
        for _ in range(most):
            shorter = min(layer.values())
            layer = self._extended(layer) if self.width else self._all_extended(layer)
            if not layer:
                break
            leaders = heapq.nsmallest(self.tuning.refined, layer, key=layer.__getitem__)
            # With no prior to ask for more objects, one that explains nothing ends the search.
            gainless = self.width is not None and layer[leaders[0]] >= shorter
            if self.refine and self.width:
                refined = [self._refined(objects) for objects in leaders]
                layer |= {objects: self.canvas.cost(objects) for objects in refined}
            lowest = min((cost + self._prior(objects), objects) for objects, cost in layer.items())
            if lowest[0] < best[0]:
                best = lowest
            elif gainless and best[0] < math.inf:
                break
        return best[1], self._total(best[1])

    def _prior(self, objects: Hypothesis) -> float:
        return 0.0 if self.prior is None else self.prior(self.canvas.classes(objects))

    def _total(self, objects: Hypothesis) -> float:
        return self.canvas.cost(objects) + self._prior(objects)

    def _all_extended(self, layer: dict[Hypothesis, float]) -> dict[Hypothesis, float]:
        """Every hypothesis with one more object."""
        canvas = self.canvas
        longer: dict[Hypothesis, float] = {}
        for objects, cost in layer.items():
            places = np.flatnonzero(canvas.allows(canvas.shared(objects)))
            places = places[places > objects[-1][0]] if objects else places
            if len(longer) + len(places) * len(canvas.packed.labels) > _MOST_UNPRUNED:
                raise GmdbookError(
                    f"beam=None would keep over {_MOST_UNPRUNED:,} hypotheses. Give beam a number."
                )
            changes = canvas.changes(canvas.paint(objects), places)
            for (n, reference), change in np.ndenumerate(changes):
                longer[(*objects, (int(places[n]), reference))] = cost + float(change)
        return longer

    def _extended(self, layer: dict[Hypothesis, float]) -> dict[Hypothesis, float]:
        """The best hypotheses with one more object. Each place offers only its best reference."""
        assert self.width is not None
        longer: dict[Hypothesis, float] = {}
        # Without a prior, a longer hypothesis that costs more than a shorter one cannot lead.
        limit = min(layer.values()) if self.prior is None else math.inf
        for objects, cost in sorted(layer.items(), key=lambda item: item[1]):
            for places, changes, references in self._insertions(objects, lambda: limit - cost):  # noqa: B023
                for n in np.argsort(changes)[: self.width]:
                    if cost + changes[n] < limit:
                        added = int(places[n]), int(references[n])
                        longer[tuple(sorted((*objects, added)))] = cost + float(changes[n])
                if len(longer) >= self.width:
                    longer = dict(heapq.nsmallest(self.width, longer.items(), key=lambda i: i[1]))
                    limit = max(longer.values())
        return longer

    def _insertions(
        self, objects: Hypothesis, worthwhile: Callable[[], float]
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Blocks of places with their best change and reference, until none can be `worthwhile`."""
        canvas = self.canvas
        painted, shared = canvas.paint(objects), canvas.shared(objects)
        known = (shared == 0) & ~np.isnan(self._alone[0])
        places = np.flatnonzero(known)
        yield places, self._alone[0][places], self._alone[1][places]
        bounds = canvas.lowest_changes(painted)
        others = np.flatnonzero(canvas.allows(shared) & ~known)
        others = others[np.argsort(bounds[others], kind="stable")]
        for part in blocks(len(others), _PLACES_AT_ONCE):
            places = others[part][bounds[others[part]] < worthwhile()]
            if not len(places):
                return
            table = canvas.changes(painted, places)
            changes, references = table.min(axis=1), table.argmin(axis=1)
            alone = shared[places] == 0
            self._alone[0][places[alone]] = changes[alone]
            self._alone[1][places[alone]] = references[alone]
            yield places, changes, references

    def _refined(self, objects: Hypothesis) -> Hypothesis:
        """Choose each object again given the others, until that no longer lowers the cost."""
        cost = self._total(objects)
        while True:
            options = [self._choices(objects, n) for n in range(len(objects))]
            # Changing one object is scored exactly. A prior may need several changed at once.
            trials = [
                (*objects[:n], choice[1:], *objects[n + 1 :])
                for n, choices in enumerate(options)
                for choice in (choices[:1] if self.prior is None else choices)
            ]
            trials += self._best_sequences(options)
            ordered = (tuple(sorted(trial)) for trial in trials)
            lowest, best = min((self._total(t), t) for t in ordered if self._is_allowed(t))
            if not lowest < cost - 1e-6:
                return objects
            cost, objects = lowest, best

    def _choices(self, objects: Hypothesis, n: int) -> list[tuple[float, int, int]]:
        """For each class, its best (change, place, reference) in place of object n; best first."""
        canvas, others, own = self.canvas, objects[:n] + objects[n + 1 :], objects[n][0]
        if (others, own) not in self._options:
            reach = max(2, int(self.tuning.reach * max(canvas.window)))
            down, across = canvas.rows - canvas.rows[own], canvas.cols - canvas.cols[own]
            moved = np.maximum(abs(down), abs(across))
            places = np.flatnonzero((moved <= reach) & canvas.allows(canvas.shared(others)))
            table = canvas.changes(canvas.paint(others), places)
            changes = table.min(axis=0)
            order = np.argsort(changes, kind="stable")
            firsts = np.sort(np.unique(canvas.packed.labels[order], return_index=True)[1])
            self._options[others, own] = [
                (float(changes[m]), int(places[table[:, m].argmin()]), int(m))
                for m in order[firsts]
            ]
        return self._options[others, own]

    def _best_sequences(self, options: list[list[tuple[float, int, int]]]) -> list[Hypothesis]:
        """The few best ways to take one of each object's `options`, if their changes added up."""
        if self.prior is None:
            return [tuple(choices[0][1:] for choices in options)]
        sequences: list[tuple[float, Hypothesis]] = [(0.0, ())]
        for choices in options:
            pairs = itertools.product(sequences, choices)
            longer = ((cost + c[0], (*objects, c[1:])) for (cost, objects), c in pairs)
            sequences = heapq.nsmallest(self.tuning.sequences, longer)
        sequences.sort(key=lambda each: each[0] + self._prior(each[1]))
        return [objects for _, objects in sequences[: self.tuning.refined]]

    def _is_allowed(self, objects: Hypothesis) -> bool:
        canvas = self.canvas
        return all(
            canvas.allows(canvas.shared(objects[:n])[place]) for n, (place, _) in enumerate(objects)
        )

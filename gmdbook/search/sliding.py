"""Distances between images of one height and different widths, at the best offset (§9.1.3)."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gmdbook.compute.budgets import LARGE_BLOCK
from gmdbook.compute.threads import blocks, map_threads, thread_count
from gmdbook.distances.base import Distance
from gmdbook.distances.distortion import Distortion, DistortionMetric
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.metric import Alignment
from gmdbook.distances.space import Space
from gmdbook.inputs.background import Background
from gmdbook.inputs.ragged import widths_of
from gmdbook.search.blocked import Search
from gmdbook.search.reduction import ClassScores, Kernels, score_lists


@dataclasses.dataclass(frozen=True, eq=False)
class SlidingSearch:
    """Slides each of the ragged `references` across an observation, or the observation across it.

    What an observation shows beside a narrower reference is compared with the `background`, as the
    handicap (8.6) is; so is what a wider reference shows beside the observation. Each column by
    which the widths differ adds `column_cost`. With `candidates`, only so many references are
    measured: the nearest by the Euclidean distance. It answers the calls that `Search` does, for
    rows that hold a ragged array.
    """

    distance: Distance
    references: np.ndarray
    background: Background
    column_cost: float
    candidates: int | None
    groups: np.ndarray | None = None

    @functools.cached_property
    def widths(self) -> np.ndarray:
        """The width of each reference."""
        return widths_of(self.references)

    @functools.cached_property
    def _by_width(self) -> dict[int, tuple[np.ndarray, Search, Search]]:
        """For each width: the numbers of its references, their search, and the shortlist's."""
        searches = {}
        for width in np.unique(self.widths).tolist():
            members = np.flatnonzero(self.widths == width)
            rows = self.references[members, :, :width].reshape(len(members), -1)
            space = Space.around(rows, self._shape(width), self.background)
            search = Search(self.distance, rows, space)
            searches[width] = members, search, Search(Euclidean(), rows, space)
        return searches

    def distances(self, images: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
        """From ragged `images` to every reference: float32 (n, references).

        A pair that is `hidden` (n, references), or is not on the shortlist, is infinitely far.
        """
        out = np.empty((len(images), len(self.widths)), np.float32)

        def fill(chosen: np.ndarray) -> None:
            alike = images[chosen, :, : widths[chosen[0]]]
            found = self._measure_all(alike)
            if hidden is not None:
                found[hidden[chosen]] = np.inf
            if self.candidates:
                last = min(self.candidates, len(self.widths)) - 1
                reach = np.partition(found, last)[:, last, None]
                found = self._measure_listed(alike, (found <= reach) & (found < np.inf))
            out[chosen] = found

        widths = widths_of(images)
        map_threads(fill, list(self._blocks(widths, images[0, :, 0].size)), "Searching")
        return out

    def nearest(
        self, rows: np.ndarray, count: int, exclude: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rising distances and their references, (n, ≤ count); infinity and -1 where hidden."""
        distances, numbers = map(
            np.concatenate, zip(*self._lists(rows, count, exclude), strict=True)
        )
        order = np.argsort(distances)
        return np.take_along_axis(distances, order, 1), np.take_along_axis(numbers, order, 1)

    def class_scores(
        self, rows: np.ndarray, kernels: Kernels, n_classes: int, exclude: np.ndarray | None = None
    ) -> ClassScores:
        """Sum the `kernels` of each class at each observation."""
        lists = self._lists(rows, self.candidates or len(self.widths), exclude)
        scores = (score_lists(*listed, kernels, n_classes) for listed in lists)
        return ClassScores(*map(np.concatenate, zip(*scores, strict=True)))

    def rough_distances(self, row: np.ndarray) -> np.ndarray:
        """One observation's distances (references,), Euclidean if there is a shortlist."""
        return self._measure_all(self._images(row[None]))[0]

    def pairs(self, rows: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The distance of ``rows[i]``, which have no padding, to reference `j`: (pairs,)."""
        listed = np.zeros((len(rows), len(self.widths)), bool)
        listed[i, j] = True
        return self._measure_listed(self._images(rows), listed)[i, j]

    def align(self, row: np.ndarray, number: int) -> tuple[float, int, np.ndarray, Alignment]:
        """Fit one reference to one image, `row`, which has no padding.

        Returns the distance, the image's column at which the reference starts, the reference as it
        lies there, and its alignment. The last two cover the image.
        """
        image = self._images(row[None])[0]
        width, own = int(self.widths[number]), image.shape[1]
        members, search, _ = self._by_width[width]
        windows = self._windows(image[None], width)[0]
        place, steps = np.searchsorted(members, number), np.arange(len(windows))
        found = search.pairs(windows, steps, np.full(len(steps), place))
        found += self._extras(self._handicaps(image[None], self.distance), width)[0]
        best = int(found.argmin())
        offset, reference = best + min(own - width, 0), search.rows[place]
        aligned, displacement = search.metric.align(windows[best], reference)

        def placed(flat: np.ndarray, shape: tuple[int, ...], fill: Background) -> np.ndarray:
            shown = flat.reshape(shape)[:, max(-offset, 0) : own - offset]
            frame = np.full((shape[0], own, *shape[2:]), fill, np.float32)
            frame[:, max(offset, 0) :][:, : shown.shape[1]] = shown
            return frame.ravel()

        shape = self._shape(width)
        moves = placed(displacement, (2 * shape[0], width), 0).reshape(2, -1)
        fit = Alignment(placed(aligned, shape, self.background), moves)
        return float(found[best]), offset, placed(reference, shape, self.background), fit

    def _lists(
        self, rows: np.ndarray, count: int, exclude: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`nearest` in any order, for a block of `rows` at a time."""
        count = min(count, len(self.widths))
        for part in blocks(len(rows), 2 * LARGE_BLOCK // len(self.widths)):
            hidden = None if exclude is None else exclude[part, None] == self.groups
            found = self.distances(self._images(rows[part]), hidden)
            numbers = np.argpartition(found, count - 1)[:, :count]
            distances = np.take_along_axis(found, numbers, axis=1)
            yield distances, np.where(distances < np.inf, numbers, -1)

    def _blocks(self, widths: np.ndarray, column: int) -> Iterator[np.ndarray]:
        """Observations of one width, few enough to give every thread work."""
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            each = max(
                (abs(width - other) + 1) * max(column * other, len(members))
                for other, (members, *_) in self._by_width.items()
            )
            size = min(LARGE_BLOCK // each, max(8, -(-len(widths) // (2 * thread_count()))))
            yield from (alike[part] for part in blocks(len(alike), size))

    def _shape(self, width: int) -> tuple[int, ...]:
        return self.references.shape[1], width, *self.references.shape[3:]

    def _images(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(len(rows), *self._shape(-1))

    def _measure_all(self, images: np.ndarray) -> np.ndarray:
        found = np.empty((len(images), len(self.widths)), np.float32)
        handicaps = self._handicaps(images, Euclidean() if self.candidates else self.distance)
        for width, (members, search, euclidean) in self._by_width.items():
            windows = self._windows(images, width)
            each = (euclidean if self.candidates else search).distances(np.concatenate(windows))
            each = each.reshape(*windows.shape[:2], -1) + self._extras(handicaps, width)[..., None]
            found[:, members] = each.min(axis=1)
        return found

    def _measure_listed(self, images: np.ndarray, listed: np.ndarray) -> np.ndarray:
        found = np.full(listed.shape, np.inf, np.float32)
        handicaps = self._handicaps(images, self.distance)
        for width, (members, search, _) in self._by_width.items():
            j, i = np.nonzero(listed[:, members].T)
            if len(i):
                used, places = np.unique(i, return_inverse=True)
                windows = self._windows(images[used], width)
                count = windows.shape[1]
                steps = (places[:, None] * count + np.arange(count)).ravel()
                each = search.pairs(np.concatenate(windows), steps, j.repeat(count))
                each = each.reshape(-1, count) + self._extras(handicaps, width)[i]
                found[i, members[j]] = each.min(axis=1)
        return found

    def _windows(self, images: np.ndarray, width: int) -> np.ndarray:
        """`images` cut or padded to `width` in every way: (n, offsets, features)."""
        spare = max(width - images.shape[2], 0)
        shape = len(images), *self._shape(images.shape[2] + 2 * spare)
        padded = np.full(shape, self.background, np.float32)
        padded[:, :, spare : spare + images.shape[2]] = images
        views = np.moveaxis(sliding_window_view(padded, width, axis=2), (2, -1), (1, 3))
        return views.copy().reshape(*views.shape[:2], -1)

    def _handicaps(self, images: np.ndarray, distance: Distance) -> np.ndarray:
        """What the first 0, 1, … columns of each image cost against the background."""
        pixelwise = distance if isinstance(distance, Distortion) else Distortion()
        threshold, shape = getattr(distance, "threshold", None), images.shape[1:]
        rigid = pixelwise.replace(r=0, context=0, threshold=threshold, tangent=None, costs=None)
        blank = np.full(shape, self.background, np.float32).ravel()
        metric = DistortionMetric(Space(blank, shape, self.background), rigid)
        rows = images.reshape(len(images), -1)
        (costs,) = metric.move_costs(rows, np.broadcast_to(blank, rows.shape))
        columns = costs.reshape(images.shape[:3]).sum(axis=1, dtype=np.float64)
        passes = 2 if rigid.direction == "sum" else 1
        return passes * np.pad(columns, ((0, 0), (1, 0))).cumsum(axis=1)

    def _extras(self, handicaps: np.ndarray, width: int) -> np.ndarray:
        """The handicap and the size penalty of each window: (n, offsets)."""
        own = handicaps.shape[1] - 1
        extras = np.full(
            (len(handicaps), abs(own - width) + 1), abs(own - width) * self.column_cost
        )
        if own > width:
            extras += handicaps[:, :-width] + handicaps[:, -1:] - handicaps[:, width:]
        return extras.astype(np.float32)

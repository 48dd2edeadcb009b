"""Distances between images of one height and different widths, at the best offset (§9.1.3)."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gmdbook.compute.threads import blocks, map_threads, thread_count
from gmdbook.distances.base import Alignment, Distance
from gmdbook.distances.distortion import Distortion
from gmdbook.distances.distortion_metric import DistortionMetric
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.inputs.ragged import widths_of
from gmdbook.search.blocked import Search
from gmdbook.values import Record

#: The most numbers that a block of observations takes, as windows or as distances.
_BLOCK_SIZE = 1 << 22


@dataclasses.dataclass(frozen=True, eq=False)
class SlidingSearch(Record):
    """Slides each of the ragged `references` across an observation, or the observation across it.

    What an observation shows beside a narrower reference is compared with the `background`, as the
    handicap (8.6) is; so is what a wider reference shows beside the observation. Each column by
    which the widths differ adds `column_cost`. With `candidates`, only so many references are
    measured: the nearest by the Euclidean distance.
    """

    distance: Distance
    references: np.ndarray
    background: float
    column_cost: float
    candidates: int | None

    @functools.cached_property
    def widths(self) -> np.ndarray:
        """The width of each reference."""
        return widths_of(self.references)

    @functools.cached_property
    def _groups(self) -> dict[int, tuple[np.ndarray, Search, Search]]:
        """For each width: the numbers of its references, their search, and the shortlist's."""
        groups = {}
        for width in np.unique(self.widths).tolist():
            members = np.flatnonzero(self.widths == width)
            rows = self.references[members, :, :width].reshape(len(members), -1)
            space = Space.around(rows, (self.references.shape[1], width), self.background)
            search = Search(self.distance, rows, space)
            groups[width] = members, search, Search(Euclidean(), rows, space)
        return groups

    def distances(self, images: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
        """From ragged `images` to every reference: float32 (n, references).

        A pair that is `hidden` (n, references), or is not on the shortlist, is infinitely far.
        """
        out = np.empty((len(images), len(self.widths)), np.float32)

        def fill(chosen: np.ndarray) -> None:
            alike = images[chosen, :, : widths[chosen[0]]]
            closed = None if hidden is None else hidden[chosen]
            out[chosen] = self._measure(alike, closed)

        widths = widths_of(images)
        map_threads(fill, list(self._blocks(widths, images.shape[1])), "Searching")
        return out

    def align(self, image: np.ndarray, number: int) -> tuple[float, int, np.ndarray, Alignment]:
        """Fit one reference to one `image` (height, width).

        Returns the distance, the image's column at which the reference starts, the reference as it
        lies there, and its alignment. The last two cover the image.
        """
        width, own = int(self.widths[number]), image.shape[1]
        members, search, _ = self._groups[width]
        windows = self._windows(image[None], width)[0]
        place, steps = np.searchsorted(members, number), np.arange(len(windows))
        found = search.pairs(windows, steps, np.full(len(steps), place))
        found += self._extras(self._handicaps(image[None], self.distance), width)[0]
        best = int(found.argmin())
        offset, reference = best + min(own - width, 0), search.rows[place]
        aligned, displacement = search.metric.align(windows[best], reference)

        def placed(flat: np.ndarray, fill: float) -> np.ndarray:
            frame = np.full((*flat.shape[:-1], *image.shape), fill, np.float32)
            shown = flat.reshape(*frame.shape[:-1], width)[..., max(-offset, 0) : own - offset]
            frame[..., max(offset, 0) :][..., : shown.shape[-1]] = shown
            return frame.reshape(*flat.shape[:-1], -1)

        fit = Alignment(placed(aligned, self.background), placed(displacement, 0))
        return float(found[best]), offset, placed(reference, self.background), fit

    def _blocks(self, widths: np.ndarray, height: int) -> Iterator[np.ndarray]:
        """Observations of one width, few enough to give every thread work."""
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            each = max(
                (abs(width - other) + 1) * max(height * other, len(members))
                for other, (members, *_) in self._groups.items()
            )
            size = min(_BLOCK_SIZE // each, max(8, -(-len(widths) // (2 * thread_count()))))
            yield from (alike[part] for part in blocks(len(alike), size))

    def _measure(self, images: np.ndarray, hidden: np.ndarray | None) -> np.ndarray:
        found = np.empty((len(images), len(self.widths)), np.float32)
        handicaps = self._handicaps(images, Euclidean() if self.candidates else self.distance)
        for width, (members, search, guide) in self._groups.items():
            windows = self._windows(images, width)
            each = (guide if self.candidates else search).distances(np.concatenate(windows))
            each = each.reshape(*windows.shape[:2], -1) + self._extras(handicaps, width)[..., None]
            found[:, members] = each.min(axis=1)
        if hidden is not None:
            found[hidden] = np.inf
        return self._measure_shortlist(images, found) if self.candidates else found

    def _measure_shortlist(self, images: np.ndarray, rough: np.ndarray) -> np.ndarray:
        assert self.candidates is not None
        last = min(self.candidates, len(self.widths)) - 1
        reach = np.partition(rough, last)[:, last, None]
        listed, found = (rough <= reach) & (rough < np.inf), np.full_like(rough, np.inf)
        handicaps = self._handicaps(images, self.distance)
        for width, (members, search, _) in self._groups.items():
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
        """`images` cut or padded to `width` in every way: (n, offsets, height × width)."""
        spare = max(width - images.shape[2], 0)
        padded = np.pad(images, ((0, 0), (0, 0), (spare, spare)), constant_values=self.background)
        views = sliding_window_view(padded, width, axis=2).transpose(0, 2, 1, 3)
        return views.copy().reshape(*views.shape[:2], -1)

    def _handicaps(self, images: np.ndarray, distance: Distance) -> np.ndarray:
        """What the first 0, 1, … columns of each image cost against the background."""
        pixelwise = distance if isinstance(distance, Distortion) else Distortion()
        threshold, shape = getattr(distance, "threshold", None), images.shape[1:]
        rigid = pixelwise.replace(r=0, context=0, threshold=threshold, tangent=None, costs=None)
        blank = np.full(images[0].size, self.background, np.float32)
        metric = DistortionMetric(Space(blank, shape, self.background), rigid)
        rows = images.reshape(len(images), -1)
        (costs,) = metric.move_costs(rows, np.broadcast_to(blank, rows.shape))
        columns = costs.reshape(images.shape).sum(axis=1, dtype=np.float64)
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

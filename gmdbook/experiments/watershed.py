"""The usual way to find cells, as a peer: scikit-image's thresholds and watershed, tuned."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from scipy import ndimage
from skimage import feature, filters, measure, segmentation, transform

from gmdbook.detection.marked.boxes import enlarged, sizes
from gmdbook.detection.objects import boxes_of, object_table
from gmdbook.detection.scoring import mean_average_precision

#: What is tried for each setting, the first to begin with.
_CHOICES: dict[str, tuple[Any, ...]] = {
    "rule": ("otsu", "li", "triangle", "yen", "local", 0.3, 0.5, 0.7),
    "smoothing": (1.0, 0.0, 2.0),
    "spacing": (0.8, 0.5, 1.1, 1.5),
    "margin": (1.0, 0.9, 1.15, 1.3, 1.6, 2.0),
}
#: Scenes are shrunk until a usual object has about this many pixels a side.
_WORKING_SIZE = 24


class _Class(NamedTuple):
    """What the marks say of a class. In ``pixel @ colour + offset`` it has 1, and the rest 0."""

    label: Any
    shrink: int
    colour: np.ndarray
    offset: float
    log_size: float
    log_spread: float


class Watershed:
    """Thresholds each class's colour, and splits the regions by their distance transform.

    The parts are ranked by how round they are, and how usual their size is.
    """

    def fit(self, scenes: Sequence[Any], marks: Sequence[xr.Dataset]) -> Self:
        """Tune each class's settings in turn, twice over, for its average precision."""
        self.tuned_ = []
        for label in np.unique(np.concatenate([each.label.values for each in marks])):
            truth = [each.isel(object=each.label.values == label) for each in marks]
            kind = _describe(label, scenes, truth)
            self.tuned_.append((kind, _tune(kind, [_plane(kind, s) for s in scenes], truth)))
        sure = [self.candidates(scene).confidence.values for scene in scenes]
        true = np.array([each.sizes["object"] for each in marks])
        levels = np.linspace(0, 0.9, 46)
        counts = np.array([(each[:, None] > levels).sum(axis=0) for each in sure])
        self.threshold_ = levels[np.abs(counts / true[:, None] - 1).mean(axis=0).argmin()]
        return self

    def candidates(self, scene: Any) -> xr.Dataset:
        """Every region of `scene`, with a confidence."""
        parts = [_regions(kind, _plane(kind, scene), **settings) for kind, settings in self.tuned_]
        return xr.concat(parts, "object")

    def __repr__(self) -> str:
        return "; ".join(f"{kind.label}: {settings}" for kind, settings in self.tuned_)


def _tune(kind: _Class, planes: list[np.ndarray], truth: list[xr.Dataset]) -> dict[str, Any]:
    tried: dict[tuple[Any, ...], float] = {}

    def merit(settings: dict[str, Any]) -> float:
        if (key := tuple(settings.values())) not in tried:
            found = [_regions(kind, plane, **settings) for plane in planes]
            tried[key] = mean_average_precision(found, truth)
        return tried[key]

    best = {name: values[0] for name, values in _CHOICES.items()}
    for name in [*_CHOICES] * 2:
        best = max((best | {name: value} for value in _CHOICES[name]), key=merit)
    return best


def _describe(label: Any, scenes: Sequence[Any], truth: list[xr.Dataset]) -> _Class:
    """The class's sizes, and Fisher's direction between its boxes' middles and other pixels."""
    logs = np.log(np.concatenate([sizes(boxes_of(each)) for each in truth]).clip(1))
    inside, outside = [], []
    for scene, table in zip(scenes, truth, strict=True):
        pixels = np.atleast_3d(scene)
        masks = np.zeros((2, *pixels.shape[:2]), bool)
        for mask, factor in zip(masks, (0.5, 1), strict=True):
            for top, left, height, width in enlarged(boxes_of(table), factor).clip(0).astype(int):
                mask[top : top + height + 1, left : left + width + 1] = True
        inside.append(pixels[masks[0]][::7])
        outside.append(pixels[~masks[1]][::31])
    ours, others = np.concatenate(inside), np.concatenate(outside)
    gap = ours.mean(axis=0) - others.mean(axis=0)
    colour = np.linalg.pinv(np.atleast_2d(np.cov(ours.T) + np.cov(others.T))) @ gap
    colour /= colour @ gap
    shrink = max(1, round(np.exp(np.median(logs)) / _WORKING_SIZE))
    return _Class(label, shrink, colour, -others.mean(axis=0) @ colour, logs.mean(), logs.std())


def _plane(kind: _Class, scene: Any) -> np.ndarray:
    plane = np.atleast_3d(scene) @ kind.colour + kind.offset
    rows, cols = np.floor_divide(plane.shape, kind.shrink) * kind.shrink
    return transform.downscale_local_mean(plane[:rows, :cols], kind.shrink).astype(np.float32)


def _regions(
    kind: _Class, plane: np.ndarray, rule: Any, smoothing: float, spacing: float, margin: float
) -> xr.Dataset:
    smooth = filters.gaussian(plane, smoothing)
    if rule == "local":
        level = (
            ndimage.uniform_filter(smooth, 4 * _WORKING_SIZE) + filters.threshold_li(smooth)
        ) / 2
    else:
        level = getattr(filters, f"threshold_{rule}")(smooth) if isinstance(rule, str) else rule
    mask = ndimage.binary_fill_holes(smooth > level)
    depth = filters.gaussian(ndimage.distance_transform_edt(mask), 1)
    # Seeds lie apart in proportion to this scene's objects, whose radius is the depth of a peak.
    peaks = depth[(depth == ndimage.maximum_filter(depth, 5)) & (depth > 1)]
    apart = max(1, round(spacing * np.median(peaks))) if len(peaks) else 1
    points = feature.peak_local_max(depth, apart, threshold_abs=0.5, exclude_border=False)
    seeds = np.zeros(plane.shape, np.int32)
    seeds[tuple(points.T)] = np.arange(1, len(points) + 1)
    parts = segmentation.watershed(-depth, seeds, mask=mask)
    regions = np.array([(*each.bbox, each.num_pixels) for each in measure.regionprops(parts)])
    start, stop, area = np.hsplit(regions.reshape(-1, 5), [2, 4])
    boxes = enlarged(np.hstack([start, stop - start]) * kind.shrink, margin)
    roundness = np.minimum(area[:, 0] / (stop - start).prod(axis=1) / (np.pi / 4), 1)
    oddness = (np.log(sizes(boxes)) - kind.log_size) / (2 * kind.log_spread + 0.1)
    confidence = roundness * np.exp(-(oddness**2) / 2)
    return object_table(np.full(len(boxes), kind.label), boxes, confidence=confidence)

"""The background model (chapter 11): telling ink from paper that is grey, noisy or unevenly lit."""

import dataclasses
from typing import Any, Self

import numpy as np
from scipy import ndimage

from gmdbook.detection.objects import check_scene
from gmdbook.detection.paper import cell_grid, estimate_paper, smoothed
from gmdbook.detection.templates import Templates
from gmdbook.errors import GmdbookError, check_number
from gmdbook.images.resizing import resize
from gmdbook.values import Record

#: A stroke starts and ends at these many standard deviations of the noise.
_CERTAIN, _POSSIBLE = 5.5, 2.0
#: Ink is strengthened, where the light is poor, by no more than this factor.
_MOST_GAIN = 2.5


@dataclasses.dataclass(frozen=True, eq=False)
class Background(Record):
    """A Gaussian for each pixel of the paper: a smooth mean, and one variance.

    ``Background()`` learns both from each scene. `learn` adds what only empty examples can show:
    a fixed pattern, such as the lines of a form, and how strong the paper's own texture gets.

    Attributes
    ----------
    pattern : the examples' mean (height, width), which is taken off each scene; or None.
    noise : the least standard deviation that the smoothed paper is given, in the scene's units.

    Examples
    --------
    >>> scene = np.linspace(0.9, 0.6, 64) * np.ones((64, 1))
    >>> scene[20:30, 30:33] = 0.1
    >>> Background().paper(scene, size=16)[25, 31].round(2)
    np.float32(0.75)
    """

    pattern: np.ndarray | None = None
    noise: float = 0.0

    @classmethod
    def learn(cls, examples: Any, size: float = 32) -> Self:
        """Learn from empty scenes (n, height, width), coded like the scenes that will be searched.

        A pattern is kept only if the examples share one. `size` is the side of the largest object.
        """
        stack = [check_scene(each) for each in ([examples] if _is_one(examples) else examples)]
        if not stack:
            raise GmdbookError("examples must hold at least one empty scene.")
        textures = [each - cls().paper(each, size) for each in stack]
        pattern = None
        if len({each.shape for each in stack}) == 1:
            mean, count = np.mean(textures, axis=0), len(stack)
            # The mean of unrelated textures keeps 1 / count of their variance.
            if count == 1 or mean.var() > 1.5 / count * np.var(textures):
                pattern, textures = mean, [each - mean for each in textures]
        strongest = max(float(np.abs(smoothed(each)).max()) for each in textures)
        return cls(pattern, strongest / (_CERTAIN - 1))

    def paper(self, scene: Any, size: float = 32) -> np.ndarray:
        """The `scene` (height, width) without its objects, none of which is larger than `size`."""
        grey = check_scene(scene)
        paper = estimate_paper(
            self._without_pattern(grey), check_number("size", size, least=1)
        ).grey
        return paper + (np.zeros_like(grey) if self.pattern is None else self.pattern)

    def ink(
        self, scene: np.ndarray, templates: Templates, sizes: tuple[float, float]
    ) -> np.ndarray:
        """A checked `scene` as the ink of `templates`: paper at zero, and strokes near one.

        `sizes` are the height of the smallest object and the longer side of the largest.
        """
        smallest, size = sizes
        if not templates.plain:
            return _stretched(scene, templates)
        scene = self._without_pattern(scene)
        paper, sign, noise = estimate_paper(scene, size)
        ink = scene - paper
        ink *= np.float32(sign)
        strokes, noise = ink, max(noise, self.noise)
        if noise > 0:
            smooth = smoothed(ink)
            patches, count = ndimage.label(smooth > _POSSIBLE * noise)
            certain = np.zeros(count + 1, bool)
            # Shading that the paper's surface missed is as strong as a stroke, but has no edge.
            sharp = ndimage.uniform_filter(smooth, max(5, int(size / 3))) < 0.8 * smooth
            certain[patches[sharp & (smooth > _CERTAIN * noise)]] = True
            ink *= certain[patches]
            # The noise would add to the strokes' peaks.
            strokes = smoothed(ink, 0.6) if noise > 0.01 * smooth.max() else ink
        # Thin strokes peak higher in a scene that has more detail than the references.
        finer = smallest > 1.25 * templates.detail
        if finer:
            strokes = resize(strokes, cell_grid(ink.shape, smallest / templates.detail))
            size *= templates.detail / smallest
        gain = _gain(strokes, templates, size)
        ink *= resize(gain, ink.shape) if gain.ndim else gain
        return np.clip(ink, 0, np.inf if finer else templates.extent[1], out=ink)

    def _without_pattern(self, scene: np.ndarray) -> np.ndarray:
        if self.pattern is None:
            return scene
        if scene.shape != self.pattern.shape:
            raise GmdbookError(
                f"The scene has shape {scene.shape}, but the background's pattern was learned on "
                f"{self.pattern.shape}. Use examples of the scene's size."
            )
        return scene - self.pattern


def as_ink(
    scene: np.ndarray,
    background: Background | None,
    templates: Templates,
    sizes: tuple[float, float],
) -> np.ndarray:
    """A checked `scene` as ink. With no `background` it must be coded like the training images."""
    if background is None:
        return templates.ink(scene)
    return background.ink(scene, templates, sizes)


def check_background(background: Any) -> None:
    """Refuse a `background` that is neither a model nor None."""
    if not isinstance(background, Background | None):
        raise GmdbookError(
            "background must be gb.detection.Background(), what its learn(examples) returns, "
            f"or None; got a {type(background).__name__}."
        )


def _is_one(examples: Any) -> bool:
    return getattr(examples, "ndim", 3) == 2


def _gain(strokes: np.ndarray, templates: Templates, size: float) -> Any:
    """The factor, in all or for each part, that gives `strokes` the templates' contrast."""
    peak, (faint, strong) = float(strokes.max()), templates.peaks
    if peak <= 0:
        return np.float32(0)
    if templates.contrast_matters:
        # A scene that could be coded like the references is left as it is.
        alike = 0.7 * faint <= peak / abs(templates.contrast) <= 1.7 * strong
        return np.float32(1 / abs(templates.contrast) if alike else strong / peak)
    side = max(1, round(size / 2))
    peaks = strokes
    for axis in (1, 0):
        peaks = np.maximum.reduceat(peaks, np.arange(0, strokes.shape[axis], side), axis)
    peaks = np.maximum(ndimage.maximum_filter(peaks, 5), peak / _MOST_GAIN)
    return 1 / peaks[0, 0] if np.ptp(peaks) == 0 else 1 / peaks


def _stretched(scene: np.ndarray, templates: Templates) -> np.ndarray:
    """Ink for objects that have no plain background: only a scene coded otherwise is changed."""
    ink, (least, most) = templates.ink(scene), templates.extent
    low, high = float(ink.min()), float(ink.max())
    if low == high or 0.2 < (high - low) / (most - least) < 1.8:
        return ink
    return (ink - low) * np.float32((most - least) / (high - low)) + np.float32(least)

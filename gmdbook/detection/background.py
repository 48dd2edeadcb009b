"""The background model (chapter 11): telling ink from paper that is grey, noisy or unevenly lit."""

import dataclasses
from typing import Any, Self

import numpy as np
from scipy import ndimage

from gmdbook.detection.background_estimate import (
    median_background,
    nearby_peaks,
    plane_background,
    smoothed,
)
from gmdbook.detection.objects import MOST_CHANNELS, check_scene
from gmdbook.detection.rulings import erase_rulings
from gmdbook.detection.templates import Ink, Templates, strength_of
from gmdbook.detection.tuning import BackgroundTuning, Pair
from gmdbook.errors import GmdbookError, check_number
from gmdbook.images.channels import from_planes, to_planes
from gmdbook.images.resizing import resize
from gmdbook.inputs.record import to_grey
from gmdbook.values import Record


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
    tuning: BackgroundTuning = dataclasses.field(default=BackgroundTuning(), repr=False)

    @classmethod
    def learn(cls, examples: Any, size: float = 32) -> Self:
        """Learn from empty scenes (n, height, width), coded like the scenes that will be searched.

        A pattern is kept only if the examples share one. `size` is the side of the largest object.
        """
        shape: tuple[int, ...] = getattr(examples, "shape", ())
        is_one = len(shape) == 2 or (len(shape) == 3 and shape[2] <= MOST_CHANNELS)
        stack = [check_scene(each) for each in ([examples] if is_one else examples)]
        if not stack:
            raise GmdbookError("examples must hold at least one empty scene.")
        textures = [each - cls().paper(each, size) for each in stack]
        pattern = None
        if len({each.shape for each in stack}) == 1:
            mean, count = np.mean(textures, axis=0), len(stack)
            # The mean of unrelated textures keeps 1 / count of their variance.
            if count == 1 or mean.var() > 1.5 / count * np.var(textures):
                pattern, textures = mean, [each - mean for each in textures]
        strongest = max(float(np.abs(smoothed(_grey(each))).max()) for each in textures)
        return cls(pattern, strongest / (cls.tuning.certain - 1))

    def paper(self, scene: Any, size: float = 32) -> np.ndarray:
        """The `scene` (height, width[, channels]) without its objects of up to `size` pixels."""
        rest = self._without_pattern(checked := check_scene(scene))
        size = check_number("size", size, least=1)
        planes = [plane_background(p, size, self.tuning)[0] for p in to_planes(rest[None])[0]]
        return from_planes(np.stack(planes)[None])[0] + (checked - rest)

    def ink(self, scene: np.ndarray, templates: Templates, sizes: Pair, evened: bool) -> Ink:
        """A `scene` with the channels of `templates` as their ink: paper at 0, and strokes near 1.

        `sizes` are the height of the smallest object and the longer side of the largest. Faint
        ink is `evened` with the rest for a search that cannot weigh each stroke by itself.
        """
        if not templates.plain:
            return _stretched(scene, templates, self.tuning.same_range)
        (smallest, size), tuning = sizes, self.tuning
        least_contrast, widest = tuning.artefact * _white(scene), templates.thickness * size
        scene, colours = self._without_pattern(scene), None
        if templates.colours is not None:
            colours = self._departures(scene, templates.signs, widest)
            scene = strength_of(colours)
        paper, sign, noise = plane_background(scene, widest, tuning, 0 if colours is None else 1)
        ink = scene - paper
        ink *= np.float32(sign)
        noise = max(noise, self.noise, least_contrast / tuning.certain)
        faintest = max(tuning.possible * noise, tuning.faintest_ruling * float(ink.max()))
        erase_rulings(ink, faintest, tuning.longest_stroke * size, tuning)
        ink *= _clear_of_noise(ink, noise, tuning)
        evened = evened and not templates.contrast_matters
        if not evened:
            ink *= _light_gains(scene, paper, sign, tuning.most_gain)
        share, width = tuning.peak_noise
        strokes = smoothed(ink, width) if noise > share * ink.max() else ink
        finer = smallest > tuning.finer * templates.detail
        if finer:
            factor = templates.detail / smallest
            strokes = resize(strokes, tuple(max(1, round(factor * side)) for side in ink.shape))
            size *= factor
        if evened and strokes.any():
            # The strongest ink within about `size` pixels takes in one whole object.
            peaks = nearby_peaks(strokes, max(1, round(size / 2)), 5)
            ink /= resize(np.maximum(peaks, peaks.max() / tuning.most_gain), ink.shape)
        else:
            ink *= np.float32(_gain(float(strokes.max()), templates, tuning.same_peak))
        np.clip(ink, 0, np.inf if finer else templates.extent[1], out=ink)
        if colours is not None:
            colours *= (ink / np.maximum(scene, np.finfo(np.float32).tiny))[..., None]
        return Ink(ink, colours)

    def _departures(self, scene: np.ndarray, signs: list[float], widest: float) -> np.ndarray:
        """Each channel less its background. Objects are lighter or darker in it as `signs` say."""
        colours = scene.copy()
        for plane, sign in zip(to_planes(colours[None])[0], signs, strict=True):
            if sign:
                plane -= plane_background(plane, widest, self.tuning, sign)[0]
            else:
                plane -= median_background(plane, widest)
        return colours

    def _without_pattern(self, scene: np.ndarray) -> np.ndarray:
        if self.pattern is None:
            return scene
        pattern = _grey(self.pattern) if scene.ndim == 2 else np.atleast_3d(self.pattern)
        if scene.shape[:2] != pattern.shape[:2]:
            raise GmdbookError(
                f"The scene has shape {scene.shape}, but the background's pattern was learned on "
                f"{self.pattern.shape}. Use examples of the scene's size."
            )
        return scene - pattern


def as_ink(
    scene: np.ndarray,
    background: Background | None,
    templates: Templates,
    sizes: Pair,
    evened: bool = True,
) -> Ink:
    """A checked `scene` as ink. With no `background` it must be coded like the training images."""
    record = templates.record
    if templates.colours is None:
        scene = _grey(scene)
    elif background is None or background.noise or background.pattern is not None:
        scene = record.in_channels(scene[None], "The scene")[0]
    else:
        # Colours tell classes apart, so their coding cannot be read off the scene's own contrast.
        scene = record.conform(scene[None], "The scene", -1)[0]
    if background is None:
        return templates.ink(scene)
    return background.ink(scene, templates, sizes, evened)


def check_background(background: Any) -> None:
    """Refuse a `background` that is neither a model nor None."""
    if not isinstance(background, Background | None):
        raise GmdbookError(
            "background must be gb.detection.Background(), what its learn(examples) returns, "
            f"or None; got a {type(background).__name__}."
        )


def _grey(scene: np.ndarray) -> np.ndarray:
    return scene if scene.ndim == 2 else to_grey(scene)


def _white(scene: np.ndarray) -> float:
    """The value of white if the `scene` may come from a file with 8 bits per pixel, and else 0.

    Compression flattens most of the paper's noise, so what is left of it stands out like ink.
    """
    sample = scene.ravel()[:: max(1, scene.size // 10_000) | 1]
    white = 1 if np.abs(sample).max() <= 1 else 255
    steps = sample * np.float32(255 / white)
    if 0.5 < steps.max() <= 255 and np.abs(steps - np.rint(steps)).max() < 1e-3:
        return white
    # Mixing colours into grey, or resizing, leaves values between the steps.
    return float(np.median(sample)) if white == 1 else 0.0


def _clear_of_noise(ink: np.ndarray, noise: float, tuning: BackgroundTuning) -> np.ndarray:
    """The patches of `ink` that somewhere rise far above the `noise`, and with a sharp edge."""
    smooth = smoothed(ink)
    patches, count = ndimage.label(smooth > tuning.possible * noise)
    spots = np.flatnonzero(smooth > tuning.certain * noise)
    heights, owners = smooth.ravel()[spots], patches.ravel()[spots]
    rises = np.zeros_like(heights)
    for step in tuning.edge * np.array([-1, 1, -ink.shape[1], ink.shape[1]]):
        np.maximum(rises, heights - smooth.ravel().take(spots + step, mode="clip"), out=rises)
    peaks, certain = np.zeros(count + 1, np.float32), np.zeros(count + 1, bool)
    np.maximum.at(peaks, owners, heights)
    # A rise is the difference of two noisy values.
    least = np.maximum(tuning.sharp * peaks[owners], 2**0.5 * tuning.certain * noise)
    certain[owners[rises > least]] = True
    return certain[patches]


def _light_gains(scene: np.ndarray, paper: np.ndarray, sign: float, most: float) -> np.ndarray:
    """The factor for each pixel that makes up for poor light. It overwrites `paper`."""
    if sign > 0 or scene.min() < 0:
        # Light may have added to these values or scaled them, and the root errs least either way.
        paper -= scene.max() if sign > 0 else scene.min()
        np.sqrt(np.abs(paper, out=paper), out=paper)
    # Dark ink holds back a share of the light, so its contrast follows the paper's brightness.
    usual = np.median(paper[::8, ::8]) or np.float32(1)
    return np.divide(usual, paper.clip(usual / most, usual * most, out=paper), out=paper)


def _gain(peak: float, templates: Templates, same: Pair) -> float:
    """The factor that gives strokes of this `peak` the templates' contrast."""
    faint, strong = templates.peaks
    if peak <= 0:
        return 0
    if not templates.contrast_matters:
        return 1 / peak
    # A scene that could be coded like the references, give or take its light, is left as it is.
    alike = same[0] * faint <= peak / abs(templates.contrast) <= same[1] * strong
    return 1 / abs(templates.contrast) if alike else strong / peak


def _stretched(scene: np.ndarray, templates: Templates, same: Pair) -> Ink:
    """Ink for objects that have no plain background: only a scene coded otherwise is changed."""
    ink, (least, most) = templates.ink(scene), templates.extent
    low, high = float(ink.strength.min()), float(ink.strength.max())
    if low == high or ink.colours is not None or same[0] < (high - low) / (most - least) < same[1]:
        return ink
    factor = np.float32((most - least) / (high - low))
    return Ink((ink.strength - low) * factor + np.float32(least), None)

"""What a model knows of its input, and how new images are brought to that."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from gmdbook.compute.budgets import LARGE_BLOCK
from gmdbook.errors import GmdbookError
from gmdbook.inputs.arrays import (
    Shape,
    as_array,
    as_samples,
    check_like,
    even_sample,
    to_float32,
    to_rows,
)
from gmdbook.values import Record

Coding = tuple[int, int]

#: Black and white in the usual ways to code an image.
FRACTIONS, SIGNED, BYTES, WORDS = (0, 1), (-1, 1), (0, 255), (0, 65535)


@dataclasses.dataclass(frozen=True, eq=False)
class InputRecord(Record):
    """The images that a model was fitted on. Every estimator holds one as ``input_``.

    Each new image is judged alone, so that its answer never depends on its batch.

    Attributes
    ----------
    shape : (height, width[, channels]), or None for features that are not pixels.
    background : the value outside the images.
    coding : the values that stand for black and white in a file, or None for other units.
    bits : the depth of the files or integers; 0 for measurements; None if it is not known.
    low, high : the range of the values.
    dim_peak : the highest value of the dimmer images.
    high_trough : the lowest value of the brightest image.
    whole : whether all values were whole numbers.

    Examples
    --------
    >>> bytes_ = np.array([[[0, 255]], [[200, 10]]], np.uint8)
    >>> record = InputRecord.of(bytes_, (1, 2))
    >>> record.conform(np.array([[[0.2, 1.0]]])).tolist(), record.white
    ([[[51.0, 255.0]]], 255)
    """

    shape: Shape | None
    background: Any
    coding: Coding | None
    bits: int | None
    low: float
    high: float
    dim_peak: float
    high_trough: float
    whole: bool
    #: Interpolation and noise overshoot a coding by up to this share of it.
    slack: float = 0.05
    #: Cameras of up to 14 bits write 16-bit files, and leave at least three quarters unused.
    dim: float = 0.25
    #: An image is in other units if the share `outliers` lies `far` spans of the coding outside.
    outliers: float = 0.01
    far: float = 3
    #: Training images that nearly all pass this value make 0 to 1 another coding, not a dark image.
    far_above_one: float = 16

    @classmethod
    def of(
        cls, samples: Any, shape: Shape | None, background: Any = 0.0, bits: int | None = None
    ) -> Self:
        """Record checked `samples`, (n, ...), which hold images of `shape`, or flat features.

        `bits` is what `input_depth` says of the user's X.
        """
        count = np.clip(LARGE_BLOCK // math.prod(samples.shape[1:]), 16, 512)
        rows = to_float32(samples[even_sample(len(samples), int(count))], "X")
        rows = rows.reshape(len(rows), -1)
        lows, peaks = np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)
        shown = peaks[peaks > lows] if (peaks > lows).any() else peaks
        whole = _is_whole(rows[:1]) and _is_whole(rows)
        low, high = float(lows.min()), float(peaks.max())
        coding = None if shape is None else find_coding(low, high, bits, whole)
        levels = low, high, float(np.sort(shown)[len(shown) // 20]), float(lows.max())
        return cls(shape and tuple(shape), background, coding, bits, *levels, whole)

    @property
    def channels(self) -> int:
        """How many values each pixel has: 1 for grey."""
        return (*(self.shape or (1, 1)), 1)[2]

    @property
    def black(self) -> float:
        """The value to show as black."""
        return self.low if self.coding is None else self.coding[0]

    @property
    def white(self) -> float:
        """The value to show as white. For dim 16-bit images and other units it is the highest."""
        if self.coding is None or self._is_dim():
            return self.high if self.high > self.black else self.black + 1
        return self.coding[1]

    def conform(self, samples: np.ndarray, name: str = "X", first: int = 0) -> np.ndarray:
        """Bring `samples` to the model's channels and coding, or refuse them with the cause.

        They are (n, height, width[, channels]) of any size, or flat rows. `first` is their
        position in the user's array. Samples that need no change are returned as they are.
        """
        if self.shape is None:
            return samples
        return self.in_channels(self._recoded(samples, name, first), name)

    def rows(self, samples: np.ndarray, name: str = "X", first: int = 0) -> np.ndarray:
        """`samples` that `check_new` returned, conformed, as finite float32 (n, features)."""
        if self._are_fractions(samples):
            return to_float32(self.in_channels(samples, name), name).reshape(len(samples), -1)
        return to_rows(self.conform(samples, name, first), name, first)

    def settled(self) -> Self:
        """This record for images that `from_file` made, where a dark one is in no other coding."""
        return dataclasses.replace(self, dim_peak=0.0, high_trough=0.0)

    def from_file(self, image: np.ndarray, bits: int, name: str) -> np.ndarray:
        """Bring an `image` that was read from a file of this depth to the model's input."""
        if not bits:
            return self.conform(image[None], name, -1)[0]
        self._check_depth(float(image.max()), bits, name)
        if self.coding in (WORDS, None) and bits > 8 and 0 <= self.low <= self.high <= WORDS[1]:
            # The model knows a camera's counts.
            black, white = 0, 2**bits - 1 if self.high < 2**bits else WORDS[1]
        elif self.coding is None:
            raise GmdbookError(
                f"{name} has {bits}-bit levels from black to white, but the model was fitted on "
                f"values from {self.low:g} to {self.high:g} in other units. Give it files of "
                "such values, or fit it on 0 to 1, 0 to 255 or -1 to 1."
            )
        else:
            black, white = self.coding
        coded = _mapped(image, FRACTIONS, (black, white))
        return self.in_channels(coded[None], name)[0]

    def in_channels(self, samples: np.ndarray, name: str = "X") -> np.ndarray:
        """`samples` with the model's channels: colour becomes luma, and grey becomes colour."""
        found = samples.shape[3] if samples.ndim == 4 else 1
        if samples.ndim < 3 or found == self.channels:
            return samples
        if (found, self.channels) == (3, 1):
            return to_grey(samples)
        if (found, self.channels) == (1, 3):
            return samples.reshape(*samples.shape[:3], 1).repeat(3, axis=3)
        raise GmdbookError(
            f"{name} has {found} channel{'s' * (found > 1)}, but the model was fitted on images "
            f"with {self.channels}."
        )

    def hides_white(self, peak: float) -> bool:
        """Whether 16 bits that reach only `peak`, from 0 to 1, are too dim to go with these."""
        black, white = self.coding or FRACTIONS
        dim_peak = (self.dim_peak - black) / (white - black)
        return not self._is_dim() and 0 < peak < min(self.dim, dim_peak / 2)

    def _are_fractions(self, samples: np.ndarray) -> bool:
        """Whether both sides run from 0 to 1. That is the usual case, and is quickly seen."""
        usual = self.coding == FRACTIONS and samples.dtype.kind == "f"
        return usual and samples.min() > -0.5 and samples.max() <= 1 + self.far

    def _is_dim(self) -> bool:
        """Whether the images left most of their coding unused, as a camera's counts do."""
        if self.coding not in (FRACTIONS, WORDS) or self.bits == 8:
            return False
        # Without a known depth, only what fits into 12 bits is taken for counts.
        return self.high <= self.coding[1] * (self.dim if self.bits else self.dim / 4)

    def _check_depth(self, peak: float, bits: int, name: str) -> None:
        """Refuse an image whose depth hides its white. Its `peak` is from 0 to 1."""
        if self.coding is None or bits == self.bits:
            return
        black, white = self.coding
        high = (self.high - black) / (white - black)
        if bits == 16 and self.hides_white(peak):
            used = round(65535 * peak).bit_length()
            raise GmdbookError(
                f"{name} uses only {used} of its 16 bits, but the model's images filled their "
                "range, so it is not known what is white. Save it as those were, or fit on images "
                "of this depth."
            )
        if bits == 8 and self._is_dim() and peak > 2 * high:
            raise GmdbookError(
                f"{name} has 8 bits, but the model was fitted on dim images, which used "
                f"{round(65535 * high).bit_length()} of 16 bits. Give it images of that depth."
            )

    def _recoded(self, samples: np.ndarray, name: str, first: int) -> np.ndarray:
        if (samples.dtype == np.uint8 and self.coding == BYTES) or self._are_fractions(samples):
            return samples
        values = samples if samples.dtype.kind in "biuf" else to_float32(samples, name)
        axes = tuple(range(1, values.ndim))
        lows, peaks = (each.reduce(values, axes).astype(float) for each in (np.fmin, np.fmax))
        # Bytes need no closer look, unless they may be a mask or the model may refuse them.
        if values.dtype == np.uint8 and self.coding and peaks.min() > 1 and not self._is_dim():
            return _mapped(values, BYTES, self.coding)
        recoded = None
        for n in np.flatnonzero(self._in_doubt(values.dtype, lows, peaks)):
            which = name if first < 0 else f"Sample {first + n} of {name}"
            own = self._coding_of(values[n], lows[n], peaks[n], which)
            if own != self.coding and own is not None and self.coding is not None:
                recoded = values.astype(np.float32) if recoded is None else recoded
                recoded[n] = _mapped(values[n], own, self.coding)
        return samples if recoded is None else recoded

    def _in_doubt(self, dtype: np.dtype, lows: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        """Which images may be in another coding, by their lowest and highest values."""
        small = (lows >= -1 - self.slack) & (peaks <= 1 + self.slack)
        if self.coding is None:
            return small & (peaks > lows) & (self.dim_peak > self.far_above_one)
        if dtype.kind in "bu" and dtype.itemsize <= 2:
            return np.full(len(lows), self.coding != WORDS or dtype != np.uint16)
        black, white = self.coding
        far = np.maximum(black - lows, peaks - white) > self.far * (white - black)
        other = {FRACTIONS: lows < -0.5, SIGNED: lows > -self.slack}.get(self.coding, True)
        return (far & (np.maximum(-lows, peaks) < np.inf)) | (small & other)

    def _coding_of(self, image: np.ndarray, low: float, peak: float, name: str) -> Coding | None:
        """The coding of one image that is in doubt."""
        whole = image.dtype.kind != "f" or _is_whole(image)
        if self.coding is None:
            if not whole:
                raise self._other_units(name, low, peak)
            return None
        two_valued = self.whole and self.coding == FRACTIONS
        if image.dtype.kind == "b" or (two_valued and low >= 0 and peak <= 1):
            return FRACTIONS
        if image.dtype == np.uint16 and (peak > BYTES[1] or self.bits == 16 or self._is_dim()):
            self._check_depth(peak / WORDS[1], 16, name)
            return WORDS
        if image.dtype in (np.uint8, np.uint16):
            self._check_depth(peak / BYTES[1], 8, name)
            return BYTES
        if low >= -1 - self.slack and peak <= 1 + self.slack:
            return self._coding_of_small(image, low, whole)
        black, white = self.coding
        if whole and low >= 0 and peak <= BYTES[1]:
            return BYTES
        span = self.far * (white - black)
        if ((image < black - span) | (image > white + span)).mean() > self.outliers:
            raise self._other_units(name, low, peak)
        return self.coding

    def _coding_of_small(self, image: np.ndarray, low: float, whole: bool) -> Coding | None:
        """The coding of an image from -1 to 1 or less."""
        if self.coding == SIGNED:
            return FRACTIONS if low < self.slack and self.high_trough < -0.5 else SIGNED
        # A tenth of the image is a background, and no noise.
        if (image < -0.5).mean() > 0.1:
            return SIGNED
        # Zeros and ones are a dark image, unless they come as real numbers to a model of integers.
        fractions = not whole or (image.dtype.kind == "f" and self.whole and bool(self.bits))
        return FRACTIONS if fractions and self.dim_peak > self.far_above_one else self.coding

    def _other_units(self, name: str, low: float, peak: float) -> GmdbookError:
        return GmdbookError(
            f"{name} has values from {low:g} to {peak:g}, but the model was fitted on values from "
            f"{self.low:g} to {self.high:g}: code its grey values as theirs were."
        )


def _mapped(values: np.ndarray, old: Coding, new: Coding) -> np.ndarray:
    unit = np.subtract(values, old[0], dtype=np.float32) / (old[1] - old[0])
    return unit if new == FRACTIONS else unit * (new[1] - new[0]) + new[0]


def _is_whole(values: np.ndarray) -> bool:
    return not (np.abs(np.rint(values) - values) > 0).any()


def to_grey(images: np.ndarray) -> np.ndarray:
    """The luma of red, green and blue on the last axis, or the mean of other channels."""
    if images.shape[-1] != 3:
        return images.mean(axis=-1, dtype=np.float32)
    red, green, blue = np.moveaxis(images, -1, 0).astype(np.float32)
    # Sums of the differences from green leave grey pixels exact.
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def check_new(model: Any, X: Any) -> np.ndarray:
    """Check, without reading it, that `X` is laid out so that a fitted `model` can take it."""
    shape, given = model.image_shape_, X if hasattr(X, "shape") else as_array(X)
    if shape is not None and len(given.shape) > 2 and given.shape[1:] != tuple(shape):
        samples = as_samples(given)[0]
        if samples.shape[1:3] == tuple(shape[:2]):
            model.input_.in_channels(samples[:1])
            return samples
    return check_like(given, model.n_features_in_, shape, type(model).__name__)


def input_depth(X: Any) -> int | None:
    """The depth of the files that `X` was read from, or of its integers."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    dtype = getattr(first, "dtype", None)
    if dtype in (np.uint8, np.uint16):
        return 8 * dtype.itemsize
    depths = getattr(X, "coords", {}).get("file_bits")
    return None if depths is None else int(min(set(np.ravel(depths)) - {0}, default=0))


def find_coding(low: float, high: float, bits: int | None, whole: bool) -> Coding | None:
    """The coding of a whole training set."""
    share = InputRecord.slack
    if bits == 16 and low >= 0 and (1 if whole else (1 + share) * BYTES[1]) < high <= WORDS[1]:
        return WORDS
    for black, white in (FRACTIONS,) if bits == 0 else (FRACTIONS, SIGNED, BYTES, WORDS):
        slack = share * (white - black)
        # Real values that fill little of a coding are in units of their own.
        filled = white == 1 or high > 2 * slack or (whole and (bits or white == WORDS[1]))
        if black - slack <= low and high <= white + slack and filled:
            return (black, white) if white < WORDS[1] or (low >= 0 and high > BYTES[1]) else None
    return None

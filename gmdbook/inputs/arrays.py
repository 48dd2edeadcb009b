"""Checking the arrays that users pass, and turning them into float32 rows."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from gmdbook.compute.jit import as_float32
from gmdbook.errors import GmdbookError, check_count

#: (height, width), or for images with colour or other channels, (height, width, channels).
Shape = tuple[int, ...]

#: Grey with alpha, RGB and RGBA have no more channels than this.
_FEW_CHANNELS = 4
#: Squares of larger values, summed over an image, overflow float32.
LARGEST_VALUE = 1e15
#: The working size: 4,096 × 4,096 pixels. An image and its tangents then take half a gigabyte.
MOST_FEATURES = 1 << 24
#: Rounding to float32 may take at most this share of the range of the values.
_COARSEST_ROUNDING = 0.04


class Rows(Protocol):
    """(n, features) float32 that may be made on demand. An array is one; ``rows[:]`` gives one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> np.ndarray: ...


class RowSubset:
    """The `chosen` rows of `rows`, without a copy."""

    def __init__(self, rows: Rows, chosen: np.ndarray) -> None:
        self._rows, self._chosen = rows, chosen
        self.shape = (len(chosen), rows.shape[1])

    def __len__(self) -> int:
        return len(self._chosen)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._rows[self._chosen[index]]


def check_shape(name: str, shape: Any) -> tuple[int, int]:
    """Return `shape` as (height, width), or refuse it."""
    if np.shape(shape) != (2,):
        raise GmdbookError(f"{name} must be (height, width); got {shape!r}.")
    return check_count(f"{name}[0]", shape[0]), check_count(f"{name}[1]", shape[1])


def check_image_shape(shape: Any) -> Shape:
    """Return the user's ``image_shape``, or refuse it. One channel is grey."""
    if np.shape(shape) not in ((2,), (3,)):
        raise GmdbookError(f"image_shape must be (height, width[, channels]); got {shape!r}.")
    sides = tuple(check_count(f"image_shape[{n}]", side) for n, side in enumerate(shape))
    return sides[:2] if sides[2:] == (1,) else sides


def as_numbers(name: str, values: Any) -> np.ndarray:
    """Return a float64 copy of the argument `values`, or refuse it."""
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise GmdbookError(f"{name} must be a list of numbers; {error}.") from error


def in_order(X: Any) -> Any:
    """`X`, with any named dimensions turned to the order sample, row, col, channel."""
    if not hasattr(X, "dims"):
        return X
    return X.transpose("sample", ..., "row", "col", "channel", missing_dims="ignore")


def as_array(X: Any, name: str = "X") -> np.ndarray:
    """`X` as an array without a copy. Unlike ``np.asarray``, it heeds dimension names and masks."""
    if sparse.issparse(X):
        raise GmdbookError(f"{name} is sparse, and sparse input is not supported: use .toarray().")
    if hasattr(X, "data_vars"):
        raise GmdbookError(f"{name} is a whole Dataset: pass its images, as in data.image.")
    if np.ma.is_masked(X):
        raise GmdbookError(f"{name} has masked values: fill them first, with .filled(background).")
    try:
        return np.asarray(in_order(X))
    except ValueError as error:
        raise GmdbookError(f"{name} holds images of different shapes: resize them.") from error


def as_samples(X: Any, image_shape: Any = None, name: str = "X") -> tuple[np.ndarray, Shape | None]:
    """Check the layout of `X` without reading or copying it. Return it and its image shape.

    It is (n, features), (n, height, width), or (n, height, width, channels) with two or more.
    """
    array, dims = as_array(X, name), getattr(X, "dims", ())
    if array.dtype.kind == "c":
        raise GmdbookError(f"Complex data not supported: {name} must hold real numbers.")
    if array.dtype.kind not in "biufO":
        hint = " gb.read_image and gb.read_folder read files." if array.dtype.kind == "U" else ""
        raise GmdbookError(f"{name} must hold numbers; got {array.dtype}.{hint}")
    if array.size == 0:
        lacking = "sample" if len(array) == 0 else "feature"
        raise GmdbookError(
            f"{name} is empty: it has 0 {lacking}(s) (shape={array.shape}) "
            "while a minimum of 1 is required."
        )
    if array.ndim not in (2, 3, 4) or (array.ndim == 3 and {"row", "channel"} <= set(dims)):
        raise GmdbookError(
            f"{name} must be images (n, height, width[, channels]) or (n, features); got shape "
            f"{array.shape}. Reshape your data; for one image, pass image[None]."
        )
    array = array[..., 0] if array.shape[3:] == (1,) else array
    shape = None if image_shape is None else check_image_shape(image_shape)
    if shape is not None and array.shape[1:] not in (shape, (math.prod(shape),)):
        raise GmdbookError(f"{name} of shape {array.shape} does not hold images of shape {shape}.")
    if array.ndim == 4 and shape is None and "channel" not in dims:
        height, width, channels = array.shape[1:]
        if channels > _FEW_CHANNELS and 2 * height <= min(width, channels):
            raise GmdbookError(
                f"{name} of shape {array.shape} seems to have its channels first: pass "
                f'np.moveaxis({name}, 1, -1). If not, name its dimension "channel" in a DataArray.'
            )
    return array, array.shape[1:] if array.ndim > 2 else shape


def refuse_lone_colour_image(samples: np.ndarray, image_shape: Shape) -> None:
    """Keep a model that takes any size from reading one colour image as a stack of grey strips."""
    width = samples.shape[-1]
    if samples.ndim == 3 and width in (3, 4, *image_shape[2:]) and 2 * width < image_shape[1]:
        raise GmdbookError(
            f"X of shape {samples.shape} seems to be one image with {width} channels: pass "
            "image[None]."
        )


def to_float32(samples: np.ndarray, name: str) -> np.ndarray:
    """`samples` as compiled loops take them. What is too large becomes infinite."""
    try:
        with np.errstate(over="ignore"):
            return as_float32(samples)
    except ValueError as error:
        raise GmdbookError(f"{name} must hold numbers; {error}.") from error


def to_rows(samples: np.ndarray, name: str = "X", first: int = 0) -> np.ndarray:
    """Return `samples` as finite float32 (n, features), which may share their memory.

    The rows are always C-ordered and writeable, so that a loop compiles once. `first` is the
    position of these samples in the user's array.
    """
    rows = to_float32(samples, name).reshape(len(samples), -1)
    if not (rows.min() >= -LARGEST_VALUE and rows.max() <= LARGEST_VALUE):
        culprit = int(np.argmin((np.abs(rows) <= LARGEST_VALUE).all(axis=1)))
        values = np.asarray(samples[culprit], np.float64)
        found = f"values beyond ±{LARGEST_VALUE:g}"
        if not np.isfinite(values).all():
            found = "NaN" if np.isnan(values).any() else "infinity"
        raise GmdbookError(f"{name} contains {found}, first in sample {first + culprit}.")
    return rows


def check_resolution(parts: Sequence[np.ndarray], name: str = "X") -> None:
    """Refuse an input, given in `parts`, so far from zero that float32 would flatten it."""
    if all(np.can_cast(part.dtype, np.float32) for part in parts):
        return
    low, high = np.inf, -np.inf
    # One sample nearly always shows that all is well.
    for values in (parts[0][:1], *parts):
        low, high = min(low, float(np.nanmin(values))), max(high, float(np.nanmax(values)))
        size = max(-low, high)
        if size * np.finfo(np.float32).eps.item() / 2 <= _COARSEST_ROUNDING * (high - low):
            return
    # What differs only by float64's own rounding is blank.
    if high - low > 1e-14 * size and any((part != part.astype(np.float32)).any() for part in parts):
        raise GmdbookError(
            f"{name} varies by only {high - low:g} around {low:g}, which is lost in float32: "
            "subtract that offset from all images."
        )


def check_working_size(samples: np.ndarray, name: str = "X") -> None:
    """Refuse `samples` that are too large to work on as they are, before they are read."""
    if samples[0].size > MOST_FEATURES:
        raise GmdbookError(
            f"{name} has samples of shape {samples.shape[1:]}, past the limit of "
            f"{MOST_FEATURES:,} values each: shrink them, as size= does in gb.read_folder."
        )


def check_rows(X: Any, image_shape: Any = None, name: str = "X") -> tuple[np.ndarray, Shape | None]:
    """Return `X` as checked float32 rows (never write to them), and its image shape if known."""
    samples, shape = as_samples(X, image_shape, name)
    check_working_size(samples, name)
    rows = to_rows(samples, name)
    check_resolution([samples], name)
    return rows, shape


def check_like(X: Any, n_features: int, image_shape: Shape | None, owner: str) -> np.ndarray:
    """Check, as `as_samples` does, that `X` is laid out like what `owner` was fitted on."""
    as_fitted = image_shape is not None and getattr(X, "shape", ())[1:] == tuple(image_shape)
    samples, shape = as_samples(X, image_shape if as_fitted and not hasattr(X, "dims") else None)
    if shape is not None and image_shape is not None and shape != tuple(image_shape):
        one = samples.shape[:2] == tuple(image_shape[:2]) and samples.ndim == 3
        hint = " For one image, pass image[None]." if one else ""
        raise GmdbookError(f"X holds images of shape {shape}, but {owner} has {image_shape}.{hint}")
    if samples[0].size != n_features:
        hint = " For one image, pass image[None]." if samples.size == n_features else ""
        raise GmdbookError(
            f"X has {samples[0].size} features, but {owner} is expecting {n_features} features "
            f"as input.{hint}"
        )
    return samples


def need_pixels(image_shape: Shape | None, method: object) -> Shape:
    """Return `image_shape`, or refuse flat input to a `method` that needs pixels."""
    if image_shape is None:
        raise GmdbookError(
            f"{method} needs pixels, but the input is flat: pass (n, height, width), "
            "with any channels last, or give image_shape=(height, width)."
        )
    return image_shape


def even_sample(count: int, most: int) -> np.ndarray:
    """Up to `most` rising indices into `count` items: the same on each call, and not periodic."""
    return np.arange(count) if count <= most else _drawn(int(count), int(most)).copy()


@functools.lru_cache(maxsize=32)
def _drawn(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))

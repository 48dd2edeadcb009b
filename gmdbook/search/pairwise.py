"""Distances between given images: all pairs, listed pairs, or one pair with its alignment."""

from typing import Any

import numpy as np
import xarray as xr

from gmdbook.compute.threads import interruptible
from gmdbook.distances.base import Distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.metric import Alignment
from gmdbook.distances.space import check_pair
from gmdbook.errors import GmdbookError
from gmdbook.images.channels import image_dims
from gmdbook.inputs.arrays import Shape, as_array
from gmdbook.search.blocked import Search


def pairwise_distances(
    X: Any,
    references: Any,
    distance: Distance = Euclidean(),
    *,
    variances: Any = None,
    image_shape: Shape | None = None,
    background: Any = None,
) -> np.ndarray:
    """The squared distance from every image to every reference.

    Parameters
    ----------
    X, references : n and m images (height, width[, channels]), or flat with `image_shape`.
    variances : one, or one per pixel, that divides the squared differences (1.20).
    background : the value outside the images; by default that of the references' borders.

    Returns
    -------
    float32 (n, m), in the squared units of `X`.

    Examples
    --------
    >>> pairwise_distances([[0, 0]], [[3, 4], [0, 2]], variances=[1, 4])
    array([[13.,  1.]], dtype=float32)
    """
    rows, stored, space = check_pair(X, references, variances, image_shape, background)
    return Search(distance, stored, space).distances(rows)


def paired_distances(
    X: Any,
    references: Any,
    distance: Distance = Euclidean(),
    pairs: Any = None,
    *,
    variances: Any = None,
    image_shape: Shape | None = None,
    background: Any = None,
) -> np.ndarray:
    """The squared distances of listed pairs: float32 (p,).

    `pairs` (p, 2) holds positions in `X` and in `references`. By default each image goes with the
    reference at its own position. The other arguments are those of `pairwise_distances`.

    Examples
    --------
    >>> paired_distances([[0, 0]], [[3, 4], [0, 2]], pairs=[(0, 1)])
    array([4.], dtype=float32)
    """
    rows, stored, space = check_pair(X, references, variances, image_shape, background)
    search, counts = Search(distance, stored, space), (len(rows), len(stored))
    if pairs is None and counts[0] != counts[1]:
        raise GmdbookError(f"X has {counts[0]} images and references {counts[1]}: give pairs.")
    listed = np.arange(counts[0]).repeat(2).reshape(-1, 2) if pairs is None else np.asarray(pairs)
    if listed.dtype.kind not in "iu" or listed.ndim != 2 or listed.shape[1] != 2:
        raise GmdbookError(f"pairs must be whole numbers of shape (p, 2); got {listed.shape}.")
    i, j = np.ascontiguousarray(listed.T, np.intp)
    if len(i) and (min(i.min(), j.min()) < 0 or i.max() >= counts[0] or j.max() >= counts[1]):
        raise GmdbookError(f"pairs must lie within the {counts[0]} × {counts[1]} images.")
    return search.pairs(rows, i, j)


def align(
    image: Any,
    reference: Any,
    distance: Distance = Euclidean(),
    *,
    variances: Any = None,
    background: Any = None,
) -> xr.Dataset:
    """Show how `distance` fits one `reference` to one `image`, both (height, width[, channels]).

    Returns
    -------
    ``image``, ``reference``, ``aligned`` (the reference after the fit) and ``residual`` (image
    minus aligned) over (row, col[, channel]); ``displacement`` (axis, row, col), which points from
    each pixel to the place in the reference that it was matched with, in pixels; and
    ``distance``.

    Examples
    --------
    >>> align(np.eye(2), np.zeros((2, 2))).distance.item()
    2.0
    """
    one, other = as_array(image, "image")[None], as_array(reference, "reference")[None]
    if one.ndim not in (3, 4) or other.ndim not in (3, 4):
        raise GmdbookError(
            "image and reference must each be one image, (height, width[, channels])."
        )
    rows, stored, space = check_pair(one, other, variances, None, background)
    search = Search(distance, stored, space)
    fit = interruptible(search.metric.align, rows[0], stored[0])
    shown = alignment_dataset(rows[0], stored[0], fit, space.image_shape)
    return shown.assign(distance=search.distances(rows).item())


def alignment_dataset(
    image: np.ndarray,
    references: np.ndarray,
    fit: Alignment,
    image_shape: Shape | None,
    dims: tuple[str, ...] = (),
) -> xr.Dataset:
    """Label a flat image and its fitted references, whose leading dimensions are `dims`."""

    def shaped(leading: tuple[str, ...], flat: np.ndarray, shape: Shape | None) -> Any:
        return leading + image_dims(shape), flat.reshape(*flat.shape[:-1], *(shape or [-1])).copy()

    arrays = {
        "image": shaped((), image, image_shape),
        "reference": shaped(dims, references, image_shape),
        "aligned": shaped(dims, fit.aligned, image_shape),
        "residual": shaped(dims, image - fit.aligned, image_shape),
        "displacement": shaped((*dims, "axis"), fit.displacement, image_shape and image_shape[:2]),
    }
    return xr.Dataset(arrays, {"axis": ["down", "right"]})

"""Tangent distance (§5.1), and its form with a finite γ (§7.1.1)."""

import dataclasses
import math
from typing import Any

import numpy as np

from gmdbook.compute.simd import aligned_empty, padded
from gmdbook.compute.threads import blocks, map_threads
from gmdbook.distances.base import Distance
from gmdbook.distances.metric import Alignment
from gmdbook.distances.space import Space
from gmdbook.distances.subspace import SubspaceMetric, map_stacks
from gmdbook.errors import GmdbookError, check_choice, check_number
from gmdbook.images.tangents import (
    AFFINE,
    STANDARD,
    TangentSource,
    affine_fields,
    check_names,
    write_tangents,
)
from gmdbook.inputs.arrays import check_rows, need_pixels


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Tangent(Distance):
    """The squared distance that remains after the best small transformation (5.3)–(5.5).

    Parameters
    ----------
    side : whose tangents are used: "reference", "observation" or "both".
    tangents : names, as in `gmdbook.tangent_vectors` (by default the six affine tangents and line
        thickness); or your own vectors, as an array (L, height, width) or (L, features) that all
        images share, or as a function from (n, height, width) to (n, L, height, width).
        Images with channels have those as a last axis, and one tangent moves them all.
    derivative : "template" (Fig. 5.4), "sobel" or "central", for named tangents.
    gamma : the standard deviation of the transformation along each orthonormal tangent, in
        standard deviations of the noise (7.6). Zero gives the Mahalanobis distance.

    Examples
    --------
    >>> bump = np.exp(-(np.hypot(*np.mgrid[-6:7, -6:7]) ** 2) / 8)[None]
    >>> moved = np.roll(bump, 1, axis=2)
    >>> bool(Tangent()(moved, bump).item() < 0.05 * ((moved - bump) ** 2).sum())
    True
    """

    side: str = "reference"
    tangents: Any = STANDARD
    derivative: str = "template"
    gamma: float = math.inf

    def __post_init__(self) -> None:
        check_choice("side", self.side, ("reference", "observation", "both"))
        if self.gamma != math.inf:
            check_number("gamma", self.gamma, least=0)
        tangents = self.tangents
        if np.ndim(tangents) >= 2:
            tangents = check_rows(tangents, name="tangents")[0].reshape(np.shape(tangents)).copy()
            tangents.flags.writeable = False
        elif not (callable(tangents) or isinstance(tangents, TangentSource)):
            tangents = check_names(np.ravel(tangents).tolist(), self.derivative)
            if self.side == "both" and "contrast" in tangents:
                raise GmdbookError(
                    'The "contrast" tangent with side="both" makes every distance zero, since both '
                    'images can fade to blank. Use one side, or the "brightness" tangent.'
                )
        object.__setattr__(self, "tangents", tangents)

    def bind(self, space: Space) -> "TangentMetric":
        return TangentMetric(space, self)


class TangentMetric(SubspaceMetric):
    """Tangents are taken on the pixels, and then weighted or projected like the images."""

    def __init__(self, space: Space, distance: Tangent) -> None:
        self.space, self.distance = space, distance
        if isinstance(distance.tangents, tuple):
            need_pixels(space.image_shape, f"{distance} (with PCA or LDA, use projection=)")
            count = len(distance.tangents)
        else:
            count = self._own_vectors(space.centre[None].copy()).shape[1]
        super().__init__(
            space,
            n_observation=0 if distance.side == "reference" else count,
            n_reference=0 if distance.side == "observation" else count,
        )
        if distance.gamma != math.inf:
            self.direction_length = distance.gamma / math.hypot(1, distance.gamma)  # (7.6)

    def raw_stacks(self, rows: np.ndarray) -> np.ndarray:
        """Each centred image and its tangents, still in pixels: (n, 1 + L, features padded)."""
        count, features = rows.shape
        stacks = aligned_empty(
            (count, 1 + max(self.n_observation, self.n_reference), padded(features))
        )
        np.subtract(rows, self.space.centre, out=stacks[:, 0, :features])
        stacks[:, :, features:] = 0
        if isinstance(self.distance.tangents, tuple):
            images = rows.reshape(count, *need_pixels(self.space.image_shape, self.distance))
            names, derivative = self.distance.tangents, self.distance.derivative
            write_tangents(images, self.space.background, names, derivative, stacks)
        else:
            stacks[:, 1:, :features] = self._own_vectors(rows)
        return stacks

    def stacks(self, rows: np.ndarray, n_directions: int) -> np.ndarray:
        if not n_directions:
            return super().stacks(rows, 0)
        return map_stacks(self.space, self.raw_stacks(rows))

    def log_normaliser(self, rows: Any) -> Any:
        # An infinite γ has no density, and the observation's tangents scale all classes alike.
        if self.distance.gamma == math.inf:
            return 0.0
        per_tangent = -math.log(math.hypot(1, self.distance.gamma))  # (7.9)
        if not self.n_reference:
            return self.n_observation * per_tangent

        def ranks(part: slice) -> np.ndarray:
            return self.references(rows[part])[:, 1:].any(axis=2).sum(axis=1)

        counts = np.concatenate(map_threads(ranks, blocks(len(rows), 256)))
        return (counts + self.n_observation) * per_tangent

    def align(self, observation: np.ndarray, reference: np.ndarray) -> Alignment:
        features = len(reference)
        raw = self.raw_stacks(np.stack([observation, reference]))
        mapped = map_stacks(self.space, raw.copy()).astype(np.float64)
        sides = [side for side, used in enumerate((self.n_observation, self.n_reference)) if used]
        # Each side's raw tangents, recombined to be orthonormal in the space.
        mixes = [_orthonormal_mix(mapped[side, 1:]) for side in sides]
        basis = np.vstack([mix @ mapped[side, 1:] for mix, side in zip(mixes, sides, strict=True)])
        price = 1 / max(self.distance.gamma, 1e-9) ** 2
        gram = basis @ basis.T + price * np.eye(len(basis))
        steps = np.linalg.pinv(gram, 1e-6, hermitian=True) @ basis @ (mapped[0, 0] - mapped[1, 0])
        aligned, motion = reference.astype(np.float64), np.zeros(raw.shape[1] - 1)
        for side, mix, step in zip(sides, mixes, np.split(steps, len(sides)), strict=True):
            aligned += step @ mix @ raw[side, 1:, :features]
            motion += step @ mix
        pixels = features // self.space.channels
        displacement = np.zeros((2, pixels), np.float32)
        if isinstance(self.distance.tangents, tuple):
            fields = affine_fields(need_pixels(self.space.image_shape, self.distance)[:2])
            for name, amount in zip(self.distance.tangents, motion, strict=True):
                if name in AFFINE:
                    displacement += amount * fields[AFFINE.index(name), :, :pixels]
        return Alignment(aligned.astype(np.float32), displacement)

    def _own_vectors(self, rows: np.ndarray) -> np.ndarray:
        """The user's tangents for `rows`, checked: (n or 1, L, features)."""
        source, shape = self.distance.tangents, self.space.image_shape or rows.shape[1:]
        if isinstance(source, np.ndarray):
            vectors = source[None]
        elif isinstance(source, TangentSource):
            images = rows.reshape(-1, *need_pixels(self.space.image_shape, source))
            vectors = source.vectors(images, self.space.background)
        else:
            vectors = np.asarray(source(rows.reshape(-1, *shape).copy()))
        if vectors.shape[2:] not in (shape, rows.shape[1:]) or len(vectors) not in (1, len(rows)):
            raise GmdbookError(
                f"tangents must give L vectors of shape {shape} for an image; "
                f"got {vectors.shape[1:]}."
            )
        if not np.isfinite(vectors).all():
            raise GmdbookError("tangents gave a vector with NaN or infinity.")
        return vectors.reshape(*vectors.shape[:2], -1)


def _orthonormal_mix(vectors: np.ndarray) -> np.ndarray:
    """The (L, L) matrix that makes `vectors` orthonormal, with zero rows for dependent ones."""
    lengths = np.linalg.norm(vectors, axis=1)
    scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    unit = vectors * scales[:, None]
    energies, rotation = np.linalg.eigh(unit @ unit.T)
    gains = np.where(energies > 1e-8, np.maximum(energies, 1e-8) ** -0.5, 0)
    return gains[:, None] * rotation.T * scales

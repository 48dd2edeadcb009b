"""A distance bound to a space: what the search asks of it."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from gmdbook.distances.space import Space
from gmdbook.images.orientation_maps import FAINT
from gmdbook.values import Value


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ShortlistTuning(Value):
    """How `candidates` are chosen. It is saved, since another shortlist may answer otherwise."""

    #: Principal components of the first prefilter and the last, from a `sample` of the references.
    components: tuple[int, int] = 32, 64
    sample: int = 512
    #: Each prefilter passes on this many times what the next one keeps.
    narrowing: int = 4
    #: Gradients are pooled in so many `cells` per side, coarse enough to forgive a distortion.
    cells: int = 6
    directions: int = 8
    faint: float = FAINT


class Alignment(NamedTuple):
    """A reference made to fit an observation.

    ``aligned`` (features,) is in the input's units, and the distance measures what still separates
    it from the observation. At each pixel it shows the reference at that pixel plus
    ``displacement`` (2, pixels): down, then right, in pixels.
    """

    aligned: np.ndarray
    displacement: np.ndarray


class Metric:
    """A distance bound to a `Space`. Every method runs on the calling thread, without BLAS.

    A new distance gives `references` and `pairs`. The rest adds speed.
    """

    #: Roughly the multiply-adds that a pair costs. It sizes the blocks.
    cost: float
    #: Whether ``limits`` save it work, so that a search should try its best candidates first.
    stops_early = False

    def __init__(self, space: Space) -> None:
        self.space = space
        self.cost = space.dimensions

    def references(self, rows: np.ndarray) -> np.ndarray:
        """Prepare float32 `rows` (m, features) as references: one float32 array (m, ...)."""
        raise NotImplementedError

    def observations(self, rows: np.ndarray) -> np.ndarray:
        """Prepare float32 `rows` (n, features) as observations; by default as references."""
        return self.references(rows)

    def pairs(
        self,
        observations: np.ndarray,
        references: np.ndarray,
        i: np.ndarray,
        j: np.ndarray,
        limits: np.ndarray,
    ) -> np.ndarray:
        """The float32 distance of ``observations[i]`` to ``references[j]``, for int64 i and j.

        A pair may stop early, with any value above it, once it passes ``limits[i]`` (float32).
        """
        raise NotImplementedError

    def pack(self, references: np.ndarray) -> Any:
        """Lay out prepared references for `tile`."""
        return references

    def tile(
        self, observations: np.ndarray, packed: Any, limits: np.ndarray, out: np.ndarray
    ) -> None:
        """Write all n × m distances to the first columns of `out` (n, m padded to 64)."""
        i, j = np.divmod(np.arange(len(observations) * len(packed)), len(packed))
        found = self.pairs(observations, packed, i, j, limits)
        out[:, : len(packed)] = found.reshape(len(observations), -1)

    def rounding(self, observations: np.ndarray) -> np.ndarray:
        """How far `tile` may lie from `pairs` for the references near each observation: (n,)."""
        return np.zeros(len(observations), np.float32)

    def bound(self, sample: np.ndarray) -> "Metric | None":
        """A much cheaper metric that never exceeds this one, fitted to `sample` rows."""
        return None

    def prefilters(self, sample: np.ndarray, tuning: ShortlistTuning) -> "tuple[Metric, ...]":
        """Cheaper metrics that narrow a shortlist in turn. With none, the Euclidean one does."""
        return ()

    def log_normaliser(self, rows: Any) -> Any:
        """What this distance adds to the log of a Gaussian's constant, for each reference."""
        return 0.0

    def align(self, observation: np.ndarray, reference: np.ndarray) -> Alignment:
        """Fit one reference to one observation, both float32 (features,)."""
        return Alignment(
            reference, np.zeros((2, len(reference) // self.space.channels), np.float32)
        )

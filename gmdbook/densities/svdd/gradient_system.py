"""Gradient systems whose wells are stored patterns: Ciocoiu's equations (P5) and (P6)."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.exceptions import ConvergenceWarning

from gmdbook.compute.budgets import LARGE_BLOCK
from gmdbook.compute.progress import progress
from gmdbook.compute.threads import blocks
from gmdbook.densities.parzen import sample_references
from gmdbook.densities.references import References
from gmdbook.densities.svdd.descent import NEGLIGIBLE, Descent, Ending
from gmdbook.distances.base import Distance
from gmdbook.distances.euclidean import Euclidean
from gmdbook.distances.space import Space
from gmdbook.distances.tangent import Tangent
from gmdbook.errors import GmdbookError, check_count, check_number
from gmdbook.images.channels import image_dims
from gmdbook.inputs.arrays import Rows, Shape, as_samples, check_like, to_rows
from gmdbook.inputs.chunks import map_chunks
from gmdbook.inputs.training import TrainingSet, check_training
from gmdbook.search.blocked import Search
from gmdbook.values import Record

#: Ends of runs are one equilibrium if q times their squared distance is no more than this.
_SAME_PLACE = 0.05


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class GradientSystem(Record):
    """dx/dt = -∇V for the energy ``V(x) = ceiling - Σ exp(log_depths - sharpness · d(x, xₙ))``.

    Make one with `of_pulses`, or take the ``system_`` of a fitted `gmdbook.SVDD` or
    `gmdbook.AssociativeMemoryClassifier`. Methods take images laid out like the patterns.

    The distance is measured from x to the pattern. Tangents on the observation's side are those
    of the start, and stay fixed during a run.

    Attributes
    ----------
    references : the patterns, with their space and distance.
    log_depths, sharpness : (patterns,) the log of each well's depth, and its q.
    tol : a run is at rest once q times its squared step is no more. "auto" is 1e-5, or 1e-2 with
        tangents, whose wells are valleys along which a state would creep almost without end.
    max_iter : the most steps in a run. One that is cut short gives a ConvergenceWarning.

    Examples
    --------
    >>> system = GradientSystem.of_pulses([[0, 0], [4, 0]], sigma=0.5)
    >>> system.recall([[3, 1], [-500, 20]]).round(3)
    array([[4., 0.],
           [0., 0.]], dtype=float32)
    """

    references: References
    log_depths: np.ndarray
    sharpness: np.ndarray
    ceiling: float
    tol: float | str = "auto"
    max_iter: int = 1000

    def __post_init__(self) -> None:
        check_stopping(self.tol, self.max_iter)

    @classmethod
    def of_pulses(
        cls,
        patterns: Any,
        sigma: Any,
        weights: Any = None,
        distance: Distance = Euclidean(),
        *,
        image_shape: Shape | None = None,
        background: Any = None,
    ) -> Self:
        """The memory (P5), ``V(x) = Σ weightsₙ (1 - exp(-d(x, xₙ) / 2σₙ²))``.

        `patterns` is (m, height, width) or (m, features). `sigma` is one width, or one for each
        pattern, in the patterns' units.
        """
        count = len(as_samples(patterns, name="patterns")[0])
        if np.shape(sigma) not in ((), (count,)):
            raise GmdbookError(f"sigma must be one number or {count}; got {np.shape(sigma)}.")
        widths = [check_number("sigma", each, least=1e-18) for each in np.ravel(sigma)]
        stored = check_training(patterns, np.zeros(count, int), weights, image_shape, background)
        space = Space.around(stored.rows, stored.image_shape, stored.background)
        q = 0.5 / np.broadcast_to(widths, count)[stored.positions] ** 2
        return cls.of_wells(stored, space, distance, stored.weights, q, stored.weights.sum())

    @classmethod
    def of_wells(
        cls,
        training: TrainingSet,
        space: Space,
        distance: Distance,
        depths: np.ndarray,
        q: float | np.ndarray,
        ceiling: float,
    ) -> Self:
        """A well on each checked sample whose entry in `depths` is positive."""
        kept = depths > 0
        stored = training if kept.all() else training.subset(kept)
        stored = dataclasses.replace(stored, weights=depths[kept])
        sharpness = np.broadcast_to(q, len(depths))[kept]
        references = sample_references(stored, (space,), distance, None)
        references = references.reweighted(variance_factors=0.5 / sharpness)
        return cls(references, np.log(stored.weights), sharpness, float(ceiling))

    def stopping(self, tol: float | str = "auto", max_iter: int = 1000) -> Self:
        """This system with another rule for ending a run."""
        return dataclasses.replace(self, tol=tol, max_iter=max_iter)

    def energy(self, X: Any) -> np.ndarray:
        """V at each image: float64 (n,)."""
        return self._by_chunks(GradientSystem._energy, X)

    def gradient(self, X: Any) -> np.ndarray:
        """∇V at each image, in float64 and laid out like `X`."""
        return self._by_chunks(GradientSystem._gradient, X).reshape(np.shape(X))

    def recall(self, X: Any) -> np.ndarray:
        """What the memory restores from each image: float32, laid out like `X`.

        It is the mean of the patterns, weighted by their shares at the end of the run. So it has
        all their detail also after a projection, and what tangents absorbed is undone.
        """
        return self._by_chunks(GradientSystem._recalled, X).reshape(np.shape(X))

    def blend(self, X: Any) -> np.ndarray:
        """As `recall`, with the shares at the start. It works with any distance."""
        return self._by_chunks(GradientSystem._blended, X).reshape(np.shape(X))

    def trajectory(self, X: Any) -> xr.Dataset:
        """Every step of the run from each image. A run that has ended keeps its last values.

        Returns
        -------
        ``state`` (sample, step, row, col), or with "feature" for flat patterns. ``energy`` and
        ``log_depth`` (sample, step); the latter is log(ceiling - V), which still tells states apart
        where V is flat. ``steps`` and ``converged`` (sample).
        """
        rows = to_rows(self._check(X))
        states = self.states(rows)
        pictures, depths = [rows], [self._descent.pull(states).log_depth]
        for ending in self._descent.run(states, self._tolerance, self.max_iter):
            moved = ending.steps == len(pictures)
            pictures.append(pictures[-1].copy())
            depths.append(depths[-1].copy())
            pictures[-1][moved] = self._pictures(states[moved])
            depths[-1][moved] = self._descent.pull(states[moved]).log_depth
        self._report(ending)
        both, log_depth = ("sample", "step"), np.stack(depths, axis=1)
        arrays = {
            "state": self._labelled(both, np.stack(pictures, axis=1)),
            "energy": (both, self.ceiling - np.exp(log_depth)),
            "log_depth": (both, log_depth),
            "steps": ("sample", ending.steps),
            "converged": ("sample", ending.converged),
        }
        return xr.Dataset(arrays, {"step": np.arange(len(pictures))})

    def equilibria(self, X: Any) -> xr.Dataset:
        """The places where the runs from the images `X` end, with near ones merged.

        Returns
        -------
        ``state`` (equilibrium, row, col) and ``energy`` (equilibrium). ``basin`` (sample), which
        is the number of each run's equilibrium, and ``steps`` and ``converged`` (sample).
        """
        states, ending = self.settle(to_rows(self._check(X)))
        leaders, basins = self.merge(states, ending)
        depths = self._descent.pull(states[leaders]).log_depth
        arrays = {
            "state": self._labelled(("equilibrium",), self._pictures(states[leaders])),
            "energy": ("equilibrium", self.ceiling - np.exp(depths)),
            "basin": ("sample", basins),
            "steps": ("sample", ending.steps),
            "converged": ("sample", ending.converged),
        }
        return xr.Dataset(arrays)

    @property
    def has_valleys(self) -> bool:
        """Whether the wells are flat along tangents, so that equilibria are not single points."""
        return isinstance(self.references.distances[0], Tangent)

    def states(self, rows: Rows) -> np.ndarray:
        """The starting states of checked `rows`."""
        return self._descent.states(rows)

    def settle(
        self, rows: Rows, exclude: np.ndarray | None = None, warn: bool = True
    ) -> tuple[np.ndarray, Ending]:
        """Run from checked `rows`, each without the patterns of its group in `exclude`."""
        states = self.states(rows)
        runs = self._descent.run(states, self._tolerance, self.max_iter, exclude)
        *_, ending = progress(runs, "Settling", self.max_iter)
        if warn:
            self._report(ending)
        return states, ending

    def merge(self, states: np.ndarray, ending: Ending) -> tuple[np.ndarray, np.ndarray]:
        """Group the ends of runs: one run for each equilibrium, and each run's equilibrium.

        A valley goes by its strongest pattern.
        """
        if self.has_valleys:
            return np.unique(ending.strongest, return_index=True, return_inverse=True)[1:]
        points, reach = states[:, 0], _SAME_PLACE / self.sharpness[ending.strongest]
        search = Search(Euclidean(), points, Space(np.zeros(points.shape[1], np.float32)))
        # Each end points to the first one near it, and chains of those lead to the leaders.
        earliest = np.empty(len(points), np.intp)
        for part in blocks(len(points), LARGE_BLOCK // len(points)):
            earliest[part] = (search.distances(points[part]) <= reach[part, None]).argmax(axis=1)
        while (earliest[earliest] != earliest).any():
            earliest = earliest[earliest]
        return np.unique(earliest, return_inverse=True)

    def __repr__(self) -> str:
        return f"GradientSystem of {len(self.references)} wells, {self.references.distances[0]}"

    @functools.cached_property
    def _descent(self) -> Descent:
        return Descent(self.references, self.log_depths, self.sharpness)

    @property
    def _space(self) -> Space:
        return self.references.spaces[0]

    @property
    def _tolerance(self) -> float:
        return (1e-2 if self.has_valleys else 1e-5) if isinstance(self.tol, str) else self.tol

    def _check(self, X: Any) -> np.ndarray:
        return check_like(X, len(self._space.centre), self._space.image_shape, "GradientSystem")

    def _by_chunks(self, method: Callable[[Any, np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        return map_chunks(method, self, self._check(X), "Working")

    def _energy(self, rows: np.ndarray) -> np.ndarray:
        return self.ceiling - np.exp(self._descent.pull(self.states(rows)).log_depth)

    def _gradient(self, rows: np.ndarray) -> np.ndarray:
        pull = self._descent.pull(self.states(rows))
        return (-2 * pull.sharpness * np.exp(pull.log_depth))[:, None] * self._lifted(pull.step)

    def _recalled(self, rows: np.ndarray) -> np.ndarray:
        return self._blend(self._descent.distances, self.settle(rows)[0])

    def _blended(self, rows: np.ndarray) -> np.ndarray:
        return self._blend(self.references.searches[0][1].distances, rows)

    def _blend(self, measure: Callable[[np.ndarray], np.ndarray], places: np.ndarray) -> np.ndarray:
        """The patterns' mean under their shares at `places`, whose distances `measure` gives."""
        centres = self.references.centres
        means = np.zeros((len(places), centres.shape[1]), np.float32)
        for part in blocks(len(places), LARGE_BLOCK // len(centres)):
            terms = self.log_depths - self.sharpness * measure(places[part])
            terms -= terms.max(axis=1, keepdims=True)
            shares = np.zeros(terms.shape, np.float32)
            np.exp(terms, out=shares, where=terms > -NEGLIGIBLE, casting="same_kind")
            shares *= (self.sharpness / self.sharpness.max()).astype(np.float32)
            shares /= shares.sum(axis=1, keepdims=True)
            used = np.flatnonzero(shares.any(axis=0))
            for some in blocks(len(used), LARGE_BLOCK // centres.shape[1]):
                means[part] += shares[:, used[some]] @ centres[used[some]]
        return means

    def _lifted(self, vectors: np.ndarray) -> np.ndarray:
        """Directions in the space as directions in pixels, by the transposed projection."""
        vectors = vectors[:, : self._space.dimensions]
        return vectors if self._space.matrix is None else vectors @ self._space.matrix

    def _pictures(self, states: np.ndarray) -> np.ndarray:
        """Images that project onto `states`. What the projection drops comes from the patterns."""
        points = states[:, 0, : self._space.dimensions]
        if self._space.matrix is None:
            return points + self._space.centre
        detailed = self._blend(self._descent.distances, states)
        return detailed + self._lifted(points - self._space.points(detailed))

    def _labelled(self, leading: tuple[str, ...], rows: np.ndarray) -> tuple[Any, np.ndarray]:
        shape = self._space.image_shape
        return leading + image_dims(shape), rows.reshape(*rows.shape[:-1], *(shape or [-1]))

    def _report(self, ending: Ending) -> None:
        if restless := int((~ending.converged).sum()):
            warnings.warn(
                f"{restless} of {len(ending.steps)} runs did not converge in max_iter="
                f"{self.max_iter} steps, and their last states are used. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )


def check_stopping(tol: Any, max_iter: Any) -> None:
    """Refuse a rule for ending runs that has no meaning."""
    if not (isinstance(tol, str) and tol == "auto"):
        check_number('tol, unless "auto",', tol, least=0)
    check_count("max_iter", max_iter)

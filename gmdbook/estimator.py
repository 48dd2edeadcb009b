"""The base of every estimator."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, dataclass_transform

from sklearn.base import BaseEstimator

from gmdbook.compute.progress import task
from gmdbook.values import fold_nested_changes

_Arguments = ParamSpec("_Arguments")
_Owner = TypeVar("_Owner")


class Estimator(BaseEstimator):
    """A scikit-learn estimator whose parameters may be immutable values."""

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``distance__r=2`` swaps in a new distance and keeps the old intact."""
        return super().set_params(**fold_nested_changes(self.get_params(deep=False), params))

    def __getstate__(self) -> dict[str, Any]:
        """What pickles and saved files hold: the parameters and the fitted attributes.

        A ``cached_property`` is left out, and is rebuilt on first use.
        """
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), functools.cached_property)
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


@dataclass_transform(eq_default=False)
def with_parameters(kind: type[_Owner]) -> type[_Owner]:
    """Give an estimator the ``__init__`` of a dataclass, which stores its annotated attributes."""
    dataclasses.dataclass(kind, eq=False, repr=False)
    # Dask knows a dataclass by its fields alone, and would take two fitted models for the same.
    delattr(kind, "__dataclass_fields__")
    return kind


def all_or_nothing(
    fit: Callable[Concatenate[_Owner, _Arguments], _Owner],
) -> Callable[Concatenate[_Owner, _Arguments], _Owner]:
    """Make a fit that fails, or is interrupted, leave the earlier model in place.

    The method must bind new attributes, and not change the earlier ones in place. Its steps
    share one line of progress.
    """

    @functools.wraps(fit)
    def guarded(self: _Owner, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Owner:
        earlier = dict(vars(self))
        try:
            with task("Fitting"):
                return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = earlier
            raise

    return guarded

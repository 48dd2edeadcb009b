"""Bases for frozen dataclasses: settings that estimators take, and state that they fit."""

import dataclasses
from typing import Any, Self

import numpy as np

from gmdbook.errors import GmdbookError


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    """A frozen dataclass whose fields are its whole state.

    Anything else that it holds is a ``cached_property``: it is left out of pickles and saved
    files, and is rebuilt on first use.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Value(Record):
    """An immutable setting whose fields scikit-learn can reach, as in ``distance__r``."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the fields, and with `deep` also those of nested values."""
        params = self.__getstate__()
        for name, value in list(params.items()):
            if deep and isinstance(value, Value):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other fields. ``tangent__side`` reaches a nested value."""
        fields = self.__getstate__()
        for key in changes:
            if key.partition("__")[0] not in fields:
                raise GmdbookError(f"{self!r} has no parameter {key!r}; it has {list(fields)}.")
        return dataclasses.replace(self, **fold_nested_changes(fields, changes))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, getattr(other, name))
            for name, value in self.__getstate__().items()
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def __sklearn_clone__(self) -> Self:
        return self

    def __repr__(self) -> str:
        shown = (
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)
            if repr(getattr(self, field.name)) != repr(field.default)
        )
        return f"{type(self).__name__}({', '.join(shown)})"


def fold_nested_changes(current: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Turn each ``value__field`` entry of `changes` into a replacement of that whole value."""
    folded = {key: change for key, change in changes.items() if "__" not in key}
    nested: dict[str, dict[str, Any]] = {}
    for key, change in changes.items():
        name, _, inner = key.partition("__")
        if inner and isinstance(folded.get(name, current.get(name)), Value):
            nested.setdefault(name, {})[inner] = change
        elif inner:
            folded[key] = change
    for name, inner_changes in nested.items():
        folded[name] = folded.get(name, current[name]).replace(**inner_changes)
    return folded

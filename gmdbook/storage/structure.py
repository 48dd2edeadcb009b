"""Turning an estimator into JSON and arrays of numbers, and back.

None, booleans, numbers, text and lists stand for themselves. Anything else is a JSON object with
a ``type``. An estimator or record that occurs again is a reference to its first place.
"""

import dataclasses
import functools
import importlib
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gmdbook.errors import GmdbookError
from gmdbook.estimator import Estimator
from gmdbook.values import Record, Value

_PACKAGE = Path(__file__).parents[1]
_RAW_KINDS = "biufcSMm"


def is_model(value: Any) -> bool:
    """Whether `value` is a gmdbook estimator, a setting such as a detector, or a Pipeline."""
    return isinstance(value, Estimator | Value) or type(value) is _pipeline_class()


def find_class(name: str) -> type | None:
    """The package's estimator or record class of this name, in whichever module it now is."""
    for module in _modules_by_class().get(name, ()):
        found = getattr(importlib.import_module(module), name)
        if issubclass(found, Estimator | Record):
            return found
    return None


@functools.cache
def _modules_by_class() -> dict[str, list[str]]:
    # Reading the sources takes milliseconds, and importing them all would take a second.
    modules: dict[str, list[str]] = {}
    for path in sorted(_PACKAGE.rglob("[a-z]*.py")):
        module = ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts)
        for name in re.findall(r"^class (\w+)\(", path.read_text("utf-8"), re.MULTILINE):
            modules.setdefault(name, []).append(module)
    return modules


def _pipeline_class() -> type:
    from sklearn.pipeline import Pipeline

    return Pipeline


class Describer:
    """Describes values in JSON, and collects their arrays as `variables` that netCDF can hold."""

    def __init__(self) -> None:
        self.variables: dict[str, np.ndarray] = {}
        # The described things are kept, so that their addresses stay theirs.
        self._arrays: dict[tuple, tuple[str, np.ndarray]] = {}
        self._objects: dict[int, tuple[int, Any]] = {}

    def describe(self, value: Any, place: str) -> Any:
        """Describe `value`. `place` says where it is in the model, for names and messages."""
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in (list, tuple):
            items = [self.describe(item, f"{place}[{n}]") for n, item in enumerate(value)]
            return items if kind is list else {"type": "tuple", "items": items}
        if kind is dict:
            return {"type": "dict", "items": self.describe(list(map(list, value.items())), place)}
        if isinstance(value, np.generic):
            return {"type": "scalar", "array": self.describe(np.asarray(value), place)}
        if kind in (np.ndarray, np.memmap) and value.dtype.kind in _RAW_KINDS + "UO":
            return self._describe_array(value, place)
        if id(value) in self._objects:
            return {"type": "reference", "number": self._objects[id(value)][0]}
        if isinstance(value, Estimator | Record) and find_class(kind.__name__) is kind:
            number = len(self._objects)
            self._objects[id(value)] = number, value
            state = {
                name: self.describe(item, f"{place}.{name}") for name, item in _state(value).items()
            }
            return {"type": "object", "class": kind.__name__, "number": number, "state": state}
        if kind is _pipeline_class():
            return {"type": "pipeline", "steps": self.describe(value.steps, f"{place}.steps")}
        raise GmdbookError(
            f"Cannot save {place}: it is a {kind.__module__}.{kind.__qualname__}. A model file "
            "holds only gmdbook's estimators and settings, Pipelines, arrays, numbers and text."
        )

    def _describe_array(self, array: np.ndarray, place: str) -> dict[str, Any]:
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return {"type": "transposed", "array": self._describe_array(array.T, place)}
        node: dict[str, Any] = {"type": "array", "dtype": array.dtype.str, "shape": array.shape}
        if array.dtype.kind in "UO" or array.size == 0:
            return node | {"items": self.describe(array.ravel().tolist(), place)}
        # Reshaped views of one array are one variable.
        layout = array.size if array.flags.c_contiguous else (array.shape, array.strides)
        key = array.ctypes.data, array.dtype.str, layout
        if key not in self._arrays:
            words = re.findall("[A-Za-z0-9]+", place)[1:][-4:]
            name = "_".join([*words, str(len(self._arrays))])
            stored = np.ascontiguousarray(array)
            known_to_netcdf = array.dtype.kind in "iu" or array.dtype.char in "fd"
            plain = known_to_netcdf and array.dtype.isnative
            self.variables[name] = stored if plain else stored.view(np.uint8)
            self._arrays[key] = name, array
        return node | {"variable": self._arrays[key][0]}


def _state(value: Estimator | Record) -> dict[str, Any]:
    if isinstance(value, Record):
        return Record.__getstate__(value)
    return {
        name: item
        for name, item in vars(value).items()
        if not isinstance(getattr(type(value), name, None), functools.cached_property)
    }


class Builder:
    """Rebuilds what a `Describer` described."""

    def __init__(self, read_variable: Callable[[str], np.ndarray]) -> None:
        self._read_variable = functools.cache(read_variable)
        self._objects: dict[int, Any] = {}

    def build(self, node: Any) -> Any:
        """The value that `node` describes."""
        if isinstance(node, list):
            return [self.build(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["type"]:
            case "tuple":
                return tuple(self.build(node["items"]))
            case "dict":
                return dict(self.build(node["items"]))
            case "scalar":
                return self.build(node["array"])[()]
            case "transposed":
                return self.build(node["array"]).T
            case "array":
                return self._build_array(node)
            case "reference":
                return self._objects[node["number"]]
            case "object":
                return self._build_object(node)
            case "pipeline":
                return _pipeline_class()(self.build(node["steps"]))
        raise ValueError(node["type"])

    def _build_array(self, node: dict[str, Any]) -> np.ndarray:
        dtype = np.dtype(node["dtype"])
        if "items" in node and dtype.itemsize <= 1 << 20:
            flat = np.fromiter(self.build(node["items"]), dtype)
        elif dtype.kind in _RAW_KINDS:
            flat = self._read_variable(node["variable"]).reshape(-1).view(dtype)
        else:
            raise TypeError(dtype)
        return flat.reshape(node["shape"])

    def _build_object(self, node: dict[str, Any]) -> Any:
        kind = find_class(node["class"])
        if kind is None:
            raise GmdbookError(
                f"it holds a {node['class']!r}, which this gmdbook does not have. "
                "If a newer one wrote it, upgrade gmdbook"
            )
        state = {name: self.build(item) for name, item in node["state"].items()}
        value: Any
        if issubclass(kind, Value):
            value = kind(**state)  # This checks the settings.
        else:
            value = object.__new__(kind)
            vars(value).update(_defaults(kind, state) | state)
        self._objects[node["number"]] = value
        return value


def _defaults(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """The parameters or fields that a class has gained since the file was written."""
    parameters = inspect.signature(kind).parameters
    if dataclasses.is_dataclass(kind) and state.keys() - {f.name for f in dataclasses.fields(kind)}:
        raise KeyError(kind.__name__)
    missing = {name: each.default for name, each in parameters.items() if name not in state}
    if any(default is inspect.Parameter.empty for default in missing.values()):
        raise KeyError(kind.__name__)
    return missing

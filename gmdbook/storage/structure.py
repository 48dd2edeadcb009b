"""Turning an estimator into JSON and arrays of numbers, and back.

None, booleans, numbers, text and lists stand for themselves. Anything else is a JSON object with
a ``type``. An object is its class's tag and the state that its ``__getstate__`` gives. One that
occurs again is a reference to its first place.
"""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from gmdbook.errors import GmdbookError
from gmdbook.storage.registry import full_name, tag_of, tagged
from gmdbook.values import Record, Value

_RAW_KINDS = "biufcSMm"
#: A netCDF variable costs about a kilobyte, so up to this many numbers go into the JSON.
_FEW_NUMBERS = 32
#: Pixels from 8-bit files are whole numbers, or those divided by 255.
_BYTE_DIVISORS = (1, 255)
#: Arrays are tried as bytes in pieces of this many numbers, so that others fail at once.
_PIECE = 1 << 16


class Describer:
    """Describes values in JSON, and collects their arrays as `variables` that netCDF can hold."""

    def __init__(self) -> None:
        self.variables: dict[str, np.ndarray] = {}
        # The described things are kept, so that their addresses stay theirs.
        self._arrays: dict[tuple, tuple[dict[str, Any], np.ndarray]] = {}
        self._objects: dict[int, tuple[int, Any]] = {}
        self._unfinished: set[int] = set()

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
        if tag := tag_of(kind):
            return self._describe_object(value, tag, place)
        if kind is Pipeline:
            return {"type": "pipeline", "steps": self.describe(value.steps, f"{place}.steps")}
        named = callable(value) and hasattr(value, "__name__")
        if named and (tag := tag_of(value)):
            return {"type": "function", "tag": tag}
        unknown = value if named else kind
        raise GmdbookError(
            f"Cannot save {place}: it is {'' if named else 'a '}{full_name(unknown)}, which is not "
            f"registered. Call gb.register({unknown.__name__}) before saving and before loading."
        )

    def _describe_object(self, value: Any, tag: str, place: str) -> dict[str, Any]:
        if id(value) in self._unfinished:
            raise GmdbookError(f"Cannot save {place}: it is a part of itself.")
        if id(value) in self._objects:
            return {"type": "reference", "number": self._objects[id(value)][0]}
        fields = value.__getstate__() or {}
        if not isinstance(fields, dict):
            raise GmdbookError(f"Cannot save {place}: its __getstate__ must give a dict.")
        number = len(self._objects)
        self._objects[id(value)] = number, value
        self._unfinished.add(id(value))
        state = {name: self.describe(item, f"{place}.{name}") for name, item in fields.items()}
        self._unfinished.remove(id(value))
        return {"type": "object", "tag": tag, "number": number, "state": state}

    def _describe_array(self, array: np.ndarray, place: str) -> dict[str, Any]:
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            return {"type": "transposed", "array": self._describe_array(array.T, place)}
        node: dict[str, Any] = {"type": "array", "dtype": array.dtype.str, "shape": array.shape}
        few = array.size <= _FEW_NUMBERS and array.dtype.kind in "biuf" and array.itemsize <= 8
        if few or array.dtype.kind in "UO" or array.size == 0:
            return node | {"items": self.describe(array.ravel().tolist(), place)}
        # Reshaped views of one array are one variable.
        layout = array.size if array.flags.c_contiguous else (array.shape, array.strides)
        key = array.ctypes.data, array.dtype.str, layout
        if key not in self._arrays:
            words = re.findall("[A-Za-z0-9]+", place)[1:][-4:]
            name = "_".join([*words, str(len(self._arrays))])
            self.variables[name], coding = _as_variable(np.ascontiguousarray(array))
            self._arrays[key] = {"variable": name} | coding, array
        return node | self._arrays[key][0]


def _as_variable(array: np.ndarray) -> tuple[np.ndarray, dict[str, int]]:
    """`array` in a type that netCDF has, and how it was made smaller without loss, if at all."""
    if not array.dtype.isnative or not (array.dtype.kind in "iu" or array.dtype.char in "fd"):
        return array.reshape(array.shape or -1).view(np.uint8), {}
    for divisor in _BYTE_DIVISORS if array.dtype.kind == "f" else ():
        flat, codes = array.reshape(-1), np.empty(array.size, np.uint8)
        for start in range(0, array.size, _PIECE):
            part = slice(start, start + _PIECE)
            with np.errstate(invalid="ignore", over="ignore"):
                codes[part] = np.rint(flat[part] * divisor)
            if np.divide(codes[part], divisor, dtype=array.dtype).tobytes() != flat[part].tobytes():
                break
        else:
            return codes.reshape(array.shape), {"divisor": divisor}
    return array, {}


def build_object(node: dict[str, Any], build: Callable[[Any], Any]) -> Any:
    """The object that `node` describes. `build` gives the value of a field."""
    return restore(node["tag"], {name: build(item) for name, item in node["state"].items()})


class Builder:
    """Rebuilds what a `Describer` described. An older format brings its own `build_object`."""

    def __init__(
        self, read_variable: Callable[[str], np.ndarray], build_object: Callable[..., Any]
    ) -> None:
        @functools.cache
        def read_flat(name: str, dtype: np.dtype, divisor: int | None) -> np.ndarray:
            flat = read_variable(name).reshape(-1)
            return flat.view(dtype) if divisor is None else np.divide(flat, divisor, dtype=dtype)

        self._read_flat, self._build_object = read_flat, build_object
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
                self._objects[node["number"]] = value = self._build_object(node, self.build)
                return value
            case "function":
                return tagged(node["tag"])
            case "pipeline":
                return Pipeline(self.build(node["steps"]))
        raise ValueError(node["type"])

    def _build_array(self, node: dict[str, Any]) -> np.ndarray:
        dtype = np.dtype(node["dtype"])
        if "items" in node and 0 <= dtype.itemsize <= 1 << 20:
            flat = np.fromiter(self.build(node["items"]), dtype)
        elif dtype.kind in _RAW_KINDS:
            flat = self._read_flat(node["variable"], dtype, node.get("divisor"))
        else:
            raise TypeError(dtype)
        return flat.reshape(node["shape"])


def restore(tag: str, state: dict[str, Any]) -> Any:
    """An object of the class with `tag`. Parameters that `state` lacks get their defaults."""
    kind = tagged(tag)
    if issubclass(kind, Value):
        derived = {field.name for field in dataclasses.fields(kind) if not field.init}
        return kind(**{name: state[name] for name in state.keys() - derived})  # This checks them.
    value = object.__new__(kind)
    if issubclass(kind, Record | BaseEstimator):
        parameters = inspect.signature(kind).parameters.values()
        defaults = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        state = defaults | state
    if issubclass(kind, Record) and state.keys() != {f.name for f in dataclasses.fields(kind)}:
        raise KeyError(tag)
    getattr(value, "__setstate__", vars(value).update)(state)
    return value

"""Reading format 1. No other code knows its names."""

from collections.abc import Callable
from typing import Any

from gmdbook.storage.structure import restore

#: For each class of format 1, the fields that have another name now. None drops a field unread.
_RENAMED: dict[str, dict[str, str | None]] = {
    "InvariantClassifier": {"ensemble_": None, "log_priors_": None, "working_shape_": None},
}


def upgrade(node: dict[str, Any], build: Callable[[Any], Any]) -> Any:
    """Today's object for a format-1 `node`. `build` gives the value of a field, upgraded in turn.

    A class's name in format 1 is its tag. A field that was added since gets its default.
    """
    tag = node["class"]
    renamed = _RENAMED.get(tag, {})
    fields = ((renamed.get(old, old), item) for old, item in node["state"].items())
    state = {name: build(item) for name, item in fields if name is not None}
    if tag == "InvariantClassifier" and "training_" in state:
        # Its method has changed, so it is derived again from the images that it kept.
        return restore(tag, state).refit()
    return restore(tag, state)

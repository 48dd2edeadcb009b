"""The package's error class, and the checks of arguments that raise it."""

import math
import os
from collections.abc import Collection
from numbers import Integral, Real
from pathlib import Path
from typing import Any


class GmdbookError(ValueError):
    """Input that gmdbook cannot use. The message names the file or argument, and what to change."""

    def _render_traceback_(self) -> list[str]:
        # A notebook shows these lines in place of a traceback, which would bury the advice.
        lines = [f"{type(self).__name__}: {self}"]
        missing = self.__cause__.filename if isinstance(self.__cause__, FileNotFoundError) else None
        if isinstance(missing, str) and not Path(missing).is_absolute():
            lines.append(f"It was looked for at {Path(missing).absolute()}.")
        return lines


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a `value` that is not one of `choices`."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        listed = ", ".join(map(repr, choices))
        raise GmdbookError(f"{name} must be one of {listed}; got {value!r}.")


def check_path(name: str, value: Any) -> Path:
    """Return `value` as a path with ``~`` expanded, or refuse something that is no path."""
    if not isinstance(value, str | os.PathLike):
        raise GmdbookError(f"{name} must name a file or folder; got {type(value).__name__}.")
    # Unlike Path's own method, this leaves a name such as "~$labels.csv" alone.
    expanded = os.path.expanduser(value)  # noqa: PTH111
    return value if isinstance(value, Path) and expanded == str(value) else Path(expanded)


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return `value` as an int, or refuse it if it is not a whole number in the range."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    limit = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    raise GmdbookError(f"{name} must be a whole number {limit}; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
) -> float:
    """Return `value` as a float, or refuse it if it is not a finite number in the range."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if (
        math.isfinite(number)
        and (least is None or number >= least)
        and (above is None or number > above)
        and (most is None or number <= most)
    ):
        return number
    limits = {"at least": least, "above": above, "at most": most}
    wanted = "".join(f", {word} {limit:g}" for word, limit in limits.items() if limit is not None)
    raise GmdbookError(f"{name} must be a finite number{wanted}; got {value!r}.")

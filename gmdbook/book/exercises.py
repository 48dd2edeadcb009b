"""Telling a reader whether an answer, or a method built by hand, is right."""

import dataclasses
import html
from typing import Any

import numpy as np

_COLOURS = {True: "#009E73", False: "#D55E00", None: "#888888"}


@dataclasses.dataclass(frozen=True, repr=False)
class Verdict:
    """What a check found. `right` is None while there is no answer."""

    right: bool | None
    message: str

    def __repr__(self) -> str:
        return self.message

    def _repr_html_(self) -> str:
        style = f"border-left: 4px solid {_COLOURS[self.right]}; padding-left: 8px"
        return f'<p role="status" style="{style}">{html.escape(self.message)}</p>'


def check_answer(answer: Any, expected: Any, tolerance: float = 1e-3, hint: str = "") -> Verdict:
    """Say whether `answer` is right. A wrong or missing one raises nothing, so Run All goes on.

    An answer is missing if it is ``...``, or None, which a function whose body is ``...`` returns.
    `expected` is text, a number, an array or a tuple of these, or else a function that takes the
    answer and says whether it is right. Numbers may be off by `tolerance` times the largest
    expected one. `hint` is shown after a wrong answer.

    >>> check_answer(..., 4)
    Not answered yet.
    >>> check_answer([1, 2.0001], [1, 2])
    Right.
    >>> check_answer(3, lambda count: count % 2 == 0, hint="Try an even number.")
    Not right yet. Try an even number.
    """
    parts = answer if isinstance(answer, tuple) else (answer,)
    if any(part is None or part is ... for part in parts):
        return Verdict(None, "Not answered yet.")
    try:
        if callable(expected):
            fault = "" if expected(answer) else "."
        else:
            fault = _difference(answer, expected, tolerance)
    except (TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
        fault = f": the check could not use it ({error})."
    if fault:
        return Verdict(False, f"Not right yet{fault} {hint}".strip())
    return Verdict(True, "Right.")


def check_against_library(by_hand: Any, by_library: Any, tolerance: float = 1e-3) -> Verdict:
    """Assert that a chapter's own few lines give what the library gives, and say how closely.

    >>> check_against_library([1.0, 2.0001], [1.0, 2.0])
    By hand and by the library agree: values up to 2 differ by less than 0.1% of that.
    """
    mine, theirs = np.asarray(by_hand, float), np.asarray(by_library, float)
    if fault := _difference(mine, theirs, tolerance):
        gap = f" The largest gap is {np.abs(mine - theirs).max():.3g}." if fault == "." else ""
        raise AssertionError(f"The result by hand is not the library's{fault}{gap}")
    return Verdict(
        True,
        f"By hand and by the library agree: values up to {np.abs(theirs).max():.3g} differ by "
        f"less than {100 * tolerance:g}% of that.",
    )


def _difference(answer: Any, expected: Any, tolerance: float) -> str:
    """The end of a sentence that says how `answer` is wrong, or "" if it is right."""
    if isinstance(expected, tuple):
        if len(answer) != len(expected):
            return f": it should have {len(expected)} parts."
        faults = (_difference(*pair, tolerance) for pair in zip(answer, expected, strict=True))
        return next(filter(None, faults), "")
    given, wanted = np.asarray(answer), np.asarray(expected)
    if given.shape != wanted.shape:
        return f": its shape is {given.shape}, and should be {wanted.shape}."
    if wanted.dtype.kind != "f":
        if wanted.dtype.kind in "iu":
            return "" if np.allclose(given, wanted, rtol=0, atol=tolerance) else "."
        return "" if np.array_equal(given, wanted) else "."
    allowed = tolerance * (np.abs(wanted[np.isfinite(wanted)]).max(initial=0) or 1)
    return "" if np.allclose(given, wanted, rtol=0, atol=allowed) else "."

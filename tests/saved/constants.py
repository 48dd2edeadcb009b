"""Which module constants a loaded model reads while it answers, and so could move its answers.

The calls are traced, and followed into compiled loops. Unlike a comparison of answers, this does
not depend on a small model being sensitive to a constant.
"""

import functools
import inspect
import re
import sys
import types

import numpy as np

#: These change speed, and answers only by rounding.
EXEMPT = ("gmdbook.compute.", "gmdbook.storage.")


def constants_read(work, compiled_only=False, package="gmdbook."):
    """The numeric constants of `package` that ``work()`` can read on this thread, by full name."""
    called, found, seen = {}, {}, set()

    def note(frame, event, _):
        # The body of a module or class runs on import, and gives no more than defaults.
        if event == "call" and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            called[frame.f_code] = frame.f_globals

    def follow(code, names, counts):
        if (code, counts) in seen or not names.get("__name__", "").startswith(package):
            return
        seen.add((code, counts))
        modules = (names[n] for n in code.co_names if inspect.ismodule(names.get(n)))
        for scope in (names, *(vars(m) for m in modules if m.__name__.startswith(package))):
            for name in scope.keys() & code.co_names:
                if hasattr(scope[name], "py_func"):
                    follow(scope[name].py_func.__code__, scope[name].py_func.__globals__, True)
                elif counts and name.isupper() and (value := as_numbers(scope[name])) is not None:
                    found[f"{home(name, scope, package)}.{name}"] = value
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                follow(inner, names, counts)

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    for code, names in called.items():
        follow(code, names, not compiled_only)
    return {name: found[name] for name in sorted(found) if not name.startswith(EXEMPT)}


def as_numbers(value):
    """`value` as JSON holds it, or None if there is no number in it."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [each for each in map(as_numbers, value) if each is not None] or None
    # Twelve digits leave out how a platform rounds a logarithm.
    return float(f"{value:.12g}") if isinstance(value, int | float) else None


def home(name, scope, package):
    """The module that defines `name`, which `scope` may have imported."""
    ours = [module for module in sys.modules if module.startswith(package)]
    for module in (scope["__name__"], *sorted(ours)):
        if vars(sys.modules[module]).get(name) is scope[name] and name in assigned(module):
            return module
    return scope["__name__"]


@functools.cache
def assigned(module):
    targets = re.findall(
        r"^([\w, ]+)(?::[^=\n]+)? = ", inspect.getsource(sys.modules[module]), re.M
    )
    return {name for names in targets for name in names.split(", ")}

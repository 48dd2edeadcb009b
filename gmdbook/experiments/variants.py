"""A recipe on another corpus, or with another distance."""

import ast
import contextvars
import dataclasses
import importlib
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sklearn.base import clone

from gmdbook import datasets
from gmdbook.datasets.corpora import substituted
from gmdbook.distances.base import check_distance
from gmdbook.distances.distortion import Distortion
from gmdbook.distances.euclidean import Cosine, Euclidean
from gmdbook.distances.shift_manifold import ShiftManifold
from gmdbook.distances.tangent import Tangent
from gmdbook.errors import GmdbookError
from gmdbook.experiments.declaration import Cell, Recipe, Step

_DISTANCES = {kind.__name__.lower(): kind for kind in (Cosine, Distortion, ShiftManifold, Tangent)}
#: The running step's other distance, and a list to which `adapted` adds the models that took it.
_replacement: contextvars.ContextVar[tuple[Any, list[Any]] | None]
_replacement = contextvars.ContextVar("replacement", default=None)


def adapted(model: Any) -> Any:
    """`model`, with the distance that the user asked for in place of each plain Euclidean one."""
    if (replacement := _replacement.get()) is None:
        return model
    distance, changed = replacement
    settings = model.get_params().items()
    names = [name for name, value in settings if type(value) is Euclidean and value == Euclidean()]
    if not names:
        return model
    changed.append(model)
    return clone(model).set_params(**dict.fromkeys(names, distance))


def variant(recipe: Recipe, corpus: Any = None, distance: Any = None) -> Recipe:
    """`recipe` under a name of its own, on another `corpus` or with another `distance`.

    A changed cell loses its published figure and its note, which speak of the original.
    """
    name, title, corpora = recipe.name, recipe.title, recipe.corpora
    if corpus is not None:
        if len(corpora) != 1:
            raise GmdbookError(f"{name} does not use just one corpus, so it cannot take another.")
        if corpus not in datasets.names() and not Path(corpus).is_dir():
            known = ", ".join(datasets.names())
            raise GmdbookError(f"The corpus {str(corpus)!r} is no folder, nor one of {known}.")
        corpus = corpus if corpus in datasets.names() else Path(corpus).resolve()
        shown, corpora = Path(corpus).name, (corpus,) if isinstance(corpus, str) else ()
        name, title = f"{name}-on-{_slug(shown, corpus)}", f"{title}; here on {shown}"
    if distance is not None:
        if not recipe.any_distance:
            raise GmdbookError(
                f"{recipe.name} has no Euclidean distance to replace. `gmdbook reproduce --list` "
                "marks the recipes that have."
            )
        check_distance(distance)
        shown = getattr(distance, "__name__", repr(distance))
        name, title = f"{name}-with-{_slug(shown, shown)}", f"{title}; with {shown}"

    def changed(step: Step) -> Step:
        def run(**point: Any) -> list[Cell]:
            return list(_changed_cells(step, point, corpus, distance))

        return run

    other = Recipe(name, title, corpora, recipe.stand_in_for if corpus is None else "", recipe.note)
    other.runs = [(changed(step), point) for step, point in recipe.runs]
    return other


def _slug(shown: str, source: object) -> str:
    """Part of a file's name. A checksum keeps apart two folders or distances that read alike."""
    words = re.sub(r"[^a-z0-9]+", "-", shown.lower()).strip("-")[:40]
    checksum = zlib.crc32(str(source).encode(errors="replace")) % 16**4
    return words if words == str(source).lower().removesuffix("()") else f"{words}-{checksum:04x}"


def _changed_cells(step: Step, point: dict[str, Any], corpus: Any, distance: Any) -> Iterator[Cell]:
    changed: list[Any] = []
    token = _replacement.set(None if distance is None else (distance, changed))
    try:
        with substituted(corpus):
            measured = step(**point)
            for cell in [measured] if isinstance(measured, Cell) else measured:
                if changed or corpus is not None:
                    note = "With the other distance in place of the Euclidean." if changed else ""
                    cell = dataclasses.replace(cell, published=None, note=note)
                yield cell
    except AttributeError as error:
        if corpus is None or not re.search(r"'Dataset' .* '(group|pose)'", str(error)):
            raise
        raise GmdbookError(f"This recipe needs the poses or groups that {corpus} lacks.") from error
    finally:
        _replacement.reset(token)


def parse_distance(text: str) -> Any:
    """The distance that `text` writes out, or the one that ``module:name`` points to.

    >>> parse_distance("tangent"), parse_distance("Distortion(2, context=1)").context
    (Tangent(), 1)
    """
    try:
        if match := re.fullmatch(r"([\w.]+):(\w+)", text):
            return getattr(importlib.import_module(match[1]), match[2])
        call: Any = ast.parse(text if "(" in text else f"{text}()", mode="eval").body
        kind = _DISTANCES[ast.unparse(call.func).lower().removeprefix("gb.")]
        named = {each.arg: ast.literal_eval(each.value) for each in call.keywords}
        return kind(*map(ast.literal_eval, call.args), **named)
    except GmdbookError:
        raise
    except (ImportError, AttributeError, SyntaxError, KeyError, ValueError, TypeError) as error:
        raise GmdbookError(
            f"{text!r} is no distance. Write one of {', '.join(_DISTANCES)}, with any arguments as "
            'in "Distortion(r=2)", or MODULE:NAME for one of your own on the PYTHONPATH.'
        ) from error

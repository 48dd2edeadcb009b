"""Pages of HTML that need no other file, and in which users' text stays text."""

import base64
import dataclasses
import functools
import io
import re
from typing import Any

import jinja2
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from gmdbook.atomic import replacing
from gmdbook.errors import check_path
from gmdbook.io.reading import PathLike


@dataclasses.dataclass(frozen=True)
class Page:
    """A page that a notebook shows when it is a cell's last value, and that `save` writes."""

    title: str
    body: Markup = dataclasses.field(repr=False)

    def save(self, path: PathLike) -> None:
        """Write the page as one file, which can be read offline, on a phone and in print."""
        document = _templates().get_template("document.html").render(page=self)
        with replacing(check_path("path", path)) as file:
            file.write(document.encode())

    def _repr_html_(self) -> str:
        return str(self.body)


def render_body(template: str, **context: Any) -> Markup:
    """Fill a file of ``templates/`` that extends ``page.html``. Every value is escaped."""
    text = _templates().get_template(template).render(**context)
    # A file's name may hold bytes that are no letters.
    return Markup(text.encode(errors="replace").decode())


def figure_uri(figure: Figure) -> str:
    """A figure as a ``data:`` address, at a resolution that suits a phone and a printer."""
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=180, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"


def percent(value: float) -> str:
    """A rate in per cent, with no more digits than are worth reading.

    >>> percent(4.26), percent(97.0), percent(0.04), percent(float("nan"))
    ('4.3%', '97%', '0.04%', '–')
    """
    if value != value:
        return "–"
    digits = 2 if 0 < min(value, 100 - value) < 0.1 else 1
    return f"{round(value, digits):g}%"


def _breakable(text: object) -> Markup:
    """Escaped `text` that may wrap after the marks that join words in names of files."""
    return Markup("<wbr>").join(map(escape, re.split(r"(?<=[_/\\])(?![_/\\])", str(text))))


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gmdbook.plots"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "thousands": "{:,}".format, "name": _breakable}
    return environment

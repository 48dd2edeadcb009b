"""The picture that a saved notebook shows in place of a live widget.

A widget dies with its kernel, and JupyterLab then shows an error where it stood. So a widget is
displayed together with a second output, its still. While the widget lives, a style inside it hides
the still. Afterwards a style inside the still hides the error.
"""

import base64
import html
import re
import secrets
from typing import Any

import ipywidgets
from IPython.display import display, update_display

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
_HIDE_DEAD_WIDGET = (
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child .gmdbook-still)"
    ":not(:has(.gmdbook-live)) {display: none}</style>"
)
_PICTURE = re.compile(r'<img [^>]*src="data:image/png;base64,([^"]*)">')


class Still:
    """The still of one widget. Put `cover` among the widget's children.

    Call `update` whenever the widget changes, and `display` from its ``_ipython_display_``.
    """

    def __init__(self) -> None:
        self._name = f"gmdbook-{secrets.token_hex(6)}"
        self._bundle: dict[str, str] = {}
        self._displayed = False
        rule = f"<style>.{self._name} {{display: none}}</style>"
        self.cover = ipywidgets.HTML(rule, layout={"display": "none"})
        self.cover.add_class("gmdbook-live")

    def update(self, png: bytes | None, settings: str, footer: str = "") -> None:
        """Keep a picture, a line of text on the controls' values, and any text under them."""
        alt = f"Live panel: {settings}"
        source = f"data:image/png;base64,{base64.b64encode(png or b'').decode()}"
        picture = f'<img alt="{html.escape(alt)}" src="{source}">' if png else ""
        caption = html.escape(f"A still picture{f' ({settings})' * bool(settings)}.")
        below = (
            f'<pre style="white-space: pre-wrap; word-break: normal">{html.escape(footer)}</pre>'
            if footer
            else ""
        )
        self._bundle = {
            "text/plain": alt,
            "text/html": f'{_HIDE_DEAD_WIDGET}<div class="gmdbook-still {self._name}">{picture}'
            f'{below}<p class="tex2jax_ignore"><i>{caption} Run the cell in JupyterLab to use the '
            "controls.</i></p></div>",
        }
        if self._displayed:
            update_display(self._bundle, raw=True, display_id=self._name)

    def display(self, widget: ipywidgets.Widget) -> None:
        """Show `widget` in the running cell, followed by the still."""
        view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
        display({WIDGET_VIEW: view, "text/plain": ""}, raw=True)
        display(self._bundle, raw=True, display_id=self._name)
        self._displayed = True


def freeze(notebook: Any) -> None:
    """Take the widgets out of `notebook`, and turn each still into a picture and a caption.

    That form is for readers without a kernel: the stored chapters, and the static book.
    """
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [part for output in cell.outputs for part in _frozen(output)]


def _frozen(output: Any) -> list[Any]:
    from nbformat.v4 import new_output

    if "data" not in output:
        return [output]
    data = output.data
    data.pop(WIDGET_VIEW, None)
    if not data.get("text/html", "").startswith(_HIDE_DEAD_WIDGET):
        return [output] if any(data.values()) else []
    page = data["text/html"].removeprefix(_HIDE_DEAD_WIDGET)
    bundles = [
        {"image/png": png, "text/plain": data["text/plain"]} for png in _PICTURE.findall(page)
    ]
    caption = re.sub(r'^<div class="[^"]*">', "<div>", _PICTURE.sub("", page))
    return [new_output("display_data", each) for each in [*bundles, {"text/html": caption}]]

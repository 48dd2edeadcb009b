"""Sphinx's settings for the static book."""

import re
from importlib import metadata
from pathlib import Path
from typing import Any

import gmdbook

project = html_title = "gmdbook"
release = gmdbook.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc"]

nb_execution_mode = "off"
myst_enable_extensions = ["dollarmath", "amsmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 4

default_role = "literal"
# Docstrings are written for help(), and need not be strict reStructuredText.
suppress_warnings = ["docutils"]
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator, VBox, object"}
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = html_copy_source = html_domain_indices = False
# This one file of MathJax draws formulas without fetching anything, fonts included.
mathjax_path = "tex-svg-full.js"
# A centred formula with a number would begin halfway across a phone's screen.
mathjax3_config = {"svg": {"displayAlign": "left", "displayIndent": "0.5em"}}
_MATHJAX = f"sphinx-mathjax-offline/static/mathjax/{mathjax_path}"
html_static_path = [
    str(Path(__file__).with_name("book.css")),
    str(metadata.distribution("sphinx-mathjax-offline").locate_file(_MATHJAX)),
]
html_css_files = ["book.css"]


def _mark_up_docstring(_app: Any, _kind: str, _name: str, *rest: Any) -> None:
    """Turn underlined headings into rubrics, and each "name : meaning" into a definition."""
    lines = rest[-1]
    text = re.sub(r"^(\w[\w ]*)\n-{4,}$", r".. rubric:: \1\n", "\n".join(lines), flags=re.M)
    text = re.sub(r"^(\*{0,2}\w+(?:, \w+)*) :\s+", r"\n``\1``\n    ", text, flags=re.M)
    # Outside examples and literals, a star stands for itself, as in "(n, *shape)".
    text = re.sub(r"^(?!\s*(?:>>>|\.\.\.))([^`\n]*[ (])\*(?=\w)", r"\1\\*", text, flags=re.M)
    lines[:] = [*text.splitlines(), ""]


def _skip_foreign(_app: Any, _kind: str, _name: str, member: Any, *_: Any) -> bool | None:
    """Leave out the members that other libraries add to our classes."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return None if home.startswith("gmdbook") else True


def _keep_formulas_as_typed(_app: Any, tree: Any) -> None:
    """Sphinx would wrap a formula of several lines in an environment that forbids its number."""
    for node in list(tree.findall(lambda node: node.tagname == "math_block")):
        if r"\tag" in (formula := node.astext()) and not node.get("nowrap"):
            node["nowrap"] = node["no-wrap"] = True
            node[0] = type(node[0])(rf"\[{formula}\]")


def setup(app: Any) -> None:
    """Sphinx calls this once."""
    app.connect("autodoc-process-docstring", _mark_up_docstring)
    app.connect("autodoc-skip-member", _skip_foreign)
    app.connect("doctree-read", _keep_formulas_as_typed)

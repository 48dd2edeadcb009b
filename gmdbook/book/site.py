"""The book as static HTML, made from the outputs that the chapters store."""

import html
import re
from pathlib import Path
from typing import Any

from gmdbook.book.lab import chapter_files
from gmdbook.errors import GmdbookError

_TEMPLATE = """
{%- extends "lab/index.html.j2" -%}
{%- block html_head_js -%}{%- endblock html_head_js -%}
{%- block html_head_js_mermaidjs -%}{%- endblock html_head_js_mermaidjs -%}
{%- block extra_css %}
<meta name="generator" content="gmdbook">
<style>
  body.jp-Notebook { max-width: 920px; margin: 0 auto; }
  nav { display: flex; justify-content: space-between; gap: 2em; padding: 1em; }
  nav a { color: var(--jp-content-link-color); font-family: var(--jp-content-font-family); }
  figure { margin: 0; }
  summary { cursor: pointer; }
</style>
{% endblock extra_css -%}
{%- block data_png scoped %}
{%- set text = output.data["text/plain"] %}
<figure class="jp-RenderedImage jp-OutputArea-output">
<img alt="{{ text | escape_html }}" src="data:image/png;base64,{{ output.data['image/png'] }}">
{%- if text.startswith("Live panel") %}
<figcaption><i>{{ text | escape_html }}. Run <code>gmdbook lab</code> to use it.</i></figcaption>
{%- endif %}
</figure>
{% endblock data_png -%}
{%- block body_header %}{{ super() }}{{ resources.navigation | safe }}{% endblock body_header -%}
{%- block body_footer %}{{ resources.navigation | safe }}{{ super() }}{% endblock body_footer -%}
"""
_CONTENTS = """# gmdbook

Recognising images in spite of shifts, slant, size and local distortion.
Here each panel is a picture; `gmdbook lab` opens the same chapters with their controls.

"""


def build_site(output: Path) -> Path:
    """Write one page a chapter into the folder `output`. Return the path of the contents page.

    Pages of an earlier build are replaced; any other file of the same name is refused.
    """
    import nbformat
    from nbconvert import HTMLExporter

    notebooks = {f"{path.stem}.html": nbformat.read(path, 4) for path in chapter_files()}
    titles = {name: _title(notebook) for name, notebook in notebooks.items()}
    listing = "".join(f"- [{title}]({name})\n" for name, title in titles.items())
    contents = nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(_CONTENTS + listing)])
    notebooks, titles = {"index.html": contents} | notebooks, {"index.html": "Contents"} | titles
    for target in (output / name for name in notebooks):
        if target.exists() and b'content="gmdbook"' not in target.read_bytes():
            raise GmdbookError(f"{target} is not a page of the book: choose another folder.")

    exporter = HTMLExporter(
        raw_template=_TEMPLATE, exclude_input_prompt=True, exclude_output_prompt=True
    )
    output.mkdir(parents=True, exist_ok=True)
    for name, notebook in notebooks.items():
        for cell in notebook.cells:
            cell.source = re.sub(r"(\]\(\w+)\.ipynb", r"\1.html", cell.source)
        resources = {"metadata": {"name": titles[name]}, "navigation": _navigation(name, titles)}
        page, _ = exporter.from_notebook_node(notebook, resources)
        (output / name).write_text(page, encoding="utf-8")
    return output / "index.html"


def _title(notebook: Any) -> str:
    return notebook.cells[0].source.partition("\n")[0].lstrip("# ")


def _navigation(name: str, titles: dict[str, str]) -> str:
    names = list(titles)
    place = names.index(name)
    links = dict.fromkeys([names[max(place - 1, 0)], names[0], *names[place + 1 : place + 2]])
    anchors = (f'<a href="{to}">{html.escape(titles[to])}</a>' for to in links if to != name)
    return f"<nav>{''.join(anchors)}</nav>"

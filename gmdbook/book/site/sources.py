"""Laying out what Sphinx reads: chapters, manual, API reference and the table of contents."""

import inspect
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import gmdbook as gb
from gmdbook.book.lab import bundled_folder
from gmdbook.book.stills import freeze
from gmdbook.errors import GmdbookError

#: The parts of the book. A notebook belongs to the first whose pattern its name begins with.
_PARTS = {
    "Start": r"00_",
    "Part I: the papers": r"(0\d|1[0-2])_",
    "Part II: your own images": r"\d\d_",
    "Appendices": r"[A-Z]_",
    "Further notebooks": r"",
}
_MANUAL = ("README.md", "docs/*.md", "docs/*.png", "data/README.md", "CHANGELOG.md", "LICENSE")
_FRONT = """# gmdbook

Recognising images in spite of shifts, slant, size and local distortion: a course, and the manual
of the library under it. Here each panel is a picture; `gmdbook lab` opens the same chapters with
their controls.
"""


def write_sources(root: Path, notebooks: list[Path]) -> None:
    """Fill the new folder `root`. It is laid out like the checkout, so links between pages hold."""
    parts: dict[str, list[str]] = {title: [] for title in _PARTS}
    (root / "chapters").mkdir(parents=True)
    for path in notebooks:
        _write_chapter(path, root / "chapters")
        title = next(title for title, pattern in _PARTS.items() if re.match(pattern, path.name))
        parts[title].append(f"chapters/{path.name}")
    _copy_manual(root)
    parts |= _manual_by_task()
    parts["API reference"] = _write_reference(root)
    trees = [
        "\n".join(["```{toctree}", f":caption: '{title}'", ":maxdepth: 1", "", *pages, "```\n"])
        for title, pages in parts.items()
        if pages
    ]
    (root / "index.md").write_text("\n".join([_FRONT, *trees]), "utf-8")


def _write_chapter(path: Path, folder: Path) -> None:
    import nbformat

    try:
        notebook = nbformat.read(path, 4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise GmdbookError(f"{path} is not a notebook: mend it, or move it away.") from error
    freeze(notebook)
    notebook.metadata.setdefault("language_info", {"name": "python", "pygments_lexer": "ipython3"})
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    # Sphinx leaves a page without a title out of the contents.
    if not re.search(r"^# ", prose, re.MULTILINE):
        notebook.cells.insert(0, nbformat.v4.new_markdown_cell(f"# {path.stem}"))
    for link in re.findall(r"!\[[^\]]*\]\(<?([^)>]+)", prose):
        picture, copy = path.parent / unquote(link), (folder / unquote(link)).resolve()
        if copy.is_relative_to(folder.resolve()) and picture.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(picture, copy)
    nbformat.write(notebook, folder / path.name)


def _copy_manual(root: Path) -> None:
    home = bundled_folder()
    names = [path.relative_to(home) for each in _MANUAL for path in home.glob(each)]
    for name in names:
        (root / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(home / name, root / name)


def _manual_by_task() -> dict[str, list[str]]:
    """The README, and the pages under each task of its table. An empty cell continues a task."""
    parts, task = {"Manual": ["README.md"]}, "Manual"
    readme = (bundled_folder() / "README.md").read_text("utf-8")
    table = readme.partition("\n## Documentation")[2]
    for named, links in re.findall(r"^\|([^|]*)\| (\[[^|]*)", table, re.MULTILINE):
        task = named.strip() or task
        parts.setdefault(task, []).extend(re.findall(r"\]\(([^)#]+)", links))
    return parts


def _write_reference(root: Path) -> list[str]:
    """One page for the names of ``gb`` itself, and one for each of its public packages."""
    (root / "reference").mkdir()
    members = [getattr(gb, name) for name in gb.__all__]  # type: ignore[attr-defined]
    pages, described = [], []
    for module in [gb, *filter(inspect.ismodule, members)]:
        title = module.__name__
        lines = [title, "=" * len(title), "", (module.__doc__ or "").partition("\n")[0], ""]
        for name in sorted(vars(module)["__all__"], key=str.lower):
            member = getattr(module, name)
            # A name that two packages offer is described once.
            if callable(member) and member not in described:
                described.append(member)
                kind = "class" if inspect.isclass(member) else "function"
                lines += [f".. auto{kind}:: {title}.{name}", ""]
        pages.append(f"reference/{title}.rst")
        (root / pages[-1]).write_text("\n".join(lines), "utf-8")
    return pages

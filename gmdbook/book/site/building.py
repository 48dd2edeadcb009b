"""Running Sphinx, and moving its pages into a folder without harm to what is there."""

import shutil
import sys
import tempfile
from pathlib import Path

from gmdbook.book.lab import chapter_files
from gmdbook.book.site.sources import write_sources
from gmdbook.errors import GmdbookError, check_path

#: The files of the last build, one per line. Only these are ever replaced or removed.
_LISTING = ".gmdbook-site"


def build_site(output: Path | str, chapters: Path | str | None = None) -> Path:
    """Write the site into the folder `output`. Return the path of its first page.

    `chapters` is a folder of notebooks to use in place of the package's. None is run. The pages
    of an earlier build are replaced; any other file of the same name is refused.
    """
    from sphinx.application import Sphinx
    from sphinx.util.docutils import docutils_namespace

    output = check_path("output", output)
    if output.exists() and not output.is_dir():
        raise GmdbookError(f"{output} is a file. Name a folder to write the site into.")
    _refuse_foreign(output, {"index.html"})
    notebooks = chapter_files() if chapters is None else _notebooks_in(chapters)
    with tempfile.TemporaryDirectory() as scratch, docutils_namespace():
        sources, built, cache = (Path(scratch, name) for name in ("sources", "built", "cache"))
        write_sources(sources, notebooks)
        here = Path(__file__).parent
        Sphinx(sources, here, built, cache, "html", status=None, warning=sys.stderr).build()
        _publish(built, output)
    return output / "index.html"


def _notebooks_in(folder: Path | str) -> list[Path]:
    path = check_path("chapters", folder)
    if not (notebooks := sorted(path.glob("[!.]*.ipynb"))):
        raise GmdbookError(f"There are no notebooks in {path.resolve()}.")
    return notebooks


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def _built_earlier(output: Path) -> set[str]:
    if (output / _LISTING).is_file():
        return set((output / _LISTING).read_text("utf-8").splitlines()) & _files(output)
    # Version 0.1.0 wrote no listing, and signed each page.
    signature = b'<meta name="generator" content="gmdbook">'
    return {page.name for page in output.glob("*.html") if signature in page.read_bytes()}


def _refuse_foreign(output: Path, names: set[str]) -> None:
    for name in sorted(names - _built_earlier(output)):
        if (output / name).exists():
            raise GmdbookError(f"{output / name} is not part of the book: choose another folder.")


def _publish(built: Path, output: Path) -> None:
    earlier, files = _built_earlier(output), _files(built)
    _refuse_foreign(output, files)
    output.mkdir(parents=True, exist_ok=True)
    for name in earlier - files:
        (output / name).unlink()
    # The listing comes first, so that a copy that is cut short can be repeated.
    (output / _LISTING).write_text("\n".join(sorted(files)), "utf-8")
    shutil.copytree(built, output, dirs_exist_ok=True, copy_function=shutil.copyfile)

"""``gmdbook lab`` and ``gmdbook html``."""

from pathlib import Path
from typing import Annotated

import typer


def lab(
    words: Annotated[list[str] | None, typer.Argument(metavar="FOLDER, OPTIONS")] = None,
) -> int:
    """Open the book in JupyterLab.

    The chapters are copied to FOLDER (gmdbook-chapters by default). Those that you edit are kept.
    Options after it, such as --no-browser or --port 8899, go to JupyterLab.
    """
    from gmdbook.book.lab import open_lab

    options = list(words or ())
    folder = Path(options.pop(0)) if options and not options[0].startswith("-") else None
    return open_lab(folder, options)


def html(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")] = Path("site"),
    chapters: Annotated[
        Path | None, typer.Option(help="Use the notebooks in this folder, such as edited chapters.")
    ] = None,
) -> None:
    """Write the book, the manual and the API reference as a static site into FOLDER."""
    from gmdbook.book.site import build_site

    print(build_site(folder, chapters))

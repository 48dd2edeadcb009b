"""``gmdbook lab`` and ``gmdbook html``."""

from pathlib import Path
from typing import Annotated

import typer


def lab(
    words: Annotated[list[str] | None, typer.Argument(metavar="FOLDER, OPTIONS")] = None,
) -> int:
    """Open the book in JupyterLab.

    The chapters are copied to FOLDER (gmdbook-chapters by default), and your edits there are kept.
    Options after it, such as --no-browser or --port 8899, go to JupyterLab.
    """
    from gmdbook.book.lab import open_lab

    options = list(words or ())
    folder = Path(options.pop(0)) if options and not options[0].startswith("-") else None
    return open_lab(folder, options)


def html(folder: Annotated[Path, typer.Argument(metavar="FOLDER")] = Path("site")) -> None:
    """Write the book as static pages into FOLDER."""
    from gmdbook.book.site import build_site

    print(build_site(folder))

"""Giving the reader a copy of the chapters, and opening it in JupyterLab."""

import sys
from collections.abc import Sequence
from pathlib import Path

from gmdbook.atomic import replacing
from gmdbook.errors import GmdbookError

DEFAULT_FOLDER = Path("gmdbook-chapters")


def chapter_files() -> list[Path]:
    """The notebooks that came with the package, in reading order."""
    package = Path(__file__).parents[1]
    bundled = package / "bundled" / "chapters"
    return sorted((bundled if bundled.is_dir() else package.parent / "chapters").glob("*.ipynb"))


def copy_chapters(folder: Path) -> list[Path]:
    """Copy the chapters that `folder` lacks. Return its chapters that differ from the package's."""
    differing = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for source in chapter_files():
            target = folder / source.name
            if not (target.exists() or target.is_symlink()):
                # A copy cut short must not be taken for the reader's edit next time.
                with replacing(target) as file:
                    file.write(source.read_bytes())
            elif not target.is_file() or target.read_bytes() != source.read_bytes():
                differing.append(target)
    except OSError as error:
        raise GmdbookError(f"Cannot copy the chapters to {folder}: {error.strerror}.") from error
    return differing


def open_lab(folder: Path | None = None, jupyter_arguments: Sequence[str] = ()) -> int:
    """Copy the chapters to `folder` and run JupyterLab there. Return its exit status."""
    folder = (folder or DEFAULT_FOLDER).expanduser().resolve()
    kept = copy_chapters(folder)
    print(f"The chapters are in {folder}.", file=sys.stderr)
    if kept:
        names = ", ".join(path.name for path in kept)
        print(f"Kept your {names}. Delete a file to get it afresh.", file=sys.stderr)

    from jupyterlab.labapp import LabApp

    LabApp.launch_instance(
        [
            f"--ServerApp.root_dir={folder}",
            f"--LabApp.default_url=/lab/tree/{chapter_files()[0].name}",
            *jupyter_arguments,
        ]
    )
    return 0

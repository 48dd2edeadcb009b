"""Giving the reader a copy of the chapters, and opening it in JupyterLab."""

import hashlib
import json
import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gmdbook.atomic import write_text
from gmdbook.errors import GmdbookError

DEFAULT_FOLDER = Path("gmdbook-chapters")

#: A copy notes its `_digest` in its metadata. Those made by version 0.1.0 do not, and have these.
_FIRST_DIGESTS = {
    *("aedda313af89", "69ffa2ea21b1", "5fedcf77a9fb", "3fbe9144c8a7", "04d516cbab95"),
    *("6b33d94cdbcf", "c7e4b772e5b4", "b8f0359bc6f7", "11e606db48ee", "7f2c4ad5fdbf"),
    *("d8148f289d39", "78be30618de5", "40db7b5a9494", "299bc97bf781", "cb404ec06806"),
    *("0829af20dc70", "65ed8a310d11"),
}


def bundled_folder() -> Path:
    """The folder that holds chapters/ and docs/: inside the installed package, or the checkout."""
    package = Path(__file__).parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parent


def chapter_files() -> list[Path]:
    """The notebooks that came with the package, in reading order."""
    return sorted((bundled_folder() / "chapters").glob("*.ipynb"))


def _digest(notebook: dict[str, Any]) -> str:
    """A fingerprint of what is typed in the cells. Running and saving a notebook leave it alone."""
    typed = [text for cell in notebook["cells"] if (text := "".join(cell["source"]).strip())]
    return hashlib.sha256(json.dumps(typed).encode()).hexdigest()[:12]


def _unedited_digest(path: Path) -> str | None:
    """The digest of a copy that the reader has not edited, and None for anything else."""
    try:
        notebook = json.loads(path.read_bytes())
        digest, copied = _digest(notebook), notebook["metadata"].get("gmdbook_digest")
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return digest if digest in {copied, *_FIRST_DIGESTS} and not path.is_symlink() else None


def copy_chapters(folder: Path) -> list[Path]:
    """Add the chapters that `folder` lacks, and renew old ones. Return those kept as edited."""
    edited = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GmdbookError(f"Cannot copy the chapters to {folder}: {error.strerror}.") from error
    for source in chapter_files():
        target, notebook = folder / source.name, json.loads(source.read_bytes())
        present, newest = _unedited_digest(target), _digest(notebook)
        if present is None and os.path.lexists(target):
            edited.append(target)
        elif present != newest:
            notebook["metadata"]["gmdbook_digest"] = newest
            write_text(target, json.dumps(notebook, indent=1, ensure_ascii=False) + "\n")
    return edited


def _offer_the_command() -> list[str]:
    """Let cells and terminals find ``gmdbook``. Return the options that JupyterLab needs for it."""
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if os.name == "nt" or sys.stdout.isatty():
        return []
    # Started outside a terminal, JupyterLab would open login shells, which reset the PATH.
    shell = os.environ.get("SHELL") or shutil.which("bash") or "sh"
    return [f"--ServerApp.terminado_settings={ {'shell_command': [shell]}!r}"]


def open_lab(folder: Path | None = None, jupyter_arguments: Sequence[str] = ()) -> int:
    """Copy the chapters to `folder` and run JupyterLab there. Return its exit status."""
    folder = (folder or DEFAULT_FOLDER).expanduser().resolve()
    kept = copy_chapters(folder)
    print(f"The chapters are in {folder}.", file=sys.stderr)
    if kept:
        names = ", ".join(path.name for path in kept)
        print(f"Kept your edits of {names}. Rename a file to get it afresh.", file=sys.stderr)

    from jupyterlab.labapp import LabApp

    LabApp.launch_instance(
        [
            f"--ServerApp.root_dir={folder}",
            f"--LabApp.default_url=/lab/tree/{chapter_files()[0].name}",
            *_offer_the_command(),
            *jupyter_arguments,
        ]
    )
    return 0

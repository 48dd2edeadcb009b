"""Run each chapter, with its solutions, on every corpus that its first cell offers.

python tools/try_corpora.py [NOTEBOOK ...] [--on CORPUS_OR_FOLDER ...]

The chapter's own default is left out, since the tests run that. Nothing is stored.
"""

import argparse
import os
import re
import sys
from pathlib import Path

import nbformat
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from refresh_chapters import CHAPTERS, run
from solutions import proof


def offered(notebook: NotebookNode) -> list[str]:
    """The names in the first code cell's comment ``# or "usps", "mnist"``."""
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    return re.findall(r'"([^"]+)"', first.source.partition("# or ")[2].partition("\n")[0])


def failure(path: Path, corpus: str) -> str:
    """Why the chapter fails on `corpus`, or "" if it runs."""
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("\n".join(proof(notebook))))
    os.environ["GMDBOOK_CORPUS"] = corpus
    try:
        run(notebook)
    except CellExecutionError as error:
        return f"{error.ename}: {error.evalue}"
    return ""


def main(paths: list[Path], corpora: list[str]) -> bool:
    failures = []
    for path in paths:
        for corpus in corpora or offered(nbformat.read(path, 4)):
            failures.append(failure(path, corpus))
            print(f"{path.stem} on {corpus}: {failures[-1] or 'passed'}", flush=True)
    return any(failures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path)
    parser.add_argument("--on", nargs="+", default=[], help="names, or absolute paths of folders")
    given = parser.parse_args()
    sys.exit(main(given.notebooks or sorted(CHAPTERS.glob("*.ipynb")), given.on))

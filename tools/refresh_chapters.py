"""Run chapters on the embedded sample, and store them ready for a commit.

    python tools/refresh_chapters.py [NOTEBOOK ...]

What differs from run to run is removed, and each panel is stored as its picture. The exercises'
solutions are run against their checks, and noted in the last cell's metadata for nbmake to run.
"""

import base64
import hashlib
import io
import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from PIL import Image
from solutions import proof

from gmdbook.book.stills import freeze

CHAPTERS = Path(__file__).parents[1] / "chapters"
LARGEST_BYTES = 600_000
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def with_palette(encoded: str) -> str:
    """A base64 PNG in 128 colours, which takes a third of the room."""
    picture = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
    stream = io.BytesIO()
    picture.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1).save(stream, "png", optimize=True)
    return base64.b64encode(stream.getvalue()).decode()


def tidy(notebook: NotebookNode) -> None:
    """Remove widget state, timings and progress bars, and shrink the pictures."""
    freeze(notebook)
    notebook.metadata = nbformat.from_dict(METADATA)
    for index, cell in enumerate(notebook.cells):
        cell.id = hashlib.sha1(f"{index} {cell.source}".encode()).hexdigest()[:8]
        cell.metadata = {key: cell.metadata[key] for key in cell.metadata.keys() & {"tags"}}
        if cell.cell_type != "code":
            continue
        for output in cell.outputs:
            if "Warning" in output.get("text", ""):
                print(output.text, file=sys.stderr)
            data = output.get("data", {})
            if "image/png" in data:
                data["image/png"] = with_palette(data["image/png"])
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]


def run(notebook: NotebookNode) -> None:
    """Run every cell, in the chapters' folder."""
    NotebookClient(
        notebook,
        kernel_name="python3",
        resources={"metadata": {"path": CHAPTERS}},
        store_widget_state=False,
        coalesce_streams=True,
    ).execute()


def main(paths: list[Path]) -> None:
    # With no corpus in reach, no picture of one can be stored.
    os.environ.update(GMDBOOK_CORPUS="", GMDBOOK_DATA=str(CHAPTERS / "no-corpora"))
    for path in paths:
        notebook, start = nbformat.read(path, 4), time.perf_counter()
        lines = proof(notebook)
        notebook.cells.append(nbformat.v4.new_code_cell("\n".join(lines)))
        run(notebook)
        notebook.cells.pop()
        tidy(notebook)
        if lines:
            notebook.cells[-1].metadata["nbmake"] = {"post_cell_execute": lines}
        nbformat.write(notebook, path)
        size = path.stat().st_size
        print(f"{path.name}: {time.perf_counter() - start:.0f} s, {size // 1000} kB")
        if size > LARGEST_BYTES:
            sys.exit(f"{path.name} is over {LARGEST_BYTES // 1000} kB: use fewer pictures.")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]] or sorted(CHAPTERS.glob("*.ipynb")))

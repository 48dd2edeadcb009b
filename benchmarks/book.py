"""The book: panels, chapters, and the first picture after installation."""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import nbformat
from nbclient import NotebookClient

from benchmarks.harness import Row, benchmark, time_unit
from gmdbook import book
from gmdbook.book.catalogue import find_panels
from gmdbook.book.lab import chapter_files


def _steps(slider: Any) -> Iterator[float]:
    """The time of each of a few steps to positions that the slider has not had."""
    name, step = ("index", 1) if hasattr(slider, "options") else ("value", slider.step)
    start = getattr(slider, name)
    low, high = (0, len(slider.options) - 1) if name == "index" else (slider.min, slider.max)
    for count in (1, 2, -1, -2, 3, 4):
        logarithmic = hasattr(slider, "base")
        value = start * slider.base ** (count * step) if logarithmic else start + count * step
        if logarithmic or low <= value <= high:
            begun = time.perf_counter()
            setattr(slider, name, value)
            yield time.perf_counter() - begun
    setattr(slider, name, start)


@benchmark
def sliders() -> Iterator[Row]:
    """Panels

    The median time from one step of a slider to the encoded picture, for each panel's slowest
    slider, on 2,000 + 500 images of the sample.
    """
    data = book.load_corpus("sample").subset(2000, 500)
    for name, factory in find_panels().items():
        panel = factory(data)
        times = {
            label: statistics.median(_steps(control))
            for label, control in panel.controls.items()
            if "Slider" in type(control).__name__ and not control.disabled
        }
        if times:
            slowest = max(times, key=times.get)
            yield Row(f"{name}, moving {slowest}", times[slowest], target=0.25)


def _run(notebook: Any, **environment: str) -> float:
    begun = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, resources={"metadata": {"path": folder}})
        client.execute(env=os.environ | {"GMDBOOK_CORPUS": ""} | environment)
    return time.perf_counter() - begun


@benchmark
def chapters() -> Iterator[Row]:
    """Chapters

    Each notebook on the sample, from starting its kernel to its last cell. One that misses the
    target runs again, since it may have had to compile.
    """
    for path in chapter_files():
        seconds = _run(nbformat.read(path, 4))
        if seconds > 60 * time_unit():
            seconds = _run(nbformat.read(path, 4))
        yield Row(path.stem, seconds, target=60)


@benchmark
def cold_start() -> Iterator[Row]:
    """The start chapter with an empty numba cache"""
    notebook = nbformat.read(chapter_files()[0], 4)
    pictures = [
        index
        for index, cell in enumerate(notebook.cells)
        if any("image/png" in output.get("data", {}) for output in cell.get("outputs", ()))
    ]
    for work, last, target in (
        ("first picture", pictures[0], 60),
        ("first explanation", pictures[1], None),
    ):
        opening = nbformat.v4.new_notebook(cells=notebook.cells[: last + 1])
        with tempfile.TemporaryDirectory() as cache:
            yield Row(f"start chapter, {work}", _run(opening, NUMBA_CACHE_DIR=cache), target)

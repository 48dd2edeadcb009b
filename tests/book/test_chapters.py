"""The stored notebooks, and the reader's copy of them."""

import re
import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from gmdbook import GmdbookError
from gmdbook.book import lab
from gmdbook.book.corpora import load_corpus
from gmdbook.book.lab import chapter_files, copy_chapters

TOOLS = Path(__file__).parents[2] / "tools"
each_chapter = pytest.mark.parametrize("path", chapter_files(), ids=lambda path: path.stem)


@each_chapter
def test_a_chapter_is_stored_run_light_and_ending_in_a_check(path):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert code[-1].metadata.tags == ["check"] and "assert " in code[-1].source
    assert "jupyter.widget" not in path.read_text("utf-8")
    assert path.stat().st_size < 600_000
    for cell in code:
        if "_panel(" in cell.source:
            assert any("image/png" in output.get("data", {}) for output in cell.outputs)


@each_chapter
def test_a_chapter_links_to_files_that_exist(path):
    text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
    links = set(re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)", text))
    assert links and links <= {other.name for other in chapter_files()}


@each_chapter
def test_a_chapter_is_a_lesson_whose_solutions_are_run(path):
    notebook = nbformat.read(path, 4)
    lines = runpy.run_path(str(TOOLS / "solutions.py"))["proof"](notebook)
    assert notebook.cells[-1].metadata.get("nbmake", {}).get("post_cell_execute", []) == lines
    if path.name[0].isdigit():
        text = "\n".join(cell.source for cell in notebook.cells)
        assert "After this chapter you can" in text and "## Summary" in text
        proved = sum(line.startswith("assert verdict.right") for line in lines)
        assert text.count("<summary>Solution</summary>") == proved >= 2


def test_every_equation_that_is_cited_is_shown():
    texts = [cell.source for path in chapter_files() for cell in nbformat.read(path, 4).cells]
    text, number = "\n".join(texts), r"(?:\d+|B)\.\d+|P\d"
    # A number stands in a formula's tag, or in a table's row that holds the formula.
    places = re.findall(r"\\tag\{.*?\}|^\|.*\$.*", text, re.MULTILINE)
    cited = set(re.findall(rf"(?<![\w)\]])\(({number})\)", text))
    assert len(cited) > 50 and not cited - set(re.findall(number, " ".join(places)))


def test_a_readers_edits_are_kept_and_a_deleted_chapter_returns(tmp_path):
    folder = tmp_path / "my" / "bücher"
    assert copy_chapters(folder) == []
    edited, deleted, *_ = sorted(folder.iterdir())
    edited.write_text("my notes")
    deleted.unlink()
    assert copy_chapters(folder) == [edited]
    assert edited.read_text() == "my notes"
    assert nbformat.read(deleted, 4).cells == nbformat.read(chapter_files()[1], 4).cells


def test_an_upgrade_renews_the_chapters_that_were_only_run(tmp_path, monkeypatch):
    def publish(text):
        for name in ("edited", "run"):
            cells = [nbformat.v4.new_code_cell(text)]
            nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / f"{name}.ipynb")

    monkeypatch.setattr(lab, "chapter_files", lambda: sorted(tmp_path.glob("*.ipynb")))
    publish("old")
    copy_chapters(tmp_path / "mine")
    edited, run = sorted((tmp_path / "mine").iterdir())
    for path, typed in (edited, "my idea"), (run, ""):
        notebook = nbformat.read(path, 4)
        notebook.cells[0].execution_count = 7
        notebook.cells.append(nbformat.v4.new_code_cell(typed))
        nbformat.write(notebook, path)
    assert copy_chapters(tmp_path / "mine") == [edited]
    assert nbformat.read(run, 4).cells[0].execution_count == 7
    publish("new")
    assert copy_chapters(tmp_path / "mine") == [edited]
    assert [nbformat.read(path, 4).cells[0].source for path in (edited, run)] == ["old", "new"]


def test_a_file_in_the_folders_place_is_a_clear_error(tmp_path):
    (tmp_path / "book").write_text("")
    with pytest.raises(GmdbookError, match="Cannot copy the chapters"):
        copy_chapters(tmp_path / "book")


def test_the_start_chapter_is_true_to_a_readers_colour_folder(tmp_path):
    folder = load_corpus("photo-tiles").subset(80, 1).write_folder(tmp_path / "my tiles")
    for each in sorted(folder.iterdir()):
        each.rename(each.with_name(f"Photographs___{each.name} (second batch, not yet checked)"))
    notebook = nbformat.read(chapter_files()[0], 4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    first.source, changes = re.subn(r"folder = .*", lambda _: f"folder = r'{folder}'", first.source)
    notebook.cells.append(
        nbformat.v4.new_code_cell("print(*explanation.file.values.flat, sep='|')")
    )
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    texts = [
        output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    error = re.search(r"([\d.]+)% of (\d+) new images", "".join(texts))
    assert changes == 1 and float(error[1]) < 50 and int(error[2]) == 20
    assert all((folder / file).is_file() for file in texts[-1].strip().split("|"))

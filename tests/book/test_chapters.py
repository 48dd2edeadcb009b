"""The stored notebooks, the reader's copy of them, and the static book."""

import re

import nbformat
import pytest

from gmdbook import GmdbookError
from gmdbook.book.lab import chapter_files, copy_chapters
from gmdbook.book.site import build_site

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
            assert "image/png" in cell.outputs[-1].data


@each_chapter
def test_a_chapter_links_to_files_that_exist_and_folds_its_solutions(path):
    text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
    links = set(re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)", text))
    assert links and links <= {other.name for other in chapter_files()}
    if path.name[0].isdigit():
        assert text.count("<summary>Solution</summary>") == text.count("</details>") >= 2


def test_a_readers_edits_are_kept_and_a_deleted_chapter_returns(tmp_path):
    folder = tmp_path / "my" / "bücher"
    assert copy_chapters(folder) == []
    edited, deleted, *_ = sorted(folder.iterdir())
    edited.write_text("my notes")
    deleted.unlink()
    assert copy_chapters(folder) == [edited]
    assert edited.read_text() == "my notes"
    assert deleted.read_bytes() == chapter_files()[1].read_bytes()


def test_a_file_in_the_folders_place_is_a_clear_error(tmp_path):
    (tmp_path / "book").write_text("")
    with pytest.raises(GmdbookError, match="Cannot copy the chapters"):
        copy_chapters(tmp_path / "book")


def test_the_static_book_has_every_page_link_and_panel_picture(tmp_path):
    contents = build_site(tmp_path).read_text("utf-8")
    for path in chapter_files():
        page, source = (tmp_path / f"{path.stem}.html").read_text("utf-8"), path.read_text("utf-8")
        assert f'href="{path.stem}.html"' in contents
        assert all((tmp_path / to).exists() for to in re.findall(r'<a href="(\w+\.\w+)', page))
        assert page.count('<img alt="Live panel') == source.count("_panel(")


def test_the_static_book_overwrites_no_page_of_the_readers(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(GmdbookError, match=r"index\.html"):
        build_site(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

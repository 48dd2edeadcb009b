"""The static book, made from a teacher's chapters and read with no network."""

import contextlib
import io
import re

import nbformat
import pytest

from gmdbook import GmdbookError
from gmdbook.book.lab import bundled_folder, chapter_files, copy_chapters
from gmdbook.book.site import build_site, building

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:myst_parser")

#: What a reader would see as broken: LaTeX, and anything cut off that cannot be scrolled to.
FAULTS = r"""async () => {
    await window.MathJax?.startup?.promise;
    const article = document.querySelector('article');
    article.querySelectorAll('details').forEach(folded => folded.open = true);
    const faults = [...article.querySelectorAll('[data-mjx-error]')].map(e => e.dataset.mjxError);
    const prose = article.cloneNode(true);
    prose.querySelectorAll('pre, code, mjx-container').forEach(e => e.remove());
    faults.push(...prose.textContent.match(/\\[a-z(\[]+|\$[^$\n]+\$/g) ?? []);
    const scrolls = e => e && e != article &&
        (/auto|scroll/.test(getComputedStyle(e).overflowX) && fits(e) || scrolls(e.parentElement));
    const fits = e => e.getBoundingClientRect().right <= innerWidth + 1;
    for (const e of article.querySelectorAll('pre, table, img, mjx-container > svg')) {
        if ((!fits(e) || e.scrollWidth > e.clientWidth + 1) && !scrolls(e))
            faults.push('cut off: ' + e.outerHTML.slice(0, 80));
    }
    if (document.documentElement.scrollWidth > innerWidth) faults.push('the page is too wide');
    return faults;
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    chapters, output = tmp_path_factory.mktemp("course"), tmp_path_factory.mktemp("site")
    copy_chapters(chapters)
    homework = nbformat.v4.new_markdown_cell(r"Zebras: $$ a \\ b \tag{1} $$")
    nbformat.write(nbformat.v4.new_notebook(cells=[homework]), chapters / "week one.ipynb")
    with contextlib.redirect_stderr(io.StringIO()) as warnings:
        build_site(output, chapters)
    assert not warnings.getvalue(), warnings.getvalue()
    return output


def test_the_site_has_every_chapter_panel_manual_page_and_docstring(site):
    contents = (site / "index.html").read_text("utf-8")
    for path in chapter_files():
        assert f'href="chapters/{path.stem}.html"' in contents
        page = (site / "chapters" / f"{path.stem}.html").read_text("utf-8")
        assert page.count("<img ") >= path.read_text("utf-8").count('"image/png"')
    for path in (bundled_folder() / "docs").glob("*.md"):
        assert f'href="docs/{path.stem}.html"' in contents
    assert re.search("Part I:.*12_svdd.*Appendices.*week%20one.*Manual", contents, re.DOTALL)
    assert re.search("Spot defects.*anomalies.html.*Contribute.*architecture", contents, re.DOTALL)
    assert 'id="gmdbook.Tangent"' in (site / "reference" / "gmdbook.html").read_text("utf-8")


@pytest.mark.browser
def test_the_site_reads_offline_on_a_desktop_and_a_phone(site, page):
    outside, faults = [], {}
    page.route(re.compile("^https?:"), lambda route: (outside.append(route.request), route.abort()))
    manual = [site / "README.html", site / "docs" / "api.html", site / "reference" / "gmdbook.html"]
    for path in [*sorted(site.glob("chapters/*.html")), *manual]:
        page.goto(path.as_uri())
        for width in (1366, 390):
            page.set_viewport_size({"width": width, "height": 800})
            faults[path.stem, width] = page.evaluate(FAULTS)
    page.goto((site / "search.html").as_uri() + "?q=zebras")
    assert page.locator("ul.search a").first.inner_text() == "week one"
    assert outside == []
    assert {where: found for where, found in faults.items() if found} == {}


def test_a_second_build_replaces_only_the_first(tmp_path):
    built, output = tmp_path / "built", tmp_path / "site"
    built.mkdir()
    (built / "old.html").write_text("old")
    building._publish(built, output)
    (output / "mine.html").write_text("mine")
    (built / "old.html").rename(built / "new.html")
    building._publish(built, output)
    assert sorted(path.name for path in output.glob("*.html")) == ["mine.html", "new.html"]
    (built / "mine.html").write_text("theirs")
    with pytest.raises(GmdbookError, match=r"mine\.html"):
        building._publish(built, output)


def test_bad_folders_are_named_and_nothing_is_written(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(GmdbookError, match=r"index\.html is not part"):
        build_site(tmp_path)
    with pytest.raises(GmdbookError, match="is a file"):
        build_site(tmp_path / "index.html")
    with pytest.raises(GmdbookError, match="no notebooks"):
        build_site(tmp_path / "site", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

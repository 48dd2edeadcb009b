"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_to_headings(page):
    def anchors(file):
        text = (page.parent / (file or page.name)).read_text("utf-8").lower()
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#([^)]+)\)", page.read_text("utf-8"))
    assert [(file, anchor) for file, anchor in links if anchor not in anchors(file)] == []


def test_the_architecture_names_every_package_and_only_files_that_exist():
    named = set(re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text("utf-8")))
    assert {f"{path.parent.name}/" for path in ROOT.glob("gmdbook/*/__init__.py")} <= named
    assert {
        n for n in named if not (ROOT / "gmdbook" / n).exists() and not (ROOT / n).exists()
    } == set()


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


def test_the_readmes_examples_run(digits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for number, (image, label) in enumerate(zip(digits[0][:40], digits[1], strict=False)):
        Path("scans", str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * image).astype("uint8")).save(f"scans/{label}/{number}.png")
    names = {}
    for example in examples(PAGES[0]):
        exec(example, names)
    assert float(capsys.readouterr().out.split()[0]) > 0.95


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES[2:] if any('arrays("sample"' in code for code in examples(page)[:1])],
    ids=lambda page: page.name,
)
def test_a_pages_first_example_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples(page)[0], {"__name__": "__main__"})

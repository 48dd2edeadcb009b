"""The report: what it says, that it is one file, and that users' text stays text."""

import csv
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from sklearn.dummy import DummyClassifier

import gmdbook as gb
from gmdbook.cli import main
from gmdbook.evaluation import evaluate_folder, k_fold
from gmdbook.io.folders import image_dataset

NAMES = np.array(["<img src=x.png> & <b>", "$5 to $6 {{ 7 * 7 }}", "é" + "_very_long" * 12])


@pytest.fixture(scope="module")
def data(digits):
    """Three classes in colour, with a wrong label at 5, and a copy of 7 at the end."""
    chosen = np.flatnonzero(np.isin(digits[1], [0, 1, 4]))[[*range(90), 7]]
    labels = NAMES[np.searchsorted([0, 1, 4], digits[1][chosen])]
    labels[5] = next(name for name in NAMES if name != labels[5])
    files = [f'"quoted" <i>{n}.png' for n in range(91)]
    groups = [f"<u>writer {n % 9}" for n in [*range(90), 7]]
    data = image_dataset(digits[0][chosen], files, label=labels, group=groups)
    return data.assign(image=data.image * xr.DataArray(np.float32([1, 0.5, 0.2]), dims="channel"))


@pytest.fixture(scope="module")
def report(data):
    return gb.report(data, evaluate_folder(gb.KernelDensityClassifier(), data), "<s>A & B")


def test_the_verdict_gives_the_error_and_what_was_found(report):
    said = " ".join(report.verdict)
    assert f"about {round(report.result.error.item(), 1):g}% of such images wrong" in said
    assert "1 duplicate." in said
    assert "may be wrong, and should be checked" in said
    suspects = report.body.partition("Suspect labels")[2]
    assert "&gt;5.png" in suspects.partition("<h2>")[0]
    assert "9 independent sources" in report._repr_html_()


def test_labels_that_cannot_be_learned_get_a_warning(data):
    data = data.drop_vars("group").assign(
        label=("sample", np.random.default_rng(0).integers(2, size=91))
    )
    careless = k_fold(gb.NeighborsClassifier(), data.image, data.label, duplicates=False)
    report = gb.report(data, careless)
    assert report.verdict[0].startswith("Do not rely")
    assert "No groups were given" in " ".join(report.verdict)
    assert "does not allow for them" in report.body


def test_a_poor_classifier_is_not_told_to_get_more_labels(data):
    report = gb.report(data, evaluate_folder(DummyClassifier(), data))
    assert report.verdict[-1].startswith("Try another classifier")


def test_a_result_of_other_images_is_refused(data, report):
    with pytest.raises(gb.GmdbookError, match="not of the images"):
        gb.report(data.isel(sample=slice(None, None, -1)), report.result)


def test_a_split_is_honoured_without_its_leaks(data):
    data = data.assign(split=("sample", np.where(np.arange(91) < 60, "train", "test")))
    result = evaluate_folder(gb.NeighborsClassifier(), data)
    assert result["sample"].values.tolist() == [*range(60, 91)]
    assert "learned from 59 images" in result.method
    assert result.shared_groups == 9
    assert "not used" in evaluate_folder(gb.NeighborsClassifier(), data, folds=3).method


def test_the_command_tests_on_the_test_folder_and_says_so(digits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for n in np.flatnonzero(digits[1] < 2)[:30]:
        path = Path("own", "test" if n % 3 else "train", str(digits[1][n]), f"{n}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 * digits[0][n]).astype("u1")).save(path)
    assert main(["evaluate", "own"]) == 0
    out, err = capsys.readouterr()
    with Path("own-evaluation/predictions.csv").open(encoding="utf-8") as file:
        tested = {row["file"] for row in csv.DictReader(file)}
    assert tested == {path.relative_to("own").as_posix() for path in Path("own/test").glob("*/*")}
    assert "in the test split" in out
    assert err.splitlines()[0] in Path("own-evaluation/report.html").read_text("utf-8")


@pytest.mark.browser
def test_the_file_needs_nothing_else_and_fits_a_phone(report, tmp_path, page):
    report.save(path := tmp_path / "report.html")
    outside = []

    def block(route):
        if route.request.url == path.as_uri():
            return route.continue_()
        outside.append(route.request.url)
        return route.abort()

    page.route("**/*", block)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(path.as_uri())
    assert outside == []
    assert page.title() == "<s>A & B"
    for text in (*NAMES, "<u>writer 3", '"quoted" <i>5.png'):
        assert text in page.inner_text("body")
    assert page.locator("script, link, s, u, i, img:not([src^='data:'])").count() == 0
    assert page.evaluate("[...document.images].filter(each => each.naturalWidth).length") >= 5
    assert page.evaluate("[...document.images].every(each => each.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360

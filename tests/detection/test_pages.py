"""Writing on pages, found with the default settings."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import gmdbook as gb
from gmdbook.detection import make_scenes, read_lines, reading_order, score_detections
from gmdbook.detection.objects import SIDES, object_table

FLAWS = [
    {},
    {"jpeg": 30, "noise": 0.02},
    {"glare": 3, "paper": 0.5},
    {"holes": 3},
    {"shadow": 0.5, "shading": 0.3},
    {"ruling": 0.5},
    {"show_through": 0.25},
    {"ruling": 0.3, "holes": 2, "shadow": 0.4, "show_through": 0.2, "noise": 0.01, "jpeg": 70},
]


@pytest.fixture(scope="module")
def digits():
    """A detector, and digits that its classifier has not seen but reads right."""
    X, y, _, _ = gb.datasets.arrays("sample")
    model = gb.NeighborsClassifier(gb.Tangent()).fit(X[:1000], y[:1000])
    right = 1000 + np.flatnonzero(model.predict(X[1000:1080]) == y[1000:1080])
    return gb.Detector(model), X[right], y[right]


def printed(text, size=28, shape=None, colour="black", paper="white"):
    image = Image.new("RGB", shape or (size * (len(text) + 2), 5 * size), paper)
    centre, font = np.divide(image.size, 2), ImageFont.load_default(size)
    ImageDraw.Draw(image).text(tuple(centre), text, colour, font, "mm", spacing=size // 3)
    return np.asarray(image) / 255


def reader(characters):
    images = [printed(each, shape=(36, 36))[..., 0] for each in characters]
    return gb.Detector(gb.NeighborsClassifier(gb.Tangent()).fit(images, list(characters)))


@pytest.mark.parametrize("flaws", FLAWS, ids=lambda flaws: "-".join(flaws) or "plain")
def test_written_numbers_on_flawed_paper(digits, flaws):
    detector, X, y = digits
    options = {"lines": True, "gap": (1, 12), **flaws}
    page, truth = next(make_scenes(X, y, 1, (260, 400), 45, (28, 36), **options))
    scores = score_detections(detector.detect(1 - page), truth)
    assert scores["hits"] >= 43
    assert scores["found"] <= 46
    blank = next(make_scenes(X, y, 1, (200, 300), 0, **options))[0]
    assert detector.detect(1 - blank).sizes["object"] == 0


@pytest.mark.parametrize("height", [16, 70, 280])
def test_sizes_need_not_be_told(digits, height):
    detector, X, y = digits
    shape = 2 * height, 6 * height
    page, truth = next(make_scenes(X, y, 1, shape, 6, height, lines=True, gap=2, noise=0.02))
    assert score_detections(detector.detect(page), truth, overlap=0.7)["f1"] == 1


def test_touching_digits_are_cut_apart(digits):
    detector, X, y = digits
    page, truth = next(make_scenes(X, y, 1, (160, 300), 48, lines=True, gap=-1))
    assert ndimage.label(page > 0.4, np.ones((3, 3)))[1] < 36
    assert score_detections(detector.detect(page), truth)["f1"] > 0.85


def test_a_fine_pen_is_widened_to_that_of_the_references(digits):
    page = Image.new("L", (700, 260), 255)
    pen = ImageDraw.Draw(page)
    pen.ellipse((40, 30, 160, 230), outline=0, width=2)
    pen.line((240, 30, 360, 30, 290, 230), 0, 2)
    pen.line((480, 30, 430, 150, 570, 150), 0, 2)
    pen.line((545, 40, 520, 230), 0, 2)
    assert read_lines(digits[0].detect(np.asarray(page))) == ["074"]


@pytest.mark.parametrize("size", [20, 28, 90])
def test_type_with_characters_of_several_strokes_is_read_as_text(size):
    lines = ["Oslo: 40962 = 35%", "jinx is on?"]
    text = "\n".join(lines).replace(" ", "  ")  # This font's spaces are narrow.
    found = reader("Ooslijnx:=%?2345690").detect(printed(text, size))
    assert read_lines(found) == lines


@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "webp", "tif"])
def test_blank_files_hold_nothing(digits, tmp_path, suffix):
    rng, path = np.random.default_rng(0), tmp_path / f"blank.{suffix}"
    for tint, noise in (230, 1.3), ((250, 243, 225), 3), (8, 2):
        paper = rng.normal(tint, noise, (120, 160, 3)) * np.linspace(0.9, 1, 160)[:, None]
        Image.fromarray(paper.clip(0, 255).astype(np.uint8)).save(path)
        for grey in True, False:
            assert read_lines(digits[0].detect(gb.read_image(path, grey=grey))) == []


def test_the_back_of_a_written_sheet_is_blank():
    back = 1 - 0.15 * ndimage.gaussian_filter(1 - printed("2345 6792")[..., 0], 0.7)
    assert read_lines(reader("2345679").detect(back)) == ["2345 6792"]
    assert read_lines(reader("2345679").detect(back[:, ::-1])) == []


def test_lines_are_followed_on_a_page_that_is_turned():
    rows, cols = np.divmod(np.arange(62), 30)
    boxes = np.c_[200 + 30 * rows - 3 * cols, 21 * cols + 15 * (cols > 9), np.full((62, 2), 20)]
    shuffled = np.random.default_rng(0).permutation(62)
    ordered = reading_order(object_table(np.arange(62)[shuffled], boxes[shuffled]))
    assert ordered.label.values.tolist() == list(range(62))
    assert ordered.line.values.tolist() == rows.tolist()
    assert ordered.word.values.tolist() == (cols > 9).tolist()
    assert read_lines(ordered)[2] == "60 61"


def test_a_grey_model_reads_coloured_ink_on_coloured_paper():
    page = printed("40962735", colour="navy", paper="khaki")
    assert read_lines(reader("0123456789").detect(page)) == ["40962735"]


@pytest.mark.parametrize(
    "kind",
    [
        gb.Detector,
        lambda model: gb.Detector(model, (36, 36), handicap="local"),
        lambda model: gb.Detector(model, (36, 36), handicap="local", rule="thesis", threshold=0.9),
        gb.detection.JointSearch,
    ],
    ids=["strokes", "windows", "thesis", "joint"],
)
def test_a_colour_model_tells_objects_that_differ_only_in_colour(kind):
    colours = {"red": (220, 90, 128), "green": (90, 220, 128), "blue": (90, 90, 220)}
    X = np.stack([printed("5", shape=(36, 36), colour=c, paper="grey") for c in colours.values()])
    finder = kind(gb.NeighborsClassifier().fit(X, list(colours)))
    scene, truth = next(make_scenes(X, list(colours), 1, (90, 150), 3, gap=8))
    for coded in scene, np.rint(255 * scene).astype(np.uint8):
        assert score_detections(finder.detect(coded), truth, overlap=0.8)["f1"] == 1
    if isinstance(finder, gb.Detector):
        np.testing.assert_allclose(finder.clean(scene), scene, atol=0.05)
        maps = finder.replace(sizes=(36, 36)).saliency(scene, step=2)
        cols = (maps.posterior * maps.confidence).max(["scale", "row"]).idxmax("col")
        np.testing.assert_allclose(cols.sel(label=truth.label), truth.left + 18, atol=2)
    else:
        np.testing.assert_allclose(finder.explain(scene).rendering, scene, atol=1e-5)
    with pytest.raises(gb.GmdbookError, match="2 channels"):
        finder.detect(scene[..., :2])


def test_colour_objects_without_a_plain_background():
    rng = np.random.default_rng(0)
    X = ndimage.zoom(rng.random((3, 5, 5, 3)), (1, 4, 4, 1), order=1)
    X = np.concatenate([X, X[..., ::-1]])
    scene = rng.random((50, 60, 3))
    scene[20:40, 11:31] = X[4]
    found = gb.Detector(gb.NeighborsClassifier().fit(X, range(6)), (20, 20)).detect(scene)
    assert (found.label.item(), found.top.item(), found.left.item()) == (4, 20, 11)


@pytest.mark.corpus
def test_a_photograph_and_a_scan_of_handwriting():
    folder = Path(os.environ["GMDBOOK_DATA"], "digit-pages")
    detector = gb.Detector(gb.InvariantClassifier().fit(*gb.datasets.arrays("sample")[:2]))
    false = 0
    for file, marks in pd.read_csv(folder / "boxes.csv").groupby("file"):
        found = detector.detect(gb.read_image(folder / file))
        inks = np.stack([found[f"ink_{side}"] for side in SIDES], axis=1)
        truth = object_table(marks.label.values, marks[list(SIDES)].values)
        scores = score_detections(object_table(found.label.values, inks), truth, overlap=0.3)
        assert scores["recall"] == 1
        false += scores["found"] - scores["hits"]
    assert false <= 1


def test_faint_writing_is_kept_on_request(detector, small_digits):
    X = small_digits[0]
    scene = np.pad(np.hstack(np.pad([*X[:4], 0.35 * X[4]], ((0, 0), (0, 0), (16, 16)))), 20)
    keeping = detector.replace(tuning__strokes__show_through=0)
    assert [each.detect(scene).sizes["object"] for each in (detector, keeping)] == [4, 5]

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from marked_scenes import as_objects, blobs
from skimage.data import coins

import gmdbook as gb
from gmdbook.detection import score_detections
from gmdbook.detection.marked import scan
from gmdbook.detection.objects import boxes_of

SCENES, MARKS = zip(*(blobs(seed, count=6) for seed in range(3)), strict=True)
NEW, TRUTH = blobs(10, count=14)
GREY, GREY_MARKS = blobs(0, count=6, colour=False)


@pytest.fixture(scope="module")
def detector():
    return gb.MarkedDetector().fit([*SCENES, blobs(5, count=0)[0]], [*MARKS, None])


def test_it_finds_names_and_counts_touching_objects(detector):
    assert score_detections(detector.detect(NEW), as_objects(TRUTH), 0.6)["f1"] == 1
    assert detector.score(NEW, TRUTH) == 1
    counts = detector.count([NEW, blobs(11, count=0)[0], np.zeros((3, 200, 3))])
    assert counts.values.tolist() == [[9, 5], [0, 0], [0, 0]]
    figures = detector.validation_.sel(label="disc")
    assert (figures.marks, figures.added) == (12, 0) and figures.recall > 0.9
    assert 12 <= figures.height <= 18


def test_the_threshold_and_max_objects_cut_one_ranking(detector, monkeypatch):
    found = detector.detect(NEW)
    xr.testing.assert_equal(detector.detect(NEW, 3), found.isel(object=slice(3)))
    monkeypatch.setattr(detector, "threshold", float(found.confidence[5]))
    xr.testing.assert_equal(detector.detect(NEW), found.isel(object=slice(5)))


def test_the_answer_depends_on_neither_coding_nor_tiles_nor_saving(detector, monkeypatch, tmp_path):
    bytes_ = (255 * NEW).round().astype(np.uint8)
    found = detector.detect(bytes_ / 255)
    xr.testing.assert_allclose(detector.detect(bytes_), found, atol=1e-3)
    gb.save(detector, tmp_path / "model.nc")
    loaded = gb.load(tmp_path / "model.nc")
    xr.testing.assert_identical(loaded.detect(bytes_ / 255), found)
    xr.testing.assert_identical(loaded.validation_, detector.validation_)
    monkeypatch.setattr(scan, "_TILE", 7)
    xr.testing.assert_allclose(detector.detect(bytes_ / 255), found, atol=1e-3)


def test_memory_beyond_the_scene_is_bounded(detector, monkeypatch):
    monkeypatch.setenv("GMDBOOK_THREADS", "1")
    octaves = detector._octaves(np.full((1500, 1500, 3), 0.2, np.float32))
    tracemalloc.start()
    detector.stages_.scan.candidates(octaves)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Untiled, the finest level's feature map alone would take this much.
    assert peak < (1500 * 3 / detector.stages_.scan.sizes[0]) ** 2 * 31 * 4 * 1.5


def test_saliency_is_high_on_objects_of_each_label(detector):
    maps = detector.saliency(NEW, step=2)
    assert maps.posterior.dims == maps.response.dims == ("scale", "row", "col", "label")
    assert (maps.rejected == (maps.confidence <= detector.threshold_)).all()
    assert abs(maps.top + maps.height / 2 - maps.row).max() <= maps.height.max() / 6 + 1e-9
    for label, top, left, height, width in TRUTH.itertuples(index=False):
        place = maps.sel(row=top + height / 2, col=left + width / 2, method="nearest")
        best = place.sel(scale=height, method="nearest")
        assert not best.rejected and best.posterior.idxmax() == label
    assert detector.saliency(blobs(11, count=0)[0]).rejected.all()


def test_points_get_their_sizes_from_the_scene():
    points = {"row": GREY_MARKS.top + GREY_MARKS.height / 2 - 0.5}
    points["col"] = GREY_MARKS.left + GREY_MARKS.width / 2 - 0.5
    found = gb.MarkedDetector().fit(1 - GREY, points).detect(1 - GREY)
    truth = as_objects(GREY_MARKS.assign(label="object"))
    assert score_detections(found, truth, 0.6)["f1"] == 1


def test_unmarked_look_alikes_are_background_only_if_the_marks_are_complete():
    # The class's doctest finds all 24 coins from the same points.
    points = {"row": [54, 51, 125, 196, 260, 265], "col": [47, 215, 102, 274, 46, 245]}
    model = gb.MarkedDetector(size=48, complete=True).fit(coins(), points)
    assert model.validation_.added == 0 and model.detect(coins()).sizes["object"] < 24


def test_a_pretrained_network_joins_the_second_look(tiny_network, tmp_path):
    model = gb.MarkedDetector(complete=True, pretrained=tiny_network).fit(GREY, GREY_MARKS)
    found = model.detect(GREY)
    assert score_detections(found, as_objects(GREY_MARKS))["recall"] == 1
    gb.save(model, tmp_path / "model.nc")
    loaded = gb.load(tmp_path / "model.nc")
    xr.testing.assert_identical(loaded.detect(GREY), found)
    loaded.tokens_.axes[:] = 0
    assert not np.array_equal(loaded.detect(GREY).confidence, found.confidence)


@pytest.mark.parametrize(
    ("scenes", "marks", "settings", "cause"),
    [
        (GREY, GREY_MARKS.assign(top=500), {}, "Mark 0 of scene 0 .* outside .* resized"),
        (GREY, {"row": [120, 5, 5], "col": [5, 50, 90]}, {}, "swapped"),
        (GREY, GREY_MARKS.assign(height=-3), {}, "negative size"),
        (GREY, GREY_MARKS.assign(top=np.nan), {}, "missing number"),
        (GREY, GREY_MARKS.assign(height=0.1, width=0.1), {}, "in pixels, not as shares"),
        (GREY, GREY_MARKS[:2], {}, "at least 3"),
        (GREY, GREY_MARKS.assign(top="high"), {}, "must hold numbers"),
        (GREY, GREY_MARKS, {"size": 9}, "size is for marks that are points"),
        (GREY, GREY_MARKS, {"threshold": 2}, "threshold"),
        (GREY * 0, GREY_MARKS, {}, "blank"),
        (GREY * np.nan, GREY_MARKS, {}, r"scenes\[0\] contains NaN"),
        ([GREY], [boxes_of(as_objects(GREY_MARKS))], {}, "top, left, height, width"),
        ([GREY, GREY], [GREY_MARKS], {}, "2 scenes, but marks for 1"),
        ([GREY, GREY], GREY_MARKS, {}, "one table for each"),
        ([GREY, GREY], [GREY_MARKS, {"row": [4], "col": [4]}], {}, "one kind"),
        ([GREY, NEW[..., :2]], [GREY_MARKS, None], {}, "one number of channels"),
        ([GREY, (GREY * 255).astype(np.uint8)], [GREY_MARKS, None], {}, "code all alike"),
        (GREY, pd.DataFrame({"row": 5, "col": 5, "label": range(101)}), {}, "limit of 100"),
    ],
)
def test_bad_input_is_refused_with_its_cause(scenes, marks, settings, cause):
    with pytest.raises(gb.GmdbookError, match=cause):
        gb.MarkedDetector(**settings).fit(scenes, marks)


def test_new_scenes_are_checked(detector):
    with pytest.raises(gb.GmdbookError, match="has 2 channels"):
        detector.detect(NEW[..., :2])
    with pytest.raises(gb.GmdbookError, match="list of images"):
        detector.count(NEW)
    with pytest.raises(gb.GmdbookError, match="these marks are points"):
        detector.score(NEW, {"row": [5], "col": [5]})

import pickle

import joblib
import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import gmdbook as gb
from gmdbook.detection import make_scenes, score_detections
from gmdbook.images.resizing import resize


def f1(detector, scenes, truths):
    return score_detections([detector.detect(scene) for scene in scenes], truths)["f1"]


@pytest.mark.parametrize("handicap", ["strokes", "local"])
def test_separate_digits_are_found_most_confident_first(detector, digit_scenes, handicap):
    detector, (scenes, truths) = detector.replace(handicap=handicap), digit_scenes
    before = scenes[0].copy()
    scores = score_detections([detector.detect(scene) for scene in scenes], truths)
    assert scores["f1"] > 0.88
    assert scores["localisation"] > 0.85
    found = detector.detect(scenes[0])
    assert (np.diff(found.confidence) <= 0).all()
    assert detector.detect(scenes[0], max_objects=2).equals(found.isel(object=[0, 1]))
    strict = detector.replace(threshold=found.confidence[1].item())
    assert strict.detect(scenes[0]).equals(found.isel(object=[0]))
    assert (scenes[0] == before).all()


@pytest.mark.parametrize(
    "model",
    [
        gb.KernelDensityClassifier(gb.Tangent(), alpha=2),
        gb.NeighborsClassifier(gb.Distortion(2, context=1, gradients=True), candidates=20),
        gb.MixtureClassifier(8, projection=gb.PCA(30)),
        gb.AssociativeMemoryClassifier(),
        gb.VirtualData(gb.NeighborsClassifier(gb.Cosine())),
        gb.Combination([SVC(), gb.VirtualData(gb.MixtureClassifier(16))]),
        gb.InvariantClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_classifier_with_references_detects(model, small_digits, digit_scenes):
    detector = gb.Detector(model.fit(small_digits[0][:600], small_digits[1][:600]), (16, 32), 10)
    scenes, truths = digit_scenes
    assert f1(detector, scenes[:6], truths[:6]) > 0.75
    maps = detector.saliency(scenes[0], step=4)
    kept = np.isin(maps.reason, [0, maps.reasons.index("confidence")])
    np.testing.assert_allclose(maps.posterior.values[kept].sum(axis=1), 1, atol=1e-4)
    assert np.isfinite(maps.distance.values[kept]).all()


@pytest.mark.parametrize("method", [Image.Resampling.NEAREST, Image.Resampling.LANCZOS])
def test_objects_in_the_corners_drawn_by_another_resampler(detector, small_digits, method):
    X, y = small_digits[:2]
    scene = np.zeros((70, 80))
    for n, (top, left, side) in enumerate([(0, 0, 30), (0, 61, 19), (54, 0, 16), (45, 55, 25)]):
        drawn = Image.fromarray(X[n]).resize((side, side), method)
        scene[top : top + side, left : left + side] = drawn
    found = detector.detect(scene)
    assert sorted(found.label.values) == sorted(y[:4])
    assert found.top.min() >= 0 <= found.left.min()
    assert (found.top + found.height).max() <= 70
    assert (found.left + found.width).max() <= 80


def test_a_scene_may_be_just_one_window(detector, small_digits):
    X, y = small_digits[:2]
    assert [detector.detect(image).label.item() for image in X[:10]] == y[:10].tolist()


def test_default_sizes_and_non_square_references_with_text_labels(small_digits):
    X, y = resize(small_digits[0][:500], (14, 24)), small_digits[1][:500].astype(str)
    scene, truth = next(make_scenes(X, y, 1, (150, 240), 3, (14, 44), shading=0.3))
    found = gb.Detector(gb.NeighborsClassifier().fit(X, y)).detect(scene)
    assert score_detections(found, truth, overlap=0.7)["f1"] == 1


def test_thin_strokes_in_a_scene_with_more_detail_than_the_references():
    drawings = np.zeros((2, 96, 96))
    drawings[0, 12:84, 12:84] = 1
    drawings[0, 13:83, 13:83] = 0
    drawings[1, 48, 12:84] = drawings[1, 12:84, 48] = 1
    model = gb.NeighborsClassifier().fit(resize(drawings, 16), ["box", "cross"])
    scene, truth = next(make_scenes(drawings, ["box", "cross"], 1, (240, 240), 2))
    assert score_detections(gb.Detector(model, (80, 120)).detect(scene), truth)["f1"] == 1


def test_contrast_is_kept_where_it_tells_classes_apart():
    disc = (np.hypot(*np.mgrid[-8:8, -8:8] + 0.5) < 6).astype(float)
    model = gb.NeighborsClassifier().fit([0.3 * disc, disc], ["dim", "bright"])
    detector = gb.Detector(model, (16, 24))
    assert detector.detect(np.pad(0.3 * disc, 20)).label.item() == "dim"
    assert detector.detect(np.pad(disc, 20)).label.item() == "bright"


def test_objects_without_a_plain_background():
    rng = np.random.default_rng(0)
    X = resize(rng.random((5, 6, 6)), 20)
    detector = gb.Detector(gb.NeighborsClassifier().fit(X, range(5)), (20, 30), 5)
    scene = rng.random((60, 70))
    for empty in scene, 0 * scene, 0 * scene + 0.9, np.indices(scene.shape)[1] / 70:
        assert detector.detect(empty).sizes["object"] == 0
    scene[30:54, 11:35] = resize(X[3], 24)
    for coded in (scene, 255 * scene):
        found = detector.detect(coded)
        assert (found.label.item(), found.top.item(), found.left.item()) == (3, 30, 11)


def test_the_handicap_keeps_parts_from_winning(detector, small_digits):
    scenes, truths = zip(*make_scenes(*small_digits[2:], 15, (48, 48), sizes=(24, 32)), strict=True)
    scores = {h: f1(detector.replace(handicap=h), scenes, truths) for h in ("global", None)}
    assert scores["global"] > 0.85 > scores[None] + 0.15


def test_tiles_find_each_object_once_also_on_dask(detector, small_digits, cluster):
    detector = detector.replace(handicap="local", tuning__windows__tile=100)
    page, truth = next(make_scenes(*small_digits[:2], 1, (300, 540), 60, (16, 32)))
    found = detector.detect(page)
    assert found.sizes["object"] == 60
    assert score_detections(found, truth)["f1"] > 0.96
    with joblib.parallel_config("dask"):
        assert detector.detect(page).equals(found)
    assert cluster.cluster.scheduler.n_tasks >= 6


def test_a_detector_outlives_saving_and_a_refit(small_digits, digit_scenes, tmp_path):
    X, y = small_digits[0][:300], small_digits[1][:300]
    model, scene = gb.NeighborsClassifier().fit(X, y), digit_scenes[0][0]
    detector = gb.Detector(model, (16, 32), 10)
    found = detector.detect(scene)
    model.fit(X, y + 10)
    assert detector.detect(scene).equals(found)
    assert pickle.loads(pickle.dumps(detector)).detect(scene).equals(found)
    gb.save(detector, tmp_path / "detector.nc")
    assert gb.load(tmp_path / "detector.nc").detect(scene).equals(found)


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        (np.zeros((15, 90)), "smaller than the smallest window"),
        (np.broadcast_to(np.uint8(0), (9000, 9000)), "past the limit"),
        (np.zeros((5, 40, 40)), "one image"),
        ("page.png", "read_image"),
        (np.full((40, 40), np.nan), "NaN"),
    ],
)
def test_bad_scenes_are_refused(detector, scene, message):
    for method in (detector.detect, detector.saliency):
        with pytest.raises(gb.GmdbookError, match=message):
            method(scene)


@pytest.mark.parametrize(
    "setting",
    [
        {"sizes": (32, 16)},
        {"sizes": 16},
        {"n_scales": 0},
        {"threshold": 2},
        {"handicap": "near"},
        {"rule": "best"},
        {"rejectors": ["size"]},
        {"normalisation": None},
        {"background": 0.5},
        {"classifier": gb.NeighborsClassifier()},
    ],
    ids=str,
)
def test_bad_settings_are_refused_by_name(detector, setting):
    with pytest.raises(gb.GmdbookError, match=next(iter(setting))):
        detector.replace(**setting)


def test_a_range_of_sizes_that_would_fill_the_memory_is_refused(detector):
    with pytest.raises(gb.GmdbookError, match="Narrow sizes"):
        detector.replace(sizes=(4, 500), n_scales=2, handicap="local").detect(
            np.zeros((1300, 1300), np.uint8)
        )


@pytest.mark.parametrize("handicap", ["strokes", "local"])
def test_a_pipeline_names_what_a_locator_finds(small_digits, digit_scenes, handicap, tmp_path):
    (X, y), scenes = (each[:600] for each in small_digits[:2]), digit_scenes[0][:3]
    locator = gb.NeighborsClassifier().fit(X, y)
    steps = gb.features.GradientOrientations(), gb.PCA(30), gb.NeighborsClassifier()
    # Its labels are one too high, which shows who has named an object.
    pipeline = make_pipeline(*steps).fit(X, (y + 1) % 10)
    with pytest.raises(gb.GmdbookError, match="locator="):
        gb.Detector(pipeline)
    detector = gb.Detector(pipeline, (16, 32), 10, locator=locator, handicap=handicap)
    pipeline.fit(X, y)
    gb.save(detector, tmp_path / "detector.nc")
    loaded = gb.load(tmp_path / "detector.nc")
    truths = [truth.assign(label=(truth.label + 1) % 10) for truth in digit_scenes[1][:3]]
    assert f1(detector, scenes, truths) == f1(loaded, scenes, truths) > 0.75
    alone = detector.replace(classifier=locator, locator=None)
    maps, own = (each.saliency(scenes[0], 4) for each in (detector, alone))
    assert maps.distance.equals(own.distance)
    assert not maps.posterior.equals(own.posterior)


def test_a_locator_serves_flat_and_image_classifiers_and_refuses_others(small_digits, digit_scenes):
    X, y = (each[:600] for each in small_digits[:2])
    locator = gb.NeighborsClassifier().fit(X, y)
    flatten = FunctionTransformer(lambda images: np.concatenate(images.swapaxes(0, 1), axis=1))
    flat = LogisticRegression(max_iter=300).fit(X.reshape(600, -1), y)
    for model in flat, make_pipeline(flatten, flat).fit(X, y):
        detector = gb.Detector(model, (16, 32), locator=locator)
        assert f1(detector, digit_scenes[0][:3], digit_scenes[1][:3]) > 0.6
    refused = {
        "predict_proba": SVC().fit(X.reshape(600, -1), y),
        "different classes": gb.NeighborsClassifier().fit(X, y % 2),
        "not fitted on images of": gb.NeighborsClassifier().fit(X[:, :12, :12], y),
    }
    for cause, model in refused.items():
        with pytest.raises(gb.GmdbookError, match=cause):
            gb.Detector(model, locator=locator)


def test_classifiers_without_reference_images_are_refused():
    rows, y = np.eye(4), [0, 0, 1, 1]
    with pytest.raises(gb.GmdbookError, match="keeps no reference"):
        gb.Detector(SVC().fit(rows, y))
    with pytest.raises(gb.GmdbookError, match="needs pixels"):
        gb.Detector(gb.NeighborsClassifier().fit(rows, y))


@pytest.mark.corpus
def test_coil_scenes():
    X, y, _, _ = gb.datasets.arrays("coil20", 24)
    scenes, labels, _, _ = gb.datasets.arrays("coil20-scenes")
    detector = gb.Detector(gb.NeighborsClassifier(gb.Cosine()).fit(X, y), (64, 320), 40)
    assert [detector.detect(scene).label.item() for scene in scenes[::9]] == labels[::9].tolist()

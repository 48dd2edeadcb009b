import naive
import numpy as np
import pytest

import gmdbook as gb
from gmdbook.images.resizing import resize


@pytest.fixture(scope="module")
def tiny():
    """References of 8×6, their labels, and a scene with a blank part."""
    rng = np.random.default_rng(0)
    X = np.pad(rng.random((12, 6, 4), np.float32), ((0, 0), (1, 1), (1, 1)))
    scene = np.zeros((14, 20), np.float32)
    scene[3:11, 2:8], scene[5:9, 9:11] = X[4], 0.5
    return X, np.array(list("abc") * 4), scene


def plain_detector(model, **options):
    return gb.Detector(model, (8, 8), 1, **{"rejectors": (), "background": None, **options})


def inside_windows(maps, scene):
    level = maps.isel(scale=0).stack(window=["row", "col"]).transpose("window", ...)
    level = level.isel(window=level.reason.values != maps.reasons.index("outside"))
    corners = list(zip(level.top.values.astype(int), level.left.values.astype(int), strict=True))
    return level, corners, np.array([scene[i : i + 8, j : j + 6] for i, j in corners])


@pytest.mark.parametrize("distance", [gb.Euclidean(), gb.Cosine(), gb.Tangent(), gb.Distortion()])
@pytest.mark.parametrize(
    "kind", [gb.NeighborsClassifier, lambda d: gb.NeighborsClassifier(d, n_neighbors=3)]
)
def test_maps_hold_the_classifiers_own_answer_for_every_window(tiny, kind, distance):
    X, y, scene = tiny
    model = kind(distance).fit(X, y)
    level, _, windows = inside_windows(plain_detector(model).saliency(scene), scene)
    assert len(windows) == 7 * 15
    distances = gb.pairwise_distances(windows, X, distance, background=0)
    by_class = np.stack([distances[:, y == label].min(axis=1) for label in "abc"], axis=1)
    np.testing.assert_allclose(level.distance, by_class, atol=2e-4)
    clear = np.diff(np.sort(distances)[:, :4]).min(axis=1) > 1e-3
    expected = model.predict_proba(windows)[clear]
    np.testing.assert_allclose(level.posterior[clear], expected, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        gb.KernelDensityClassifier(alpha=3),
        gb.MixtureClassifier(2, pooling="class"),
        gb.VirtualData(gb.KernelDensityClassifier(alpha=3)),
    ],
)
def test_maps_hold_soft_posteriors(tiny, model):
    X, y, scene = tiny
    level, _, windows = inside_windows(plain_detector(model.fit(X, y)).saliency(scene), scene)
    np.testing.assert_allclose(level.posterior, model.predict_proba(windows), atol=2e-3)


@pytest.mark.parametrize("distance", [gb.Euclidean(), gb.Cosine()])
@pytest.mark.parametrize(("handicap", "margin"), [("global", None), ("local", 1), (None, 0)])
def test_handicap_and_misfit_are_literal(tiny, distance, handicap, margin):
    X, y, scene = tiny
    detector = plain_detector(gb.NeighborsClassifier(distance).fit(X, y), handicap=handicap)
    level, corners, windows = inside_windows(detector.saliency(scene), scene)
    handicaps = [naive.window_handicap(scene, *corner, (8, 6), margin) for corner in corners]
    np.testing.assert_allclose(level.handicap, handicaps, atol=1e-4)
    for window, extra, found in zip(windows, handicaps, level.misfit.values, strict=True):
        expected = naive.window_misfit(window, X, extra) if window.any() else 1
        assert found == pytest.approx(expected, abs=1e-4)


def test_scene_normalisation_is_the_thesis_rule(tiny):
    X, y, scene = tiny
    detector = plain_detector(gb.NeighborsClassifier().fit(X, y), normalisation="scene")
    level, _, windows = inside_windows(detector.saliency(scene), scene)
    nearest = gb.pairwise_distances(windows, X, gb.Euclidean()).min(axis=1)
    expected = np.exp(-np.pi * (nearest / nearest.max()) ** 2)
    np.testing.assert_allclose(level.confidence, expected, atol=1e-4)
    assert (level.rejected.values == (expected <= 0.3)).all()
    found = detector.replace(handicap=None).detect(scene, 1)
    assert (found.label.item(), found.top.item(), found.left.item()) == ("b", 3, 2)


@pytest.mark.parametrize("normalisation", ["references", "scene"])
@pytest.mark.parametrize("rejectors", [(), ("entropy",), ("energy", "handicap", "entropy")])
def test_flat_windows_have_a_defined_score(detector, rejectors, normalisation):
    changed = detector.replace(rejectors=rejectors, normalisation=normalisation, n_scales=2)
    maps = changed.saliency(np.full((20, 40), 0.7))
    assert not maps.to_dataarray().isnull().any()
    assert maps.rejected.all()
    assert (maps.misfit == 1).all()


def test_the_peak_lies_on_the_object_in_scene_coordinates(detector, small_digits):
    X, y = small_digits[:2]
    scene, truth = next(gb.detection.make_scenes(X, y, 1, (70, 110), sizes=28))
    maps = detector.saliency(scene)
    assert maps.posterior.dims == ("scale", "row", "col", "label")
    score = maps.posterior * maps.confidence
    peak = score[score.argmax(...)]
    assert peak.label == y[0]
    assert abs(peak.scale - 28) < 2
    assert abs(peak.row - truth.top - 14) < 2 > abs(peak.col - truth.left - 14)
    assert abs(peak.top - truth.top) < 2 > abs(peak.left - truth.left)
    coarse = detector.saliency(scene, step=5)
    np.testing.assert_allclose(coarse.misfit, maps.misfit[:, ::5, ::5], atol=1e-5)


@pytest.mark.parametrize("name", ["energy", "handicap", "entropy"])
def test_each_rejector_works_alone_and_spares_the_objects(detector, digit_scenes, name):
    scene, changed = digit_scenes[0][0], detector.replace(rejectors=[name], n_scales=2)
    maps = changed.saliency(scene, step=3)
    assert {maps.reasons[code] for code in np.unique(maps.reason)} - {"kept"} == {
        name,
        "confidence",
        "outside",
    }
    found = detector.replace(rejectors=[name]).detect(scene)
    assert gb.detection.score_detections(found, detector.detect(scene))["f1"] == 1


def test_maps_too_large_are_refused_with_a_step(detector):
    with pytest.raises(gb.GmdbookError, match="step="):
        detector.saliency(np.zeros((2000, 3000), np.uint8))


@pytest.mark.parametrize("rule", ["posterior", "thesis", "rescaled"])
def test_the_thesis_rules_are_literal(tiny, rule):
    X, y, _ = tiny
    scene = np.pad(np.random.default_rng(1).random((12, 10), np.float32) ** 3, 6)
    model = gb.KernelDensityClassifier(alpha=3).fit(X, y)
    options = {"rule": rule, "handicap": "global", "rejectors": (), "background": None}
    found = gb.Detector(model, (8, 16), 2, threshold=0, **options).detect(scene, 1)
    windows, costs = [], []
    for factor in 1, 2:
        # A window may overhang the scene by one pixel.
        level = np.pad(resize(scene, (24 // factor, 22 // factor)), 1)
        cut = np.lib.stride_tricks.sliding_window_view(level, (8, 6)).reshape(-1, 8, 6)
        distances = np.square(cut[:, None] - X).sum(axis=(2, 3)).min(axis=1)
        handicaps = np.square(level).sum() - np.square(cut).sum(axis=(1, 2))
        windows.append(cut)
        costs.append((distances + handicaps) * (factor**2 if rule == "rescaled" else 1))
    posteriors, costs = model.predict_proba(np.concatenate(windows)), np.concatenate(costs)
    confidences = np.exp(-np.pi * (costs / costs.max()) ** 2)
    best = np.argmax(posteriors.max(axis=1) * (1 if rule == "posterior" else confidences))
    assert found.label.item() == model.classes_[posteriors[best].argmax()]
    assert found.confidence.item() == pytest.approx(confidences[best], rel=1e-3)

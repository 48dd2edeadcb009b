import naive
import numpy as np
import pytest

import gmdbook as gb
from gmdbook.detection import JointSearch, make_scenes, score_detections


@pytest.fixture(scope="module")
def mixture(small_digits):
    return gb.MixtureClassifier(32).fit(*small_digits[:2])


@pytest.fixture(scope="module")
def pairs(small_digits):
    return tuple(zip(*make_scenes(*small_digits[2:], 30, (32, 32), 2, overlap=1 / 3), strict=True))


def uneven_prior(labels):
    return 0.5 ** len(labels) * (1e-3 if labels[:1] == ("a",) else 1)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("beam", [None, 24])
def test_tiny_cases_equal_exhaustive_search(seed, beam):
    rng = np.random.default_rng(seed)
    X = np.zeros((4, 4, 3), np.float32)
    X[:, :, 1], X[:, 1:3] = rng.uniform(0.5, 1, (4, 4)), rng.random((4, 2, 3)) ** 3
    y, prior = ["a", "b", "a", "b"], uneven_prior if seed % 2 else None
    scene = next(make_scenes(X, y, 1, (5, 8), seed % 3, overlap=1 / 3, noise=0.15, seed=seed))[0]
    settings = {"overlap": 1 / 3, "variance": 0.05, "penalty": 3.0, "prior": prior}
    cost, objects = naive.exhaustive_scene_search(scene, X, y, 3 if seed < 2 else 2, **settings)
    model = gb.NeighborsClassifier(background=0).fit(X, y)
    search = JointSearch(model, beam=beam, background=None, **settings)
    found = search.detect(scene, 3 if seed < 2 else 2)
    assert (
        list(zip(found.label.values, found.top.values, found.left.values, strict=True)) == objects
    )
    assert found.cost == pytest.approx(cost, rel=1e-4)


def test_overlapping_digits_are_read_better_than_by_repeated_detection(mixture, pairs):
    def right(finder):
        return score_detections([finder.detect(s) for s in pairs[0]], pairs[1])["scenes_right"]

    joint = right(JointSearch(mixture))
    assert joint >= 0.7
    assert joint > right(gb.Detector(mixture, (16, 16), 1)) + 0.2
    assert joint > right(JointSearch(mixture.with_settings(n_densities=1))) > 0.25


def test_the_number_of_objects_is_found(mixture, small_digits):
    search = JointSearch(mixture, size=20)
    for count in range(5):
        scene, _ = next(make_scenes(*small_digits[2:], 1, (44, 70), count, 20, gap=0, noise=0.05))
        assert search.detect(200 - 150 * scene).sizes["object"] == count
    assert search.detect(scene, max_objects=2).sizes["object"] == 2


def test_pruning_and_refinement_only_lower_the_cost(mixture, pairs):
    settings = [{"beam": 1, "refine": False}, {"beam": 1}, {}]
    costs = np.array(
        [[JointSearch(mixture, **s).detect(p).cost for p in pairs[0]] for s in settings]
    )
    assert (costs[1:] <= costs[0] + 1e-3).all()
    assert costs[2].sum() <= costs[1].sum() < costs[0].sum()


def test_a_lexicon_decides_even_against_the_pixels(mixture, pairs):
    scene, truth = pairs[0][0], pairs[1][0]
    true = tuple(truth.label.values.tolist())
    other = tuple((label + 3) % 10 for label in true)
    for lexicon, expected in ({other: 1}, other), ({other: 0.9, true: 0.1}, true), ({(): 1}, ()):
        assert tuple(JointSearch(mixture, prior=lexicon).detect(scene).label.values) == expected


def test_the_rendering_is_coded_like_the_training_images(small_digits, pairs):
    model = gb.VirtualData(gb.MixtureClassifier(4)).fit(
        1 - small_digits[0][:400], small_digits[1][:400]
    )
    scene = 1 - pairs[0][0]
    shown = JointSearch(model).explain(scene)
    assert ((shown.rendering - scene) ** 2).sum() < 0.5 * ((1 - scene) ** 2).sum()


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ({}, (10, 40), "smaller than"),
        ({}, (300, 300), "past the limit"),
        ({"beam": None}, (40, 40), "beam=None"),
        ({"prior": {"12": 1}}, (32, 32), "tuple of known labels"),
        ({"prior": {(1, 2, 3): 1}}, (17, 17), "No hypothesis"),
        ({"prior": lambda labels: -1.0}, (32, 32), "The prior of"),
        ({"overlap": 1}, (32, 32), "overlap"),
    ],
)
def test_refusals(mixture, settings, shape, message):
    with pytest.raises(gb.GmdbookError, match=message):
        JointSearch(mixture, **settings).detect(np.zeros(shape))

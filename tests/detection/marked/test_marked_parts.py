import naive
import numpy as np
import pytest
from marked_scenes import blobs

import gmdbook as gb
from gmdbook.detection import average_precision, make_scenes, mean_average_precision
from gmdbook.detection.marked import boxes
from gmdbook.detection.marked.examples import Folds, Marked, deal_folds
from gmdbook.detection.marked.least_squares import Sums, solve
from gmdbook.detection.marked.octaves import Colours, Octaves
from gmdbook.detection.marked.pasting import cut_scenes, pasted_scenes
from gmdbook.detection.marked.rescoring import find_symmetries
from gmdbook.detection.marked.symmetries import turned_crops, turned_moves, unturned_moves
from gmdbook.detection.objects import boxes_of, object_table
from gmdbook.detection.overlaps import best_overlaps, overlaps
from gmdbook.features.edges import EdgeMap


def random_boxes(seed, count):
    rng = np.random.default_rng(seed)
    return np.hstack([rng.uniform(0, 90, (count, 2)), np.exp(rng.uniform(1, 4, (count, 2)))])


@pytest.mark.parametrize("overlap", [0.1, 0.55])
def test_suppression_equals_the_literal_one(overlap):
    given, scores = random_boxes(0, 200), np.random.default_rng(1).random(200)
    wanted = naive.box_winners(given, scores, overlap)
    assert boxes.winners(given, scores, overlap).tolist() == wanted
    assert len(set(wanted)) < 200


def test_best_overlaps_equal_those_of_the_whole_table():
    first, second = random_boxes(0, 700), random_boxes(1, 30)
    table, (best, which) = overlaps(first, second), best_overlaps(first, second)
    np.testing.assert_array_equal(best, table.max(axis=1))
    np.testing.assert_array_equal(which[best > 0], table.argmax(axis=1)[best > 0])
    np.testing.assert_allclose(
        overlaps(first[:30, None], second[:, None]).ravel(), table.diagonal()
    )


def test_a_move_turns_as_its_crop_does():
    crops, whole, turns = np.zeros((8, 20, 20)), np.tile([0.0, 0, 20, 20], (8, 1)), np.arange(8)
    crops[:, 2:6, 9:19] = 1
    steps = boxes.moves(whole, np.tile([2.0, 9, 4, 10], (8, 1)))
    goals = boxes.moved(whole, turned_moves(steps, turns))
    for crop, goal in zip(turned_crops(crops, turns), goals, strict=True):
        places = np.argwhere(crop)
        np.testing.assert_allclose(goal, [*places.min(axis=0), *np.ptp(places, axis=0) + 1])
    np.testing.assert_array_equal(unturned_moves(turned_moves(steps, turns), turns), steps)


def test_an_edge_map_is_the_same_in_bands_and_nearly_so_at_any_contrast():
    image = np.random.default_rng(0).normal(size=(1, 111, 30)).astype(np.float32)
    alone, stacked = EdgeMap().apply(image)[0], EdgeMap().apply(image.repeat(16, axis=0))[0]
    np.testing.assert_allclose(alone[2:-2], stacked[2:-2], atol=1e-5)
    np.testing.assert_allclose(EdgeMap().apply(9 * image)[0, ..., :8], alone[..., :8], atol=0.02)


def test_discs_may_be_turned_but_digits_not(digits):
    def symmetries(scene, places, labels):
        image = np.atleast_3d(scene)
        marked = Marked(Octaves(image, Colours.of([image])), places, labels, Folds(0))
        return find_symmetries([marked], np.random.default_rng(0)).tolist()

    scene, marks = blobs(0, count=15)
    assert symmetries(scene, marks.values[:, 1:].astype(float), np.zeros(15, int)) == [*range(8)]
    scene, marks = next(make_scenes(*digits[:2], 1, (250, 250), 60))
    assert symmetries(scene, boxes_of(marks), marks.label.values) == [0]


def test_groups_are_left_out_whole_and_a_lone_scene_in_equal_strips():
    places = [random_boxes(seed, 8) for seed in range(6)]
    folds = deal_folds(places, np.array([0, 1, 0, 2, 3, 1]))
    numbers = [set(each.of(own).tolist()) for each, own in zip(folds, places, strict=True)]
    assert numbers == [{0}, {1}, {0}, {2}, {3}, {1}]
    (strips,) = deal_folds(places[:1], np.zeros(1, int))
    assert np.bincount(strips.of(places[0])).tolist() == [2, 2, 2, 2]


def test_only_rare_objects_are_pasted_and_the_scene_stays_as_it_was():
    scene, marks = blobs(0)
    before, places, labels = scene.copy(), marks.values[:, 1:].astype(float), np.arange(9) == 1
    rng = np.random.default_rng(0)
    ((_, pasted, more, names),) = pasted_scenes([scene], [places], [labels.astype(int)], rng)
    assert np.array_equal(scene, before) and len(more) > 10 and (names[9:] == 1).all()
    rows, cols = boxes.centres(more[9:]).astype(int).T
    assert ((pasted - scene)[rows, cols, 0] > 0.3).all()
    assert not list(pasted_scenes([scene], [places], [np.arange(9) % 2], rng))


def test_a_border_is_cut_through_a_rare_object():
    scene, marks = blobs(0)
    places, labels = marks.values[:, 1:].astype(float), (np.arange(9) == 1).astype(int)
    for seed in range(8):
        ((_, part, own, names),) = cut_scenes(
            [scene], [places], [labels], np.random.default_rng(seed)
        )
        (box,) = own[names == 1]
        assert 0.35 < box[2:].prod() / places[1, 2:].prod() < 0.9
        assert part[*boxes.centres(box[None])[0].astype(int), 0] > 0.5


def test_sums_that_rounding_left_indefinite_are_still_solved():
    sums = Sums(50, 1)
    sums.add(np.ones((9, 50), np.float32), np.ones((9, 1), np.float32))
    sums.squares[3, 3] -= 1e-4
    assert solve([sums], np.zeros((50, 50))).sum() == pytest.approx(1, abs=1e-3)


def test_average_precision_by_hand():
    places = np.array([[0, 20 * n, 10, 10] for n in range(4)], float)
    truth = object_table(np.array(list("aaab")), places)
    # For a: a hit, the same object again, an object of b, a hit, and a box that is too far off.
    boxes_found = np.vstack([places[[0, 0, 3, 1]], places[2] + [0, 4, 0, 0]])
    found = object_table(np.array(["a"] * 5), boxes_found, confidence=np.linspace(1, 0.5, 5))
    assert average_precision(found, truth).values.tolist() == [(1 + 2 / 4) / 3, 0]
    assert mean_average_precision(found, truth, 0.4) == pytest.approx((1 + 2 * 3 / 5) / 3 / 2)
    tied = found.assign(confidence=found.confidence * 0)
    assert average_precision(tied, truth)[0] == pytest.approx(2 * 2 / 5 / 3)
    with pytest.raises(gb.GmdbookError, match="confidence"):
        average_precision(truth, truth)

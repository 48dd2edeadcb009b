import numpy as np
import pytest

import gmdbook as gb
from gmdbook.detection import make_scenes, score_detections
from gmdbook.detection.objects import boxes_of, object_table, shared_areas

X = np.pad(np.random.default_rng(0).random((5, 6, 4)), ((0, 0), (1, 1), (1, 1)))
Y = list("abcde")


def test_scenes_are_the_maximum_of_their_objects_within_the_overlap():
    for scene, truth in make_scenes(X, Y, 20, (20, 24), (2, 3), overlap=1 / 3):
        painted, boxes = np.zeros((20, 24)), boxes_of(truth)
        for n, (top, left, height, width) in zip(
            truth["sample"].values, boxes.astype(int), strict=True
        ):
            place = painted[top : top + height, left : left + width]
            place[:] = np.maximum(place, X[n])
        np.testing.assert_allclose(scene, painted, atol=1e-6)
        assert truth.label.values.tolist() == [Y[n] for n in truth["sample"].values]
        assert 0 < np.triu(shared_areas(boxes, boxes), 1).max() <= 48 / 3


def test_scenes_keep_their_gap_and_follow_the_seed_and_the_coding():
    options = {
        "n_objects": 5,
        "sizes": (8, 16),
        "gap": 3,
        "paper": 0.2,
        "shading": 0.2,
        "noise": 0.1,
    }
    (scene, truth), (inverted, _) = (next(make_scenes(x, Y, 1, **options)) for x in (X, 9 - 3 * X))
    np.testing.assert_allclose(inverted, 9 - 3 * scene, atol=1e-4)
    assert not np.allclose(scene, next(make_scenes(X, Y, 1, seed=1, **options))[0])
    boxes = boxes_of(truth)
    assert not np.triu(shared_areas(boxes + np.array([-3, -3, 6, 6]), boxes), 1).any()


def test_objects_that_cannot_fit_are_refused():
    with pytest.raises(gb.GmdbookError, match="do not fit"):
        next(make_scenes(X, Y, 1, (10, 10), 3))


def test_scores_count_each_object_once():
    truth = object_table(
        np.array(list("abc")), np.array([[0, 0, 10, 10], [0, 20, 10, 10], [0, 40, 10, 10]])
    )
    boxes = [[0, 0, 10, 5], [0, 0, 10, 8], [0, 20, 10, 10], [0, 44, 10, 10]]
    found = object_table(np.array(list("aacc")), np.array(boxes))
    scores = score_detections([found, truth], [truth, truth])
    expected = {"precision": 4 / 7, "recall": 4 / 6, "f1": 8 / 13, "localisation": 3.8 / 4}
    assert scores == pytest.approx(
        expected | {"scenes_right": 0.5, "hits": 4, "found": 7, "true": 6}
    )


def test_the_picture_boxes_each_object_and_keeps_labels_as_text(tmp_path):
    scene, truth = next(make_scenes(X, ["$a^$"] * 5, 1, (40, 90), 2))
    picture = gb.book.scenes.plot_detections(scene, truth, title="$x_$.png")
    picture.savefig(tmp_path / "found.png")
    corners = picture.axes[0].collections[0].get_paths()[0].vertices
    assert corners.min(axis=0).tolist() == [truth.left[0], truth.top[0]]
    assert np.ptp(corners, axis=0).tolist() == [6, 8]

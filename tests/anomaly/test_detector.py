"""The anomaly detector, as a user meets it."""

import math
import pickle

import numpy as np
import pytest
from scipy import ndimage
from skimage.data import brick
from sklearn.base import clone, is_outlier_detector
from sklearn.exceptions import NotFittedError

import gmdbook as gb
from gmdbook.anomaly import learning
from gmdbook.anomaly.painting import KINDS, paint_defect


def spotted(images, colour=(20, 20, 20)):
    images = images.copy()
    images[..., 40:47, 12:19, :] = colour
    return images


def grain(count, side, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, side, side)).astype(np.float32)
    return 0.5 + 0.15 * ndimage.gaussian_filter(noise, (0, 1.2, 1.2))


def test_good_parts_pass_and_each_kind_of_defect_is_flagged(check, photograph_parts):
    new, rng = photograph_parts(100, seed=1), np.random.default_rng(0)
    assert is_outlier_detector(check) and check.suspects_.size == 0
    assert np.mean(check.predict(new) == -1) <= 0.1
    for kind in KINDS:
        bad = [paint_defect(image, kind, rng)[0].round() for image in new[:12]]
        assert np.mean(check.predict(bad) == -1) >= 0.75, kind


def test_a_change_of_colour_alone_is_seen(check, photograph_parts):
    new = photograph_parts(4, seed=1)
    new[:, 20:32, 20:32] = new[:, 20:32, 20:32, ::-1].copy()
    assert (check.predict(new) == -1).all()


def test_the_map_shows_where_at_the_size_of_the_image(check, photograph_parts):
    image = spotted(photograph_parts(1, seed=1))[0].repeat(3, axis=0).repeat(2, axis=1)
    shown = check.explain(image)
    assert shown.anomaly.sizes == {"row": 192, "col": 128}
    row, col = (place.item() for place in shown.anomaly.argmax(...).values())
    assert 36 <= row / 3 < 51 and 8 <= col / 2 < 23
    assert shown.anomaly.max() == shown.score == -check.score_samples([image])[0]
    assert shown.anomalous and shown.reference.shape == image.shape


def test_a_training_image_is_its_own_nearest_reference(check, photograph_parts):
    image = photograph_parts(48)[17]
    shown = check.explain(image)
    assert shown.position == 17
    assert np.abs(shown.reference - image).mean() < 4


def test_exposure_coding_and_batch_change_nothing(check, photograph_parts):
    new = photograph_parts(11, seed=1)
    scores = check.score_samples(new)
    for same in (new / 255, new * 0.4, new.astype(np.uint16) * 257):
        np.testing.assert_allclose(check.score_samples(same), scores, atol=0.01)
    np.testing.assert_array_equal([check.score_samples([x])[0] for x in new], scores)
    np.testing.assert_array_equal(check.decision_function(new), scores - check.offset_)


def test_threads_files_and_pickles_change_nothing(check, photograph_parts, monkeypatch, tmp_path):
    monkeypatch.setenv("GMDBOOK_THREADS", "3")
    new, again = photograph_parts(9, seed=1), clone(check).set_params(radius=check.radius_)
    again.fit(photograph_parts(48))
    gb.save(check, tmp_path / "check.nc")
    for other in (again, gb.load(tmp_path / "check.nc"), pickle.loads(pickle.dumps(check))):
        np.testing.assert_array_equal(other.decision_function(new), check.decision_function(new))
        assert other.explain(new[0]).equals(check.explain(new[0]))


def test_parts_are_matched_nearby_and_textures_further_off(check):
    assert check.radius_ == 1 / 12
    walls = brick().reshape(4, 128, 4, 128).swapaxes(1, 2).reshape(16, 128, 128)
    assert gb.AnomalyDetector().fit(walls).radius_ > 1 / 12


@pytest.mark.parametrize("alike", [True, False])
def test_a_few_bad_images_among_the_good_do_not_blind_it(photograph_parts, alike):
    good, new = photograph_parts(48), photograph_parts(20, seed=1)
    for n, number in enumerate([3, 14, 15, 40]):
        good[number, 40:47, 12 + (0 if alike else 10 * n) :][:, :7] = 20
    model = gb.AnomalyDetector(radius=1 / 12, size=64).fit(good)
    assert model.suspects_.tolist() == [3, 14, 15, 40]
    assert (model.held_out_[model.suspects_] > model.threshold_).all()
    assert (model.predict(spotted(new)) == -1).all()
    assert np.mean(model.predict(new) == 1) >= 0.85


def test_a_tiny_defect_in_a_large_image_is_found():
    images = grain(6, 1040)
    model = gb.AnomalyDetector(radius=math.inf).fit(images[:4])
    images[5, 700:704, 300:304] = 0.25
    shown = model.explain(images[5])
    assert shown.anomalous and shown.score > -2 * model.score_samples(images[4:5])[0]
    assert shown.anomaly[692:712, 292:312].max() == shown.score


def test_groups_and_copies_are_held_out_together():
    def usual_score(images, groups=None):
        model = gb.AnomalyDetector(radius=1 / 12, size=64).fit(images, groups=groups)
        return np.median(model.score_samples(grain(20, 64, seed=2))) + np.median(model.held_out_)

    # With a sister image among the references, held-out images would seem far more usual.
    sisters = grain(6, 64).repeat(4, axis=0)
    assert usual_score(sisters) > -1
    sisters += 0.5 * (grain(24, 64, seed=1) - 0.5)
    assert usual_score(sisters, np.repeat(list("abcdef"), 4)) > -1


def test_images_beyond_the_pool_are_scored_too(photograph_parts, monkeypatch):
    monkeypatch.setattr(learning, "KEPT_BYTES", 1)
    monkeypatch.setattr(learning, "_FEWEST_POOLED", 20)
    good = photograph_parts(50)
    good[[7, 33]] = spotted(good[[7, 33]])
    model = gb.AnomalyDetector(radius=0.1, size=64).fit(good)
    assert len(model.pictures_) <= 20 and 7 not in model.picture_positions_
    assert np.flatnonzero(model.held_out_ > model.threshold_).tolist() == [7, 33]


def test_mixed_sizes_and_channels_and_odd_sets_are_taken(photograph_parts):
    good = [*photograph_parts(4), photograph_parts(1)[0, :60, :50, 0]]
    assert gb.AnomalyDetector(radius=1).fit(good).input_.shape == (128, 128, 3)
    rng = np.random.default_rng(0)
    for images in (np.zeros((3, 8, 8)), rng.random((4, 2, 90)), rng.normal(size=(3, 9, 9, 5))):
        model = gb.AnomalyDetector(size=images.shape[1:3]).fit(images)
        assert np.isfinite(model.decision_function(images + rng.random(images.shape))).all()
        assert (model.predict(images) == 1).all()


def test_a_network_is_one_more_scale(photograph_parts, tiny_network, tmp_path):
    model = gb.AnomalyDetector(pretrained=tiny_network, radius=0.3).fit(photograph_parts(6))
    assert isinstance(model.scales_[-1].description.features, gb.features.PretrainedFeatures)
    new = photograph_parts(2, seed=1)
    assert (model.score_samples(spotted(new)) < model.score_samples(new)).all()
    gb.save(model, tmp_path / "check.nc")
    loaded = gb.load(tmp_path / "check.nc")
    np.testing.assert_array_equal(loaded.score_samples(new), model.score_samples(new))


@pytest.mark.parametrize(
    ("settings", "images", "groups", "message"),
    [
        ({"false_alarms": 5}, grain(4, 8), None, "share such as 0.05"),
        ({"radius": 0}, grain(4, 8), None, "radius"),
        ({"size": -1}, grain(4, 8), None, "size"),
        ({}, grain(2, 8), None, "at least 3"),
        ({}, grain(4, 8), [1, 1, 1, 1], "2 groups"),
        ({}, grain(4, 8), [1, 2], "groups must have"),
        ({}, np.ones((5, 30)), None, "must be images"),
        ({}, [], None, "empty"),
        ({}, ["a.png"] * 3, None, "read_folder"),
        ({}, [*grain(3, 8), np.full((8, 8), np.nan)], None, "NaN, first in sample 3"),
        ({}, [*grain(3, 8), np.ones(8)], None, "Sample 3 of X"),
    ],
)
def test_bad_input_is_refused_with_the_cause(settings, images, groups, message):
    with pytest.raises(gb.GmdbookError, match=message):
        gb.AnomalyDetector(**settings).fit(images, groups=groups)


def test_new_images_are_checked(check, photograph_parts):
    with pytest.raises(NotFittedError):
        gb.AnomalyDetector().predict(photograph_parts(1))
    with pytest.raises(gb.GmdbookError, match=r"one image|\[None\]"):
        check.predict(photograph_parts(1)[0])
    with pytest.raises(gb.GmdbookError, match="5 channels"):
        check.predict(np.ones((1, 64, 64, 5), np.uint8))
    with pytest.raises(gb.GmdbookError, match="image must be"):
        check.explain(photograph_parts(2))

"""Colour, groups, duplicates, sizes, further views, the network, and explanations."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import FunctionTransformer

import gmdbook as gb
from gmdbook.invariant import network
from gmdbook.invariant.augmentation import CHANGES, Augmentation
from gmdbook.invariant.file_sizes import SizeModel


def blobs(colours, count=40, side=24, seed=0):
    """Noisy discs on grey, whose class is only their colour."""
    rng, y = np.random.default_rng(seed), np.arange(count) % len(colours)
    rows, cols = np.indices((side, side)) - side / 2
    shifts, radii = rng.uniform(-3, 3, (2, count, 1, 1)), rng.uniform(5, 8, (count, 1, 1))
    inside = np.hypot(rows - shifts[0], cols - shifts[1]) < radii
    images = np.where(inside[..., None], np.array(colours)[y][:, None, None], 0.5)
    return (images + rng.normal(0, 0.03, images.shape)).astype("f4"), y


def noise(count, side=12, seed=0):
    return np.random.default_rng(seed).random((count, side, side), np.float32)


@pytest.fixture(scope="module")
def tiles():
    data = gb.book.photo_tiles()
    train, test = (data.isel(sample=data.split.values == part) for part in ("train", "test"))
    return (
        train.image.values[::4],
        train.label.values[::4],
        test.image.values[::8],
        test.label.values[::8],
    )


@pytest.fixture(scope="module")
def model(tiles):
    return gb.InvariantClassifier().fit(*tiles[:2])


@pytest.mark.parametrize(
    "colours",
    [
        [(0.78, 0.31, 0.31), (0.24, 0.59, 0.34)],
        [(0.9, 0.5, 0.5, 0.1, 0.5), (0.1, 0.5, 0.5, 0.9, 0.5)],
    ],
    ids=["equal luma", "five stains"],
)
def test_classes_that_differ_only_in_their_channels(colours):
    X, y = blobs(colours)
    assert gb.InvariantClassifier().fit(X[:12], y[:12]).score(X[12:], y[12:]) == 1


def test_colour_textures_may_be_mirrored_and_are_saved_in_few_bytes(model, tiles, tmp_path):
    assert model.summary().mirror and model.score(*tiles[2:]) > 0.8
    gb.save(model, tmp_path / "model.nc")
    np.testing.assert_array_equal(
        gb.load(tmp_path / "model.nc").predict_proba(tiles[2]), model.predict_proba(tiles[2])
    )
    features = sum(rows.values().nbytes for rows in model.ensemble_.ridge.references)
    assert (tmp_path / "model.nc").stat().st_size < features


def test_one_pair_of_mirror_images_among_symmetric_classes_forbids_mirroring():
    rng, y = np.random.default_rng(0), np.arange(240) % 20
    halves = np.kron(rng.random((20, 6, 3)) > 0.5, np.ones((3, 3)))
    shapes = np.concatenate([halves, halves[:, :, ::-1]], axis=2)
    shapes[0, :, :9] = 0
    shapes[1] = shapes[0, :, ::-1]
    X = np.pad(shapes[y], [(0, 0), (3, 3), (3, 3)]) + rng.normal(0, 0.02, (240, 24, 24))
    fitted = gb.InvariantClassifier().fit(X[:200], y[:200])
    assert not fitted.summary().mirror and fitted.score(X[200:], y[200:]) == 1


@pytest.mark.parametrize("change", CHANGES)
def test_each_change_changes_only_what_it_names(model, tiles, change):
    images = tiles[0][:6].astype("f4") + 1
    changed = Augmentation(2, (), model.ensemble_.augmentation.coding, 0.0).changed(images, change)
    assert changed.shape == images.shape and not np.allclose(changed[0], images[0])
    ratios = changed / images
    if change in ("exposure", "stain"):
        assert np.ptp(ratios, axis=(1, 2)).max() < 1e-4
        assert (np.ptp(ratios, axis=3).max() < 1e-4) == (change == "exposure")
    elif change != "rotation":
        np.testing.assert_array_equal(np.sort(changed[0], None), np.sort(images[0], None))


def test_groups_keep_random_labels_from_seeming_learnable():
    groups = np.arange(120) // 4
    X, y = noise(30)[groups] + 1.5 * noise(120, seed=1), groups % 2
    assert gb.InvariantClassifier().fit(X, y).held_out_.error < 0.2
    held_out = gb.InvariantClassifier().fit(X, y, groups=groups.astype(str)).held_out_
    assert held_out.error > 0.3 and held_out.confidence.mean() < 0.7


@pytest.mark.parametrize("shift", [0, 1])
def test_duplicates_are_grouped_without_being_asked(digits, shift):
    X, y, X_test, _ = digits
    doubled = np.concatenate([X[:60], np.roll(X[:60], shift, axis=2)])
    fitted = gb.InvariantClassifier().fit(doubled, np.tile(y[:60], 2))
    assert len(set(fitted.held_out_.groups)) <= 62 and fitted.rejects(X_test).mean() < 0.06


def test_partial_fit_adds_without_choosing_anew(digits):
    X, y, X_test, y_test = digits
    old, new = np.flatnonzero(y[:200] > 0), np.flatnonzero(y == 0)[:10]
    first = gb.InvariantClassifier().fit(X[old], y[old], groups=np.arange(len(old)) // 2)
    grown = copy.copy(first).partial_fit(X[new], y[new], groups=[0, 0, *"aabbccdd"])
    assert grown.ensemble_.selection is first.ensemble_.selection and len(first.classes_) == 9
    assert (grown.predict(X_test[y_test == 0]) == 0).mean() > 0.8 < grown.score(X_test, y_test)
    groups = grown.training_.groups
    assert (
        groups[len(old)] == groups[0] and len(set(groups)) == len(set(first.training_.groups)) + 4
    )
    assert grown.explain(X[new[3]]).origin.sel(label=0).item() == len(old) + 3


def test_sizes_settle_what_the_pixels_leave_open():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    sides = (np.where(y, 400, 250)[:, None] * rng.uniform(0.9, 1.1, (80, 2))).astype(int)
    coords = {"file_height": ("sample", sides[:, 0]), "file_width": ("sample", sides[:, 1])}
    X = xr.DataArray(noise(80), coords, ("sample", "row", "col"))
    fitted = gb.InvariantClassifier().fit(X[:40], y[:40])
    assert fitted.summary().uses_size and fitted.score(X[40:], y[40:]) > 0.95
    assert (fitted.assess(X[40:]).label == fitted.predict(X[40:])).all()
    assert fitted.explain(X[41]).lead.idxmax() == "file size"
    # Resized arrays, and files of a size never seen, get the pixels' answer.
    larger = X.assign_coords(file_height=X.file_height * 9, file_width=X.file_width * 9)
    np.testing.assert_allclose(fitted.predict_proba(larger), fitted.predict_proba(X.values))


def test_a_cameras_size_is_no_shortcut():
    y = np.arange(200) % 2
    scores = np.eye(2)[y] * 2 + np.random.default_rng(0).normal(0, 1, (200, 2))
    assert SizeModel.validated(np.array([[480, 640], [600, 800]], float)[y], y, scores) is None


def corner(images):
    return images[:, 0, :1]


@pytest.mark.parametrize("form", [list, dict])
def test_a_users_view_earns_its_weight(form, tmp_path):
    X, y = noise(80, 16), np.arange(80) % 2
    X[:, 0, 0] = 0.5 + 0.01 * y
    views = {"corner": FunctionTransformer(corner), "components": PCA(3)}
    fitted = gb.InvariantClassifier(views=views if form is dict else [*views.values()]).fit(
        X[:40], y[:40]
    )
    assert fitted.summary().view_share.idxmax() in ("corner", "FunctionTransformer 1")
    assert fitted.score(X[40:], y[40:]) == 1 and not hasattr(views["components"], "mean_")


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ("edges", "transformers"),
        (LinearDiscriminantAnalysis(), "labels"),
        (FunctionTransformer(np.log), "finite"),
    ],
)
def test_unusable_views_are_refused(view, message):
    with np.errstate(all="ignore"), pytest.raises(gb.GmdbookError, match=message):
        gb.InvariantClassifier(views=[view]).fit(noise(6) - 0.5, [0, 1] * 3)


@pytest.fixture
def seen(monkeypatch):
    """The counts of images that the network is asked about, at sizes that suit the tiny one."""
    monkeypatch.setattr(network, "_SIDES", (16, 32))
    counts, summary = [], gb.features.PretrainedFeatures.summary
    spy = lambda self, images: counts.append(len(images)) or summary(self, images)  # noqa: E731
    monkeypatch.setattr(gb.features.PretrainedFeatures, "summary", spy)
    return counts


def test_a_network_that_knows_more_decides_and_is_saved(tiny_network, seen, monkeypatch, tmp_path):
    X, y = noise(90), np.arange(90) % 3
    known = {image.tobytes(): label for image, label in zip(X, y, strict=True)}
    spy = gb.features.PretrainedFeatures.summary

    def knowing(self, images):
        labels = [known.get(image.tobytes(), 0) for image in images]
        return [*spy(self, images), np.eye(3, dtype="f4")[labels]]

    monkeypatch.setattr(gb.features.PretrainedFeatures, "summary", knowing)
    fitted = gb.InvariantClassifier(pretrained=tiny_network).fit(X[:50], y[:50])
    assert fitted.summary().network_share > 0.5 and fitted.summary().network_side == 16
    gb.save(fitted.partial_fit(X[50:56], y[50:56]), tmp_path / "model.nc")
    assert gb.load(tmp_path / "model.nc").score(X[56:], y[56:]) == 1
    shown = fitted.explain(X[60])
    assert shown.lead.idxmax() == "pretrained network"
    assert shown.lead.sum() == pytest.approx(log_odds(shown), abs=0.02)
    fitted.ensemble_.network.network.digest_ = "other"
    monkeypatch.setattr("gmdbook.invariant.ensemble.doubtful", lambda *_: np.arange(0))
    with pytest.raises(gb.GmdbookError, match="other weights"):
        fitted.predict(X[:1])


def test_a_network_is_not_run_where_the_cheap_views_are_sure(tiny_network, seen):
    X, y = blobs([(1, 0, 0), (0, 0, 1)], count=80, side=72)
    fitted = gb.InvariantClassifier(pretrained=tiny_network).fit(X[:60], y[:60])
    assert fitted.score(X[60:], y[60:]) == 1
    assert seen == [] and fitted.summary().network_share == 0
    assert fitted.working_shape_ == (64, 64, 3)


@pytest.mark.pretrained
def test_the_recommended_network_helps_on_photographs(tiles):
    X, y, X_test, y_test = tiles
    fitted = gb.InvariantClassifier(pretrained="facebook/dinov2-small").fit(X[::2], y[::2])
    assert fitted.summary().network_share > 0.2 and fitted.score(X_test, y_test) > 0.8


def test_without_a_network_torch_is_not_imported():
    code = (
        "import sys, numpy, gmdbook as gb;"
        "gb.InvariantClassifier().fit(numpy.eye(8).reshape(4, 4, 4), [0, 1] * 2);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.call([sys.executable, "-c", code]) == 0


def log_odds(shown):
    posterior = shown.posterior.sel
    return np.log(posterior(label=shown.prediction) / posterior(label=shown.runner_up)).item()


def test_an_explanation_adds_up_to_the_decision(model, tiles):
    confidence = model.assess(tiles[2]).confidence.values
    for image in tiles[2][[confidence.argmin(), confidence.argmax()]]:
        shown = model.explain(image, n_references=20)
        assert shown.lead.sum() == pytest.approx(log_odds(shown), abs=0.02)
        totals = shown.contribution.sum("rank")
        lead = totals.sel(label=shown.prediction) - totals.sel(label=shown.runner_up)
        assert lead == pytest.approx(log_odds(shown), abs=0.02)


def test_the_evidence_lies_on_the_object():
    X, y = blobs([(0.9, 0.2, 0.2), (0.2, 0.9, 0.2)], side=48)
    evidence = gb.InvariantClassifier().fit(X[:30], y[:30]).explain(X[31]).evidence.values
    row, col = np.unravel_index(evidence.argmax(), evidence.shape)
    assert evidence.shape == (48, 48) and 16 <= row < 32 and 16 <= col < 32


def test_assess_is_predict_and_typicality_in_one(model, tiles):
    found = model.assess(tiles[2])
    np.testing.assert_array_equal(found.label, model.predict(tiles[2]))
    np.testing.assert_allclose(found.confidence, model.predict_proba(tiles[2]).max(axis=1), 1e-4)
    np.testing.assert_allclose(found.typicality, model.typicality(tiles[2]), atol=1e-4)


def test_a_list_may_mix_sizes_and_grey_with_colour(model, tiles):
    image = tiles[2][0]
    mixed = [image, np.kron(image, np.ones((2, 3, 1), image.dtype)), image[..., 1]]
    answers = model.predict(mixed)
    assert len(answers) == 3 and answers[0] == model.predict(image[None])[0]


def test_a_list_may_mix_types_but_not_scales():
    bytes_ = list((255 * noise(4)).astype("u1"))
    assert gb.InvariantClassifier().fit([*bytes_[:2], *np.float32(bytes_[2:])], [0, 1] * 2)
    with pytest.raises(gb.GmdbookError, match="float32 and uint8"):
        gb.InvariantClassifier().fit([*bytes_[:2], *noise(2)], [0, 1] * 2)


def test_pixels_are_matched_only_where_objects_have_a_pose(digits):
    X, y = blobs([(1, 0, 0), (0, 0, 1)])
    round_ones, written = gb.InvariantClassifier().fit(X, y), gb.InvariantClassifier()
    assert round_ones.summary().keeps_class.sel(change="quarter turns")
    assert round_ones.ensemble_.reranker.matcher is None
    assert written.fit(digits[0][:60], digits[1][:60]).ensemble_.reranker.matcher is not None

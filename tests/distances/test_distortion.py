import pickle

import naive
import numpy as np
import pytest
from scipy import ndimage

import gmdbook as gb
from gmdbook.distances.space import Space

MODERN = gb.Distortion(r=2, context=1, gradients=True)


def images(count, shape, seed=0):
    return np.random.default_rng(seed).random((count, *shape)).astype(np.float32)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (6, 1), (5, 9), (4, 19)])
@pytest.mark.parametrize(("r", "delta"), [(1, 0.0), (2, 0.02), (16, 0.001)])
def test_whole_r_is_the_equation_with_clipped_windows(shape, r, delta):
    x, mu = images(2, shape)
    found = gb.Distortion(r, delta)(x[None], mu[None]).item()
    assert found == pytest.approx(naive.clipped_window_distortion(x, mu, r, delta), rel=1e-4)


@pytest.mark.parametrize("seed", range(60))
def test_any_settings_agree_with_the_literal_version(seed):
    rng = np.random.default_rng(seed)
    shape = [(1, 5), (7, 2), (5, 8), (3, 17), (4, 33), (9, 6)][seed % 6]
    channels = (2 + seed % 4,) if seed >= 40 else ()
    shape, background = shape + channels, rng.random(channels) if channels else 0.25
    settings = {
        "r": rng.choice([0, 0.3, 0.5, 1, 1, 1.75, 2]),
        "delta": rng.choice([0, 0.01]),
        "threshold": rng.choice([None, 0.02]),
        "context": rng.choice([0, 0, 1, 1, 2, 8]),
        "gradients": rng.random() < 0.5,
        "normalize": rng.random() < 0.3,
        "direction": str(rng.choice(["forward", "reverse", "sum"])),
    }
    if seed % 4 == 0:
        settings["costs"] = 0.05 * rng.random((len(naive.distortion_steps(settings["r"])),) * 2)
    options = {"variances": 0.5 + rng.random(shape), "background": background}
    x, *references = images(3, shape, seed)
    found = gb.pairwise_distances([x], references, gb.Distortion(**settings), **options)
    wanted = [naive.distortion_distance(x, mu, **settings, **options) for mu in references]
    np.testing.assert_allclose(found[0], wanted, rtol=2e-4)


@pytest.mark.parametrize(("channels", "own_variances"), [(2, 2), (3, 3), (3, 1)])
@pytest.mark.parametrize(("r", "threshold"), [(1, None), (1, 0.05), (1.5, 0.05)])
def test_single_colour_pixels_agree_with_the_literal_version(channels, own_variances, r, threshold):
    x, mu = images(2, (5, 19, channels))
    variances = np.broadcast_to(0.5 + images(1, (5, 19, own_variances), 1)[0], x.shape)
    options = {"r": r, "delta": 0.01, "threshold": threshold}
    found = gb.Distortion(**options)([x], [mu], variances=variances).item()
    wanted = naive.distortion_distance(x, mu, **options, variances=variances)
    assert found == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize(
    ("shape", "context"), [((400, 2), 0), ((2, 128), 1), ((2, 129), 2), ((1, 270), 8)]
)
def test_images_of_several_bands_or_strips_agree_with_the_literal_version(shape, context):
    x, mu = images(2, shape)
    found = gb.Distortion(1, context=context)([x], [mu]).item()
    assert found == pytest.approx(naive.distortion_distance(x, mu, 1, context=context), rel=1e-4)


@pytest.mark.parametrize("context", range(9))
def test_each_context_agrees_with_the_literal_version_pair_after_pair(context):
    x, *references = images(3, (2 * context + 3, 3))
    found = gb.Distortion(1, context=context, gradients=True)([x], references, background=0)
    wanted = naive.distortion_distance(x, references[1], 1, context=context, gradients=True)
    assert found[0, 1] == pytest.approx(wanted, rel=1e-4)


def test_gradients_far_below_faint_keep_their_proportions():
    X = images(3, (8, 9))
    X[:, 0, :2] = 0, 1
    found = MODERN.replace(normalize=True, faint=1e4)(X[:1], X[1:], background=0)
    np.testing.assert_allclose(1e4 * found, MODERN(X[:1], X[1:], background=0), 1e-3)


@pytest.mark.parametrize("context", [0, 1, 3])
@pytest.mark.parametrize("threshold", [None, 0.1])
def test_r_zero_is_euclidean(context, threshold):
    X, references, variances = images(3, (7, 10)), images(5, (7, 10), 1), 1 + images(1, (7, 10))
    found = gb.Distortion(0, 3.0, threshold, context)(X, references, variances=variances)
    wanted = gb.Euclidean(threshold)(X, references, variances=variances)
    np.testing.assert_allclose(found, wanted, rtol=1e-4)


@pytest.mark.parametrize("side", ["reference", "observation", "both"])
@pytest.mark.parametrize("gamma", [np.inf, 1.5])
def test_r_zero_with_tangents_is_tangent_distance(side, gamma):
    X, references, variances = images(3, (9, 11)), images(5, (9, 11), 1), 1 + images(1, (9, 11))
    references[0], references[1] = X[0], 0
    tangent = gb.Tangent(side, gamma=gamma)
    found = gb.Distortion(0, tangent=tangent)(X, references, variances=variances)
    np.testing.assert_allclose(found, tangent(X, references, variances=variances), 1e-3, 1e-6)


@pytest.mark.parametrize("side", ["reference", "observation", "both"])
@pytest.mark.parametrize(
    "settings", [{"threshold": 0.05, "direction": "sum"}, {"r": 0.5, "gradients": True}]
)
@pytest.mark.parametrize("shape", [(6, 9), (5, 6, 3)])
def test_distorted_tangent_distance_matches_the_registered_reference(side, settings, shape):
    pair, variances = images(2, shape), 1 + images(1, shape, 1)[0]
    tangents = np.asarray(gb.tangent_vectors(pair, background=0))
    used = {"observation": tangents[0], "reference": tangents[1], "both": np.vstack(tangents)}
    registered = naive.tangent_registered(*pair, used[side], variances)
    distance = gb.Distortion(tangent=side, **settings)
    found = distance(pair[:1], pair[1:], variances=variances, background=0).item()
    wanted = naive.distortion_distance(pair[0], registered, **settings, variances=variances)
    assert found == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize(
    "distance",
    [gb.Distortion(), MODERN, MODERN.replace(context=2, r=1.5), MODERN.replace(direction="sum")],
)
def test_a_pair_stops_early_only_past_its_limit(distance):
    rows = images(40, (40, 30)).reshape(40, -1)
    metric = distance.bind(Space.around(rows, (40, 30), 0.0))
    prepared = metric.observations(rows[:1]), metric.references(rows[1:])
    listed = np.zeros(39, np.int64), np.arange(39)
    full = metric.pairs(*prepared, *listed, np.float32([np.inf]))
    limit = np.median(full)
    stopped = metric.pairs(*prepared, *listed, np.float32([limit]))
    np.testing.assert_array_equal(stopped[full <= limit], full[full <= limit])
    assert (stopped[full > limit] > limit).all()
    hasty = metric.pairs(*prepared, *listed, np.float32([limit / 10]))
    assert (hasty < 0.5 * full).all()


@pytest.mark.parametrize("distance", [gb.Distortion(1.5, 0.01), gb.Distortion(tangent="both")])
def test_the_alignment_explains_the_distance(distance):
    x, mu = images(2, (8, 11))
    fit = gb.align(x, mu, distance)
    total = (fit.residual**2).sum() + distance.delta * (fit.displacement**2).sum()
    assert total.item() == pytest.approx(fit.distance.item(), rel=1e-3)


def test_the_displacement_field_finds_a_shift():
    mu = images(1, (14, 17))[0]
    x = ndimage.shift(mu, (-1, 2), order=0)
    fit = gb.align(x, mu, MODERN).isel(row=slice(3, -3), col=slice(4, -4))
    assert (fit.displacement.sel(axis="down") == 1).all()
    assert (fit.displacement.sel(axis="right") == -2).all()
    assert not fit.residual.any()
    assert not gb.align(0 * x, 0 * x, MODERN).displacement.any()


@pytest.mark.parametrize("distance", [MODERN, MODERN.replace(normalize=True), gb.Distortion()])
@pytest.mark.parametrize(("gain", "offset"), [(255, 0), (2, -1), (-1, 1)])
def test_the_coding_of_grey_changes_no_neighbour(digits, distance, gain, offset):
    X, y, X_test, _ = digits
    X, y = X[:600], y[:600]
    model = gb.NeighborsClassifier(distance, candidates=20)
    wanted = model.fit(X, y).kneighbors(X_test[:40])
    found = model.fit(gain * X + offset, y).kneighbors(gain * X_test[:40] + offset)
    np.testing.assert_array_equal(found[1], wanted[1])
    scale = 1 if distance.normalize else gain**2
    np.testing.assert_allclose(found[0], scale * wanted[0], rtol=1e-3)


def test_normalize_ignores_each_images_exposure():
    X, distance = images(3, (8, 9)), MODERN.replace(normalize=True)
    X[:, 0, 0] = 0
    np.testing.assert_allclose(
        distance(0.2 * X + 0.3, X, background=0), distance(X, X, background=0), 1e-3, 1e-6
    )


def test_gradients_with_context_beat_euclidean_and_survive_a_shortlist(digits):
    X, y, X_test, y_test = digits
    X, y = X[:600], y[:600]
    exact = gb.NeighborsClassifier(MODERN).fit(X, y)
    plain = gb.NeighborsClassifier().fit(X, y)
    assert 1 - exact.score(X_test, y_test) < 0.6 * (1 - plain.score(X_test, y_test))
    nearest = exact.kneighbors(X_test)[1][:, 0]
    np.testing.assert_array_equal(nearest, MODERN(X_test, X).argmin(axis=1))
    listed = gb.NeighborsClassifier(MODERN, candidates=20).fit(X, y)
    assert (listed.kneighbors(X_test)[1][:, 0] == nearest).mean() > 0.9


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("r", -1),
        ("r", 17),
        ("r", np.nan),
        ("delta", -0.1),
        ("threshold", 0),
        ("context", 1.5),
        ("context", 9),
        ("gradients", "yes"),
        ("normalize", 1),
        ("faint", 0),
        ("tangent", "left"),
        ("direction", "both"),
        ("costs", np.ones((2, 2))),
        ("costs", -np.ones((3, 3))),
    ],
)
def test_bad_settings_are_refused_by_name(name, value):
    with pytest.raises(gb.GmdbookError, match=rf"\b{name}\b.* must"):
        gb.Distortion(**{name: value})


def test_spaces_without_pixels_are_refused():
    X, y = images(12, (4, 4)), np.arange(12) % 2
    with pytest.raises(gb.GmdbookError, match=r"Distortion.*needs pixels"):
        gb.Distortion()(X.reshape(12, -1), X.reshape(12, -1))
    with pytest.raises(gb.GmdbookError, match=r"Distortion.*projection"):
        gb.NeighborsClassifier(gb.Distortion(), projection=gb.PCA(3)).fit(X, y)


def test_a_model_survives_pickling_and_saving(tmp_path):
    X, y = images(12, (6, 7)), np.arange(12) % 2
    distance = gb.Distortion(tangent="both", costs=np.arange(9).reshape(3, 3) / 100)
    model = gb.KernelDensityClassifier(distance).fit(X, y)
    gb.save(model, tmp_path / "model.nc")
    for copy in (pickle.loads(pickle.dumps(model)), gb.load(tmp_path / "model.nc")):
        assert copy.distance == distance
        np.testing.assert_array_equal(
            copy.predict_proba(X[::-1] / 2), model.predict_proba(X[::-1] / 2)
        )
    assert model.set_params(distance__tangent__side="reference").distance.tangent == gb.Tangent()

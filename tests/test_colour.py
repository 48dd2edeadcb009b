"""Colour goes through every public estimator and distance, and is used."""

import numpy as np
import pytest
from saved.make import answer, estimators
from sklearn.base import clone, is_classifier

import gmdbook as gb
from gmdbook.features.base import ImageTransformer
from gmdbook.images.wavelets import wavelet_reduce

PAPER = np.float32([0.1, 0.2, 0.3])
MORE = {
    "threshold": gb.NeighborsClassifier(gb.Euclidean(0.2), covariance="diag"),
    "shortlist": gb.KernelDensityClassifier(
        gb.Distortion(gradients=True, normalize=True, tangent="both"), candidates=5
    ),
    "padded-copies": gb.VirtualData(gb.NeighborsClassifier(gb.Tangent()), pad=True),
    "neighbourhood": gb.MixtureClassifier(1, "n1"),
    "euclidean-memory": gb.AssociativeMemoryClassifier(),
    "sliding-distortion": gb.VariableWidthClassifier(gb.Distortion(), candidates=5),
}
MODELS = {name: model for name, model in estimators().items() if "retrained" not in name} | MORE


@pytest.fixture(scope="module")
def inks():
    """Ones in three inks whose mean grey is the same, so only colour tells the classes apart."""
    X, y, _, _ = gb.datasets.arrays("sample", size=10)
    labels = np.arange(36) % 3
    return PAPER + 0.7 * X[y == 1][:36, :, :, None] * np.eye(3)[labels, None, None], labels


@pytest.mark.parametrize("name", MODELS)
def test_an_estimator_sees_colour_and_survives_saving(inks, name, tmp_path):
    X, y = inks
    model = clone(MODELS[name]).fit(X[:27], y[:27])
    found = answer(model, X[27:])
    assert np.isfinite(found).all()
    assert not np.allclose(found, answer(model, PAPER + (X[27:] - PAPER)[..., ::-1]))
    if is_classifier(model):
        assert model.score(X[27:], y[27:]) == 1
    if is_classifier(model) and hasattr(model, "explain"):
        shown = model.explain(X[27])
        assert shown.aligned.dims[-3:] == ("row", "col", "channel")
        assert shown.displacement.dims[-3:] == ("axis", "row", "col")
    gb.save(model, tmp_path / "model.nc")
    np.testing.assert_array_equal(answer(gb.load(tmp_path / "model.nc"), X[27:]), found)


@pytest.mark.parametrize(
    "name",
    # Patterns that are learned from more planes are other patterns.
    [n for n, m in MODELS.items() if isinstance(m, ImageTransformer) and "Patterns" not in n],
)
def test_equal_channels_each_get_the_features_of_grey(digits, name):
    grey = digits[0][:20]
    wanted = clone(MODELS[name]).fit_transform(grey)
    found = clone(MODELS[name]).fit_transform(np.stack([grey, grey], axis=3))
    for channel in np.moveaxis(found, 3, 0) if found.ndim == 4 else np.split(found, 2, axis=1):
        # Some scale all channels together to unit length.
        scale = np.linalg.norm(wanted) / np.linalg.norm(channel)
        np.testing.assert_allclose(channel * scale, wanted, atol=2e-3 * np.abs(wanted).max())


@pytest.mark.parametrize(
    "distance",
    [
        gb.Euclidean(0.1),
        gb.ShiftManifold(),
        gb.Tangent("both"),
        gb.Tangent(tangents=gb.FiniteTangents(1, 1)),
        gb.Distortion(1.5, 0.01, 0.1, 1, True, "reference"),
    ],
    ids=repr,
)
def test_equal_channels_move_as_grey_does(digits, distance):
    pair = digits[0][:2]
    grey, colour = gb.align(*pair, distance), gb.align(*(pair[..., None] + PAPER), distance)
    assert colour.distance.item() == pytest.approx(3 * grey.distance.item(), rel=1e-3)
    np.testing.assert_allclose(colour.aligned.sum("channel") - 0.6, 3 * grey.aligned, atol=0.02)


@pytest.mark.parametrize("distance", [gb.ShiftManifold(), gb.Tangent(), gb.Distortion()], ids=repr)
def test_channels_cannot_move_apart(distance):
    bump = np.exp(-(np.hypot(*np.mgrid[-6:7, -6:7]) ** 2) / 8)
    left, right = np.roll(bump, -1, axis=1), np.roll(bump, 1, axis=1)
    together, apart = distance(
        [np.dstack([left, left]), np.dstack([left, right])], [np.dstack([bump] * 2)]
    )
    assert apart > 10 * together + 0.1


def test_local_tangents_and_learned_costs_take_colour(inks):
    X, y = inks
    local = gb.Tangent(tangents=gb.LocalTangents(X, y, n_tangents=3, n_neighbors=6))
    for distance in local, gb.learn_distortion_costs(X, y):
        assert gb.NeighborsClassifier(distance).fit(X[:27], y[:27]).score(X[27:], y[27:]) == 1


def test_the_memory_recalls_colour(inks):
    X, y = inks
    memory = gb.AssociativeMemoryClassifier(n_components=None).fit(X[:9], y[:9])
    np.testing.assert_allclose(memory.recall(X[:3] + 0.01), X[:3], atol=0.02)
    assert memory.trajectory(X[:1]).state.dims[2:] == ("row", "col", "channel")


def test_wavelets_reduce_each_channel(inks):
    found = wavelet_reduce(inks[0], 2, channels=True)
    np.testing.assert_allclose(found[..., 1], wavelet_reduce(inks[0][..., 1], 2), atol=1e-6)


def test_a_projection_takes_colour_tangents(inks):
    pca, tangents = gb.PCA(3).fit(inks[0]), gb.tangent_vectors(inks[0][:2]).values
    np.testing.assert_array_equal(
        pca.transform_tangents(tangents), pca.transform_tangents(tangents.reshape(2, 7, -1))
    )

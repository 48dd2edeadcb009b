import naive
import numpy as np
import pytest

from gmdbook.classifiers.base import normalise_logs
from gmdbook.invariant.embedding import Embedding
from gmdbook.invariant.kernel_ridge import KernelRidge, RidgeSettings
from gmdbook.invariant.local_models import LocalModels
from gmdbook.invariant.ridge import fit_ridge, lower_distances
from gmdbook.invariant.stacking import stack


def cloud(count, depth, seed=0):
    return np.random.default_rng(seed).normal(0, (2 * depth) ** -0.5, (count, depth)).astype("f4")


@pytest.mark.parametrize(("count", "copies"), [(5, 1), (131, 1), (140, 3)])
def test_leave_one_out_equals_refitting_without_the_image_and_its_copies(count, copies):
    rows, targets = cloud(count * copies, 20), np.eye(3, dtype="f4")[np.arange(count) % 3]
    ridges = np.linspace(0.01, 0.1, count, dtype="f4")
    _, held_out = fit_ridge(lower_distances(rows), 0.7, ridges, targets)
    for image in (0, count // 2, count - 1):
        others = np.flatnonzero(np.arange(len(rows)) // copies != image)
        fitted = rows[others], targets[others // copies], 0.7, ridges[others // copies]
        expected = naive.ridge_scores(rows[[image * copies]], *fitted)
        np.testing.assert_allclose(held_out[image], expected[0], atol=2e-3)


def test_the_committee_adds_the_kernel_of_each_view_and_of_both():
    views, queries = (cloud(70, 9), cloud(70, 30, 1)), (cloud(4, 9, 2), cloud(4, 30, 3))
    labels, settings = np.arange(70) % 2, RidgeSettings(np.array([0.25, 0.75]), 0.5, 0.05)
    committee, _ = KernelRidge.fit(settings, views, labels, np.ones(70), 2)
    committee.weights[:] = 1, 2, 3

    def members(parts):
        return [*parts, np.hstack([parts[0] * 0.25**0.5, parts[1] * 0.75**0.5])]

    expected = sum(
        weight * naive.ridge_scores(query, view, np.eye(2)[labels], 0.5, np.full(70, 0.05))
        for weight, query, view in zip((1, 2, 3), members(queries), members(views), strict=True)
    )
    np.testing.assert_allclose(committee.scores(queries), expected, atol=5e-3)


@pytest.mark.parametrize("count", [1, 63, 64, 150])
def test_local_members_match_their_definitions(count):
    points, queries = cloud(200, 24), cloud(3, 24, 1)
    points[:, -1] = queries[:, -1] = 0
    labels, ridges = np.arange(200) % 3, np.linspace(0.02, 0.1, 200, dtype="f4")
    local = LocalModels(points, labels, ridges)
    neighbours = local.nearest(queries, count)
    votes, residuals = local.scores(queries, neighbours, 0.6, 4)
    for query, near, vote, residual in zip(queries, neighbours, votes, residuals, strict=True):
        assert set(near) == set(((points - query) ** 2).sum(axis=1).argsort()[:count])
        fitted = points[near], np.eye(4)[labels[near]], 0.6, ridges[near]
        np.testing.assert_allclose(vote, naive.ridge_scores(query[None], *fitted)[0], atol=2e-3)
        for label in np.unique(labels[near]):
            own = points[near[labels[near] == label][:32]].astype(float)
            ridge = 0.1 + 1e-4 * ((own - query) ** 2).sum(axis=1)
            assert residual[label] == pytest.approx(
                naive.ridged_hull_distance(query, own, ridge), rel=1e-3
            )
        assert residual[3] == np.inf


@pytest.mark.parametrize("count", [40, 500])
def test_the_embedding_keeps_the_distances_of_rows_that_span_few_axes(count):
    rows = cloud(count, 30) @ cloud(30, 600, 1)
    points = Embedding.fit(np.ones(1), [rows]).place([rows])
    found = LocalModels(points, np.zeros(count, int), np.ones(count)).distances(points[:1])
    np.testing.assert_allclose(found[0], ((rows - rows[0]) ** 2).sum(axis=1), atol=5e-3)


def test_stacking_finds_the_true_temperature_and_ignores_noise():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 0.3, (2, 4000, 4))
    labels = (normalise_logs(5 * scores[0]) + rng.gumbel(size=(4000, 4))).argmax(axis=1)
    np.testing.assert_allclose(stack(scores, labels, np.ones(2))[0], [5, 0], atol=0.3)

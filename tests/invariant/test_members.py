import naive
import numpy as np
import pytest

from gmdbook.classifiers.base import normalise_logs
from gmdbook.invariant.byte_rows import ByteRows
from gmdbook.invariant.embedding import Embedding
from gmdbook.invariant.kernel_ridge import KernelRidge, RidgeSettings
from gmdbook.invariant.local_models import LocalModels
from gmdbook.invariant.ridge import kernel_factor, lower_distances, solve_ridge
from gmdbook.invariant.stacking import stack
from gmdbook.invariant.targets import Targets


def cloud(count, depth, seed=0):
    return np.random.default_rng(seed).normal(0, (2 * depth) ** -0.5, (count, depth)).astype("f4")


def targets(labels, n_classes, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    return Targets(labels, weights, np.arange(len(labels)), n_classes)


@pytest.mark.parametrize("group_size", [1, 4])
@pytest.mark.parametrize(("count", "copies"), [(9, 1), (131, 1), (141, 3)])
def test_held_out_scores_equal_refitting_without_the_group_and_its_copies(
    count, copies, group_size
):
    rows, wanted = cloud(count * copies, 20), np.eye(3, dtype="f4")[np.arange(count) % 3]
    ridges = np.linspace(0.01, 0.1, count, dtype="f4")
    groups = np.random.default_rng(0).permutation(count) // group_size
    factor = kernel_factor(lower_distances(rows), 0.7, ridges.repeat(copies))
    _, held_out = solve_ridge(factor, wanted, groups)
    for image in (0, count // 2, count - 1):
        others = np.flatnonzero(groups.repeat(copies) != groups[image])
        fitted = rows[others], wanted[others // copies], 0.7, ridges[others // copies]
        expected = naive.ridge_scores(rows[[image * copies]], *fitted)
        np.testing.assert_allclose(held_out[image], expected[0], atol=2e-3)


def test_the_kernel_ridge_adds_the_kernel_of_each_view_and_of_both():
    views, queries = (cloud(70, 9), cloud(70, 30, 1)), (cloud(4, 9, 2), cloud(4, 30, 3))
    labels, settings = np.arange(70) % 2, RidgeSettings(np.array([0.25, 0.75]), 0.5, 0.05)
    ridge, _ = KernelRidge.fit(settings, views, targets(labels, 2))
    ridge.weights[:] = 1, 2, 3

    def members(parts):
        return [*parts, np.hstack([parts[0] * 0.25**0.5, parts[1] * 0.75**0.5])]

    expected = sum(
        weight * naive.ridge_scores(query, view, np.eye(2)[labels], 0.5, np.full(70, 0.05))
        for weight, query, view in zip(
            (1, 2, 3),
            members(queries),
            members([rows.values() for rows in ridge.references]),
            strict=True,
        )
    )
    np.testing.assert_allclose(ridge.scores(queries), expected, atol=5e-3)
    votes = ridge.weights @ ridge.votes([rows[:1] for rows in queries])
    np.testing.assert_allclose(np.bincount(labels, votes), expected[0], atol=5e-3)


def test_adding_rows_to_a_kernel_ridge_equals_fitting_all_at_once():
    views, labels = (
        (cloud(400, 9), cloud(400, 30, 1)),
        np.minimum(np.arange(200) % 2 + np.arange(200) // 190, 2),
    )
    settings = RidgeSettings(np.array([0.5, 0.5]))
    first, _ = KernelRidge.fit(settings, [rows[:300] for rows in views], targets(labels[:150], 2))
    _, stepwise = KernelRidge.fit(
        settings, [rows[300:] for rows in views], targets(labels, 3), first
    )
    np.testing.assert_allclose(
        stepwise, KernelRidge.fit(settings, views, targets(labels, 3))[1], atol=5e-3
    )


@pytest.mark.parametrize("count", [1, 63, 64, 150])
def test_local_members_match_their_definitions(count):
    points, queries = cloud(200, 24), cloud(3, 24, 1)
    points[:, -1] = queries[:, -1] = 0
    labels, ridges = np.arange(200) % 3, np.linspace(0.02, 0.1, 200, dtype="f4")
    local = LocalModels(points, targets(labels, 4, 0.01 / ridges), RidgeSettings(np.ones(1), 0.6))
    neighbours = local.nearest(queries, count)
    votes, residuals = local.fit_to(queries, neighbours)
    for query, near, vote, residual in zip(queries, neighbours, votes, residuals, strict=True):
        assert set(near) == set(((points - query) ** 2).sum(axis=1).argsort()[:count])
        fitted = points[near], np.eye(4)[labels[near]], 0.6, ridges[near]
        np.testing.assert_allclose(
            np.bincount(labels[near], vote, 4),
            naive.ridge_scores(query[None], *fitted)[0],
            atol=2e-3,
        )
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
    found = LocalModels(
        points, targets(np.zeros(count, int), 1), RidgeSettings(np.ones(1))
    ).distances(points[:1])
    np.testing.assert_allclose(found[0], ((rows - rows[0]) ** 2).sum(axis=1), atol=5e-3)


def test_stacking_finds_the_true_temperature_and_ignores_noise():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 0.3, (2, 4000, 4))
    labels = (normalise_logs(5 * scores[0]) + rng.gumbel(size=(4000, 4))).argmax(axis=1)
    np.testing.assert_allclose(stack(scores, labels, np.ones(2))[0], [5, 0], atol=0.3)


def test_a_view_without_copies_lends_its_rows_to_those_of_the_others():
    views, queries = (cloud(80, 9), cloud(40, 30, 1)), (cloud(4, 9, 2), cloud(4, 30, 3))
    settings, labels = RidgeSettings(np.array([0.5, 0.5])), targets(np.arange(40) % 2, 2)
    short, short_scores = KernelRidge.fit(settings, views, labels)
    whole, scores = KernelRidge.fit(settings, (views[0], views[1].repeat(2, axis=0)), labels)
    np.testing.assert_allclose(short_scores[[0, 2]], scores[[0, 2]], atol=1e-3)
    np.testing.assert_allclose(
        short.member_scores(queries)[2], whole.member_scores(queries)[2], atol=1e-3
    )


def test_byte_rows_keep_each_row_to_its_own_scale():
    rows = cloud(3, 500) * np.float32([[1e-6], [1e6], [0]])
    errors = np.linalg.norm(ByteRows.of(rows).values() - rows, axis=1)
    assert (errors <= 0.01 * np.linalg.norm(rows, axis=1)).all()

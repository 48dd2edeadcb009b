import naive
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import gmdbook as gb
from gmdbook.distances import prepared as store

DISTANCES = [
    gb.Euclidean(),
    gb.Tangent(),
    gb.Tangent(gamma=2),
    gb.Tangent("observation"),
    gb.Tangent("both"),
]


def pulses(digits, distance, count=70):
    rng = np.random.default_rng(0)
    sigmas, weights = rng.uniform(0.8, 1.6, count), rng.uniform(0.5, 2, count)
    system = gb.GradientSystem.of_pulses(digits[0][:count], sigmas, weights, distance)
    return system, sigmas, weights


def after_pca(digits, distance):
    memory = gb.AssociativeMemoryClassifier(distance, 20, q=0.7)
    return memory.fit(digits[0][:200], digits[1][:200]).system_


@pytest.mark.parametrize("distance", DISTANCES, ids=repr)
def test_energy_is_the_sum_of_pulses(digits, distance):
    system, sigmas, weights = pulses(digits, distance)
    distances = gb.pairwise_distances(digits[2][:9], digits[0][:70], distance).astype(float)
    expected = np.array([naive.pulse_energy(row, sigmas, weights) for row in distances])
    depths = weights.sum() - system.energy(digits[2][:9])
    np.testing.assert_allclose(depths, weights.sum() - expected, rtol=1e-3)


def test_tangents_pass_through_the_projection(digits):
    system = after_pca(digits, gb.Tangent())
    matrix, patterns = system.references.spaces[0].matrix, system.references.centres
    tangents = gb.tangent_vectors(patterns.reshape(-1, 16, 16)).values.reshape(-1, 7, 256)
    x = digits[2][0].ravel()
    planes = zip(patterns @ matrix.T, tangents @ matrix.T, strict=True)
    distances = np.array([naive.plane_distance(matrix @ x, *plane) for plane in planes])
    depth = np.exp(system.log_depths - 0.7 * distances).sum()
    assert system.ceiling - system.energy(x[None])[0] == pytest.approx(depth, rel=1e-4)


@pytest.mark.parametrize("projected", [False, True])
@pytest.mark.parametrize("distance", DISTANCES[:3], ids=repr)
def test_gradient_matches_finite_differences(digits, distance, projected):
    system = after_pca(digits, distance) if projected else pulses(digits, distance)[0]
    x, nudges = digits[2][3], 0.01 * np.eye(256).reshape(-1, 16, 16)
    expected = (system.energy(x + nudges) - system.energy(x - nudges)).reshape(16, 16) / 0.02
    np.testing.assert_allclose(system.gradient(x[None])[0], expected, atol=3e-3 * expected.max())


@pytest.mark.parametrize("projected", [False, True])
@pytest.mark.parametrize("distance", DISTANCES, ids=repr)
def test_energy_never_rises(digits, distance, projected):
    system = after_pca(digits, distance) if projected else pulses(digits, distance)[0]
    starts = digits[2][:20] + np.random.default_rng(0).normal(0, 0.2, (20, 16, 16))
    run = system.trajectory(starts)
    assert run.converged.all() and run.state.dims == ("sample", "step", "row", "col")
    assert run.log_depth.diff("step").min() > -1e-6 and run.energy.diff("step").max() < 1e-6
    assert (run.energy[:, -1] < run.energy[:, 0]).all()
    if getattr(distance, "side", "reference") == "reference":
        np.testing.assert_allclose(system.energy(run.state[:, -1]), run.energy[:, -1], atol=1e-5)


def test_runs_end_where_the_gradient_vanishes(digits):
    system, starts = pulses(digits, gb.Euclidean())[0].stopping(tol=1e-10), digits[2][:10]
    ends = system.recall(starts)
    assert np.abs(system.gradient(ends)).max() < 1e-4
    np.testing.assert_allclose(ends, system.trajectory(starts).state[:, -1], atol=1e-4)


@pytest.mark.parametrize("far", [1e2, 1e4, 1e6])
def test_a_far_start_still_moves(far):
    system = gb.GradientSystem.of_pulses([[0, 0], [4, 0]], sigma=0.1)
    starts = [[far, 0], [-far, 0]]
    assert not system.gradient(starts).any()
    np.testing.assert_allclose(system.recall(starts), [[4, 0], [0, 0]], atol=1e-5)


def test_the_sharpest_wells_do_not_overflow():
    system = gb.GradientSystem.of_pulses([[0, 0], [4, 0]], sigma=1e-18)
    np.testing.assert_allclose(system.recall([[300, 0], [1, 1]]), [[4, 0], [0, 0]], atol=1e-5)


def test_a_run_that_is_cut_short_says_so():
    system = gb.GradientSystem.of_pulses([[0.0], [2.0]], sigma=1).stopping(max_iter=3)
    with pytest.warns(ConvergenceWarning, match="1 of 2 runs"):
        run = system.trajectory([[-1.0], [1.0]])
    assert run.converged.values.tolist() == [False, True]
    assert run.steps.values.tolist() == [3, 1]


def test_wells_merge_as_they_widen():
    patterns = [[0, 0], [1, 0], [10, 0], [11, 0]]
    narrow, wide = (gb.GradientSystem.of_pulses(patterns, s).equilibria(patterns) for s in (0.2, 1))
    assert narrow.basin.values.tolist() == [0, 1, 2, 3]
    assert wide.basin.values.tolist() == [0, 0, 1, 1]
    np.testing.assert_allclose(wide.state, [[0.5, 0], [10.5, 0]], atol=0.01)


def test_a_valley_is_one_equilibrium(digits):
    patterns = digits[0][:5]
    system = gb.GradientSystem.of_pulses(patterns, 0.5, distance=gb.Tangent())
    starts = np.concatenate([patterns, np.roll(patterns, 1, axis=2)])
    assert system.equilibria(starts).basin.values.tolist() == [0, 1, 2, 3, 4] * 2


def test_patterns_past_the_memory_budget_give_the_same_runs(digits, monkeypatch):
    expected = pulses(digits, gb.Tangent(), 200)[0].recall(digits[2][:8])
    monkeypatch.setattr(store, "KEPT_REFERENCE_BYTES", 0)
    monkeypatch.setattr(store, "_BLOCK_BYTES", 0)
    found = pulses(digits, gb.Tangent(), 200)[0].recall(digits[2][:8])
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("sigma", [0, -1, np.nan, [1, 2, 3], "wide"])
def test_bad_widths_are_refused(sigma):
    with pytest.raises(gb.GmdbookError, match="sigma"):
        gb.GradientSystem.of_pulses(np.eye(2), sigma)

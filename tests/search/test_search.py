import tracemalloc

import numpy as np
import pytest
from scipy.special import logsumexp

import gmdbook as gb
from gmdbook.distances import prepared as store
from gmdbook.distances.space import Space
from gmdbook.search import blocked as search_module
from gmdbook.search.blocked import Search
from gmdbook.search.reduction import Kernels
from gmdbook.search.selection import Nearest

DISTANCES = [
    gb.Euclidean(),
    gb.Euclidean(0.2),
    gb.Cosine(),
    gb.Tangent(),
    gb.Tangent("observation"),
    gb.Tangent("both"),
    gb.Tangent(gamma=2.0),
]


def searching(images, distance, **options):
    rows = np.array(images, np.float32).reshape(len(images), -1)
    return Search(distance, rows, Space.around(rows, images.shape[1:], 0.0), **options)


@pytest.fixture(params=["roomy", "tight"])
def memory(request, monkeypatch):
    """Run once as usual, and once with nothing kept, small blocks and early flushes."""
    if request.param == "tight":
        monkeypatch.setattr(store, "KEPT_REFERENCE_BYTES", 0)
        monkeypatch.setattr(store, "_BLOCK_BYTES", 1 << 17)
        monkeypatch.setattr(search_module, "BLOCK", 3000)


@pytest.mark.parametrize("distance", DISTANCES, ids=repr)
def test_pruned_search_equals_the_exhaustive_one(digits, distance, memory):
    noise = np.random.default_rng(0).random((20, 256))
    search = searching(digits[0], distance)
    # Noise lies outside the bound's subspace, so its search falls back to full tiles.
    for rows in (digits[2][:60].reshape(60, -1).copy(), noise.astype(np.float32)):
        everything = search.distances(rows)
        for count in (1, 7):
            distances, numbers = search.nearest(rows, count)
            np.testing.assert_allclose(distances, np.sort(everything)[:, :count], rtol=3e-4)
            listed = np.take_along_axis(everything, numbers, axis=1)
            np.testing.assert_allclose(distances, listed, rtol=3e-4)
            assert all(len(set(row)) == count for row in numbers)


@pytest.mark.parametrize("distance", [d for d in DISTANCES if d != gb.Euclidean(0.2)], ids=repr)
def test_a_bound_never_exceeds_its_distance(digits, distance):
    search = searching(digits[0], distance)
    (bound,) = search.warm()
    rows = digits[2][:50].reshape(50, -1).copy()
    everything, limits = search.distances(rows), np.full(50, np.inf, np.float32)
    for block, tile in bound.tiles(bound.metric.observations(rows), limits):
        assert (tile[:, : len(block)] <= everything[:, block] * 1.0001 + 1e-4).all()


def test_a_shortlist_nearly_always_holds_the_nearest(digits, memory):
    rows = digits[2].reshape(200, -1).copy()
    exact = searching(digits[0], gb.Tangent("both")).nearest(rows, 1)
    listed = searching(digits[0], gb.Tangent("both"), candidates=60).nearest(rows, 1)
    same = exact[1] == listed[1]
    assert same.mean() > 0.95
    np.testing.assert_array_equal(exact[0][same], listed[0][same])


@pytest.mark.parametrize("candidates", [None, 30])
def test_leaving_out_hides_every_member_of_a_group(digits, candidates, memory):
    images = np.concatenate([digits[0][:600]] * 2)
    groups = np.tile(np.arange(600), 2)
    search = searching(images, gb.Tangent(), candidates=candidates, groups=groups)
    rows = search.rows[:50]
    assert (search.nearest(rows, 2)[1] == [[n, n + 600] for n in range(50)]).all()
    distances, numbers = search.nearest(rows, 2, exclude=groups[:50])
    assert (groups[numbers] != groups[:50, None]).all()
    assert (distances > 0).all()


def test_too_few_references_are_marked():
    search = searching(np.eye(3)[:, None], gb.Euclidean())
    distances, numbers = search.nearest(search.rows, 4, exclude=np.arange(3))
    assert numbers.tolist() == [[1, 2, -1, -1], [0, 2, -1, -1], [0, 1, -1, -1]]
    assert np.isinf(distances[:, 2:]).all()


@pytest.mark.parametrize("seed", range(8))
def test_the_nearest_is_exact_within_far_clusters(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(300, 1, 20)) + 1e4 * rng.choice([-1, 1], (300, 1, 1))
    search = searching(points, gb.Euclidean())
    squares = ((search.rows[:, None].astype(float) - search.rows) ** 2).sum(axis=2)
    np.testing.assert_array_equal(search.nearest(search.rows, 3)[1], np.argsort(squares)[:, :3])


@pytest.mark.parametrize("n_classes", [1, 3, 150])
@pytest.mark.parametrize("grouped", [True, False])
def test_class_scores_equal_the_sums(digits, n_classes, grouped, memory):
    rng = np.random.default_rng(n_classes)
    labels = rng.permutation(500) % n_classes
    kernels = Kernels(labels, rng.normal(size=500) - 1000, rng.uniform(0.5, 2, 500))
    search = searching(digits[0][:500], gb.Euclidean(), labels=labels if grouped else None)
    rows = digits[2][:30].reshape(30, -1).copy()
    distances = search.distances(rows)
    terms = np.where(
        labels == np.arange(n_classes)[:, None, None],
        kernels.offsets - kernels.sharpness * distances,
        -np.inf,
    )
    scores = search.class_scores(rows, kernels, n_classes)
    np.testing.assert_allclose(scores.log_sum, logsumexp(terms, axis=2).T, atol=1e-3)
    np.testing.assert_allclose(scores.log_max, terms.max(axis=2).T, atol=1e-3)
    np.testing.assert_array_equal(scores.reference, terms.argmax(axis=2).T)
    best = np.take_along_axis(distances, scores.reference, axis=1)
    np.testing.assert_allclose(scores.distance, best, atol=1e-3)


@pytest.mark.parametrize("levels", [2, 40, 10_000])
@pytest.mark.parametrize("count", [1, 2, 12, 16, 17, 300])
def test_selection_keeps_the_least_and_breaks_ties_by_number(count, levels):
    values = np.random.default_rng(count).integers(0, levels, (50, 640)).astype(np.float32)
    best = Nearest(50, count)
    for start in range(0, 640, 128):
        best.add_tile(values[:, start : start + 128].copy(), np.arange(start, start + 128))
    np.testing.assert_array_equal(best.result()[1], np.argsort(values, stable=True)[:, :count])


def test_a_bound_is_prepared_without_holding_every_tangent(monkeypatch):
    monkeypatch.setattr(store, "KEPT_REFERENCE_BYTES", 20 << 20)
    monkeypatch.setenv("GMDBOOK_THREADS", "2")
    search = searching(np.random.default_rng(0).random((1500, 64, 64)), gb.Tangent())
    tracemalloc.start()
    search.warm()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * search.rows.nbytes


def test_a_shortlist_does_not_depend_on_an_offset_in_grey(digits):
    X, X_test = (np.rint(64 * images) / 64 for images in (digits[0], digits[2]))
    found = [
        gb.NeighborsClassifier(gb.Tangent(), 10, 10).fit(X + up, digits[1]).kneighbors(X_test + up)
        for up in (0, 1e5)
    ]
    np.testing.assert_allclose(found[0][0], found[1][0], rtol=1e-3)


@pytest.mark.parametrize("scale", [0, 0.85, 1])
def test_a_guess_at_the_reach_leaves_the_shortlist_as_it_is(digits, monkeypatch, scale):
    X, rows = digits[0], digits[2][:50].reshape(50, -1).copy()
    options = {"candidates": 12, "groups": np.arange(len(X)) % 5}
    hidden, guess, guesses = np.arange(50) % 5, Search._guessed_reach, []

    def scaled_guess(*arguments):
        guesses.append(scale * guess(*arguments))
        return guesses[-1]

    monkeypatch.setattr(Search, "_guessed_reach", scaled_guess)
    found = []
    for thinning in (len(X), 8):
        monkeypatch.setattr(search_module, "_THINNING", thinning)
        found.append(searching(X, gb.Tangent(), **options).nearest(rows, 12, hidden))
        assert bool(guesses) == (thinning == 8)
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("distance", [gb.Tangent(), gb.Euclidean(0.2)], ids=repr)
def test_distances_are_the_same_by_references_as_by_observations(digits, monkeypatch, distance):
    monkeypatch.setattr(store, "CACHE_BYTES", 1 << (20 if distance == gb.Tangent() else 17))
    monkeypatch.setattr(store, "_LEAST_TILE_COST", 1)
    X = digits[0][:300]
    rows, found = X.reshape(300, -1).copy(), []
    for many in (1000, 0):
        monkeypatch.setattr(store, "_MANY_BLOCKS", many)
        search = searching(X, distance, labels=digits[1][:300])
        found.append(search.distances(rows))
        assert (search._store._packed is None) == (many == 0)
    np.testing.assert_array_equal(*found)
    assert not found[1].diagonal().any()


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_blocks_of_observations_are_even_and_cover_all(monkeypatch, threads):
    monkeypatch.setattr(store, "thread_count", lambda: threads)
    monkeypatch.setattr(store, "WORTH_THREADS", 0)
    references = searching(np.eye(4)[None], gb.Euclidean())._store
    for count, height in [(1, 96), (5, 1), (25, 13), (100, 7), (2007, 96), (2007, 1024)]:
        parts = []
        references.in_blocks(parts.append, count, height)
        runs = [range(count)[part] for part in sorted(parts, key=lambda part: part.start)]
        assert [n for run in runs for n in run] == list(range(count))
        assert max(1, max(map(len, runs)) - 11) <= min(map(len, runs))
        assert max(map(len, runs)) <= height
        assert len(runs) % threads == 0 or len(runs) == count

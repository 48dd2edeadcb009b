import os
import signal
import time

import joblib
import numpy as np
import pytest

import gmdbook as gb
from gmdbook.compute.workers import portions, spread


def journeys(folder):
    """A shared value that leaves a file in `folder` each time that a process receives it."""

    def arrive(folder):
        (folder / f"{os.getpid()}-{time.monotonic_ns()}").touch()
        return 10

    class Traveller:
        def __reduce__(self):
            return arrive, (folder,)

    return Traveller()


def receivers(folder):
    pids = [int(path.name.split("-")[0]) for path in folder.iterdir()]
    return [pid for pid in pids if pid != os.getpid()]


@pytest.fixture(params=["loky", "dask"])
def processes(request):
    if request.param == "dask":
        request.getfixturevalue("cluster")
    with joblib.parallel_config(request.param, n_jobs=2):
        yield


def test_items_are_taken_only_as_results_are_used():
    taken = []
    results = spread(pow, 2, (taken.append(n) or n for n in range(9)), 9, "Powers")
    assert (next(results), next(results), taken) == (1, 2, [0, 1])


def test_portions_are_smaller_only_where_there_are_workers():
    assert portions(600, 500) == [slice(0, 500), slice(500, 600)]
    with joblib.parallel_config("threading", n_jobs=2):
        assert portions(600, 500) == [slice(start, start + 100) for start in range(0, 600, 100)]
        assert portions(20, 500) == [slice(0, 20)]


def test_each_worker_receives_the_shared_value_once(processes, tmp_path):
    results = spread(lambda ten, n: ten * n, journeys(tmp_path), range(20), 20, "Tens")
    assert list(results) == list(range(0, 200, 10))
    assert 1 <= len(receivers(tmp_path)) == len(set(receivers(tmp_path))) <= 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_backend_that_returns_only_lists_takes_a_few_items_at_a_time():
    taken = []
    with joblib.parallel_config("multiprocessing", n_jobs=2):
        results = spread(pow, 2, (taken.append(n) or n for n in range(20)), 20, "Powers")
        assert next(results) == 1
        assert len(taken) < 20
        assert list(results) == [2**n for n in range(1, 20)]


def test_work_inside_an_item_stays_on_its_worker(processes):
    def inner_processes(_, __):
        return set(spread(lambda _, __: os.getpid(), None, range(4), 4, "Inner")) - {os.getpid()}

    assert list(spread(inner_processes, None, range(2), 2, "Outer")) == [set(), set()]


def test_predictions_and_refusals_are_those_of_one_process(processes):
    rng = np.random.default_rng(0)
    model = gb.NeighborsClassifier().fit(rng.random((50, 4, 4)), np.arange(50) % 5)
    images = rng.random((60_000, 4, 4))
    with joblib.parallel_config("sequential", n_jobs=1):
        expected = model.predict(images)
    np.testing.assert_array_equal(model.predict(images), expected)
    images[-1] = np.nan
    with pytest.raises(gb.GmdbookError, match="sample 59999"):
        model.predict(images)


def test_a_killed_worker_loses_no_result(cluster, tmp_path):
    caller = os.getpid()

    def total_or_death(offset, item):
        assert os.getpid() != caller
        if item[0] == 7 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return offset[0] + item.sum()

    items = [np.full(5000, n) for n in range(30)]
    with joblib.parallel_config("dask"):
        results = list(spread(total_or_death, np.ones(5000), items, 30, "Totals"))
    assert (tmp_path / "killed").exists()
    assert results == [1 + 5000 * n for n in range(30)]
    cluster.wait_for_workers(2, timeout=60)
    held = cluster.run(lambda dask_worker: [name for name in dask_worker.plugins if "gmd" in name])
    assert not any(held.values())

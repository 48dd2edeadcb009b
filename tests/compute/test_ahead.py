import importlib
import sys

import numba
import pytest

from gmdbook.compute import ahead
from gmdbook.compute.ahead import compiling_ahead

LOOPS = """import time
from gmdbook.compute.jit import compiled
@compiled
def early(): return 1
@compiled
def late(x): return x + 1
def call_late(x): late(x)
def sleep(): time.sleep(600)
"""


@pytest.fixture
def loops(tmp_path, monkeypatch):
    """A module of loops that were never compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("GMDBOOK_THREADS", "2")
    (tmp_path / "some_loops.py").write_text(LOOPS)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("some_loops")
    del sys.modules["some_loops"]


def started():
    return [process for process in ahead._open.values() if process]


def test_a_later_loop_is_found_compiled(loops):
    with compiling_ahead(loops.call_late, 0.5):
        loops.early()
        assert [process.wait(120) for process in started()] == [0]
        assert loops.late(2.0) == 3
    assert sum(loops.late.stats.cache_hits.values()) == 1


def test_no_process_starts_if_the_cache_is_warm(loops):
    loops.early()
    with compiling_ahead(loops.sleep):
        assert importlib.reload(loops).early() == 1
        assert not started()


@pytest.mark.parametrize("executable", ["python-gone", "application", None])
def test_a_missing_or_embedded_python_costs_only_time(loops, monkeypatch, tmp_path, executable):
    (tmp_path / "application").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", executable and str(tmp_path / executable))
    with compiling_ahead(loops.sleep):
        assert loops.early() == 1 and not started()


def test_one_thread_means_one_process(loops, monkeypatch):
    monkeypatch.setenv("GMDBOOK_THREADS", "1")
    with compiling_ahead(loops.sleep):
        assert loops.early() == 1 and not started()


def test_the_process_ends_with_an_interrupted_call(loops):
    with pytest.raises(KeyboardInterrupt), compiling_ahead(loops.sleep):
        loops.early(), loops.late(1)
        (process,) = started()
        raise KeyboardInterrupt
    assert process.poll() is not None and not ahead._open

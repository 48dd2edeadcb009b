import _thread
import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gmdbook import GmdbookError
from gmdbook.compute import progress, threads
from gmdbook.compute.threads import blocks, checkpoint, map_threads, thread_count


class Stream(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.isatty = lambda: terminal


def test_results_keep_their_order_and_nested_calls_stay_on_one_thread(monkeypatch):
    monkeypatch.setenv("GMDBOOK_THREADS", "3")

    def outer(number):
        inner = map_threads(lambda _: threading.get_ident(), range(4))
        return number, set(inner) == {threading.get_ident()}

    assert map_threads(outer, range(9)) == [(number, True) for number in range(9)]


def test_a_failure_ends_the_other_blocks(monkeypatch):
    monkeypatch.setenv("GMDBOOK_THREADS", "2")
    finished = []

    def work(number):
        if number == 0:
            raise KeyError(number)
        for _ in range(3000):
            checkpoint()
            time.sleep(0.01)
        finished.append(number)

    with pytest.raises(KeyError):
        map_threads(work, range(4))
    assert not finished


def test_the_earliest_failure_is_raised_even_if_it_comes_last(monkeypatch):
    monkeypatch.setenv("GMDBOOK_THREADS", "2")
    second_failed = threading.Event()

    def work(number):
        if number == 0:
            assert second_failed.wait(30)
            checkpoint()
        second_failed.set()
        raise KeyError(number)

    with pytest.raises(KeyError, match="0"):
        map_threads(work, range(4))


def test_a_caller_does_not_wait_for_helpers_that_another_holds(monkeypatch):
    monkeypatch.setenv("GMDBOOK_THREADS", "2")
    busy, released = threading.Barrier(3, timeout=30), threading.Event()
    with ThreadPoolExecutor(1) as other:
        held = other.submit(map_threads, lambda _: (busy.wait(), released.wait(30))[1], range(2))
        busy.wait()
        assert map_threads(abs, [-1, -2]) == [1, 2]
        released.set()
    assert held.result() == [True, True]


def test_blocks_cover_the_range_once():
    assert blocks(5, 2) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert blocks(0, 2) == []


@pytest.mark.parametrize("text", ["0", "many", "-1"])
def test_a_bad_thread_count_is_named(monkeypatch, text):
    monkeypatch.setenv("GMDBOOK_THREADS", text)
    with pytest.raises(GmdbookError, match="GMDBOOK_THREADS"):
        thread_count()


def test_an_interrupt_leaves_later_bars_on(monkeypatch):
    monkeypatch.setenv("GMDBOOK_THREADS", "2")
    monkeypatch.setattr("sys.stderr", Stream(terminal=True))

    def work(_):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        time.sleep(0.01)

    # A notebook keeps the last traceback, as this does.
    with pytest.raises(KeyboardInterrupt) as kept:
        map_threads(work, range(3000))
    assert kept.traceback and progress._bar.get() is None


@pytest.mark.parametrize("terminal", [True, False])
def test_inner_loops_share_the_outer_line_which_shows_only_in_a_terminal(monkeypatch, terminal):
    monkeypatch.setattr("sys.stderr", stream := Stream(terminal))
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 0)
    for _ in progress.progress(range(2), "outer", 2):
        for _ in progress.progress(range(3), "inner", 3):
            assert list(progress.progress(range(2), "innermost", 2)) == [0, 1]
    text = stream.getvalue()
    assert bool(text) == ("inner 2/3" in text) == terminal
    assert all(line.startswith("outer") for line in text.split("\r") if line.strip())
    assert "innermost" not in text


def test_a_task_of_short_loops_shows_once_they_add_up(monkeypatch):
    monkeypatch.setattr("sys.stderr", stream := Stream(terminal=True))
    now = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    with progress.task("Fitting"):
        for step in ("first", "second", "third"):
            for _ in progress.progress(range(2), step, 2):
                now[0] += 0.4
    assert stream.getvalue().strip() == "Fitting [00:02, third 1/2]\rFitting [00:02, third 2/2]"


def test_an_interrupt_does_not_wait_for_the_call():
    release, ended = threading.Event(), threading.Event()

    def long_call(_):
        _thread.interrupt_main()
        release.wait(10)
        ended.set()

    with pytest.raises(KeyboardInterrupt):
        threads.interruptible(long_call, np.empty(threads.QUICK_ENTRIES + 1))
    assert not ended.is_set()
    release.set()

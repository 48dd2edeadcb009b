import io
import threading
import time

import pytest

from gmdbook import GmdbookError
from gmdbook.compute import progress
from gmdbook.compute.threads import blocks, checkpoint, map_threads, thread_count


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


def test_blocks_cover_the_range_once():
    assert blocks(5, 2) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert blocks(0, 2) == []


@pytest.mark.parametrize("text", ["0", "many", "-1"])
def test_a_bad_thread_count_is_named(monkeypatch, text):
    monkeypatch.setenv("GMDBOOK_THREADS", text)
    with pytest.raises(GmdbookError, match="GMDBOOK_THREADS"):
        thread_count()


@pytest.mark.parametrize("terminal", [True, False])
def test_only_the_outer_bar_shows_and_only_in_a_terminal(monkeypatch, terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr("sys.stderr", stream := Stream())
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    for _ in progress.progress(range(2), "outer", 2):
        assert list(progress.progress(range(2), "inner", 2)) == [0, 1]
    assert ("outer" in stream.getvalue()) == terminal
    assert "inner" not in stream.getvalue()

import signal
import subprocess
import sys
import threading

import pytest
from numba.core import event

from gmdbook.compute.jit import kernel
from gmdbook.compute.threads import map_threads


def fresh_kernel(source, **names):
    """A kernel without a file, and so without a cache."""
    return kernel(eval(source, names))


def test_a_kernel_compiles_the_kernel_that_it_calls():
    double = fresh_kernel("lambda x: 2 * x")
    assert fresh_kernel("lambda x: double(x) + 1", double=double)(3) == 7


def test_a_cached_kernel_follows_a_change_in_a_callees_file(tmp_path):
    head = "from gmdbook.compute.jit import kernel\n"
    caller = "from callee import step\n@kernel\ndef run(): return step()\nprint(run())"
    (tmp_path / "caller.py").write_text(head + caller)
    for value in (1, 22):
        (tmp_path / "callee.py").write_text(f"{head}@kernel\ndef step(): return {value}")
        assert int(subprocess.check_output([sys.executable, "caller.py"], cwd=tmp_path)) == value


@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_does_not_wait_for_the_compiler(monkeypatch, threads):
    monkeypatch.setenv("GMDBOOK_THREADS", threads)
    released, waits = threading.Event(), []

    class Stall(event.Listener):
        def on_start(self, _):
            try:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                waits.append(released.wait(5))
            except KeyboardInterrupt:  # As in LLVM's callbacks.
                pass

        def on_end(self, _):
            pass

    double = fresh_kernel("lambda x: 2 * x")
    with event.install_listener("numba:compile", Stall()), pytest.raises(KeyboardInterrupt):
        map_threads(double, [1, 2])
    released.set()
    assert double(4) == 8
    assert waits == [True]

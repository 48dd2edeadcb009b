import gc
import multiprocessing
import signal
import subprocess
import sys
import threading
import time

import pytest
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from gmdbook.compute.jit import compiled, inlined, inner
from gmdbook.compute.threads import map_threads


def fresh_kernel(source, **names):
    """A kernel without a file, and so without a cache."""
    return compiled(eval(source, names))


def test_a_kernel_compiles_the_kernel_that_it_calls():
    double = fresh_kernel("lambda x: 2 * x")
    assert fresh_kernel("lambda x: double(x) + 1", double=double)(3) == 7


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


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_child_compiles_though_it_was_forked_during_a_compilation():
    held = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            held.set()
            time.sleep(0.3)

    threading.Thread(target=compile_slowly).start()
    held.wait()
    work = fresh_kernel("lambda: 1")
    (child := multiprocessing.get_context("fork").Process(target=work, daemon=True)).start()
    child.join(30)
    assert child.exitcode == 0


def test_a_thread_works_on_after_the_main_one_has_ended():
    code = """
import threading
from gmdbook.compute.jit import compiled
from gmdbook.compute.threads import map_threads
def late():
    threading.main_thread().join()
    print(map_threads(compiled(lambda x: 2 * x), [1, 2]))
threading.Thread(target=late).start()
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[2, 4]\n"


def test_a_step_is_inlined_through_another_and_may_call_a_loop():
    step = inner(eval("lambda x: double(x) + 1", {"double": fresh_kernel("lambda x: 2 * x")}))
    outer = inlined(eval("lambda x: step(x) * step(x)", {"step": step}))
    assert fresh_kernel("lambda x: outer(x)", outer=outer)(3) == 49
    assert fresh_kernel("lambda x: -step(x)", step=step)(3) == -7


@pytest.mark.parametrize("enabled", [False, True])
def test_compiling_leaves_the_garbage_collector_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        fresh_kernel("lambda: 1")()
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


def test_a_numba_with_other_private_passes_still_compiles(monkeypatch):
    from numba.core.codegen import CPUCodegen

    own = CPUCodegen._function_pass_manager
    monkeypatch.setattr(
        CPUCodegen, "_function_pass_manager", lambda self, *module: own(self, *module)
    )
    assert compiled(lambda x: 2 * x)(21) == 42

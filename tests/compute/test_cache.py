import importlib
import os
import subprocess
import sys

import numba
import pytest
from numba.core import caching

HEAD = "from gmdbook.compute.jit import compiled\n"
COMPILED = "@compiled\ndef step(): return {}"
EMITTED = """from numba import extending, intp
@extending.intrinsic
def step(_): return intp(), lambda context, *_: context.get_constant(intp, {})"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import a compiled caller of a compiled callee anew. Give its result, and its cache hits."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    # Numba reads its settings again whenever the environment has changed.
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    caller = "from callee import step\n@compiled\ndef run(): return step()"
    (tmp_path / "caller.py").write_text(HEAD + caller)

    def run(value=1, callee=COMPILED):
        (tmp_path / "callee.py").write_text(HEAD + callee.format(value))
        importlib.import_module("gmdbook.compute.cache")._file_checksum.cache_clear()
        importlib.invalidate_caches()
        function = importlib.import_module("caller").run
        result = function()
        del sys.modules["caller"], sys.modules["callee"]
        return result, sum(function.stats.cache_hits.values())

    return run


@pytest.mark.parametrize("callee", [COMPILED, EMITTED], ids=["compiled", "emitted"])
def test_cached_code_is_used_until_a_callees_file_changes(run, callee):
    assert [run(value, callee) for value in (1, 1, 22, 22)] == [(1, 0), (1, 1), (22, 0), (22, 1)]


@pytest.mark.parametrize(
    "damage",
    [lambda old: b"", lambda old: old[:-100], lambda old: old[:900] + bytes(900) + old[1800:]],
    ids=["empty", "cut", "overwritten"],
)
def test_a_damaged_cache_is_written_anew(run, tmp_path, damage):
    run()
    for path in (tmp_path / "cache").rglob("*.nbc"):
        path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [(1, 0), (1, 1)]


def test_a_full_disk_costs_compile_time_and_brings_no_stale_code(run):
    resource = pytest.importorskip("resource")
    run(1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2048, limits[1]))
    try:
        found = [run(22), run(22)]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert found == [(22, 0), (22, 0)]


def test_a_change_in_numbas_private_names_costs_compile_time(run, monkeypatch):
    start = caching.Cache.__init__

    def renamed(self, function):
        start(self, function)
        self._files = vars(self).pop("_cache_file")

    monkeypatch.setattr(caching.Cache, "__init__", renamed)
    assert [run(1), run(22)] == [(1, 0), (22, 0)]


def test_cached_code_runs_without_the_compilers_imports(run):
    run(7)
    program = "import sys, caller; print(caller.run(), 'numba.np.polynomial' in sys.modules)"
    settings = {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | settings)
    assert printed.split() == [b"7", b"False"]
